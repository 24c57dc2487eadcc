"""The MusicXML of each part's notes, bar by bar."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from stavemill.formats.engraving import directions, played, spelling, staves
from stavemill.formats.engraving.quantise import Bars, Ints, written_times
from stavemill.formats.engraving.rhythm import Value, note_values
from stavemill.formats.engraving.staves import VOICES_PER_STAFF, Chord, Clef
from stavemill.formats.musicxml.directions import FORTE_VELOCITY
from stavemill.score import Key, Score, Track
from stavemill.score.bars import full_bar_ticks
from stavemill.score.parts import part_of_track
from stavemill.score.pedal import join_pedals
from stavemill.score.score import DEFAULT_VELOCITY

_FLAGLESS = {"quarter", "half", "whole", "breve"}
_HIDDEN_REST = '<note print-object="no"><rest/>'
_STACCATO = "<articulations><staccato/></articulations>"
_BEGIN, _CONTINUE, _END = (f'<beam number="1">{role}</beam>' for role in ("begin", "continue", "end"))


@dataclass(frozen=True)
class EngravedPart:
    id: str
    track: Track
    clefs: list[Clef]
    instruments: dict[int, Track]
    """By the number in each one's id, which for a drum is its key."""
    bars: list[str]
    """The marks, notes and rests of each bar."""
    is_played: bool = False
    """Whether it has pitched notes that were played or sequenced, and not notated."""
    clef_changes: dict[int, Clef] = field(default_factory=dict)
    """By bar, for a part on one staff."""


class Layout(NamedTuple):
    """What is already settled for notes that go into an existing document. Their pitches are the written ones."""

    clefs: list[Clef]
    staff: Ints
    """Of each note, from 0."""
    place: Ints
    """Each note's spelling, on the line of fifths."""


@dataclass(frozen=True)
class _NoteElements:
    """For each note of a track: when it is played, and the pieces of its element."""

    onset: list[int]
    end: list[int]
    pitch: list[int]
    dynamics: list[str]
    instrument: list[str]
    name: list[str]
    accidental: list[str]
    notehead: list[str]
    is_drum: bool
    is_detached: list[bool]
    """Whether it was played for under half of its written length."""


def engraved_parts(score: Score, bars: Bars, keys: list[Key]) -> list[EngravedPart]:
    """One for each player who has notes."""
    part = part_of_track(score)[score.track]
    return [engraved_part(score.select(part == number), bars, keys) for number in np.unique(part)]


def engraved_part(notes: Score, bars: Bars, keys: list[Key], layout: Layout | None = None) -> EngravedPart:
    own = {index: notes.tracks[index] for index in np.unique(notes.track).tolist()}
    part_id, track = f"P{min(own) + 1}", own[min(own)]
    # MusicXML gives each drum an instrument of its own, as it does each sound that a player changes to.
    instrument = notes.pitch if track.is_drum else notes.track
    instruments = dict.fromkeys(np.unique(instrument).tolist(), track) if track.is_drum else own
    elements = {number: f'<instrument id="{part_id}-I{number}"/>' for number in instruments}
    pitch, end = notes.pitch, notes.onset + notes.duration
    start, stop, is_played = written_times(bars, notes.onset, end, has_lengths=not track.is_drum)
    bar = np.searchsorted(bars.written, start, "right") - 1
    clefs, staff, place = layout or _own_layout(track, pitch, bar, keys)

    voices_by_staff = []
    for number in range(len(clefs)):
        on_staff = np.flatnonzero(staff == number)
        if track.is_drum:
            voices = [played.hits(on_staff, start, pitch, bars)]
        elif is_played:
            voices = played.played_voices(on_staff, start, stop, pitch, track.program, bars)
        else:
            stop[on_staff] = staves.thin_out(start[on_staff], stop[on_staff], bars.written[bar[on_staff] + 1])
            voices = staves.assign_voices(staves.gather_chords(on_staff, start, stop, pitch))
        voices_by_staff.append(voices)
    chords = [chord for voices in voices_by_staff for voice in voices for chord in voice]
    written = _NoteElements(
        notes.onset.tolist(),
        end.tolist(),
        pitch.tolist(),
        _dynamics(notes.velocity),
        [elements[number] for number in instrument.tolist()]
        if track.is_drum or len(own) > 1
        else [""] * len(pitch),
        *(_drum_names(pitch) if track.is_drum else _pitch_names(pitch, place, start, bar, staff, keys)),
        track.is_drum,
        _detached([] if track.is_drum else chords, notes.duration, bars.divisions),
    )

    pedals = join_pedals(pedal._replace(track=0) for pedal in notes.pedals if pedal.track in own)
    note_times = [time for chord in chords for time in (chord.start, chord.stop)] if pedals else []
    pedal_marks = list(directions.pedal_marks(pedals, bars, np.append(bars.written, note_times), len(clefs)))
    marks = [
        *directions.dynamic_marks(start, bar, notes.velocity),
        *pedal_marks,
        *(directions.technique_marks(start, notes.program) if len(own) > 1 else ()),
    ]
    before = directions.direction_elements(marks, bars)
    lines = _bars(voices_by_staff, written, bars, [mark.tick for mark in pedal_marks])
    contents = [before.get(n, "") + text for n, text in enumerate(lines)]
    changes = staves.clef_changes(clefs[0], bar, pitch) if len(clefs) == 1 and not track.is_drum else {}
    clefs = [changes.pop(0)] if 0 in changes else clefs
    return EngravedPart(
        part_id, track, clefs, instruments, contents, is_played and not track.is_drum, changes
    )


