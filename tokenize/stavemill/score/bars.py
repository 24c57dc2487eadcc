"""Where a score's bars start, and their meters."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stavemill.score.score import Meter, Score
from stavemill.score.ticks import with_lead_in


def regular_barlines(meters: Sequence[Meter], end_tick: int, resolution: int) -> NDArray[np.int64]:
    """The bar starts before `end_tick`, if every bar is full. The meter is 4/4 until one is given."""
    if not meters or meters[0].tick > 0:
        meters = [Meter(0, 4, 4), *meters]
    end_tick = max(end_tick, 1)
    stops = [min(meter.tick, end_tick) for meter in meters[1:]] + [end_tick]
    spans = [
        np.arange(meter.tick, stop, max(1, 4 * resolution * meter.numerator / meter.denominator))
        for meter, stop in zip(meters, stops, strict=True)
    ]
    return np.unique(np.concatenate(spans).astype(np.int64))


def bar_meters(score: Score, starts: NDArray[np.int64]) -> list[Meter]:
    """The meter in force at each of `starts`: 4/4 until the score gives one."""
    meters = [Meter(0, 4, 4), *score.meters]
    return [
        meters[index] for index in np.searchsorted([m.tick for m in score.meters], starts, "right").tolist()
    ]


def full_bar_ticks(meter: Meter, resolution: int) -> int:
    return max(1, -(-4 * resolution * meter.numerator // meter.denominator))


def bar_edges(score: Score) -> NDArray[np.int64]:
    """The start of every bar, then the end of the last. Full bars are added up to the last note."""
    end_tick = max(score.end_tick, 1)
    last = int(score.barlines[-1]) if len(score.barlines) else 0
    (meter,) = bar_meters(score, np.array([last]))
    later = [m._replace(tick=m.tick - last) for m in score.meters if m.tick > last]
    added = regular_barlines([meter._replace(tick=0), *later], end_tick - last, score.resolution)
    starts = np.concatenate([score.barlines[:-1], last + added])
    (meter,) = bar_meters(score, starts[-1:])
    return np.append(starts, max(starts[-1] + full_bar_ticks(meter, score.resolution), end_tick))


def first_bar_number(score: Score) -> int:
    """As in sheet music, a pickup is bar 0."""
    edges = bar_edges(with_lead_in(score))
    return 0 if edges[1] < full_bar_ticks(bar_meters(score, edges[:1])[0], score.resolution) else 1
