"""Fixed-width sketches of a score's phrases, and the rule that says when two are the same work."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.phrases import Phrases, mix, phrases
from stavemill.score import Score

Fingerprints = NDArray[np.uint8]

FINGERPRINT_DTYPE = np.uint8
FINGERPRINT_WIDTH = 512
OUTER, PARTS, HARMONY = _VIEWS = slice(0, 256), slice(256, 384), slice(384, 512)

_OUTER_SHARE = 0.25
_PARTS_SHARE = 0.55
_PARTS_SHARE_WITH_HARMONY = 0.35
_HARMONY_SHARE = 0.15
_THROWS_PER_BYTE = 6
_NEVER = np.uint64(2**64 - 1)
_HASH_TICKS_PER_QUARTER = 96


def fingerprint(score: Score) -> Fingerprints:
    """512 bytes. The share of bytes on which two scores agree estimates the share of phrases in common."""
    if not len(score):
        return np.zeros(FINGERPRINT_WIDTH, np.uint8)
    views = zip(phrases(score), _VIEWS, strict=True)
    return np.concatenate([_sketch(found, view.stop - view.start) for found, view in views])


def _sketch(found: Phrases, width: int) -> Fingerprints:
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


def join_fingerprints(matrices: Sequence[Fingerprints]) -> Fingerprints:
    """The rows of several matrices in one. Those of an earlier format version are filled out with zeros."""
    joined = np.zeros((sum(map(len, matrices)), FINGERPRINT_WIDTH), np.uint8)
    start = 0
    for matrix in matrices:
        joined[start : start + len(matrix), : matrix.shape[1]] = matrix
        start += len(matrix)
    return joined


def similarities(first: Fingerprints, second: Fingerprints) -> NDArray[np.float64]:
    """[pairs, 3]: the share of phrases common to two rows, in the outer voices, parts and harmony."""
    agreeing = np.bitwise_count(np.ascontiguousarray(first == second).view(np.uint64))
    return np.stack(
        [agreeing[:, v.start // 8 : v.stop // 8].sum(axis=1) / (v.stop - v.start) for v in _VIEWS], 1
    )


def same_work(first: Fingerprints, second: Fingerprints) -> NDArray[np.bool_]:
    """Row by row, whether two fingerprints match.

    Harmony only supports the parts: alone, it would match two slow tunes over one figure.
    """
    outer, parts, harmony = similarities(first, second).T
    parts_share = np.where(harmony >= _HARMONY_SHARE, _PARTS_SHARE_WITH_HARMONY, _PARTS_SHARE)
    return (outer >= _OUTER_SHARE) | (parts >= parts_share)


def notes_hash(score: Score) -> str:
    """Equal for exact copies: the same sounds, pitches and times, at any resolution or order of parts."""
    onset, duration = (
        (2 * _HASH_TICKS_PER_QUARTER * ticks + score.resolution) // (2 * score.resolution)
        for ticks in (score.onset, score.duration)
    )
    notes = mix(mix(onset << 16 | score.sound << 8 | score.pitch) + duration.astype(np.uint64))
    return hashlib.sha256(np.sort(notes).astype("<u8").tobytes()).hexdigest()[:32]
