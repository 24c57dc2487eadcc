"""Collect the written bars of a MuseScore document, of versions 1 to 4."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial

import numpy as np

from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import MAX_NOTES, MAX_PART_BARS, MAX_PARTS, MAX_STAVES, check_limit
from stavemill.formats.musescore.instruments import read_instrument
from stavemill.formats.musescore.marks import StaffMarks, old_line, unpack_key
from stavemill.formats.musescore.staff import SharedBars, collect_staff
from stavemill.formats.notation.values import first_text
from stavemill.formats.notation.written import EPSILON, WrittenPart, WrittenScore, join_notes
from stavemill.formats.xml_tree import (
    Node,
    boolean_query,
    bounded,
    fields_query,
    nodes_query,
    number,
    number_query,
    rich_text_query,
    string_query,
)

_NEWEST_VERSION = 4
_FIRST_COURTESY_VERSION = 4.495
_FIRST_SOUNDING_VERSION = 1.165
"""Files up to version 1.16 store the written pitch of a transposing instrument."""


def _frame_text(style: str) -> str:
    text = f"Staff[1]/VBox[1]/Text[style='{style}' or style='{style.lower()}' or subtype='{style}']"
    return f"{text}/text | {text}/html-data/html/body"


def _first_text_query(*paths: str) -> Callable[[Node], str | None]:
    queries = [rich_text_query(path) for path in paths]
    return lambda node: next((text for query in queries if (text := first_text(query(node)))), None)


_title = _first_text_query(
    "metaTag[@name='movementTitle'] | movement-title",
    "metaTag[@name='workTitle'] | work-title",
    _frame_text("Title"),
)
_composer = _first_text_query("metaTag[@name='composer']", _frame_text("Composer"))
_copyright = _first_text_query("metaTag[@name='copyright'] | rights | copyright/html-data/html/body")
_part_name = _first_text_query(
    "Instrument/longName[not(html)] | name//body", "trackName", "Instrument/trackName"
)
_settings = fields_query("Division", "Style/concertPitch")
_parts = nodes_query("Part")
_staves = nodes_query("Staff")
_instruments = nodes_query("Instrument")
_staff_setup = fields_query("eid", "linkedTo", "StaffType/@group", "useTablature")
_listed_lengths = nodes_query("siglist/sig")
_listed_length = fields_query("@tick", "nom", "denom")
_listed_keys = nodes_query("keylist/key")
_listed_key = fields_query("@tick", "@idx")
_listed_lines = nodes_query("*[tick2]")
_listed_line = fields_query("tick", "tick2", "track")
_is_ossia = boolean_query("cutaway = 1 and (small = 1 or StaffType/small = 1)")
_has_lyrics = boolean_query("Measure/voice/Chord/Lyrics | Measure/Chord/Lyrics | Measure/Lyrics")
_n_voices = number_query("count(Staff[1]/Measure/voice)")
_version = string_query("normalize-space(@version)")


def collect_musescore(root: Node) -> WrittenScore:
    major, _, minor = _version(root).partition(".")
    version = number(major, "MuseScore version", 3) + number(minor[:2], "MuseScore version") / 100
    if version >= _NEWEST_VERSION + 1:
        raise ScoreError(
            "unsupported_format", f"the file is from MuseScore {int(version)}. Export it as MusicXML."
        )
    # Each player's part is a further <Score> inside this one, and is never visited.
    node = root.child("Score") or root
    parts, staves = _parts(node), _staves(node)
    if not parts or not staves:
        raise ScoreError("malformed_score", "the MuseScore document has no staves. Save the score again.")
    check_limit(len(parts), MAX_PARTS, "parts")
    division, concert_pitch = _settings(node)
    shared = SharedBars(
        not _n_voices(node),
        version > _FIRST_COURTESY_VERSION,
        bounded(division, "number of divisions", 1, 10**6, 480),
        _old_bar_lengths(node),
    )

    score = WrittenScore(title=_title(node), composer=_composer(node), copyright=_copyright(node))
    all_marks: dict[int, StaffMarks] = {}  # by the staff's index in the score
    staff_ids: set[str] = set()
    n_staves = n_notes = 0
    for part_node in parts:
        setups = _staves(part_node)
        check_limit(len(setups), MAX_STAVES, "staves in one part")
        own_staves = staves[n_staves : n_staves + len(setups)]
        has_lyrics = partial(_any_has_lyrics, own_staves)
        name = _part_name(part_node) or ""
        instrument = read_instrument(
            next(iter(_instruments(part_node)), part_node), name, has_lyrics, score.warnings
        )
        part = WrittenPart(name, sounds=[instrument.sound] * max(len(setups), 1))
        is_ossia = list(map(_is_ossia, setups))
        arrays = []
        for staff, (setup, staff_node) in enumerate(zip(setups, own_staves, strict=False), 1):
            own_id, linked_to, group, is_tablature = _staff_setup(setup)
            # Linked staves show the same notes, and may each name the other. The first is played.
            if linked_to not in staff_ids:
                marks = StaffMarks(
                    score, part, staff, len(setups), instrument, concert_pitch == "1", has_lyrics
                )
                all_marks[n_staves + staff - 1] = marks
                notes = collect_staff(staff_node, shared, marks)
                if is_ossia[staff - 1] and not all(is_ossia):
                    score.warnings.add("guessed_ossia")
                else:
                    arrays.append(notes)
                _add_old_keys(setup, shared, marks)
                if group == "tablature" or is_tablature == "1":
                    part.tablature_staves.add(staff)
            staff_ids.update({own_id, str(n_staves + staff)} - {""})
        n_staves += len(setups)
        n_notes += sum(map(len, arrays))
        check_limit(n_notes, MAX_NOTES, "notes")
        check_limit(len(shared.lengths) * len(parts), MAX_PART_BARS, "bars, counting every part")
        part.notes = join_notes(arrays)
        if version < 2:
            part.notes["tie_stop"] = 1  # version 1 marks only where a tie starts
        if version < _FIRST_SOUNDING_VERSION and concert_pitch != "1":
            part.notes["pitch"] += instrument.interval[1]
        score.parts.append(part)

    _add_old_lines(node, shared, all_marks)
    _set_bar_lengths(score, shared)
    for marks in all_marks.values():
        marks.finish()
    if pitched := [marks for marks in all_marks.values() if not marks.instrument.sound.is_drum]:
        marks = min(pitched, key=lambda marks: (not marks.keys, marks.instrument.interval[1] % 12 != 0))
        score.keys = [*marks.keys, marks.unsigned_key]  # at one place, the first counts
    return score


def _any_has_lyrics(staves: list[Node]) -> bool:
    return any(map(_has_lyrics, staves))


def _set_bar_lengths(score: WrittenScore, shared: SharedBars) -> None:
    """The file gives each bar's length. In a damaged one, notes may sound on into the next bar."""
    lengths = np.array(shared.lengths) + EPSILON
    for part in score.parts:
        part.bar_lengths = shared.lengths
        if (part.notes["offset"] + part.notes["duration"] > lengths[part.notes["bar"]]).any():
            score.warnings.add("overfull_bar")


