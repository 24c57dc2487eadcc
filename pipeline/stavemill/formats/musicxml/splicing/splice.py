"""Splice an edit into a MusicXML file: new parts, new bars, and other notes in some of the old bars."""

from collections.abc import Iterable
from dataclasses import replace
from math import lcm
from typing import Any

import numpy as np

from stavemill.formats.engraving.document import to_musicxml
from stavemill.formats.engraving.quantise import BASE_DIVISIONS
from stavemill.formats.musicxml.reader import collect_musicxml
from stavemill.formats.musicxml.splicing.document import (
    Document,
    cannot_splice,
    document_xml,
    in_same_container,
    select,
)
from stavemill.formats.musicxml.splicing.folding import WrittenBars
from stavemill.formats.musicxml.splicing.layout import Spellings
from stavemill.formats.musicxml.splicing.new_bars import add_bars, join_filler
from stavemill.formats.musicxml.splicing.new_parts import add_part
from stavemill.formats.musicxml.splicing.parts import Part, parts_of
from stavemill.formats.musicxml.splicing.rewriting import rewrite
from stavemill.formats.musicxml.splicing.styles import break_multiple_rests, repeating_bars
from stavemill.formats.notation.perform import Performance, trace_performance
from stavemill.formats.notation.written import WrittenScore
from stavemill.formats.xml_tree import parse_xml
from stavemill.score import Score
from stavemill.score.edits import Edit
from stavemill.score.score import NOTE_COLUMNS
from stavemill.score.ticks import at_resolution


