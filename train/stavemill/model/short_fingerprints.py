"""The fingerprints of a published run's training songs, in under half the space.

Every motif is kept. A sketch cannot be compressed, so it is kept only for a song with too few motifs to be known by.
"""

import io

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.fingerprints import (
    FINGERPRINT_WIDTH,
    Fingerprints,
    join_fingerprints,
    samples_of,
)
from stavemill.dataset.works.motifs import N_SAMPLED
from stavemill.dataset.works.sketches import SKETCH_WIDTH

_ENOUGH_MOTIFS = 50


def shorten(fingerprints: Fingerprints) -> bytes:
    fingerprints = join_fingerprints([fingerprints])
    samples, file = samples_of(fingerprints), io.BytesIO()
    # The order of a song's motifs means nothing, and the gaps between sorted ones are small numbers.
    order = samples["motifs"].argsort(axis=1, kind="stable")
    motifs, details = (np.take_along_axis(samples[name], order, 1) for name in ("motifs", "details"))
    np.savez_compressed(
        file,
        n_motifs=samples["n_motifs"],
        is_drums_alone=samples["is_drums_alone"],
        gaps=_byte_planes(np.diff(motifs, axis=1, prepend=np.uint32(0))),
        details=_byte_planes(details),
        rows_with_sketch=(rows := np.flatnonzero(samples["n_motifs"] < _ENOUGH_MOTIFS)),
        sketches=fingerprints[rows, :SKETCH_WIDTH],
    )
    return file.getvalue()


def restore(data: bytes) -> Fingerprints:
    stored = np.load(io.BytesIO(data))
    fingerprints = np.zeros((len(stored["n_motifs"]), FINGERPRINT_WIDTH), np.uint8)
    samples = samples_of(fingerprints)
    samples["n_motifs"], samples["is_drums_alone"] = stored["n_motifs"], stored["is_drums_alone"]
    samples["motifs"] = _numbers(stored["gaps"]).cumsum(axis=1)
    samples["details"] = _numbers(stored["details"])
    # Noise stands in for a missing sketch. Zeros would all match one another.
    sketches = fingerprints[:, :SKETCH_WIDTH]
    sketches[:] = np.random.default_rng(0).integers(256, size=sketches.shape, dtype=np.uint8)
    sketches[stored["rows_with_sketch"]] = stored["sketches"]
    return fingerprints


def _byte_planes(numbers: NDArray[np.unsignedinteger]) -> NDArray[np.uint8]:
    """All the first bytes, then all the second ones, and so on, which deflate packs far better."""
    return np.ascontiguousarray(numbers.reshape(-1, 1).view(np.uint8).T)


def _numbers(planes: NDArray[np.uint8]) -> NDArray[np.unsignedinteger]:
    return np.ascontiguousarray(planes.T).view(f"<u{len(planes)}").reshape(-1, N_SAMPLED)
