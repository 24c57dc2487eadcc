"""Tell each new note which of its part's instruments plays it, and on which string."""

from collections.abc import Sequence
from html import escape
from itertools import count, groupby

from stavemill.formats.musicxml.splicing.document import notations_of, put, remove, select
from stavemill.formats.musicxml.splicing.parts import Part, Timed
from stavemill.formats.xml_tree import Node, fields_query, string_query
from stavemill.score import Track
from stavemill.score.instruments import DRUM_NAMES

_instrument_id = string_query("instrument/@id")
_program = fields_query("@id", "midi-program")
_GUITAR_STRINGS = [64, 59, 55, 50, 45, 40]


def list_instrument(part: Part, name: str, midi: str) -> str:
    """Add an instrument to a part's listing, and give its id. `midi` is the content of its <midi-instrument>."""
    taken = {node.attribute("id").value() for node in select(part.document.root, "part-list//*[@id]")}
    ids = (f"{part.node.attribute('id').value()}-I{number}" for number in count(1))
    new_id, parse = next(each for each in ids if each not in taken), part.document.parse
    name = f"<instrument-name>{escape(name)}</instrument-name>"
    put(part.listing, parse(f'<score-instrument id="{new_id}">{name}</score-instrument>'))
    put(part.listing, parse(f'<midi-instrument id="{new_id}">{midi}</midi-instrument>'))
    return new_id


def name_instruments(part: Part, notes: Sequence[Timed], tracks: Sequence[Track], track: int) -> None:
    """Replace the engraver's instrument ids, which end in a drum's key or a track's index, by the part's own.

    Notes with no id are those of `track`. Call it while the part still has its old notes.
    """
    is_drum = tracks[track].is_drum
    listed = select(part.listing, "midi-instrument")
    by_program = {program: own_id for own_id, program in map(_program, reversed(listed))}
    used = list(dict.fromkeys(map(_instrument_id, select(part.node, "measure/note[instrument]"))))
    drums = _Drums(part, used) if is_drum else None
    for note in notes:
        element = note.node.child("instrument")
        number = int(element.attribute("id").value().rpartition("I")[2]) if element else track
        if drums and element:
            drums.name(note.node, number)
        elif used and not note.node.child("rest"):
            element = element or put(note.node, note.node.append_child("instrument"))
            element.ensure_attribute("id").set_value(by_program.get(str(tracks[number].program + 1), used[0]))
        elif element:
            note.node.remove_child(element)


class _Drums:
    """A drum that the part already plays keeps its line and note head. One that it does not list is added."""

    def __init__(self, part: Part, used: list[str]) -> None:
        self.part = part
        self.ids = {key: own_id for own_id, key in reversed(part.drum_keys.items())}
        self.ids |= {part.drum_keys[own_id]: own_id for own_id in reversed(used) if own_id in part.drum_keys}
        played = select(part.node, "measure/note[instrument and unpitched]")
        self.examples = {_instrument_id(note): note for note in reversed(played)}
        if not select(part.listing, "*[@id]") and select(part.node, "measure/note[not(rest)]"):
            # Notes that name no instrument are played by the first, which must therefore not be a single drum.
            list_instrument(part, "Drums", "<midi-channel>10</midi-channel>")

    def name(self, note: Node, key: int) -> None:
        if key not in self.ids:
            midi = f"<midi-channel>10</midi-channel><midi-unpitched>{key + 1}</midi-unpitched>"
            self.ids[key] = list_instrument(self.part, DRUM_NAMES.get(key, f"Drum {key}"), midi)
            self.part.drum_keys[self.ids[key]] = key
        note.child("instrument").attribute("id").set_value(self.ids[key])
        if example := self.examples.get(self.ids[key]):
            remove(select(note, "unpitched | notehead"))
            for look in select(example, "unpitched | notehead"):
                put(note, note.append_copy(look))


def add_frets(part: Part, bar: int, notes: Sequence[Timed]) -> None:
    """Give the notes on a tablature staff the lowest frets that reach them, from the top of each chord down."""
    attributes = part.at(bar)
    if all(clef.sign != "TAB" for clef in attributes.clefs.values()):
        return
    fretted = [
        (note.staff, note.offset, -pitch, index)
        for index, note in enumerate(notes)
        if attributes.clef(note.staff).sign == "TAB" and (pitch := part.sounding_pitch(bar, note))
    ]
    for (staff, _), chord in groupby(sorted(fretted), key=lambda row: row[:2]):
        strings = enumerate(attributes.strings.get(staff, _GUITAR_STRINGS), 1)
        for *_, lowered, index in chord:
            # A note that no free string reaches is left for the notation program to flag.
            for string, open_pitch in strings:
                if open_pitch <= -lowered:
                    place = f"<string>{string}</string><fret>{-lowered - open_pitch}</fret>"
                    technical = part.document.parse(f"<technical>{place}</technical>")
                    notations_of(notes[index].node).append_move(technical)
                    break
