"""Decode the children of a MusicXML <measure> into small records that can be cached."""

import zlib
from functools import lru_cache, partial
from typing import NamedTuple

from stavemill.formats.limits import MAX_STAVES
from stavemill.formats.notation.values import SEMITONES, note_value, whole_semitones
from stavemill.formats.notation.words import pass_numbers
from stavemill.formats.notation.written import EPSILON, pack_note, pass_mask
from stavemill.formats.xml_tree import SEPARATOR, Memo, bad_value, bounded, number, split_fields, string_query

NOTE, CHORD_NOTE, DIRECTION, REST, MOVE, IGNORED, DETAILED, ATTRIBUTES, BARLINE, SOUND, HARMONY = range(11)
_KIND_OF_NAME = {
    "direction": DIRECTION,
    "attributes": ATTRIBUTES,
    "barline": BARLINE,
    "sound": SOUND,
    "harmony": HARMONY,
}
UNPITCHED, PLUCKED = 1, 2
"""The lowest bits of a packed note's `sound`. The others are `instrument_code`."""

_PLAIN_PITCHES = {
    f"{octave}{step}{alter}": 12 * octave + 12 + semitones + int(alter or 0)
    for step, semitones in SEMITONES.items()
    for alter in ("", "0", "1", "-1", "2", "-2")
    for octave in range(10)
}

# Every path and separator costs time for every element. So most elements are known by this short key. Its
# first field runs names together, and shows whether a note has anything that needs the detailed key.
element_key = string_query(
    "name(), name(*), name(chord), name(tie), name(notations/tied), name(instrument), notehead, @time-only",
    "pitch/octave, pitch/step, pitch/alter",
    "duration",
    "staff",
    "time-modification/actual-notes",
)
_PLAIN_KINDS = {"notepitch": NOTE, "notechordchord": CHORD_NOTE, "noterest": REST}
_DETAILS = (
    "name(chord), name(rest), name(grace), name(cue), name(unpitched)",
    "duration",
    "type",
    "count(dot)",
    "time-modification/actual-notes",
    "time-modification/normal-notes",
    "pitch/step, unpitched/display-step",
    "pitch/alter",
    "pitch/octave, unpitched/display-octave",
    "voice",
    "staff",
    "instrument/@id",
    "tie/@type, tie[2]/@type, notations/tied/@type, notations/tied[2]/@type",
    "tie[@type='start']/@time-only",
    "@time-only",
    "notehead[.='slash']/../stem",
)
detailed_key = string_query(*_DETAILS)


class Guess(NamedTuple):
    warning: str
    drift: float = 0.0
    """The file's length less the true one."""


Element = tuple[int, float, bytes, Guess | None]
"""Its kind, how far it moves the position in quarter notes, the packed note, and any guess made."""


def instrument_code(instrument_id: str) -> int:
    """A number for an id that means the same in every file, as the cache needs. It is 0 for no id."""
    return zlib.crc32(instrument_id.encode()) >> 3 << 2


@lru_cache(maxsize=32)
def elements_at(divisions: float) -> tuple[Memo[Element], Memo[Element]]:
    """The element for each short and each detailed key, at these divisions to a quarter (0 if unknown)."""
    return Memo(partial(_decode_short, divisions)), Memo(partial(_decode_detailed, divisions))


def _decode_short(divisions: float, key: str) -> Element:
    names, pitch, duration, staff, tuplet = key.split(SEPARATOR, 4)
    if names in _PLAIN_KINDS and (length := _plain_length(divisions, duration, tuplet)):
        if names == "noterest":
            return REST, length, b"", None
        if pitch in _PLAIN_PITCHES:
            return _PLAIN_KINDS[names], length, pack_note(length, _PLAIN_PITCHES[pitch], _staff(staff)), None
    if names.startswith("note"):
        return IGNORED if names.startswith("notegrace") else DETAILED, 0.0, b"", None
    if names.startswith(("backup", "forward")):
        length = number(duration, "duration") / (divisions or 1)
        return MOVE, -length if names.startswith("backup") else length, b"", None
    return (
        next((kind for name, kind in _KIND_OF_NAME.items() if names.startswith(name)), IGNORED),
        0.0,
        b"",
        None,
    )


