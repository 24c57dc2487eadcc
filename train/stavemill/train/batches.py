"""Windows from memory-mapped songs, packed end to end. A batch depends on the seed and the step alone."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from stavemill.dataset import Dataset
from stavemill.model.transformer import NOT_SCORED
from stavemill.score import Score
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.encoding import END_OF_SONG, START_OF_SONG
from stavemill.tokenize.filling import N_DRAWS, draw_question, with_countdown
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.labels import SongControls
from stavemill.tokenize.state import States, Tracker
from stavemill.tokenize.vocabulary import Vocabulary
from stavemill.tokenize.windows import (
    TRANSPOSE,
    WINDOW_BEATS,
    WINDOW_TOKENS,
    Window,
    cover_song,
    transpositions,
    whole_window,
    window_at,
)
from stavemill.train.labels import Weights

FIXED_PREFIX_TOKENS = 48
"""What held-out windows leave for a prefix, whatever the controls."""
_DRAWS_IN_BLOCK = 12
_ANSWER_OVERHEAD = 8
"""An answer repeats bar lines and positions, which adds about one token in this many."""
_COUNTED_ENDINGS = 0.7
"""The rest teach a model to end unprompted."""
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Example(NamedTuple):
    prefix: list[int]
    music: Ints
    unscored: Ints = np.zeros(0, np.int64)
    """The offsets in `music` of tokens that are read but are no target, such as cues."""
    song: int = -1
    """For a held-out window, its row among the songs."""

    @property
    def n_inputs(self) -> int:
        return len(self.prefix) + len(self.music) - 1

    @property
    def n_scored(self) -> int:
        return len(self.music) - len(self.unscored)


class Pack(NamedTuple):
    columns: Tensor
    """[3, tokens]: inputs, their positions in their windows, and targets. A prefix is never a target.

    With states there follow the clock and the fields, as `Tracker.read` gives them.
    """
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
        self.encoding, self.controls = dataset.tokenizer, SongControls(dataset.tokenizer, vocabulary, songs)
        self.shards, self.rows = songs["shard"].to_numpy(), songs["row"].to_numpy()

    def cut(self, song: int, where: float, shift: int = 0, kept: Sequence[bool] | None = None) -> Example:
        """`kept` says which of the controls to state; all by default."""
        window = self._window(song, where, shift, int(self.controls.prefix_room[song]))
        return self._fitted(self.vocabulary.prefix(self.controls.of(song, window, kept)), window.tokens)

    def cut_with_cues(
        self, song: int, where: float, shift: int, kept: Sequence[bool], asks: bool, draws: Sequence[float]
    ) -> Example:
        """A window that, if it `asks`, has some notes moved to an answer. Most endings are counted down to."""
        encoding, cues = self.encoding, self.vocabulary.cues
        assert cues is not None and isinstance(encoding, BarredEncoding)
        reserved = int(self.controls.prefix_room[song]) + (self.tokens // _ANSWER_OVERHEAD if asks else 0)
        window = self._window(song, where, shift, reserved)
        values, music = self.controls.of(song, window, kept), window.tokens
        if asks and (question := draw_question(encoding, cues, music, draws)):
            instruments = encoding.instruments_of(question.parts) if "instrument" in values else ()
            music = np.concatenate(
                (question.given, self.vocabulary.answer_prefix(instruments), question.answer)
            )
        elif music[-1] == END_OF_SONG and draws[0] < _COUNTED_ENDINGS:
            music = with_countdown(encoding, cues, music)
        return self._fitted(self.vocabulary.prefix(values), music)

    def fixed(self, count: int) -> list[Example]:
        """The same windows for any controls, spread over the songs and along them, with no window twice."""
        examples = {}
        for index in range(count if len(self.rows) else 0):
            song = index * len(self.rows) // count
            window = self._window(song, index * _GOLDEN_RATIO % 1, 0, FIXED_PREFIX_TOKENS)
            examples[song, window.tokens.tobytes()] = Example(
                self._fixed_prefix(song, window), window.tokens, song=song
            )
        return list(examples.values())

    def covering(self, song: int, overlap: float = 0.5) -> list[Example]:
        """Windows that score each of a song's tokens once, after up to the share `overlap` of what came before."""
        arrays = self.dataset.song_arrays(int(self.shards[song]), int(self.rows[song]))
        return [
            Example(self._fixed_prefix(song, window), window.tokens, np.arange(n_old), song)
            for window, n_old in cover_song(
                self.encoding, *arrays, self.tokens - FIXED_PREFIX_TOKENS, self.beats, overlap
            )
        ]

    def of_passage(self, song: int, passage: Score) -> Example:
        """Some notes of a song, however many tokens they take, and with no end-of-song."""
        window = whole_window(self.encoding, self.encoding.encode(passage))
        return Example(self._fixed_prefix(song, window), window.tokens[:-1], song=song)

    def _window(self, song: int, where: float, shift: int, reserved: int) -> Window:
        arrays = self.dataset.song_arrays(int(self.shards[song]), int(self.rows[song]))
        return window_at(self.encoding, *arrays, where, self.tokens - reserved, self.beats, shift)

    def _fixed_prefix(self, song: int, window: Window) -> list[int]:
        return self.vocabulary.prefix(self.controls.of(song, window), FIXED_PREFIX_TOKENS)

    def _fitted(self, prefix: list[int], music: Ints) -> Example:
        """Doubled parts and cues can take more than the room that was left for them."""
        music = music[: self.tokens - len(prefix)]
        return Example(prefix, music, (music >= len(self.encoding.vocabulary)).nonzero()[0])


