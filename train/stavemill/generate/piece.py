"""A piece being written. It can outgrow the model's window, which then slides along it."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.constraints import BandConstraints, Mask, PartConstraints
from stavemill.generate.grammar import NOTE_TOKENS, Grammar, Timing
from stavemill.generate.plan_constraints import PlanConstraints
from stavemill.generate.planning.arrangement import Arrangement
from stavemill.inputs.fields import token_table
from stavemill.inputs.layout import Example, Infill
from stavemill.inputs.plan import NO_PLAN, Plan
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


class Piece:
    """One sample, from its first new token to its last.

    Args:
        run: The model's.
        controls: What the model is told of the piece.
        opening: The music so far, with the token that opens the first new bar or beat and any head that is given.
        timing: Where it starts and ends.
        parts: The constraints on its parts.
        random: Its own random numbers.
        arrangement: Its bars and its plan, for a run with lanes. Without one, the model chooses each bar's head.
    """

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
        arrangement: Arrangement | None = None,
    ) -> None:
        self.arrangement = arrangement
        self.plan = plan = arrangement.plan() if arrangement else NO_PLAN
        self.heads: Sequence[Ints] = arrangement.heads if arrangement else ()
        self.encoding, self.layout, self.controls, self.random = run.encoding, run.layout, controls, random
        self.context, self.window_steps = (
            run.settings.context,
            run.settings.context_beats * run.encoding.steps_per_beat,
        )
        self.room = self.context - len(self.layout.window(controls, opening[:0]).prefix)
        max_bar_tokens = int(self.LONGEST_BAR * self.room)
        n_parts = max(parts.n_silent, int((plan.playing["notes"] != 0).sum(axis=1).max(initial=0)))
        if NOTE_TOKENS * n_parts > max_bar_tokens:
            raise StavemillError(
                f"The window of {run.path} has room for {max_bar_tokens // NOTE_TOKENS} parts, not {n_parts}. "
                "Ask for fewer, or train with a longer context."
            )
        self.grammar = Grammar(run.layout, timing, parts, run.settings.context_beats, max_bar_tokens)
        self.plan_constraints = None
        if arrangement and isinstance(parts, BandConstraints):
            self.plan_constraints = PlanConstraints(arrangement, plan, self.grammar, parts)
        self.tokens = opening
        self.written: list[int] = []
        """The tokens that follow `tokens`, in the current window."""
        self.rows: list[Row] = []
        """The current window and, under guidance, its unconditional twin."""
        self.n_forced = 0
        """Tokens at the window's end that the model has yet to read. Until it has, its choices are ignored."""
        self.copied = deque[int]()
        """The rest of a bar that repeats an earlier one."""
        self.slide_time, self.first_bar, self.share_done = 0, 0, 0.0
        offsets, steps = self.encoding.cuts(opening)
        self._slide(opening, offsets, steps, len(offsets) - 2)

    @property
    def bar(self) -> int:
        """The one that is being written, counted from the piece's first."""
        return self.first_bar + self.grammar.state.bar

    @property
    def is_finished(self) -> bool:
        return self.grammar.is_finished

    @property
    def has_left_window(self) -> bool:
        is_full = self.rows[0].length + _STOPPING_TOKENS > self.context and self.grammar.is_between_notes
        return is_full or self.grammar.bar_start >= self.slide_time or self.is_finished

    @property
    def how_it_ended(self) -> str:
        closes = self.arrangement is not None and self.arrangement.last_chord is not None
        return "end-of-song" if closes or self.grammar.has_ended else "length"

    def music(self) -> Ints:
        """All its tokens so far, without cues."""
        written = self.encoding.delay(np.array(self.written, np.int64), self.grammar.window_start)
        self.tokens, self.written = np.concatenate((self.tokens, written)), []
        return self.tokens

    def open_window(self, reader: Reader, n_rows: int) -> list[Row]:
        """Slide the window up to the latest music. A second row holds it without what guidance is to follow."""
        windows = self.next_windows()[:n_rows]
        self.rows, self.n_forced = (
            [reader.open(self.context + _STOPPING_TOKENS, each.plan) for each in windows],
            0,
        )
        for row, window in zip(self.rows, windows, strict=True):
            row.read(window.tokens)
        return self.rows

    def close_window(self) -> None:
        self.rows = []

    def allowed(self) -> Mask:
        if self.copied:
            return np.arange(len(self.encoding.vocabulary)) == self.copied[0]
        mask = self.grammar.allowed()
        if self.plan_constraints:
            self.plan_constraints.narrow(mask)
        return mask

    def take(self, token: int) -> bool:
        """Go on with the model's choice. False asks it to choose again."""
        if self.n_forced:
            self.n_forced -= 1
            return True
        if (accepted := self.copied.popleft() if self.copied else self.grammar.accept(token)) is None:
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
        grammar, state = self.grammar, self.rows[0].state
        grammar.advance(state)
        if self.plan_constraints and state.kind in self.encoding.last_of_note:
            self.plan_constraints.play(
                state.part, state.part_pitch, grammar.now, grammar.now + state.duration_steps
            )
        start = grammar.timing.start
        self.share_done = (
            1 if self.is_finished else max(self.share_done, (grammar.now - start) / (grammar.end - start))
        )

    def _read(self, token: int) -> None:
        tokens = np.array([token])
        for row in self.rows:
            row.read(tokens)

    def _open_bar(self) -> None:
        if (cue := self.layout.cue_of(self.grammar.state.bar, self._gap(), self._last_bar())) is not None:
            self._read(cue)
        for token in self.heads[self.bar][1:].tolist() if self.heads else ():
            self._write(token)
        if self.plan_constraints:
            self.plan_constraints.open_bar(self.bar)
        if self.arrangement and (source := self.arrangement.copies.get(self.bar)) is not None:
            self.copied.extend(self._notes_of(source))

    def _notes_of(self, bar: int) -> list[int]:
        """An earlier bar's notes, and the bar line that closes them."""
        music = self.music()
        offsets = self.encoding.cuts(music)[0]
        tokens = self.encoding.excerpt(music, offsets[bar], offsets[bar + 1])
        return [*tokens[tokens >= self.encoding.first[Kind.POSITION]].tolist(), self.encoding.first[Kind.BAR]]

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
        recent = self._slide(music, offsets, steps, int(can_open.argmax()))
        self.slide_time = self.grammar.window_start + int(self.SLIDE_AT * self.window_steps)
        last_bar, plan = self._last_bar(), self._window_plan()
        # The twin keeps the parts' lanes, or guidance would push each count past what was planned.
        plain = plan._replace(chords=NO_PLAN.chords)
        return self.layout.window(self.controls, recent, None, last_bar, plan), self.layout.window(
            {}, recent, None, last_bar, plain
        )

    def _window_plan(self) -> Plan:
        return self.plan.from_bar(self.first_bar, self.grammar.window_start)

    def _slide(self, music: Ints, offsets: Ints, steps: Ints, bar: int) -> Ints:
        """Start the window at a bar, and give the music from there on. `offsets` and `steps` are the music's cuts."""
        recent = self.layout.arranged(self.encoding.excerpt(music, offsets[bar], len(music)))
        self.first_bar, self.grammar.window_start = bar, int(steps[bar])
        self.grammar.state = last_state(token_table(self.layout), recent)
        return recent


