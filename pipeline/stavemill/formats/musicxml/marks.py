"""Collect what a MusicXML part says besides its notes: attributes, directions, chord symbols and bar lines."""

from collections import defaultdict
from fractions import Fraction
from functools import lru_cache
from math import lcm

from stavemill.formats.limits import MAX_BARS, MAX_STAVES
from stavemill.formats.musicxml.directions import DIRECTIONS, direction_key, loose_number, velocity_of
from stavemill.formats.musicxml.harmony import read_harmony
from stavemill.formats.musicxml.sounds import program_changes
from stavemill.formats.notation.harmony import UNKNOWN_CHORD, sounding_chord
from stavemill.formats.notation.places import LineEnd, pair_lines
from stavemill.formats.notation.values import sounding_key
from stavemill.formats.notation.words import NO_INSTRUCTION, add_expression, apply_meaning, pass_numbers
from stavemill.formats.notation.written import (
    ALL_STAVES,
    EPSILON,
    BarRepeat,
    Change,
    Dynamic,
    Ending,
    Jump,
    WrittenPart,
    WrittenScore,
)
from stavemill.formats.xml_tree import (
    Node,
    bad_value,
    bounded,
    fields_query,
    nodes_query,
    number,
    split_fields,
    string_query,
)

_UNPLAYED_STAVES = ("alternate", "ossia", "editorial", "cue")
_attributes_key = string_query(
    "divisions",
    "key/fifths",
    "key/mode",
    "name(time/beats[2])",
    "time/beats",
    "time/beat-type",
    "name(transpose), name(staff-details), name(measure-style), name(clef[sign='TAB'])",
)
_time_fields = nodes_query("time[1]/*[self::beats or self::beat-type]")
_text = string_query(".")
_transposes = nodes_query("transpose")
_transpose = fields_query("@number", "name(double), double/@above", "diatonic", "chromatic", "octave-change")
_tablature_clefs = nodes_query("clef[sign='TAB']")
_typed_staves = nodes_query("staff-details[staff-type]")
_staff_type = fields_query("@number", "staff-type")
_staff_number = string_query("@number")
_bar_repeats = nodes_query("measure-style/measure-repeat")
_bar_repeat = fields_query("../@number", "@type", ".")
_sounds = nodes_query("sound")
_sound = fields_query(
    "@tempo",
    "@dynamics",
    "@segno",
    "@coda",
    "@tocoda",
    "@fine",
    "@dacapo",
    "@dalsegno",
    "@forward-repeat",
    "@time-only",
)
_way_of_playing = fields_query("@pizzicato", "play/mute", "@damper-pedal", "offset")
_barline = fields_query(
    "@location",
    "repeat/@direction",
    "repeat/@times",
    "repeat/@after-jump",
    "ending/@type",
    "ending/@number",
    "ending",
    "@segno",
    "@coda",
    "name(segno)",
    "name(coda)",
)


