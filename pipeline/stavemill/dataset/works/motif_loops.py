"""The compiled loops that judge a score's motifs. Only a process that reads scores loads them."""

import numpy as np
from numpy.typing import NDArray

from stavemill.common.jit import vectorised

Ints = NDArray[np.int64]

_FIGURE_PERIODS = (4, 6, 8)
_FIGURE_WINDOW = 32
_FIGURE_PERCENT = 60
_SPANS_IN_SIXTEENTHS = (5, 7, 9, 11, 15, 19, 25, 32)


@vectorised
def rate_motifs(
    starts: Ints, n_steps: int, tick: Ints, pitch_class: Ints, resolution: int
) -> tuple[Ints, Ints]:
    """Each motif's longest note, and its tunefulness: from 1 for a trill or a quick broken chord, to 15.

    A tune is slow, has many pitches, moves by step and varies its rhythm.
    """
    longest, tunefulness = np.zeros(len(starts), np.int64), np.zeros(len(starts), np.int64)
    for motif, start in enumerate(starts):
        heard, n_pitches = 1 << pitch_class[start], 1
        n_stepwise = n_changes = slowness = before = most = 0
        for note in range(start, start + n_steps):
            length, interval = tick[note + 1] - tick[note], abs(pitch_class[note + 1] - pitch_class[note])
            if note == start or length > most:
                most, longest[motif] = length, note - start
            n_pitches += ~heard >> pitch_class[note + 1] & 1
            heard |= 1 << pitch_class[note + 1]
            n_stepwise += interval <= 2 or interval >= 10
            n_changes += note > start and 5 * max(length, before) > 7 * min(length, before)
            before = length
        for span in _SPANS_IN_SIXTEENTHS:
            slowness += 4 * (tick[start + n_steps] - tick[start]) >= span * resolution
        points = slowness + min(max(n_pitches - 3, 0), 2) + (n_stepwise + 1) // 3 + min(n_changes // 2, 2)
        tunefulness[motif] = max(points, 1)
    return longest, tunefulness


@vectorised
def mark_figures(starts: Ints, n_steps: int, shapes: NDArray[np.int16], ratings: Ints, mark: int) -> None:
    """Mark each motif about which rhythm and contour go round in a short cycle, as in an accompaniment."""
    for motif in range(len(starts) if len(shapes) >= _FIGURE_WINDOW else 0):
        first = min(max(starts[motif] - (_FIGURE_WINDOW - n_steps) // 2, 0), len(shapes) - _FIGURE_WINDOW)
        around = shapes[first:]
        for period in _FIGURE_PERIODS:
            n_repeated = 0
            for step in range(_FIGURE_WINDOW - period):
                n_repeated += around[step] == around[step + period]
            if n_repeated >= _FIGURE_PERCENT * (_FIGURE_WINDOW - period) // 100:
                ratings[motif] = mark
