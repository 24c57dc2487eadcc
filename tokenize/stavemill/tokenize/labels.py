"""The songs' values for each control, from their catalog rows and from a window's own notes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stavemill.common import StavemillError
from stavemill.tokenize.controls import CONTROLS, control_named, is_own_column, number_classes
from stavemill.tokenize.encoding import Encoding
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.vocabulary import MAX_PREFIX_TOKENS, Controls, Vocabulary
from stavemill.tokenize.windows import Window

MAX_CHOICES = 1000
"""A control keeps this many of its commonest values."""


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

    def shares(self, weights: NDArray[np.float64]) -> dict[str, float]:
        """How often a song drawn with these weights has each value, commonest first."""
        shares = np.bincount(self.codes, weights[self.songs], len(self.names)) / weights.sum()
        return {self.names[code]: float(shares[code]) for code in np.argsort(-shares, kind="stable")}


def read_labels(name: str, songs: pa.Table, choices: Sequence[str] = ()) -> Labels:
    """The numbers of an own column fall into the classes that are a run's `choices`, or else into new ones."""
    is_own = is_own_column(name, songs.column_names)
    column = control_named(name, is_own=is_own).column
    if column is None or column not in songs.column_names:
        return Labels([], np.zeros(0, np.int64), np.zeros(len(songs) + 1, np.int64))
    values, song = songs[column].combine_chunks(), np.arange(len(songs))
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        values, song = pc.list_flatten(values), pc.list_parent_indices(values).to_numpy()
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if is_number and is_own and not choices:
        choices = number_classes(values.drop_null().to_numpy())
    label, distinct = control_named(name, choices, is_own).label, pc.unique(values).drop_null()
    labels = [label(value) for value in distinct.to_pylist()]
    names = sorted({each for each in labels if each})
    code_of = {each: code for code, each in enumerate(names)}
    table = np.array([*(code_of.get(each or "", -1) for each in labels), -1])
    codes = table[pc.index_in(values, distinct).fill_null(-1).to_numpy()]
    return Labels(names, codes[codes >= 0], np.searchsorted(song[codes >= 0], np.arange(len(songs) + 1)))


def control_choices(names: Sequence[str], songs: pa.Table) -> dict[str, list[str]]:
    """Each control's values that enough of the songs have."""
    choices = {}
    for name in names:
        if name not in CONTROLS and name not in songs.column_names:
            raise StavemillError(
                f"There is no control called {name!r}. Choose from: {', '.join(CONTROLS)}, or a column of your "
                "own in the dataset's metadata."
            )
        control = control_named(name, is_own=is_own_column(name, songs.column_names))
        labels = read_labels(name, songs)
        counts = np.bincount(labels.codes, minlength=len(labels.names))
        common = np.sort(np.argsort(-counts, kind="stable")[:MAX_CHOICES])
        choices[name] = [
            *control.fixed_values,
            *(labels.names[i] for i in common if counts[i] >= control.min_songs),
        ]
    return choices


class SongControls:
    """What a vocabulary's controls say about windows of some songs."""

    def __init__(self, encoding: Encoding, vocabulary: Vocabulary, songs: pa.Table) -> None:
        self.encoding = encoding
        self.controls = [
            (name, control, read_labels(name, songs, vocabulary.choices[name]))
            for name, control in vocabulary.controls.items()
        ]
        longest = np.full(len(songs), len(vocabulary.prefix({})))
        for _, control, labels in self.controls:
            longest += 1 + (np.diff(labels.offsets) if control.takes_several else 0)
        self.prefix_room: Ints = np.minimum(longest, MAX_PREFIX_TOKENS)
        """By song, the tokens of a prefix that names each of its values once."""

    def can_transpose(self, song: int, kept: Sequence[bool] | None = None) -> bool:
        """False if one of the stated controls names the song's key or chords."""
        return not any(
            control.names_pitches and (kept is None or kept[index]) and labels.of(song)
            for index, (_, control, labels) in enumerate(self.controls)
        )

    def of(self, song: int, window: Window, kept: Sequence[bool] | None = None) -> Controls:
        """`kept` says which of the controls to state; all by default."""
        return {
            name: control.of_window(self.encoding, window) if control.of_window else labels.of(song)
            for index, (name, control, labels) in enumerate(self.controls)
            if kept is None or kept[index]
        }