class Batches:
    """`fill` is the share of windows that ask for missing notes. Any share needs a vocabulary with cues."""

    def __init__(
        self,
        windows: Windows,
        weights: Weights,
        size: int,
        seed: int,
        drop_controls: bool,
        transpose: int = TRANSPOSE,
        fill: float = 0.0,
    ) -> None:
        self.windows, self.size, self.seed, self.drop_controls = windows, size, seed, drop_controls
        self.shifts, self.fill, self.cumulative = (
            np.array(transpositions(transpose)),
            fill,
            np.cumsum(weights),
        )

    def at(self, step: int, share: slice = slice(None)) -> list[Example]:
        """The windows of a step, or one process's `share` of them."""
        random = np.random.default_rng([self.seed, step])
        # Draws come in blocks of one width, so the songs and places do not depend on the number of controls.
        blocks = range(0, 4 + len(self.windows.vocabulary.choices), _DRAWS_IN_BLOCK)
        draws = np.hstack([random.random((self.size, _DRAWS_IN_BLOCK)) for _ in blocks])[share]
        songs = self.cumulative.searchsorted(draws[:, 0] * self.cumulative[-1])
        shifts = self.shifts[(draws[:, 2] * len(self.shifts)).astype(int)]
        # Each window has its own rate, so that all the controls, none, and any number between are common.
        keep_rate = 1.5 * draws[:, 3:4] - 0.1 if self.drop_controls else 1
        columns = [songs, draws[:, 1], shifts, draws[:, 4:] < keep_rate]
        cut: Callable[..., Example] = self.windows.cut
        if self.fill:
            more = random.random((self.size, 1 + N_DRAWS))[share]
            cut, columns = self.windows.cut_with_cues, [*columns, more[:, 0] < self.fill, more[:, 1:]]
        return [cut(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def pack(
    examples: Sequence[Example], multiple: int = 1, row_tokens: int = 0, states: States | None = None
) -> Pack:
    """Join windows. A last, unscored one rounds the length up to a `multiple`, so that few shapes occur.

    `row_tokens` gives each window that length instead.
    """
    lengths = [row_tokens or example.n_inputs for example in examples]
    if multiple > 1 and not row_tokens:
        lengths.append(multiple - sum(lengths) % multiple)
    bounds = np.cumsum([0, *lengths], dtype=np.int32)
    columns = np.empty((3 if states is None else 4 + states.n_fields, bounds[-1]), np.int64)
    inputs, positions, targets = columns[:3]
    inputs[:], targets[:] = START_OF_SONG, NOT_SCORED
    positions[:] = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
    for (prefix, music, unscored, _), start in zip(examples, bounds.tolist(), strict=False):
        first = start + len(prefix)
        inputs[start:first] = prefix
        inputs[first : first + len(music) - 1] = music[:-1]
        targets[first - 1 : first + len(music) - 1] = music
        targets[first - 1 :][unscored] = NOT_SCORED
    if states is not None:
        rows = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        Tracker(states, len(lengths)).read(inputs, rows, out=columns[3:])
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
