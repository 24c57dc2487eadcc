"""Cutting a score into hashed phrases (n-grams) that survive a change of key, octave, speed and instrument.

All arithmetic is on integers, so that every machine gets the same hashes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.bit_fields import Ints
from stavemill.score import Score

Hashes = NDArray[np.uint64]

_LINE_STEPS = 6
_HARMONY_STEPS = 12
_MOMENTS_PER_QUARTER = 20
"""Notes that start closer than this are one chord, as in a MIDI file that was played in."""


class Phrases(NamedTuple):
    hashes: Ints
    """Distinct, and of 48 bits."""
    costs: Ints
    """The inverse of each one's weight."""


def mix(values: NDArray[np.integer]) -> Hashes:
    """Scramble integers into well-spread 64-bit hashes (the SplitMix64 finaliser)."""
    mixed = values.astype(np.uint64)
    mixed += 0x9E3779B97F4A7C15
    mixed ^= mixed >> 30
    mixed *= 0xBF58476D1CE4E5B9
    mixed ^= mixed >> 27
    mixed *= 0x94D049BB133111EB
    mixed ^= mixed >> 31
    return mixed


_PLACE_FACTORS = mix(np.arange(_HARMONY_STEPS)).view(np.int64) | 1
PITCH_CLASS = np.arange(132) % 12
"""Quicker than dividing. Its length is a multiple of 12, so falling intervals can index it too."""
CONTOUR = np.array([0, 1, 1, *[2] * 125, *[-2] * 126, -1, -1])
"""For an interval: its direction, doubled if it is a leap."""


def phrases(score: Score) -> list[Phrases]:
    """The phrases of the outer voices, of each part and of the harmony, for a score with notes."""
    import stavemill.dataset.works.phrase_loops as loops

    onset, duration, pitch, track = score.onset, score.duration, score.pitch, score.track
    pitched = np.flatnonzero(~score.is_drum)
    if 0 < len(pitched) < len(score):
        onset, duration, pitch, track = (column.take(pitched) for column in (onset, duration, pitch, track))
    slack, pitch = int(score.resolution) // _MOMENTS_PER_QUARTER, pitch & 0x7F
    moment, ticks, moves = loops.find_moments(onset, pitch, slack)
    edges = np.concatenate(([0, len(onset), len(onset)], np.bincount(track))).cumsum()
    lines = np.empty((2, edges[-1]), np.int64)
    loops.trace_lines(moment, onset + duration - slack, pitch, track, ticks, edges, lines)

    tick, height = lines[:, : edges[-1]]
    leaps = height[1:] - height[:-1]
    leaps[edges[loops.BASS] - 1 : edges[loops.PART] - 1] *= -1
    runs, _ = loops.hash_runs(PITCH_CLASS.take(leaps), tick, _PLACE_FACTORS[:_LINE_STEPS])
    shapes = (tick[1:] - tick[:-1]) * 5 + CONTOUR.take(leaps)
    harmony, steps = loops.hash_runs(moves, ticks, _PLACE_FACTORS)
    found = np.append(loops.label_phrases(runs, shapes, edges, _LINE_STEPS), harmony << 16 | loops.HARMONY)
    found.sort()

    (hashes, costs), counts = np.empty((2, 3, len(found)), np.int64), np.zeros(3, np.int64)
    loops.tally(found, hashes, costs, counts)
    return [
        Phrases(hashes[view, :count], costs[view, :count]) if count else _single_phrase(steps)
        for view, count in enumerate(counts.tolist())
    ]


def _single_phrase(steps: Ints) -> Phrases:
    """The whole of a score that is too short to cut."""
    whole = mix(mix(np.add(mix(steps), np.arange(len(steps), dtype=np.uint64))).sum(keepdims=True))
    return Phrases((whole >> np.uint64(16)).view(np.int64), np.ones(1, np.int64))
