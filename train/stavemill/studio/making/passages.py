"""Some bars of a piece, numbered as in its sheet music."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from stavemill.common import StavemillError
from stavemill.formats import to_musicxml
from stavemill.formats.editing import own_format
from stavemill.formats.musicxml.passages import musicxml_passage
from stavemill.generate.request import bar_ticks
from stavemill.score import Score
from stavemill.score.bars import first_bar_number
from stavemill.score.excerpts import excerpt
from stavemill.score.score import NOTE_COLUMNS

_ENGRAVER = Path(__file__).with_name("engraver.py")
_ENGRAVING_SECONDS = 60


def sounding_in(score: Score, first: int, last: int) -> Score:
    """The notes that sound in some bars, whole and in their places."""
    start, stop = bar_ticks(score, (first, last)).tolist()
    return score.select((score.onset < stop) & (score.onset + score.duration > start))


def sheet_music(score: Score, first: int, last: int, width_pixels: int) -> list[str]:
    """Pages of SVG. They hold the score's own text, so show them only as images."""
    musicxml = _musicxml(score, first, last)
    # Verovio is C++ fed with whatever a user's file led to. On its own, it can crash or hang and do no harm.
    command = [sys.executable, "-P", str(_ENGRAVER), str(width_pixels)]
    try:
        done = subprocess.run(
            command,
            input=musicxml,
            capture_output=True,
            check=True,
            timeout=_ENGRAVING_SECONDS,
        )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired):
        raise StavemillError(
            f"Verovio could not engrave bars {first} to {last}. Download the MusicXML, and open it in a score editor."
        ) from None
    return json.loads(done.stdout)


def _musicxml(score: Score, first: int, last: int) -> bytes:
    """The user's own notation, if the piece has any."""
    ticks = bar_ticks(score, (first, last)).tolist()
    if score.source and own_format(score.source) == "musicxml":
        lowest = first_bar_number(score)
        return musicxml_passage(score.source.data, range(first - lowest, last - lowest + 1))
    parts = to_musicxml(excerpt(_struck_again_at(score, ticks[0]), *ticks)).decode().split("</part>")
    return "</part>".join(_numbered_from(first, part) for part in parts).encode()


def _struck_again_at(score: Score, tick: int) -> Score:
    """The notes that are held over a tick by a sixteenth or more start there, so that a passage shows them."""
    left = score.onset + score.duration - tick
    is_held = (score.onset < tick) & (4 * left >= score.resolution) & ~score.is_drum
    onset, duration = np.where(is_held, tick, score.onset), np.where(is_held, left, score.duration)
    notes = Score.from_notes(
        score.resolution, onset, duration, score.pitch, score.track, velocity=score.velocity
    )
    return replace(score, **{name: getattr(notes, name) for name in NOTE_COLUMNS})


def _numbered_from(first: int, part: str) -> str:
    numbers = count(first)
    return re.sub(r'<measure number="\d+"', lambda _: f'<measure number="{next(numbers)}"', part)
