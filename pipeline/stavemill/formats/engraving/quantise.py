"""Choose the times at which notes are written.

Times that note values and tuplets can express are kept. The rest, such as those of a recorded performance,
go to the nearest point of a readable grid; the MusicXML writer records how far each one moved.
"""

from dataclasses import dataclass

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
# Notated music has few times that cannot be written, and few rests that start between 64th notes.
_MOST_UNWRITABLE_SHARE, _MOST_LOOSE_SHARE, _FINE_STEPS = 0.05, 0.1, 16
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


def written_times(bars: Bars, onset: Ints, end: Ints) -> tuple[Ints, Ints, bool]:
    """Where to write one track's notes, and whether they were performed and not notated."""
    bar, offset = bars.place(np.concatenate([onset, end]))
    steps = bars.divisions // np.gcd(offset, bars.divisions)
    ends_loosely = (steps[len(onset) :] > _FINE_STEPS) & ~np.isin(end, onset)
    is_performed = bool(
        np.mean(~np.isin(steps, _STEPS)) > _MOST_UNWRITABLE_SHARE or ends_loosely.mean() > _MOST_LOOSE_SHARE
    )
    if is_performed:
        step = _performed_step(bars, bar, offset, len(onset))
    else:
        # Everything in one eighth note has to fit one tuplet, or else go to the nearest 32nd note.
        cell = _cells(bar, offset // (bars.divisions // 2))
        common = np.ones(cell.max() + 1, np.int64)
        np.lcm.at(common, cell, steps)
        step = np.where(np.isin(common, _STEPS)[cell], 1, bars.divisions // 8)
    times = np.minimum(bars.written[bar] + (offset + step // 2) // step * step, bars.written[bar + 1])
    start, stop = np.split(times, 2)

    # A note that has shrunk to nothing takes a 32nd note, or in a performance a step of its beat's grid.
    shortest = np.full(len(start), bars.divisions // 8)
    if is_performed:
        shortest = _step_at(times, step, start, bars.divisions)
    start = np.where(start < bars.written[-1], start, np.maximum(start - shortest, bars.written[-2]))
    bar_end = bars.written[np.searchsorted(bars.written, start, "right")]
    return start, np.where(stop > start, stop, np.minimum(start + shortest, bar_end)), is_performed


def _cells(bar: Ints, index_in_bar: Ints) -> Ints:
    return np.unique(bar * (index_in_bar.max() + 1) + index_in_bar, return_inverse=True)[1]


def _performed_step(bars: Bars, bar: Ints, offset: Ints, n_onsets: int) -> Ints:
    """For each time, the step of the simplest grid that fits the onsets in its quarter note."""
    cell = _cells(bar, offset // bars.divisions)
    n_cells, onset_cell = cell.max() + 1, cell[:n_onsets]
    quarters = offset[:n_onsets] / bars.divisions
    errors = [np.abs(quarters - np.rint(quarters * steps) / steps) for steps in _PERFORMED_STEPS]
    totals = np.array([np.bincount(onset_cell, error, n_cells) for error in errors])
    slots = np.unique(onset_cell * 9 + np.rint(quarters % 1 * 8).astype(np.int64))
    is_needed = np.bincount(slots // 9, minlength=n_cells) >= _ONSETS_TO_NEED[:, None]
    # Times that lie on a grid exactly are no accident, so that grid is worth its finer notes.
    penalty = np.where(totals < 1e-9, 0.01, np.where(is_needed, 1, 3)) * _PERFORMED_PENALTY[:, None]
    cost = totals / np.maximum(np.bincount(onset_cell, minlength=n_cells), 1) + penalty
    return bars.divisions // _PERFORMED_STEPS[cost.argmin(axis=0)][cell]


def _step_at(times: Ints, step: Ints, start: Ints, divisions: int) -> Ints:
    """The grid step that follows each of `start`. An onset rounded up to a beat takes that beat's grid."""
    order = np.argsort(times, kind="stable")
    following = order[np.minimum(np.searchsorted(times[order], start, "right"), len(times) - 1)]
    is_near = times[following] < start + divisions
    return np.where(start % divisions, step[: len(start)], np.where(is_near, step[following], divisions // 4))
