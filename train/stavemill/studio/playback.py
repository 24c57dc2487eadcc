"""A score as a page plays and draws it: in seconds."""

import math
import threading
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from flask import Response, jsonify

from stavemill.formats.audio import can_render_audio
from stavemill.formats.writing import to_bytes
from stavemill.score import Score
from stavemill.score.pedal import sustained
from stavemill.score.score import NOTE_COLUMNS
from stavemill.score.ticks import DEFAULT_TEMPO, to_seconds

_RESOLUTION = 960
_TICKS_A_SECOND = _RESOLUTION * DEFAULT_TEMPO / 60
_LONGEST_NOTE_SECONDS = 60
_renderers = threading.Semaphore(2)


def seconds_of(score: Score) -> float:
    return float(to_seconds(score, score.end_tick))


def note_rows(score: Score) -> list[tuple[Any, ...]]:
    """Start and length in seconds, pitch, track and velocity."""
    start, end = to_seconds(score, score.onset), to_seconds(score, score.onset + score.duration)
    columns = (start.round(4), (end - start).round(4), score.pitch, score.track, score.velocity)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def as_heard(score: Score) -> Score:
    """The score with its tempos and pedal worked into the notes, so that it can be cut at any second."""
    held = sustained(score)
    start, end = to_seconds(held, held.onset), to_seconds(held, held.onset + held.duration)
    onset = np.rint(start * _TICKS_A_SECOND)
    duration = np.ceil(np.minimum(end - start, _LONGEST_NOTE_SECONDS) * _TICKS_A_SECOND)
    return Score.from_notes(_RESOLUTION, onset, duration, held.pitch, held.track, held.tracks, held.velocity)


def stretch(heard: Score, start: float, stop: float, muted_tracks: Collection[int]) -> Score:
    """The whole of each note that is struck from second `start` until `stop`, counting from `start`."""
    is_struck = (heard.onset >= start * _TICKS_A_SECOND) & (heard.onset < stop * _TICKS_A_SECOND)
    kept = heard.select(is_struck & ~np.isin(heard.track, list(muted_tracks)))
    return replace(kept, onset=kept.onset - math.floor(start * _TICKS_A_SECOND))


def together(first: Score, second: Score) -> Score:
    """Two scores that are `as_heard`, played at once."""
    second = replace(second, track=second.track + len(first.tracks))
    columns = {name: np.append(getattr(first, name), getattr(second, name)) for name in NOTE_COLUMNS}
    return Score.from_notes(_RESOLUTION, tracks=(*first.tracks, *second.tracks), **columns)


def sound(heard: Score) -> Response:
    """FluidSynth's recording or, without it, the notes for the page's own synthesizer."""
    if len(heard) and can_render_audio():
        with _renderers:
            return Response(to_bytes(heard, ".wav"), mimetype="audio/wav")
    parts = [{"program": track.program, "drums": track.is_drum} for track in heard.tracks]
    return jsonify(seconds=seconds_of(heard), notes=note_rows(heard), parts=parts)
