"""MusPy JSON, which is also the stored middle stage of a dataset.

PDMX's dialect adds fields to MusPy's. Those that change the music are a note's `is_grace`, a beat's
`is_downbeat`, `absolute_time`, and `chords` that list a track's notes a second time.
"""

import codecs
import re
import secrets
from itertools import repeat
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from stavemill.common.errors import StavemillError
from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import (
    MAX_BARS,
    MAX_NOTES,
    MAX_PARTS,
    MAX_QUARTERS,
    check_bar_count,
    check_limit,
)
from stavemill.score import ChordSymbol, Key, Meter, Pedal, Score, Tempo, Track, parse_chord
from stavemill.score.muspy_form import (
    CHORD_GROUP,
    NOTE_FIELDS,
    PEDAL_GROUP,
    PERFORMANCE_GROUP,
    SCHEMA_VERSION,
    TONIC_FIFTHS,
    WARNING_GROUP,
    music_outline,
    notes_by_track,
)
from stavemill.score.pedal import join_pedals
from stavemill.score.score import DEFAULT_VELOCITY

# Quotes inside a JSON string are escaped, so no title or name can contain this.
_NO_NOTES = b'"notes":[]'
_PLAIN_NOTE = b", ?".join(b'"%s": *+[0-9]{1,15}+' % field.encode() for field in NOTE_FIELDS)
# Before Python 3.11.5, a possessive repeat ends in the wrong place unless its body is atomic.
_PLAIN_NOTES = re.compile(rb'"notes": ?\[(\{%s\}(?:(?>, ?\{%s\}))*+)\]' % (_PLAIN_NOTE, _PLAIN_NOTE))
_NOT_IN_NUMBERS = bytes(set(range(256)) - set(b"0123456789,"))
_DEFAULT_RESOLUTION = 24
_MAX_METER_NUMBER = 100_000
_MAX_RESOLUTION = 2**53 // MAX_QUARTERS

_Object = dict[str, Any]


def to_muspy_json(score: Score) -> bytes:
    """Everything in the score, as JSON that `muspy.load_json` reads. Equal scores give equal bytes.

    Args:
        score: Any score.
    """
    from stavemill.formats.json_rows import json_rows

    before, *after_each_track = orjson.dumps(music_outline(score)).split(_NO_NOTES)
    pieces: list[bytes | memoryview] = [before]
    for notes, after in zip(json_rows(NOTE_FIELDS, *notes_by_track(score)), after_each_track, strict=True):
        pieces += b'"notes":[', notes, b"]", after
    return b"".join(pieces)


def read_muspy_json(data: bytes, name: str = "") -> Score:
    """Read what MusPy, PDMX or `to_muspy_json` wrote."""
    outline, plain_notes = _take_out_plain_notes(data.removeprefix(codecs.BOM_UTF8))
    try:
        music = orjson.loads(outline)
    except orjson.JSONDecodeError as error:
        detail = f"this is not valid UTF-8 JSON ({error.msg}). Save or download the file again."
        raise ScoreError("malformed_json", detail, name) from None
    if not isinstance(music, dict) or not ("resolution" in music or isinstance(music.get("tracks"), list)):
        raise ScoreError("not_a_score", "this JSON has no resolution or tracks, so it is not MusPy's.", name)
    try:
        return _score(music, plain_notes)
    except ScoreError as error:
        raise ScoreError(error.reason, error.detail, name) from None
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        detail = f"this JSON does not follow MusPy's schema ({cause}). Save it again with MusPy."
        raise ScoreError("malformed_score", detail, name) from None


def _take_out_plain_notes(data: bytes) -> tuple[bytes, dict[str, NDArray[np.float64]]]:
    """The JSON with a random key in place of each list of notes that is as MusPy writes it, and those lists' rows.

    Parsed into objects, the longest score would take several gigabytes.
    """
    tables: dict[str, NDArray[np.float64]] = {}

    def take_out(found: re.Match[bytes]) -> bytes:
        numbers = np.fromstring(found[1].translate(None, _NOT_IN_NUMBERS), np.int64, sep=",")
        key = secrets.token_hex(8)  # No value in the file can be mistaken for it.
        tables[key] = numbers.reshape(-1, len(NOTE_FIELDS)).astype(np.float64)
        return b'"notes":"%s"' % key.encode()

    return _PLAIN_NOTES.sub(take_out, data), tables


