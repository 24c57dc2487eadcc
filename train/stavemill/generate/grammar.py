"""Where a piece stands, and which tokens may come next. A *unit* is a bar or, in the paper's encoding, a beat."""

from dataclasses import dataclass, field

import numpy as np

from stavemill.generate.band import Band, Mask
from stavemill.score import DRUMS
from stavemill.tokenize import Encoding, Kind
from stavemill.tokenize.encoding import END_OF_SONG
from stavemill.tokenize.grid import Ints

HEAD_KINDS = (Kind.METER, Kind.LENGTH, Kind.TEMPO)
NOTE_TOKENS = 6
"""The most that a note takes."""
_ENTRY_BEATS = 16
_NONE = -1


@dataclass(frozen=True)
class Course:
    """What is settled about a piece's time, in steps, before any of it is written."""

    start: int
    end: int
    meter: int = 0
    """The length of a bar so far, or 0 if nothing came before."""
    stated: dict[Kind, Ints] = field(default_factory=dict)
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
    """By when every part has played, if sooner than half way or 16 beats."""


class Cursor:
    meter: int
    """The steps of a full unit."""
    unit_tokens: int

    def __init__(
        self, encoding: Encoding, course: Course, band: Band, window_beats: int, unit_tokens: int
    ) -> None:
        """It stands at the start of a unit. One is closed after `unit_tokens`, so time always advances."""
        self.encoding, self.course, self.band = encoding, course, band
        self.window_beats, self.max_unit_tokens = window_beats, unit_tokens
        self.kinds, self.numbers = encoding.kinds.tolist(), encoding.numbers.tolist()
        self.sound_of_token = encoding.numbers[encoding.instrument_tokens]
        bounds = [*encoding.first.values(), len(encoding.vocabulary)]
        self.tokens = dict(zip(encoding.first, map(slice, bounds, bounds[1:]), strict=True))
        self.order = (*HEAD_KINDS, *encoding.note_kinds) if encoding.keeps_bars else encoding.note_kinds
        self.first_of_note = self.order.index(Kind.POSITION)

        self.end, self.stated, self.has_ended = course.end, dict(course.stated), False
        self.entry = course.start + min(
            (course.end - course.start) // 2, _ENTRY_BEATS * encoding.steps_per_beat
        )
        if course.entry is not None:
            self.entry = min(self.entry, course.entry)
        self.window_start, self.n_notes, self.pitch, self.duration = 0, 0, 0, 0
        self.has_velocity: set[int] = set()
        self.origin = course.start
        self._set_meter(course.meter if encoding.keeps_bars else encoding.steps_per_beat)
        self._open_unit(course.start)

    @property
    def now(self) -> int:
        return self.origin + max(self.position, 0)

    @property
    def is_finished(self) -> bool:
        return self.has_ended or self.now >= self.end

    @property
    def bars_left(self) -> int:
        """With this one. 0 until there is a meter."""
        return max((self.end - self.origin) // self.meter, 1) if self.meter else 0

    def allowed(self) -> Mask:
        """The tokens of each kind that can come next, up to the first kind that must."""
        mask, note_is_done = (
            np.zeros(len(self.kinds), np.bool_),
            self.is_between_notes and self.position != _NONE,
        )
        is_crowded = self.unit_tokens + NOTE_TOKENS * self.band.n_silent >= self.max_unit_tokens
        if self.band.is_entering or not (is_crowded and note_is_done):
            for kind in self.order[self.next_kind :]:
                if self._offer(kind, mask):
                    break
        if self.stated or self.band.is_entering or not (note_is_done or self.position == _NONE):
            return mask
        if note_is_done or not (self._needs_note() and mask[self.tokens[Kind.POSITION]].any()):
            self._offer_closing(mask)
        return mask

    def _needs_note(self) -> bool:
        """Whether the unit must not stay empty."""
        opens = self.course.must_open_with_note and not self.n_notes
        return opens or not self.encoding.keeps_bars or (self.course.closes and self.bars_left == 1)

    def _offer(self, kind: Kind, mask: Mask) -> bool:
        """Allow the legal tokens of a kind, and say whether no later kind can come first."""
        band, now, restates = self.band, self.now, not self.encoding.keeps_bars
        its = mask[self.tokens[kind]]
        match kind:
            case Kind.PITCH:
                is_drum = self.part // self.encoding.parts_per_sound == DRUMS
                mask[self.tokens[Kind.DRUM if is_drum else Kind.PITCH]] = band.pitches(self.part, now)
                return True
            case Kind.DURATION:
                durations = self.encoding.durations
                n_fitting = (
                    durations.searchsorted(self.end - now, "right") if self.course.is_bounded else None
                )
                its[:n_fitting] = True
                return (
                    restates
                    or not self.duration
                    or (self.course.is_bounded and now + self.duration > self.end)
                )
            case Kind.VELOCITY:
                its[:] = True
                return len(its) > 0 and self.part not in self.has_velocity
            case Kind.PART:
                first = self.part - self.part % self.encoding.parts_per_sound
                its[:] = [band.can_play(first + place, now) for place in range(len(its))]
                return not band.can_play(self.part, now)
            case Kind.INSTRUMENT:
                mask[self.encoding.instrument_tokens] = band.sounds(now)[self.sound_of_token]
                return restates or self.part == _NONE
            case Kind.POSITION:
                # The paper's encoding repeats a chord's position, and the others never do.
                lowest = max(
                    self.position if restates else self.position + 1, band.earliest() - self.origin, 0
                )
                stop = now - self.origin + 1 if band.is_entering else self.length
                if self.course.is_bounded or (self.course.must_open_with_note and not self.n_notes):
                    stop = min(stop, self.end - self.origin)
                its[lowest:stop] = True
                return restates or self.position == _NONE
        if kind in self.stated:
            mask[self.stated[kind]] = True
            return True
        if kind in self.course.changing:
            its[:] = True
        elif kind == Kind.LENGTH and self.course.may_have_pickup and self.origin == 0:
            its[: self.meter - 1] = True
        return False

    def _offer_closing(self, mask: Mask) -> None:
        if self.encoding.keeps_bars:
            mask[self.tokens[Kind.BAR]] = True
        else:
            beat = self.encoding.steps_per_beat
            lowest = (max(self.origin + beat, self.band.earliest()) - self.window_start) // beat
            mask[self.tokens[Kind.BEAT]][min(lowest, self.window_beats - 1) : self.window_beats] = True
        may_end = self.course.may_end_early and self.n_notes > 0 and not self.band.n_silent
        mask[END_OF_SONG] = may_end or (self.course.is_bounded and self.origin + self.length >= self.end)

    def take(self, token: int) -> int | None:
        """Move on by an allowed token, and return what it became. None asks for another: a part must enter first."""
        kind, number = self.kinds[token], self.numbers[token]
        if kind == Kind.BAR and self.course.closes and self.bars_left == 1:
            token, kind = END_OF_SONG, Kind.END
        time = self._time_after(kind, number)
        is_late = time > max(self.entry, self.now) and self.band.n_silent > 0
        if is_late and self.band.call_in(self.now):
            return None

        self.unit_tokens += 1
        match kind:
            case Kind.END:
                self.has_ended = True
                return token
            case Kind.BAR | Kind.BEAT:
                self._open_unit(time)
                return token
            case Kind.METER:
                self._set_meter(number)
            case Kind.LENGTH:
                self.length = number
            case Kind.POSITION:
                self.position = number
            case Kind.INSTRUMENT | Kind.KIT:
                kind, self.part = Kind.INSTRUMENT, number * self.encoding.parts_per_sound
            case Kind.PART:
                self.part += number - self.part % self.encoding.parts_per_sound
            case Kind.VELOCITY:
                self.has_velocity.add(self.part)
            case Kind.DURATION:
                self.duration = number
            case Kind.PITCH | Kind.DRUM:
                kind, self.pitch = Kind.PITCH, number
        self.stated.pop(kind, None)
        self.is_between_notes = kind == self.order[-1]
        self.next_kind = self.first_of_note if self.is_between_notes else self.order.index(kind) + 1
        if self.is_between_notes:
            self.n_notes += 1
            self.band.play(self.part, self.pitch, self.now, self.now + self.duration)
        return token

    def _time_after(self, kind: int, number: int) -> int:
        match kind:
            case Kind.POSITION:
                return self.origin + number
            case Kind.BAR:
                return self.origin + self.length
            case Kind.BEAT:
                return self.window_start + number * self.encoding.steps_per_beat
            case Kind.END:
                return self.course.end + 1
        return self.now

    def _open_unit(self, origin: int) -> None:
        self.origin, self.length = origin, self.meter
        self.position, self.part, self.duration = _NONE, _NONE, 0
        self.next_kind, self.unit_tokens, self.is_between_notes = 0, 0, True

    def _set_meter(self, steps: int) -> None:
        self.meter = self.length = steps
        if steps and self.course.closes:
            whole_bars = (self.course.end - self.origin) // steps
            self.end = self.origin + whole_bars * steps if whole_bars else self.course.end
