"""Fixed-width sketches of a score's phrases, which tell copies and close versions of it."""

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.phrases import Phrases, mix, phrases
from stavemill.score import Score

Bytes = NDArray[np.uint8]

SKETCH_WIDTH = 512
OUTER, PARTS, HARMONY = _VIEWS = slice(0, 256), slice(256, 384), slice(384, 512)

_OUTER_SHARE = 0.25
_PARTS_SHARE = 0.55
_PARTS_SHARE_WITH_HARMONY = 0.35
_HARMONY_SHARE = 0.15
_COPY_SHARE = 0.5
_THROWS_PER_BYTE = 6
_NEVER = np.uint64(2**64 - 1)


def sketch(score: Score) -> Bytes:
    """The share of bytes on which two scores with notes agree estimates the share of phrases in common."""
    views = zip(phrases(score), _VIEWS, strict=True)
    return np.concatenate([_min_hash(found, view.stop - view.start) for found, view in views])


def _min_hash(found: Phrases, width: int) -> Bytes:
    """A weighted MinHash: each phrase throws its mark at random bytes, and a byte keeps the first to land.

    A phrase throws once in each `cost` units of time, so the work is about the same for any score.
    """
    hashes, costs = found.hashes, found.costs.astype(np.uint64)
    # Throws enough for the heaviest phrase, whose weight is 1 << 20 here, that hardly a byte stays empty.
    total_weight = int(((found.costs.min() << 20) // found.costs).sum())
    n_throws = -((-_THROWS_PER_BYTE * width << 20) // total_weight)
    throws = np.arange(n_throws, dtype=np.uint64)[:, None]
    draws = mix(hashes | throws << 48)
    # A landing is its time, and then its mark in the lowest byte.
    landings = draws >> 40
    landings |= throws << 24
    landings *= costs << 8
    landings |= draws & 0xFF
    first = np.full(width, _NEVER)
    np.minimum.at(first, (draws >> 8 & width - 1).view(np.int64).ravel(), landings.ravel())
    return first.astype(np.uint8)


def likeness(
    first: Bytes, second: Bytes, are_drums: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Row by row, the share of phrases in common, as a multiple of the share that makes a close version.

    Also returns the same for a near copy, whose outer voices and harmony both mostly agree. Drummers all
    play the same few patterns, so drums alone match only as near copies. Otherwise harmony only supports the
    parts: alone, it would match two slow tunes over one figure.
    """
    agreeing = np.bitwise_count(np.ascontiguousarray(first == second).view(np.uint64))
    outer, parts, harmony = (
        agreeing[:, view.start // 8 : view.stop // 8].sum(axis=1) / (view.stop - view.start)
        for view in _VIEWS
    )
    parts_share = np.where(harmony >= _HARMONY_SHARE, _PARTS_SHARE_WITH_HARMONY, _PARTS_SHARE)
    pitched = np.maximum(outer / _OUTER_SHARE, parts / parts_share)
    as_copy = np.minimum(outer, harmony) / _COPY_SHARE
    return np.where(are_drums, as_copy, pitched), as_copy
