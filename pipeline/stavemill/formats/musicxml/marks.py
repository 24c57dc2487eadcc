"""Collect what a MusicXML part says besides its notes: attributes, directions and bar lines."""

import re
from fractions import Fraction
from functools import lru_cache
from math import lcm

from stavemill.formats.limits import MAX_BARS, MAX_STAVES
from stavemill.formats.musicxml.sounds import program_changes
from stavemill.formats.notation.values import note_value, sounding_key
from stavemill.formats.notation.words import apply_meaning, meaning_of, pass_numbers
from stavemill.formats.notation.written import (
    ALL_STAVES,
    BarRepeat,
    Change,
    Ending,
    Jump,
    WrittenPart,
    WrittenScore,
)
from stavemill.formats.xml_tree import (
    Memo,
    Node,
    bad_value,
    bounded,
    fields_query,
    nodes_query,
    number,
    split_fields,
    string_query,
)

_FORTE_VELOCITY = 90
_NUMBER = re.compile(r"\d{1,6}(?:\.\d+)?")
_attributes_key = string_query(
    "divisions",
    "key/fifths",
    "key/mode",
    "count(time/beats)",
    "time/beats",
    "time/beat-type",
    "count(transpose | staff-details | measure-style | clef[sign='TAB'])",
)
_time_fields = nodes_query("time[1]/*[self::beats or self::beat-type]")
_text = string_query(".")
_transposes = nodes_query("transpose")
_transpose = fields_query("@number", "name(double), double/@above", "diatonic", "chromatic", "octave-change")
_tablature_clefs = nodes_query("clef[sign='TAB']")
_alternate_staves = nodes_query("staff-details[staff-type='alternate']")
_staff_number = string_query("@number")
_bar_repeats = nodes_query("measure-style/measure-repeat")
_bar_repeat = fields_query("../@number", "@type", ".")
_direction_key = string_query(
    "concat(direction-type/words, ' ', (direction-type/words)[2], direction-type/rehearsal)",
    "concat(name(direction-type/segno), name(direction-type/coda))",
    "sound/@tempo",
    "sound/@dynamics",
    "count(sound/@*) + count(sound/*) - count(sound/@tempo) - count(sound/@dynamics)",
    "direction-type/metronome/beat-unit",
    "count(direction-type/metronome/beat-unit-dot)",
    "direction-type/metronome/per-minute",
    "offset[@sound='yes']",
)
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
    "count(segno)",
    "count(coda)",
)


def _loose_number(text: str) -> float:
    """The first number in free text such as "c. 60", or 0."""
    match = _NUMBER.search(text)
    return float(match[0]) if match and not text.startswith("-") else 0.0


def velocity_of(percent: str) -> int:
    return min(127, round(_loose_number(percent) * _FORTE_VELOCITY / 100))


def _decode_direction(key: str) -> tuple[Jump | str | None, float, int, bool, float] | None:
    """What it means for the order of play, its tempo, its velocity, and whether its <sound> says more,
    and how many divisions later it sounds."""
    words, sign, tempo, dynamics, n_other, unit, dots, per_minute, delay = split_fields(key, 9)
    meaning = meaning_of(words) or ("segno" if "segno" in sign else sign or None)
    if sign == "coda" and words.lower() in ("to", "al"):
        meaning = "to_coda"
    printed_tempo = _loose_number(per_minute) * note_value(unit, int(_loose_number(dots)))
    direction = meaning, _loose_number(tempo) or printed_tempo, velocity_of(dynamics), n_other != "0"
    return (*direction, number(delay, "offset")) if any(direction) else None


_DIRECTIONS = Memo(_decode_direction)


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
        self.alternate_staves: set[int] = set()
        self._plain_attributes = ""
        self._ending_is_open = False
        self._open_bar_repeats: dict[int, BarRepeat] = {}
        self._landings: list[tuple[int, float, str, str]] = []

    def attributes(self, node: Node, bar: int, offset: float) -> None:
        key = _attributes_key(node)
        if key == self._plain_attributes:  # some exporters restate them in every bar
            return
        divisions, fifths, mode, n_meters, beats, beat_type, n_rare = split_fields(key, 7)
        self._plain_attributes = key if n_rare == "0" and n_meters in ("0", "1") else ""
        if divisions:
            self.divisions = number(divisions, "number of divisions")
            if self.divisions < 1e-3:
                raise bad_value(divisions, "number of divisions")
        if n_meters != "0":
            fields = (beats, beat_type) if n_meters == "1" else tuple(map(_text, _time_fields(node)[:16]))
            if meter := _meter(fields):
                self.score.meters.append(Change(bar, 0.0, meter))
        if n_rare != "0":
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
        self.alternate_staves.update(_staff(_staff_number(staff)) or 1 for staff in _alternate_staves(node))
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
        direction = _DIRECTIONS[_direction_key(node)]
        if direction is None:
            return
        meaning, tempo, velocity, says_more, delay = direction
        self._tempo_and_velocity(bar, offset + delay / (self.divisions or 1), tempo, velocity)
        is_marked = says_more and self.sound(_sounds(node)[0], bar, offset)
        if meaning in ("segno", "coda"):
            if not is_marked:
                self._landings.append((bar, offset, str(meaning), ""))
        elif meaning:
            apply_meaning(self.score.signs[bar], meaning)

    def _tempo_and_velocity(self, bar: int, offset: float, tempo: float, velocity: int) -> None:
        if tempo:
            self.score.tempos.append(Change(bar, offset, tempo))
        if velocity:
            self.part.dynamics.append(Change(bar, offset, velocity))

    def sound(self, node: Node, bar: int, offset: float) -> bool:
        """Collect a <sound>, and tell whether it marks a segno, a coda or the way to one."""
        tempo, dynamics, segno, coda, to_coda, fine, da_capo, dal_segno, start_repeat, times = _sound(node)
        self._tempo_and_velocity(bar, offset, _loose_number(tempo), velocity_of(dynamics))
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
        side, repeat, times, after_jump, ending, numbers, printed, segno, coda, n_segnos, n_codas = _barline(
            node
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
        if segno or n_segnos != "0":
            self.score.signs[starts].segnos.add(segno)
        if coda or n_codas != "0":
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
        (sum(map(_loose_number, beats.split("+"))), round(_loose_number(beat_type)))
        for beats, beat_type in zip(fields[::2], fields[1::2], strict=False)
    ]
    if not pairs or not all(beats and beat_type for beats, beat_type in pairs):
        return None
    denominator = lcm(*(beat_type for _, beat_type in pairs))
    beats = Fraction(sum(beats * denominator / beat_type for beats, beat_type in pairs)).limit_denominator(4)
    meter = beats.numerator, denominator * beats.denominator
    return meter if min(meter) > 0 and max(meter) <= 1024 else None
