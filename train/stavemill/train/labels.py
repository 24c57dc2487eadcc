"""How often each song is drawn, and the commonest pairings of its labels."""

from collections import Counter

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stavemill.tokenize.labels import read_labels
from stavemill.tokenize.vocabulary import Controls
from stavemill.tokenize.windows import WINDOW_TOKENS

MAX_LIFT = 10
"""A song drawn much more often than the average would be learnt by heart."""

Weights = NDArray[np.float64]


def song_weights(
    songs: pa.Table, balance: float, length_weight: float, window_tokens: int = WINDOW_TOKENS
) -> Weights:
    """How often each song is drawn. `balance` 0 keeps the dataset's mix, and 1 aims at an even one."""
    weights = np.maximum(songs["n_tokens"].to_numpy() / window_tokens, 1) ** length_weight
    if not balance:
        return weights
    lift = np.ones(len(songs))
    # Instruments go first and count half, since evening out the genres already lifts theirs.
    for name, strength in (("instrument", balance / 2), ("genre", balance)):
        labels, drawn = read_labels(name, songs), weights * lift
        totals = np.bincount(labels.codes, drawn[labels.songs])
        unlabelled = np.diff(labels.offsets) == 0
        rarest = np.where(unlabelled, drawn[unlabelled].sum(), np.inf)
        np.minimum.at(rarest, labels.songs, totals[labels.codes])
        lift *= rarest**-strength
    return weights * np.minimum(lift / np.average(lift, weights=weights), MAX_LIFT)


def common_requests(choices: Controls, songs: pa.Table) -> list[dict[str, list[str]]]:
    """The controls of a spread of real songs, to complete a request to a model that needs them all."""
    labels = {name: read_labels(name, songs, values) for name, values in choices.items()}
    rows = np.unique(np.linspace(0, len(songs) - 1, 5000).astype(int)).tolist()
    counts = Counter(tuple(tuple(column.of(row)) for column in labels.values()) for row in rows)
    return [dict(zip(choices, map(list, values), strict=True)) for values, _ in counts.most_common(500)]
