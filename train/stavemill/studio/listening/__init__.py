"""The blind listening test: its samples, its two rounds and its ratings."""
