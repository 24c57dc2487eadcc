"""Reading and writing Standard MIDI Files.

Reading goes through `chunks`, `events`, `synthesiser`, `notes` and `controllers`, and `reader` makes the score.
"""
