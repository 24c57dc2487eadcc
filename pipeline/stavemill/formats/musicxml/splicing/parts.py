"""A part of a document: its measures, where their elements stand in time, and what is in force there."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import count, islice
from typing import NamedTuple

from pugixml import pugi

from stavemill.formats.engraving.staves import TREBLE, VOICES_PER_STAFF, Clef
from stavemill.formats.limits import MAX_STAVES
from stavemill.formats.musicxml.splicing.document import Document, select
from stavemill.formats.notation.values import SEMITONES, whole_semitones
from stavemill.formats.notation.written import ALL_STAVES
from stavemill.formats.xml_tree import (
    Memo,
    Node,
    bad_value,
    boolean_query,
    fields_query,
    node_set_query,
    number,
    split_fields,
    string_query,
)
from stavemill.score.chords import note_fifths

_SIDE_STAVES = ("alternate", "ossia", "editorial", "cue")
_contents = node_set_query("node()[not(self::text())]")
_element_key = string_query(
    "name()", "name(chord)", "duration[not(../grace)]", "divisions", "staff, clef/@number", "voice"
)
_pitch_key = string_query("pitch/step", "pitch/alter", "pitch/octave")
_pitched_notes = node_set_query("note[pitch]")
_voiced_notes = node_set_query("measure/note[voice]")
_staff_and_voice = string_query("staff", "voice")
_instrument_id = string_query("instrument/@id")
_follows_music = boolean_query("preceding-sibling::*[self::note or self::forward]")
_attributes = fields_query("divisions", "staves", "key/fifths", "key/mode")
_clef = fields_query("@number", "sign", "line", "clef-octave-change")
_transpose = fields_query("@number", "diatonic", "chromatic", "octave-change")
_staff_details = fields_query("@number", "staff-type", "capo")
_tuning = fields_query("@line", "tuning-step", "tuning-alter", "tuning-octave")
_drum = fields_query("@id", "midi-unpitched")


class Timed(NamedTuple):
    """A child of a measure. Times are in quarter notes from the bar line."""

    node: Node
    name: str
    offset: float
    length: float
    staff: int
    """From 1."""
    voice: str
    in_chord: bool
    divisions: float
    """Those that its own durations and offsets count."""


class Interval(NamedTuple):
    """From written to sounding pitch."""

    semitones: int = 0
    fifths: int = 0

    @classmethod
    def of(cls, diatonic: int, chromatic: int, octaves: int = 0) -> "Interval":
        fifths = 7 * chromatic - 12 * diatonic
        # Some files leave the diatonic steps out.
        return cls(chromatic + 12 * octaves, fifths if abs(fifths) <= 7 else (fifths + 6) % 12 - 6)


@dataclass(frozen=True)
class Attributes:
    """What is in force at a place in a part. The dictionaries are by staff, from 1."""

    divisions: Fraction = Fraction(0)
    n_staves: int = 1
    fifths: int = 0
    """Of the key signature as it is written."""
    mode: str | None = None
    clefs: dict[int, Clef] = field(default_factory=dict)
    intervals: dict[int, Interval] = field(default_factory=dict)
    side_staves: dict[int, bool] = field(default_factory=dict)
    """Whether each shows something other than the notes to play, as an ossia does."""
    strings: dict[int, list[int]] = field(default_factory=dict)
    """The pitches of a tablature staff's open strings, from the top line down."""

    def clef(self, staff: int) -> Clef:
        return self.clefs.get(staff, TREBLE)

    def interval(self, staff: int = 1) -> Interval:
        return self.intervals.get(staff) or self.intervals.get(ALL_STAVES, Interval())

    def after(self, node: Node) -> "Attributes":
        """What is in force after an <attributes> element."""
        divisions, n_staves, fifths, mode = _attributes(node)
        clefs, intervals = dict(self.clefs), dict(self.intervals)
        side_staves, strings = dict(self.side_staves), dict(self.strings)
        for staff, sign, line, octave in map(_clef, select(node, "clef")):
            clefs[_whole(staff) or 1] = Clef(sign, _whole(line), _whole(octave))
        for staff, *steps in map(_transpose, select(node, "transpose")):
            intervals = (intervals if staff else {}) | {_whole(staff): Interval.of(*map(_whole, steps))}
        for details in select(node, "staff-details"):
            staff, kind, capo = _staff_details(details)
            if kind:
                side_staves[_whole(staff) or 1] = kind in _SIDE_STAVES
            lines = sorted(map(_tuning, select(details, "staff-tuning")), key=lambda line: -_whole(line[0]))
            if lines:
                strings[_whole(staff) or 1] = [_spelt(*line[1:])[0] + _whole(capo) for line in lines]
        return replace(
            self,
            divisions=Fraction(number(divisions, "divisions")).limit_denominator(1000) or self.divisions,
            n_staves=min(max(_whole(n_staves), 0), MAX_STAVES) or self.n_staves,
            fifths=_whole(fifths) if fifths else self.fifths,
            mode=(mode or None) if fifths else self.mode,
            clefs=clefs,
            intervals=intervals,
            side_staves=side_staves,
            strings=strings,
        )


