"""A piece being written. It can outgrow the model's window, which then slides along it."""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.band import Band, Mask
from stavemill.generate.grammar import NOTE_TOKENS, Course, Cursor
from stavemill.model.runs import Run
from stavemill.tokenize import Kind
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.encoding import END_OF_SONG
from stavemill.tokenize.filling import NO_CUE, countdown, with_cues
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.vocabulary import Controls

_STOPPING_TOKENS = 2 * NOTE_TOKENS
"""A window is left between notes, so it must still have room for a bar's head and a note."""
_LONGEST_REST_BARS = 4
_CLOSING_BARS = 2


class Piece:
    """`opening` is the music so far, up to and with the token that opens the first new bar or beat."""

    # Shares of a window. No training window shows what follows its last bar, so it slides a little before that.
    SLIDE_AT, KEPT, LONGEST_UNIT = 7 / 8, 5 / 8, 0.7

    def __init__(
        self,
        run: Run,
        controls: Controls,
        opening: Ints,
        course: Course,
        band: Band,
        random: np.random.Generator,
    ) -> None:
        self.encoding, self.vocabulary, self.random = run.encoding, run.vocabulary, random
        self.prefix, self.tokens = run.vocabulary.prefix(controls), opening
        self.room = run.settings.context - len(self.prefix)
        self.window_steps = run.settings.context_beats * run.encoding.steps_per_beat
        unit_tokens = int(self.LONGEST_UNIT * self.room)
        if NOTE_TOKENS * band.n_silent > unit_tokens:
            raise StavemillError(
                f"The window of {run.path} has room for {unit_tokens // NOTE_TOKENS} parts, not {band.n_silent}. "
                "Ask for fewer, or train with a longer context."
            )
        self.cursor = Cursor(run.encoding, course, band, run.settings.context_beats, unit_tokens)
        self.written: list[int] = []
        self.dictated = deque[int]()
        """Tokens that the model reads next, without being asked for them."""
        self.tokens_left, self.until = 0, 0
        self.waits_to_close = False
        """Whether it stops before its last bars, which its `rivals` then write."""

    @property
    def is_finished(self) -> bool:
        cursor = self.cursor
        is_at_close = self.waits_to_close and not cursor.unit_tokens and 0 < cursor.bars_left <= _CLOSING_BARS
        return is_at_close or cursor.is_finished

    def rivals(self, count: int) -> list["Piece"]:
        """Copies that each close in their own way."""
        shared = (self.encoding, self.vocabulary, self.cursor.kinds, self.cursor.numbers)
        rivals = [deepcopy(self, {id(each): each for each in shared}) for _ in range(count)]
        for rival, random in zip(rivals, self.random.spawn(count), strict=True):
            rival.waits_to_close, rival.random = False, random
        return rivals

    @property
    def share_done(self) -> float:
        cursor = self.cursor
        return (
            1
            if cursor.is_finished
            else (cursor.now - cursor.course.start) / (cursor.end - cursor.course.start)
        )

    @property
    def has_left_window(self) -> bool:
        is_full = self.tokens_left < _STOPPING_TOKENS and self.cursor.is_between_notes
        return is_full or self.cursor.origin >= self.until or self.is_finished

    @property
    def how_it_ended(self) -> str:
        return "end-of-song" if self.cursor.has_ended else "length"

    def music(self) -> Ints:
        """All its tokens so far, without cues."""
        written = self.encoding.delay(np.array(self.written, np.int64), self.cursor.window_start)
        self.tokens, self.written = np.concatenate((self.tokens, written)), []
        return self.tokens

    def next_window(self) -> tuple[Ints, Ints]:
        """What the model reads before it goes on, and the same without what guidance makes it follow."""
        told, untold = self._contexts(self.music())
        self.dictated.clear()
        self.tokens_left = self.room - len(told)
        return np.concatenate((self.prefix, told)), untold

    def allowed(self) -> Mask:
        return self.cursor.allowed()

    def take(self, token: int) -> int | None:
        """The token that the model reads next, given its choice. None asks it to choose again."""
        if self.dictated:
            taken: int | None = self.dictated.popleft()
        elif (taken := self.cursor.take(token)) is None:
            return None
        else:
            self.written.append(taken)
            if self.encoding.kinds[taken] == Kind.BAR and not self.is_finished:
                self._open_bar()
        self.tokens_left -= 1
        return taken

    def _open_bar(self) -> None:
        self.dictated.extend(cue for cue in self._countdown(1).tolist() if cue != NO_CUE)

    def _countdown(self, n_bars: int) -> Ints:
        """The cues of the latest bars."""
        if not (self.vocabulary.cues and self.cursor.course.closes and self.cursor.bars_left):
            return np.full(n_bars, NO_CUE)
        return countdown(self.vocabulary.cues, n_bars + self.cursor.bars_left - 1)[:n_bars]

    def _contexts(self, music: Ints) -> tuple[Ints, Ints]:
        """What follows the prefix, and the whole window without the controls."""
        offsets, steps = self.encoding.cuts(music)
        can_open = (
            (steps[:-1] >= steps[-2] - self.KEPT * self.window_steps)
            & (offsets[:-1] >= len(music) - self.KEPT * self.room)
            & self.encoding.ends_note[music[offsets[1:] - 1]]
        )
        can_open[-1] = True
        first = int(can_open.argmax())
        context = self._slide(music, offsets[first], int(steps[first]))
        self.until = self.cursor.window_start + int(self.SLIDE_AT * self.window_steps)
        if isinstance(self.encoding, BarredEncoding):
            context = with_cues(self.encoding, context, self._countdown(len(can_open) - first))
        return context, np.concatenate((self.vocabulary.prefix({}), context))

    def _slide(self, music: Ints, offset: int, step: int) -> Ints:
        recent = self.encoding.excerpt(music, offset, len(music))
        self.cursor.window_start, self.cursor.has_velocity = (
            step,
            set(self.encoding.notes(recent)[1].tolist()),
        )
        return recent


