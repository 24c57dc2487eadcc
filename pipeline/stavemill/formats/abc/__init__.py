"""The ABC reader."""
