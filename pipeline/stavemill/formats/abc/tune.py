"""Follow the lines of an ABC tune, handing its fields and symbols to its voices."""

import re
from dataclasses import replace
from typing import NamedTuple

from stavemill.formats.abc import symbols
from stavemill.formats.abc.text import music_lines, unescaped, without_prose
from stavemill.formats.abc.voice import LENGTH_PATTERN, NOTE_PATTERN, Voice, VoiceFields
from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import MAX_BARS, check_limit
from stavemill.formats.notation.dynamics import dynamic_named
from stavemill.formats.notation.harmony import UNKNOWN_CHORD
from stavemill.formats.notation.values import first_text
from stavemill.formats.notation.words import NO_INSTRUCTION, instruction_in
from stavemill.formats.notation.written import Swell

MAX_ABC_VOICES = 100
# "A:|" is a note and a repeat sign.
_FIELD = re.compile(r"([wW]|[A-Za-z+](?=:[^|:]|:$)):(.*)")
_COMMENT = re.compile(r"(?<!\\)%.*")
_PASSES = r"\d(?:[,-]\d)*"
# Whatever is not matched changes no note: slurs, spacing and line breaks.
_SYMBOL = re.compile(
    rf"""(?P<note>{NOTE_PATTERN.pattern})
    | \[(?P<field>[A-Za-z]:[^\[\]]*)\]
    | (?P<bar>(?:\[?\|\]?|:)+)(?:\ ?\[?(?P<passes>{_PASSES}))?
    | \[(?P<ending>{_PASSES})
    | \[(?P<chord>[^\[\]|]*)\](?P<chord_length>{LENGTH_PATTERN})
    | [zx](?P<rest>{LENGTH_PATTERN})
    | [ZX](?P<bar_rests>\d{{0,4}})
    | (?P<tuplet>\((?:[2-9]|1\d)(?::\d{{0,2}}){{0,2}})
    | (?P<broken>>{{1,3}}|<{{1,3}})
    | (?P<tie>-) | (?P<overlay>&)
    | "[_^<>@](?P<words>[^"]*)" | "(?P<chord_symbol>[^"]*)"
    | !(?P<decoration>[^!|\ ]*)! | \+(?P<between_pluses>[^+|\ ]*)\+
    | (?P<letter>[H-Wh-w~])
    | \{{[^{{}}|]*\}}""",
    re.VERBOSE,
)
_QUOTED_ENDING = re.compile(rf'\["({_PASSES})\.?"')
_QUOTED = re.compile(r'"([^"]*)"')
_CHORD_TRIMMINGS = re.compile(r'![^!]*!|"[^"]*"')
_OLD_CHORD = re.compile(rf"(?:{NOTE_PATTERN.pattern}){{2,12}}")
_USER_SYMBOL = re.compile(r'([H-Wh-w~]) *= *[!+"]?[_^<>@]?([^!+"]*)')
_LINE_ENDS = {
    **dict.fromkeys(("<(", "crescendo("), ("hairpin", Swell(1))),
    **dict.fromkeys((">(", "diminuendo("), ("hairpin", Swell(-1))),
    **dict.fromkeys(("<)", "crescendo)", ">)", "diminuendo)"), ("hairpin", None)),
    **dict.fromkeys(("ped", "ped("), ("pedal", True)),
    **dict.fromkeys(("ped-up", "ped-end", "ped)"), ("pedal", None)),
}
_VOICE_GROUPING = re.compile(r"(?:score|staves)\b")
_INTEGER = re.compile(r"(?<![\w-])-?\d{1,3}\b")
_VOICE_PROGRAM = re.compile(r"instrument *= *(\d{1,3})")


class ProgramChange(NamedTuple):
    time: float
    program: int
    target: Voice | int | None
    """A voice, a channel, or None for every voice."""


