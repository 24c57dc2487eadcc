"""Collect what a MuseScore staff says besides its notes: signatures, lines, signs and text."""

from dataclasses import dataclass, field

from stavemill.formats.limits import MAX_BARS
from stavemill.formats.musescore.elements import quarters
from stavemill.formats.notation.programs import sound_or_piano
from stavemill.formats.notation.values import sounding_key
from stavemill.formats.notation.words import apply_meaning, meaning_of, pass_numbers
from stavemill.formats.notation.written import (
    EPSILON,
    BarRepeat,
    Change,
    Ending,
    Jump,
    Sound,
    WrittenPart,
    WrittenScore,
)
from stavemill.formats.xml_tree import (
    Node,
    bounded,
    fields_query,
    nodes_query,
    number,
    rich_text_query,
    string_query,
)

MARK_NAMES = (
    "Dynamic", "StaffText", "KeySig", "Tempo", "SystemText", "Marker", "Jump", "startRepeat", "endRepeat",
    "InstrumentChange", "PlayTechAnnotation", "measureRepeatCount", "RepeatMeasure", "MeasureRepeat",
)  # fmt: skip

_OTTAVA_SEMITONES = {"8va": 12, "8vb": -12, "15ma": 24, "15mb": -24, "22ma": 36, "22mb": -36}
_OTTAVA_NUMBERS = {"": "8va", "0": "8va", "1": "15ma", "2": "8vb", "3": "15mb"}  # of version 1
_DYNAMIC_VELOCITIES = {"ppp": 16, "pp": 33, "p": 49, "mp": 64, "mf": 80, "f": 96, "ff": 112, "fff": 126}
_SYMBOLS = {"coda": "𝄌", "segno": "𝄋"}
_SEGNO_LABELS, _CODA_LABELS = ("segno", "varsegno"), ("codab", "varcoda", "codetta")

_own_text = string_query("normalize-space()")
_text = fields_query("text", "count(text/* | html-data)", "text/sym", "channelSwitch/@name", "playTechType")
_rich_text = rich_text_query("text | html-data/html/body")
_dynamic = fields_query("subtype", "velocity")
_tempo = string_query("normalize-space(tempo)")
_key = fields_query("concertKey", "accidental", "subtype", "mode")
_label = string_query("normalize-space(label)")
_jump = fields_query("jumpTo", "playUntil", "continueAt", "playRepeats")
_spanner = fields_query(
    "name(Volta | Ottava)", "*/subtype", "*/endings", "next/location/measures", "next/location/fractions"
)
_line = fields_query("name()", "subtype", "endings", "@id")
_bar_repeat = string_query("normalize-space(subtype)")
_new_instruments = nodes_query("Instrument")
_instrument = fields_query(
    "useDrumset",
    "instrumentId",
    "trackName",
    "longName",
    "transposeDiatonic",
    "transposeChromatic, transposition",
)
_channels = nodes_query("Channel")
_channel = fields_query("@name", "program/@value")


@dataclass
class Instrument:
    sound: Sound = field(default_factory=Sound)
    channels: dict[str, Sound] = field(default_factory=dict)
    """Other ways of playing, such as "pizzicato" or "mute"."""
    interval: tuple[int, int] = (0, 0)
    """Diatonic and chromatic steps from written to sounding pitch."""


def read_instrument(node: Node, part_name: str, warnings: set[str]) -> Instrument:
    is_drum, *names, diatonic, chromatic = _instrument(node)
    if is_drum not in ("", "0"):
        return Instrument(Sound(0, True))
    programs = [(name, round(number(value, "program", -1))) for name, value in map(_channel, _channels(node))]
    channels = {name: Sound(program) for name, program in reversed(programs) if 0 <= program < 128}
    sound = channels.get(programs[0][0]) if programs else None
    interval = bounded(diatonic, "transposition", -127, 127), bounded(chromatic, "transposition", -127, 127)
    return Instrument(sound or sound_or_piano(warnings, *names, part_name), channels, interval)


def unpack_key(text: str) -> int:
    """Version 1 keeps the number of sharps, with its sign, in the lowest four bits."""
    return (int(number(text, "key")) + 8) % 16 - 8


