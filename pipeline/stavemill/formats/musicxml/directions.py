"""Decode a MusicXML <direction> into a small record that can be cached."""

import re
from typing import Any, NamedTuple

from stavemill.formats.notation.values import note_value
from stavemill.formats.notation.words import NO_INSTRUCTION, Instruction, instruction_in, marked_dynamic
from stavemill.formats.notation.written import Swell
from stavemill.formats.xml_tree import Memo, number, split_fields, string_query

FORTE_VELOCITY = 90
"""MusicXML gives a velocity as a percentage of this."""
_NUMBER = re.compile(r"\d{1,6}(?:\.\d+)?")
# What each type of a line's end does: a value starts a line, and None stops one.
_LINE_ENDS: dict[str, dict[str, tuple[Any, ...]]] = {
    "wedge": {"crescendo": (Swell(1),), "diminuendo": (Swell(-1),), "stop": (None,)},
    "pedal": {
        "start": (True,),
        "resume": (True,),
        "change": (None, True),
        "stop": (None,),
        "discontinue": (None,),
        "sostenuto": (False,),
    },
}

_FIELDS = (
    "direction-type/words, ' ', (direction-type/words)[2], direction-type/rehearsal",
    "name(direction-type/segno), name(direction-type/coda)",
    "name(direction-type/dynamics/*), name(direction-type/dynamics/*[2])",
    "direction-type/dynamics/other-dynamics",
    "sound/@tempo",
    "sound/@dynamics",
    "count(sound/@*) + count(sound/*) > count(sound/@tempo) + count(sound/@dynamics)",
    "direction-type/metronome/beat-unit",
    "count(direction-type/metronome/beat-unit-dot)",
    "direction-type/metronome/per-minute",
    "offset",
    "offset/@sound",
    *(
        f"direction-type/{line}/@type, ' ', direction-type/{line}/@number"
        for line in ("wedge", "pedal", "dashes")
    ),
)
direction_key = string_query(*_FIELDS)


class Direction(NamedTuple):
    instruction: Instruction
    tempo: float
    line_ends: list[tuple[str, int, Any]]
    """Each line's kind, its number and its value, which is None where it stops."""
    says_more: bool
    """Whether its <sound> has more than a tempo and a velocity."""
    heard_delay: float
    drawn_delay: float
    """Like `heard_delay`, in divisions."""


def loose_number(text: str) -> float:
    """The first number in free text such as "c. 60", or 0."""
    match = _NUMBER.search(text)
    return float(match[0]) if match and not text.startswith("-") else 0.0


def velocity_of(percent: str) -> int:
    return min(127, round(loose_number(percent) * FORTE_VELOCITY / 100))


def _decode(key: str) -> Direction | None:
    (words, sign, marks, mark_words, tempo, percent, says_more, unit, dots, per_minute, delay, is_heard, *lines
    ) = split_fields(key, len(_FIELDS))  # fmt: skip
    instruction = instruction_in(words)
    if marks or percent:
        name = marks.replace("other-dynamics", "")
        instruction = marked_dynamic(name, f"{mark_words} {words}", velocity_of(percent))
    if sign == "coda" and words.lower() in ("to", "al"):
        instruction = instruction._replace(order="to_coda")
    elif sign and not instruction.order:
        instruction = instruction._replace(order="segno" if "segno" in sign else sign)
    instruction = NO_INSTRUCTION if instruction == NO_INSTRUCTION else instruction

    line_ends = []
    kinds = _LINE_ENDS | {"dashes": {"start": (instruction,), "stop": (None,)}}
    for (kind, values), line in zip(kinds.items(), lines, strict=True):
        end, _, line_number = line.partition(" ")
        line_ends += [(kind, int(loose_number(line_number)) or 1, value) for value in values.get(end, ())]
    played_tempo = loose_number(tempo) or loose_number(per_minute) * note_value(unit, int(loose_number(dots)))
    if instruction is NO_INSTRUCTION and not (played_tempo or line_ends or says_more == "true"):
        return None
    divisions = number(delay, "offset")
    heard = divisions if is_heard == "yes" else 0.0
    return Direction(instruction, played_tempo, line_ends, says_more == "true", heard, divisions)


DIRECTIONS = Memo(_decode)
