"""Read tunes in ABC notation."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from stavemill.common.text import decode_text
from stavemill.formats.abc.barring import written_scores
from stavemill.formats.abc.text import music_lines
from stavemill.formats.abc.tune import collect_tune
from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import MAX_NOTES, check_limit
from stavemill.formats.notation.perform import MAX_RESOLUTION, perform
from stavemill.score import Score
from stavemill.score.score import NOTE_COLUMNS
from stavemill.score.ticks import at_resolution

MAX_TUNE_BYTES = 2**20
_TUNE_START = re.compile(r"^(?=[ \t]*X:)", re.MULTILINE)
_SHARED_LINE = re.compile(r"[CILMU]:|%%\s*(?:MIDI|propagate|percmap)")
_MOST_SHARED_CHARACTERS = 4096


def split_tunes(data: bytes) -> list[bytes]:
    """Each tune of a file, with the fields that the file's header sets for all of them.

    Args:
        data: The bytes of an ABC file.
    """
    tunes = _tunes(data)
    return [tune.encode() for tune in tunes] if len(tunes) > 1 else [data]


def _tunes(data: bytes) -> list[str]:
    header, *tunes = _TUNE_START.split(decode_text(data).replace("\r\n", "\n").replace("\r", "\n"))
    shared = "".join(f"{line}\n" for _, line in music_lines(header) if _SHARED_LINE.match(line))
    if len(tunes) == 1:
        # The file's header keeps its number of lines, so that an error names the right one.
        return [shared + "\n" * (header.count("\n") - shared.count("\n")) + tunes[0]]
    shared = shared[: shared.rfind("\n", 0, _MOST_SHARED_CHARACTERS) + 1]
    return [shared + tune for tune in tunes] or [header]


def read_abc(data: bytes, name: str = "") -> Score:
    """Read one tune. Grace notes are left out, and repeats are unrolled.

    Args:
        data: The bytes of one tune. `split_tunes` takes a tune book apart.
        name: The file's name, for error messages.
    """
    try:
        tunes = _tunes(data)
        if len(tunes) > 1:
            detail = (
                f"the file holds {len(tunes)} tunes. Save the one that you want as a file of its own, "
                "or split them all with `pipeline convert`."
            )
            raise ScoreError("several_tunes", detail)
        check_limit(len(data), MAX_TUNE_BYTES, "bytes in one ABC tune")
        first, *others = written_scores(collect_tune(tunes[0]))
        score = perform(first)
        for other in others:
            score = _together(score, perform(other))
        return score
    except ScoreError as error:
        raise ScoreError(error.reason, error.detail, name) from None


def _together(first: Score, second: Score) -> Score:
    """The first score, with the tracks of the second added."""
    check_limit(len(first) + len(second), MAX_NOTES, "notes")
    resolution = min(math.lcm(first.resolution, second.resolution), MAX_RESOLUTION)
    first, second = at_resolution(first, resolution), at_resolution(second, resolution)
    n_tracks = len(first.tracks)
    second = replace(second, track=second.track + n_tracks)
    notes: dict[str, Any] = {
        name: np.append(getattr(first, name), getattr(second, name)) for name in NOTE_COLUMNS
    }
    in_order = Score.from_notes(resolution, **notes)
    return replace(
        first,
        **{name: getattr(in_order, name) for name in NOTE_COLUMNS},
        tracks=first.tracks + second.tracks,
        pedals=first.pedals + tuple(pedal._replace(track=pedal.track + n_tracks) for pedal in second.pedals),
        chords=max(first.chords, second.chords, key=len),
        warnings=tuple(sorted({*first.warnings, *second.warnings})),
    )
