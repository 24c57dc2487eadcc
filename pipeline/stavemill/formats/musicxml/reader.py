"""Collect the written bars of a MusicXML document, partwise or timewise."""

from fractions import Fraction
from itertools import pairwise

import numpy as np

from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import MAX_BARS, MAX_NOTES, MAX_PART_BARS, MAX_PARTS, check_limit
from stavemill.formats.musicxml.directions import velocity_of
from stavemill.formats.musicxml.elements import (
    ATTRIBUTES,
    BARLINE,
    CHORD_NOTE,
    DETAILED,
    DIRECTION,
    HARMONY,
    MOVE,
    NOTE,
    PLUCKED,
    REST,
    SOUND,
    detailed_key,
    element_key,
    elements_at,
)
from stavemill.formats.musicxml.marks import PartMarks
from stavemill.formats.musicxml.sounds import assign_sounds
from stavemill.formats.notation.dynamics import dynamic_named
from stavemill.formats.notation.values import first_text
from stavemill.formats.notation.written import (
    EPSILON,
    Change,
    Dynamic,
    WrittenPart,
    WrittenScore,
    join_notes,
    place_notes,
)
from stavemill.formats.xml_tree import (
    Memo,
    Node,
    boolean_query,
    fields_query,
    node_set_query,
    nodes_query,
    number,
    number_query,
    split_fields,
    string_query,
)

_SIMPLEST_DENOMINATORS = (1, 2, 4, 3, 8, 6, 5, 7, 12, 16, 9, 10, 14, 24, 20, 28, 32, 11, 13, 48)
_header = fields_query(
    "movement-title",
    "work/work-title",
    "credit[credit-type='title']/credit-words",
    "identification/creator[@type='composer']",
    "credit[credit-type='composer']/credit-words",
    "identification/rights",
    "identification/encoding/software",
)
_score_parts = nodes_query("part-list/score-part")
_parts = nodes_query("part")
_bars = nodes_query("measure")
# A fifth of a lead sheet's elements are layout and empty attributes.
_bar_contents = node_set_query("*[self::note or not(self::print or self::attributes[not(*)])]")
_n_first_bars = number_query("count(measure[position() > 2][@number = 0 or @number = 1])")
_n_bars = number_query("count(measure)")
_id = string_query("normalize-space(@id)")
# Where our own files print another name than the track's, they keep the track's in this field.
_part_name = string_query(
    "normalize-space((identification/miscellaneous/miscellaneous-field[@name='track-name'] | part-name)[1])"
)
_sounding_notes = nodes_query(
    "measure/note[not(rest or grace or cue or notehead[.='slash']/../stem = 'none'"
    " or (duration = 0 and not(time-modification)))]"
)
_has_velocities = boolean_query("measure[note/@dynamics]")
_has_note_marks = boolean_query("measure[note/@dynamics or note/@pizzicato or note/notations/dynamics]")
_note_marks_key = string_query("@attack", "@release", "@dynamics", "@pizzicato", "name(notations/dynamics/*)")
_bar_number = string_query("@number")


