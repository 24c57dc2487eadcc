"""The little that is kept of each measured piece, be it a sample, a real song or a file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stavemill.dataset import Dataset
from stavemill.evaluate.estimates import estimate
from stavemill.evaluate.excerpts import draw, opening
from stavemill.evaluate.measures import metrics
from stavemill.evaluate.measures.copying import passage_hashes
from stavemill.evaluate.measures.likeness import Features, excerpt_features
from stavemill.evaluate.results import Quality
from stavemill.score import Score

COMPARED_SONGS = 200
"""How many real songs stand against samples in `told_apart`, and give the ground truth's copying."""

# In the order of `Quality`.
_METRICS = (
    metrics.pitch_class_entropy,
    metrics.scale_consistency,
    metrics.groove_consistency,
    metrics.bar_groove_consistency,
    metrics.repeated_bars,
)


@dataclass(frozen=True)
class Traces:
    """What comparing a piece with a dataset takes."""

    passages: NDArray[np.uint64]
    features: Features


def traces_of(score: Score) -> Traces:
    return Traces(passage_hashes(score), excerpt_features(score))


def real_traces(dataset: Dataset, songs: pa.Table) -> list[Traces]:
    """Those of some songs. Copying is measured on their openings, which are as long as samples."""
    scores = dataset.decoded(draw(songs, COMPARED_SONGS, np.random.default_rng(0)))
    return [Traces(passage_hashes(opening(score)), excerpt_features(score)) for score in scores]


def metrics_of(score: Score) -> list[float]:
    """Each metric, on the first 64 beats."""
    excerpt = opening(score)
    return [metric(excerpt) for metric in _METRICS]


def mean_quality(rows: Sequence[list[float]]) -> Quality:
    return Quality(*map(estimate, np.reshape(rows, (-1, len(_METRICS))).T))
