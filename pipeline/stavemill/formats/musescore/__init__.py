"""The reader of MuseScore files."""