def _score(music: _Object, plain_notes: dict[str, NDArray[np.float64]]) -> Score:
    metadata = music.get("metadata") or {}
    _check_dialect(music, str(metadata.get("schema_version") or SCHEMA_VERSION))
    resolution = _DEFAULT_RESOLUTION if music.get("resolution") is None else _number(music, "resolution")
    if resolution != int(resolution) or not 0 < resolution <= _MAX_RESOLUTION:
        raise ValueError(f"the resolution is {resolution}")
    resolution = int(resolution)
    tracks = _list(music, "tracks")
    check_limit(len(tracks), MAX_PARTS, "parts")
    tables = [
        plain_notes[notes]
        if type(notes := track.get("notes")) is str and notes in plain_notes
        else _note_rows(track)
        for track in tracks
    ]
    check_limit(sum(map(len, tables)), MAX_NOTES, "notes")

    time, pitch, duration, velocity = np.concatenate([np.zeros((0, len(NOTE_FIELDS))), *tables]).T.copy()
    if not np.all((time >= 0) & (duration >= 0) & (pitch >= 0) & (pitch <= 127)):
        raise ValueError("a note's time, duration or pitch is missing or out of range")
    check_limit(max(time.max(initial=0), duration.max(initial=0)) / resolution, MAX_QUARTERS, "quarter notes")
    velocity[np.isnan(velocity)] = DEFAULT_VELOCITY
    meters = tuple(
        Meter(tick, int(_number(meter, "numerator")), int(_number(meter, "denominator")))
        for tick, meter in _timed(music, "time_signatures", resolution)
    )
    if not all(1 <= number <= _MAX_METER_NUMBER for meter in meters for number in meter[1:]):
        raise ValueError("a time signature is out of range")
    check_bar_count(meters, int((time + duration).max(initial=0)), resolution)
    return Score.from_notes(
        resolution,
        time,
        duration,
        pitch,
        track=np.repeat(np.arange(len(tracks)), np.fromiter(map(len, tables), np.int64)),
        tracks=[_track(track) for track in tracks],
        velocity=velocity.clip(0, 127),
        barlines=_barlines(music, resolution),
        meters=meters,
        keys=tuple(
            Key(tick, fifths, _text(key.get("mode")))
            for tick, key in _timed(music, "key_signatures", resolution)
            if (fifths := _fifths(key)) is not None
        ),
        tempos=tuple(
            Tempo(tick, float(tempo["qpm"]))
            for tick, tempo in _timed(music, "tempos", resolution)
            if _number(tempo, "qpm") > 0
        ),
        title=_text(metadata.get("title")),
        composer=_text(next(iter(_list(metadata, "creators")), None)),
        copyright=_text(metadata.get("copyright")),
        warnings=tuple(str(item["annotation"]) for item in _annotations(music, WARNING_GROUP)),
        pedals=_pedals(tracks, resolution),
        chords=_chords(music, resolution),
        is_performance=bool(_annotations(music, PERFORMANCE_GROUP)),
    )


def _check_dialect(music: _Object, version: str) -> None:
    if [*map(int, version.split(".")[:2])] > [*map(int, SCHEMA_VERSION.split("."))]:
        detail = f"MusPy schema {version} is newer than {SCHEMA_VERSION}. Upgrade stavemill to read it."
        raise ScoreError("unsupported_format", detail)
    if music.get("absolute_time"):
        detail = "its times are seconds (absolute_time). Convert them to metrical time with PDMX first."
        raise ScoreError("unsupported_format", detail)


def _list(parent: _Object, field: str) -> list[Any]:
    items = [] if parent.get(field) is None else parent[field]
    if not isinstance(items, list):
        raise TypeError(f"{field} is not a list")
    return items


