"""How strongly the motifs of two scores agree, for all pairs that have any in common, by an inverted index."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.bit_fields import BitFields
from stavemill.dataset.works.motifs import DETAILS, FIGURE, MOTIF, N_SAMPLED, starts_of_runs
from stavemill.dataset.works.phrases import PITCH_CLASS, Ints

_ROW_BITS = 23
MOST_ROWS = 1 << _ROW_BITS

_MOST_HOLDERS = 100
"""A motif that more scores have says nothing about any two of them."""
_MOST_MEETINGS = 3e9
"""A meeting is one motif in two scores. Above this many the commonest motifs are dropped, to bound the time."""

# The weights were fitted on the Lakh artists from A to M, and on tunes and songs that are not copies.
_WEIGHT_OF_TUNEFULNESS = 10 * 1.12 ** np.minimum.outer(np.arange(16), np.arange(16))
# A performance's uneven rhythm hides its figures, so a motif counts as a figure only if it is one in both scores.
_WEIGHT_OF_TUNEFULNESS[FIGURE] = _WEIGHT_OF_TUNEFULNESS[:, FIGURE] = _WEIGHT_OF_TUNEFULNESS.diagonal().copy()
_WEIGHT_OF_TUNEFULNESS[FIGURE, FIGURE] = 2
_WEIGHT_OF_HOLDERS = (4 / np.arange(_MOST_HOLDERS + 1).clip(4)) ** 0.25
_WEIGHT_OF_DISTANCE = np.where(np.arange(16) <= 1, 1.6, 1)
_WEIGHT_OF_SAME_LONGEST_NOTE = 2.2
_MATCHING_WEIGHT = 1250
_SIZE_EXPONENT = 0.6
_MOST_SAMPLES = 8
"""The most that a long score's weights are scaled up for, or a few chance meetings would make a match."""

_KEYS_AT_ONCE = 1 << 24
_ROWS_AT_ONCE = 1 << 12
_ROWS_IN_A_PASS = 1 << 16
_MEETINGS_AT_ONCE = 1 << 16

_POSTING = BitFields(n_holders=7, n_later=7, row=_ROW_BITS, pitch_class=4, details=DETAILS.n_bits)
"""A motif in one score. The index has a motif's postings together, and `n_later` of them follow this one."""
_VISIT = BitFields(row=_ROW_BITS, position=33, n_later=7)
"""A posting's position in the index, for sorting by row."""
_MEETING = BitFields(first=_ROW_BITS, second=_ROW_BITS, transposition=4, weight=12)
"""A motif that two rows share."""


def motif_matches(
    samples: NDArray[np.void], is_used: NDArray[np.bool_]
) -> Iterator[tuple[Ints, Ints, NDArray[np.float64], Ints]]:
    """Batches of used rows i < j, the strength of their shared motifs and the number of those.

    A pair comes once for each transposition.
    """
    postings, n_with_holders = _index(samples, is_used)
    n_meetings = (n_with_holders * (np.arange(_MOST_HOLDERS + 1) - 1) / 2).cumsum()
    most_holders = int(n_meetings.searchsorted(_MOST_MEETINGS, side="right")) - 1
    n_samples = samples["n_motifs"] / N_SAMPLED
    # A long score's sample misses most shared motifs, so scale up. Short tunes match by chance, so scale down.
    if_longer, if_shorter = (
        np.clip(n_samples, 1, _MOST_SAMPLES) ** _SIZE_EXPONENT,
        np.clip(n_samples, 0.1, 1) ** _SIZE_EXPONENT,
    )
    for at in _batches(postings, len(samples), most_holders):
        first, second, weight, n_shared = _shared_weights(postings, at)
        scale = np.maximum(if_longer[first], if_longer[second]) * np.minimum(
            if_shorter[first], if_shorter[second]
        )
        yield first, second, weight * scale / _MATCHING_WEIGHT, n_shared


