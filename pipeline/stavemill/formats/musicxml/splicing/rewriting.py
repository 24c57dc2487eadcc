"""Replace the notes in some bars of a part. All else in those bars stays, at its own time."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from math import gcd, inf, lcm

from stavemill.formats.engraving.measures import engraved_part, silent_bars
from stavemill.formats.engraving.staves import VOICES_PER_STAFF
from stavemill.formats.musicxml.splicing.document import cannot_splice, notations_of, select
from stavemill.formats.musicxml.splicing.folding import Folded, WrittenBars
from stavemill.formats.musicxml.splicing.instruments import add_frets, name_instruments
from stavemill.formats.musicxml.splicing.layout import Spellings, lay_out
from stavemill.formats.musicxml.splicing.lines import lines_of, mend_lines
from stavemill.formats.musicxml.splicing.lyrics import move_lyrics
from stavemill.formats.musicxml.splicing.parts import Part, Timed, append_timed, timed_elements
from stavemill.formats.musicxml.splicing.styles import pause_styles
from stavemill.formats.musicxml.splicing.ties import is_alone, settle_ties, silence, tie_over_edges
from stavemill.formats.xml_tree import number
from stavemill.score import Key

_MUSIC = ("note", "backup", "forward")
_NEAR = 0.02
"""In quarter notes. A file that rounds its tuplets has marks this far from the notes that they belong to."""


def rewrite(part: Part, folded: Folded, bars: WrittenBars, spellings: Spellings, guide: Part | None) -> None:
    """Write `folded` into the part.

    A new part has a `guide`, whose fermatas it takes, and gets dynamic marks of its own.
    """
    rewritten = list(folded.played_onset)
    if any(not part.at(bar, inf).divisions for bar in rewritten):
        raise cannot_splice(
            f"the part {part.name!r} does not give its <divisions>, so its durations are unclear. "
            "Open the score in a notation program and export it again."
        )
    pause_styles(part, folded.played_onset)
    old = {bar: part.timed(bar) for bar in rewritten}
    engraved = _engrave(part, folded, old, bars, spellings)
    new = {bar: [each for each in timed if each.name == "note"] for bar, timed in engraved.items()}
    leading = {bar: _first_voices(notes) for bar, notes in new.items()}

    tails = settle_ties(part, folded, bars)
    mend_lines(lines_of(part), leading, {note.hash_value() for note in tails if is_alone(note)})
    for note in tails:
        silence(note)

    resolution = bars.score.resolution
    divisions = _divisions(part, old, engraved, bars)
    for bar in rewritten:
        tie_over_edges(part, bar, new[bar], folded)
        add_frets(part, bar, new[bar])
        move_lyrics(old[bar], leading[bar])
        _copy_fermatas(guide or part, bar, leading[bar])
        marks = list(_kept_marks(part, old[bar], divisions))
        if guide:
            marks += [each for each in engraved[bar] if each.name not in _MUSIC]
        for note in new[bar] if divisions != resolution else ():
            note.node.child("duration").text().set(round(note.length * divisions))
        _refill(part, bar, marks, new[bar], bars.lengths[bar] / resolution, divisions)
    for bar in rewritten:
        _state_divisions(part, bar, folded.played_onset, divisions)


def _engrave(
    part: Part, folded: Folded, old: Mapping[int, list[Timed]], bars: WrittenBars, spellings: Spellings
) -> dict[int, list[Timed]]:
    """The elements of each rewritten bar as the engraver writes them, with the part's voices and instruments."""
    notes, layout = lay_out(part, folded, old, bars, spellings)
    if len(notes):
        keys = [Key(0, part.at(bar).fifths) for bar in range(len(bars.lengths))]
        texts = engraved_part(notes, bars.engraved, keys, layout).bars
    else:
        texts = silent_bars(bars.engraved, len(layout.clefs))
    labels = part.voice_labels(len(layout.clefs))
    engraved = {}
    for bar in old:
        measure = part.document.parse(f"<measure>{texts[bar]}</measure>")
        # A document from another program would not be read with these, so its notes are exactly as written.
        for note in select(measure, "note[@attack or @release]"):
            note.remove_attribute("attack")
            note.remove_attribute("release")
        n_staves = part.at(bar).n_staves
        engraved[bar] = [each for each in timed_elements(measure, notes.resolution) if each.staff <= n_staves]
        for note in engraved[bar]:
            if note.name == "note":
                label = labels[note.staff - 1][(int(note.voice) - 1) % VOICES_PER_STAFF]
                if label != note.voice:
                    note.node.child("voice").text().set(label)
    if len(notes):
        all_notes = [each for timed in engraved.values() for each in timed if each.name == "note"]
        name_instruments(part, all_notes, notes.tracks, int(notes.track[0]))
    return engraved


def _first_voices(notes: Sequence[Timed]) -> list[Timed]:
    """The rests, and the first note of each chord, in the first voice that is printed on each staff."""
    voices: dict[int, str] = {}
    for note in notes:
        if note.staff not in voices and not note.node.attribute("print-object"):
            voices[note.staff] = note.voice
    return [note for note in notes if not note.in_chord and note.voice == voices.get(note.staff)]


