"""Constrained decoding: which tokens may come next. In the paper's encoding, each beat counts as a bar here."""

from dataclasses import dataclass, field

import numpy as np

from stavemill.generate.constraints import Mask, PartConstraints
from stavemill.inputs.layout import Layout
from stavemill.score import DRUMS
from stavemill.tokenize import Kind
from stavemill.tokenize.encoding import END_OF_SONG, NO_TOKEN
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.state import State

HEAD_KINDS = (Kind.METER, Kind.LENGTH, Kind.TEMPO)
NOTE_TOKENS = 6
"""The most that a note takes."""
_ENTRY_BEATS = 16


@dataclass(frozen=True)
class Timing:
    """What is settled about a piece's time, in steps, before any of it is written."""

    start: int
    end: int
    first_head: dict[Kind, Ints] = field(default_factory=dict)
    """The tokens from which the first bar must take its meter or its tempo."""
    changing: tuple[Kind, ...] = ()
    """What the head of any bar may state."""
    may_have_pickup: bool = False
    must_open_with_note: bool = False
    may_end_early: bool = False
    is_bounded: bool = False
    """Whether notes must stop by the end, and not only start before it."""
    closes: bool = False
    """Whether the last whole bar before the end is the piece's last."""
    entry: int | None = None
    """The time by which every part has played, if sooner than half way or 16 beats."""