class PartMarks:
    """Adds the marks of one part to the score, as its bars are read."""

    def __init__(self, score: WrittenScore, part: WrittenPart) -> None:
        self.score, self.part = score, part
        self.divisions = 0.0
        self.keys: list[Change] = []
        self.interval = (0, 0)  # diatonic and chromatic steps from written to sounding pitch
        self.doublings: list[Change] = []
        self.endings: list[Ending] = []
        self.program_changes: list[Change] = []
        self.unplayed_staves: list[Change] = []  # whether the staff in its scope is left out from there on
        self._line_ends: defaultdict[str, list[LineEnd]] = defaultdict(list)
        self._plain_attributes = ""
        self._ending_is_open = False
        self._open_bar_repeats: dict[int, BarRepeat] = {}
        self._landings: list[tuple[int, float, str, str]] = []

    def attributes(self, node: Node, bar: int, offset: float) -> None:
        key = _attributes_key(node)
        if key == self._plain_attributes:  # some exporters restate them in every bar
            return
        divisions, fifths, mode, is_composite, beats, beat_type, rare = split_fields(key, 7)
        self._plain_attributes = key if not (rare or is_composite) else ""
        if divisions:
            self.divisions = number(divisions, "number of divisions")
            if self.divisions < 1e-3:
                raise bad_value(divisions, "number of divisions")
        if beats:
            fields = tuple(map(_text, _time_fields(node)[:16])) if is_composite else (beats, beat_type)
            if meter := _meter(fields):
                self.score.meters.append(Change(bar, 0.0, meter))
        if rare:
            self._staff_attributes(node, bar, offset)
        if fifths:
            self.keys.append(sounding_key(bar, offset, bounded(fifths, "key", -99, 99), mode, *self.interval))

    def _staff_attributes(self, node: Node, bar: int, offset: float) -> None:
        for staff_text, double, *steps in map(_transpose, _transposes(node)):
            diatonic, chromatic, octaves = (bounded(text, "transposition", -127, 127) for text in steps)
            self.interval = diatonic, chromatic
            self.doublings.append(Change(bar, offset, 12 if double == "doubleyes" else -12 if double else 0))
            self.part.transpositions.append(Change(bar, offset, chromatic + 12 * octaves, _staff(staff_text)))
        self.part.tablature_staves.update(_staff(_staff_number(clef)) or 1 for clef in _tablature_clefs(node))
        for staff_text, kind in map(_staff_type, _typed_staves(node)):
            self.unplayed_staves.append(Change(bar, 0.0, kind in _UNPLAYED_STAVES, _staff(staff_text) or 1))
        for staff_text, kind, distance in map(_bar_repeat, _bar_repeats(node)):
            staff = _staff(staff_text)
            for stopped in list(self._open_bar_repeats) if staff == ALL_STAVES else [staff]:
                self._stop_bar_repeat(stopped, bar)
            if kind == "start":
                n_bars = bounded(distance, "number of repeated bars", 0, MAX_BARS) or 1
                self._open_bar_repeats[staff] = BarRepeat(bar, n_bars, staff)

    def _stop_bar_repeat(self, staff: int, stop: int) -> None:
        if sign := self._open_bar_repeats.pop(staff, None):
            self.part.bar_repeats += [BarRepeat(bar, sign.distance, staff) for bar in range(sign.bar, stop)]

    def direction(self, node: Node, bar: int, offset: float) -> None:
        direction = DIRECTIONS[direction_key(node)]
        if direction is None:
            return
        instruction, tempo, line_ends, says_more, heard_delay, drawn_delay = direction
        heard = drawn = offset
        if drawn_delay:
            heard += heard_delay / (self.divisions or 1)
            drawn += drawn_delay / (self.divisions or 1)
        if tempo:
            self.score.tempos.append(Change(bar, heard, tempo))
        is_dashed = False
        for kind, line_number, value in line_ends:
            # A hairpin is where it is drawn. For other marks, an offset may only nudge the print.
            self._line_ends[kind].append((bar, drawn if kind == "wedge" else heard, value, line_number))
            is_dashed |= value is instruction
        is_marked = says_more and self.sound(_sounds(node)[0], bar, heard, in_direction=True)
        if instruction is NO_INSTRUCTION:
            return
        if not is_dashed:
            add_expression(self.score, self.part, bar, heard, None, instruction)
        if instruction.order in ("segno", "coda"):
            if not is_marked:
                self._landings.append((bar, offset, str(instruction.order), ""))
        elif instruction.order:
            apply_meaning(self.score.signs[bar], instruction.order)

    def harmony(self, node: Node, bar: int, offset: float) -> None:
        chord, is_understood, delay = read_harmony(node)
        if not is_understood:
            self.score.warnings.add(UNKNOWN_CHORD)
        if chord is None:
            return
        if delay:
            offset += delay / (self.divisions or 1)
            if abs(12 * offset - round(12 * offset)) > EPSILON:  # it also nudges the print
                offset = round(2 * offset) / 2
        if self.interval[1]:
            chord = sounding_chord(chord, *self.interval)
        self.part.chords.append(Change(bar, offset, chord))

    def sound(self, node: Node, bar: int, offset: float, in_direction: bool = False) -> bool:
        """Collect a <sound>, and tell whether it marks a segno, a coda or the way to one."""
        tempo, dynamics, segno, coda, to_coda, fine, da_capo, dal_segno, start_repeat, times = _sound(node)
        pizzicato, mute, damper, delay = _way_of_playing(node)
        offset += number(delay, "offset") / (self.divisions or 1)
        if not in_direction:  # which has taken both, along with its printed marks
            if per_minute := loose_number(tempo):
                self.score.tempos.append(Change(bar, offset, per_minute))
            if velocity := velocity_of(dynamics):
                self.part.dynamics.append(Change(bar, offset, Dynamic(velocity, velocity)))
        if pizzicato:
            self.part.techniques.append(Change(bar, offset, "pizzicato" if pizzicato == "yes" else "arco"))
        if mute:
            self.part.techniques.append(Change(bar, offset, "open" if mute == "off" else "mute"))
        if damper:
            # A number is a percentage, and a MIDI pedal is down from half way.
            is_down = damper == "yes" or loose_number(damper) >= 50
            self._line_ends["damper"].append((bar, offset, True if is_down else None, 1))
        if changes := program_changes(node):
            self.program_changes.append(Change(bar, offset, changes))
        self._landings += [(bar, offset, *sign) for sign in (("segno", segno), ("coda", coda)) if sign[1]]
        signs = self.score.signs[bar]
        signs.start_repeat |= start_repeat == "yes"
        signs.fine |= fine not in ("", "no")
        if to_coda:
            signs.to_coda, signs.to_coda_visits = to_coda, pass_numbers(times)
        if dal_segno or da_capo == "yes":
            words = signs.jump or Jump()
            signs.jump = words._replace(segno=dal_segno or None, visits=pass_numbers(times), from_words=False)
        return bool(segno or coda or to_coda or dal_segno)

    def barline(self, node: Node, bar: int, offset: float) -> None:
        side, repeat, times, after_jump, ending, numbers, printed, segno, coda, segno_sign, coda_sign = (
            _barline(node)
        )
        # A bar line on the left also ends the bar before, and one on the right starts the bar after.
        ends = bar - 1 if side == "left" else bar
        starts = bar + 1 if side == "right" or (not side and offset > 0) else bar
        if repeat == "forward":
            self.score.signs[starts].start_repeat = True
        elif repeat == "backward":
            signs = self.score.signs[ends]
            signs.end_repeat = max(signs.end_repeat, round(number(times, "number of passes", 2)), 1)
            signs.repeat_after_jump |= after_jump == "yes"
        if segno or segno_sign:
            self.score.signs[starts].segnos.add(segno)
        if coda or coda_sign:
            self.score.signs[starts].codas.add(coda)
        if ending == "start":
            self.endings.append(Ending(bar, bar, pass_numbers(numbers) or pass_numbers(printed)))
            self._ending_is_open = True
        elif ending and self._ending_is_open:
            self.endings[-1] = self.endings[-1]._replace(last=ends)
            self._ending_is_open = False

    def finish(self) -> None:
        lengths = self.part.bar_lengths
        for staff in list(self._open_bar_repeats):
            self._stop_bar_repeat(staff, len(lengths))
        for kind, ends in self._line_ends.items():
            lines = pair_lines(ends)
            if kind == "wedge":
                self.part.hairpins += lines
            elif kind == "dashes":
                for line in lines:
                    add_expression(self.score, self.part, *line)
            elif kind == "damper" or "damper" not in self._line_ends:  # what is played before what is printed
                self.part.pedals += [line for line in lines if line.value]
        for bar, offset, kind, label in self._landings:
            # A sign after the last note of a bar stands over the next bar line.
            signs = self.score.signs[bar + 1 if offset > 0 and offset >= lengths[bar] else bar]
            (signs.segnos if kind == "segno" else signs.codas).add(label)


def _staff(text: str) -> int:
    return bounded(text.strip(), "staff number", 0, MAX_STAVES)


@lru_cache(maxsize=64)
def _meter(fields: tuple[str, ...]) -> tuple[int, int] | None:
    """One fraction for beats and beat types such as ("3+2", "8", "1", "4")."""
    pairs = [
        (sum(map(loose_number, beats.split("+"))), round(loose_number(beat_type)))
        for beats, beat_type in zip(fields[::2], fields[1::2], strict=False)
    ]
    if not pairs or not all(beats and beat_type for beats, beat_type in pairs):
        return None
    denominator = lcm(*(beat_type for _, beat_type in pairs))
    beats = Fraction(sum(beats * denominator / beat_type for beats, beat_type in pairs)).limit_denominator(4)
    meter = beats.numerator, denominator * beats.denominator
    return meter if min(meter) > 0 and max(meter) <= 1024 else None
