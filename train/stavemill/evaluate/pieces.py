"""Reducing a sample, a real song or a file to its metrics and descriptor, so that scores need not be kept."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stavemill.dataset import Dataset
from stavemill.evaluate.estimates import Estimate, estimate
from stavemill.evaluate.excerpts import draw, middle, opening
from stavemill.evaluate.measures import metrics
from stavemill.evaluate.measures.copying import passage_hashes
from stavemill.evaluate.measures.two_sample import Features, excerpt_features, told_apart
from stavemill.evaluate.new_music import Borrowing
from stavemill.evaluate.results import Quality
from stavemill.score import Score

COMPARED_SONGS = 200
"""The most real songs that `told_apart` compares with samples. They also give the ground truth's copying."""

# In the order of `Quality`.
_METRICS = (
    metrics.pitch_class_entropy,
    metrics.scale_consistency,
    metrics.groove_consistency,
    metrics.bar_groove_consistency,
    metrics.repeated_bars,
)


@dataclass(frozen=True, eq=False)
class Descriptor:
    """A piece's n-gram hashes, for finding copies, its features, for the two-sample test, and a passage to embed."""

    passages: NDArray[np.uint64]
    features: Features
    middle: Score
    song: str | None = None
    """The id of the real song that it is, or that it borrows from."""


def describe_piece(score: Score, borrowing: Borrowing | None = None) -> Descriptor:
    return Descriptor(
        passage_hashes(score), excerpt_features(score), middle(score), borrowing.song if borrowing else None
    )


def tell_apart(made: Sequence[Descriptor], real: Sequence[Descriptor]) -> Estimate | None:
    songs = [each.song for each in (*made, *real)]
    return told_apart([each.features for each in made], [each.features for each in real], songs)


def describe_songs(dataset: Dataset, songs: pa.Table) -> list[Descriptor]:
    """Describe a seeded sample of songs. Copying is measured on their openings, which are as long as samples."""
    songs = draw(songs, COMPARED_SONGS, np.random.default_rng(0))
    return [
        Descriptor(passage_hashes(opening(score)), excerpt_features(score), middle(score), song)
        for song, score in zip(songs["id"].to_pylist(), dataset.decoded(songs), strict=True)
    ]


def metrics_of(score: Score) -> list[float]:
    """Each metric, on the first 64 beats."""
    excerpt = opening(score)
    return [metric(excerpt) for metric in _METRICS]


def mean_quality(rows: Sequence[list[float]]) -> Quality:
    return Quality(*map(estimate, np.reshape(rows, (-1, len(_METRICS))).T))
