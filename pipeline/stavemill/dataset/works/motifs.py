"""A sample of a score's motifs: n-grams of nine notes, known by their intervals alone.

Two people who arrange or play one piece agree on few phrases, since those have rhythm and hidden notes in
them. They still agree on some motifs, in one key and at about the same point.
"""

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.bit_fields import BitFields
from stavemill.dataset.works.phrases import CONTOUR, PITCH_CLASS, Ints
from stavemill.score import Score

N_SAMPLED = 255
SAMPLE = np.dtype(
    [
        ("n_motifs", "<u4"),
        # Each is a `MOTIF`, or 0 where the score has too few.
        ("motifs", "<u4", N_SAMPLED),
        ("is_drums_alone", "<u2"),
        # Each motif's `DETAILS`.
        ("details", "<u2", N_SAMPLED),
    ]
)
MOTIF = BitFields(number=28, pitch_class=4)
"""Its intervals as the digits of a number, and its first pitch class, counted from that of the sample's first."""
DETAILS = BitFields(place=4, longest_note=3, tunefulness=4)
"""`place` is the sixteenth of the score in which the motif is first heard."""
_RANKED = BitFields(hash=28, place=5, start=30)

FIGURE = 0
"""The tunefulness of a motif that is part of an accompaniment figure."""

N_STEPS = 8
N_PLACES = 16
_CHORDS_PER_QUARTER = 12
"""Notes of a part that start closer than this are one chord: 40 ms, at the usual tempo of a recording."""
_SPREADS_PER_QUARTER = 8
"""In a recording, a note is on the outside of its chord if none lies beyond it within this time: 60 ms."""
_DIGIT_VALUES = 11 ** np.arange(N_STEPS)
_NUMBER_MASK = (1 << 28) - 1


def sample_motifs(score: Score) -> NDArray[np.void]:
    """One `SAMPLE`, for a score with notes. It is a bottom-k sketch: the motifs with the lowest hashes."""
    from stavemill.dataset.works.motif_loops import mark_figures, rate_motifs

    sample = np.zeros(1, SAMPLE)
    pitched = np.flatnonzero(~score.is_drum)
    if not len(pitched):
        sample["is_drums_alone"] = 1
        return sample
    part, tick, pitch = _top_lines(score, pitched)
    pitch_class = PITCH_CLASS[pitch]
    starts = np.flatnonzero(part[:-N_STEPS] == part[N_STEPS:])
    if not len(starts):
        return sample
    intervals = PITCH_CLASS[pitch_class[1:] - pitch_class[:-1]]
    numbers = np.correlate(intervals - 1, _DIGIT_VALUES)[starts] + 1
    first_tick, last_tick = score.onset[0], score.onset[-1]
    places = (tick[starts] - first_tick) * N_PLACES // (last_tick - first_tick + 1)

    ranked = np.sort(_RANKED.pack(hash=_shuffled(numbers), place=places, start=np.arange(len(starts))))
    distinct = ranked[starts_of_runs(_RANKED.get(ranked, "hash"))]
    kept = _RANKED.get(distinct[:N_SAMPLED], "start")
    firsts = starts[kept]
    longest, tunefulness = rate_motifs(firsts, N_STEPS, tick, pitch_class, int(score.resolution))
    shapes = ((tick[1:] - tick[:-1]) * 5 + CONTOUR.take(pitch[1:] - pitch[:-1])).astype(np.int16)
    mark_figures(firsts, N_STEPS, shapes, tunefulness, FIGURE)
    details = DETAILS.pack(place=places[kept], longest_note=longest, tunefulness=tunefulness)
    sample["n_motifs"] = len(distinct)
    sample["motifs"][0, : len(kept)] = MOTIF.pack(
        number=numbers[kept], pitch_class=PITCH_CLASS[pitch_class[firsts] - pitch_class[firsts[0]]]
    )
    sample["details"][0, : len(kept)] = details
    return sample


def _top_lines(score: Score, pitched: Ints) -> tuple[Ints, Ints, Ints]:
    """The part, tick and pitch of each chord's highest note, part by part, without repeated notes."""
    order = pitched.take(np.argsort(score.track.take(pitched).astype(np.uint16), kind="stable"))
    part = score.track.take(order)
    playing = [score.tracks[index] for index in part[starts_of_runs(part)]]
    if len(playing) == 2 and playing[0].program == playing[1].program:
        # These may be the two hands, which a recording or another file has in one part.
        order, part = np.append(order, pitched), np.append(part, np.full(len(pitched), len(score.tracks)))
    tick = score.onset[order]
    is_later = tick[1:] - tick[:-1] > score.resolution // _CHORDS_PER_QUARTER
    chords = np.concatenate(([True], is_later | (part[1:] != part[:-1]))).nonzero()[0]
    pitch = np.maximum.reduceat(score.pitch[order], chords) & 0x7F
    lines = [(part[chords], tick[chords], pitch)]
    if score.is_performance and len(playing) == 1:
        # Each player spreads a chord differently, so two of them seldom agree on the line above.
        lines += [_outer_line(score, pitched, direction) for direction in (1, -1)]
    part, tick, pitch = map(np.concatenate, zip(*lines, strict=True))
    moves = starts_of_runs(part << 4 | PITCH_CLASS[pitch])
    return part[moves], tick[moves], pitch[moves]


def _outer_line(score: Score, pitched: Ints, direction: int) -> tuple[Ints, Ints, Ints]:
    """The notes that are the highest (1) or lowest (-1) around their onsets, as a part of their own."""
    onset = score.onset[pitched]
    firsts = starts_of_runs(onset)
    tick, height = onset[firsts], np.maximum.reduceat(direction * (score.pitch[pitched] & 0x7F), firsts)
    spread = score.resolution // _SPREADS_PER_QUARTER
    windows = np.stack((tick.searchsorted(tick - spread), tick.searchsorted(tick + spread, "right")), axis=1)
    # reduceat also reduces the stretches between windows, and needs an element where the last one stops.
    is_outer = height == np.maximum.reduceat(np.append(height, 0), windows.ravel())[::2]
    part = np.full(np.count_nonzero(is_outer), len(score.tracks) + (direction > 0))
    return part, tick[is_outer], direction * height[is_outer]


def intervals_of(numbers: Ints, n_steps: int = N_STEPS) -> Ints:
    """The first `n_steps` intervals of motifs, in semitones upward from 1 to 11, along a new first axis."""
    intervals, digits = [], numbers - 1
    for _ in range(n_steps):
        higher = digits // 11
        intervals.append(digits - 11 * higher + 1)
        digits = higher
    return np.stack(intervals)


def starts_of_runs(values: Ints) -> Ints:
    return np.concatenate(([True], values[1:] != values[:-1])).nonzero()[0]


def _shuffled(numbers: Ints) -> Ints:
    """A permutation of the numbers of 28 bits."""
    numbers = numbers * 0x9E3779B & _NUMBER_MASK
    return (numbers ^ numbers >> 14) * 0x85EBCA7 & _NUMBER_MASK