def _old_bar_lengths(node: Node) -> list[tuple[float, float]]:
    return [
        (
            number(tick, "tick"),
            4 * number(beats, "time signature") / bounded(unit, "time signature", 1, 10**4, 4),
        )
        for tick, beats, unit in map(_listed_length, reversed(_listed_lengths(node)))
    ]


def _old_place(tick_text: str, shared: SharedBars) -> tuple[int, float]:
    tick = max(number(tick_text, "tick"), 0)
    bar = bisect_right(shared.starts, tick / shared.ticks_per_quarter + EPSILON) - 1
    return bar, shared.offset_of(tick, bar)


def _add_old_keys(setup: Node, shared: SharedBars, marks: StaffMarks) -> None:
    """Version 1 lists a staff's keys apart from its bars."""
    if listed := _listed_keys(setup):
        marks.keys = [
            marks.key_at(*_old_place(tick, shared), unpack_key(packed))
            for tick, packed in map(_listed_key, listed)
        ]


def _add_old_lines(node: Node, shared: SharedBars, all_marks: dict[int, StaffMarks]) -> None:
    """Version 1 lists endings, hairpins and other lines after the staves."""
    for line in _listed_lines(node):
        start, end, track = _listed_line(line)
        if marks := all_marks.get(max(int(number(track, "track")), 0) // 4):
            marks.add_line(old_line(line), *_old_place(start, shared), *_old_place(end, shared))
