"""A piece being written. It can outgrow the model's window, which then slides along it."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.constraints import Mask, PartConstraints
from stavemill.generate.grammar import NOTE_TOKENS, Grammar, Timing
from stavemill.inputs.layout import Example, Infill
from stavemill.inputs.reader import Reader, Row
from stavemill.model.runs import Run
from stavemill.tokenize import Kind
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.encoding import END_OF_SONG
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.state import last_state
from stavemill.tokenize.vocabulary import Controls

_STOPPING_TOKENS = 2 * NOTE_TOKENS
"""The window slides only between notes, so it must keep room for a bar's head and a note."""
_LONGEST_REST_BARS = 4
_CLOSING_BARS = 2


class Piece:
    """`opening` is the music so far, up to and with the token that opens the first new bar or beat."""

    SLIDE_AT = 7 / 8
    """This and the next two are shares of a window. Training never shows what follows a window's last bar."""
    KEPT = 5 / 8
    """How much of the latest music a new window holds."""
    LONGEST_BAR = 0.7

    def __init__(
        self,
        run: Run,
        controls: Controls,
        opening: Ints,
        timing: Timing,
        parts: PartConstraints,
        random: np.random.Generator,
    ) -> None:
        self.encoding, self.layout, self.controls, self.random = run.encoding, run.layout, controls, random
        self.context, self.window_steps = (
            run.settings.context,
            run.settings.context_beats * run.encoding.steps_per_beat,
        )
        self.room = self.context - len(self.layout.window(controls, opening[:0]).prefix)
        max_bar_tokens = int(self.LONGEST_BAR * self.room)
        if NOTE_TOKENS * parts.n_silent > max_bar_tokens:
            raise StavemillError(
                f"The window of {run.path} has room for {max_bar_tokens // NOTE_TOKENS} parts, not {parts.n_silent}. "
                "Ask for fewer, or train with a longer context."
            )
        self.grammar = Grammar(run.encoding, timing, parts, run.settings.context_beats, max_bar_tokens)
        self.tokens = opening
        self.written: list[int] = []
        """The tokens that follow `tokens`, in the current window."""
        self.rows: list[Row] = []
        """The current window and, under guidance, its unconditional twin."""
        self.n_forced = 0
        """Tokens at the window's end that the model has yet to read. Until it has, its choices are ignored."""
        self.slide_time = 0
        self.waits_to_close = False
        """Whether it stops before its last bars, which its `rivals` then write."""
        offsets, steps = self.encoding.cuts(opening)
        self._slide(opening, offsets[-2], int(steps[-2]))

    @property
    def is_finished(self) -> bool:
        grammar = self.grammar
        is_at_close = (
            self.waits_to_close and not grammar.state.bar_tokens and 0 < grammar.bars_left <= _CLOSING_BARS
        )
        return is_at_close or grammar.is_finished

    def rivals(self, count: int) -> list["Piece"]:
        """Copies that each close in their own way."""
        rivals = [
            deepcopy(self, {id(each): each for each in (self.encoding, self.layout)}) for _ in range(count)
        ]
        for rival, random in zip(rivals, self.random.spawn(count), strict=True):
            rival.waits_to_close, rival.random = False, random
        return rivals

    @property
    def share_done(self) -> float:
        grammar, start = self.grammar, self.grammar.timing.start
        return 1 if grammar.is_finished else (grammar.now - start) / (grammar.end - start)

    @property
    def has_left_window(self) -> bool:
        is_full = self.rows[0].length + _STOPPING_TOKENS > self.context and self.grammar.is_between_notes
        return is_full or self.grammar.bar_start >= self.slide_time or self.is_finished

    @property
    def how_it_ended(self) -> str:
        return "end-of-song" if self.grammar.has_ended else "length"

    def music(self) -> Ints:
        """All its tokens so far, without cues."""
        written = self.encoding.delay(np.array(self.written, np.int64), self.grammar.window_start)
        self.tokens, self.written = np.concatenate((self.tokens, written)), []
        return self.tokens

    def open_window(self, reader: Reader, n_rows: int) -> list[Row]:
        """Slide the window up to the latest music. A second row holds it without what guidance is to follow."""
        self.rows, self.n_forced = [reader.open(self.context + _STOPPING_TOKENS) for _ in range(n_rows)], 0
        for row, window in zip(self.rows, self.next_windows(), strict=False):
            row.read(window.tokens)
        return self.rows

    def close_window(self) -> None:
        self.rows = []

    def allowed(self) -> Mask:
        return self.grammar.allowed()

    def take(self, token: int) -> bool:
        """Go on with the model's choice. False asks it to choose again."""
        if self.n_forced:
            self.n_forced -= 1
            return True
        if (accepted := self.grammar.accept(token)) is None:
            return False
        self._write(accepted)
        if self.grammar.state.kind == Kind.BAR and not self.is_finished:
            length = self.rows[0].length
            self._open_bar()
            self.n_forced = self.rows[0].length - length
        return True

    def _write(self, token: int) -> None:
        self._read(token)
        self.written.append(token)
        self.grammar.advance(self.rows[0].state)

    def _read(self, token: int) -> None:
        tokens = np.array([token])
        for row in self.rows:
            row.read(tokens)

    def _open_bar(self) -> None:
        if (cue := self.layout.cue_of(self.grammar.state.bar, self._gap(), self._last_bar())) is not None:
            self._read(cue)

    def _gap(self) -> range:
        """The bars that are being infilled, counted from the window's first."""
        return range(0)

    def _last_bar(self) -> int | None:
        """The bar that cues count down to, counted from the window's first."""
        grammar = self.grammar
        return (
            grammar.state.bar + grammar.bars_left - 1 if grammar.timing.closes and grammar.bars_left else None
        )

    def next_windows(self) -> tuple[Example, Example]:
        """The window with the controls, and without."""
        music = self.music()
        offsets, steps = self.encoding.cuts(music)
        can_open = (
            (steps[:-1] >= steps[-2] - self.KEPT * self.window_steps)
            & (offsets[:-1] >= len(music) - self.KEPT * self.room)
            & self.encoding.ends_note[music[offsets[1:] - 1]]
        )
        can_open[-1] = True
        first = int(can_open.argmax())
        recent = self._slide(music, offsets[first], int(steps[first]))
        self.slide_time = self.grammar.window_start + int(self.SLIDE_AT * self.window_steps)
        last_bar = self._last_bar()
        return self.layout.window(self.controls, recent, None, last_bar), self.layout.window(
            {}, recent, None, last_bar
        )

    def _slide(self, music: Ints, offset: int, step: int) -> Ints:
        """Start the window at a bar, and give the music from there on."""
        recent = self.encoding.excerpt(music, offset, len(music))
        self.grammar.window_start, self.grammar.state = step, last_state(self.encoding.table, recent)
        return recent


