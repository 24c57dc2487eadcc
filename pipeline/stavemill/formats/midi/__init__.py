"""Reading and writing Standard MIDI Files.

Reading goes through `chunks`, `events`, `synthesiser` and `notes`, and `reader` makes the score.
"""
