"""Choose the staff and the spelling of each note that goes into a part."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stavemill.formats.engraving.measures import Layout
from stavemill.formats.engraving.spelling import spell
from stavemill.formats.engraving.staves import split_hands
from stavemill.formats.musicxml.splicing.folding import Folded, WrittenBars
from stavemill.formats.musicxml.splicing.parts import Attributes, Part, Timed, spelt_pitch
from stavemill.formats.notation.written import Ints
from stavemill.score import Score
from stavemill.score.score import NOTE_COLUMNS

_MIDDLE_C = 60
_DOUBLE_FLAT, _DOUBLE_SHARP = -15, 19
"""The ends of the line of fifths."""


class Spellings:
    """How the document spells each pitch class at concert pitch, bar by bar."""

    def __init__(self, parts: Sequence[Part], bars: WrittenBars) -> None:
        self._parts, self._score = parts, bars.score
        self._keys = bars.keys
        self._chord_ticks = [symbol.tick for symbol in bars.score.chords]
        self._by_bar: dict[int, dict[int, int]] = {}

    def shift(self, attributes: Attributes, bar: int, staff: int = 1) -> int:
        """The fifths from a part's spelling to the concert one. A part may be in D flat for C sharp."""
        fifths, between_keys = attributes.interval(staff).fifths, self._keys[bar].fifths - attributes.fifths
        return between_keys if (between_keys - fifths) % 12 == 0 else fifths

    def of_notes(self, bar: int) -> dict[int, int]:
        """The commonest spelling of each pitch class among all the parts' notes."""
        if bar not in self._by_bar:
            counts: Counter[int] = Counter()
            for part in self._parts:
                if bar < len(part.measures):
                    shift = self.shift(part.at(bar), bar)
                    counts.update({place + shift: n for place, n in part.spellings(bar).items()})
            self._by_bar[bar] = {7 * place % 12: place for place, _ in counts.most_common()[::-1]}
        return self._by_bar[bar]

    def find(self, pitch: int, bar: int, played_tick: int) -> int | None:
        """As in the chord symbol that is in force, or else as in the bar's other notes."""
        if index := bisect_right(self._chord_ticks, played_tick):
            chord = self._score.chords[index - 1].chord
            if pitch % 12 in chord.pitch_classes:
                return chord.spelt_notes[chord.pitch_classes.index(pitch % 12)]
        return self.of_notes(bar).get(pitch % 12)


def lay_out(
    part: Part, folded: Folded, old: Mapping[int, list[Timed]], bars: WrittenBars, spellings: Spellings
) -> tuple[Score, Layout]:
    """The notes at written pitch, and where they go. One that the part already has keeps its staff and spelling."""
    notes, resolution = folded.notes, folded.notes.resolution
    edges = bars.engraved.written
    note_bars = edges.searchsorted(notes.onset, "right") - 1
    known = {
        (bar, round(note.offset * resolution), part.sounding_pitch(bar, note)): note
        for bar, timed in old.items()
        for note in reversed(timed)
        if note.name == "note"
    }
    attributes = {bar: part.at(bar) for bar in old}
    roles = {bar: _staff_roles(own) for bar, own in attributes.items()}
    hands = _hands(notes.pitch, note_bars, attributes, roles)
    is_drum = bool(notes.is_drum.any())

    rows = []
    columns = (note_bars, notes.onset - edges[note_bars], notes.pitch, hands)
    for index, (bar, tick, pitch, hand) in enumerate(zip(*(each.tolist() for each in columns), strict=True)):
        played, copies = roles[bar]
        same = known.get((bar, tick, pitch))
        own_staff = same.staff if same and same.staff in played else played[hand]
        own = part.at(bar, tick / resolution)
        concert = spellings.find(pitch, bar, folded.played_onset[bar] + tick)
        for staff in (own_staff, *copies):
            written = pitch if is_drum else pitch - own.interval(staff).semitones
            place = _DOUBLE_FLAT - 1 if concert is None else concert - spellings.shift(own, bar, staff)
            if same and (spelt := spelt_pitch(same.node)) and spelt[0] == written:
                place = spelt[1]
            rows.append((index, written, staff - 1, place, own.fifths, own.mode == "minor"))

    indices, pitches, staves, places, fifths, is_minor = np.array(rows, np.int64).reshape(-1, 6).T
    is_spelt = (places >= _DOUBLE_FLAT) & (places <= _DOUBLE_SHARP)
    places = np.where(is_spelt, places, spell(pitches, fifths, is_minor))
    chosen: dict[str, Any] = {name: getattr(notes, name)[indices] for name in NOTE_COLUMNS} | {
        "pitch": pitches
    }
    n_staves = max(own.n_staves for own in attributes.values())
    clefs = [attributes[min(old)].clef(staff) for staff in range(1, n_staves + 1)]
    return replace(notes, **chosen), Layout(clefs, staves, places)


def _staff_roles(attributes: Attributes) -> tuple[list[int], list[int]]:
    """The staves that share the notes, and the tablature staves that show them all again."""
    staves = range(1, attributes.n_staves + 1)
    tablature = [staff for staff in staves if attributes.clef(staff).sign == "TAB"]
    played = [staff for staff in staves if staff not in tablature and not attributes.side_staves.get(staff)]
    return (played, tablature) if played else ([1], [staff for staff in tablature if staff > 1])


def _hands(
    pitch: Ints,
    note_bars: Ints,
    attributes: Mapping[int, Attributes],
    roles: Mapping[int, tuple[list[int], list[int]]],
) -> Ints:
    """0 or 1, for the first or second of the staves that are played. The hands part between their two clefs."""
    between = np.zeros(max(attributes) + 1, np.int64)
    for bar, (played, _) in roles.items():
        own = attributes[bar]
        if len(played) > 1:
            between[bar] = sum(own.clef(staff).middle_line for staff in played[:2]) // 2
            between[bar] += own.interval().semitones
    has_two = between[note_bars] > 0
    if not has_two.any():
        return np.zeros_like(pitch)
    return split_hands(note_bars, pitch - between[note_bars] + _MIDDLE_C) * has_two
