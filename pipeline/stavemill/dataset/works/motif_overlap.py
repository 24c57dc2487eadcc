"""Comparing the motifs of given pairs of scores directly, and estimating how many they share by chance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.bit_fields import BitFields, Ints
from stavemill.dataset.works.motifs import DETAILS, FIGURE, MOTIF, N_PLACES, N_SAMPLED, N_STEPS, intervals_of

Floats = NDArray[np.float64]

_ENTRY = BitFields(number=28, side=1, pitch_class=4, details=DETAILS.n_bits)
_PAIRS_AT_ONCE = 1 << 8
_ROWS_AT_ONCE = 1 << 10
_SCALE_FACTOR = 12
"""Music keeps to a scale, so it shares about this many times more motifs than independent intervals would."""
_MOST_CHORD_PITCHES = 5
_SLOW_TUNEFULNESS = 9
_WEIGHT_OF_PROGRESSION = 0.25


class MotifOverlap(NamedTuple):
    """For each pair, of the motifs that it shares at its best transposition."""

    n_shared: Ints
    n_telling: Floats
    """Their count without backing, and with less for progressions and for those first heard at different places."""
    n_places: Ints
    """The sixteenths of the scores in which both first have one of them."""
    distance: Floats
    """How far apart the scores first have them on average, in sixteenths."""


def motif_overlap(samples: NDArray[np.void], first: Ints, second: Ints) -> MotifOverlap:
    batches = (slice(at, at + _PAIRS_AT_ONCE) for at in range(0, max(len(first), 1), _PAIRS_AT_ONCE))
    found = [_overlap(samples[first[batch]], samples[second[batch]]) for batch in batches]
    return MotifOverlap(*map(np.concatenate, zip(*found, strict=True)))


def _overlap(ones: NDArray[np.void], others: NDArray[np.void]) -> MotifOverlap:
    n_pairs = len(ones)
    pair, own, other = _shared_motifs(ones, others)
    places = DETAILS.get(own, "place"), DETAILS.get(other, "place")
    distance = np.abs(places[0] - places[1])
    is_aligned, is_backing = distance <= 1, _is_backing(own, other)
    is_progression = _is_slow(own) & _is_slow(other) & _has_few_pitches(own)
    weight = ~is_backing * np.where(is_aligned, 1, 0.5) * np.where(is_progression, _WEIGHT_OF_PROGRESSION, 1)
    # Progressions only support other motifs: by themselves they would match short tunes over the same chords.
    weight *= np.bincount(pair, ~is_backing & ~is_progression, n_pairs)[pair] > 0
    is_filled, fills = np.zeros((2, n_pairs, N_PLACES), np.bool_), is_aligned & ~is_backing
    for side, place in enumerate(places):
        is_filled[side, pair[fills], place[fills]] = True
    n_shared = np.bincount(pair, minlength=n_pairs)
    return MotifOverlap(
        n_shared,
        np.bincount(pair, weight, n_pairs).astype(np.float64),
        is_filled.sum(axis=2).min(axis=0),
        np.bincount(pair, distance, n_pairs) / n_shared.clip(1),
    )


def _shared_motifs(ones: NDArray[np.void], others: NDArray[np.void]) -> tuple[Ints, Ints, Ints]:
    """For each motif that a pair shares at its commonest transposition: the pair, and its two entries."""
    entries = np.hstack((_entries(ones, 0), _entries(others, 1)))  # [pair, 2 * N_SAMPLED]
    entries.sort()
    numbers = _ENTRY.get(entries, "number")
    pair, at = np.nonzero((numbers[:, 1:] == numbers[:, :-1]) & (numbers[:, 1:] > 0))
    own, other = entries[pair, at], entries[pair, at + 1]
    transposition = (_ENTRY.get(own, "pitch_class") - _ENTRY.get(other, "pitch_class")) % 12
    # Ties go by the motifs' numbers, so that swapping the two scores cannot change the choice.
    votes = np.bincount(pair * 12 + transposition, 1 + _ENTRY.get(own, "number") / 2**37, 12 * len(ones))
    is_best = transposition == votes.reshape(-1, 12).argmax(axis=1)[pair]
    return pair[is_best], own[is_best], other[is_best]


def _entries(samples: NDArray[np.void], side: int) -> Ints:
    motifs = samples["motifs"].astype(np.int64)
    return _ENTRY.pack(
        number=MOTIF.get(motifs, "number"),
        side=np.array(side),
        pitch_class=MOTIF.get(motifs, "pitch_class"),
        details=samples["details"],
    )


def _is_backing(own: Ints, other: Ints) -> NDArray[np.bool_]:
    """An accompaniment figure in both scores, or slow in even notes, as block chords are."""
    is_figure = DETAILS.get(own | other, "tunefulness") == FIGURE
    # Of equally long notes, the first counts as the longest.
    return is_figure | _is_slow(own) & _is_slow(other) & (DETAILS.get(own | other, "longest_note") == 0)


def _is_slow(entries: Ints) -> NDArray[np.bool_]:
    return DETAILS.get(entries, "tunefulness") >= _SLOW_TUNEFULNESS


def _has_few_pitches(entries: Ints) -> NDArray[np.bool_]:
    """As the top of a chord part has. Unrelated tunes often have the same chords."""
    pitch_classes = intervals_of(_ENTRY.get(entries, "number")).cumsum(axis=0) % 12
    return np.bitwise_count(np.bitwise_or.reduce(1 << pitch_classes) | 1) <= _MOST_CHORD_PITCHES


def n_comparable(samples: NDArray[np.void], first: Ints, second: Ints) -> Floats:
    """The most motifs that each pair's samples could share: the longer score's covers only its lowest hashes."""
    counts = samples["n_motifs"][first], samples["n_motifs"][second]
    return np.minimum(*counts) * np.minimum(1, N_SAMPLED / np.maximum(*counts).clip(1))


class Chance:
    """How many motifs two unrelated scores would share, if each drew its intervals as often as it has them.

    That is under one for most music, and dozens for two long melodies that nearly always move by step.
    """

    def __init__(self, samples: NDArray[np.void]) -> None:
        self._samples = samples
        self._interval_shares = np.zeros((len(samples), 12), np.float32)
        self._is_counted = np.zeros(len(samples), np.bool_)

    def n_shared(self, first: Ints, second: Ints) -> Floats:
        self._count_intervals(np.append(first, second))
        same_interval = (self._interval_shares[first] * self._interval_shares[second]).sum(
            axis=1, dtype=float
        )
        n_in_longer = np.maximum(self._samples["n_motifs"][first], self._samples["n_motifs"][second])
        n_tries = n_comparable(self._samples, first, second) * n_in_longer
        return _SCALE_FACTOR * same_interval**N_STEPS * n_tries

    def _count_intervals(self, rows: Ints) -> None:
        rows = np.unique(rows[~self._is_counted[rows]])
        self._is_counted[rows] = True
        for at in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[at : at + _ROWS_AT_ONCE]
            numbers = MOTIF.get(self._samples["motifs"][some], "number")  # [row, motif]
            # Motifs overlap, so half of each one's intervals are enough. Empty places count as interval 0.
            cells = intervals_of(numbers, N_STEPS // 2) * (numbers > 0) + 12 * np.arange(len(some))[:, None]
            counts = np.bincount(cells.ravel(), minlength=12 * len(some)).reshape(-1, 12)[:, 1:]
            self._interval_shares[some, 1:] = counts / counts.sum(axis=1, keepdims=True).clip(1)
