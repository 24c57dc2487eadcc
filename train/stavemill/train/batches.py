"""Windows from memory-mapped songs, and batches of them. A batch depends on the seed and the step alone."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from stavemill.dataset import Dataset
from stavemill.inputs.layout import OWN_LANES, Example, Infill, Layout
from stavemill.inputs.masking import N_MASK_DRAWS, draw_mask
from stavemill.inputs.plan import (
    N_LANE_DRAWS,
    NO_PLAN,
    NoteTable,
    Plan,
    commonest_key,
    drop_lanes,
    read_plan,
    with_parts,
)
from stavemill.score import Score
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.encoding import END_OF_SONG, Kind, Tokens
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.labels import SongControls
from stavemill.tokenize.windows import (
    TRANSPOSE,
    WINDOW_BEATS,
    WINDOW_TOKENS,
    Window,
    cover_song,
    cut_span,
    cut_window,
    place_window,
    to_bar_line,
    transpositions,
    whole_window,
    window_at,
)
from stavemill.train.labels import Weights

FIXED_PREFIX_TOKENS = 48
"""What held-out windows leave for a prefix, whatever the controls."""
_DRAWS_IN_BLOCK = 12
_WINDOWS_FOR_REACH = 200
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
        lane_draws: Sequence[float] = (),
    ) -> Example:
        """A training window.

        Args:
            song: Its row among the songs.
            where: From 0 for the song's opening to 1 for its ending.
            shift: Semitones to transpose by.
            kept: Which of the controls to state. All by default.
            infills: Whether to hide some notes, and ask for them after the others.
            draws: Uniform numbers for `draw_mask`, or for whether cues count down to an ending.
            lane_draws: Uniform numbers for `drop_lanes`. By default every lane is kept.
        """
        encoding, has_lanes = self.encoding, bool(self.layout.spec.lanes)
        tokens, signatures = self._arrays(song)
        reserved = 1 if has_lanes else int(self.controls.prefix_room[song])
        reserved += self.tokens // _ANSWER_OVERHEAD if infills else 0
        start, stop = place_window(encoding, tokens, where, self.tokens - reserved, self.beats)
        if has_lanes:  # A bar's lanes need all its notes. What does not fit is cut off after the layout.
            stop = to_bar_line(encoding, tokens, start, stop, later=True)
        window = cut_window(
            encoding, tokens, signatures, start, stop, shift * self.controls.can_transpose(song, kept)
        )
        controls, music, infill, last_bar = self.controls.of(song, window, kept), window.tokens, None, None
        if infills and isinstance(encoding, BarredEncoding) and (masked := draw_mask(encoding, music, draws)):
            instruments = encoding.instruments_of(masked.parts) if "instrument" in controls else ()
            infill, music = Infill(masked.given, masked.gap, instruments), masked.missing
        elif draws and not has_lanes and music[-1] == END_OF_SONG and draws[0] < _COUNTED_ENDINGS:
            last_bar = self._count_bars(music[: encoding.after_last_note(music)]) - 1
        plan = self._plan(tokens, start, window.tokens, music, lane_draws) if has_lanes else NO_PLAN
        example = self.layout.window(controls, music, infill, last_bar, plan)
        # Doubled parts and cues can take more than the room that was left for them.
        room = self.tokens - len(example.prefix)
        return example._replace(
            music=example.music[:room], unscored=example.unscored[example.unscored < room]
        )

    def _plan(self, song: Tokens, start: int, music: Ints, written: Ints, draws: Sequence[float]) -> Plan:
        """The lanes of the window at `start`. The parts' lanes are those of the notes that are to be `written`."""
        encoding = self.encoding
        assert isinstance(encoding, BarredEncoding)
        notes = NoteTable.of(encoding, encoding.read(music))
        plan = read_plan(encoding, notes, self.layout.turns)
        if written is not music:
            plan = with_parts(plan, NoteTable.of(encoding, encoding.read(written)), self.layout.turns)
        # A song's bars count from its first note to its last. If the first is not full, it is a pickup.
        first_note = int((song >= encoding.first[Kind.POSITION]).argmax())
        has_pickup = Kind.LENGTH in encoding.kinds[song[max(first_note - 2, 0) : first_note]]
        n_before = self._count_bars(song[first_note:start]) + (start > first_note) + (not has_pickup)
        n_left = self._count_bars(song[start : encoding.after_last_note(song)])
        plan.bars["from_start"] = n_before + np.arange(len(plan.bars))
        plan.bars["to_end"] = np.maximum(n_left - np.arange(len(plan.bars)), 0)
        return drop_lanes(plan, notes.edges, draws) if draws else plan

    def _count_bars(self, tokens: Tokens) -> int:
        return int(np.count_nonzero(tokens == self.encoding.first[Kind.BAR]))

    def fixed(self, count: int) -> list[Example]:
        """The same notes for any controls, spread over the songs and along them, with no window twice."""
        examples = {}
        for index in range(count if len(self.rows) else 0):
            song, room = index * len(self.rows) // count, self.tokens - FIXED_PREFIX_TOKENS
            window = window_at(
                self.encoding,
                *self._arrays(song),
                index * _GOLDEN_RATIO % 1,
                room,
                self.beats,
                whole_bars=True,
            )
            examples[song, window.tokens.tobytes()] = self._held_out(song, window)
        return list(examples.values())

    def reach(self, weights: Weights) -> dict[str, float]:
        """By control: about what share of the training windows has a value for it."""
        counts = dict.fromkeys(self.layout.vocabulary.choices, 0)
        shares = (np.arange(_WINDOWS_FOR_REACH) + 0.5) / _WINDOWS_FOR_REACH
        for index, song in enumerate(np.cumsum(weights).searchsorted(shares * weights.sum()).tolist()):
            window = window_at(
                self.encoding, *self._arrays(song), index * _GOLDEN_RATIO % 1, self.tokens, self.beats
            )
            for name, values in self.controls.of(song, window).items():
                is_lane = bool(self.layout.spec.lanes) and name in OWN_LANES
                counts[name] += is_lane or any(
                    self.layout.vocabulary.token_of(name, value) for value in values
                )
        return {name: count / _WINDOWS_FOR_REACH for name, count in counts.items()}

    def covering(self, song: int, overlap: float = 0.5) -> list[Example]:
        """Windows that score each of a song's tokens once, after up to the share `overlap` of what came before."""
        tokens, signatures = self._arrays(song)
        examples = []
        for span in cover_song(self.encoding, tokens, self.tokens - FIXED_PREFIX_TOKENS, self.beats, overlap):
            window, n_old = cut_span(self.encoding, tokens, signatures, span)
            example = self._held_out(song, window)
            n_old = len(self.layout.arranged(window.tokens[:n_old]))
            examples.append(example._replace(unscored=np.arange(n_old)))
        return examples

    def of_passage(self, song: int, passage: Score) -> Example:
        """Some notes of a song, however many tokens they take, and with no end-of-song."""
        window = whole_window(self.encoding, self.encoding.encode(passage))
        return self._held_out(song, window._replace(tokens=window.tokens[:-1]))

    def _arrays(self, song: int) -> tuple[Tokens, Tokens]:
        return self.dataset.song_arrays(int(self.shards[song]), int(self.rows[song]))

    def _held_out(self, song: int, window: Window) -> Example:
        """Of the lanes from the notes it has only the band and the key, which a prefix would state too."""
        encoding, controls, plan = self.encoding, self.controls.of(song, window), NO_PLAN
        if self.layout.spec.lanes and isinstance(encoding, BarredEncoding):
            whole = read_plan(
                encoding, NoteTable.of(encoding, encoding.read(window.tokens)), self.layout.turns
            )
            plan = Plan.blank(len(whole.bars), whole.parts if "instrument" in controls else ())
            if "key" in controls:
                plan.bars["key"] = commonest_key(whole)
        example = self.layout.window(controls, window.tokens, plan=plan, max_prefix=FIXED_PREFIX_TOKENS)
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
        more = random.random((self.size, 1 + N_MASK_DRAWS))[share]
        lane_draws = random.random((self.size, N_LANE_DRAWS if self.drop_controls else 0))[share]
        columns += [more[:, 0] < self.fill, more[:, 1:] if self.fill else more[:, :0], lane_draws]
        return [self.windows.cut(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
