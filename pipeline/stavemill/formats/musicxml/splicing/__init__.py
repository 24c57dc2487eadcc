"""Make an edit in the user's own MusicXML document, and leave the rest of it as it is."""
