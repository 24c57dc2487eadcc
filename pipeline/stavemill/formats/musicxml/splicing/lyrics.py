"""Move the words of a rewritten bar onto its new notes."""

from collections.abc import Sequence

from stavemill.formats.musicxml.splicing.document import put, remove, select
from stavemill.formats.musicxml.splicing.parts import Timed
from stavemill.formats.xml_tree import Node, boolean_query, string_query

_is_struck = boolean_query("not(rest or tie[@type='stop'])")
_verse = string_query("@number", "@name")
_SYLLABIC = {(True, True): "single", (True, False): "begin", (False, True): "end", (False, False): "middle"}
"""By whether a syllable starts a word, and whether it ends one."""


def move_lyrics(old: Sequence[Timed], new: Sequence[Timed]) -> None:
    """Each syllable goes, in order, to the nearest note. With too few notes, some syllables share one.

    Args:
        old: The elements that the bar had.
        new: The notes and rests of the first voice on each of its staves.
    """
    sung = [note for note in old if note.name == "note" and note.node.child("lyric")]
    for staff in {note.staff for note in sung}:
        own = sorted((note for note in sung if note.staff == staff), key=lambda note: note.offset)
        on_staff = [note for note in new if note.staff == staff] or new
        notes = [note for note in on_staff if _is_struck(note.node)] or on_staff[:1]
        offsets = sorted({note.offset for note in own})
        place = dict(zip(offsets, _align(offsets, [note.offset for note in notes]), strict=True))
        for note in own:
            for lyric in select(note.node, "lyric[text]"):
                # The next note has words of its own, or there is none, so the syllable is no longer held.
                if place[note.offset] + 1 in (*place.values(), len(notes)):
                    remove(select(lyric, "extend"))
                _add_syllable(notes[place[note.offset]].node, lyric)


def _align(syllables: Sequence[float], notes: Sequence[float]) -> list[int]:
    """The note of each syllable, given the times of both."""
    if len(notes) < len(syllables):
        return [index * len(notes) // len(syllables) for index in range(len(syllables))]
    chosen: list[int] = []
    for index, time in enumerate(syllables):
        free = range(chosen[-1] + 1 if chosen else 0, len(notes) - len(syllables) + index + 1)
        chosen.append(min(free, key=lambda note: abs(notes[note] - time)))
    return chosen


def _add_syllable(note: Node, lyric: Node) -> None:
    earlier = next((other for other in select(note, "lyric") if _verse(other) == _verse(lyric)), None)
    if earlier is None:
        put(note, lyric)
        return
    first, second = (each.child_value("syllabic").strip() or "single" for each in (earlier, lyric))
    words = " ".join(text.child_value() for text in select(lyric, "text"))
    last = select(earlier, "text")[-1]
    last.text().set(last.child_value() + ("" if first in ("begin", "middle") else " ") + words)
    syllabic = earlier.child("syllabic") or earlier.prepend_child("syllabic")
    syllabic.text().set(_SYLLABIC[first in ("single", "begin"), second in ("single", "end")])
