"""How well a score's notes fit the grid of its bars, and where a better grid lies.

All of it is read from one histogram: the share of the onsets at each place in the quarter note. The MIDI reader
imports this module, so it does without Numba.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from stavemill.score import Score
from stavemill.score.ticks import lead_in_ticks

Floats = NDArray[np.float64]

PLACES = 480
"""In a quarter note."""
EXACT = 2
"""How many places off a sequencer may put a note by rounding."""
_CLOSE = PLACES // 32


def near(divisions: int, places: int) -> NDArray[np.bool_]:
    """For each place, whether it is within `places` of a line that divides the quarter note into equal parts."""
    steps = np.arange(PLACES) * divisions / PLACES
    return np.abs(steps - np.rint(steps)) * PLACES / divisions <= places + 1e-6


EXACT_GRID = near(8, EXACT) | near(6, EXACT)
_MAIN_GRID = near(4, _CLOSE) | near(3, _CLOSE)
GRID = _MAIN_GRID | EXACT_GRID
"""Close to a sixteenth or a triplet eighth, or exactly on half of one."""


def grid_fit(score: Score) -> float:
    """The share of onsets on the grid, counted from the bar lines. Notation is near 1, and free playing near 0.45.

    Args:
        score: Any score. One without notes gives 1.
    """
    return min(float(onset_shares(score) @ GRID), 1.0) if len(score) else 1.0


def onset_shares(score: Score) -> Floats:
    """[PLACES]: the share of the onsets at each place in the quarter note, counted from their bar's start."""
    ticks, starts = score.onset, score.barlines
    if (starts % score.resolution).any():
        starts = np.append(-lead_in_ticks(score), starts[1:])
        ticks = ticks - starts.repeat(np.diff(ticks.searchsorted(starts), append=len(ticks)))
    return shares_of(ticks, score.resolution)


def shares_of(ticks: NDArray[np.int64], resolution: int) -> Floats:
    places = ticks * PLACES // resolution
    return np.bincount(places - places // PLACES * PLACES, minlength=PLACES) / max(len(ticks), 1)


def shifted_fits(shares: Floats, grid: NDArray[np.bool_]) -> Floats:
    """For each place, the share of the onsets that would be on the grid if the beat were there."""
    return np.fft.irfft(np.fft.rfft(shares) * _spectrum(grid.tobytes()))


@cache
def _spectrum(grid: bytes) -> NDArray[np.complex128]:
    return np.fft.rfft(np.frombuffer(grid, np.bool_)).conj()


def grid_shift(shares: Floats) -> int:
    """The place of a line of the grid that fits best, with as many notes early as late. It may not be the beat."""
    best = int(shifted_fits(shares, _MAIN_GRID).argmax())
    moved = np.roll(shares, -best) * _MAIN_GRID
    twelfth = PLACES // 12
    around_lines = np.roll(moved, twelfth // 2).reshape(12, twelfth).sum(axis=0).cumsum()
    return best + int(around_lines.searchsorted(around_lines[-1] / 2)) - twelfth // 2