def collect_musicxml(root: Node) -> WrittenScore:
    if root.name() == "score-timewise":
        make_partwise(root)
    parts = _parts(root)
    if not parts:
        raise ScoreError("malformed_score", "the MusicXML has no <part>. Export the score again.")
    check_limit(len(parts), MAX_PARTS, "parts")
    longest = max(parts, key=_n_bars)
    check_limit(_n_bars(longest), MAX_BARS, "bars")
    check_limit(_n_bars(longest) * len(parts), MAX_PART_BARS, "bars, counting every part")

    score = WrittenScore()
    *header, software = _header(root)
    score.title, score.composer = first_text(*header[:3]), first_text(*header[3:5])
    score.copyright = first_text(header[5])
    listed = _score_parts(root)
    by_id = {_id(node): node for node in listed}
    # Most files are MuseScore's, which writes only one kind, and each kind takes a pass over the notes.
    has_note_marks = _has_velocities if software.startswith("MuseScore") else _has_note_marks
    all_marks = []
    for index, node in enumerate(parts):
        score_part = by_id.get(_id(node), listed[index] if len(listed) == len(parts) else None)
        part = WrittenPart(_part_name(score_part) if score_part is not None else "")
        marks = PartMarks(score, part)
        _collect_bars(node, longest, marks)
        marks.finish()
        if software == "stavemill":
            part.techniques.clear()  # each of our notes names its sound
        if software == "stavemill" or has_note_marks(node):
            _add_note_marks(node, part, marks.divisions or 1, is_ours=software == "stavemill")
        _double_at_octave(part, marks.doublings)
        assign_sounds(part, node, score_part, marks.program_changes, score.warnings)
        score.parts.append(part)
        all_marks.append(marks)

    if any(marks.unplayed_staves for marks in all_marks):
        _drop_unplayed_staves(all_marks)
    score.endings = max((marks.endings for marks in all_marks), key=len)
    # Drums, horns and trumpets are often written with no key signature, so ask a part in C if there is one.
    score.keys = min(
        all_marks,
        key=lambda marks: (not marks.keys, marks.part.sounds[0].is_drum, marks.interval[1] % 12 != 0),
    ).keys
    if _n_first_bars(longest):
        # MusicXML has no mark for a new movement, but its bar numbers start again.
        for bar, (previous, own) in enumerate(pairwise(map(_bar_number, _bars(longest))), 1):
            if own in ("0", "1") and previous.isdigit() and previous not in ("0", "1"):
                score.signs[bar].starts_movement = True
    return score


def make_partwise(root: Node) -> None:
    check_limit(_n_bars(root), MAX_BARS, "bars")
    parts: dict[str, Node] = {}
    for bar in _bars(root):
        for cell in _parts(bar):
            part_id = _id(cell)
            if part_id not in parts:
                check_limit(len(parts) + 1, MAX_PARTS, "parts")
                parts[part_id] = root.append_child("part")
                parts[part_id].append_attribute("id").set_value(part_id)
            moved = parts[part_id].append_move(cell.node())
            moved.set_name("measure")
            moved.append_attribute("number").set_value(_bar_number(bar))


def _bar_indices(bars: list[Node], longest: Node, warnings: set[str]) -> list[int]:
    """Where a part's bars stand in the score. A part that leaves bars out is matched by number."""
    if len(bars) < _n_bars(longest):
        warnings.add("missing_bars")
        remaining = enumerate(map(_bar_number, _bars(longest)))
        indices = [next((i for i, other in remaining if other == own), -1) for own in map(_bar_number, bars)]
        if -1 not in indices:
            return indices
    return list(range(len(bars)))


def _collect_bars(node: Node, longest: Node, marks: PartMarks) -> None:
    """Follow the position through each bar. This loop runs for every note, so it calls little."""
    score, part = marks.score, marks.part
    bars = _bars(node)
    n_elements = sum(len(other.notes) for other in score.parts)
    indices = _bar_indices(bars, longest, score.warnings)
    elements, detailed_elements = elements_at(marks.divisions)
    part.bar_lengths = [0.0] * (indices[-1] + 1 if indices else 0)
    packed_notes: list[bytes] = []
    offsets: list[float] = []
    n_notes_before: list[int] = []

    for bar, contents in zip(indices, map(_bar_contents, bars), strict=True):
        position = onset = reach = lone_rest = drift = 0.0
        first_rest_end = -1.0
        n_notes_before.append(len(offsets))
        n_elements += len(contents)
        if n_elements > MAX_NOTES:
            check_limit(n_elements, MAX_NOTES, "notes, rests and marks")
        for element in contents[:]:
            kind, length, packed, guess = elements[element_key(element)]
            if kind == DETAILED:
                kind, length, packed, guess = detailed_elements[detailed_key(element)]
                if guess:
                    score.warnings.add(guess.warning)
                    drift += guess.drift if kind in (NOTE, REST) else 0.0
            if kind == NOTE:
                onset = position
                position += length
                offsets.append(onset)
                packed_notes.append(packed)
            elif kind == CHORD_NOTE:
                offsets.append(onset)
                packed_notes.append(packed)
            elif kind == REST:
                if not position:
                    first_rest_end = length
                onset = position
                position += length
            elif kind == HARMONY:
                marks.harmony(element, bar, position)
            elif kind == DIRECTION:
                marks.direction(element, bar, position)
            elif kind == MOVE:
                if position == first_rest_end:
                    lone_rest = max(lone_rest, position)
                elif position > reach:
                    reach = position
                first_rest_end = -1.0
                position += length
                if drift or position % 0.0625:
                    position, drift = _snap(position + drift, drift, marks.divisions), 0.0
                if position < EPSILON:
                    position = 0.0
                onset = position
            elif kind == ATTRIBUTES:
                marks.attributes(element, bar, position)
                elements, detailed_elements = elements_at(marks.divisions)
            elif kind == BARLINE:
                marks.barline(element, bar, position)
            elif kind == SOUND:
                marks.sound(element, bar, position)
        if position == first_rest_end:
            lone_rest, position = max(lone_rest, position), 0.0
        if lone_rest:
            score.rest_lengths[bar] = max(lone_rest, score.rest_lengths.get(bar, 0.0))
        part.bar_lengths[bar] = position if position > reach else reach
    counts = [after - before for before, after in pairwise([*n_notes_before, len(offsets)])]
    part.notes = place_notes(
        packed_notes, np.array(indices, np.int32).repeat(counts), np.fromiter(offsets, float)
    )


