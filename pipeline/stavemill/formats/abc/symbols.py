"""What each ABC symbol and field means. Tunes reuse few of them, so each is read once.

A value that makes no sense raises `ValueError` or `ZeroDivisionError`.
"""

import re
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from stavemill.formats.notation.harmony import chord_named, leading_quality
from stavemill.formats.notation.values import SEMITONES, whole_semitones
from stavemill.score.chords import Chord
from stavemill.score.instruments import DRUM_NAMES
from stavemill.score.muspy_form import TONIC_FIFTHS

PITCH_PATTERN = r"[A-Ga-g][,']{0,9}"
_BY_FIFTHS = "FCGDAEB"
_ALTERATIONS = {"^^": 2, "^": 1, "=": 0, "_": -1, "__": -2}
_MODES = {mode[:3]: mode for mode in TONIC_FIFTHS}
_TUPLET_TIMES = {2: 3, 3: 2, 4: 3, 6: 2, 8: 3}
_CLEF_NAME = r"(?:treble|alto|tenor|bass|baritone|soprano|mezzo\w*|perc)\d?"
_CLEF = re.compile(
    rf"(?<!\S)(?:clef= ?[A-Za-z]+\d?|{_CLEF_NAME})(?:([-+])(8|15)|[_^]8)?(?!\S)", re.IGNORECASE
)
_MODIFIER = re.compile(
    r"(?<!\S)(middle|m|transpose|t|octave|stafflines|staffscale|cue|score|sound|shift|instrument|name|nm"
    r'|subname|sname|snm|stem|style)= ?("[^"]*"|\S+)',
    re.IGNORECASE,
)
_TONIC = re.compile(r"([A-Ga-g])([#♯b♭]?)\s*(?i:(maj|min|ion|aeo|mix|dor|phr|lyd|loc)[a-z]*|(m))?")
_KEY_ACCIDENTAL = re.compile(r"(\^\^?|__?|=)([A-Ga-g])")
_SIGNED_PITCH = re.compile(rf"(\^\^?|__?|=)?({PITCH_PATTERN})")
_TEMPO = re.compile(
    r"(?:(?P<beats>(?:\d{1,2}/[1-9]\d? *){1,4})=|[CL](?P<units>[1-9]?) *=)? *"
    r"(?P<rate>[1-9]\d{0,2}(?:\.\d+)?)(?: +[A-Za-z].*)?"
)
_ALTERNATIVE_CHORD = re.compile(r"(?<=.)(?:;|\\n|\s*\((?=[A-G])).*")
_LIKE_A_CHORD = re.compile(r"([A-G][#b♯♭]?)((?:m?\d|m\b|/).*)")

_remembered = lru_cache(maxsize=1024)


class KeyField(NamedTuple):
    fifths: int
    mode: str | None
    alterations: dict[str, int]
    """Semitones, by upper-case letter."""


NO_KEY = KeyField(0, None, {})


@_remembered
def natural_pitch(name: str) -> int:
    """The MIDI pitch of a letter and its octave marks."""
    lowest = 72 if name[0].islower() else 60
    return lowest + SEMITONES[name[0].upper()] + 12 * (name.count("'") - name.count(","))


@_remembered
def alteration(sign: str) -> int:
    """The semitones of an accidental, or the nearest to a microtone such as `^3/2`."""
    whole = sign.rstrip("0123456789/")
    if whole == sign:
        return _ALTERATIONS[sign]
    return whole_semitones(_ALTERATIONS[whole] * length_factor(sign.removeprefix(whole)))


def pitches_in(text: str) -> list[int]:
    """The MIDI pitches of notes such as `c_B`, in no key."""
    return [natural_pitch(name) + _ALTERATIONS.get(sign, 0) for sign, name in _SIGNED_PITCH.findall(text)]


@_remembered
def length_factor(text: str) -> float:
    """How many unit lengths a suffix such as `3/2` or `//` stands for."""
    numerator, _, denominator = text.partition("/")
    return int(numerator or 1) / (int(denominator) if denominator.isdigit() else 2 ** text.count("/"))


@_remembered
def tuplet(text: str, time: tuple[int, int] | None) -> tuple[float, int]:
    """The factor on each length, and the number of notes, of a mark such as `(3` or `(5:4:6`."""
    actual, normal, count, *_ = (int(number or 0) for number in f"{text[1:]}::".split(":"))
    is_compound = time is not None and time[0] in (6, 9, 12)
    normal = normal or _TUPLET_TIMES.get(actual, 3 if is_compound else 2)
    return normal / actual, count or actual


@_remembered
def time_signature(value: str) -> tuple[int, int] | None:
    """None for free time. A sum such as `(2+3)/8` is its total."""
    if value.upper() in ("C", "C|"):
        return (4, 4) if len(value) == 1 else (2, 2)
    beats, _, unit = value.partition("/")
    numerator = sum(map(int, re.findall(r"\d{1,3}", beats)[:16]))
    denominator = int(next(iter(re.findall(r"\d{1,3}", unit)), 0))
    return (numerator, denominator) if numerator and denominator else None


@_remembered
def unit_quarters(value: str) -> float:
    found = re.match(r"([1-9]\d{0,2}) ?(?:/ ?(\d{1,4}))?", value)
    if not found:
        raise ValueError(value)
    return 4 * int(found[1]) / int(found[2] or 1)