class StaffMarks:
    """Adds the marks of one staff to the score, as its bars are read."""

    def __init__(
        self,
        score: WrittenScore,
        part: WrittenPart,
        staff: int,
        n_staves: int,
        instrument: Instrument,
        is_concert: bool,
    ) -> None:
        self.score, self.part, self.staff, self.instrument = score, part, staff, instrument
        self.is_concert = is_concert
        self.keys: list[Change] = []
        self.n_staves = n_staves
        self._ottavas: list[tuple[int, float, int]] = []
        self._open_lines: dict[str, tuple[str, str, str, int, float]] = {}
        self._place_in_repeat = (-1, 1)

    def collect(self, name: str, node: Node, bar: int, offset: float) -> None:
        match name:
            case "Dynamic":
                kind, stated = _dynamic(node)
                velocity = round(number(stated, "velocity", _DYNAMIC_VELOCITIES.get(kind, 0)))
                if velocity > 0:
                    self.part.dynamics.append(Change(bar, offset, min(velocity, 127)))
            case "StaffText" | "SystemText" | "PlayTechAnnotation":
                self._text(node, bar, offset)
            case "Tempo":
                if (per_minute := round(60 * number(_tempo(node), "tempo"), 2)) > 0:
                    self.score.tempos.append(Change(bar, offset, per_minute))
            case "KeySig":
                self._key(node, bar, offset)
            case "Spanner":
                kind, subtype, endings, n_bars, fraction = _spanner(node)
                end = (
                    bar + bounded(n_bars, "number of bars", -MAX_BARS, MAX_BARS),
                    offset + quarters(fraction),
                )
                self.add_line(kind, subtype, endings, bar, offset, *end)
            case "Volta" | "Ottava":
                kind, subtype, endings, line_id = _line(node)
                self._open_lines[line_id] = kind, subtype, endings, bar, offset
            case "endSpanner":
                if line := self._open_lines.pop(_line(node)[3], None):
                    self.add_line(*line, bar, offset)
            case "InstrumentChange":
                for new in _new_instruments(node):
                    self.instrument = read_instrument(new, "", self.score.warnings)
                    for staff in range(1, self.n_staves + 1):
                        self._change_sound(bar, offset, self.instrument.sound, staff)
            case "measureRepeatCount":
                self._place_in_repeat = bar, bounded(_own_text(node), "number of bars", 0, 64)
            case "RepeatMeasure" | "MeasureRepeat":
                self._bar_repeat(node, bar)
            case _:
                self._sign(name, node, bar)

    def _sign(self, name: str, node: Node, bar: int) -> None:
        signs = self.score.signs[bar]
        if name == "startRepeat":
            signs.start_repeat = True
        elif name == "endRepeat":
            signs.end_repeat = max(round(number(_own_text(node), "number of passes", 2)), 1)
        elif name == "LayoutBreak":
            self.score.signs[bar + 1].starts_movement = True
        elif name == "Marker":
            label = _label(node)
            signs.labels.add(label)
            # The usual labels also serve a jump that is only words, or whose own labels lead nowhere.
            if label in _SEGNO_LABELS or label in _CODA_LABELS:
                apply_meaning(signs, "segno" if label in _SEGNO_LABELS else "coda")
            elif label in ("fine", "coda"):
                apply_meaning(signs, "fine" if label == "fine" else "to_coda")
        elif name == "Jump":
            target, leave, resume, with_repeats = _jump(node)
            signs.jump = Jump(
                segno=None if target == "start" else target,
                until="end" if leave in ("end", "") else "coda" if resume else "fine",
                labels=None if leave in ("end", "") else (leave, resume),
                with_repeats=with_repeats == "1",
            )

    def _text(self, node: Node, bar: int, offset: float) -> None:
        words, n_markups, symbol, channel, technique = _text(node)
        if n_markups != "0":
            words = _rich_text(node) + _SYMBOLS.get(symbol, "")
        if meaning := meaning_of(words):
            apply_meaning(self.score.signs[bar], meaning)
        sound = self.instrument.channels.get(channel or technique) if channel or technique else None
        if sound or technique in ("natural", "open"):
            self._change_sound(bar, offset, sound or self.instrument.sound, self.staff)

    def _change_sound(self, bar: int, offset: float, sound: Sound, staff: int) -> None:
        """The part's first sounds are those that its staves start with."""
        sounds = self.part.sounds
        if sound not in sounds:
            sounds.append(sound)
        self.part.sound_changes.append(Change(bar, offset, sounds.index(sound), staff - 1))

    def _key(self, node: Node, bar: int, offset: float) -> None:
        concert, written, packed, mode = _key(node)
        fifths = bounded(concert or written, "key", -99, 99, unpack_key(packed))
        self.add_key(bar, offset, fifths, mode, is_concert=bool(concert))

    def add_key(self, bar: int, offset: float, fifths: int, mode: str = "", is_concert: bool = False) -> None:
        interval = (0, 0) if is_concert or self.is_concert else self.instrument.interval
        self.keys.append(sounding_key(bar, offset, fifths, mode, *interval))

    def _bar_repeat(self, node: Node, bar: int) -> None:
        """A sign for two or four bars stands in one bar of its group."""
        n_bars = bounded(_bar_repeat(node), "number of repeated bars", 0, 4) or 1
        counted_bar, place = self._place_in_repeat
        first = max(bar - (place - 1 if counted_bar == bar and 0 < place <= n_bars else 0), 0)
        self.part.bar_repeats += [BarRepeat(first + index, n_bars, self.staff) for index in range(n_bars)]

    def add_line(
        self, kind: str, subtype: str, endings: str, bar: int, offset: float, end_bar: int, end_offset: float
    ) -> None:
        if (end_bar, end_offset) <= (bar, offset):
            return
        if kind == "Volta":
            last = end_bar - 1 if end_offset < EPSILON else end_bar
            self.score.endings.append(Ending(bar, last, pass_numbers(endings)))
        elif kind == "Ottava":
            semitones = _OTTAVA_SEMITONES.get(_OTTAVA_NUMBERS.get(subtype, subtype), 0)
            self._ottavas += [(bar, offset, semitones), (end_bar, end_offset, 0)]

    def finish(self) -> None:
        # Ends first, so that a line that starts where another ends is in force.
        for bar, offset, semitones in sorted(self._ottavas, key=lambda change: change[2] != 0):
            self.part.transpositions.append(Change(bar, offset, semitones, self.staff))
        n_bars = len(self.part.bar_lengths)
        self.part.bar_repeats = [repeat for repeat in self.part.bar_repeats if repeat.bar < n_bars]
