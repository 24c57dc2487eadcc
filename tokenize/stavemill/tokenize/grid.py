"""The values that tokens can hold, and rounding to them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stavemill.score import Score

Ints = NDArray[np.int64]

STEPS_PER_BEAT = 12
"""The paper's grid. A beat is a quarter note, whatever the meter."""

DURATIONS = {
    "paper": np.array(
        [*range(1, 13), 15, 16, 18, 20, 21, 24, 30, 36, 40, 42, 48, 60, 72, 84, 96, 120, 144, 168, 192, 384]
    ),
    # Any number of sixteenths up to eight beats, and of triplet eighths up to four.
    "notated": np.unique(
        [*range(1, 13), *range(12, 97, 3), *range(12, 49, 4), *range(96, 193, 12), *range(192, 385, 24)]
    ),
    # Twelve lengths to each doubling, so that none is off by more than a twenty-fourth.
    "played": np.unique(
        [*range(1, 13), *(count << doublings for doublings in range(7) for count in range(12, 25))]
    ),
}
"""The lengths in steps that a note can have, by the name that an encoding's options give."""
TEMPOS = np.array([
    *range(20, 60, 4), 60, 63, 66, 69, *range(72, 120, 4), 120, 126, 132, 138, *range(144, 216, 8),
    224, 240, 260, 280, 300, 340, 400,
])  # fmt: skip
WHOLE_TEMPOS = np.array([*range(20, 261), 280, 300, 340, 400])
"""With these a recording keeps time with its audio."""
METERS = tuple((top, bottom) for bottom in (1, 2, 4, 8, 16) for top in range(1, min(4 * bottom, 32) + 1))
METER_NAMES = tuple(f"{top}/{bottom}" for top, bottom in METERS)
_METER_INDEX = {meter: index for index, meter in enumerate(METERS)}

UNKNOWN = -1


def to_steps(ticks: ArrayLike, resolution: int, steps_per_beat: int) -> Ints:
    """The nearest step, with halves rounded up."""
    return (np.asarray(ticks, np.int64) * (2 * steps_per_beat) + resolution) // (2 * resolution)


def nearest(choices: Ints, values: ArrayLike) -> Ints:
    """The index of the closest of the rising `choices`; the lower one where two are as close."""
    return np.searchsorted((choices[:-1] + choices[1:]) / 2, values)


def signatures_at(score: Score, steps: Ints, steps_per_beat: int, known_tempos: Ints) -> Ints:
    """[steps, 3]: the key signature's major tonic and the indices of meter and tempo, or `UNKNOWN`."""

    def in_force(ticks: Sequence[int], values: ArrayLike) -> Ints:
        before = np.searchsorted(to_steps(ticks, score.resolution, steps_per_beat), steps, side="right")
        return np.append(UNKNOWN, np.asarray(values, np.int64))[before]

    keys, meters, tempos = score.keys, score.meters, score.tempos
    columns = (
        in_force([key.tick for key in keys], [key.fifths * 7 % 12 for key in keys]),
        in_force(
            [meter.tick for meter in meters], [_METER_INDEX.get(meter[1:], UNKNOWN) for meter in meters]
        ),
        in_force([tempo.tick for tempo in tempos], nearest(known_tempos, [tempo[1] for tempo in tempos])),
    )
    return np.stack(columns, axis=1)


def changes(values: NDArray[np.generic]) -> NDArray[np.bool_]:
    """True for the first value and for each that differs from the one before."""
    changed = np.empty(values.shape, np.bool_)
    changed[:1], changed[1:] = True, values[1:] != values[:-1]
    return changed


def order_by(small_numbers: NDArray[np.integer]) -> Ints:
    """A stable order of numbers below 65,536, which NumPy then sorts in linear time."""
    return small_numbers.astype(np.uint16).argsort(kind="stable")
