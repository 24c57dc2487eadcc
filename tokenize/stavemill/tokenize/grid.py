"""The values that tokens can hold, and rounding to them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stavemill.score import Score

Ints = NDArray[np.int64]

STEPS_PER_BEAT = 12
"""A beat is a quarter note, whatever the meter."""

DURATIONS = np.array(
    [*range(1, 13), 15, 16, 18, 20, 21, 24, 30, 36, 40, 42, 48, 60, 72, 84, 96, 120, 144, 168, 192, 384]
)
TEMPOS = np.array([
    *range(20, 60, 4), 60, 63, 66, 69, *range(72, 120, 4), 120, 126, 132, 138, *range(144, 216, 8),
    224, 240, 260, 280, 300, 340, 400,
])  # fmt: skip
METERS = tuple((top, bottom) for bottom in (1, 2, 4, 8, 16) for top in range(1, min(4 * bottom, 32) + 1))
METER_STEPS = np.array([4 * STEPS_PER_BEAT * top // bottom for top, bottom in METERS])
_METER_INDEX = {meter: index for index, meter in enumerate(METERS)}

UNKNOWN = -1


def to_steps(ticks: ArrayLike, resolution: int) -> Ints:
    """The nearest step, with halves rounded up."""
    return (np.asarray(ticks, np.int64) * (2 * STEPS_PER_BEAT) + resolution) // (2 * resolution)


def nearest(choices: Ints, values: ArrayLike) -> Ints:
    """The index of the closest of the rising `choices`; the lower one where two are as close."""
    return np.searchsorted((choices[:-1] + choices[1:]) / 2, values)


def nearest_durations(ticks: Ints, resolution: int) -> Ints:
    return nearest(DURATIONS, ticks * STEPS_PER_BEAT / resolution)


def signatures_at(score: Score, steps: Ints) -> Ints:
    """[steps, 3]: the key signature's major tonic and the indices of meter and tempo, or `UNKNOWN`."""

    def in_force(ticks: Sequence[int], values: ArrayLike) -> Ints:
        before = np.searchsorted(to_steps(ticks, score.resolution), steps, side="right")
        return np.append(UNKNOWN, np.asarray(values, np.int64))[before]

    keys, meters, tempos = score.keys, score.meters, score.tempos
    columns = (
        in_force([key.tick for key in keys], [key.fifths * 7 % 12 for key in keys]),
        in_force(
            [meter.tick for meter in meters], [_METER_INDEX.get(meter[1:], UNKNOWN) for meter in meters]
        ),
        in_force([tempo.tick for tempo in tempos], nearest(TEMPOS, [tempo[1] for tempo in tempos])),
    )
    return np.stack(columns, axis=1)


def changes(values: NDArray[np.generic]) -> NDArray[np.bool_]:
    """True for the first value and for each that differs from the one before."""
    changed = np.ones(values.shape, np.bool_)
    changed[1:] = values[1:] != values[:-1]
    return changed
