"""How well a score's notes fit the grid of its bars."""

import numpy as np

from stavemill.score import Score

_PLACES = 480
"""Onsets are counted at this many places in a quarter note."""


def _near(divisions: int, places: int) -> np.ndarray:
    step = _PLACES // divisions
    return np.abs((np.arange(_PLACES) + step // 2) % step - step // 2) <= places


_ON_GRID = _near(4, 15) | _near(3, 15) | _near(8, 2) | _near(6, 2)


def grid_fit(score: Score) -> float:
    """The share of onsets on the grid, counted from the bar lines. Notation is near 1, and free playing near 0.4.

    Args:
        score: Any score.
    """
    if not len(score):
        return 1.0
    starts = score.barlines if len(score.barlines) else np.zeros(1, np.int64)
    in_bar = score.onset - starts.take(starts.searchsorted(score.onset, "right") - 1)
    return float(_ON_GRID.take(in_bar * _PLACES // score.resolution % _PLACES).mean())