def collect_tune(text: str) -> "Tune":
    tune = Tune()
    for number, line in music_lines(text):
        try:
            tune.read_line(line)
        except (ValueError, ZeroDivisionError, OverflowError):
            detail = f"line {number} is not valid ABC: {line[:60]!r}. Correct that line."
            raise ScoreError("malformed_abc", detail) from None
    if not tune.in_body:
        raise ScoreError("not_a_score", "there is no K: line, so this is not an ABC tune.")
    for voice in tune.voices.values():
        voice.finish()
    return tune


class Tune:
    def __init__(self) -> None:
        self.title: str | None = None
        self.composer: str | None = None
        self.tempo: float | None = None
        self.part_order = ""
        self.labels: dict[str, float] = {}
        """The start of each part whose label stands above all the voices."""
        self.programs: list[ProgramChange] = []
        self.voices: dict[str, Voice] = {}
        self.warnings: set[str] = set()
        self.in_body = False
        self._header = VoiceFields()
        self._after_blank = False
        self._voice: Voice | None = None  # until one is named or music starts, fields are for all voices
        self._is_first_unnamed = False
        self._symbols = {"S": "segno", "O": "coda"}
        self._new_label = ""  # one that no music has followed yet
        self._entry_time = 0.0

    @property
    def voice(self) -> Voice:
        if self._voice is None:
            self._voice = self._first_voice()
        return self._voice

    def _first_voice(self) -> Voice:
        if not self.voices:
            self._voice_named("1")
            self._is_first_unnamed = True
        return next(iter(self.voices.values()))

    def _voice_named(self, name: str) -> Voice:
        if self._is_first_unnamed and not self.voices["1"].has_started:
            self.voices = {name: self.voices["1"]}
        self._is_first_unnamed = False
        if name not in self.voices:
            check_limit(len(self.voices) + 1, MAX_ABC_VOICES, "ABC voices")
            header = self._header
            fields = replace(
                header,
                shifts=header.shifts.copy(),
                drum_keys=header.drum_keys.copy(),
                written_drums=header.written_drums.copy(),
            )
            voice = self.voices[name] = Voice(fields, self.warnings)
            voice.wait_until(self._entry_time)
        return self.voices[name]

    def read_line(self, line: str) -> None:
        if not line:
            self._after_blank = self.in_body
        elif line.startswith("%%"):
            self._read_field("I", _COMMENT.sub("", line[2:]))
        elif field := _FIELD.match(line := _COMMENT.sub("", line)):
            self._read_field(field[1], field[2].strip())
        elif self.in_body and line:
            music = without_prose(line, self._symbols)
            if self._after_blank:
                # A blank line ends the tune and free text may follow, but some files are merely double-spaced.
                if music != line or "|" not in line:
                    return
                self.warnings.add("music_after_blank_line")
            elif music != line:
                self.warnings.add("prose_in_music")
            self._read_music(music)

    def _read_field(self, tag: str, value: str) -> None:
        if tag == "T":
            self.title = self.title or first_text(unescaped(value))
        elif tag == "C":
            self.composer = self.composer or first_text(unescaped(value))
        elif tag == "Q":
            self._read_tempo(value)
        elif tag == "P":
            self._read_part(value)
        elif tag == "U" and (found := _USER_SYMBOL.match(value)):
            self._symbols[found[1]] = found[2]
        elif tag == "V" and value:
            name = value.split()[0]
            self._switch_voice(name, value.removeprefix(name).lstrip())
        elif tag == "I" and value[:4].upper() == "MIDI":
            self._read_midi(value[4:].strip(" =\t"))
        elif tag == "I" and value.lstrip().startswith("percmap"):
            self._map_drum(*symbols.mapped_drum(value.lstrip().removeprefix("percmap")))
        elif tag == "I" and _VOICE_GROUPING.match(value):
            self._gather_voices()
        elif tag in "KLMI":
            self._set_fields(tag, value)

    def _set_fields(self, tag: str, value: str) -> None:
        # In the header, a directive is for the voice declared above it, and any other field is for all.
        # The rule for accidentals is always for all.
        own = self._voice if (self.in_body or tag == "I") and not value.startswith("propagate") else None
        voices = [own] if own else list(self.voices.values())
        for fields in [voice.fields for voice in voices] + ([] if own else [self._header]):
            if tag == "L":
                fields.unit_quarters = symbols.unit_quarters(value)
            elif tag == "M":
                fields.time = symbols.time_signature(value)
            elif tag == "K":
                fields.key = symbols.key_signature(value, fields.key)
                fields.follow_clef(value)
                fields.unit_quarters = fields.unit
            else:
                _follow_directive(value, fields)
        for voice in voices:
            voice.follow_fields()
        if tag == "K" and not self.in_body:
            self.in_body, self._voice = True, None

    def _map_drum(self, note: tuple[str, int], key: int) -> None:
        """A mapping is for the whole tune, but a voice keeps the one that was given under it."""
        self._header.written_drums[note] = key
        for voice in self.voices.values():
            if self._voice in (None, voice) or note not in voice.fields.written_drums:
                voice.fields.written_drums[note] = key
                voice.follow_fields()

    def _read_tempo(self, value: str) -> None:
        if self.in_body and self._voice:
            if tempo := symbols.quarters_per_minute(value, self.voice.fields.unit):
                self.voice.tempos[self.voice.time] = tempo
            self._instruct(" ".join(value.split('"')[1::2]))
        else:
            self.tempo = symbols.quarters_per_minute(value, self._header.unit) or self.tempo

    def _read_part(self, value: str) -> None:
        if not self.in_body:
            self.part_order = value
        elif self.part_order and value:
            self._new_label = value[0]

    def _gather_voices(self) -> float:
        """Let every voice, and any that is yet to enter, rest until the time of the one that is furthest."""
        self._entry_time = max((voice.time for voice in self.voices.values()), default=0.0)
        for voice in self.voices.values():
            voice.wait_until(self._entry_time)
        return self._entry_time

    def _switch_voice(self, name: str, details: str) -> None:
        if self._new_label:
            # A label that stands above the voices is for them all, and those that sat a part out catch up.
            if self._new_label not in self.labels:
                self.labels[self._new_label] = self._gather_voices()
            self._new_label = ""
        voice = self._voice = self._voice_named(name)
        if details:
            modifiers = symbols.modifiers(details)
            voice.name = unescaped(modifiers.get("name") or modifiers.get("nm") or "") or voice.name
            voice.fields.follow_clef(details)
            voice.follow_fields()

    def _read_midi(self, text: str) -> None:
        """The directives of abc2midi, and the standard's `voice`."""
        command, _, rest = " ".join(text.replace("=", " = ", 1).split()).partition(" ")
        numbers = [int(number) for number in _INTEGER.findall(rest)[:2]]
        now = self._voice.time if self._voice else 0.0
        if command == "program" and numbers:
            channel, program = (
                numbers if re.match(r"\d+ \d", rest) and len(numbers) == 2 else (None, numbers[0])
            )
            if 0 <= program < 128:
                own = self._voice and (self._voice.channel or self._voice)
                self.programs.append(ProgramChange(now, program, channel or own))
        elif command == "channel" and numbers and 1 <= numbers[0] <= 16:
            voice = self._voice or self._first_voice()
            voice.channel = numbers[0]
            voice.follow_fields()
        elif command == "voice":
            name = rest.partition(" ")[0]
            is_named = name not in ("", "instrument", "bank", "mute")
            voice = self._voice_named(name) if is_named else self._voice or self._first_voice()
            voice.is_muted = "mute" in rest.split()
            if (found := _VOICE_PROGRAM.search(rest)) and 1 <= int(found[1]) <= 128:
                self.programs.append(ProgramChange(voice.time, int(found[1]) - 1, voice))
        elif command in ("transpose", "rtranspose", "drummap"):
            self._set_fields("I", f"MIDI-{text}")

    def _instruct(self, text: str, is_decoration: bool = False) -> None:
        if is_decoration and text in _LINE_ENDS:
            self.voice.line_ends.append((self.voice.time, *_LINE_ENDS[text]))
        elif is_decoration and text in ("segno", "coda"):
            self.voice.instruct(NO_INSTRUCTION._replace(order=text))
        elif (instruction := instruction_in(text, is_dynamic=is_decoration)) != NO_INSTRUCTION:
            self.voice.instruct(instruction)

    def _read_chord_symbol(self, text: str) -> None:
        chord, is_understood = symbols.chord_symbol(text)
        if not is_understood:
            self.warnings.add(UNKNOWN_CHORD)
        if chord is None:
            self._instruct(text)
        else:
            self.voice.add_chord_symbol(chord)

    def _read_music(self, line: str) -> None:
        for symbol in _SYMBOL.finditer(_QUOTED_ENDING.sub(r"[\1 ", line)):
            kind = symbol.lastgroup
            if kind == "field":
                self._read_field(symbol[kind][0], symbol[kind][2:].strip())
                continue
            voice = self.voice
            if self._new_label:
                voice.labels.setdefault(self._new_label, voice.time)
                self._new_label = ""
            if kind == "note":
                voice.play([symbol.group(2, 3, 4, 5)], "")  # type: ignore[list-item]
            elif kind in ("bar", "passes", "ending"):
                voice.barline(symbol["bar"] or "|", symbol["passes"] or symbol["ending"] or "")
            elif kind == "chord_symbol":
                self._read_chord_symbol(symbol[kind])
            elif kind == "chord_length":
                for text in _QUOTED.findall(symbol["chord"]):
                    self._read_chord_symbol(text)
                if notes := NOTE_PATTERN.findall(_CHORD_TRIMMINGS.sub("", symbol["chord"])):
                    voice.play(notes, symbol[kind])
            elif kind == "rest":
                voice.play([], symbol[kind])
            elif kind == "bar_rests":
                voice.rest_bars(int(symbol[kind] or 1))
                n_bars = sum(len(other.barlines) for other in self.voices.values())
                check_limit(n_bars, 5 * MAX_BARS, "bars in all its voices")
            elif kind == "tuplet":
                voice.start_tuplet(symbol[kind])
            elif kind == "broken":
                voice.break_rhythm(symbol[kind])
            elif kind == "tie":
                voice.tie()
            elif kind == "overlay":
                voice.overlay()
            elif (
                kind == "between_pluses"
                and _OLD_CHORD.fullmatch(symbol[kind])
                and not dynamic_named(symbol[kind])
            ):
                voice.play(NOTE_PATTERN.findall(symbol[kind]), "")
            elif kind == "letter":
                self._instruct(self._symbols.get(symbol[kind], ""), is_decoration=True)
            elif kind:
                self._instruct(symbol[kind], is_decoration=kind != "words")


def _follow_directive(text: str, fields: VoiceFields) -> None:
    name, value, *more = [*re.split(r"\s*=\s*(?=-?\d)|\s+", text.strip()), "", ""]
    if name == "propagate-accidentals" and value in ("not", "octave", "pitch"):
        fields.accidentals_hold = value
    elif name in ("octave", "sound", "shift"):
        fields.shifts |= symbols.shifts(f"{name}={value}")
    elif name in ("MIDI-transpose", "MIDI-rtranspose") and _INTEGER.fullmatch(value.removeprefix("+")):
        fields.shifts["MIDI"] = int(value) + (
            fields.shifts.get("MIDI", 0) if name == "MIDI-rtranspose" else 0
        )
    elif name == "MIDI-drummap" and _INTEGER.fullmatch(more[0]):
        fields.drum_keys |= dict.fromkeys(symbols.pitches_in(value), int(more[0]))
