"""Follow the position through the bars of one MuseScore staff."""

from dataclasses import dataclass, field

import numpy as np

from stavemill.formats.limits import MAX_BARS, MAX_NOTES, check_limit
from stavemill.formats.musescore.elements import (
    BAR,
    ELEMENTS,
    END_TUPLET,
    FILLS_BAR,
    NOTES,
    TIMED,
    VOICE,
    element_key,
    note_key,
    old_element_key,
    quarters,
)
from stavemill.formats.musescore.instruments import raise_by_capos
from stavemill.formats.musescore.marks import LINE_NAMES, MARK_NAMES, StaffMarks
from stavemill.formats.notation.written import EPSILON, Change, Notes, place_notes
from stavemill.formats.xml_tree import (
    Node,
    bad_value,
    boolean_query,
    bounded,
    fields_query,
    nodes_query,
    number,
    string_query,
)

# A multi-bar rest is an extra <Measure> that stands beside the bars it covers.
_BARS = "Measure[not(multiMeasureRest)]"
_NAMES = ("Chord", "Rest", "Tuplet", "endTuplet", "location", "TimeSig", *MARK_NAMES)
_WANTED = " or ".join(f"self::{name}" for name in _NAMES) + " or self::LayoutBreak[subtype='section']"
_IN_VOICE = f"*[{_WANTED} or self::Spanner[{' or '.join(LINE_NAMES)}]]"
_IN_OLD_BAR = f"*[{_WANTED} or self::tick or self::endSpanner or self::{' or self::'.join(LINE_NAMES)}]"
_SECTION_FRAME = "*[not(self::Measure)]/LayoutBreak[subtype='section']"
_contents = nodes_query(
    f"{_BARS} | {_BARS}/*[self::voice or {_WANTED}] | {_BARS}/voice/{_IN_VOICE} | {_SECTION_FRAME}"
)
_old_contents = nodes_query(f"{_BARS} | {_BARS}/{_IN_OLD_BAR} | {_SECTION_FRAME}")
_notes = nodes_query(f"{_BARS}/voice/Chord/Note")
_old_notes = nodes_query(f"{_BARS}/Chord/Note")

_is_courtesy = boolean_query("isCourtesy = 1")
_stated_length = string_query("@len")
_location = string_query("fractions")
_own_text = string_query("normalize-space()")
_tuplet = fields_query("normalNotes", "actualNotes", "@id", "Tuplet")
_meter = fields_query(
    "concat(sigN, nom1)", "nom2", "nom3", "nom4", "concat(sigD, den)", "stretchN", "stretchD"
)


@dataclass
class SharedBars:
    """The bars that all staves share. The first staff lays them out."""

    is_old: bool
    """Whether the file is of version 1 or 2, where places are ticks from the start of the score."""
    tags_courtesies: bool
    """Whether a time signature that only announces another says so, as it does from version 4.5."""
    ticks_per_quarter: float
    lengths_from_tick: list[tuple[float, float]] = field(default_factory=list)
    """Version 1's list of bar lengths, latest first."""
    lengths: list[float] = field(default_factory=list)
    starts: list[float] = field(default_factory=lambda: [0.0])
    meter_length: float = 4.0
    listed_length: float = 0.0

    def add_bar(self, stated_length: float) -> float:
        """Append a bar, and return its stated length, or 0 if it follows the meter."""
        check_limit(len(self.lengths) + 1, MAX_BARS, "bars")
        if self.lengths:
            self.starts.append(self.starts[-1] + self.lengths[-1])
        tick = self.starts[-1] * self.ticks_per_quarter
        while self.lengths_from_tick and self.lengths_from_tick[-1][0] <= tick + EPSILON:
            self.listed_length = self.lengths_from_tick.pop()[1]
        stated_length = max(stated_length or self.listed_length, 0)
        self.lengths.append(stated_length or self.meter_length)
        return stated_length

    def offset_of(self, tick: float, bar: int) -> float:
        """Ticks are rounded inside tuplets that do not divide them, such as septuplets."""
        offset = tick / self.ticks_per_quarter - self.starts[bar]
        simplest = (round(offset * parts) / parts for parts in (48, 7, 14, 9, 28, 11, 13))
        return next((near for near in simplest if abs(near - offset) * self.ticks_per_quarter < 1), offset)


