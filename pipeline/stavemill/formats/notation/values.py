"""What the notation readers do with titles, pitches, keys and note values."""

import math

from stavemill.formats.notation.written import Change
from stavemill.score.muspy_form import TONIC_FIFTHS

SEMITONES = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}
_PLACEHOLDERS = {
    "untitled score",
    "untitled",
    "title",
    "composer",
    "composer / arranger",
    "music21",
    "music21 fragment",
}
_QUARTERS = {
    "maxima": 32.0,
    "long": 16.0,
    "breve": 8.0,
    "whole": 4.0,
    "half": 2.0,
    "quarter": 1.0,
    "eighth": 0.5,
}
_QUARTERS |= {f"{2**n}{'nd' if n == 5 else 'th'}": 4 / 2**n for n in range(4, 11)}


def first_text(*candidates: str) -> str | None:
    """The first that is not empty or an editor's placeholder, on one line."""
    lines = (" ".join(text.split()) for text in candidates)
    return next((line for line in lines if line and line.lower() not in _PLACEHOLDERS), None)


def note_value(name: str, n_dots: int) -> float:
    """The quarter notes in a value such as "eighth", or 0 for an unknown name."""
    return _QUARTERS.get(name, 0.0) * (2 - 0.5**n_dots)


def whole_semitones(semitones: float) -> int:
    """The nearest. A quarter tone goes to the side of the natural note."""
    return int(math.copysign(math.ceil(abs(semitones) - 0.5), semitones))


def interval_fifths(diatonic: int, chromatic: int) -> int:
    """A transposition on the line of fifths. If its steps do not fit its semitones, the simplest that does."""
    fifths = 7 * chromatic - 12 * diatonic
    return fifths if abs(fifths) <= 7 else (fifths + 6) % 12 - 6


def sounding_key(bar: int, offset: float, fifths: int, mode: str, diatonic: int, chromatic: int) -> Change:
    """A written key signature, moved by its instrument's transposition."""
    fifths += interval_fifths(diatonic, chromatic)
    if abs(fifths) > 7:
        fifths = (fifths + 6) % 12 - 6
    return Change(bar, offset, (fifths, mode if mode in TONIC_FIFTHS else None))
