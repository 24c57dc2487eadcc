"""What a score's notes say: its chords, key, melody and beat. Names load on first use, since they need Numba."""
