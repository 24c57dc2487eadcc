"""Collect the written bars of one ABC voice."""

import re
from dataclasses import dataclass, field

from stavemill.formats.abc import symbols
from stavemill.formats.limits import MAX_BARS, check_limit
from stavemill.formats.notation.programs import sound_or_piano
from stavemill.formats.notation.words import pass_numbers
from stavemill.formats.notation.written import (
    EVERY_PASS,
    Ending,
    Sound,
    WrittenPart,
    WrittenScore,
    pack_note,
    place_notes,
)

LENGTH_PATTERN = r"\d{0,3}(?:/\d{1,3}|/{1,6})?"
NOTE_PATTERN = re.compile(rf"(\^\^?|__?|=)?([A-Ga-g][,']{{0,9}})({LENGTH_PATTERN})(-?)")
_DOUBLE_BARS = ("||", "|]", "[|")


@dataclass(slots=True)
class _Note:
    bar: int
    offset: float
    quarters: float
    pitch: int
    natural: int
    stops_tie: bool
    starts_tie: bool


@dataclass
class VoiceFields:
    """What fields set. A voice starts with those of the tune's header."""

    unit_quarters: float | None = None
    time: tuple[int, int] | None = None
    key: dict[str, int] = field(default_factory=dict)
    shifts: dict[str, int] = field(default_factory=dict)
    """Semitones from written to sounding pitch, by what asked for them."""
    program: int | None = None
    is_drum: bool = False


class Voice:
    def __init__(self, score: WrittenScore, settings: VoiceFields) -> None:
        self.score, self.settings = score, settings
        self.name = ""
        self.offset = 0.0
        self.bar_lengths: list[float] = []
        self.endings: list[Ending] = []
        self._notes: list[_Note] = []
        self._reach = 0.0
        self._accidentals: dict[str, int] = {}
        self._latest: list[_Note] = []
        self._latest_quarters = 0.0
        self._next_factor = 1.0
        self._tuplet = (1.0, 0)
        self._open_ending: tuple[int, frozenset[int]] | None = None
        self._in_repeat = False
        self._double_bar: int | None = None

    @property
    def bar(self) -> int:
        return len(self.bar_lengths)

    def play(self, notes: list[tuple[str, str, str, str]], length: str) -> None:
        """Add a chord, a single note or, with no `notes`, a rest. The first note gives the length."""
        factor, left = self._tuplet
        self._tuplet = (factor, max(left - 1, 0))
        unit = (self.settings.unit_quarters or 0.5) * self._next_factor * (factor if left else 1)
        unit *= symbols.length_factor(length)
        tied = {note.natural: note.pitch for note in self._latest if note.starts_tie}
        shift = sum(self.settings.shifts.values())
        self._latest, self._next_factor = [], 1.0
        for sign, name, own_length, tie in notes:
            letter, natural = name[0].upper(), symbols.natural_pitch(name)
            if sign:
                self._accidentals[letter] = symbols.ALTERATIONS[sign]
            pitch = natural + shift + self._accidentals.get(letter, self.settings.key.get(letter, 0))
            # An accidental holds through a tie, even into the next bar.
            pitch = pitch if sign else tied.get(natural, pitch)
            if quarters := unit * symbols.length_factor(own_length):
                stops_tie = tied.get(natural) == pitch
                self._latest.append(
                    _Note(self.bar, self.offset, quarters, pitch, natural, stops_tie, bool(tie))
                )
        self._notes += self._latest
        self._latest_quarters = unit * symbols.length_factor(notes[0][2] if notes else "")
        self.offset += self._latest_quarters

    def tie(self) -> None:
        for note in self._latest:
            note.starts_tie = True

    def break_rhythm(self, marks: str) -> None:
        """`>` dots the last note and halves the next; `<` does the reverse; more marks go further."""
        short = 0.5 ** len(marks)
        last, self._next_factor = (2 - short, short) if marks[0] == ">" else (short, 2 - short)
        for note in self._latest:
            note.quarters *= last
        if self.offset:
            self.offset += self._latest_quarters * (last - 1)
        elif self.bar_lengths:
            self.bar_lengths[-1] += self._latest_quarters * (last - 1)
        self._latest_quarters *= last

    def start_tuplet(self, text: str) -> None:
        self._tuplet = symbols.tuplet(text, self.settings.time)

    def overlay(self) -> None:
        """`&` goes back to the start of the bar for another line of notes."""
        self._reach, self.offset = max(self._reach, self.offset), 0.0

    def rest_bars(self, count: int) -> None:
        numerator, denominator = self.settings.time or (4, 4)
        self._latest = []
        for _ in range(count):
            self._close_bar()
            self.offset = 4 * numerator / denominator

    def barline(self, text: str, ending: str) -> None:
        self._close_bar()
        ends_repeat, starts_repeat = text.startswith(":"), text.endswith(":")
        is_double = any(double in text for double in _DOUBLE_BARS)
        if ends_repeat or starts_repeat or is_double or ending:
            self._close_ending()
        if ends_repeat and self.bar:
            self.score.signs[self.bar - 1].end_repeat = 2
            # With no start sign, a repeat goes back only as far as the last double bar.
            if not self._in_repeat and self._double_bar is not None and self._double_bar < self.bar:
                self.score.signs[self._double_bar].start_repeat = True
            self._in_repeat, self._double_bar = False, None
        elif is_double and not ending:
            self._double_bar = self.bar
        if starts_repeat:
            self.score.signs[self.bar].start_repeat = self._in_repeat = True
        if ending:
            self._open_ending = (self.bar, pass_numbers(ending))

    def finish(self) -> WrittenPart:
        self._close_bar()
        self._close_ending()
        self._trim_last_endings()
        notes, settings = self._notes, self.settings
        packed = [
            pack_note(
                note.quarters,
                note.pitch,
                tie_start=EVERY_PASS if note.starts_tie else 0,
                tie_stop=note.stops_tie,
            )
            for note in notes
        ]
        if settings.is_drum or settings.program is not None:
            sound = Sound(0, True) if settings.is_drum else Sound(settings.program or 0)
        else:
            sound = sound_or_piano(self.score.warnings, self.name)
        placed = place_notes(packed, [note.bar for note in notes], [note.offset for note in notes])
        return WrittenPart(self.name, placed, [sound], self.bar_lengths)

    def _close_bar(self) -> None:
        if length := max(self._reach, self.offset):
            self.bar_lengths.append(length)
            check_limit(self.bar, MAX_BARS, "bars")
        self.offset = self._reach = 0.0
        self._accidentals = {}

    def _close_ending(self) -> None:
        if self._open_ending and self._open_ending[0] < self.bar:
            first, passes = self._open_ending
            self.endings.append(Ending(first, self.bar - 1, passes))
            self._open_ending = None

    def _trim_last_endings(self) -> None:
        """Nothing marks where a last ending stops, so it is no longer than the one before it."""
        firsts = {ending.first for ending in self.endings if 1 not in ending.passes}
        for index, (first, last, passes) in enumerate(self.endings):
            if index and 1 not in passes and last + 1 not in firsts:
                before = self.endings[index - 1]
                if last - first <= before.last - before.first:
                    # Tune books close a last ending with a repeat sign that means nothing.
                    self.score.signs[last].end_repeat = 0
                self.endings[index] = Ending(first, min(last, first + before.last - before.first), passes)
