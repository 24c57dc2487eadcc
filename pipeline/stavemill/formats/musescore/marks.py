"""Collect what a MuseScore staff says besides its notes: signatures, lines, signs and text."""

import re
from collections.abc import Callable

from stavemill.formats.limits import MAX_BARS
from stavemill.formats.musescore.elements import quarters
from stavemill.formats.musescore.harmony import HARMONIES, harmony_key
from stavemill.formats.musescore.instruments import (
    Instrument,
    chords_under_capos,
    keys_under_capos,
    read_capo,
    read_instrument,
    text_capo,
)
from stavemill.formats.notation.harmony import UNKNOWN_CHORD, sounding_chord
from stavemill.formats.notation.programs import played_with
from stavemill.formats.notation.values import sounding_key
from stavemill.formats.notation.words import (
    add_expression,
    apply_meaning,
    instruction_in,
    marked_dynamic,
    pass_numbers,
)
from stavemill.formats.notation.written import (
    A_TEMPO,
    EPSILON,
    TEMPO_PRIMO,
    BarRepeat,
    Change,
    Ending,
    Jump,
    Line,
    Ramp,
    Sound,
    Swell,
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
    "Expression", "Capo", "Harmony", "FretDiagram",
)  # fmt: skip
LINE_NAMES = ("Volta", "Ottava", "HairPin", "Pedal", "GradualTempoChange", "TextLine")

_OTTAVA_SEMITONES = {"8va": 12, "8vb": -12, "15ma": 24, "15mb": -24, "22ma": 36, "22mb": -36}
_OTTAVA_NUMBERS = {"": "8va", "0": "8va", "1": "15ma", "2": "8vb", "3": "15mb"}  # of version 1
_CRESCENDOS = ("", "0", "2")  # a hairpin or a "cresc." line
_TEMPO_FACTORS = {
    "accelerando": 1.33, "precipitando": 1.15, "stringendo": 1.5, "sostenuto": 0.95, "calando": 0.5,
    "morendo": 0.5, "smorzando": 0.5,
}  # fmt: skip
_RITARDANDO_FACTOR = 0.75
_TEMPO_RETURNS = {"aTempo": A_TEMPO, "tempoPrimo": TEMPO_PRIMO}
_SYMBOLS = {"coda": "𝄌", "segno": "𝄋"}
_DYNAMIC_LETTERS = {
    "dynamicPiano": "p", "dynamicMezzo": "m", "dynamicForte": "f", "dynamicRinforzando": "r",
    "dynamicSforzando": "s", "dynamicZ": "z",
}  # fmt: skip
_MARKUP = re.compile(r"<[^<>]*>")
_SEGNO_LABELS, _CODA_LABELS = ("segno", "varsegno"), ("codab", "varcoda", "codetta")

