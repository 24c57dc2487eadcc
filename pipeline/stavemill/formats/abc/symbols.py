"""What each ABC symbol means, as music21 reads it. Tunes reuse few symbols, so each is read once.

music21 is not given whole tunes: it would drop a note under a fermata, an invisible rest, a broken rhythm
beside a slur and the accidental that a chord inherits, and it takes far longer than the rest of a build.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from music21 import abcFormat, key, meter, pitch

from stavemill.score.muspy_form import TONIC_FIFTHS

_KEY = re.compile(r"([A-Ga-g])([#b]?)\s*(?i:(maj|min|ion|aeo|mix|dor|phr|lyd|loc)[a-z]*|m)?(?![A-Za-z=]\w)")
_KEY_ACCIDENTAL = re.compile(r"(?<!\S)(\^\^?|__?|=)([A-Ga-g])")
_MODES = {mode[:3]: mode for mode in TONIC_FIFTHS}
ALTERATIONS = {"^^": 2, "^": 1, "=": 0, "_": -1, "__": -2}

_remembered = lru_cache(maxsize=1024)


class KeyField(NamedTuple):
    fifths: int
    mode: str | None
    alterations: dict[str, int]
    """Semitones, by upper-case letter."""


def _field(tag: str, value: str) -> abcFormat.ABCMetadata:
    token = abcFormat.ABCMetadata(f"{tag}:{value}")
    token.preParse()
    return token


@_remembered
def natural_pitch(name: str) -> int:
    """The MIDI pitch of a letter and its octave marks."""
    spelled, _ = abcFormat.ABCNote(name).getPitchName(name[0])
    return int(pitch.Pitch(spelled).ps) + 12 * (name.count("'") - name.count(","))


@_remembered
def length_factor(text: str) -> float:
    """How many unit lengths a suffix such as `3/2` stands for."""
    digits, _, rest = text.partition("//")
    if "//" in text and (digits or len(rest) > 1):
        return length_factor(digits) / 2 ** text.count("/")
    return float(abcFormat.ABCNote(text).getQuarterLength(text, forceDefaultQuarterLength=1.0))


@_remembered
def tuplet(text: str, time: tuple[int, int] | None) -> tuple[float, int]:
    """The factor on each length, and the number of notes, of a mark such as `(3` or `(5:4:6`."""
    token = abcFormat.ABCTuplet(text)
    is_compound = time is not None and time[0] in (6, 9, 12)
    token.updateRatio(meter.TimeSignature("6/8") if is_compound else None)
    token.updateNoteCount()
    return token.numberNotesNormal / token.numberNotesActual, token.noteCount


@_remembered
def time_signature(value: str) -> tuple[int, int] | None:
    """None for free time. A sum such as `(2+3)/8` is its total."""
    if value.upper() not in ("C", "C|") and "/" not in value:
        return None
    beats, slash, unit = value.upper().partition("/")
    if slash:
        beats = str(sum(map(int, re.findall(r"\d{1,3}", beats))))
    found = _field(
        "M", beats + slash + "".join(re.findall(r"\d{1,3}", unit)[:1])
    ).getTimeSignatureParameters()
    return found[:2] if found and min(found[:2]) > 0 else None


@_remembered
def unit_quarters(value: str) -> float:
    return _field("L", value if "/" in value else f"{value}/1").getDefaultQuarterLength()


@_remembered
def quarters_per_minute(value: str) -> float | None:
    """None for a tempo given in words alone, or in a form that says nothing certain."""
    found = re.fullmatch(
        r"((?:[1-9]\d?/[1-9]\d? *){1,4}=)? *([1-9]\d{0,2})", re.sub('"[^"]*"', "", value).strip()
    )
    if not found:
        return None
    beat = " ".join(found[1].rstrip("=").split()) + "=" if found[1] else ""
    mark = _field("Q", beat + found[2])
    return float(mark.getMetronomeMarkObject().getQuarterBPM())  # type: ignore[union-attr, arg-type]


@_remembered
def key_signature(value: str) -> KeyField | None:
    """None for a field that only sets a clef."""
    found = _KEY.match(value)
    if value.startswith(("HP", "Hp")):
        # Highland pipes play F and C sharp, whether or not the signature shows them.
        fifths, mode = 2, "mixolydian"
    elif found:
        word = found[0][len(found[1] + found[2]) :].strip().lower()
        mode = _MODES[word[:3]] if len(word) > 1 else "minor" if word else "major"
        fifths = key.pitchToSharps(found[1].upper() + found[2].replace("b", "-"), mode)
    elif not value or value.lower().startswith("none"):
        fifths, mode = 0, None
    else:
        return None
    signature = [] if " exp" in value else key.KeySignature(fifths).alteredPitches
    alterations = {str(altered.step): int(altered.alter) for altered in signature}
    alterations |= {letter.upper(): ALTERATIONS[sign] for sign, letter in _KEY_ACCIDENTAL.findall(value)}
    return KeyField(fifths, mode, alterations)
