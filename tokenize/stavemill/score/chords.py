"""Chord symbols: their notes, their names, and how they transpose.

A spelt note is its place on the line of fifths: F is -1, C is 0, G is 1, B flat is -2 and F sharp is 6.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from stavemill.common.errors import StavemillError

LETTERS = "FCGDAEB"


class Degree(NamedTuple):
    """A note of a chord, as a degree of its root's major scale and the semitones by which that is altered."""

    number: int
    alter: int = 0

    @property
    def fifths(self) -> int:
        """How far above the root it lies on the line of fifths."""
        return (2 * self.number - 1) % 7 - 1 + 7 * self.alter

    def __str__(self) -> str:
        return f"{_accidentals(self.alter)}{self.number}"


Degrees = frozenset[Degree]


def _accidentals(alter: int) -> str:
    return "#" * alter + "b" * -alter


def _alter(accidentals: str) -> int:
    return sum(map(accidentals.count, "#+")) - sum(map(accidentals.count, "b-"))


def degrees(text: str) -> Degrees:
    """From a list such as "b3 5 b7"."""
    return frozenset(Degree(int(word.lstrip("#b")), _alter(word)) for word in text.split())


QUALITIES = {
    suffix: degrees(text)
    for suffix, text in {
        "": "3 5", "m": "b3 5", "7": "3 5 b7", "maj7": "3 5 7", "m7": "b3 5 b7", "6": "3 5 6", "m6": "b3 5 6",
        "dim": "b3 b5", "aug": "3 #5", "dim7": "b3 b5 bb7", "m7b5": "b3 b5 b7", "mMaj7": "b3 5 7",
        "9": "3 5 b7 9", "maj9": "3 5 7 9", "m9": "b3 5 b7 9", "mMaj9": "b3 5 7 9",
        "69": "3 5 6 9", "m69": "b3 5 6 9",
        "11": "3 5 b7 9 11", "maj11": "3 5 7 9 11", "m11": "b3 5 b7 9 11",
        # Players leave the eleventh out of a major thirteenth chord, since it clashes with the third.
        "13": "3 5 b7 9 13", "maj13": "3 5 7 9 13", "m13": "b3 5 b7 9 11 13",
        "sus4": "4 5", "sus2": "2 5", "7sus4": "4 5 b7", "7sus2": "2 5 b7", "9sus4": "4 5 b7 9",
        "13sus4": "4 5 b7 9 13", "7alt": "3 b5 #5 b7 b9 #9", "5": "5",
    }.items()
}  # fmt: skip
"""The degrees above the root of each named quality. Any other chord is named as a change to the nearest."""


@dataclass(frozen=True)
class Chord:
    """A chord symbol, with its spelling. `parse_chord` makes one from its name, and `Chord()` is N.C.

    Attributes:
        root_fifths: The root on the line of fifths, where C is 0 and G is 1.
        degrees: Its notes above the root.
        bass_fifths: The bass, likewise. By default it is the root.
    """

    root_fifths: int | None = None
    degrees: Degrees = frozenset()
    bass_fifths: int | None = None

    def __post_init__(self) -> None:
        if self.bass_fifths is None:
            object.__setattr__(self, "bass_fifths", self.root_fifths)

    @property
    def root(self) -> int | None:
        """The root's pitch class, or None for N.C."""
        return None if self.root_fifths is None else 7 * self.root_fifths % 12

    @property
    def bass(self) -> int | None:
        """The pitch class after the slash, or else the root's."""
        return None if self.bass_fifths is None else 7 * self.bass_fifths % 12

    @cached_property
    def spelt_notes(self) -> tuple[int, ...]:
        """Its notes on the line of fifths: the root, each degree upwards, and last a bass that is none of them."""
        if self.root_fifths is None or self.bass_fifths is None:
            return ()
        above = [self.root_fifths + degree.fifths for degree in sorted(self.degrees)]
        by_pitch_class: dict[int, int] = {}
        for note in (self.root_fifths, *above, self.bass_fifths):
            by_pitch_class.setdefault(7 * note % 12, note)
        return tuple(by_pitch_class.values())

    @cached_property
    def pitch_classes(self) -> tuple[int, ...]:
        """Those of `spelt_notes`, so the root is first. N.C. has none."""
        return tuple(7 * note % 12 for note in self.spelt_notes)

    @property
    def quality(self) -> str:
        """What follows the root in its name, without the bass: "m7b5", or "" for a major triad."""
        return "" if self.root_fifths is None else _quality(self.degrees)

    @cached_property
    def name(self) -> str:
        """In one standard form, such as "F#m7" for F#-7. `parse_chord` reads it back as an equal chord."""
        if self.root_fifths is None or self.bass_fifths is None:
            return "N.C."
        slash = "" if self.bass_fifths == self.root_fifths else f"/{note_name(self.bass_fifths)}"
        return f"{note_name(self.root_fifths)}{self.quality}{slash}"

    def transposed(self, semitones: int, fifths: int | None = None) -> Chord:
        """The chord that much higher.

        Args:
            semitones: How far up it moves.
            fifths: The same interval on the line of fifths, which decides the spelling: 2 takes C to D.
                By default the new root has its commonest name. Octaves keep the spelling.
        """
        if self.root_fifths is None or self.bass_fifths is None or not (semitones % 12 or fifths):
            return self
        if fifths is None:
            lowest = -3 if Degree(3, -1) in self.degrees else -5  # C#m and G#m, but Db and Ab
            fifths = spell(7 * self.root_fifths + semitones, lowest) - self.root_fifths
        return Chord(self.root_fifths + fifths, self.degrees, self.bass_fifths + fifths)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Chord {self.name}>"