_own_text = string_query("normalize-space()")
_text = fields_query(
    "text", "count(text/* | html-data)", "text/sym", "channelSwitch/@name", "playTechType", "capo/@fretId"
)
_rich_text = rich_text_query("text | html-data/html/body")
_symbols = nodes_query("text//sym")
_dynamic = fields_query("subtype", "velocity", "play", "name(text)")
_tempo = fields_query("tempo", "type")
_key = fields_query("concertKey", "accidental", "subtype", "mode", "isCourtesy")
_label = string_query("normalize-space(label)")
_jump = fields_query("jumpTo", "playUntil", "continueAt", "playRepeats")
_spanner = fields_query(
    "name(*)",
    "*/subtype, */tempoChangeType",
    "*/endings",
    "*/veloChange, */tempoChangeFactor",
    "*/beginText",
    "*/play",
    "next/location/measures",
    "next/location/fractions",
)
old_line = fields_query("name()", "subtype", "endings", "veloChange", "beginText/text", "play")
_id = string_query("@id")
_bar_repeat = string_query("normalize-space(subtype)")
_new_instruments = nodes_query("Instrument")
_harmonies = nodes_query("Harmony")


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
        has_lyrics: Callable[[], bool],
    ) -> None:
        self.score, self.part, self.staff, self.instrument = score, part, staff, instrument
        self.is_concert, self.has_lyrics = is_concert, has_lyrics
        self.capos: list[Change] = []
        self.keys: list[Change] = []
        self.chords: list[Change] = []
        self.unsigned_key = self.key_at(0, 0.0, 0)
        """No signature is saved for no sharps or flats, in the instrument that the staff starts with."""
        self.n_staves = n_staves
        self._ottavas: list[tuple[int, float, int]] = []
        self._open_lines: dict[str, tuple[list[str], int, float]] = {}
        self._place_in_repeat = (-1, 1)

    def collect(self, name: str, node: Node, bar: int, offset: float) -> None:
        match name:
            case "Harmony":
                self._harmony(node, bar, offset)
            case "FretDiagram":
                for harmony in _harmonies(node):
                    self._harmony(harmony, bar, offset)
            case "Dynamic":
                self._dynamic(node, bar, offset)
            case "StaffText" | "SystemText" | "PlayTechAnnotation" | "Expression":
                self._text(node, bar, offset)
            case "Tempo":
                self._tempo(node, bar, offset)
            case "Capo":
                self.capos.append(Change(bar, offset, read_capo(node)))
            case "KeySig":
                self._key(node, bar, offset)
            case "Spanner":
                *fields, n_bars, fraction = _spanner(node)
                end = (
                    bar + bounded(n_bars, "number of bars", -MAX_BARS, MAX_BARS),
                    offset + quarters(fraction),
                )
                self.add_line(fields, bar, offset, *end)
            case _ if name in LINE_NAMES:
                self._open_lines[_id(node)] = old_line(node), bar, offset
            case "endSpanner":
                if line := self._open_lines.pop(_id(node), None):
                    self.add_line(*line, bar, offset)
            case "InstrumentChange":
                for new in _new_instruments(node):
                    self.instrument = read_instrument(new, "", self.has_lyrics, self.score.warnings)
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

    def _harmony(self, node: Node, bar: int, offset: float) -> None:
        """Unlike notes, chord symbols are saved as they are shown."""
        chord, is_understood = HARMONIES[harmony_key(node)]
        if not is_understood:
            self.score.warnings.add(UNKNOWN_CHORD)
        if chord is not None:
            chord = chord if self.is_concert else sounding_chord(chord, *self.instrument.interval)
            self.chords.append(Change(bar, offset, chord))

    def _dynamic(self, node: Node, bar: int, offset: float) -> None:
        name, stated, is_played, has_text = _dynamic(node)
        if is_played == "0":
            return
        words = ""
        if has_text:
            letters = "".join(_DYNAMIC_LETTERS.get(_own_text(symbol), "") for symbol in _symbols(node))
            words = f"{letters} {_rich_text(node)}"
        velocity = max(0, min(round(number(stated, "velocity")), 127))
        instruction = marked_dynamic(name.replace("other-dynamics", ""), words, velocity)
        self._instruct(Line(bar, offset, None, instruction))

    def _tempo(self, node: Node, bar: int, offset: float) -> None:
        per_second, kind = _tempo(node)
        if kind in _TEMPO_RETURNS:
            self.score.tempo_returns.append(Change(bar, offset, _TEMPO_RETURNS[kind]))
        elif (per_minute := round(60 * number(per_second, "tempo"), 2)) > 0:
            self.score.tempos.append(Change(bar, offset, per_minute))
            if ramp := instruction_in(_rich_text(node)).ramp:
                self.score.ramps.append(Line(bar, offset, None, ramp))

    def _instruct(self, line: Line, channel: str = "") -> None:
        """A channel that the file switches to counts before a way of playing that it only prints."""
        technique = line.value.technique
        if channel or technique:
            instrument = self.instrument
            sound = instrument.sound_for(channel) if channel else None
            if technique and not sound and played_with(instrument.sound, technique):
                sound = instrument.sound_for(technique)
            if sound:
                self._change_sound(line.bar, line.offset, sound, self.staff)
            line = line._replace(value=line.value._replace(technique=None))
        add_expression(self.score, self.part, *line)

    def _text(self, node: Node, bar: int, offset: float) -> None:
        words, n_markups, symbol, channel, technique, fret_id = _text(node)
        if n_markups != "0":
            words = _rich_text(node) + _SYMBOLS.get(symbol, "")
        instruction = instruction_in(words)
        if instruction.order:
            apply_meaning(self.score.signs[bar], instruction.order)
        self._instruct(Line(bar, offset, None, instruction), channel or technique)
        if capo := text_capo(fret_id):
            self.capos.append(Change(bar, offset, capo))

    def _change_sound(self, bar: int, offset: float, sound: Sound, staff: int) -> None:
        """The part's first sounds are those that its staves start with."""
        self.part.sound_changes.append(Change(bar, offset, self.part.sound_index(sound), staff - 1))

    def _key(self, node: Node, bar: int, offset: float) -> None:
        concert, written, packed, mode, is_courtesy = _key(node)
        if is_courtesy == "1":
            return
        fifths = bounded(concert or written, "key", -99, 99, unpack_key(packed))
        self.keys.append(self.key_at(bar, offset, fifths, mode, is_concert=bool(concert)))

    def key_at(
        self, bar: int, offset: float, fifths: int, mode: str = "", is_concert: bool = False
    ) -> Change:
        interval = (0, 0) if is_concert or self.is_concert else self.instrument.interval
        return sounding_key(bar, offset, fifths, mode, *interval)

    def _bar_repeat(self, node: Node, bar: int) -> None:
        """A sign for two or four bars stands in one bar of its group."""
        n_bars = bounded(_bar_repeat(node), "number of repeated bars", 0, 4) or 1
        counted_bar, place = self._place_in_repeat
        first = max(bar - (place - 1 if counted_bar == bar and 0 < place <= n_bars else 0), 0)
        self.part.bar_repeats += [BarRepeat(first + index, n_bars, self.staff) for index in range(n_bars)]

    def add_line(self, fields: list[str], bar: int, offset: float, end_bar: int, end_offset: float) -> None:
        """`fields` are those that `old_line` gives."""
        kind, subtype, endings, amount, words, is_played = fields
        end = end_bar, end_offset
        if end <= (bar, offset) or (is_played == "0" and kind != "Volta"):
            return
        if kind == "Volta":
            last = end_bar - 1 if end_offset < EPSILON else end_bar
            self.score.endings.append(Ending(bar, last, pass_numbers(endings)))
        elif kind == "Ottava":
            semitones = _OTTAVA_SEMITONES.get(_OTTAVA_NUMBERS.get(subtype, subtype), 0)
            self._ottavas += [(bar, offset, semitones), (end_bar, end_offset, 0)]
        elif kind == "HairPin":
            swell = Swell(
                1 if subtype in _CRESCENDOS else -1, abs(round(number(amount, "change of velocity")))
            )
            self.part.hairpins.append(Line(bar, offset, end, swell))
        elif kind == "Pedal" and "sost" not in words.lower():
            self.part.pedals.append(Line(bar, offset, end))
        elif kind == "GradualTempoChange":
            factor = number(amount, "change of tempo", _TEMPO_FACTORS.get(subtype, _RITARDANDO_FACTOR))
            self.score.ramps.append(Line(bar, offset, end, Ramp(max(0.1, min(factor, 10)), is_stated=True)))
        elif kind == "TextLine":
            self._instruct(Line(bar, offset, end, instruction_in(_MARKUP.sub(" ", words))))

    def finish(self) -> None:
        # Ends first, so that a line that starts where another ends is in force.
        for bar, offset, semitones in sorted(self._ottavas, key=lambda change: change[2] != 0):
            self.part.transpositions.append(Change(bar, offset, semitones, self.staff))
        if self.capos:
            self.keys = keys_under_capos(self.keys, self.capos)
            self.chords = chords_under_capos(self.chords, self.capos)
        self.part.chords += self.chords
        n_bars = len(self.part.bar_lengths)
        self.part.bar_repeats = [repeat for repeat in self.part.bar_repeats if repeat.bar < n_bars]
