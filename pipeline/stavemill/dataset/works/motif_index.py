"""How strongly the motifs of two scores agree, for all pairs that have any in common, by an inverted index."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.motifs import (
    DETAIL_BITS,
    FIGURE,
    LONGEST_BIT,
    N_SAMPLED,
    PLACE_BIT,
    starts_of_runs,
)
from stavemill.dataset.works.phrases import PITCH_CLASS, Ints

MOST_ROWS = 1 << 23

_MOST_HOLDERS = 100
"""A motif that more scores have says nothing about any two of them."""
_MOST_MEETINGS = 3e9
"""Of two scores at a motif. Past it the commonest motifs are dropped, which bounds the time."""

# The weights were fitted on the Lakh artists from A to M, and on tunes and songs that are not copies.
_WEIGHT_OF_TUNEFULNESS = 10 * 1.12 ** np.minimum.outer(np.arange(16), np.arange(16))
# A performance is too uneven to show its figures, so it takes both scores to say that a motif is one.
_WEIGHT_OF_TUNEFULNESS[FIGURE] = _WEIGHT_OF_TUNEFULNESS[:, FIGURE] = _WEIGHT_OF_TUNEFULNESS.diagonal().copy()
_WEIGHT_OF_TUNEFULNESS[FIGURE, FIGURE] = 2
_WEIGHT_OF_HOLDERS = (4 / np.arange(_MOST_HOLDERS + 1).clip(4)) ** 0.25
_WEIGHT_OF_DISTANCE = np.where(np.arange(16) <= 1, 1.6, 1)
_WEIGHT_OF_SAME_LONGEST_NOTE = 2.2
_MATCHING_WEIGHT = 1250
_SIZE_EXPONENT = 0.6
_MOST_SAMPLES = 8
"""A score of more motifs counts as this long, or a few chance meetings would make a match."""

_KEYS_AT_ONCE = 1 << 24
_ROWS_AT_ONCE = 1 << 12
_ROWS_IN_A_PASS = 1 << 16
_MEETINGS_AT_ONCE = 1 << 16

# An entry of the index, from its lowest bit: a motif's details, its pitch class (4 bits), its row (23),
# how many later entries have that motif (7), and how many in all (7).
_PITCH_BIT = DETAIL_BITS
_ROW_BIT = _PITCH_BIT + 4
_LATER_BIT = _ROW_BIT + 23
_HOLDERS_BIT = _LATER_BIT + 7


def motif_matches(
    samples: NDArray[np.void], is_used: NDArray[np.bool_], weakest: float
) -> Iterator[tuple[Ints, Ints, NDArray[np.float64]]]:
    """Batches of used rows i < j and their strengths. A pair comes once for each interval between its keys."""
    entries, n_with_holders = _index(samples, is_used)
    n_meetings = (n_with_holders * (np.arange(_MOST_HOLDERS + 1) - 1) / 2).cumsum()
    most_holders = int(n_meetings.searchsorted(_MOST_MEETINGS, side="right")) - 1
    n_samples = samples["n_motifs"] / N_SAMPLED
    # Two samples overlap only as far as the longer score's reaches. Short tunes are often alike by chance.
    if_longer, if_shorter = (
        np.clip(n_samples, 1, _MOST_SAMPLES) ** _SIZE_EXPONENT,
        np.clip(n_samples, 0.1, 1) ** _SIZE_EXPONENT,
    )
    for at in _batches(entries, len(samples), most_holders):
        first, second, weight = _shared_weights(entries, at)
        scale = np.maximum(if_longer[first], if_longer[second]) * np.minimum(
            if_shorter[first], if_shorter[second]
        )
        strength = weight * scale / _MATCHING_WEIGHT
        kept = np.flatnonzero(strength >= weakest)
        yield first[kept], second[kept], strength[kept]


def _index(samples: NDArray[np.void], is_used: NDArray[np.bool_]) -> tuple[Ints, Ints]:
    """The entries, by motif and then row, and how many have each number of holders."""
    n_sampled = int(np.minimum(samples["n_motifs"][is_used], N_SAMPLED).sum())
    # A part's own bits are left out of its keys, which makes room for the rows.
    row_bits = len(samples).bit_length()
    part_bits = max((n_sampled // _KEYS_AT_ONCE).bit_length(), _ROW_BIT + row_bits + 28 - 63)
    motif_bit = _ROW_BIT + row_bits
    # Only the pages that get filled take memory.
    entries, n_entries = np.empty(n_sampled, np.int64), 0
    n_with_holders = np.zeros(_MOST_HOLDERS + 1, np.int64)
    for part in range(1 << part_bits):
        keys = np.concatenate([np.zeros(0, np.int64), *_keys(samples, is_used, part, part_bits, motif_bit)])
        keys.sort()
        motifs = keys >> motif_bit
        stops = np.append(np.flatnonzero(motifs[1:] != motifs[:-1]) + 1, len(keys))
        sizes = np.diff(stops, prepend=0)
        is_telling = (sizes > 1) & (sizes <= _MOST_HOLDERS)
        keys, sizes = keys[is_telling.repeat(sizes)], sizes[is_telling]
        n_later = sizes.cumsum().repeat(sizes) - np.arange(1, len(keys) + 1)
        filled = slice(n_entries, n_entries + len(keys))
        entries[filled] = (
            keys & (1 << motif_bit) - 1 | n_later << _LATER_BIT | sizes.repeat(sizes) << _HOLDERS_BIT
        )
        n_entries += len(keys)
        n_with_holders += np.bincount(sizes, sizes, _MOST_HOLDERS + 1).astype(np.int64)
    return entries[:n_entries], n_with_holders


def _keys(
    samples: NDArray[np.void], is_used: NDArray[np.bool_], part: int, part_bits: int, motif_bit: int
) -> Iterator[Ints]:
    """The entries of one share of all motifs, with the motif's number in place of the two counts."""
    for start in range(0, len(samples), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        motifs = samples["motifs"][block] * is_used[block, None]
        at = np.flatnonzero((motifs != 0) & (motifs >> 4 & (1 << part_bits) - 1 == part))
        found, details = motifs.ravel()[at].astype(np.int64), samples["details"][block].ravel()[at]
        yield (
            found >> 4 + part_bits << motif_bit
            | start + at // N_SAMPLED << _ROW_BIT
            | (found & 15) << _PITCH_BIT
            | details
        )


def _batches(entries: Ints, n_rows: int, most_holders: int) -> Iterator[Ints]:
    """Places in the index. A batch has all those of its rows, and is small enough for the processor's cache."""
    for low in range(0, n_rows, _ROWS_IN_A_PASS):
        found = [np.zeros(0, np.int64)]
        for start in range(0, len(entries), _MEETINGS_AT_ONCE):
            some = entries[start : start + _MEETINGS_AT_ONCE]
            at = np.flatnonzero(_rows(some) // _ROWS_IN_A_PASS == low // _ROWS_IN_A_PASS)
            at = at[(_n_later(some[at]) > 0) & (some[at] >> _HOLDERS_BIT <= most_holders)]
            found.append(_rows(some[at]) << 40 | start + at << 7 | _n_later(some[at]))
        by_row = np.sort(np.concatenate(found))
        n_meetings = (by_row & 127).cumsum()
        cuts = n_meetings.searchsorted(np.arange(0, n_meetings.max(initial=0), _MEETINGS_AT_ONCE))
        starts = np.unique(by_row.searchsorted(by_row[cuts] >> 40 << 40))
        for start, stop in pairwise([*starts, len(by_row)]):
            yield by_row[start:stop] >> 7 & (1 << 33) - 1


def _shared_weights(entries: Ints, at: Ints) -> tuple[Ints, Ints, Ints]:
    """The weight of the motifs that the entries `at` share with later rows, by pair and by transposition."""
    own = entries[at]
    n_later = _n_later(own)
    other = entries[(at + 1 + n_later - n_later.cumsum()).repeat(n_later) + np.arange(n_later.sum())]
    rarity = _WEIGHT_OF_HOLDERS[own >> _HOLDERS_BIT].repeat(n_later)
    own = own.repeat(n_later)
    weight = rarity * _WEIGHT_OF_TUNEFULNESS[own & 15, other & 15]
    weight *= _WEIGHT_OF_DISTANCE[np.abs((own >> PLACE_BIT & 15) - (other >> PLACE_BIT & 15))]
    weight *= np.where((own ^ other) >> LONGEST_BIT & 7, 1, _WEIGHT_OF_SAME_LONGEST_NOTE)
    transposition = PITCH_CLASS[(own >> _PITCH_BIT & 15) - (other >> _PITCH_BIT & 15)]
    meetings = np.sort(_rows(own) << 39 | _rows(other) << 16 | transposition << 12 | weight.astype(np.int64))
    firsts = starts_of_runs(meetings >> 12)
    pairs = meetings[firsts] >> 16
    return pairs >> 23, pairs & MOST_ROWS - 1, np.add.reduceat(meetings & 0xFFF, firsts)


def _rows(entries: Ints) -> Ints:
    return entries >> _ROW_BIT & MOST_ROWS - 1


def _n_later(entries: Ints) -> Ints:
    return entries >> _LATER_BIT & 127
