"""The MusicXML reader."""
