"""Turn the written notes of all parts into sounding notes, still in their written bars."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from stavemill.formats.limits import MAX_NOTES, check_limit
from stavemill.formats.notation.dynamics import velocities_at
from stavemill.formats.notation.places import values_by_time
from stavemill.formats.notation.programs import played_with
from stavemill.formats.notation.written import (
    ALL_STAVES,
    EPSILON,
    Change,
    Floats,
    Ints,
    Notes,
    WrittenPart,
    WrittenScore,
    join_notes,
)
from stavemill.score import Track
from stavemill.score.score import DEFAULT_VELOCITY

_DOUBLED_SHARE = 0.8
"""A tablature staff doubles another if this share of its notes is there too."""


def sounding_notes(
    score: WrittenScore, bar_starts: list[float]
) -> tuple[Notes, list[Track], list[WrittenPart]]:
    """All notes at sounding pitch, the tracks into which their `sound` now points, and each track's part."""
    tracks: list[Track] = []
    track_parts: list[WrittenPart] = []
    written = [
        _fill_bar_repeats(part, score.warnings) if part.bar_repeats else part.notes for part in score.parts
    ]
    notes = join_notes(written)
    stop = 0
    for index, (part, n_notes) in enumerate(zip(score.parts, map(len, written), strict=True)):
        if not n_notes:
            continue
        stop += n_notes
        own = notes[stop - n_notes : stop]
        own["part"] = index
        _apply_marks(part, own, bar_starts, score.warnings)
        sounds = list(dict.fromkeys(part.sounds))
        own["sound"] = np.array([len(tracks) + sounds.index(sound) for sound in part.sounds])[own["sound"]]
        tracks += [Track(*sound, part.name) for sound in sounds]
        track_parts += [part] * len(sounds)

    pitch = notes["pitch"]
    if np.count_nonzero(pitch // 128):
        score.warnings.add("pitch_out_of_range")
        notes = notes[(pitch >= 0) & (pitch <= 127)]
    if any(part.tablature_staves for part in score.parts):
        notes = _drop_doubling_tablature(score, notes, tracks, np.array(bar_starts))
    return notes, tracks, track_parts


def _apply_marks(part: WrittenPart, notes: Notes, bar_starts: list[float], warnings: set[str]) -> None:
    velocity = notes["velocity"]
    if not (part.dynamics or part.hairpins or part.transpositions or part.sound_changes or part.techniques):
        velocity[velocity == 0] = DEFAULT_VELOCITY
        return
    times = np.fromiter(bar_starts, float)[notes["bar"]] + notes["offset"] + EPSILON
    np.copyto(velocity, velocities_at(times, part, bar_starts, warnings), "unsafe", where=velocity == 0)

    def in_force(changes: list[Change], at: Floats, default: int) -> Ints:
        by_time = values_by_time(changes, bar_starts)
        starts = sorted(by_time)
        return np.array([default, *map(by_time.get, starts)])[np.searchsorted(starts, at)]

    def change_sounds(changes: list[Change]) -> None:
        before = notes["sound"].copy()
        by_sound = defaultdict(list)
        for change in changes:
            by_sound[change.scope].append(change)
        for sound, own_changes in by_sound.items():
            chosen = before == sound
            notes["sound"][chosen] = in_force(own_changes, times[chosen], sound)

    if part.transpositions:
        for staff in np.flatnonzero(np.bincount(notes["staff"])).tolist():
            if changes := [change for change in part.transpositions if change.scope in (staff, ALL_STAVES)]:
                on_staff = notes["staff"] == staff
                notes["pitch"][on_staff] += in_force(changes, times[on_staff], 0)
    if part.sound_changes:
        change_sounds(part.sound_changes)
    if part.techniques:
        change_sounds(
            [
                Change(bar, offset, part.sound_index(played), index)
                for index, sound in enumerate(part.sounds.copy())
                for bar, offset, technique, _ in part.techniques
                if (played := played_with(sound, technique))
            ]
        )


def _fill_bar_repeats(part: WrittenPart, warnings: set[str]) -> Notes:
    """Copy earlier notes into each empty bar that has a repeat sign."""
    cells: defaultdict[int, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, (bar, staff) in enumerate(part.notes[["bar", "staff"]].tolist()):
        cells[bar][staff].append(index)
    copied: list[int] = []
    bars: list[int] = []
    for bar, distance, sign_staff in sorted(part.bar_repeats):
        for staff, source in cells[bar - distance].items():
            if sign_staff in (staff, ALL_STAVES) and staff not in cells[bar]:
                cells[bar][staff] = source
                copied += source
                bars += [bar] * len(source)
        check_limit(len(copied), MAX_NOTES, "notes")
    if not copied:
        return part.notes
    warnings.add("bar_repeat_filled")
    copies = part.notes.take(copied)
    copies["bar"] = bars
    return join_notes([part.notes, copies])


def _drop_doubling_tablature(
    score: WrittenScore, notes: Notes, tracks: list[Track], bar_starts: Floats
) -> Notes:
    """Drop tablature notes that a staff of the same part, or of a like part beside it, also shows."""
    # Pitch classes, because guitar notation is often written an octave from its tablature.
    moment = np.rint((bar_starts[notes["bar"]] + notes["offset"]) * 960).astype(np.int64)
    keys = moment * 12 + notes["pitch"] % 12
    program = np.array([track.program for track in tracks], np.int64)[notes["sound"]]
    bounds = np.searchsorted(notes["part"], np.arange(len(score.parts) + 1))
    members = [np.arange(start, stop) for start, stop in pairwise(bounds)]
    notated = [
        own[~np.isin(notes["staff"][own], list(part.tablature_staves))]
        for own, part in zip(members, score.parts, strict=True)
    ]
    keep = np.ones(len(notes), np.bool_)
    for index, part in enumerate(score.parts):
        for staff in part.tablature_staves:
            tablature = members[index][notes["staff"][members[index]] == staff]
            if not len(tablature):
                continue
            others = notated[index]
            if not len(others) and index > 0:
                others = notated[index - 1][program[notated[index - 1]] == program[tablature[0]]]
            doubled = np.isin(keys[tablature], keys[others])
            if doubled.mean() >= _DOUBLED_SHARE:
                score.warnings.add("tablature_doubles_staff")
                keep[tablature[doubled]] = False
    return notes[keep]
