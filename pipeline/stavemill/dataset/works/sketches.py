"""Fixed-width sketches of a score's phrases, which tell copies and close versions of it."""

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.phrases import phrases
from stavemill.score import Score

Bytes = NDArray[np.uint8]

SKETCH_WIDTH = 512
OUTER, PARTS, HARMONY = _VIEWS = slice(0, 256), slice(256, 384), slice(384, 512)

_OUTER_SHARE = 0.25
_PARTS_SHARE = 0.55
_PARTS_SHARE_WITH_HARMONY = 0.35
_HARMONY_SHARE = 0.15
_COPY_SHARE = 0.5


def sketch(score: Score) -> Bytes:
    """The share of bytes on which two scores with notes agree estimates the share of phrases in common."""
    from stavemill.dataset.works.phrase_loops import min_hash

    views = zip(phrases(score), _VIEWS, strict=True)
    return np.concatenate([min_hash(*found, view.stop - view.start) for found, view in views]).astype(
        np.uint8
    )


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
