"""What stands for a score when works are looked for: its fingerprint, and the hash of its notes."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.motifs import SAMPLE, sample_motifs
from stavemill.dataset.works.phrases import mix
from stavemill.dataset.works.sketches import SKETCH_WIDTH, sketch
from stavemill.score import Score

Fingerprints = NDArray[np.uint8]

FINGERPRINT_WIDTH = SKETCH_WIDTH + SAMPLE.itemsize
_HASH_TICKS_PER_QUARTER = 96


def fingerprint(score: Score) -> Fingerprints:
    """A sketch of the phrases, then a sample of the motifs. Format version 1 stored the sketch alone.

    Args:
        score: Any score. One without notes gives zeros.
    """
    if not len(score):
        return np.zeros(FINGERPRINT_WIDTH, np.uint8)
    return np.concatenate((sketch(score), sample_motifs(score).view(np.uint8)))


def samples_of(fingerprints: Fingerprints) -> NDArray[np.void]:
    """A view of each row's motifs."""
    return fingerprints[:, SKETCH_WIDTH:].view(SAMPLE)[:, 0]


def join_fingerprints(matrices: Sequence[Fingerprints]) -> Fingerprints:
    """The rows of several matrices in one. Those of an earlier format version are filled out with zeros."""
    joined = np.zeros((sum(map(len, matrices)), FINGERPRINT_WIDTH), np.uint8)
    start = 0
    for matrix in matrices:
        joined[start : start + len(matrix), : matrix.shape[1]] = matrix
        start += len(matrix)
    return joined


def notes_hash(score: Score) -> str:
    """Equal for exact copies: the same sounds, pitches and times, at any resolution or order of parts.

    Args:
        score: Any score.
    """
    onset, duration = (
        (2 * _HASH_TICKS_PER_QUARTER * ticks + score.resolution) // (2 * score.resolution)
        for ticks in (score.onset, score.duration)
    )
    notes = mix(mix(onset << 16 | score.sound << 8 | score.pitch) + duration.astype(np.uint64))
    return hashlib.sha256(np.sort(notes).astype("<u8").tobytes()).hexdigest()[:32]