NO_CHORD = Chord()


class ChordSymbol(NamedTuple):
    """A chord at sounding pitch, which holds from its tick until the next symbol."""

    tick: int
    chord: Chord


def note_name(fifths: int) -> str:
    alter, letter = divmod(fifths + 1, 7)
    return LETTERS[letter] + _accidentals(alter)


def note_fifths(letter: str, alter: int = 0) -> int:
    return LETTERS.index(letter) - 1 + 7 * alter


def spell(pitch_class: int, lowest: int = -5) -> int:
    """The pitch class on the line of fifths, among the twelve places from `lowest`: by default Db to F#."""
    return (7 * pitch_class - lowest) % 12 + lowest


def changes(base: Degrees, wanted: Degrees) -> list[tuple[str, Degree]]:
    """Each degree to "alter", "add" or "subtract", as MusicXML calls them, to make `wanted` out of `base`."""
    removed = {degree.number: degree for degree in base - wanted}
    new = [
        ("alter" if removed.pop(degree.number, None) else "add", degree) for degree in sorted(wanted - base)
    ]
    return new + [("subtract", degree) for degree in sorted(removed.values())]


@lru_cache(4096)
def _quality(wanted: Degrees) -> str:
    """The name with the fewest changes to one of `QUALITIES`, among those that read back right."""

    def named(suffix: str) -> str:
        words = []
        for kind, degree in changes(QUALITIES[suffix], wanted):
            if kind == "subtract":
                words.append(f"no{degree.number}")
            elif degree.alter and (kind == "alter" or (degree.number >= 9 and 7 in numbers)):
                words.append(str(degree))
            else:
                words.append(f"add{degree}")
        # Without the brackets, C(b5) would be a chord on C flat.
        return (
            f"({''.join(words)})" if not suffix and words and words[0][0] in "#b" else suffix + "".join(words)
        )

    def awkwardness(suffix: str) -> tuple[int, int]:
        base = QUALITIES[suffix]
        # 7b9 is clearer than 9b9, and 7#5 than aug with an added seventh.
        renamed = sum(degree.number != 5 for degree in base - wanted)
        unnamed_seventh = 7 in numbers and all(degree.number != 7 for degree in base)
        return len(changes(base, wanted)) + unnamed_seventh, renamed

    numbers = {degree.number for degree in wanted}
    names = map(named, sorted(QUALITIES, key=awkwardness))
    spelt_out = "5no5" + "".join(f"add{degree}" for degree in sorted(wanted))
    return next((name for name in names if parse_quality(name) == wanted), spelt_out)


_SIGNS = str.maketrans("♯♭–−—°ºØ∅△∆^", "#b---ooøøΔΔΔ")
_NO_CHORD = re.compile(r"n\W*c\W*|no chord|tacet", re.IGNORECASE)
_NAME = re.compile(r"([A-Ga-g])(#{0,3}|b{0,3})(?![#b])(.*?)(?:/\s*([A-Ga-g])(#{0,3}|b{0,3}))?")
# Each way of writing a quality, and the one word that `_HEAD` and `_CHANGE` know. The order matters.
_SYNONYMS = [
    (re.compile(pattern), word)
    for pattern, word in (
        (r"(?i:omit|drop)", "no"),
        (r"(?i:half[- ]?dim(inished)?)|^[h0]", "ø"),
        (r"(?i:dim(inished)?)|^o", "°"),
        (r"(?i:dom(inant)?)(?=\d)", ""),
        (r"(?i:dom(inant)?)", "7"),
        (r"(?i:minor|min|mi)|^-", "m"),
        (r"^(m?\(?)(7|9|13)M(?![a-zA-Z\d])", r"\1Δ\2"),
        (r"(?<![a-ln-zA-Z])t(?!h)", "Δ"),
        (r"Δ(?!\d)", "Δ7"),
        (r"(?i:major|maj|ma(?!dd|ug|lt))|M|j(?=\d)", "Δ"),
        (r"(?i:aug(mented)?)|^\+", "aug"),
        (r"6\s*/\s*9", "69"),
        (r"(?<=[(/,])(\d+)([+-])(?!\d)", r"\2\1"),
    )
]
_HEAD = re.compile(r"(m|°|ø|aug)?[ (/]*(Δ)?(69|13|11|9|7|6|5|4|2)?")
_CHANGE = re.compile(
    r"[ (),/]+|(?P<word>sus|alt|aug|°|\+(?!\d)|add|no|Δ)?\(?(?P<sign>bb|[#b+-])?(?P<number>13|11|[2-79])?(?:rd|th)?"
)
_TRIADS = {None: "", "m": "m", "°": "dim", "ø": "dim", "aug": "aug"}


