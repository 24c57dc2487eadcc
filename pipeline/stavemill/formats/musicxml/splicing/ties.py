"""Keep ties whole where they cross the edge of an edit."""

from collections.abc import Iterable
from typing import NamedTuple

from stavemill.formats.musicxml.splicing.document import notations_of, put, remove, remove_marks, select
from stavemill.formats.musicxml.splicing.folding import Folded, WrittenBars
from stavemill.formats.musicxml.splicing.parts import Part, Timed
from stavemill.formats.xml_tree import Node, string_query

_tie_types = string_query("tie/@type, tie[2]/@type, notations/tied/@type, notations/tied[2]/@type")
_OF_A_SOUNDING_NOTE = (
    "*[self::pitch or self::unpitched or self::tie or self::instrument or self::accidental or self::stem"
    " or self::notehead or self::notehead-text]"
)
_OF_A_PITCH = "notations/*[not(self::tuplet or self::fermata or self::dynamics)]"


class _OpenTies(NamedTuple):
    """The ties that cross a bar's two bar lines, by sounding pitch."""

    entering: dict[int | None, list[list[Node]]]
    """For each, the notes of the bar that it joins."""
    leaving: dict[int | None, list[Node]]
    """For each, its last note."""


def settle_ties(part: Part, folded: Folded, bars: WrittenBars) -> list[Node]:
    """Untie what no longer meets its other end, and give the notes outside the edit that removed notes were tied to.

    Call it before the bars are rewritten. It narrows `held_in` and `held_out` to the ties that can be written.
    """
    rewritten, (before, after) = folded.played_onset.keys(), bars.neighbours
    old: dict[int, _OpenTies] = {-1: _OpenTies({}, {})}
    silenced: dict[Node, Node] = {}

    def was(bar: int) -> _OpenTies:
        if bar not in old:
            old[bar] = _open_ties(part, bar)
        return old[bar]

    def enters(bar: int, pitch: int | None) -> bool:
        return pitch in (folded.held_in[bar] if bar in rewritten else was(bar).entering)

    def leaves(bar: int, pitch: int | None) -> bool:
        if bar in rewritten:
            return pitch in folded.held_out[bar]
        return any(note.hash_value() not in silenced for note in was(bar).leaving.get(pitch, ()))

    waiting = [following for bar in rewritten for following in after[bar] - rewritten]
    while waiting:
        bar = waiting.pop()
        for pitch, chains in list(was(bar).entering.items()):
            was_tied = [pitch in was(previous).leaving for previous in before[bar]]
            if not any(was_tied) or any(leaves(previous, pitch) for previous in before[bar]):
                continue
            del was(bar).entering[pitch]
            if all(was_tied):
                silenced |= {note.hash_value(): note for chain in chains for note in chain}
                waiting += after[bar] - rewritten
            else:  # it was struck on another pass, so it stays
                _untie((chain[0] for chain in chains), "stop")

    for bar in {previous for first in rewritten for previous in before[first] - rewritten}:
        for pitch, notes in was(bar).leaving.items():
            was_tied = [pitch in was(following).entering for following in after[bar] & rewritten]
            if any(was_tied) and not any(enters(following, pitch) for following in after[bar]):
                _untie(notes, "start")

    for bar in rewritten:
        folded.held_in[bar] = {p for p in folded.held_in[bar] if any(leaves(b, p) for b in before[bar])}
        folded.held_out[bar] = {p for p in folded.held_out[bar] if any(enters(b, p) for b in after[bar])}
    return list(silenced.values())


def _open_ties(part: Part, bar: int) -> _OpenTies:
    ties = _OpenTies({}, {})
    chains: dict[int | None, list[tuple[Timed, list[Node]]]] = {}
    tied = [(note, types) for note in part.timed(bar) if (types := _tie_types(note.node))]
    for note, types in sorted(tied, key=lambda each: each[0].offset):
        pitch, chain = part.sounding_pitch(bar, note), []
        open_chains = chains.setdefault(pitch, [])
        if "stop" in types or "continue" in types:
            # A unison in another voice may be tied at the same time.
            earlier = [each for each in open_chains if each[0].offset < note.offset or not each[0].length]
            if earlier:
                joined = min(earlier, key=lambda each: each[0].voice != note.voice)
                open_chains.remove(joined)
                chain = joined[1]
            else:
                ties.entering.setdefault(pitch, []).append(chain)
        chain.append(note.node)
        if "start" in types or "continue" in types:
            open_chains.append((note, chain))
    ties.leaving.update({pitch: [note.node for note, _ in own] for pitch, own in chains.items() if own})
    return ties


def _untie(notes: Iterable[Node], end: str) -> None:
    for note in notes:
        remove_marks(select(note, f"tie[@type='{end}'] | notations/tied[@type='{end}']"))


def tie_over_edges(part: Part, bar: int, notes: list[Timed], folded: Folded) -> None:
    """Tie the new notes of a bar to those that they continue, or that continue them."""
    if not (folded.held_in[bar] or folded.held_out[bar]):
        return
    length = max(note.offset + note.length for note in notes)
    for end, held in (("stop", folded.held_in[bar]), ("start", folded.held_out[bar])):
        for note in notes:
            is_at_edge = (note.offset if end == "stop" else length - note.offset - note.length) < 1e-6
            if is_at_edge and part.sounding_pitch(bar, note) in held:
                tie, tied = (part.document.parse(f'<{tag} type="{end}"/>') for tag in ("tie", "tied"))
                if end == "stop":
                    note.node.insert_move_after(tie, note.node.child("duration"))
                    notations_of(note.node).prepend_move(tied)
                else:
                    put(note.node, tie)
                    notations_of(note.node).append_move(tied)


def silence(note: Node) -> None:
    """Take a note out of its chord, or make a rest of it. Its beams, tuplet and lyrics stay."""
    (following,) = select(note, "following-sibling::note[1][chord]") or [None]
    if note.child("chord") or following:
        if not note.child("chord"):
            following.remove_child("chord")
        (heir,) = (
            select(note, "preceding-sibling::note[not(chord)][1]") if note.child("chord") else [following]
        )
        remove_marks(select(note, "notations/*[self::tied or self::technical or self::arpeggiate]"))
        for mark in select(note, "notations | lyric") + ([] if heir.child("beam") else select(note, "beam")):
            put(heir, mark)
        remove([note])
    else:
        remove(select(note, _OF_A_SOUNDING_NOTE))
        remove_marks(select(note, _OF_A_PITCH))
        put(note, note.append_child("rest"))


def is_alone(note: Node) -> bool:
    return not (note.child("chord") or select(note, "following-sibling::note[1][chord]"))
