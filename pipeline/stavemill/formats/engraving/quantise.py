"""Choose the times at which notes are written.

Times that note values and tuplets can express are kept. The rest, such as those of a recorded performance,
go to the nearest point of a readable grid; the MusicXML writer records how far each one moved.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.engraving.rhythm import MAX_TUPLET, QUARTER, normal_notes, odd_part
from stavemill.score import Meter, Score
from stavemill.score.bars import bar_edges, bar_meters

Ints = NDArray[np.int64]

BASE_DIVISIONS = 96
"""The score's resolution must be a multiple of this, so that every grid here is on whole ticks."""
_SHORTEST = 32
"""128th notes to a quarter."""
_STEPS = np.array([n for n in range(1, 64) if odd_part(n) <= MAX_TUPLET and normal_notes(n) <= _SHORTEST])
"""The numbers of equal steps in a quarter note that can be written."""
# Notated music has few onsets that are off every simple grid, and few rests that start where no note would.
_MOST_STRAY_ONSETS, _MOST_STRAY_ENDS = 0.05, 0.05
_PLAIN_STEPS, _FINE_STEPS = (1, 2, 4), 16
_CHANCE_TRIPLET_RESTS = 2
"""So few are no sign of playing, even in a short passage that has no other triplets."""
# Steps to a quarter for performed music, and how many quarters closer each must fit the onsets to be chosen.
_PERFORMED_STEPS = np.array([4, 3, 8, 6])
_PERFORMED_PENALTY = np.array([0, 0.03, 0.045, 0.05])
_ONSETS_TO_NEED = np.array([0, 2, 5, 4])
"""With fewer onsets than this in a quarter note, a grid has to fit three times as well."""


@dataclass(frozen=True)
class Bars:
    divisions: int
    played: Ints
    """The edges of the bars in the score."""
    written: Ints
    """The same, once a bar of a length that no notes add up to has been rounded up."""
    meters: list[Meter]

    def place(self, ticks: Ints) -> tuple[Ints, Ints]:
        """The bar of each tick in the score, and the offset into it."""
        bar = np.minimum(np.searchsorted(self.played, ticks, "right"), len(self.meters)) - 1
        return bar, ticks - self.played[bar]

    def beat(self, bar: int) -> int:
        """A bar's beat, as a written length: dotted in compound time."""
        _, numerator, denominator = self.meters[bar]
        unit = 4 * QUARTER // denominator
        return 3 * unit if numerator % 3 == 0 and (numerator > 3 or denominator > 4) else unit

    def beamed_ticks(self, bar: int) -> int:
        """How much of a bar one beam may join: a beat, or a quarter note if that is longer."""
        return max(self.beat(bar), QUARTER) * self.divisions // QUARTER