def _number(parent: _Object, field: str) -> float:
    value = parent[field]
    if not isinstance(value, int | float):
        raise TypeError(f"{field} is {value!r:.40}, not a number")
    return value


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _column(items: list[_Object], field: str) -> NDArray[np.float64]:
    """One field of every item, rounded, with NaN where it is missing. PDMX has times such as 480.0."""
    return np.rint(np.fromiter(map(dict.get, items, repeat(field)), np.float64, len(items)))


def _note_rows(track: _Object) -> NDArray[np.float64]:
    notes = _sounding_notes(track)
    return np.stack([_column(notes, field) for field in NOTE_FIELDS], axis=1)


def _sounding_notes(track: _Object) -> list[_Object]:
    notes = _list(track, "notes")
    if not notes:
        return [
            {**chord, "pitch": pitch} for chord in _list(track, "chords") for pitch in _list(chord, "pitches")
        ]
    if any(map(dict.get, notes, repeat("is_grace"))):
        return [note for note in notes if not note.get("is_grace")]
    return notes


def _track(track: _Object) -> Track:
    is_drum = bool(track.get("is_drum"))
    program = 0 if is_drum else int(track.get("program") or 0)
    if not 0 <= program <= 127:
        raise ValueError(f"a track's program is {program}")
    return Track(program, is_drum, _text(track.get("name")) or "")


def _timed(music: _Object, field: str, resolution: int) -> list[tuple[int, _Object]]:
    """The items of a list, each with its tick, in order of time."""
    timed = sorted(
        ((max(0, round(_number(item, "time"))), item) for item in _list(music, field)),
        key=lambda pair: pair[0],
    )
    if timed:
        check_limit(timed[-1][0] / resolution, MAX_QUARTERS, "quarter notes")
    return timed


def _annotations(parent: _Object, group: str) -> list[_Object]:
    return [item for item in _list(parent, "annotations") if item.get("group") == group]


def _chords(music: _Object, resolution: int) -> tuple[ChordSymbol, ...]:
    timed = _timed({"chords": _annotations(music, CHORD_GROUP)}, "chords", resolution)
    try:
        return tuple(ChordSymbol(tick, parse_chord(str(item["annotation"]))) for tick, item in timed)
    except StavemillError as error:
        raise ScoreError("malformed_score", str(error)) from None


def _pedals(tracks: list[_Object], resolution: int) -> tuple[Pedal, ...]:
    presses = []
    for index, track in enumerate(tracks):
        for press in _annotations(track, PEDAL_GROUP):
            down = max(0, round(_number(press, "time")))
            presses.append(Pedal(index, down, down + round(_number(press, "annotation"))))
    check_limit(
        max((press.up_tick for press in presses), default=0) / resolution, MAX_QUARTERS, "quarter notes"
    )
    return join_pedals(presses)


def _barlines(music: _Object, resolution: int) -> NDArray[np.int64]:
    downbeats = [beat for beat in _list(music, "beats") if beat.get("is_downbeat")]
    ticks = _column(downbeats or _list(music, "barlines"), "time")
    if not len(ticks):
        return np.zeros(0, np.int64)
    if not ticks.min() >= 0:
        raise ValueError("a bar line's time is missing or negative")
    check_limit(ticks.max() / resolution, MAX_QUARTERS, "quarter notes")
    barlines = np.array(sorted({0, *ticks.tolist()}), np.int64)
    check_limit(len(barlines), MAX_BARS, "bars")
    return barlines


def _fifths(key: _Object) -> int | None:
    """MusPy gives a key as fifths, or (from MIDI) only as a root and a mode."""
    if key.get("fifths") is not None:
        return int(key["fifths"]) if abs(_number(key, "fifths")) < 128 else None
    if not isinstance(key.get("root"), int):
        return None
    return (7 * key["root"] - TONIC_FIFTHS.get(key.get("mode") or "major", 0) + 5) % 12 - 5