class Part:
    """Its attributes are those that it had when this object was made. `listing` is its <score-part>."""

    def __init__(self, document: Document, node: Node, listing: Node) -> None:
        self.document, self.node, self.listing = document, node, listing
        self.measures = select(node, "measure")
        self._bar_of_measure = {measure.hash_value(): bar for bar, measure in enumerate(self.measures)}
        self._places, self._attributes = [(-1, 0.0)], [Attributes()]
        for element in select(node, "measure/attributes[*]"):
            bar, offset = self.bar_of(element), 0.0
            if _follows_music(element):
                offset = next(each.offset for each in self.timed(bar) if each.node == element)
            self._places.append(max((bar, offset), self._places[-1]))
            self._attributes.append(self._attributes[-1].after(element))

    @property
    def name(self) -> str:
        return self.listing.child_value("part-name").strip() or self.node.attribute("id").value()

    def bar_of(self, element: Node) -> int:
        while element.name() != "measure":
            element = element.parent()
        return self._bar_of_measure[element.hash_value()]

    def at(self, bar: int, offset: float = 0.0) -> Attributes:
        return self._attributes[bisect_right(self._places, (bar, offset + 1e-6)) - 1]

    def before(self, bar: int) -> Attributes:
        """What is in force before the first element of a bar."""
        return self.at(bar, -1.0)

    def timed(self, bar: int) -> list[Timed]:
        return timed_elements(self.measures[bar], float(self.before(bar).divisions))

    def sounding_pitch(self, bar: int, note: Timed) -> int | None:
        """None for a rest, and for a drum whose key the document does not give."""
        if spelt := spelt_pitch(note.node):
            return spelt[0] + self.at(bar, note.offset).interval(note.staff).semitones
        return self.drum_keys.get(_instrument_id(note.node))

    def spellings(self, bar: int) -> Counter[int]:
        """How many of a bar's notes have each place on the line of fifths, as written."""
        keys = map(_pitch_key, _pitched_notes(self.measures[bar])[:])
        return Counter(spelt[1] for spelt in map(_SPELT.__getitem__, keys) if spelt)

    @cached_property
    def drum_keys(self) -> dict[str, int]:
        """By instrument id."""
        drums = map(_drum, select(self.listing, "midi-instrument[midi-unpitched]"))
        return {instrument: _whole(key) - 1 for instrument, key in drums}

    def voice_labels(self, n_staves: int) -> list[list[str]]:
        """Each staff's voices. Notation programs tie a label to one staff, so the part's own come first."""
        labels: list[list[str]] = [[] for _ in range(n_staves)]
        taken = set()
        for key, _ in Counter(map(_staff_and_voice, _voiced_notes(self.node)[:])).most_common():
            staff, voice = split_fields(key, 2)
            if voice not in taken and 1 <= (_whole(staff) or 1) <= n_staves:
                labels[(_whole(staff) or 1) - 1].append(voice)
            taken.add(voice)
        free = (str(label) for label in count(1) if str(label) not in taken)
        for own in labels:
            own.sort(key=lambda label: (len(label), label))
            own += islice(free, max(VOICES_PER_STAFF - len(own), 0))
        return labels


def parts_of(document: Document) -> list[Part]:
    """In the order in which the reader collects them."""
    nodes, listed = select(document.root, "part"), select(document.root, "part-list/score-part")
    by_id = {listing.attribute("id").value().strip(): listing for listing in listed}
    by_position = listed if len(listed) == len(nodes) else [document.parse("<score-part/>")] * len(nodes)
    return [
        Part(document, node, by_id.get(node.attribute("id").value().strip(), listing))
        for node, listing in zip(nodes, by_position, strict=True)
    ]


def timed_elements(measure: Node, divisions: float) -> list[Timed]:
    """The children of a measure, with its comments, at these divisions until it states others."""
    timed = []
    position = onset = 0.0
    for found in _contents(measure)[:]:
        name, in_chord, duration, new_divisions, staff, voice = _ELEMENTS[_element_key(found)]
        divisions = new_divisions or divisions
        length = duration / (divisions or 1)
        if not in_chord:
            onset = position
            position = max(position + length, 0.0)
        timed.append(Timed(found.node(), name, onset, length, staff, voice, in_chord, divisions))
    return timed


def append_timed(measure: Node, items: Iterable[Timed], divisions: int, length: float) -> None:
    """Fill a measure to its length, with the <backup> or <forward> that each element needs to be on time."""

    def move(distance: int) -> None:
        if distance:
            element = measure.append_child("forward" if distance > 0 else "backup")
            element.append_child("duration").text().set(abs(distance))

    now = 0
    for item in items:
        if not item.in_chord:
            onset = round(item.offset * divisions)
            move(onset - now)
            now = onset + round(item.length * divisions)
        measure.append_child(pugi.NODE_PCDATA).set_value("\n      ")
        measure.append_move(item.node)
    move(round(length * divisions) - now)
    measure.append_child(pugi.NODE_PCDATA).set_value("\n    ")


def spelt_pitch(note: Node) -> tuple[int, int] | None:
    """A note's written pitch, and its place on the line of fifths."""
    return _SPELT[_pitch_key(note)]


def _spelt(step: str, alter: str, octave: str) -> tuple[int, int]:
    step, semitones = step.upper(), whole_semitones(number(alter, "alteration"))
    if step not in SEMITONES:
        raise bad_value(step, "pitch")
    return 12 * _whole(octave) + 12 + SEMITONES[step] + semitones, note_fifths(step, semitones)


def _decode_element(key: str) -> tuple[str, bool, float, float, int, str]:
    name, chord, duration, divisions, staff, voice = split_fields(key, 6)
    direction = {"note": 1, "forward": 1, "backup": -1}.get(name, 0)
    length = direction * number(duration, "duration")
    return name, bool(chord), length, number(divisions, "divisions"), _whole(staff) or 1, voice


def _whole(text: str) -> int:
    return round(number(text, "number"))


_ELEMENTS = Memo(_decode_element)
_SPELT = Memo(lambda key: _spelt(*split_fields(key, 3)) if key.strip() else None)
