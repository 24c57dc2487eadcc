"""Some bars of a MusicXML document, in its own notation."""

from collections.abc import Container
from functools import lru_cache

from stavemill.formats.musicxml.reader import collect_musicxml
from stavemill.formats.musicxml.splicing.document import (
    Document,
    document_xml,
    in_same_container,
    remove,
    remove_marks,
    select,
)
from stavemill.formats.notation.perform import trace_performance
from stavemill.formats.xml_tree import Node, parse_xml

_LASTING = (
    "divisions",
    "key",
    "time",
    "staves",
    "part-symbol",
    "instruments",
    "clef",
    "staff-details",
    "transpose",
)
"""The children of <attributes> that hold until they are changed, in the schema's order."""
_OPENING_ATTRIBUTES = "attributes[not(preceding-sibling::note or preceding-sibling::forward)]"
_SPANS = {
    "slur": "note/notations/slur",
    "wedge": "direction/direction-type/wedge",
    "ending": "barline/ending",
}


@lru_cache(maxsize=4)
def written_order(data: bytes) -> tuple[int, ...]:
    """The index of the measure that each played bar is written in."""
    tree = parse_xml(document_xml(data), is_utf8=True)
    return tuple(trace_performance(collect_musicxml(tree.document_element())).order)


def musicxml_passage(data: bytes, played: range) -> bytes:
    """A document with only the measures that some played bars use, and the clefs and signatures in force."""
    kept = set(written_order(data)[played.start : played.stop])
    document = Document(document_xml(data))
    for part in select(document.root, "part"):
        _keep_measures(part, kept)
    if 0 not in kept:
        remove(select(document.root, "credit"))
    return document.save()


def cut_musicxml(data: bytes, n_played: int) -> bytes:
    """The file as far as the last measure that its first `n_played` bars use."""
    n_kept = max(written_order(data)[:n_played]) + 1
    document = Document(document_xml(data))
    for part in select(document.root, "part"):
        measures = select(part, "measure")
        if len(measures) > n_kept:
            remove(measures[n_kept:])
            _drop_open_marks(part)
    return in_same_container(data, document.save())


def _keep_measures(part: Node, kept: Container[int]) -> None:
    skipped: list[Node] = []
    for bar, measure in enumerate(select(part, "measure")):
        if bar not in kept:
            skipped.append(measure)
        elif skipped:
            changes = [each for gone in skipped for each in select(gone, "attributes/*")]
            _open_with(measure, changes + select(measure, f"{_OPENING_ATTRIBUTES}/*"))
            remove(skipped)
            skipped = []
    remove(skipped)


def _open_with(measure: Node, changes: list[Node]) -> None:
    """Give a measure one <attributes>, with the last change of each kind for each staff."""
    latest: dict[tuple[int, str], Node] = {}
    for change in changes:
        if change.name() in _LASTING:
            rank, staff = _LASTING.index(change.name()), change.attribute("number").value()
            staff = staff or ("1" if change.name() in ("clef", "staff-details") else "")
            if not staff:  # It is for every staff.
                latest = {key: node for key, node in latest.items() if key[0] != rank}
            latest[rank, staff] = change
    attributes = measure.prepend_child("attributes")
    for key in sorted(latest):
        attributes.append_move(latest[key])
    remove(select(measure, "attributes[not(*)]"))


def _drop_open_marks(part: Node) -> None:
    """Remove the ties, slurs, hairpins and volta brackets whose ends were cut off."""
    tied: dict[tuple[str, ...], Node] = {}
    for note in select(part, "measure/note[tie]"):
        pitch = tuple(each.child_value() for each in select(note, "pitch/* | unpitched/*"))
        tied.pop(pitch, None)
        if select(note, "tie[@type = 'start']"):
            tied[pitch] = note
    for note in tied.values():
        remove_marks(select(note, "tie[@type = 'start'] | notations/tied[@type = 'start']"))

    for name, path in _SPANS.items():
        begun: dict[str, Node] = {}
        for mark in select(part, f"measure/{path}[@type != 'continue']"):
            number = mark.attribute("number").value() or "1"
            begun.pop(number, None)
            if mark.attribute("type").value() not in ("stop", "discontinue"):
                begun[number] = mark
        (remove_marks if name == "slur" else remove)(begun.values())
    remove(select(part, "measure/direction/direction-type[not(*)]"))
    remove(select(part, "measure/direction[not(direction-type)]"))
