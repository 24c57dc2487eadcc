"""Chords and keys from notes."""

import numpy as np

from stavemill.analysis.chords import chords_by_beat
from stavemill.analysis.keys import key_of_notes, keys_by_bar

C, F, G7, A_MINOR = (48, 64, 67, 72), (53, 65, 69, 72), (43, 62, 65, 71), (45, 64, 69, 72)


def bars_of(*chords):
    """The arguments of the array functions, for a 4/4 bar of each chord."""
    notes = [(16 * bar, 16, pitch) for bar, chord in enumerate(chords) for pitch in chord]
    return *np.array(notes, np.int64).reshape(-1, 3).T.copy(), 16 * np.arange(len(chords) + 1), 4


def test_each_beat_has_its_chord_and_a_silent_one_has_none():
    rows = chords_by_beat(*bars_of(C, (), A_MINOR, G7))
    assert rows.tolist() == 4 * [[0, 0, 0]] + 4 * [[-1, -1, -1]] + 4 * [[9, 1, 9]] + 4 * [[7, 6, 7]]


def test_a_cadence_gives_its_key_and_silence_none():
    assert keys_by_bar(*bars_of(C, F, G7, C)).tolist() == [0] * 4
    assert key_of_notes(*bars_of(C, F, G7, C)) == 0
    assert key_of_notes(*bars_of((), ())) == -1
