"""Who writes a request's new notes, and the limits that keep a rewritten part in character."""

from dataclasses import dataclass

import numpy as np

from stavemill.generate.constraints import Limits, Mask
from stavemill.score import Score
from stavemill.score.parts import notes_at_once

_ENOUGH_NOTES = 8
_LEEWAY, _NARROWEST = 2, 12
"""Semitones beyond the part's own range, and the least that it may span."""


@dataclass(frozen=True)
class Players:
    track_of_part: dict[int, int]
    """The user's own tracks that take new notes."""
    must_play: list[int]
    """Those of their parts that cannot stay silent."""
    new: list[str]
    """An instrument for each part to add."""


def own_limits(score: Score, track: int, passage: Mask) -> Limits | None:
    """Those that a track keeps to in a passage or, if it plays little there, in the whole score."""
    whole = score.track == track
    notes = whole & passage if np.count_nonzero(whole & passage) >= _ENOUGH_NOTES else whole
    if not notes.any():
        return None
    at_once = int(notes_at_once(score)[notes].max())
    if score.tracks[track].is_drum:
        drums = np.unique(score.pitch[whole]).tolist()
        return Limits(drums[0], drums[-1], min(at_once, len(drums)), tuple(drums))
    lowest, highest = int(score.pitch[notes].min()), int(score.pitch[notes].max())
    leeway = max(_LEEWAY, (_NARROWEST - (highest - lowest)) // 2)
    return Limits(max(lowest - leeway, 0), min(highest + leeway, 127), at_once)


def own_velocities(score: Score, track: int, passage: Mask) -> tuple[int, int]:
    """The softest and the loudest, likewise."""
    whole = score.track == track
    velocities = score.velocity[whole & passage if (whole & passage).any() else whole]
    return (int(velocities.min()), int(velocities.max())) if len(velocities) else (1, 127)
