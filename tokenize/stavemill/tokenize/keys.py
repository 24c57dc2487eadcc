"""Key signatures, as the seven notes that each one names."""

import re

from stavemill.analysis import naming
from stavemill.score import Key
from stavemill.score.scales import scale_fits
from stavemill.tokenize.grid import Ints

_MAJORS = ("C", "Db", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
_MINORS = ("A", "Bb", "B", "C", "C#", "D", "D#", "E", "F", "F#", "G", "G#")
KEY_NAMES = tuple(f"{major} major / {minor} minor" for major, minor in zip(_MAJORS, _MINORS, strict=True))
"""By the pitch class of the major tonic."""
REAL_KEYS = naming.KEY_NAMES
"""By the pitch class of the tonic, plus 12 for minor."""

_FIFTHS_OF_LETTER = {"f": -1, "c": 0, "g": 1, "d": 2, "a": 3, "e": 4, "b": 5}
_ACCIDENTALS = {"": 0, "#": 1, "♯": 1, "sharp": 1, "b": -1, "♭": -1, "flat": -1}
_MODES = {"major": "major", "maj": "major", "": "major", "minor": "minor", "min": "minor", "m": "minor"}
_SPELLINGS = {
    letter + accidental + word: Key(0, fifths + 7 * change + (-3 if mode == "minor" else 0), mode)
    for letter, fifths in _FIFTHS_OF_LETTER.items()
    for accidental, change in _ACCIDENTALS.items()
    for word, mode in _MODES.items()
}


def fits_best(tonic: int, pitch_counts: Ints) -> bool:
    """Whether there are notes, and no other key signature holds more of them."""
    held = scale_fits(pitch_counts).tolist()
    return bool(held[tonic] == max(held) > 0)


def key_name(spelling: str) -> str:
    """The name of the signature of a key such as `D minor`, `f#m` or `B flat`; other text comes back as it is."""
    key = _spelt_key(spelling)
    return spelling if key is None else KEY_NAMES[key.fifths * 7 % 12]


def key_signature(spelling: str, name: str) -> Key:
    """The key as it was typed, if notation has it, and otherwise the signature of that one of `KEY_NAMES`."""
    key = _spelt_key(spelling)
    if key and abs(key.fifths) <= 7:
        return key
    return Key(0, (KEY_NAMES.index(name) * 7 + 5) % 12 - 5, key and key.mode)


def key_number(spelling: str) -> int | None:
    """The tonic's pitch class, plus 12 for minor, or None for text that names no one key."""
    key = _spelt_key(spelling)
    return key and ((7 * key.fifths + 9) % 12 + 12 if key.mode == "minor" else 7 * key.fifths % 12)


def _spelt_key(spelling: str) -> Key | None:
    # music21 writes B flat major as "B- major", and annotation files write "Bb:maj".
    text = re.sub(r"^([a-g])- (?=m)", r"\1b", spelling.lower().strip())
    return _SPELLINGS.get(re.sub(r"[-:\s]", "", text))
