"""Put other chord symbols into some bars of a document."""

from collections import defaultdict

from stavemill.formats.musicxml.harmony import harmony_content
from stavemill.formats.musicxml.passages import written_order
from stavemill.formats.musicxml.splicing.document import (
    Document,
    document_xml,
    in_same_container,
    remove,
    select,
)
from stavemill.formats.musicxml.splicing.parts import Part, parts_of
from stavemill.score import Chord, Score
from stavemill.score.bars import bar_edges

_Placed = list[tuple[float, Chord]]
"""A bar's chords, each after its offset in quarter notes."""


def changed_chord_bars(before: Score, after: Score) -> dict[int, _Placed]:
    """The new chords of each played bar whose symbols differ."""
    old, new = _by_bar(before), _by_bar(after)
    return {bar: new[bar] for bar in sorted({*old, *new}) if old[bar] != new[bar]}


def splice_chord_symbols(data: bytes, changed: dict[int, _Placed]) -> bytes:
    """The file with those bars' symbols replaced. The first pass that changes a repeated bar serves them all."""
    order, document = written_order(data), Document(document_xml(data))
    parts = parts_of(document)
    showing = [part for part in parts if select(part.node, "measure/harmony")] or parts[:1]
    by_measure = {order[bar]: chords for bar, chords in reversed(changed.items()) if bar < len(order)}
    for part in showing:
        for bar, chords in by_measure.items():
            if bar < len(part.measures):
                _replace(part, bar, chords)
    return in_same_container(data, document.save())


def _by_bar(score: Score) -> dict[int, _Placed]:
    edges, bars = bar_edges(score), defaultdict(list)
    for tick, chord in score.chords:
        bar = int(edges.searchsorted(tick, "right")) - 1
        bars[bar].append(((tick - int(edges[bar])) / score.resolution, chord))
    return bars


def _replace(part: Part, bar: int, chords: _Placed) -> None:
    remove(select(part.measures[bar], "harmony"))
    music = [each for each in part.timed(bar) if each.name in ("note", "forward") and not each.in_chord]
    for offset, chord in chords if music else ():
        anchor = min(music, key=lambda each: (each.offset > offset, abs(each.offset - offset)))
        interval = part.at(bar, offset).interval()
        content = harmony_content(chord.transposed(-interval.semitones, -interval.fifths))
        if late := round((offset - anchor.offset) * anchor.divisions, 6):
            content += f'<offset sound="yes">{late:g}</offset>'
        part.measures[bar].insert_move_before(
            part.document.parse(f"<harmony>{content}</harmony>"), anchor.node
        )
