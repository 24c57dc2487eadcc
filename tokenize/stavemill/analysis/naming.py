"""The names of keys, and of chords within a key. A key's number is its tonic's pitch class, plus 12 for minor."""

from stavemill.common import StavemillError
from stavemill.score.chords import Chord, Degree, note_name, spell

TONICS = (*(spell(tonic, -5) for tonic in range(12)), *(spell(tonic, -2) for tonic in range(12)))
"""Each key's tonic on the line of fifths. No signature has over six sharps or five flats."""
KEY_NAMES = tuple(
    f"{note_name(tonic)} {'minor' if key >= 12 else 'major'}" for key, tonic in enumerate(TONICS)
)

_NUMERALS = (
    ("I", "bII", "II", "bIII", "III", "IV", "#IV", "V", "bVI", "VI", "bVII", "VII"),
    ("I", "bII", "II", "III", "#III", "IV", "#IV", "V", "VI", "#VI", "VII", "#VII"),
)
_FLATTEST, _SHARPEST = -8, 12
"""Fb and B#, between which no note needs a double accidental."""


def spelt_root(pitch_class: int, is_minor: bool, key: int) -> int:
    """A chord's root on the line of fifths: in C, the major chords are Db and Ab, and the minor ones C#m and G#m."""
    signature = TONICS[key] - 3 * (key >= 12)
    return spell(pitch_class, min(max(signature - (3 if is_minor else 5), _FLATTEST), _SHARPEST - 11))


def triad_suffix(chord: Chord) -> str:
    """What the chord is without its sevenths, suspensions and bass: "", "m", "dim" or "aug"."""
    has_plain_fifth = Degree(5) in chord.degrees
    if Degree(3, -1) in chord.degrees:
        return "dim" if Degree(5, -1) in chord.degrees and not has_plain_fifth else "m"
    return "aug" if Degree(5, 1) in chord.degrees and not has_plain_fifth else ""


def roman_numeral(chord: Chord, key: str) -> str:
    """The chord's triad in a key, such as "vi", "bVII" or "vii°". A minor key counts by its natural scale.

    Args:
        chord: Any chord. N.C. keeps its name.
        key: As `find_key` names it, such as "F# minor".
    """
    if key not in KEY_NAMES:
        raise StavemillError(f"{key!r} is not the name of a key. Choose from: {', '.join(KEY_NAMES)}.")
    if chord.root is None:
        return chord.name
    is_minor, tonic = divmod(KEY_NAMES.index(key), 12)
    numeral, suffix = _NUMERALS[is_minor][(chord.root - tonic) % 12], triad_suffix(chord)
    return (numeral.lower() if suffix in ("m", "dim") else numeral) + {"dim": "°", "aug": "+"}.get(suffix, "")
