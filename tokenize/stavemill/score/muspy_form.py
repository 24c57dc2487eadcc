"""A score in MusPy's terms. The JSON writer and `Score.to_muspy` share this one mapping."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import muspy

    from stavemill.score.score import Key, Score

SCHEMA_VERSION = "0.2"
NOTE_FIELDS = ("time", "pitch", "duration", "velocity")
WARNING_GROUP = "stavemill.warning"
"""MusPy has no field for a reader's warnings, so each is an annotation in this group."""
PERFORMANCE_GROUP = "stavemill.performance"
"""A recorded performance has one annotation in this group."""
PEDAL_GROUP = "stavemill.pedal"
"""Each press of the sustain pedal is an annotation of its track, whose value is its length in ticks."""
CHORD_GROUP = "stavemill.chord"
"""Each chord symbol is an annotation of the piece, whose value is its name."""
TONIC_FIFTHS = {
    "major": 0, "minor": 3, "lydian": -1, "ionian": 0, "mixolydian": 1, "dorian": 2, "aeolian": 3,
    "phrygian": 4, "locrian": 5,
}  # fmt: skip
"""How many fifths each mode's tonic lies above that of the major key with the same signature."""


def music_outline(score: Score) -> dict[str, Any]:
    """The dictionary of a `muspy.Music`, with every track's list of notes left empty."""
    metadata = {
        "schema_version": SCHEMA_VERSION,
        "title": score.title,
        "creators": None if score.composer is None else [score.composer],
        "copyright": score.copyright,
    }
    annotations = [_annotation(0, name, WARNING_GROUP) for name in score.warnings]
    if score.is_performance:
        annotations.append(_annotation(0, True, PERFORMANCE_GROUP))
    annotations += [_annotation(tick, chord.name, CHORD_GROUP) for tick, chord in score.chords]
    tracks: list[dict[str, Any]] = [
        {"program": int(program), "is_drum": bool(is_drum), "name": name, "notes": []}
        for program, is_drum, name in score.tracks
    ]
    for track, down, up in score.pedals:
        tracks[track].setdefault("annotations", []).append(_annotation(down, int(up - down), PEDAL_GROUP))
    return {
        "metadata": {field: value for field, value in metadata.items() if value is not None},
        "resolution": int(score.resolution),
        "tempos": [{"time": int(tick), "qpm": float(qpm)} for tick, qpm in score.tempos],
        "key_signatures": [_key_signature(key) for key in score.keys],
        "time_signatures": [
            {"time": int(tick), "numerator": int(numerator), "denominator": int(denominator)}
            for tick, numerator, denominator in score.meters
        ],
        "barlines": [{"time": tick} for tick in score.barlines.tolist()],
        "annotations": annotations,
        "tracks": tracks,
    }


def notes_by_track(score: Score) -> tuple[list[NDArray[np.int64]], list[int]]:
    """The columns `NOTE_FIELDS` with each track's notes together, and how many each track has."""
    # NumPy sorts small integers by counting, which is several times as fast.
    order = np.argsort(score.track.astype(np.min_scalar_type(len(score.tracks))), kind="stable")
    columns = [column.take(order) for column in (score.onset, score.pitch, score.duration, score.velocity)]
    return columns, np.bincount(score.track, minlength=len(score.tracks)).tolist()


def to_music(score: Score) -> muspy.Music:
    import muspy

    music = muspy.Music.from_dict(music_outline(score))
    columns, counts = notes_by_track(score)
    notes = map(muspy.Note, *(column.tolist() for column in columns))
    for track, count in zip(music.tracks, counts, strict=True):
        track.notes = list(islice(notes, count))
    return music


def _annotation(tick: int, value: object, group: str) -> dict[str, Any]:
    return {"time": int(tick), "annotation": value, "group": group}


def _key_signature(key: Key) -> dict[str, Any]:
    signature: dict[str, Any] = {"time": int(key.tick), "fifths": int(key.fifths)}
    if key.mode is not None:
        signature["mode"] = key.mode
        # MusPy's own writers pass over a key that has no root.
        if key.mode in TONIC_FIFTHS:
            signature["root"] = 7 * (int(key.fifths) + TONIC_FIFTHS[key.mode]) % 12
    return signature
