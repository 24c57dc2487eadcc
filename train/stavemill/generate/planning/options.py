"""Reading what a musician types for a plan: a progression, densities, ranges and a form."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from stavemill.common import StavemillError
from stavemill.score.chords import Chord, parse_chord

DENSITY_FACTORS = {"low": 0.5, "medium": 1.0, "high": 2.0}
"""Notes a beat, against the median for the instrument."""
ALL_PARTS = ""
MAX_SECTIONS = 26


class Voice(NamedTuple):
    title: str
    lowest: int
    highest: int
    register: int


VOICES = {
    "soprano": Voice("Soprano", 60, 81, 70),
    "alto": Voice("Alto", 55, 74, 64),
    "tenor": Voice("Tenor", 48, 69, 58),
    "bass-voice": Voice("Bass", 40, 62, 49),
}
"""From the highest down. Each is a part of the instrument `voices`."""

Progression = list[list[Chord]]
"""The chords of each bar, which share it equally."""
ByPart = str | Mapping[str, str]

_NOTE = r"([a-g])([#♯b♭]?)(-1|\d)|(\d{1,3})"


def parse_progression(text: str) -> Progression:
    """Read bars such as `C | Am | F G | % | N.C.`. Without any bar line, each chord takes a bar."""
    # The colons of repeat signs go, as the whole progression repeats anyway.
    cells = re.split(r"[:\s]*[|\n]+[:\]\s]*", text.strip()) if "|" in text or "\n" in text.strip() else None
    bars: Progression = []
    for cell in filter(None, _words(text) if cells is None else cells):
        if cell == "%" and bars:
            bars.append(bars[-1])
            continue
        chords: list[Chord] = []
        for word in _words(cell):
            before = chords or (bars[-1] if bars else [])
            if word in ("%", "/", ".") and not before:
                raise StavemillError(
                    f"{word} repeats the chord before it, so the chords cannot start with it."
                )
            chords.append(before[-1] if word in ("%", "/", ".") else parse_chord(word))
        bars += [chords] if chords else []
    if not bars:
        raise StavemillError(f'There is no chord in {text!r}. Write bars such as "C | Am | F G | C".')
    return bars


def _words(text: str) -> list[str]:
    """Commas and dashes part chords too, unless they are inside a name such as C7(b9,#11) or F#-7."""
    return [word for word in re.findall(r"(?:[^\s,;(]|\([^)]*\)?)+", text) if word not in ("-", "–", "—")]


def _by_part(given: ByPart) -> dict[str, str]:
    """From a mapping, or from text such as `low` or `piano=low, drums=high`."""
    if not isinstance(given, str):
        return {name.strip(): str(value).strip() for name, value in given.items()}
    pairs = (each.rpartition("=") for each in re.split(r"[,;]", given) if each.strip())
    return {name.strip(): value.strip() for name, _, value in pairs}


def parse_densities(given: ByPart) -> dict[str, str]:
    densities = {name: value.lower() for name, value in _by_part(given).items()}
    if wrong := [value for value in densities.values() if value not in DENSITY_FACTORS]:
        raise StavemillError(
            f"A density is low, medium or high, as in `low` or `piano=low`, not {wrong[0]!r}."
        )
    return densities


def parse_ranges(given: ByPart) -> dict[str, tuple[int, int]]:
    ranges = {}
    for name, text in _by_part(given).items():
        found = re.fullmatch(rf"(?:{_NOTE})\s*(?:[-–—:]|\.\.|to)\s*(?:{_NOTE})", text.lower())
        lowest, highest = (_pitch(*found.groups()[:4]), _pitch(*found.groups()[4:])) if found else (1, 0)
        if not 0 <= lowest <= highest < 128:
            raise StavemillError(
                f"A range goes from a low note to a high one, as in cello=C2-G3, where C4 is middle C, not {text!r}."
            )
        ranges[name] = lowest, highest
    return ranges


def _pitch(letter: str, accidental: str, octave: str, number: str) -> int:
    if number:
        return int(number)
    alter = 0 if not accidental else 1 if accidental in "#♯" else -1
    return 12 * (int(octave) + 1) + "c d ef g a b".index(letter) + alter


def parse_form(text: str) -> str:
    form = re.sub(r"[\s,\-–]", "", text).upper()
    if not re.fullmatch(rf"[A-Z]{{1,{MAX_SECTIONS}}}", form):
        raise StavemillError(
            f"A form has a letter for each of up to {MAX_SECTIONS} sections, as in AABA, not {text!r}."
        )
    return form
