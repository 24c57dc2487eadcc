"""Collect one ABC voice. Times are quarter notes from the start of the tune, as it is written."""

import re
from dataclasses import dataclass, field
from typing import Any

from stavemill.formats.abc import symbols
from stavemill.formats.limits import MAX_BARS, check_limit
from stavemill.formats.notation.harmony import sounding_chord
from stavemill.formats.notation.words import Instruction, pass_numbers
from stavemill.formats.notation.written import EPSILON
from stavemill.score.chords import Chord

LENGTH_PATTERN = r"\d{0,3}(?:/\d{1,3}|/{1,6})?"
NOTE_PATTERN = re.compile(rf"(\^\^|__|=|[_^](?:\d?/\d?)?)?({symbols.PITCH_PATTERN})({LENGTH_PATTERN})(-?)")
DRUM_CHANNEL = 10
_DOUBLE_BAR = re.compile(r"\|\||(?<!\[)\|\]|\[\|(?!\])")
_COMMON_STEPS = 2**8 * 3**2 * 5 * 7
"""In a quarter note. A bar line goes to the nearest if only rounding is in the way, so that errors never add up."""


@dataclass(slots=True)
class VoiceNote:
    time: float
    quarters: float
    pitch: int
    natural: int
    channel: int | None
    stops_tie: bool
    starts_tie: bool


@dataclass
class VoiceFields:
    """What fields and directives set. A voice starts with those of the tune's header."""

    unit_quarters: float | None = None
    time: tuple[int, int] | None = None
    key: symbols.KeyField = symbols.NO_KEY
    shifts: dict[str, int] = field(default_factory=dict)
    """Semitones from written to sounding pitch, by what asked for them."""
    accidentals_hold: str = "pitch"
    """To the end of the bar: "not" at all, in their own "octave", or for their "pitch" in every octave."""
    drum_keys: dict[int, int] = field(default_factory=dict)
    """From `%%MIDI drummap`, by pitch."""
    written_drums: dict[tuple[str, int], int] = field(default_factory=dict)
    """From `%%percmap`, by the accidental as it is written and the natural pitch."""
    has_percussion_clef: bool = False

    def follow_clef(self, value: str) -> None:
        """Take the clef and the transpositions of a K: or V: field."""
        self.shifts |= symbols.shifts(value)
        if (is_percussion := symbols.is_percussion_clef(value)) is not None:
            self.has_percussion_clef = is_percussion

    @property
    def unit(self) -> float:
        """The unit length in quarter notes, which the meter decides if no field does."""
        is_short = self.time is not None and self.time[0] / self.time[1] < 0.75
        return self.unit_quarters or (0.25 if is_short else 0.5)