class Answer(Piece):
    """The notes that are missing from the bars of a `gap` in the `given` tokens. It copies those bars' heads.

    Its parts play by its second bar. One that `accompanies` plays from the first whole bar that has given
    notes, and never rests for long.
    """

    # Shares of a window: the bars before this one, on each side; all the given ones; and what stays to write in.
    KEPT, LONGEST_UNIT, MOST_GIVEN, LEAST_FREE = 0.3, 0.5, 0.75, 0.16

    def __init__(
        self,
        run: Run,
        controls: Controls,
        given: Ints,
        gap: range,
        instruments: Sequence[str],
        accompanies: bool,
        band: Band,
        random: np.random.Generator,
    ) -> None:
        assert isinstance(run.encoding, BarredEncoding) and run.vocabulary.cues
        self.barred, self.given, self.instruments, self.bar = run.encoding, given, instruments, gap.start
        self.offsets, self.steps = run.encoding.cuts(given)
        bars = run.encoding.read(given)
        self.heads = np.split(bars.heads, bars.head_bar.searchsorted(np.arange(1, len(self.offsets) - 1)))
        self.cue_of_bar = np.full(len(self.heads), NO_CUE)
        self.cue_of_bar[gap.start : gap.stop] = run.vocabulary.cues.gap
        opening = np.concatenate((*self.heads[: gap.start], self.heads[gap.start][:1]))
        start, end = self.steps[[gap.start, gap.stop]].tolist()
        self.accompanied_bars = set(bars.note_bar.tolist()) & set(gap) if accompanies else set()
        entry = int(self.steps[gap.start + 1])
        if self.accompanied_bars:
            first = min(self.accompanied_bars)
            is_pickup = Kind.LENGTH in run.encoding.kinds[self.heads[first]]
            entry = int(self.steps[first + 1 if is_pickup else first])
        course = Course(start, end, meter_in_force(run.encoding, opening), is_bounded=True, entry=entry)
        super().__init__(run, controls, opening, course, band, random)
        self._copy_head()

    @property
    def how_it_ended(self) -> str:
        return "filled"

    def _open_bar(self) -> None:
        self.bar += 1
        if self.bar in self.accompanied_bars and self.bar >= _LONGEST_REST_BARS:
            self.cursor.band.call_back(int(self.steps[self.bar - _LONGEST_REST_BARS]))
        self._copy_head()

    def _copy_head(self) -> None:
        head = self.heads[self.bar][1:].tolist()
        for token in head:
            self.cursor.take(token)
        self.written += head
        self.dictated.extend((int(self.cue_of_bar[self.bar]), *head))

    def _contexts(self, music: Ints) -> tuple[Ints, Ints]:
        """Here guidance follows the given notes, so its window has the answer alone, as a piece of its own."""
        offsets, steps, bar = self.offsets, self.steps, self.bar
        own_offsets = self.barred.cuts(music)[0]
        first = max(
            own_offsets.searchsorted(len(music) - self.KEPT * self.room),
            offsets.searchsorted(offsets[bar] - self.KEPT * self.room),
            steps.searchsorted(steps[bar] - self.KEPT * self.window_steps),
        )
        first = min(int(first), bar)
        recent = self._slide(music, own_offsets[first], int(steps[first]))
        answer = with_cues(self.barred, recent, self.cue_of_bar[first:])
        told = self.vocabulary.answer_prefix(self.instruments)

        room = int(
            min(self.MOST_GIVEN * self.room, (1 - self.LEAST_FREE) * self.room - len(told) - len(answer))
        )
        # With its cue a bar has one token more.
        cued_offsets = offsets + np.arange(len(offsets))
        stop = min(
            cued_offsets.searchsorted(
                cued_offsets[first] + room - self.barred.room_to_restate(room), "right"
            ),
            steps.searchsorted(steps[first] + self.window_steps, "right"),
        )
        stop = max(int(stop) - 1, bar + 1)
        given = self.barred.excerpt(self.given, offsets[first], offsets[stop])
        given = with_cues(self.barred, given, self.cue_of_bar[first:])
        if stop == len(self.heads):
            given, self.until = np.append(given, END_OF_SONG), int(steps[stop])
        else:
            # The last given bar only shows what the one before leads into.
            self.until = int(steps[max(stop - 1, bar + 1)])
        # One bar of an orchestra can be too much for a window.
        given = given[: max(room, 0)]
        alone = self.vocabulary.prefix({"instrument": self.instruments}, len(self.prefix) + len(told))
        return np.concatenate((given, told, answer)), np.concatenate((alone, answer))


def meter_in_force(encoding: BarredEncoding, music: Ints) -> int:
    """The steps of a full bar after these tokens, or 0 if they state no meter."""
    return int(encoding.numbers[music[encoding.kinds[music] == Kind.METER][-1:]].sum())
