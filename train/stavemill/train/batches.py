"""Windows from memory-mapped songs, packed end to end. A batch depends on the seed and the step alone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from stavemill.dataset import Dataset
from stavemill.model.transformer import NOT_SCORED
from stavemill.score import Score
from stavemill.tokenize import get_encoding
from stavemill.tokenize.controls import CONTROLS
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.vocabulary import MAX_PREFIX_TOKENS, Vocabulary
from stavemill.tokenize.windows import (
    TRANSPOSE,
    WINDOW_BEATS,
    WINDOW_TOKENS,
    Window,
    cut_window,
    place_window,
    transpositions,
)
from stavemill.train.labels import Weights, read_labels

FIXED_PREFIX_TOKENS = 48
"""What held-out windows leave for a prefix, whatever the controls."""
_DRAWS_IN_BLOCK = 12
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Example(NamedTuple):
    prefix: list[int]
    music: Ints

    @property
    def n_inputs(self) -> int:
        return len(self.prefix) + len(self.music) - 1


class Pack(NamedTuple):
    columns: Tensor
    """[3, tokens]: inputs, their positions in their windows, and targets. A prefix is never a target."""
    bounds: Tensor
    """int32: where each window starts, then the end."""


class Windows:
    """Cuts prefixed windows of at most `tokens` and `beats` from some of a dataset's songs."""

    def __init__(
        self,
        dataset: Dataset,
        songs: pa.Table,
        vocabulary: Vocabulary,
        tokens: int = WINDOW_TOKENS,
        beats: int = WINDOW_BEATS,
    ) -> None:
        self.dataset, self.vocabulary, self.tokens, self.beats = dataset, vocabulary, tokens, beats
        self.encoding = get_encoding(dataset.encoding, dataset.manifest.get("encoding_options", {}))
        self.shards, self.rows = songs["shard"].to_numpy(), songs["row"].to_numpy()
        self.controls = [(name, CONTROLS[name], read_labels(name, songs)) for name in vocabulary.choices]
        longest_prefix = np.full(len(songs), len(vocabulary.prefix({})))
        for _, control, labels in self.controls:
            longest_prefix += 1 + (np.diff(labels.offsets) if control.takes_several else 0)
        self.prefix_room = np.minimum(longest_prefix, MAX_PREFIX_TOKENS)

    def cut(self, song: int, where: float, shift: int = 0, kept: Sequence[bool] | None = None) -> Example:
        """`kept` says which of the controls to state; all by default."""
        room = int(self.prefix_room[song])
        return self._example(song, self._window(song, where, shift, room), room, kept)

    def fixed(self, count: int) -> list[Example]:
        """The same windows for any controls, spread over the songs and along them, with no window twice."""
        examples = {}
        for index in range(count if len(self.rows) else 0):
            song = index * len(self.rows) // count
            window = self._window(song, index * _GOLDEN_RATIO % 1, 0, FIXED_PREFIX_TOKENS)
            examples[song, window.tokens.tobytes()] = self._example(song, window, FIXED_PREFIX_TOKENS)
        return list(examples.values())

    def of_passage(self, song: int, passage: Score) -> Example:
        """Some notes of a song, however many tokens they take, and with no end-of-song."""
        encoded = self.encoding.encode(passage)
        window = cut_window(self.encoding, encoded.tokens, encoded.signatures, 1, len(encoded.tokens) - 1, 0)
        return self._example(song, window._replace(tokens=window.tokens[:-1]), FIXED_PREFIX_TOKENS)

    def _window(self, song: int, where: float, shift: int, prefix_room: int) -> Window:
        tokens, signatures = self.dataset.song_arrays(int(self.shards[song]), int(self.rows[song]))
        start, stop = place_window(self.encoding, tokens, where, self.tokens - prefix_room, self.beats)
        return cut_window(self.encoding, tokens, signatures, start, stop, shift)

    def _example(
        self, song: int, window: Window, prefix_room: int, kept: Sequence[bool] | None = None
    ) -> Example:
        values = {
            name: control.of_window(self.encoding, window) if control.of_window else labels.of(song)
            for index, (name, control, labels) in enumerate(self.controls)
            if kept is None or kept[index]
        }
        return Example(self.vocabulary.prefix(values, prefix_room), window.tokens)


class Batches:
    def __init__(
        self,
        windows: Windows,
        weights: Weights,
        size: int,
        seed: int,
        drop_controls: bool,
        transpose: int = TRANSPOSE,
    ) -> None:
        self.windows, self.size, self.seed, self.drop_controls = windows, size, seed, drop_controls
        self.shifts, self.cumulative = np.array(transpositions(transpose)), np.cumsum(weights)

    def at(self, step: int, share: slice = slice(None)) -> list[Example]:
        """The windows of a step, or one process's `share` of them."""
        random = np.random.default_rng([self.seed, step])
        # Draws come in blocks of one width, so the songs and places do not depend on the number of controls.
        blocks = range(0, 4 + len(self.windows.controls), _DRAWS_IN_BLOCK)
        draws = np.hstack([random.random((self.size, _DRAWS_IN_BLOCK)) for _ in blocks])[share]
        songs = self.cumulative.searchsorted(draws[:, 0] * self.cumulative[-1])
        shifts = self.shifts[(draws[:, 2] * len(self.shifts)).astype(int)]
        # Each window has its own rate, so that all the controls, none, and any number between are common.
        keep_rate = 1.5 * draws[:, 3:4] - 0.1 if self.drop_controls else 1
        columns = (songs, draws[:, 1], shifts, draws[:, 4:] < keep_rate)
        return [self.windows.cut(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def pack(examples: Sequence[Example], multiple: int = 1, row_tokens: int = 0, in_rows: bool = False) -> Pack:
    """Join windows. A last, unscored one rounds the length up to a `multiple`, so that few shapes occur.

    `row_tokens` gives each window that length instead.
    """
    row_tokens = WINDOW_TOKENS if in_rows else row_tokens
    lengths = [row_tokens or example.n_inputs for example in examples]
    if multiple > 1 and not row_tokens:
        lengths.append(multiple - sum(lengths) % multiple)
    bounds = np.cumsum([0, *lengths], dtype=np.int32)
    inputs, positions, targets = columns = np.zeros((3, bounds[-1]), np.int64)
    positions[:] = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
    targets[:] = NOT_SCORED
    for (prefix, music), start in zip(examples, bounds.tolist(), strict=False):
        first = start + len(prefix)
        inputs[start:first] = prefix
        inputs[first : first + len(music) - 1] = music[:-1]
        targets[first - 1 : first + len(music) - 1] = music
    return Pack(torch.from_numpy(columns), torch.from_numpy(bounds))


def in_groups(examples: Sequence[Example], max_tokens: int) -> Iterator[Sequence[Example]]:
    """Runs of windows of at most `max_tokens`, or of one window if that is longer."""
    first, tokens = 0, 0
    for index, example in enumerate(examples):
        if index > first and tokens + example.n_inputs > max_tokens:
            yield examples[first:index]
            first, tokens = index, 0
        tokens += example.n_inputs
    yield examples[first:]
