"""Keep slurs and other lines whole where one of their ends is on a note that goes.

Hairpins, pedal and octave lines are directions. Those stay where they are, so they need no care.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stavemill.formats.musicxml.splicing.document import notations_of, remove_marks, select
from stavemill.formats.musicxml.splicing.parts import Part, Timed
from stavemill.formats.xml_tree import Node, fields_query

_ENDS = (
    "notations/descendant::*[self::slur or self::glissando or self::slide or self::wavy-line"
    " or self::hammer-on or self::pull-off]"
)
_end = fields_query("name()", "@number", "@type", "ancestor::note/staff")
_PLACED_BY = ("default-x", "default-y", "relative-x", "relative-y", "bezier-x", "bezier-y")


class End(NamedTuple):
    node: Node
    note: Node
    bar: int
    staff: int


def lines_of(part: Part) -> list[list[End]]:
    """The ends of each line, from its start to its stop. Lines that lack either are left out."""
    lines = []
    started: dict[tuple[str, str], list[End]] = {}
    stopped_early: dict[tuple[str, str], End] = {}
    for note in select(part.node, f"measure/note[notations][{_ENDS}]"):
        bar = part.bar_of(note)
        # One line may stop on the note where the next starts, and files list the two in either order.
        ends = sorted(
            ((_end(node), node) for node in select(note, _ENDS)), key=lambda end: end[0][2] == "start"
        )
        for (name, label, kind, staff), node in ends:
            end, key = End(node, note, bar, int(staff) if staff.isdigit() else 1), (name, label or "1")
            if kind == "start":
                # A line that crosses to an earlier staff or voice has its stop first in the measure.
                stop = stopped_early.pop(key, None)
                if stop and stop.bar == bar:
                    lines.append([end, stop])
                else:
                    started[key] = [end]
            elif key in started:
                started[key].append(end)
                if kind == "stop":
                    lines.append(started.pop(key))
            elif kind == "stop":
                stopped_early[key] = end
    return lines


def mend_lines(lines: list[list[End]], new_notes: Mapping[int, Sequence[Timed]], rests: set[int]) -> None:
    """A slur that crosses into a rewritten bar ends on its nearest new note. Other broken lines are removed.

    Args:
        lines: From `lines_of`, before the edit.
        new_notes: The first voice on each staff of each rewritten bar.
        rests: The hashes of the notes outside those bars that become rests.
    """
    for line in lines:
        start, stop = line[0], line[-1]
        is_lost = [end.bar in new_notes or end.note.hash_value() in rests for end in (start, stop)]
        if not any(is_lost):
            continue
        lost = start if is_lost[0] else stop
        notes = [
            note.node
            for note in new_notes.get(lost.bar, ())
            if note.staff == lost.staff and not note.node.child("rest")
        ]
        if all(is_lost) or not notes or lost.node.name() != "slur":
            remove_marks(end.node for end in line if end.bar not in new_notes)
            continue
        for name in _PLACED_BY:
            lost.node.remove_attribute(name)
        if lost is start:
            notations_of(notes[-1]).append_move(lost.node)
        else:
            notations_of(notes[0]).prepend_move(lost.node)