class Infilling(Piece):
    """The notes that are missing from the bars of a `gap` in the `given` tokens. It copies those bars' heads.

    Without an arrangement to say when its parts play, they do so by its second bar. One that `accompanies` then
    plays from the first whole bar that has given notes, and never rests for long.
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
        arrangement: Arrangement | None = None,
    ) -> None:
        assert isinstance(run.encoding, BarredEncoding)
        self.given, self.gap, self.instruments = given, gap, instruments
        self.offsets, self.steps = run.encoding.cuts(given)
        bars = run.encoding.read(given)
        heads = bars.heads_by_bar()
        start, end = self.steps[[gap.start, gap.stop]].tolist()
        self.accompanied_bars = (
            set(bars.note_bar.tolist()) & set(gap) if accompanies and not arrangement else set()
        )
        entry = int(self.steps[gap.start + 1])
        if self.accompanied_bars:
            first = min(self.accompanied_bars)
            is_pickup = Kind.LENGTH in run.encoding.kinds[heads[first]]
            entry = int(self.steps[first + 1 if is_pickup else first])
        opening, timing = (
            np.concatenate(heads[: gap.start + 1]),
            Timing(start, end, is_bounded=True, entry=entry),
        )
        super().__init__(run, controls, opening, timing, parts, random, arrangement)
        self.heads = heads

    @property
    def how_it_ended(self) -> str:
        return "filled"

    def _open_bar(self) -> None:
        if self.bar in self.accompanied_bars and self.bar >= _LONGEST_REST_BARS:
            self.grammar.parts.call_back(int(self.steps[self.bar - _LONGEST_REST_BARS]))
        super()._open_bar()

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
        first = min(int(first), bar)
        answer, gap = self._slide(music, own_offsets, steps, first), self._gap()
        plan = self._window_plan()

        def lay_out(given: Ints) -> Example:
            return self.layout.window(self.controls, answer, Infill(given, gap, self.instruments), plan=plan)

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
        given = self.layout.arranged(given)[: max(room - (stop - first), 0)]
        window = lay_out(given)
        most_prefix = len(window.prefix) + 1 + len(self.instruments)
        alone = self.layout.window(
            {"instrument": self.instruments}, answer, Infill(None, gap), None, plan, most_prefix
        )
        return window, alone