def _divisions(
    part: Part, old: Mapping[int, list[Timed]], engraved: Mapping[int, list[Timed]], bars: WrittenBars
) -> int:
    """The part's own divisions, or the lowest multiple of them in which the new notes are whole."""
    resolution = bars.score.resolution
    own = {Fraction(each.divisions).limit_denominator(1000) for timed in old.values() for each in timed}
    own |= {part.at(bar, inf).divisions for bar in old}
    lengths = {round(each.length * resolution) for timed in engraved.values() for each in timed}
    lengths.update(bars.lengths[bar] for bar in old)
    return lcm(resolution // gcd(resolution, *lengths), *(each.numerator or 1 for each in own))


def _copy_fermatas(source: Part, bar: int, leading: Sequence[Timed]) -> None:
    """Each goes on the note or rest that sounds at its time, on every staff."""
    if bar >= len(source.measures) or not select(source.measures[bar], "note/notations/fermata"):
        return
    for old in source.timed(bar):
        for fermata in select(old.node, "notations/fermata[1]"):
            for staff in {note.staff for note in leading}:
                *_, note = (
                    each for each in leading if each.staff == staff and each.offset <= old.offset + _NEAR
                )
                if not select(note.node, "notations/fermata"):
                    notations_of(note.node).append_child("fermata").text().set(fermata.child_value())


def _kept_marks(part: Part, old: Sequence[Timed], divisions: int) -> Iterator[Timed]:
    """All that is not a note, counted in the new divisions. A dynamic mark on a note becomes a direction."""
    for element in old:
        if element.name == "note" and element.node.child("notations"):
            for dynamics in select(element.node, "notations/dynamics"):
                direction = part.document.parse(
                    f'<direction placement="below"><direction-type/><staff>{element.staff}</staff></direction>'
                )
                direction.first_child().append_move(dynamics)
                yield element._replace(node=direction, name="direction", length=0.0, in_chord=False)
        elif element.name not in _MUSIC:
            if element.divisions != divisions:
                for ticks in select(element.node, "offset | duration | sound/offset"):
                    scaled = number(ticks.child_value(), ticks.name()) * divisions / (element.divisions or 1)
                    ticks.text().set(f"{scaled:.4f}".rstrip("0").rstrip("."))
                for stated in select(element.node, "divisions"):
                    stated.text().set(divisions)
            yield element


def _refill(
    part: Part, bar: int, marks: list[Timed], notes: list[Timed], length: float, divisions: int
) -> None:
    """Put each mark among the notes of its staff. Marks keep their order, by which lines are paired."""
    measure = part.measures[bar]
    leading = _first_voices(notes)
    index_of = {id(note): index for index, note in enumerate(notes)}
    ends_bar = [mark for mark in marks if _is_right_barline(mark)]
    items, n_placed = [], 0
    for mark in marks:
        if _is_right_barline(mark):
            continue
        voice = [note for note in leading if note.staff == mark.staff] or leading
        following = bisect_left(voice, mark.offset - _NEAR, key=lambda note: note.offset)
        offset = min(mark.offset, length)
        if following < len(voice):
            index = index_of[id(voice[following])]
            offset = voice[following].offset if voice[following].offset < offset + _NEAR else offset
        else:
            index = index_of[id(voice[-1])] + 1
            while index < len(notes) and notes[index].in_chord:
                index += 1
        if mark.name in ("attributes", "print", "barline") and not offset:
            index = 0
        items += [*notes[n_placed:index], mark._replace(offset=offset)]
        n_placed = max(n_placed, index)
    items += [*notes[n_placed:], *(mark._replace(offset=length) for mark in ends_bar)]

    former = part.document.parse("<former/>")
    for child in list(measure.children()):
        former.append_move(child)
    append_timed(measure, items, divisions, length)


def _is_right_barline(mark: Timed) -> bool:
    side = mark.name == "barline" and mark.node.attribute("location").value()
    return side == "right" or (side == "" and mark.offset > 0)


def _state_divisions(part: Part, bar: int, rewritten: Mapping[int, int], divisions: int) -> None:
    """Change the divisions where a passage starts, and change them back where it ends."""
    measure, following = part.measures[bar], part.before(bar + 1).divisions
    opening = select(measure, "attributes[not(preceding-sibling::*[self::note or self::forward])]")
    is_stated = any(attributes.child("divisions") for attributes in opening)
    if bar - 1 not in rewritten and part.before(bar).divisions != divisions and not is_stated:
        has_room = opening and not select(opening[0], "footnote | level")
        attributes = opening[0] if has_room else measure.prepend_child("attributes")
        attributes.prepend_child("divisions").text().set(divisions)
    if bar + 1 not in rewritten and bar + 1 < len(part.measures) and following != divisions:
        barlines = select(measure, "*[last()][self::barline]")
        attributes = measure.append_child("attributes")
        attributes.append_child("divisions").text().set(f"{float(following):.10g}")
        if barlines:
            measure.insert_move_before(attributes, barlines[0])