def _index(samples: NDArray[np.void], is_used: NDArray[np.bool_]) -> tuple[Ints, Ints]:
    """The postings of shared motifs, by motif and then row, and how many have each number of holders."""
    n_sampled = int(np.minimum(samples["n_motifs"][is_used], N_SAMPLED).sum())
    # Motifs are sorted a shard at a time, to bound the memory. The lowest bits of a motif's number choose
    # its shard, so its sort key can go without them, which leaves room for the row.
    posting_bits = len(samples).bit_length() + 4 + DETAILS.n_bits
    shard_bits = max((n_sampled // _KEYS_AT_ONCE).bit_length(), 28 + posting_bits - 63)
    key = BitFields(motif=28 - shard_bits, posting=posting_bits)
    # Only the pages that get filled take memory.
    postings, n_postings = np.empty(n_sampled, np.int64), 0
    n_with_holders = np.zeros(_MOST_HOLDERS + 1, np.int64)
    for shard in range(1 << shard_bits):
        found = (
            key.pack(motif=motif, posting=each) for motif, each in _shard(samples, is_used, shard, shard_bits)
        )
        keys = np.concatenate([np.zeros(0, np.int64), *found])
        keys.sort()
        sizes = np.diff(starts_of_runs(key.get(keys, "motif")), append=len(keys))
        is_telling = (sizes > 1) & (sizes <= _MOST_HOLDERS)
        keys, sizes = keys[is_telling.repeat(sizes)], sizes[is_telling]
        n_later = sizes.cumsum().repeat(sizes) - np.arange(1, len(keys) + 1)
        counts = _POSTING.pack(n_holders=sizes.repeat(sizes), n_later=n_later)
        postings[n_postings : n_postings + len(keys)] = counts | key.get(keys, "posting")
        n_postings += len(keys)
        n_with_holders += np.bincount(sizes, sizes, _MOST_HOLDERS + 1).astype(np.int64)
    return postings[:n_postings], n_with_holders


def _shard(
    samples: NDArray[np.void], is_used: NDArray[np.bool_], shard: int, shard_bits: int
) -> Iterator[tuple[Ints, Ints]]:
    """Blocks of one shard's motifs: their numbers within the shard, and their postings without the counts."""
    number = BitFields(within_shard=28 - shard_bits, shard=shard_bits)
    for start in range(0, len(samples), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        motifs = samples["motifs"][block] * is_used[block, None]
        at = np.flatnonzero((motifs != 0) & (number.get(MOTIF.get(motifs, "number"), "shard") == shard))
        found, details = motifs.ravel()[at].astype(np.int64), samples["details"][block].ravel()[at]
        postings = _POSTING.pack(
            row=start + at // N_SAMPLED, pitch_class=MOTIF.get(found, "pitch_class"), details=details
        )
        yield number.get(MOTIF.get(found, "number"), "within_shard"), postings


def _batches(postings: Ints, n_rows: int, most_holders: int) -> Iterator[Ints]:
    """Positions in the index. A batch has all those of its rows, and fits in the processor's cache."""
    for low in range(0, n_rows, _ROWS_IN_A_PASS):
        found = [np.zeros(0, np.int64)]
        for start in range(0, len(postings), _MEETINGS_AT_ONCE):
            block = postings[start : start + _MEETINGS_AT_ONCE]
            at = np.flatnonzero(_POSTING.get(block, "row") // _ROWS_IN_A_PASS == low // _ROWS_IN_A_PASS)
            row, n_later, n_holders = (
                _POSTING.get(block[at], name) for name in ("row", "n_later", "n_holders")
            )
            visits = _VISIT.pack(row=row, position=start + at, n_later=n_later)
            found.append(visits[(n_later > 0) & (n_holders <= most_holders)])
        visits = np.sort(np.concatenate(found))
        n_meetings = _VISIT.get(visits, "n_later").cumsum()
        cuts = n_meetings.searchsorted(np.arange(0, n_meetings.max(initial=0), _MEETINGS_AT_ONCE))
        starts = np.unique(visits.searchsorted(_VISIT.down_to(visits[cuts], "row")))
        for start, stop in pairwise([*starts, len(visits)]):
            yield _VISIT.get(visits[start:stop], "position")


def _shared_weights(postings: Ints, at: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """The weight and number of the motifs that the postings `at` share with later rows, by pair and transposition."""
    n_later = _POSTING.get(postings[at], "n_later")
    own = postings[at].repeat(n_later)
    other = postings[(at + 1 + n_later - n_later.cumsum()).repeat(n_later) + np.arange(len(own))]
    meetings = _MEETING.pack(
        first=_POSTING.get(own, "row"),
        second=_POSTING.get(other, "row"),
        transposition=PITCH_CLASS[_POSTING.get(own, "pitch_class") - _POSTING.get(other, "pitch_class")],
        weight=_weights(own, other),
    )
    meetings.sort()
    starts = starts_of_runs(_MEETING.down_to(meetings, "transposition"))
    totals = np.add.reduceat(_MEETING.get(meetings, "weight"), starts)
    first, second = _MEETING.get(meetings[starts], "first"), _MEETING.get(meetings[starts], "second")
    return first, second, totals, np.diff(starts, append=len(meetings))


def _weights(own: Ints, other: Ints) -> Ints:
    """How much each pair of postings says. A posting's lowest bits are its details."""
    weight = _WEIGHT_OF_HOLDERS[_POSTING.get(own, "n_holders")]
    weight *= _WEIGHT_OF_TUNEFULNESS[DETAILS.get(own, "tunefulness"), DETAILS.get(other, "tunefulness")]
    weight *= _WEIGHT_OF_DISTANCE[np.abs(DETAILS.get(own, "place") - DETAILS.get(other, "place"))]
    weight *= np.where(DETAILS.get(own ^ other, "longest_note"), 1, _WEIGHT_OF_SAME_LONGEST_NOTE)
    return weight.astype(np.int64)
