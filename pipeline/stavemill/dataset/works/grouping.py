"""Grouping fingerprints into works, without comparing all pairs."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.fingerprints import (
    FINGERPRINT_DTYPE,
    FINGERPRINT_WIDTH,
    PARTS,
    Fingerprints,
    fingerprint,
    notes_hash,
    same_work,
)
from stavemill.dataset.works.phrases import Ints, mix

__all__ = [
    "FINGERPRINT_DTYPE",
    "FINGERPRINT_WIDTH",
    "connected_labels",
    "fingerprint",
    "group_works",
    "matching_pairs",
    "notes_hash",
    "shares_work",
]

_BUCKET_BYTES = 3
_BAND_STRIDE = 2
_NEIGHBOURS = 4
"""In a bucket, a row is compared with this many rows after it. So a crowded bucket costs no more a row."""
_ENOUGH_MATCHES = 6
"""Two rows of one work that each have this many matches are not compared."""
_ROWS_AT_ONCE = 1 << 12


def group_works(fingerprints: Fingerprints) -> Ints:
    """For each row, the lowest row of its work. The grouping does not depend on the order of the rows."""
    return connected_labels(len(fingerprints), *matching_pairs(fingerprints))


def connected_labels(n_rows: int, first: Ints, second: Ints) -> Ints:
    """For each row, the lowest row that the pairs connect it with."""
    labels = np.arange(n_rows)
    _join(labels, first, second)
    return labels


def shares_work(fingerprints: Fingerprints, known: Fingerprints) -> NDArray[np.bool_]:
    """Which rows of `fingerprints` are the same work as some row of `known`."""
    if not len(known) or not len(fingerprints):
        return np.zeros(len(fingerprints), np.bool_)
    return group_works(np.concatenate((known, fingerprints)))[len(known) :] < len(known)


def matching_pairs(fingerprints: Fingerprints) -> tuple[Ints, Ints]:
    """Rows i < j that match directly: enough pairs to connect each work, but not all pairs of a large one.

    Equal rows are paired with the first of them, which alone is paired with other rows.
    """
    if not len(fingerprints):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    fingerprints = np.ascontiguousarray(fingerprints, np.uint8)
    # Distinct rows, in an order that comes from their content.
    _, rows, original = np.unique(_row_hashes(fingerprints), return_index=True, return_inverse=True)
    copies = np.flatnonzero(rows[original] != np.arange(len(original)))
    found = [rows[original[copies]] << 32 | copies]

    labels, n_matches = np.arange(len(rows)), np.zeros(len(rows), np.int64)
    for first, second in _candidates(fingerprints, rows):
        wanted = np.minimum(n_matches[first], n_matches[second]) < _ENOUGH_MATCHES
        wanted |= labels[first] != labels[second]
        first, second = first[wanted], second[wanted]
        match = _compare(fingerprints, rows[first], rows[second])
        first, second = first[match], second[match]
        np.add.at(n_matches, np.concatenate((first, second)), 1)
        _join(labels, first, second)
        found.append(np.minimum(rows[first], rows[second]) << 32 | np.maximum(rows[first], rows[second]))
    pairs = np.unique(np.concatenate(found))
    return pairs >> 32, pairs & 0xFFFFFFFF


def _row_hashes(fingerprints: Fingerprints) -> NDArray[np.uint64]:
    words = fingerprints.view("<u8")
    salts = mix(np.arange(words.shape[1]))
    blocks = range(0, len(words), _ROWS_AT_ONCE)
    return np.concatenate([mix(words[at : at + _ROWS_AT_ONCE] ^ salts).sum(axis=1) for at in blocks])


def _candidates(fingerprints: Fingerprints, rows: Ints) -> Iterator[tuple[Ints, Ints]]:
    """For each band of three bytes, the places in `rows` of near neighbours that agree on it.

    A bucket is sorted by the bytes that follow the band, which brings its most alike rows together.
    """
    place_bits = np.uint64(len(rows).bit_length())
    places = np.arange(len(rows), dtype=np.uint64)
    for start in range(0, PARTS.stop - _BUCKET_BYTES + 1, _BAND_STRIDE):
        keys = fingerprints[:, start : start + 8].view(">u8")[:, 0].astype(np.uint64)[rows]
        keys = np.sort(keys >> place_bits << place_bits | places)
        buckets = keys >> np.uint64(64 - 8 * _BUCKET_BYTES)
        order = (keys & (np.uint64(1) << place_bits) - np.uint64(1)).astype(np.int64)
        together = [np.flatnonzero(buckets[gap:] == buckets[:-gap]) for gap in range(1, _NEIGHBOURS + 1)]
        later = [at + gap for gap, at in enumerate(together, 1)]
        yield order[np.concatenate(together)], order[np.concatenate(later)]


def _compare(fingerprints: Fingerprints, first: Ints, second: Ints) -> NDArray[np.bool_]:
    match = np.zeros(len(first), np.bool_)
    for at in range(0, len(first), _ROWS_AT_ONCE):
        block = slice(at, at + _ROWS_AT_ONCE)
        match[block] = same_work(fingerprints[first[block]], fingerprints[second[block]])
    return match


def _join(labels: Ints, first: Ints, second: Ints) -> None:
    """Merge the groups of each pair in place. Every label is, and stays, the lowest row of its group."""
    while (apart := labels[first] != labels[second]).any():
        first, second = first[apart], second[apart]
        ends = labels[first], labels[second]
        np.minimum.at(labels, np.maximum(*ends), np.minimum(*ends))
        while not np.array_equal(shortened := labels[labels], labels):
            labels[:] = shortened
