"""Table 2's figures for a set of scores."""

from collections.abc import Iterable

import numpy as np

from stavemill.evaluate.estimates import estimate
from stavemill.evaluate.excerpts import opening
from stavemill.evaluate.measures import metrics
from stavemill.evaluate.results import Quality
from stavemill.score import Score

_METRICS = (
    metrics.pitch_class_entropy,
    metrics.scale_consistency,
    metrics.groove_consistency,
    metrics.bar_groove_consistency,
)


def measure_quality(scores: Iterable[Score]) -> Quality:
    """Each metric's mean over the first 64 beats of the scores."""
    values = [[metric(score) for metric in _METRICS] for score in map(opening, scores)]
    return Quality(*map(estimate, np.reshape(values, (-1, len(_METRICS))).T))