def _snap(position: float, drift: float, divisions: float) -> float:
    """Where a <backup> or <forward> means to arrive, in a file that rounds its tuplets."""
    if not drift and (
        divisions < 96 or Fraction(round(position * divisions), round(divisions)).denominator <= 64
    ):
        return position
    tolerance = abs(drift) + 1 / divisions
    for denominator in _SIMPLEST_DENOMINATORS:
        simple = round(position * denominator) / denominator
        if abs(simple - position) < tolerance + EPSILON:
            return simple
    return position


def _add_note_marks(node: Node, part: WrittenPart, divisions: float, is_ours: bool) -> None:
    """What few files put on the notes themselves: velocities, dynamic marks and pizzicato.

    Our own files notate on a grid, and keep each note's true times in `attack` and `release`. Other
    exporters use those for hints such as staccato, which leave the written lengths as they are.
    """
    rows = [_NOTE_MARKS[key] for key in map(_note_marks_key, _sounding_notes(node))]
    notes = part.notes
    if not rows or len(rows) != len(notes):
        return
    attack, release, velocity, plucked, dynamics = zip(*rows, strict=True)
    if is_ours:
        notes["attack"], notes["release"] = np.divide([attack, release], divisions)
    notes["velocity"] = velocity
    notes["sound"] |= plucked
    for (bar, offset), dynamic in zip(notes[["bar", "offset"]].tolist(), dynamics, strict=True):
        if dynamic:
            part.dynamics.append(Change(bar, offset, dynamic))


def _decode_note_marks(key: str) -> tuple[float, float, int, int, Dynamic | None]:
    attack, release, percent, pizzicato, mark = split_fields(key, 5)
    plucked = PLUCKED if pizzicato == "yes" else 0
    return (
        number(attack, "attack"),
        number(release, "release"),
        velocity_of(percent),
        plucked,
        dynamic_named(mark),
    )


_NOTE_MARKS = Memo(_decode_note_marks)


def _double_at_octave(part: WrittenPart, doublings: list[Change]) -> None:
    """Add the notes of a part that is doubled an octave away, as cellos are by basses."""
    if any(change.value for change in doublings):
        bars, _, octaves, _ = zip(*doublings, strict=True)
        shift = np.array([0, *octaves])[np.searchsorted(bars, part.notes["bar"], "right")]
        copies = part.notes[shift != 0]
        copies["pitch"] += shift[shift != 0]
        part.notes = join_notes([part.notes, copies])


def _drop_unplayed_staves(all_marks: list[PartMarks]) -> None:
    """Leave out staves that show another staff's music or an alternative to it, unless there is no other."""
    kept = []
    for marks in all_marks:
        notes = marks.part.notes
        is_played = np.ones(len(notes), np.bool_)
        for staff in {change.scope for change in marks.unplayed_staves}:
            bars, _, is_unplayed, _ = zip(
                *(c for c in marks.unplayed_staves if c.scope == staff), strict=True
            )
            in_force = np.array([False, *is_unplayed])[np.searchsorted(bars, notes["bar"], "right")]
            is_played &= ~(in_force & (notes["staff"] == staff))
        kept.append(notes[is_played])
    if any(map(len, kept)):
        for marks, notes in zip(all_marks, kept, strict=True):
            marks.part.notes = notes