def splice_musicxml(data: bytes, before: Score, edit: Edit) -> bytes:
    """The file with the edit made in it, or raise `ScoreError`. A bar that is repeated changes on every pass.

    Args:
        data: The contents of a .musicxml or .mxl file.
        before: The score that they read as.
        edit: What changes.
    """
    xml = document_xml(data)
    written, played = _read(xml)
    if len(played.score) != len(before) or played.score.tracks != before.tracks:
        raise cannot_splice("the file is not the one that the edit was made for. Open it again.")
    resolution = lcm(edit.added.resolution, BASE_DIVISIONS)
    old, added = at_resolution(before, resolution), at_resolution(edit.added, resolution)
    after = _with_notes(added, old.select(~edit.removed))
    if any(part.notes["attack"].any() or part.notes["release"].any() for part in written.parts):
        # This is our own engraving of a performance. It holds nothing but the notes, and not in their own bars.
        return in_same_container(data, to_musicxml(after))

    document = Document(xml)
    parts = parts_of(document)
    n_old = len(played.bar_ticks)
    bars = _written_bars(played, after, edit.new_bars * (resolution // edit.added.resolution))
    appended = range(len(played.order), len(bars.order))
    has_filler = bool(appended) and bars.played_edges[appended.start] < _first_new_tick(edit, resolution)
    if appended:
        _check_has_every_bar(parts, n_old)
        add_bars(parts, old, bars, has_filler)
        parts = parts_of(document)

    spellings, removed = Spellings(parts, bars), old.select(edit.removed)
    model = next(part for part in reversed(parts) if len(part.measures) == len(bars.lengths))
    with_new_notes: set[int] = set()
    for index, part in enumerate(parts):
        tracks = _tracks_shown(index, written, played)
        new, gone = (notes.select(np.isin(notes.track, tracks)) for notes in (added, removed))
        sounding = bars.played_bars(new.onset, new.onset + new.duration)
        changed = sorted({*sounding, *bars.played_bars(gone.onset, gone.onset + 1), *appended})
        if changed:
            _check_has_every_bar([part], len(bars.lengths))
            passes = bars.passes(changed, edit.bars)
            repeating = set(repeating_bars(written.parts[index], passes))
            passes = bars.passes([p for p, bar in enumerate(bars.order) if bar in repeating], None) | passes
            notes = after.select(np.isin(after.track, tracks))
            rewrite(part, bars.fold(notes, dict(sorted(passes.items()))), bars, spellings, None)
            with_new_notes.update(bars.order[bar] for bar in sounding)
    new_parts = []
    for track in np.intersect1d(added.track, edit.new_tracks).tolist():
        notes = added.select(added.track == track)
        sounding = bars.played_bars(notes.onset, notes.onset + notes.duration)
        # A bar that is never played, or in which the part rests, still needs its rests.
        passes = dict.fromkeys(range(len(bars.lengths)), len(bars.order)) | bars.passes(sounding, edit.bars)
        new_parts.append(add_part(document, model, notes, bars))
        rewrite(new_parts[-1], bars.fold(notes, passes), bars, spellings, parts[0])
        with_new_notes.update(bars.order[bar] for bar in sounding)
    break_multiple_rests(parts, with_new_notes)

    is_joined = has_filler and played.order.count(n_old - 1) == 1 and played.order[-1] == n_old - 1
    for part in parts_of(document) if is_joined else ():
        join_filler(part, n_old, bars.lengths[n_old - 1] / resolution)
    xml = document.save()
    if appended:
        _check_is_reached(xml, played.order, n_old)
    return in_same_container(data, xml)


def measure_numbers(data: bytes) -> list[str]:
    """The number that a MusicXML file prints on each bar, in the order in which they are played."""
    xml = document_xml(data)
    document = Document(xml)
    measures = max((select(part, "measure") for part in select(document.root, "part")), key=len)
    numbers = [measure.attribute("number").value() or str(bar) for bar, measure in enumerate(measures, 1)]
    return [numbers[bar] for bar in _read(xml)[1].order]


def _read(xml: bytes) -> tuple[WrittenScore, Performance]:
    tree = parse_xml(xml, is_utf8=True)
    if tree.document_element().name() not in ("score-partwise", "score-timewise"):
        raise cannot_splice("only MIDI and MusicXML files can be edited. Export the score as MusicXML.")
    written = collect_musicxml(tree.document_element())
    played = trace_performance(written)
    if not played.order:
        raise cannot_splice("the score has no bars. Add some, and export it again.")
    return written, played


def _with_notes(score: Score, more: Score) -> Score:
    columns: dict[str, Any] = {
        name: np.append(getattr(score, name), getattr(more, name)) for name in NOTE_COLUMNS
    }
    ordered = Score.from_notes(score.resolution, **columns)
    return replace(score, **{name: getattr(ordered, name) for name in NOTE_COLUMNS})


def _first_new_tick(edit: Edit, resolution: int) -> int:
    return int(edit.new_bars[0]) * (resolution // edit.added.resolution)


def _written_bars(played: Performance, after: Score, new_edges: Iterable[int]) -> WrittenBars:
    """The document's bars, then the new ones. If its last bar is short, the first of those makes up the rest."""
    lengths = [ticks * (after.resolution // played.score.resolution) for ticks in played.bar_ticks]
    end = sum(lengths[bar] for bar in played.order)
    new = np.diff([end, *(edge for edge in new_edges if edge > end)]).tolist()
    return WrittenBars(after, [*played.order, *range(len(lengths), len(lengths) + len(new))], lengths + new)


def _tracks_shown(part: int, written: WrittenScore, played: Performance) -> list[int]:
    """A part's tracks. Tablature that only doubles the part above it has none of its own, and shows that part's."""
    own = written.parts[part]
    if part not in played.track_parts and own.tablature_staves and len(own.notes):
        part -= 1
    return [track for track, owner in enumerate(played.track_parts) if owner == part]


def _check_has_every_bar(parts: list[Part], n_bars: int) -> None:
    for part in parts:
        if len(part.measures) < n_bars:
            raise cannot_splice(
                f"the part {part.name!r} leaves out some of the score's bars. "
                "Open the score in a notation program and export it again."
            )


def _check_is_reached(xml: bytes, old_order: list[int], n_old: int) -> None:
    played = _read(xml)[1]
    if played.order != [*old_order, *range(n_old, len(played.bar_ticks))]:
        raise cannot_splice(
            "the score's repeats and jumps would not lead to new bars at its end. Write the last ones out first."
        )