@_remembered
def quarters_per_minute(value: str, unit: float) -> float | None:
    """None for a tempo given in words alone. A bare number counts quarter notes, as most authors mean it to."""
    found = _TEMPO.fullmatch(re.sub('"[^"]*"', "", value).strip())
    if not found:
        return None
    if found["beats"]:
        beat = 4 * sum(map(length_factor, found["beats"].split()))
    else:
        beat = 1.0 if found["units"] is None else unit * int(found["units"] or 1)
    return beat * float(found["rate"]) or None


def key_signature(value: str, before: KeyField) -> KeyField:
    """The key after a K: field. One that has no tonic keeps, or adds to, the key `before`."""
    if not value or value.lower().startswith("none"):
        return NO_KEY
    value = _CLEF.sub("", _MODIFIER.sub("", value)).strip()
    if value.startswith(("HP", "Hp")):
        # Highland pipes play F and C sharp, whether or not the signature shows them.
        before = _plain_key(2, "mixolydian")
    elif found := _TONIC.match(value):
        mode = _MODES[found[3].lower()] if found[3] else "minor" if found[4] else "major"
        signs = {"": 0, "#": 7, "♯": 7, "b": -7, "♭": -7}[found[2]]
        before = _plain_key(_BY_FIFTHS.index(found[1].upper()) - 1 + signs - TONIC_FIFTHS[mode], mode)
    alterations = {} if re.search(r"(?i)exp(?![a-z])", value) else before.alterations
    added = {letter.upper(): _ALTERATIONS[sign] for sign, letter in _KEY_ACCIDENTAL.findall(value)}
    return before._replace(alterations=alterations | added)


def _plain_key(fifths: int, mode: str) -> KeyField:
    return KeyField(
        fifths, mode, {letter: (fifths + 6 - place) // 7 for place, letter in enumerate(_BY_FIFTHS)}
    )


@_remembered
def chord_symbol(text: str) -> tuple[Chord | None, bool]:
    """The chord that quoted text names, or None for words, and whether all of it was understood."""
    text = _ALTERNATIVE_CHORD.sub("", text.strip())
    # The Nottingham Music Database writes D/f+ for D/F#, Gd for Gdim and Ga for Gaug.
    text = re.sub(r"(?<=/[a-g])\+$", "#", text)
    text = re.sub(
        r"^([A-G][#b]?)([da])(?=7?$)", lambda found: found[1] + {"d": "dim", "a": "aug"}[found[2]], text
    )
    if text.lstrip("(")[:1] in tuple("abcdefg"):  # a word, or to abc2midi a lone bass note
        return None, True
    if (chord := chord_named(text)) or not (found := _LIKE_A_CHORD.match(text)):
        return chord, True
    return replace(chord_named(found[1]) or Chord(), degrees=leading_quality(found[2])[0]), False


def mapped_drum(value: str) -> tuple[tuple[str, int], int]:
    """From what follows `percmap`: a note's accidental and natural pitch, and the drum key that it plays.

    The drum is a number, a note, or a name whose words may be cut short, as in `c-h-h`.
    """
    note, drum, *more = value.split()
    if more and more[0].isdigit():  # abc2xml has a place on the staff in between
        drum = more[0]
    written = _SIGNED_PITCH.fullmatch(note)
    if drum.isdigit():
        keys = [int(drum)]
    elif _SIGNED_PITCH.fullmatch(drum):
        keys = pitches_in(drum)
    else:
        name = re.compile(r"\w*[ -]".join(map(re.escape, drum.split("-"))), re.IGNORECASE)
        found = [key for key, full in DRUM_NAMES.items() if name.match(full)]
        # Fewest words first, so that `c-c` is the Chinese cymbal and not the start of "Crash Cymbal 1".
        keys = sorted(found, key=lambda key: len(re.split("[ -]", DRUM_NAMES[key])))
    if not written or not keys or not 0 <= keys[0] < 128:
        raise ValueError(value)
    return (written[1] or "", natural_pitch(written[2])), keys[0]


@_remembered
def is_percussion_clef(value: str) -> bool | None:
    """None if a K: or V: field names no clef."""
    clef = _CLEF.search(_MODIFIER.sub("", value))
    return clef and ("perc" in clef[0].lower() or clef[0].endswith("=P"))


def modifiers(value: str) -> dict[str, str]:
    """The `name=value` pairs of a K: or V: field."""
    return {name.lower(): text.strip('"') for name, text in _MODIFIER.findall(value)}


@_remembered
def shifts(value: str) -> dict[str, int]:
    """The semitones from written to sounding pitch that a K: or V: field asks for, by what asks."""
    found = {}
    for sign, interval in _CLEF.findall(_MODIFIER.sub("", value)):
        found["clef"] = {"": 0, "8": 12, "15": 24}[interval] * (-1 if sign == "-" else 1)
    for name, text in modifiers(value).items():
        if name in ("transpose", "t", "octave") and (amount := re.match(r"[-+]?\d{1,2}", text)):
            found["octave" if name == "octave" else "transpose"] = int(amount[0]) * (
                12 if name == "octave" else 1
            )
        elif name in ("sound", "shift") and len(pair := pitches_in(text)) == 2:
            found[name] = pair[1] - pair[0]
        elif name == "instrument" and (notes := pitches_in(text.partition(";")[0])):
            # Its last note is what a written c sounds as, unless the code is at concert pitch.
            found["sound"] = 0 if "@c" in text else notes[-1] - natural_pitch("c")
    return found
