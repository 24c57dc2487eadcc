"""Decode MuseScore's chord symbols."""

from stavemill.formats.notation.harmony import chord_named, leading_quality
from stavemill.formats.xml_tree import Memo, split_fields, string_query
from stavemill.score.chords import Chord

_C = 14
"""MuseScore numbers the line of fifths from F double flat, at -1, to B double sharp."""
_NOTES = {str(number): number - _C for number in range(-1, 34)}
# Version 1 saves only a quality's number. These are the common ones.
_NUMBERED_QUALITIES = {
    "": "", "1": "", "2": "", "4": "aug", "5": "6", "6": "maj7", "7": "maj9", "10": "maj13", "12": "aug",
    "14": "69", "16": "m", "18": "mMaj7", "19": "m7", "20": "m9", "21": "m11", "22": "m13", "23": "m6",
    "26": "m69", "32": "m7b5", "33": "dim", "40": "5", "56": "7#5", "64": "7", "65": "13", "67": "7#11", "70": "9",
    "73": "9#11", "76": "7b9", "82": "7#9", "88": "7b5", "99": "7#5", "113": "7alt", "128": "7sus4",
    "134": "9sus4", "177": "sus4", "184": "sus4", "185": "dim7", "186": "sus2", "192": "sus4", "193": "11",
    "210": "maj7#11", "214": "add9",
}  # fmt: skip

# From version 4.6 the fields are inside <harmonyInfo>.
harmony_key = string_query(
    "root, harmonyInfo/root", "name, harmonyInfo/name", "base, harmonyInfo/bass", "extension", "harmonyType"
)


def _decode(key: str) -> tuple[Chord | None, bool]:
    """The chord, if it names one, and whether all of it was understood."""
    root, name, bass, number, system = split_fields(key, 5)
    if system not in ("", "0"):  # Roman or Nashville numbers
        return None, True
    if root not in _NOTES:
        chord = chord_named(name)
        return chord, chord is not None or not name
    above, is_understood = leading_quality(name.removeprefix("=") or _NUMBERED_QUALITIES.get(number, "?"))
    return Chord(_NOTES[root], above, _NOTES.get(bass)), is_understood


HARMONIES = Memo(_decode)