def lay_bars(score: Score) -> Bars:
    played = bar_edges(score)
    step = score.resolution // _SHORTEST
    written = np.concatenate([[0], np.cumsum(-(-np.diff(played) // step) * step)])
    meters = [
        meter if meter.denominator in (1, 2, 4, 8, 16, 32, 64) else Meter(0, 4, 4)
        for meter in bar_meters(score, played[:-1])
    ]
    return Bars(score.resolution, played, written, meters)


class WrittenTimes(NamedTuple):
    start: Ints
    stop: Ints
    """For a played part, where each note is let go, which is on no grid."""
    is_played: bool
    """Whether the notes were played or sequenced, and not notated."""


def written_times(bars: Bars, onset: Ints, end: Ints, has_lengths: bool = True) -> WrittenTimes:
    """Where to write one part's notes. Those of drums have no lengths to keep."""
    (bar, offset), (end_bar, end_offset) = bars.place(onset), bars.place(end)
    steps, end_steps = (bars.divisions // np.gcd(ticks, bars.divisions) for ticks in (offset, end_offset))
    is_stray = _stray_onsets(onset, steps, bars.divisions)
    is_loose = is_stray.mean() > _MOST_STRAY_ONSETS
    stray_ends = _count_stray_ends(end_steps[~np.isin(end, onset)], steps)
    if has_lengths and not is_loose and stray_ends <= _MOST_STRAY_ENDS * len(end):
        return _notated_times(bars, np.append(bar, end_bar), np.append(offset, end_offset))

    # Where a part keeps to the grid but for a few notes, only their quarter notes are rounded.
    cell = _cells(bar, offset // bars.divisions)
    step = _performed_step(cell, offset / bars.divisions, bars.divisions)
    if not is_loose:
        is_exact = np.isin(_common_steps(cell, steps), _STEPS) & (np.bincount(cell, is_stray) == 0)[cell]
        step = np.where(is_exact, 1, step)
    start = _rounded(bars, bar, offset, step)
    start = np.where(start < bars.written[-1], start, bars.written[bar] + offset // step * step)
    release = np.maximum(bars.written[end_bar] + end_offset, start + 1)
    return WrittenTimes(start, release, True)


def _stray_onsets(onset: Ints, steps: Ints, divisions: int) -> NDArray[np.bool_]:
    """Those that cannot be written, or that need a very fine grid and are in no quick, even run."""
    times, index = np.unique(onset, return_inverse=True)
    gaps = np.diff(times, prepend=-divisions, append=times[-1] + divisions)
    is_in_run = (gaps[:-1] == gaps[1:]) & (gaps[1:] < divisions // 4)
    return ~np.isin(steps, _STEPS) | ((steps > 8) & ~is_in_run[index])


def _count_stray_ends(rest_steps: Ints, onset_steps: Ints) -> int:
    """How many rests start on a grid that the part's onsets hardly use."""
    rests, onsets = (
        np.bincount(np.minimum(steps, _FINE_STEPS + 1), minlength=_FINE_STEPS + 2)
        for steps in (rest_steps, onset_steps)
    )
    rests[list(_PLAIN_STEPS)] = 0
    rests[3] -= _CHANCE_TRIPLET_RESTS
    return int(np.maximum(rests - 2 * onsets, 0).sum())


def _notated_times(bars: Bars, bar: Ints, offset: Ints) -> WrittenTimes:
    """From the places of the onsets, then those of the ends."""
    # Everything in one eighth note has to fit one tuplet, or else go to the nearest 32nd note.
    shortest = bars.divisions // 8
    steps = bars.divisions // np.gcd(offset, bars.divisions)
    common = _common_steps(_cells(bar, offset // (bars.divisions // 2)), steps)
    start, stop = np.split(_rounded(bars, bar, offset, np.where(np.isin(common, _STEPS), 1, shortest)), 2)
    # A note that has shrunk to nothing takes a 32nd note.
    start = np.where(start < bars.written[-1], start, np.maximum(start - shortest, bars.written[-2]))
    bar_end = bars.written[np.searchsorted(bars.written, start, "right")]
    return WrittenTimes(start, np.where(stop > start, stop, np.minimum(start + shortest, bar_end)), False)


def _rounded(bars: Bars, bar: Ints, offset: Ints, step: Ints) -> Ints:
    return np.minimum(bars.written[bar] + (offset + step // 2) // step * step, bars.written[bar + 1])


def _common_steps(cell: Ints, steps: Ints) -> Ints:
    """For each time, the fewest steps to a quarter note that hold all the times of its cell."""
    common = np.ones(cell.max() + 1, np.int64)
    np.lcm.at(common, cell, steps)
    return common[cell]


def _cells(bar: Ints, index_in_bar: Ints) -> Ints:
    return np.unique(bar * (index_in_bar.max() + 1) + index_in_bar, return_inverse=True)[1]


def _performed_step(cell: Ints, quarters: NDArray[np.float64], divisions: int) -> Ints:
    """For each onset, the step of the simplest grid that fits those in its quarter note."""
    errors = np.array([np.abs(quarters - np.rint(quarters * steps) / steps) for steps in _PERFORMED_STEPS])
    mean_errors = np.array([np.bincount(cell, error) for error in errors]) / np.bincount(cell)
    slots = np.unique(cell * 9 + np.rint(quarters % 1 * 8).astype(np.int64))
    n_onsets = np.bincount(slots // 9)
    penalty = np.where(n_onsets >= _ONSETS_TO_NEED[:, None], 1, 3) * _PERFORMED_PENALTY[:, None]
    # Several times that lie on a grid exactly are no accident, so that grid is worth its finer notes.
    penalty = np.where((mean_errors < 1e-9) & (n_onsets >= 3), 0.01 * (penalty > 0), penalty)
    # In a shuffle, triplets are the rule and sixteenths the exception.
    if errors[1].sum() < errors[0].sum():
        penalty[:2] = [[_PERFORMED_PENALTY[1]], [0]]
    return divisions // _PERFORMED_STEPS[(mean_errors + penalty).argmin(axis=0)][cell]