class Grammar:
    """Its times count from the piece's start. What is in force comes from `state`, the last of the model's window."""

    def __init__(
        self,
        layout: Layout,
        timing: Timing,
        parts: PartConstraints,
        window_beats: int,
        max_bar_tokens: int,
    ) -> None:
        """A bar is closed after `max_bar_tokens`, so that time always advances."""
        self.encoding = encoding = layout.encoding
        self.timing, self.parts, self.by_part = timing, parts, layout.spec.order == "part"
        self.turns = layout.turns if self.by_part else np.zeros(0, np.int64)
        self.last_turn = -1
        """That of the part that played last in this bar. Written part by part, a bar never goes back to one."""
        self.window_beats, self.max_bar_tokens = window_beats, max_bar_tokens
        self.sound_of_token = encoding.numbers[encoding.instrument_tokens]
        bounds = [*encoding.first.values(), len(encoding.vocabulary)]
        self.tokens = dict(zip(encoding.first, map(slice, bounds, bounds[1:]), strict=True))
        self.order = (*HEAD_KINDS, *layout.note_kinds) if encoding.keeps_bars else encoding.note_kinds
        self.next_kinds = {kind: self.order[index + 1 :] for index, kind in enumerate(self.order)}
        """By the kind of the last token: those that can follow, in their order."""
        self.next_kinds |= dict.fromkeys((Kind.BAR, Kind.BEAT), self.order)
        self.next_kinds |= dict.fromkeys(encoding.last_of_note, layout.note_kinds)
        self.next_kinds[Kind.KIT] = self.next_kinds[Kind.INSTRUMENT]

        self.unstated = dict(timing.first_head)
        self.entry = timing.start + min(
            (timing.end - timing.start) // 2, _ENTRY_BEATS * encoding.steps_per_beat
        )
        if timing.entry is not None:
            self.entry = min(self.entry, timing.entry)
        self.state, self.window_start, self.n_notes = State(), 0, 0

    @property
    def now(self) -> int:
        return self.window_start + self.state.time

    @property
    def bar_start(self) -> int:
        return self.window_start + self.state.bar_start

    @property
    def end(self) -> int:
        timing, meter = self.timing, self.state.meter_steps
        if timing.closes and 0 < meter <= timing.end - timing.start:
            return timing.end - (timing.end - timing.start) % meter
        return timing.end

    @property
    def has_ended(self) -> bool:
        return self.state.kind == Kind.END

    @property
    def is_finished(self) -> bool:
        return self.has_ended or self.now >= self.end

    @property
    def is_between_notes(self) -> bool:
        return self.state.kind in (Kind.BAR, Kind.BEAT, *self.encoding.last_of_note)

    @property
    def bars_left(self) -> int:
        """With this one. 0 until there is a meter."""
        meter = self.state.meter_steps
        return max((self.end - self.bar_start) // meter, 1) if meter else 0

    def allowed(self) -> Mask:
        """[the encoding's tokens]: those of each kind that can come next, up to the first kind that must."""
        state, parts, mask = self.state, self.parts, np.zeros(len(self.encoding.vocabulary), np.bool_)
        is_empty = not (state.bar_has(Kind.POSITION) or self._has_part())
        note_is_done = self.is_between_notes and not is_empty
        is_crowded = state.bar_tokens + NOTE_TOKENS * parts.n_silent >= self.max_bar_tokens
        if parts.is_entering or not (is_crowded and note_is_done):
            kinds = self.next_kinds[Kind(state.kind)]
            # A window that opens with this bar restates the old head, which the one that was asked for then follows.
            for kind in (*(kind for kind in self.unstated if kind not in kinds), *kinds):
                if self._offer(kind, mask):
                    break
        if self.unstated or parts.is_entering or not (note_is_done or is_empty):
            return mask
        if note_is_done or not (self._needs_note() and mask[self.tokens[Kind.POSITION].start :].any()):
            self._offer_closing(mask)
        return mask

    def _has_part(self) -> bool:
        return self.state.bar_has(Kind.INSTRUMENT) or self.state.bar_has(Kind.KIT)

    def _needs_note(self) -> bool:
        """Whether the bar must not stay empty."""
        opens = self.timing.must_open_with_note and not self.n_notes
        return opens or not self.encoding.keeps_bars or (self.timing.closes and self.bars_left == 1)

    def _offer(self, kind: Kind, mask: Mask) -> bool:
        """Allow the legal tokens of a kind. It returns whether one of them must come next."""
        state, parts, timing, now = self.state, self.parts, self.timing, self.now
        # The paper's encoding states everything for each note. The others do so only for a bar's first.
        restates = not self.encoding.keeps_bars
        its, per_sound = mask[self.tokens[kind]], self.encoding.parts_per_sound
        # A part that is named before its position only needs to be free at some time in the bar.
        by_when = min(self.bar_start + state.bar_steps, self.end) - 1 if self.by_part else now
        match kind:
            case Kind.PITCH:
                is_drum = state.part // per_sound == DRUMS
                mask[self.tokens[Kind.DRUM if is_drum else Kind.PITCH]] = parts.pitches(state.part, now)
                return True
            case Kind.DURATION:
                steps_left = self.end - now if timing.is_bounded else np.inf
                its[:] = self.encoding.durations <= steps_left
                return restates or not state.bar_has(kind) or state.duration_steps > steps_left
            case Kind.VELOCITY:
                its[:] = True
                return len(its) > 0 and state.velocity == NO_TOKEN
            case Kind.PART:
                place = state.part % per_sound
                its[:] = [parts.can_play(state.part - place + each, by_when) for each in range(len(its))]
                its[: place + 1 if self.by_part else 0] = False
                return not parts.can_play(state.part, by_when)
            case Kind.INSTRUMENT:
                sounds = parts.sounds(by_when)
                if self.by_part:
                    sounds &= self.turns[::per_sound] > self.last_turn
                mask[self.encoding.instrument_tokens] = sounds[self.sound_of_token]
                return restates or not self._has_part()
            case Kind.POSITION:
                position, may_repeat = now - self.bar_start, restates or state.position == NO_TOKEN
                earliest = parts.earliest(state.part if self.by_part else None)
                lowest = max(position if may_repeat else position + 1, earliest - self.bar_start)
                stop = position + 1 if parts.is_entering else state.bar_steps
                if timing.is_bounded or self.by_part or (timing.must_open_with_note and not self.n_notes):
                    stop = min(stop, self.end - self.bar_start)
                its[lowest:stop] = True
                return may_repeat or (self.by_part and earliest > now)
        if kind in self.unstated:
            mask[self.unstated[kind]] = True
            return True
        if kind in timing.changing:
            its[:] = True
        elif kind == Kind.LENGTH and timing.may_have_pickup and self.bar_start == 0:
            its[: state.meter_steps - 1] = True
        return False

    def _offer_closing(self, mask: Mask) -> None:
        timing, bar_end = self.timing, self.bar_start + self.state.bar_steps
        if self.encoding.keeps_bars:
            mask[self.tokens[Kind.BAR]] = True
        else:
            lowest = (max(bar_end, self.parts.earliest()) - self.window_start) // self.encoding.steps_per_beat
            mask[self.tokens[Kind.BEAT]][min(lowest, self.window_beats - 1) : self.window_beats] = True
        may_end = timing.may_end_early and self.n_notes > 0 and not self.parts.n_silent
        mask[END_OF_SONG] = may_end or (timing.is_bounded and bar_end >= self.end)

    def accept(self, token: int) -> int | None:
        """The token to write for an allowed one. None asks for another choice, as a silent part must enter first."""
        kind, number = self.encoding.kinds.item(token), self.encoding.numbers.item(token)
        if kind == Kind.BAR and self.timing.closes and self.bars_left == 1:
            token, kind = END_OF_SONG, Kind.END
        is_late = self.parts.n_silent > 0 and self._time_after(kind, number) > max(self.entry, self.now)
        return None if is_late and self.parts.call_in(self.now) else token

    def _time_after(self, kind: int, number: int) -> int:
        match kind:
            case Kind.POSITION:
                return self.bar_start + number
            case Kind.BAR:
                return self.bar_start + self.state.bar_steps
            case Kind.BEAT:
                return self.window_start + number * self.encoding.steps_per_beat
            case Kind.END:
                return self.timing.end + 1
        return self.now

    def advance(self, state: State) -> None:
        """Move on to the state after a newly written token."""
        self.state = state
        self.unstated.pop(Kind(state.kind), None)
        self.last_turn = -1 if state.kind == Kind.BAR else self.last_turn
        if state.kind in self.encoding.last_of_note:
            self.last_turn = self.turns.item(state.part) if self.by_part else -1
            self.n_notes += 1
            self.parts.play(state.part, state.part_pitch % 128, self.now, self.now + state.duration_steps)
