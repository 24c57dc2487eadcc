"""Follow the lines of an ABC tune, handing its fields and symbols to its voices."""

import re
from copy import deepcopy

from music21.exceptions21 import Music21Exception

from stavemill.formats.abc import symbols
from stavemill.formats.abc.voice import LENGTH_PATTERN, NOTE_PATTERN, Voice, VoiceFields
from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import MAX_BARS, check_limit
from stavemill.formats.notation.values import first_text
from stavemill.formats.notation.words import apply_meaning, meaning_of
from stavemill.formats.notation.written import Change, WrittenScore

MAX_ABC_VOICES = 100
_FIELD = re.compile(r"([A-Za-z+]):(?![|:])(.*)")
_COMMENT = re.compile(r"(?<!\\)%.*")
_PASSES = r"\d(?:[,-]\d)*"
# Whatever is not matched changes no note: slurs, spacing and one-letter decorations.
_SYMBOL = re.compile(
    rf"""(?P<note>{NOTE_PATTERN.pattern})
    | \[(?P<field>[A-Za-z]:[^\[\]]*)\]
    | (?P<bar>(?:\[?\|\]?|:)+)(?:\ ?\[?(?P<passes>{_PASSES}))?
    | \[(?P<ending>{_PASSES})
    | \[(?P<chord>[^\[\]|]*)\](?P<chord_length>{LENGTH_PATTERN})
    | [zx](?P<rest>{LENGTH_PATTERN})
    | [ZX](?P<bar_rests>\d{{0,4}})
    | (?P<tuplet>\([2-9](?::[1-9]?){{0,2}})
    | (?P<broken>>{{1,3}}|<{{1,3}})
    | (?P<tie>-) | (?P<overlay>&)
    | "[_^<>@]?(?P<words>[^"]*)" | !(?P<decoration>[^!|\ ]*)! | \+(?P<old_decoration>[^+|\ ]*)\+
    | (?P<segno>S) | (?P<coda>O)
    | \{{[^{{}}|]*\}}""",
    re.VERBOSE,
)
_CHORD_TRIMMINGS = re.compile(r'![^!]*!|"[^"]*"')
_SHIFT = re.compile(r"\b(octave|transpose)=([-+]?\d{1,2})|\b(?:treble|alto|tenor|bass)\d?([-+]8)?")
_VOICE_NAME = re.compile(r'\b(?:name|nm)=(?:"([^"]*)"|(\S+))')
_MIDI = re.compile(r"MIDI[ =]+(program|channel|transpose) +(?:\d+ +)?(-?\d{1,3})\b")


def collect_tune(text: str) -> WrittenScore:
    tune = _Tune()
    for number, line in enumerate(text.splitlines(), 1):
        try:
            tune.read_line(line.strip())
        except (Music21Exception, ValueError, ZeroDivisionError, OverflowError):
            detail = f"line {number} is not valid ABC: {line[:60]!r}. Correct that line."
            raise ScoreError("malformed_abc", detail) from None
    return tune.finish()