def _own_layout(track: Track, pitch: Ints, bar: Ints, keys: list[Key]) -> Layout:
    clefs = staves.choose_clefs(track, pitch)
    staff = staves.split_hands(bar, pitch) if len(clefs) == 2 else np.zeros_like(pitch)
    fifths, is_minor = np.array([(key.fifths, key.mode == "minor") for key in keys])[bar].T
    return Layout(clefs, staff, spelling.spell(pitch, fifths, is_minor))


def silent_part(bars: Bars) -> EngravedPart:
    """MusicXML needs at least one part."""
    return EngravedPart("P1", Track(), [staves.TREBLE], {0: Track()}, silent_bars(bars, 1))


def silent_bars(bars: Bars, n_staves: int) -> list[str]:
    no_notes = _NoteElements([], [], [], [], [], [], [], [], False, [])
    return _bars([[]] * n_staves, no_notes, bars, [])


def _dynamics(velocity: Ints) -> list[str]:
    attribute = {v: f' dynamics="{100 * v / FORTE_VELOCITY:.2f}"' for v in np.unique(velocity).tolist()}
    if attribute.keys() == {DEFAULT_VELOCITY}:
        return [""] * len(velocity)
    return [attribute[v] for v in velocity.tolist()]


def _detached(chords: list[Chord], duration: Ints, divisions: int) -> list[bool]:
    """Only an eighth or a quarter note is worth a staccato dot."""
    is_detached, durations = [False] * len(duration), duration.tolist()
    for chord in chords:
        length = chord.stop - chord.start
        if divisions // 2 <= length <= divisions and all(
            2 * durations[note] < length for note in chord.notes
        ):
            is_detached[chord.notes[0]] = True
    return is_detached


def _drum_names(pitch: Ints) -> tuple[list[str], list[str], list[str]]:
    names, heads = zip(*map(spelling.drum_elements, pitch.tolist()), strict=True)
    return list(names), [""] * len(pitch), list(heads)


def _pitch_names(
    pitch: Ints, place: Ints, start: Ints, bar: Ints, staff: Ints, keys: list[Key]
) -> tuple[list[str], list[str], list[str]]:
    fifths = np.array([key.fifths for key in keys])[bar]
    names = list(map(spelling.pitch_element, pitch.tolist(), place.tolist()))
    return names, spelling.accidentals(2 * bar + staff, start, pitch, place, fifths), [""] * len(pitch)


