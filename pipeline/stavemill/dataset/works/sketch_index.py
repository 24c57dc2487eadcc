"""Finding similar sketches by locality-sensitive hashing, without comparing all pairs."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.components import join_labels
from stavemill.dataset.works.fingerprints import Fingerprints
from stavemill.dataset.works.phrases import Ints
from stavemill.dataset.works.sketches import PARTS
from stavemill.dataset.works.strengths import CLEAR, HINT, Strengths

_BUCKET_BYTES = 3
_BAND_STRIDE = 2
_NEIGHBOURS = 4
"""In a bucket, a row is compared with this many rows after it. So a crowded bucket costs no more a row."""
_ENOUGH_MATCHES = 6
"""Two rows of one work that each have this many matches are not compared."""


def sketch_matches(
    fingerprints: Fingerprints, rows: Ints, strengths: Strengths
) -> Iterator[tuple[Ints, Ints, NDArray[np.float64]]]:
    """Batches of close versions among `rows`, with their strengths.

    They are enough to connect each work, but not all pairs of a large one.
    """
    labels, n_matches = np.arange(len(rows)), np.zeros(len(rows), np.int64)
    for first, second in _candidates(fingerprints, rows):
        wanted = np.minimum(n_matches[first], n_matches[second]) < _ENOUGH_MATCHES
        wanted |= labels[first] != labels[second]
        if not wanted.any():
            continue
        first, second = first[wanted], second[wanted]
        strength = strengths.by_sketch(rows[first], rows[second])
        is_clear, is_found = strength >= CLEAR, strength >= HINT
        np.add.at(n_matches, np.concatenate((first[is_clear], second[is_clear])), 1)
        join_labels(labels, first[is_clear], second[is_clear])
        yield rows[first[is_found]], rows[second[is_found]], strength[is_found]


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