class _Tune:
    def __init__(self) -> None:
        self.score = WrittenScore()
        self.header = VoiceFields()
        self.in_body = False
        self.after_blank = False
        self.voices: dict[str, Voice] = {}
        self.voice_id: str | None = None

    @property
    def voice(self) -> Voice:
        name = self.voice_id or next(iter(self.voices), "1")
        if name not in self.voices:
            check_limit(len(self.voices) + 1, MAX_ABC_VOICES, "ABC voices")
            self.voices[name] = Voice(self.score, deepcopy(self.header))
        return self.voices[name]

    @property
    def settings(self) -> VoiceFields:
        return self.voice.settings if self.in_body or self.voice_id else self.header

    def read_line(self, line: str) -> None:
        if line.startswith("%%"):
            self._read_directive(line)
        elif field := _FIELD.match(_COMMENT.sub("", line)):
            self._read_field(field[1], field[2].strip())
        elif not line:
            self.after_blank = self.in_body
        # A blank line ends the tune and free text may follow, but some files are merely double-spaced.
        elif self.in_body and (not self.after_blank or "|" in line):
            self._read_music(_COMMENT.sub("", line))

    def finish(self) -> WrittenScore:
        if not self.in_body:
            raise ScoreError("not_a_score", "there is no K: line, so this is not an ABC tune.")
        parts = [voice.finish() for voice in self.voices.values()]
        self.score.parts = [part for part in parts if part.bar_lengths]
        self.score.endings = max((voice.endings for voice in self.voices.values()), key=len, default=[])
        return self.score

    def _change(self, changes: list[Change], value: object) -> None:
        """The first voice speaks for the tune. Of two fields at one place, the later holds."""
        bar, offset = (self.voice.bar, self.voice.offset) if self.in_body else (0, 0.0)
        if not self.in_body or self.voice is next(iter(self.voices.values())):
            if changes and changes[-1][:2] == (bar, offset):
                changes.pop()
            changes.append(Change(bar, offset, value))

    def _read_field(self, tag: str, value: str) -> None:
        score = self.score
        # Voices declared in the header share the header's later fields.
        shared = (
            [self.voice.settings]
            if self.in_body
            else [self.header, *(v.settings for v in self.voices.values())]
        )
        if tag == "T":
            score.title = score.title or first_text(value)
        elif tag == "C":
            score.composer = score.composer or first_text(value)
        elif tag == "L":
            for settings in shared:
                settings.unit_quarters = symbols.unit_quarters(value)
        elif tag == "M":
            for settings in shared:
                settings.time = symbols.time_signature(value)
            if time := shared[0].time:
                self._change(score.meters, time)
        elif tag == "Q" and (tempo := symbols.quarters_per_minute(value)):
            self._change(score.tempos, tempo)
        elif tag == "K":
            self._read_key(value, shared)
        elif tag == "V" and value:
            self.voice_id = value.split()[0]
            _read_shifts(value, self.voice.settings)
            if name := _VOICE_NAME.search(value):
                self.voice.name = name[1] or name[2] or ""
        elif tag == "I":
            self._read_directive(value)
        elif tag == "P" and len(value) > 1 and not self.in_body:
            score.warnings.add("part_order_ignored")

    def _read_key(self, value: str, shared: list[VoiceFields]) -> None:
        key = symbols.key_signature(value)
        if key:
            self._change(self.score.keys, (key.fifths, key.mode))
        for settings in shared:
            _read_shifts(value, settings)
            settings.key = key.alterations if key else settings.key
            if settings.unit_quarters is None:
                is_short = settings.time is not None and settings.time[0] / settings.time[1] < 0.75
                settings.unit_quarters = 0.25 if is_short else 0.5
        if not self.in_body:
            self.in_body, self.voice_id = True, None

    def _read_directive(self, text: str) -> None:
        if found := _MIDI.search(text):
            kind, number, settings = found[1], int(found[2]), self.settings
            if kind == "program" and 0 <= number < 128:
                settings.program = number
                # Before any voice is named, a program is for all of them.
                self.header.program = self.header.program if self.voice_id else number
            elif kind == "channel":
                settings.is_drum = number == 10
            elif kind == "transpose":
                settings.shifts["MIDI"] = number

    def _read_music(self, line: str) -> None:
        voice = self.voice
        for symbol in _SYMBOL.finditer(line):
            kind = symbol.lastgroup
            if kind == "note":
                voice.play([symbol.group(2, 3, 4, 5)], "")  # type: ignore[list-item]
            elif kind in ("bar", "passes", "ending"):
                voice.barline(symbol["bar"] or "|", symbol["passes"] or symbol["ending"] or "")
            elif kind == "chord_length":
                if notes := NOTE_PATTERN.findall(_CHORD_TRIMMINGS.sub("", symbol["chord"])):
                    voice.play(notes, symbol[kind])
            elif kind == "rest":
                voice.play([], symbol[kind])
            elif kind == "bar_rests":
                voice.rest_bars(int(symbol[kind] or 1))
                check_limit(sum(v.bar for v in self.voices.values()), 5 * MAX_BARS, "bars in all its voices")
            elif kind == "tuplet":
                voice.start_tuplet(symbol[kind])
            elif kind == "broken":
                voice.break_rhythm(symbol[kind])
            elif kind == "tie":
                voice.tie()
            elif kind == "overlay":
                voice.overlay()
            elif kind == "field":
                self._read_field(symbol[kind][0], symbol[kind][2:].strip())
                voice = self.voice
            elif kind and (meaning := meaning_of(kind if kind in ("segno", "coda") else symbol[kind])):
                apply_meaning(self.score.signs[voice.bar], meaning)


def _read_shifts(value: str, settings: VoiceFields) -> None:
    for name, amount, clef_octave in _SHIFT.findall(_VOICE_NAME.sub("", value)):
        if name:
            settings.shifts[name] = int(amount) * (12 if name == "octave" else 1)
        else:
            settings.shifts["clef"] = 12 * int(clef_octave or 0) // 8