class Voice:
    def __init__(self, fields: VoiceFields, warnings: set[str]) -> None:
        self.fields, self.warnings = fields, warnings
        self.name = ""
        self.channel: int | None = None
        self.is_muted = False
        self.time = 0.0
        self.barlines = [0.0]
        self.notes: list[VoiceNote] = []
        self.meters: dict[float, tuple[int, int]] = {}
        self.keys: dict[float, tuple[symbols.KeyField, int]] = {}
        """Each with the semitones by which it is shifted."""
        self.tempos: dict[float, float] = {}
        self.chords: list[tuple[float, Chord]] = []
        self.instructions: list[tuple[float, Instruction]] = []
        self.signs: list[tuple[float, Any]] = []
        """Jumps and their landmarks, each at a time inside the bar that it belongs to."""
        self.line_ends: list[tuple[float, str, Any]] = []
        self.labels: dict[str, float] = {}
        self.repeat_starts: set[float] = set()
        self.repeat_ends: dict[float, int] = {}
        self.endings: list[tuple[float, float, frozenset[int]]] = []
        self._bar = 0  # not the last one only while an overlay runs over earlier bars
        self._reach = 0.0
        self._shift = 0
        self._accidentals: dict[str | int, int] = {}
        self._latest: list[VoiceNote] = []
        self._latest_quarters = 0.0
        self._next_factor = 1.0
        self._tuplet = (1.0, 0)
        self._open_ending: tuple[float, frozenset[int]] | None = None
        self._open_passes = 0
        self._double_bar: float | None = None
        self.follow_fields()

    @property
    def has_started(self) -> bool:
        return bool(self.time or self._reach)

    def follow_fields(self) -> None:
        """Call this whenever the fields or the channel have changed."""
        fields = self.fields
        self.is_drum = self.channel == DRUM_CHANNEL or bool(
            fields.has_percussion_clef and fields.written_drums
        )
        self._shift = 0 if self.is_drum else sum(fields.shifts.values())
        self.keys[self.time] = fields.key, self._shift
        if fields.time:
            self.meters[self.time] = fields.time

    def play(self, notes: list[tuple[str, str, str, str]], length: str) -> None:
        """Add a chord, a single note or, with no `notes`, a rest. The first note gives the length."""
        factor, left = self._tuplet
        self._tuplet = (factor, max(left - 1, 0))
        unit = (self.fields.unit_quarters or 0.5) * self._next_factor * (factor if left else 1)
        unit *= symbols.length_factor(length)
        tied = {note.natural: note.pitch for note in self._latest if note.starts_tie}
        self._latest, self._next_factor = [], 1.0
        channel = DRUM_CHANNEL if self.is_drum else self.channel
        for sign, name, own_length, tie in notes:
            natural = symbols.natural_pitch(name)
            pitch = natural + self._shift + self._alteration(sign, name[0].upper(), natural)
            if self.is_drum:
                pitch = self._drum_key(sign or "", natural, pitch)
            # An accidental holds through a tie, even into the next bar.
            pitch = pitch if sign else tied.get(natural, pitch)
            if quarters := unit * symbols.length_factor(own_length):
                stops_tie = tied.get(natural) == pitch
                self._latest.append(
                    VoiceNote(self.time, quarters, pitch, natural, channel, stops_tie, bool(tie))
                )
        self.notes += self._latest
        self._latest_quarters = unit * symbols.length_factor(notes[0][2] if notes else "")
        self.time += self._latest_quarters

    def _drum_key(self, sign: str, natural: int, pitch: int) -> int:
        drums = self.fields.written_drums
        plain = {"": "=", "=": ""}.get(sign, sign)
        return drums.get(
            (sign, natural), drums.get((plain, natural), self.fields.drum_keys.get(pitch, pitch))
        )

    def add_chord_symbol(self, chord: Chord) -> None:
        self.chords.append((self.time, sounding_chord(chord, 0, self._shift)))

    def _alteration(self, sign: str, letter: str, natural: int) -> int:
        hold = self.fields.accidentals_hold
        held_for = letter if hold == "pitch" else natural
        if not sign:
            return self._accidentals.get(held_for, self.fields.key.alterations.get(letter, 0))
        if "/" in sign:
            self.warnings.add("microtones")
        if hold != "not":
            self._accidentals[held_for] = symbols.alteration(sign)
        return symbols.alteration(sign)

    def tie(self) -> None:
        for note in self._latest:
            note.starts_tie = True

    def break_rhythm(self, marks: str) -> None:
        """`>` dots the last note and halves the next; `<` does the reverse; more marks go further."""
        short = 0.5 ** len(marks)
        last, self._next_factor = (2 - short, short) if marks[0] == ">" else (short, 2 - short)
        for note in self._latest:
            note.quarters *= last
        is_at_barline = self.time == self.barlines[self._bar]
        if not is_at_barline or (self._bar and self.time - self._latest_quarters >= self.barlines[-2]):
            self.time += self._latest_quarters * (last - 1)
            self._latest_quarters *= last
            if is_at_barline:
                self.barlines[-1] = self._reach = self.time

    def start_tuplet(self, text: str) -> None:
        self._tuplet = symbols.tuplet(text, self.fields.time)

    def overlay(self) -> None:
        """Each `&` goes back by one bar line, for another line of notes."""
        self._reach = max(self._reach, self.time)
        if self.time == self.barlines[self._bar]:
            self._bar = max(self._bar - 1, 0)
        self.time = self.barlines[self._bar]
        self._latest, self._latest_quarters = [], 0.0

    def rest_bars(self, count: int) -> None:
        numerator, denominator = self.fields.time or (4, 4)
        self._latest, self._latest_quarters = [], 0.0
        for _ in range(count):
            self.close_bar()
            self.time += 4 * numerator / denominator

    def wait_until(self, time: float) -> None:
        if time > self.time + EPSILON:
            self.close_bar()
            self.time, self._latest, self._latest_quarters = time, [], 0.0
            self.close_bar()

    def instruct(self, instruction: Instruction) -> None:
        self.instructions.append((self.time, instruction))
        if instruction.order in ("segno", "coda"):
            self.signs.append((self.time, instruction.order))
        elif instruction.order:
            self.signs.append((max(self.time - 10 * EPSILON, self.barlines[self._bar]), instruction.order))

    def barline(self, text: str, ending: str) -> None:
        """`text` is a run of bars and colons. Each colon on a side is one more time through."""
        self.close_bar()
        now = self.time
        if text.strip(":"):
            colons_before, colons_after = len(text) - len(text.lstrip(":")), len(text) - len(text.rstrip(":"))
        else:
            colons_before = colons_after = (len(text) + 1) // 2
        is_double = bool(_DOUBLE_BAR.search(text))
        if colons_before or colons_after or is_double or ending:
            self.close_ending()
        if colons_before and now:
            self.repeat_ends[now] = max(colons_before + 1, self._open_passes)
            # With no start sign, a repeat goes back only as far as the last double bar.
            if not self._open_passes and self._double_bar is not None and self._double_bar < now:
                self.repeat_starts.add(self._double_bar)
            self._open_passes, self._double_bar = 0, None
        elif is_double and not ending:
            self._double_bar = now
        if colons_after:
            self.repeat_starts.add(now)
            self._open_passes = colons_after + 1
        if ending:
            self._open_ending = (now, pass_numbers(ending))

    def close_bar(self) -> None:
        self._accidentals = {}
        if self._bar < len(self.barlines) - 1:
            if self.time > self.barlines[self._bar]:
                self._bar += 1
                self.time = self.barlines[self._bar]
            return
        end = max(self._reach, self.time)
        if end > self.barlines[-1] + EPSILON:
            nearest = round(end * _COMMON_STEPS) / _COMMON_STEPS
            self.barlines.append(nearest if abs(nearest - end) < EPSILON / 10 else end)
            self._bar += 1
            check_limit(self._bar, MAX_BARS, "bars")
        self.time = self._reach = self.barlines[-1]

    def close_ending(self) -> None:
        if self._open_ending and self._open_ending[0] < self.time:
            start, passes = self._open_ending
            self.endings.append((start, self.time, passes))
            self._open_ending = None

    def finish(self) -> None:
        self._bar = len(self.barlines) - 1
        self.close_bar()
        self.close_ending()
