"""A score's bars, and its times at another resolution."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.limits import MAX_BARS, check_limit
from stavemill.score import Meter, Score, regular_barlines


def bar_meters(score: Score, starts: NDArray[np.int64]) -> list[Meter]:
    """The meter in force at each of `starts`: 4/4 until the score gives one."""
    meters = [Meter(0, 4, 4), *score.meters]
    return [
        meters[index] for index in np.searchsorted([m.tick for m in score.meters], starts, "right").tolist()
    ]


def full_bar_ticks(meter: Meter, resolution: int) -> int:
    return max(1, -(-4 * resolution * meter.numerator // meter.denominator))


def check_bar_count(meters: Sequence[Meter], end_tick: int, resolution: int) -> None:
    """Refuse meters that would cut the music into more bars than a score may have."""
    stops = [*(meter.tick for meter in meters), end_tick]
    n_bars = sum(
        max(0, min(stop, end_tick) - meter.tick) * meter.denominator / (4 * resolution * meter.numerator)
        for meter, stop in zip([Meter(0, 4, 4), *meters], stops, strict=True)
    )
    check_limit(max(n_bars, len(meters)), MAX_BARS, "bars")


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


def at_resolution(score: Score, resolution: int) -> Score:
    """The score with every time moved to the nearest new tick. No note becomes shorter than one tick."""

    def moved(ticks: NDArray[np.int64]) -> NDArray[np.int64]:
        quarters, rest = np.divmod(ticks, score.resolution)
        return quarters * resolution + np.rint(rest * (resolution / score.resolution)).astype(np.int64)

    def move(tick: int) -> int:
        return (2 * int(tick) * resolution + score.resolution) // (2 * score.resolution)

    onset = moved(score.onset)
    return replace(
        score,
        resolution=resolution,
        onset=onset,
        duration=np.maximum(moved(score.onset + score.duration) - onset, 1),
        barlines=np.unique(moved(score.barlines)),
        meters=tuple(meter._replace(tick=move(meter.tick)) for meter in score.meters),
        keys=tuple(key._replace(tick=move(key.tick)) for key in score.keys),
        tempos=tuple(tempo._replace(tick=move(tempo.tick)) for tempo in score.tempos),
    )


def exact_resolution(score: Score) -> int:
    """The lowest resolution at which every note and bar line is on a tick."""
    times = np.concatenate([[score.resolution], score.onset, score.duration, score.barlines])
    return int(score.resolution // np.gcd.reduce(times))
