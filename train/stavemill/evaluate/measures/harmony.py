"""Whether a sample has the chords, the key and the close that it was asked for."""

from itertools import pairwise

import numpy as np

from stavemill.analysis.chords import QUALITIES, chords_by_beat
from stavemill.analysis.keys import key_of_notes
from stavemill.score import Score
from stavemill.score.bars import bar_edges
from stavemill.tokenize.grid import Ints

_THIRDS = np.array([sorted(steps)[1] for steps in QUALITIES.values()])
"""By quality. A suspended chord's second or fourth stands for its third."""


def _pitched(score: Score) -> tuple[Ints, Ints, Ints]:
    notes = score.select(~score.is_drum)
    return notes.onset, notes.duration, notes.pitch


def key_of(score: Score) -> int | None:
    key = key_of_notes(*_pitched(score), bar_edges(score), score.resolution)
    return None if key < 0 else key


def ends_on_tonic(score: Score, key: int) -> bool:
    """Whether the lowest note that sounds as the last one starts is the tonic."""
    onset, duration, pitch = _pitched(score)
    return len(onset) > 0 and bool(pitch[onset + duration > onset.max()].min() % 12 == key % 12)


def chord_agreement(asked: Score, sample: Score, n_beats: float) -> tuple[float, float]:
    """Two shares of the first beats on which `asked` has a chord, for a sample with the same bars and resolution.

    On the first, the chord's root and third both sound at some time before it changes. On the second, the chord
    finder, which no decoding constraint consults, hears the same root and third.
    """
    edges, beat = bar_edges(asked), asked.resolution
    starts = np.concatenate([np.arange(start, stop, beat) for start, stop in pairwise(edges)])
    theirs, ours = (
        chords_by_beat(*_pitched(score), edges, beat)[starts < n_beats * beat] for score in (asked, sample)
    )
    has_chord = theirs[:, 0] >= 0
    if not has_chord.any():
        return np.nan, np.nan
    onset, duration, pitch = _pitched(sample)
    changes = [0, *np.flatnonzero((theirs[1:, :2] != theirs[:-1, :2]).any(axis=1)) + 1, len(theirs)]
    is_heard, ends = np.zeros(len(theirs), np.bool_), np.append(starts, edges[-1])
    for first, stop in pairwise(changes):
        sounding = set((pitch[(onset < ends[stop]) & (onset + duration > ends[first])] % 12).tolist())
        root, quality, _ = theirs[first]
        is_heard[first:stop] = {root, (root + _THIRDS[quality]) % 12} <= sounding
    is_found = (ours[:, 0] == theirs[:, 0]) & (_THIRDS[ours[:, 1]] == _THIRDS[theirs[:, 1]])
    return float(is_heard[has_chord].mean()), float(is_found[has_chord].mean())
