"""The MusicXML writer: from played notes to sheet music."""
