"""Chord symbols as MusicXML's <harmony> spells them, read and written."""

from functools import lru_cache
from typing import NamedTuple

from stavemill.formats.notation.harmony import chord_named, leading_quality
from stavemill.formats.xml_tree import SEPARATOR, Memo, Node, nodes_query, split_fields, string_query
from stavemill.score.chords import (
    LETTERS,
    NO_CHORD,
    QUALITIES,
    Chord,
    Degree,
    Degrees,
    changes,
    degrees,
    note_fifths,
    parse_quality,
)

_KINDS = {
    kind: parse_quality(quality) or frozenset()
    for kind, quality in {
        "major": "", "minor": "m", "dominant": "7", "major-seventh": "maj7", "minor-seventh": "m7",
        "major-sixth": "6", "minor-sixth": "m6", "suspended-fourth": "sus4", "suspended-second": "sus2",
        "diminished": "dim", "augmented": "aug", "diminished-seventh": "dim7", "half-diminished": "m7b5",
        "augmented-seventh": "7#5", "major-minor": "mMaj7", "dominant-ninth": "9", "major-ninth": "maj9",
        "minor-ninth": "m9", "dominant-11th": "11", "major-11th": "maj11", "minor-11th": "m11",
        "dominant-13th": "13", "major-13th": "maj13", "minor-13th": "m13", "power": "5",
    }.items()
}  # fmt: skip
# Kinds that are never written. The last two are not in the standard, but are common.
_READ_KINDS = _KINDS | {
    "pedal": degrees(""), "Neapolitan": QUALITIES[""], "Italian": degrees("3 #6"), "French": degrees("3 #4 #6"),
    "German": degrees("3 5 #6"), "Tristan": degrees("#4 #6 #9"), "augmented-ninth": degrees("3 #5 b7 9"),
    "minor-major": QUALITIES["mMaj7"],
}  # fmt: skip
_NUMBERS = (2, 3, 4, 5, 6, 7, 9, 11, 13)

# As for notes, most symbols are known by a short key, whose last field says if the detailed one is needed.
_short_key = string_query("root/root-step, root/root-alter", "kind", "name(*[3])")
_FIELDS = (
    "root/root-step, root/root-alter",
    "kind",
    "kind/@text",
    "bass/bass-step, bass/bass-alter",
    "inversion",
    "offset",
)
_detailed_key = string_query(*_FIELDS)
_degrees = nodes_query("degree")
_degree_key = string_query("degree-type", "degree-value", "degree-alter")


class Harmony(NamedTuple):
    chord: Chord | None
    """None for what names no root, such as a Roman numeral."""
    is_understood: bool = True
    delay: float = 0.0
    """In divisions."""


def read_harmony(node: Node) -> Harmony:
    return (
        _PLAIN[_short_key(node)]
        or _DETAILED[SEPARATOR.join([_detailed_key(node), *map(_degree_key, _degrees(node))])]
    )


def _decode_plain(key: str) -> Harmony | None:
    name, kind, more = split_fields(key, 3)
    root = _note(name)
    return Harmony(Chord(root, _KINDS[kind])) if kind in _KINDS and root is not None and not more else None


def _decode_detailed(key: str) -> Harmony:
    name, kind, printed, bass_name, inversion, delay, *changed = map(str.strip, key.split(SEPARATOR))
    root, bass = _note(name), _note(bass_name)
    if root is None:
        return Harmony(None, not name)
    if kind == "none":
        # MuseScore also writes so whatever text it could not take for a chord.
        chord = chord_named(printed) if printed else NO_CHORD
        return Harmony(chord, chord is not None, _number(delay))
    is_understood = True
    if kind in _READ_KINDS or (kind == "other" and changed):
        above = _with_changes(_READ_KINDS.get(kind, frozenset()), changed)
    else:
        above, is_understood = leading_quality(printed or kind)
    if bass is None and 0 < (place := int(_number(inversion))) <= len(above):
        bass = root + sorted(above)[place - 1].fifths
    return Harmony(Chord(root, above, bass), is_understood, _number(delay))


_PLAIN, _DETAILED = Memo(_decode_plain), Memo(_decode_detailed)


def _number(text: str) -> float:
    """0 for anything but a number: a damaged symbol is no reason to refuse the notes."""
    try:
        return float(text) if abs(float(text)) < 1e9 else 0.0
    except ValueError:
        return 0.0


def _note(name: str) -> int | None:
    """From a step and its alteration, run together."""
    letter, alter = name[:1].upper(), round(_number(name[1:]))
    return note_fifths(letter, alter) if letter and letter in LETTERS and abs(alter) <= 2 else None


def _with_changes(base: Degrees, fields: list[str]) -> Degrees:
    notes = set(base)
    for kind, value, semitones in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        number, alter = int(_number(value)), round(_number(semitones))
        old = next((degree for degree in base if degree.number == number), None)
        if kind != "add":
            notes.discard(old)  # type: ignore[arg-type]
        if kind != "subtract" and number in _NUMBERS:
            alter += old.alter if old and kind == "alter" else _added_alter(number)
            # Some programs say again that a half-diminished chord's fifth is flat.
            notes.add(Degree(number, max(-2 if number == 7 else -1, min(alter, 1))))
    return frozenset(notes)


def _added_alter(number: int) -> int:
    """An added degree is counted from that of a dominant chord."""
    return -1 if number == 7 else 0


@lru_cache(4096)
def harmony_content(chord: Chord) -> str:
    """What a <harmony> holds for this chord."""
    if chord.root_fifths is None or chord.bass_fifths is None:
        return '<root><root-step text="">C</root-step></root><kind text="N.C.">none</kind>'

    def awkwardness(kind: str) -> tuple[int, int]:
        return len(changes(_KINDS[kind], chord.degrees)), len(_KINDS[kind] - chord.degrees)

    kind = min(_KINDS, key=awkwardness)
    elements = [
        _note_element("root", chord.root_fifths),
        f'<kind text="{Chord(0, _KINDS[kind]).quality}">{kind}</kind>',
    ]
    if chord.bass_fifths != chord.root_fifths:
        elements.append(_note_element("bass", chord.bass_fifths))
    for change, (number, alter) in changes(_KINDS[kind], chord.degrees):
        alter -= _added_alter(number) if change == "add" else dict(_KINDS[kind])[number]
        elements.append(
            f"<degree><degree-value>{number}</degree-value><degree-alter>{alter}</degree-alter>"
            f"<degree-type>{change}</degree-type></degree>"
        )
    return "".join(elements)


def _note_element(tag: str, fifths: int) -> str:
    alter, letter = divmod(fifths + 1, 7)
    altered = f"<{tag}-alter>{alter}</{tag}-alter>" if alter else ""
    return f"<{tag}><{tag}-step>{LETTERS[letter]}</{tag}-step>{altered}</{tag}>"
