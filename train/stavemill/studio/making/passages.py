"""Some bars of a piece, numbered as in its sheet music."""

import json
import re
import subprocess
import sys
from itertools import count
from pathlib import Path

from stavemill.common import StavemillError
from stavemill.formats import to_musicxml
from stavemill.generate.request import bar_ticks
from stavemill.score import Score
from stavemill.score.excerpts import excerpt

_ENGRAVER = Path(__file__).with_name("engraver.py")
_ENGRAVING_SECONDS = 60


def cut_bars(score: Score, first: int, last: int) -> Score:
    return excerpt(score, *bar_ticks(score, (first, last)).tolist())


def sounding_in(score: Score, first: int, last: int) -> Score:
    """The notes that sound in some bars, whole and in their places."""
    start, stop = bar_ticks(score, (first, last)).tolist()
    return score.select((score.onset < stop) & (score.onset + score.duration > start))


def sheet_music(score: Score, first: int, last: int, width_pixels: int) -> list[str]:
    """Pages of SVG. They hold the score's own text, so show them only as images."""
    musicxml = to_musicxml(cut_bars(score, first, last)).decode()
    parts = [_numbered_from(first, part) for part in musicxml.split("</part>")]
    # Verovio is C++ fed with whatever a user's file led to. On its own, it can crash or hang and do no harm.
    command = [sys.executable, "-P", str(_ENGRAVER), str(width_pixels)]
    try:
        done = subprocess.run(
            command,
            input="</part>".join(parts).encode(),
            capture_output=True,
            check=True,
            timeout=_ENGRAVING_SECONDS,
        )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired):
        raise StavemillError(
            f"Verovio could not engrave bars {first} to {last}. Download the MusicXML, and open it in a score editor."
        ) from None
    return json.loads(done.stdout)


def _numbered_from(first: int, part: str) -> str:
    numbers = count(first)
    return re.sub(r'<measure number="\d+"', lambda _: f'<measure number="{next(numbers)}"', part)