@lru_cache(4096)
def parse_chord(text: str) -> Chord:
    """Read a chord's name as musicians write it, such as `Bbm7b5/E`, `F#-7`, `Csus`, `E7(#9)` or `N.C.`

    Args:
        text: The name. Its root and bass keep their spelling.

    Raises:
        StavemillError: If it is not a chord's name.
    """
    name = text.translate(_SIGNS).strip()
    if name.startswith("(") and name.endswith(")"):
        name = name[1:-1].strip()
    if _NO_CHORD.fullmatch(name):
        return NO_CHORD
    found = _NAME.fullmatch(name) if len(name) <= 100 else None
    if found is None:
        cause = "it must start with a root from A to G"
    else:
        letter, accidentals, quality, bass, bass_accidentals = found.groups()
        if (above := parse_quality(quality)) is not None:
            root = note_fifths(letter.upper(), _alter(accidentals))
            return Chord(root, above, note_fifths(bass.upper(), _alter(bass_accidentals)) if bass else root)
        cause = f"{quality.strip()!r} is not a kind of chord"
    raise StavemillError(
        f"{text[:40]!r} is not a chord: {cause}. Write chords like C, F#m, Bb7, Gsus4, Dm7b5/F or N.C."
    )


@lru_cache(4096)
def parse_quality(text: str) -> Degrees | None:
    """The degrees that the part of a name after its root stands for, or None if it is no quality."""
    text = text.translate(_SIGNS).strip()
    for pattern, word in _SYNONYMS:
        text = pattern.sub(word, text)
    text = text.replace("Δ", "\0").lower().replace("\0", "Δ")
    head = _HEAD.match(text)
    assert head is not None  # each of its parts is optional
    notes, at = _head_degrees(*head.groups()), head.end()
    while at < len(text):
        change = _CHANGE.match(text, at)
        if change is None or change.end() == at or not _apply(notes, *change.groups()):
            return None
        at = change.end()
    return frozenset(notes)


def _head_degrees(triad: str | None, major: str | None, number: str | None) -> set[Degree]:
    notes = set(QUALITIES[_TRIADS[triad]])
    if triad == "ø" or (triad == "m" and major):
        number = number or "7"
    if number in ("7", "9", "11", "13"):
        notes |= {degree for degree in QUALITIES["m" * (triad in ("m", "ø")) + number] if degree.number > 7}
        notes.add(Degree(7, 0 if major else -2 if triad == "°" else -1))
    elif number in ("6", "69"):
        notes |= QUALITIES[number] - QUALITIES[""]
    elif number in ("4", "5") and not triad:
        notes = set(QUALITIES["5" if number == "5" else "sus4"])
    elif number in ("2", "4"):
        notes.add(Degree(int(number)))
    return notes


def _apply(notes: set[Degree], word: str | None, sign: str | None, digits: str | None) -> bool:
    """Make one change, such as b9, add2 or sus4. Returns whether it is one."""

    def drop(number: int) -> None:
        notes.difference_update([degree for degree in notes if degree.number == number])

    number, alter = int(digits or 0), _alter(sign or "")
    if word == "alt":
        notes -= {Degree(5), Degree(9)}
        notes |= QUALITIES["7alt"] - {Degree(3)}
    elif word in ("aug", "+", "°"):
        drop(5)
        notes.add(Degree(5, -1 if word == "°" else 1))
    elif word == "sus":
        drop(3)
        is_its_own = number in (2, 4) and not sign
        notes.add(Degree(number if is_its_own else 4))
        if is_its_own:
            return True
        if number in (7, 9, 13) and not sign:  # Csus7 is C7sus4
            notes |= QUALITIES[str(number)] - QUALITIES[""]
    elif word == "Δ":
        drop(7)
        notes.add(Degree(7))
    elif word and not number:
        return False
    if not number:
        return sign is None
    if word == "no":
        drop(number)
    elif word == "add":
        notes.add(Degree(number, alter))
    elif number == 7 and not sign:
        if all(degree.number != 7 for degree in notes):
            notes.add(Degree(7, -1))
    elif number != 5 or sign or not word:
        notes.discard(Degree(3 if number == 4 and not sign else number))
        notes.add(Degree(number, alter))
    return True