def collect_staff(node: Node, shared: SharedBars, marks: StaffMarks) -> Notes:
    """The staff's notes. This loop runs for every chord and rest, so it calls little."""
    score = marks.score
    contents = (_old_contents if shared.is_old else _contents)(node)
    check_limit(len(contents), MAX_NOTES, "chords, rests and marks")
    keys = map(old_element_key if shared.is_old else element_key, contents)
    chords: list[float] = []  # five numbers for each: notes, bar, offset, length, voice
    bar, voice = -1, 0
    position = 0.0
    stretch = scale = 1.0  # the staff's own meter against the score's; and that times the open tuplets
    outer_scales: list[float] = []
    old_tuplets: dict[str, float] = {}
    is_new_bar = False
    next_meter: Node | None = None

    for key, element in zip(keys, contents, strict=True):
        kind, length, n_notes, addressing, name = ELEMENTS[key]
        if kind == TIMED:
            if addressing:
                ticks, voice, tuplet, tick = addressing
                voice %= 4
                scale = stretch * old_tuplets.get(tuplet, 1.0)
                if tick is not None:
                    position = shared.offset_of(tick, bar)
                if ticks:
                    length, scale = ticks / shared.ticks_per_quarter, 1.0
            length = shared.lengths[bar] if length == FILLS_BAR else length * scale
            if n_notes:
                chords += (n_notes, bar, position, length, voice)
            position += length
        elif kind == VOICE:
            position, scale = 0.0, stretch
            voice += 1
            outer_scales.clear()
        elif kind == BAR:
            bar += 1
            position, voice = 0.0, 0
            is_new_bar = bar == len(shared.lengths)
            if is_new_bar and (stated := shared.add_bar(quarters(_stated_length(element)))):
                score.stated_lengths[bar] = stated
            if next_meter is not None:
                scale = stretch = _collect_meter(next_meter, bar, shared, marks, is_new_bar)
                next_meter = None
        elif kind == END_TUPLET:
            scale = outer_scales.pop() if outer_scales else stretch
        elif name == "Tuplet":
            normal, actual, tuplet, outer = _tuplet(element)
            ratio = bounded(normal, "tuplet", 1, 10**4, 1) / bounded(actual, "tuplet", 1, 10**4, 1)
            if shared.is_old:
                old_tuplets[tuplet or "unnamed"] = _sane_scale(ratio * old_tuplets.get(outer, 1.0))
            else:
                outer_scales.append(scale)
                scale = _sane_scale(scale * ratio)
        elif name == "location":
            position += quarters(_location(element))
        elif name == "tick":
            position = shared.offset_of(number(_own_text(element), "tick"), bar)
        elif name == "TimeSig":
            if _is_courtesy(element):
                continue
            if position < EPSILON:
                scale = stretch = _collect_meter(element, bar, shared, marks, is_new_bar)
            elif shared.tags_courtesies:
                next_meter = element
        elif name == "Harmony" and addressing and addressing[3] is not None:
            marks.collect(name, element, bar, shared.offset_of(addressing[3], bar))
        else:
            marks.collect(name, element, bar, position)

    note_nodes = (_old_notes if shared.is_old else _notes)(node)
    check_limit(len(note_nodes), MAX_NOTES, "notes")
    notes = _spread_over_notes(chords, [NOTES[key] for key in map(note_key, note_nodes)], marks.staff)
    if marks.capos:
        raise_by_capos(notes, note_nodes, marks.capos, shared.starts)
    sounds = (notes["duration"] > 0) & (notes["passes"] != 0)
    return notes if sounds.all() else notes.compress(sounds)


def _sane_scale(scale: float) -> float:
    if not 1e-6 < scale < 1e6:
        raise bad_value(f"{scale:g}", "tuplet")
    return scale


def _collect_meter(node: Node, bar: int, shared: SharedBars, marks: StaffMarks, is_new_bar: bool) -> float:
    """Apply a time signature, and return what it multiplies the staff's note values by."""
    *beats, beat_type, stretch_numerator, stretch_denominator = _meter(node)
    numerator = sum(bounded(text, "time signature", 0, 1024) for text in beats)
    denominator = bounded(beat_type, "time signature", 0, 1024)
    stretch = bounded(stretch_denominator, "time signature", 1, 10**4, 1)
    factor = stretch / bounded(stretch_numerator, "time signature", 1, 10**4, 1)
    if numerator and denominator:
        if is_new_bar:
            shared.meter_length = 4 * numerator / denominator * factor
            shared.lengths[bar] = marks.score.stated_lengths.get(bar, shared.meter_length)
        if factor == 1:
            marks.score.meters.append(Change(bar, 0.0, (numerator, denominator)))
    return factor


def _spread_over_notes(chords: list[float], packed_notes: list[bytes], staff: int) -> Notes:
    table = np.fromiter(chords, float, len(chords)).reshape(-1, 5)
    _, bars, offsets, lengths, voices = table.repeat(table[:, 0].astype(np.int64), axis=0).T
    if len(bars) != len(packed_notes):
        raise bad_value("Note", "element outside a chord")
    notes = place_notes(packed_notes, bars, np.where(offsets < EPSILON, 0, offsets))
    notes["duration"] = lengths
    notes["voice"] = voices + 4 * staff
    notes["staff"] = staff
    notes["sound"] = staff - 1
    return notes
