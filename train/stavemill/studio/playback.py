"""A score as the page needs it: notes in seconds, and files."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from stavemill.generate.output import write_music
from stavemill.score import Score
from stavemill.score.ticks import to_seconds


def timed_notes(score: Score) -> dict[str, Any]:
    """Rows of start and length in seconds, pitch and part, with each part's sound and each bar's start."""
    start, end = (to_seconds(score, ticks) for ticks in (score.onset, score.onset + score.duration))
    columns = (start.round(4), (end - start).round(4), score.pitch, score.track)
    return {
        "seconds": float(end.max(initial=0)),
        "notes": list(zip(*(column.tolist() for column in columns), strict=True)),
        "parts": [
            {"name": track.name, "program": track.program, "drums": track.is_drum} for track in score.tracks
        ],
        "bars": np.round(to_seconds(score, score.barlines), 4).tolist(),
    }


def as_file(score: Score, suffix: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "piece").with_suffix(suffix)
        write_music(score, path)
        return path.read_bytes()
