"""Add an empty part to a document, with the bars of the others and in the key that its player reads."""

from html import escape
from itertools import chain, count
from typing import NamedTuple

from stavemill.formats.engraving.document import PITCHED_CHANNELS, clef_elements
from stavemill.formats.engraving.names import short_name, staff_names
from stavemill.formats.engraving.staves import BASS, TREBLE, Clef, choose_clefs
from stavemill.formats.musicxml.splicing.document import Document, select
from stavemill.formats.musicxml.splicing.folding import WrittenBars
from stavemill.formats.musicxml.splicing.instruments import list_instrument
from stavemill.formats.musicxml.splicing.parts import Interval, Part
from stavemill.formats.xml_tree import Node
from stavemill.score import Key, Score


class _Transposition(NamedTuple):
    """From written to sounding pitch, as MusicXML counts it."""

    diatonic: int = 0
    chromatic: int = 0
    octaves: int = 0
    clef: Clef | None = TREBLE
    pitched_in: str = ""
    """Said in the part's name, where the instrument comes in several keys."""


_B_FLAT = _Transposition(-1, -2, pitched_in=" in B♭")
_TRANSPOSITIONS = {
    9: _Transposition(octaves=2),  # glockenspiel
    13: _Transposition(octaves=1),  # xylophone
    **dict.fromkeys(range(24, 32), _Transposition(octaves=-1)),  # guitars
    **dict.fromkeys((*range(32, 40), 43), _Transposition(octaves=-1, clef=BASS)),  # basses
    **dict.fromkeys((56, 59, 71), _B_FLAT),  # trumpets and clarinet
    60: _Transposition(-4, -7, pitched_in=" in F"),  # horn
    64: _Transposition(-1, -2),  # the saxophones, from soprano to baritone
    65: _Transposition(-5, -9),
    66: _Transposition(-1, -2, -1),
    67: _Transposition(-5, -9, -1),
    69: _Transposition(-4, -7),  # English horn
    72: _Transposition(octaves=1),  # piccolo
}
_AT_PITCH = _Transposition(clef=None)


def add_part(document: Document, model: Part, notes: Score, bars: WrittenBars) -> Part:
    """A part for the one track of `notes`, after the others. It has the meters and bar lines of `model`."""
    track = notes.tracks[notes.track[0]]
    transposition = _AT_PITCH if track.is_drum else _TRANSPOSITIONS.get(track.program, _AT_PITCH)
    # A score at concert pitch still has its octave transpositions.
    if transposition.chromatic and select(document.root, "defaults/concert-score"):
        transposition = _AT_PITCH
    interval = Interval.of(*transposition[:3])
    clefs = [transposition.clef] if transposition.clef else choose_clefs(track, notes.pitch)

    measures, previous = [], None
    for bar, (measure, key) in enumerate(zip(model.measures, bars.keys, strict=True)):
        changes = f"<divisions>{notes.resolution}</divisions>" if bar == 0 else ""
        if key[1:] != previous and not track.is_drum and (bars.score.keys or interval.fifths):
            changes += key_element(key, interval)
        changes += "".join(map(_for_every_staff, select(measure, "(attributes/time)[1]")))
        changes += _staff_elements(clefs, transposition) if bar == 0 else ""
        measures.append(f"\n    <measure>{changes and f'<attributes>{changes}</attributes>'}</measure>")
        previous = key[1:]

    taken = {node.attribute("id").value() for node in select(document.root, "part | part-list//*[@id]")}
    part_id = next(f"P{number}" for number in count(1) if f"P{number}" not in taken)
    name = staff_names([track], is_sequenced=False)[0]
    listing = document.parse(
        f'<score-part id="{part_id}">{_name_elements(document, name, transposition.pitched_in)}</score-part>'
    )
    document.root.ensure_child("part-list").append_move(listing)
    node = document.parse(f'<part id="{part_id}">{"".join(measures)}</part>')
    document.root.insert_move_after(node, select(document.root, "part")[-1])
    part = Part(document, node, listing)
    if not track.is_drum:
        channel = f"<midi-channel>{_free_channel(document)}</midi-channel>"
        list_instrument(part, name, f"{channel}<midi-program>{track.program + 1}</midi-program>")
    for measure, own in zip(model.measures, part.measures, strict=True):
        _copy_bar_lines(measure, own)
    return part


def _name_elements(document: Document, name: str, pitched_in: str) -> str:
    """Numbered if another part has the name, and with a short form if the others have."""
    taken = {node.child_value().strip() for node in select(document.root, "part-list/*/part-name")}
    numbers = chain([""], (f" {number}" for number in count(2)))
    number = next(each for each in numbers if name + pitched_in + each not in taken)
    elements = f"<part-name>{escape(name + pitched_in + number)}</part-name>"
    if select(document.root, "part-list/*/part-abbreviation[normalize-space()]"):
        elements += f"<part-abbreviation>{escape(short_name(name + number))}</part-abbreviation>"
    return elements


def _free_channel(document: Document) -> int:
    """The least used. Without a channel, Verovio plays a part that follows the drums as drums."""
    used = [node.text().as_int() for node in select(document.root, "part-list/*/*/midi-channel")]
    # Players give a part that states no channel the one of its place in the score.
    used += range(1, len(select(document.root, "part")))
    return min(PITCHED_CHANNELS, key=used.count)


def key_element(key: Key, interval: Interval) -> str:
    """The signature of a concert key, for an instrument at this interval."""
    fifths = key.fifths - interval.fifths
    if abs(fifths) > (6 if interval.fifths else 7):
        fifths -= 12 if fifths > 0 else -12
    return f"<key><fifths>{fifths}</fifths>{f'<mode>{key.mode}</mode>' if key.mode else ''}</key>"


def _for_every_staff(time: Node) -> str:
    """A time signature without its staff's number or its place on the page."""
    kept = (attribute for attribute in time.attributes() if attribute.name() in ("symbol", "print-object"))
    attributes = "".join(f' {attribute.name()}="{attribute.value()}"' for attribute in kept)
    fields = select(time, "*[self::beats or self::beat-type or self::senza-misura]")
    content = "".join(f"<{field.name()}>{field.child_value()}</{field.name()}>" for field in fields)
    return f"<time{attributes}>{content}</time>"


def _staff_elements(clefs: list[Clef], transposition: _Transposition) -> str:
    if not any(transposition[:3]):
        return clef_elements(clefs)
    return (
        f"{clef_elements(clefs)}<transpose><diatonic>{transposition.diatonic}</diatonic>"
        f"<chromatic>{transposition.chromatic}</chromatic>"
        f"<octave-change>{transposition.octaves}</octave-change></transpose>"
    )


def _copy_bar_lines(measure: Node, own: Node) -> None:
    """Also the measure's number. The bracket of an ending counts in every part, but is printed only once."""
    for attribute in measure.attributes():
        if attribute.name() in ("number", "text", "implicit", "non-controlling"):
            own.append_copy(attribute)
    for barline in select(measure, "barline[not(@location = 'middle')]"):
        copy = own.append_copy(barline)
        if not copy.attribute("location"):
            is_first = not select(barline, "preceding-sibling::note")
            copy.append_attribute("location").set_value("left" if is_first and _opens(copy) else "right")
        for ending in select(copy, "ending"):
            ending.ensure_attribute("print-object").set_value("no")
        for element in select(copy, "descendant-or-self::*[@id]"):
            element.remove_attribute("id")


def _opens(barline: Node) -> bool:
    return bool(select(barline, "*[@direction = 'forward' or @type = 'start']"))
