"""Windows from memory-mapped songs, and batches of them. A batch depends on the seed and the step alone."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from stavemill.dataset import Dataset
from stavemill.inputs.layout import Example, Infill, Layout
from stavemill.inputs.masking import N_DRAWS, draw_mask
from stavemill.score import Score
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.encoding import END_OF_SONG, Kind
from stavemill.tokenize.labels import SongControls
from stavemill.tokenize.windows import (
    TRANSPOSE,
    WINDOW_BEATS,
    WINDOW_TOKENS,
    Window,
    cover_song,
    cut_span,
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


class Windows:
    """Cuts and lays out windows of at most `tokens` and `beats` from some of a dataset's songs."""

    def __init__(
        self,
        dataset: Dataset,
        songs: pa.Table,
        layout: Layout,
        tokens: int = WINDOW_TOKENS,
        beats: int = WINDOW_BEATS,
    ) -> None:
        self.dataset, self.layout, self.tokens, self.beats = dataset, layout, tokens, beats
        self.encoding, self.controls = (
            layout.encoding,
            SongControls(layout.encoding, layout.vocabulary, songs),
        )
        self.shards, self.rows = songs["shard"].to_numpy(), songs["row"].to_numpy()

    def cut(
        self,
        song: int,
        where: float,
        shift: int = 0,
        kept: Sequence[bool] | None = None,
        infills: bool = False,
        draws: Sequence[float] = (),
    ) -> Example:
        """A training window.

        Args:
            song: Its row among the songs.
            where: From 0 for the song's opening to 1 for its ending.
            shift: Semitones to transpose by.
            kept: Which of the controls to state. All by default.
            infills: Whether to hide some notes, and ask for them after the others.
            draws: `N_DRAWS` uniform numbers, which choose those notes, or whether cues count down to an ending.
        """
        encoding, infill, last_bar = self.encoding, None, None
        reserved = int(self.controls.prefix_room[song]) + (self.tokens // _ANSWER_OVERHEAD if infills else 0)
        window = self._window(song, where, shift, reserved)
        controls, music = self.controls.of(song, window, kept), window.tokens
        if infills and isinstance(encoding, BarredEncoding) and (masked := draw_mask(encoding, music, draws)):
            instruments = encoding.instruments_of(masked.parts) if "instrument" in controls else ()
            infill, music = Infill(masked.given, masked.gap, instruments), masked.missing
        elif draws and music[-1] == END_OF_SONG and draws[0] < _COUNTED_ENDINGS:
            # The last bar is the last in which a note starts.
            last_bar = (
                int(np.count_nonzero(music[: encoding.after_last_note(music)] == encoding.first[Kind.BAR]))
                - 1
            )
        prefix, music, unscored, _ = self.layout.window(controls, music, infill, last_bar)
        # Doubled parts and cues can take more than the room that was left for them.
        room = self.tokens - len(prefix)
        return Example(prefix, music[:room], unscored[unscored < room])

    def fixed(self, count: int) -> list[Example]:
        """The same windows for any controls, spread over the songs and along them, with no window twice."""
        examples = {}
        for index in range(count if len(self.rows) else 0):
            song = index * len(self.rows) // count
            window = self._window(song, index * _GOLDEN_RATIO % 1, 0, FIXED_PREFIX_TOKENS)
            examples[song, window.tokens.tobytes()] = self._held_out(song, window)
        return list(examples.values())

    def covering(self, song: int, overlap: float = 0.5) -> list[Example]:
        """Windows that score each of a song's tokens once, after up to the share `overlap` of what came before."""
        tokens, signatures = self.dataset.song_arrays(int(self.shards[song]), int(self.rows[song]))
        examples = []
        for span in cover_song(self.encoding, tokens, self.tokens - FIXED_PREFIX_TOKENS, self.beats, overlap):
            window, n_old = cut_span(self.encoding, tokens, signatures, span)
            examples.append(self._held_out(song, window)._replace(unscored=np.arange(n_old)))
        return examples

    def of_passage(self, song: int, passage: Score) -> Example:
        """Some notes of a song, however many tokens they take, and with no end-of-song."""
        window = whole_window(self.encoding, self.encoding.encode(passage))
        return self._held_out(song, window._replace(tokens=window.tokens[:-1]))

    def _window(self, song: int, where: float, shift: int, reserved: int) -> Window:
        arrays = self.dataset.song_arrays(int(self.shards[song]), int(self.rows[song]))
        return window_at(self.encoding, *arrays, where, self.tokens - reserved, self.beats, shift)

    def _held_out(self, song: int, window: Window) -> Example:
        example = self.layout.window(
            self.controls.of(song, window), window.tokens, max_prefix=FIXED_PREFIX_TOKENS
        )
        return example._replace(song=song)


class Batches:
    """`fill` is the share of infilling windows. Any share above 0 needs a layout with cues."""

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
        self.shifts, self.fill = np.array(transpositions(transpose)), fill
        self.cumulative = np.cumsum(weights)

    def at(self, step: int, share: slice = slice(None)) -> list[Example]:
        """The windows of a step, or one process's `share` of them."""
        random = np.random.default_rng([self.seed, step])
        # Draws come in blocks of one width, so the songs and places do not depend on the number of controls.
        blocks = range(0, 4 + len(self.windows.layout.vocabulary.choices), _DRAWS_IN_BLOCK)
        draws = np.hstack([random.random((self.size, _DRAWS_IN_BLOCK)) for _ in blocks])[share]
        songs = self.cumulative.searchsorted(draws[:, 0] * self.cumulative[-1])
        shifts = self.shifts[(draws[:, 2] * len(self.shifts)).astype(int)]
        # Each window has its own rate, so that all the controls, none, and any number between are common.
        keep_rate = 1.5 * draws[:, 3:4] - 0.1 if self.drop_controls else 1
        columns = [songs, draws[:, 1], shifts, draws[:, 4:] < keep_rate]
        if self.fill:
            more = random.random((self.size, 1 + N_DRAWS))[share]
            columns += [more[:, 0] < self.fill, more[:, 1:]]
        return [self.windows.cut(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