def _bars(
    voices_by_staff: list[list[list[Chord]]], notes: _NoteElements, bars: Bars, pedal_ticks: list[int]
) -> list[str]:
    edges = bars.written.tolist()
    lines: list[list[str]] = [[] for _ in bars.meters]
    for staff, voices in enumerate(voices_by_staff):
        staff_element = f"<staff>{staff + 1}</staff>" if len(voices_by_staff) > 1 else ""
        chords_by_bar = [_by_bar(chords, edges) for chords in voices]
        anchors = _anchors(pedal_ticks, voices, edges) if staff == len(voices_by_staff) - 1 else {}
        labels = [
            f"<voice>{VOICES_PER_STAFF * staff + number + 1}</voice>" for number in range(VOICES_PER_STAFF)
        ]
        for bar, (start, stop) in enumerate(pairwise(edges)):
            sounding = [number for number, by_bar in enumerate(chords_by_bar) if bar in by_bar]
            if not sounding or sounding[0] > 0:
                lines[bar].append(_bar_rest(bars, bar, labels[0], staff_element, hidden=bool(sounding)))
            is_pickup = bar == 0 and stop < full_bar_ticks(bars.meters[0], bars.divisions)
            beamed = bars.beamed_ticks(bar)
            # The beats of a pickup count back from its end.
            beat_edges = range(stop % beamed - beamed if is_pickup else start, stop, beamed)
            for number in sounding:
                points, sounds = _slices(chords_by_bar[number][bar], start, stop, notes)
                are_rests = tuple(not sound for sound in sounds)
                values = note_values(points, are_rests, bars.divisions, bars.beat(bar), is_pickup)
                if notes.is_drum:
                    sounds, values = _untied(sounds, values)
                # One voice's rests are enough to count by.
                rest = "<note><rest/>" if number == sounding[0] else _HIDDEN_REST
                lines[bar].append(
                    _voice(start, sounds, values, beat_edges, notes, rest, labels[number], staff_element)
                )
            if bar in anchors and (spare := max(sounding, default=0) + 1) < VOICES_PER_STAFF:
                points = (0, *anchors[bar], stop - start)
                are_rests = (True,) * (len(points) - 1)
                values = note_values(points, are_rests, bars.divisions, bars.beat(bar), is_pickup)
                sounds = [[] for _ in values]
                lines[bar].append(
                    _voice(
                        start, sounds, values, beat_edges, notes, _HIDDEN_REST, labels[spare], staff_element
                    )
                )
    return [
        f"<backup><duration>{stop - start}</duration></backup>\n".join(line)
        for line, (start, stop) in zip(lines, pairwise(edges), strict=True)
    ]


def _anchors(ticks: list[int], voices: list[list[Chord]], edges: list[int]) -> dict[int, list[int]]:
    """By bar, the offsets of the `ticks` at which no note or rest of a staff starts.

    Each gets a hidden rest, since MuseScore drops a pedal mark that has nothing to hang on.
    """
    if not ticks:
        return {}
    taken = {*edges, *(time for voice in voices for chord in voice for time in (chord.start, chord.stop))}
    anchors: dict[int, list[int]] = {}
    for tick in sorted(set(ticks) - taken):
        bar = bisect_right(edges, tick) - 1
        anchors.setdefault(bar, []).append(tick - edges[bar])
    return anchors


def _by_bar(chords: list[Chord], edges: list[int]) -> dict[int, list[Chord]]:
    by_bar: dict[int, list[Chord]] = {}
    for chord in chords:
        for bar in range(bisect_right(edges, chord.start) - 1, bisect_left(edges, chord.stop)):
            by_bar.setdefault(bar, []).append(chord)
    return by_bar


_Sounding = list[tuple[int, Chord]]


def _slices(
    chords: list[Chord], start: int, stop: int, notes: _NoteElements
) -> tuple[tuple[int, ...], list[_Sounding]]:
    """The offsets in a bar at which a voice changes, and the notes that sound from each to the next."""
    spans = [(max(chord.start, start) - start, min(chord.stop, stop) - start) for chord in chords]
    points = tuple(sorted({0, stop - start}.union(*spans)))
    sounds: list[_Sounding] = [[] for _ in points[1:]]
    for chord, (low, high) in zip(chords, spans, strict=True):
        for sound in sounds[bisect_left(points, low) : bisect_left(points, high)]:
            sound += [(note, chord) for note in chord.notes]
    for sound in sounds:
        if sound and sound[0][1] is not sound[-1][1]:
            sound.sort(key=lambda item: notes.pitch[item[0]])
    return points, sounds


def _untied(sounds: list[_Sounding], values: list[list[Value]]) -> tuple[list[_Sounding], list[list[Value]]]:
    """A drum hit takes the first of its values, and rests take the others."""
    untied_sounds: list[_Sounding] = []
    untied_values: list[list[Value]] = []
    for sound, (first, *others) in zip(sounds, values, strict=True):
        for _, chord in sound:
            chord.stop = chord.start + first.ticks
        untied_sounds += sound, []
        untied_values += [first], others
    return untied_sounds, untied_values


