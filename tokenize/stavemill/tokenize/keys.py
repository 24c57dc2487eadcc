"""Key signatures, as the seven notes that each one names."""

from stavemill.score.scales import scale_fits
from stavemill.tokenize.grid import Ints

_MAJORS = ("C", "Db", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
_MINORS = ("A", "Bb", "B", "C", "C#", "D", "D#", "E", "F", "F#", "G", "G#")
KEY_NAMES = tuple(f"{major} major / {minor} minor" for major, minor in zip(_MAJORS, _MINORS, strict=True))
"""By the pitch class of the major tonic."""

_LETTERS = {"c": 0, "d": 2, "e": 4, "f": 5, "g": 7, "a": 9, "b": 11}
_ACCIDENTALS = {"": 0, "#": 1, "♯": 1, "sharp": 1, "b": -1, "♭": -1, "flat": -1}
_MODES = {"major": 0, "maj": 0, "minor": 3, "min": 3, "m": 3, "": 0}
_SPELLINGS = {
    letter + accidental + mode: (natural + change + to_major) % 12
    for letter, natural in _LETTERS.items()
    for accidental, change in _ACCIDENTALS.items()
    for mode, to_major in _MODES.items()
}


def fits_best(tonic: int, pitch_counts: Ints) -> bool:
    """Whether there are notes, and no other key signature holds more of them."""
    held = scale_fits(pitch_counts).tolist()
    return bool(held[tonic] == max(held) > 0)


def key_name(spelling: str) -> str:
    """The name of the signature of a key such as `D minor`, `f#m` or `B flat`; other text comes back as it is."""
    tonic = _SPELLINGS.get("".join(spelling.lower().replace("-", " ").split()))
    return spelling if tonic is None else KEY_NAMES[tonic]