@lru_cache(maxsize=4096)
def _plain_length(divisions: float, duration: str, tuplet: str) -> float:
    """0 unless the duration is certain without the note's printed value."""
    if not divisions or (tuplet and divisions % (number(tuplet, "tuplet") or 1)):
        return 0.0
    length = number(duration, "duration") / divisions
    return length if length > EPSILON else 0.0


@lru_cache(maxsize=MAX_STAVES)
def _staff(text: str) -> int:
    return bounded(text, "staff number", 0, MAX_STAVES) or 1


def _decode_detailed(divisions: float, key: str) -> Element:
    (flags, duration, value, dots, actual, normal, step, alter, octave,
     voice, staff, instrument, ties, tie_passes, passes, slash_stem,
    ) = split_fields(key, len(_DETAILS))  # fmt: skip
    if "grace" in flags:
        return IGNORED, 0.0, b"", None

    length, guess = _length(divisions, duration, value, dots, actual, normal)
    in_chord = "chord" in flags
    if slash_stem == "none":
        guess = Guess("slash_notes")
    if "rest" in flags or "cue" in flags or slash_stem == "none" or length < EPSILON:
        return IGNORED if in_chord else REST, length, b"", guess

    is_unpitched = "unpitched" in flags
    if is_unpitched and not step:
        step, octave = "C", "5"
    pitch = _PLAIN_PITCHES.get(f"{octave}{step}{alter}")
    if pitch is None:
        pitch = _unusual_pitch(step, alter, octave)
        guess = Guess("microtones") if number(alter, "alteration") % 1 and not guess else guess
    tie_start = "start" in ties or "continue" in ties
    packed = pack_note(
        length,
        pitch,
        _staff(staff),
        zlib.crc32(voice.encode()) >> 1,
        instrument_code(instrument) | (UNPITCHED if is_unpitched else 0),
        _passes(tie_passes) if tie_start else 0,
        "stop" in ties or "continue" in ties,
        _passes(passes),
    )
    return CHORD_NOTE if in_chord else NOTE, length, packed, guess


@lru_cache(maxsize=64)
def _passes(time_only: str) -> int:
    return pass_mask(pass_numbers(time_only))


def _unusual_pitch(step: str, alter: str, octave: str) -> int:
    if step.upper() not in SEMITONES or not octave:
        raise bad_value(step + octave, "pitch")
    alteration = whole_semitones(number(alter, "alteration"))
    return 12 * bounded(octave, "octave", -99, 99) + 12 + SEMITONES[step.upper()] + alteration


@lru_cache(maxsize=4096)
def _length(
    divisions: float, duration: str, value: str, dots: str, actual: str, normal: str
) -> tuple[float, Guess | None]:
    """The length that <duration> gives, unless that is only the printed value rounded."""
    printed = note_value(value, int(number(dots, "number of dots")))
    if (n_actual := number(actual, "tuplet")) >= 1:
        printed *= max(number(normal, "tuplet", 1), 0) / n_actual
    stated = number(duration, "duration") / (divisions or 1)
    if duration and divisions and printed and (stated < 0 or (actual and not stated)):
        # Finale gives the last note of a nested tuplet whatever is left over.
        return printed, Guess("missing_duration", stated - printed)
    if stated < 0:
        raise bad_value(duration, "duration")
    if not duration or not divisions:
        return printed or stated, Guess("missing_duration")
    # Only a value that the divisions cannot express has been rounded.
    in_divisions = printed * divisions
    is_inexpressible = abs(in_divisions - round(in_divisions)) > EPSILON
    is_close = EPSILON < abs(stated - printed) * divisions < 2
    if is_inexpressible and is_close and (actual or divisions >= 24):
        return printed, Guess("rounded_tuplet", stated - printed)
    return stated, None