def _voice(
    now: int,
    sounds: list[_Sounding],
    values: list[list[Value]],
    beat_edges: range,
    notes: _NoteElements,
    rest: str,
    voice: str,
    staff: str,
) -> str:
    elements = []
    beams = iter(_beams(now, sounds, values, beat_edges))
    for sound, tied_values in zip(sounds, values, strict=True):
        for value in tied_values:
            duration, shape, ratio, bracket = _value_elements(value)
            then, beam = now + value.ticks, next(beams)
            if not sound:
                if rest == _HIDDEN_REST and not any(sounds):
                    bracket = bracket.replace('"start"', '"start" bracket="no" show-number="none"')
                notations = _notations(bracket)
                elements.append(f"{rest}{duration}{voice}{shape}{ratio}{staff}{notations}</note>\n")
            in_chord, below = "", None
            for note, chord in sound:
                is_first, is_last = now == chord.start, then == chord.stop
                attributes = notes.dynamics[note]
                if is_first and notes.onset[note] != now:
                    attributes += f' attack="{notes.onset[note] - now}"'
                if is_last and notes.end[note] != then:
                    attributes += f' release="{notes.end[note] - then}"'
                if notes.pitch[note] == below:  # a doubled note is printed once
                    attributes += ' print-object="no"'
                below = notes.pitch[note]
                dot = _STACCATO if is_first and is_last and notes.is_detached[note] else ""
                ties = ("" if is_first else '<tie type="stop"/>') + ("" if is_last else '<tie type="start"/>')
                notations = _notations(ties.replace("tie", "tied") + bracket + dot)
                elements.append(
                    f"<note{attributes}>{in_chord}{notes.name[note]}{duration}{ties}{notes.instrument[note]}{voice}{shape}"
                    f"{notes.accidental[note] if is_first else ''}{ratio}{notes.notehead[note]}{staff}"
                    f"{beam}{notations}</note>\n"
                )
                in_chord = "<chord/>"
                bracket = beam = ""
            now = then
    return "".join(elements)


def _beams(now: int, sounds: list[_Sounding], values: list[list[Value]], beat_edges: range) -> list[str]:
    """The beam element of each value. Short notes that follow one another within a beat are joined."""
    beats = []  # None for what has no flag
    for sound, tied_values in zip(sounds, values, strict=True):
        for value in tied_values:
            has_flag = sound and value.type not in _FLAGLESS
            beats.append((now - beat_edges.start) // beat_edges.step if has_flag else None)
            now += value.ticks
    beams = []
    for beat, group in groupby(beats):
        size = len(list(group))
        beams += [""] * size if beat is None or size == 1 else [_BEGIN, *[_CONTINUE] * (size - 2), _END]
    return beams


def _notations(content: str) -> str:
    return f"<notations>{content}</notations>" if content else ""


@lru_cache(maxsize=4096)
def _value_elements(value: Value) -> tuple[str, str, str, str]:
    ratio = ""
    if value.tuplet:
        actual, normal, unit = value.tuplet
        ratio = (
            f"<time-modification><actual-notes>{actual}</actual-notes><normal-notes>{normal}</normal-notes>"
            f"<normal-type>{unit}</normal-type></time-modification>"
        )
    bracket = '<tuplet type="start"/>' if value.opens_tuplet else ""
    bracket += '<tuplet type="stop"/>' if value.closes_tuplet else ""
    return (
        f"<duration>{value.ticks}</duration>",
        f"<type>{value.type}</type>{'<dot/>' * value.dots}",
        ratio,
        bracket,
    )


def _bar_rest(bars: Bars, bar: int, voice: str, staff: str, hidden: bool = False) -> str:
    note = '<note print-object="no">' if hidden else "<note>"
    length = int(bars.written[bar + 1] - bars.written[bar])
    full = full_bar_ticks(bars.meters[bar], bars.divisions)
    # A whole rest stands for a full bar of any meter, so other bars need rests of their own length.
    if length < full and length != 4 * bars.divisions:
        (values,) = note_values((0, length), (True,), bars.divisions, bars.beat(bar), True)
        shapes = (_value_elements(value)[:2] for value in values)
        return "".join(f"{note}<rest/>{duration}{voice}{shape}{staff}</note>\n" for duration, shape in shapes)
    if length == 4 * bars.divisions != full:
        return 2 * f"{note}<rest/><duration>{length // 2}</duration>{voice}<type>half</type>{staff}</note>\n"
    return f'{note}<rest measure="yes"/><duration>{length}</duration>{voice}{staff}</note>\n'