class Infilling(Piece):
    """The notes that are missing from the bars of a `gap` in the `given` tokens. It copies those bars' heads.

    Its parts play by its second bar. One that `accompanies` plays from the first whole bar that has given
    notes, and never rests for long.
    """

    KEPT = 0.3
    """For the given notes and for the answer alike."""
    LONGEST_BAR = 0.5
    MOST_GIVEN = 0.75
    LEAST_FREE = 0.16
    """The share of a new window that is left to write in."""

    def __init__(
        self,
        run: Run,
        controls: Controls,
        given: Ints,
        gap: range,
        instruments: Sequence[str],
        accompanies: bool,
        parts: PartConstraints,
        random: np.random.Generator,
    ) -> None:
        assert isinstance(run.encoding, BarredEncoding)
        self.given, self.gap, self.instruments = given, gap, instruments
        self.bar, self.first_bar = gap.start, gap.start
        """The bar that is being written, and the window's first."""
        self.offsets, self.steps = run.encoding.cuts(given)
        bars = run.encoding.read(given)
        self.heads = np.split(bars.heads, bars.head_bar.searchsorted(np.arange(1, len(self.offsets) - 1)))
        start, end = self.steps[[gap.start, gap.stop]].tolist()
        self.accompanied_bars = set(bars.note_bar.tolist()) & set(gap) if accompanies else set()
        entry = int(self.steps[gap.start + 1])
        if self.accompanied_bars:
            first = min(self.accompanied_bars)
            is_pickup = Kind.LENGTH in run.encoding.kinds[self.heads[first]]
            entry = int(self.steps[first + 1 if is_pickup else first])
        opening = np.concatenate(self.heads[: gap.start + 1])
        super().__init__(
            run, controls, opening, Timing(start, end, is_bounded=True, entry=entry), parts, random
        )

    @property
    def how_it_ended(self) -> str:
        return "filled"

    def _open_bar(self) -> None:
        self.bar += 1
        if self.bar in self.accompanied_bars and self.bar >= _LONGEST_REST_BARS:
            self.grammar.parts.call_back(int(self.steps[self.bar - _LONGEST_REST_BARS]))
        super()._open_bar()
        for token in self.heads[self.bar][1:].tolist():
            self._write(token)

    def _gap(self) -> range:
        return range(self.gap.start - self.first_bar, self.gap.stop - self.first_bar)

    def next_windows(self) -> tuple[Example, Example]:
        """Here guidance follows the given notes, so its window has the answer alone, as a piece of its own."""
        offsets, steps, bar, music = self.offsets, self.steps, self.bar, self.music()
        own_offsets = self.encoding.cuts(music)[0]
        first = max(
            own_offsets.searchsorted(len(music) - self.KEPT * self.room),
            offsets.searchsorted(offsets[bar] - self.KEPT * self.room),
            steps.searchsorted(steps[bar] - self.KEPT * self.window_steps),
        )
        first = self.first_bar = min(int(first), bar)
        answer, gap = self._slide(music, own_offsets[first], int(steps[first])), self._gap()

        def lay_out(given: Ints) -> Example:
            return self.layout.window(self.controls, answer, Infill(given, gap, self.instruments))

        taken = len(lay_out(answer[:0]).music)
        room = int(min(self.MOST_GIVEN * self.room, (1 - self.LEAST_FREE) * self.room - taken))
        cued_offsets = offsets + np.arange(len(offsets))  # With its cue a bar has one token more.
        stop = min(
            cued_offsets.searchsorted(
                cued_offsets[first] + room - self.encoding.room_to_restate(room), "right"
            ),
            steps.searchsorted(steps[first] + self.window_steps, "right"),
        )
        stop = max(int(stop) - 1, bar + 1)
        given = self.encoding.excerpt(self.given, offsets[first], offsets[stop])
        if stop == len(self.heads):
            given, self.slide_time = np.append(given, END_OF_SONG), int(steps[stop])
        else:
            # The last given bar only shows what the one before leads into.
            self.slide_time = int(steps[max(stop - 1, bar + 1)])
        # One bar of an orchestra can be too much for a window.
        window = lay_out(given[: max(room - (stop - first), 0)])
        most_prefix = len(window.prefix) + 1 + len(self.instruments)
        alone = self.layout.window(
            {"instrument": self.instruments}, answer, Infill(None, gap), None, most_prefix
        )
        return window, alone
