"""The songs' values for each control, and the sampling weights that follow from them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stavemill.tokenize.controls import CONTROLS
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.windows import WINDOW_TOKENS

MAX_CHOICES = 1000
"""A control keeps this many of its commonest values."""
MAX_LIFT = 10
"""A song drawn much more often than the average would be learnt by heart."""

Weights = NDArray[np.float64]


@dataclass(frozen=True)
class Labels:
    """Song `i` has `names[code]` for each of `codes[offsets[i]:offsets[i + 1]]`."""

    names: list[str]
    codes: Ints
    offsets: Ints

    def of(self, song: int) -> list[str]:
        return [self.names[code] for code in self.codes[self.offsets[song] : self.offsets[song + 1]].tolist()]

    @property
    def songs(self) -> Ints:
        """The song of each code."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def shares(self, weights: Weights) -> dict[str, float]:
        """How often a song drawn with these weights has each value, commonest first."""
        shares = np.bincount(self.codes, weights[self.songs], len(self.names)) / weights.sum()
        return {self.names[code]: float(shares[code]) for code in np.argsort(-shares, kind="stable")}


def read_labels(name: str, songs: pa.Table) -> Labels:
    control = CONTROLS[name]
    if control.column is None:
        return Labels([], np.zeros(0, np.int64), np.zeros(len(songs) + 1, np.int64))
    values, song = songs[control.column].combine_chunks(), np.arange(len(songs))
    if control.opener:
        values, song = pc.list_flatten(values), pc.list_parent_indices(values).to_numpy()
    distinct = pc.unique(values).drop_null()
    labels = [control.label(value) for value in distinct.to_pylist()]
    names = sorted({label for label in labels if label})
    code_of = {label: code for code, label in enumerate(names)}
    table = np.array([*(code_of.get(label or "", -1) for label in labels), -1])
    codes = table[pc.index_in(values, distinct).fill_null(-1).to_numpy()]
    return Labels(names, codes[codes >= 0], np.searchsorted(song[codes >= 0], np.arange(len(songs) + 1)))


def control_choices(names: Sequence[str], songs: pa.Table) -> dict[str, list[str]]:
    """Each control's values that enough of the songs have."""
    choices = {}
    for name in names:
        control, labels = CONTROLS[name], read_labels(name, songs)
        counts = np.bincount(labels.codes, minlength=len(labels.names))
        common = np.sort(np.argsort(-counts, kind="stable")[:MAX_CHOICES])
        choices[name] = [
            *control.fixed_values,
            *(labels.names[i] for i in common if counts[i] >= control.min_songs),
        ]
    return choices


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


def common_requests(names: Sequence[str], songs: pa.Table) -> list[dict[str, list[str]]]:
    """The controls of a spread of real songs, to complete a request to a model that needs them all."""
    labels = {name: read_labels(name, songs) for name in names}
    rows = np.unique(np.linspace(0, len(songs) - 1, 5000).astype(int)).tolist()
    counts = Counter(tuple(tuple(column.of(row)) for column in labels.values()) for row in rows)
    return [dict(zip(names, map(list, values), strict=True)) for values, _ in counts.most_common(500)]
