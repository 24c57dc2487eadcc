"""Decode MuseScore's chords, rests and notes into small records that can be cached."""

from functools import lru_cache

from stavemill.formats.notation.values import note_value
from stavemill.formats.notation.written import EVERY_PASS, pack_note
from stavemill.formats.xml_tree import Memo, bad_value, bounded, number, split_fields, string_query

BAR, VOICE, TIMED, END_TUPLET, MARK = range(5)
_KIND_OF_NAME = {"Measure": BAR, "voice": VOICE, "endTuplet": END_TUPLET}
FILLS_BAR = -1.0

_FIELDS = (
    "name()",
    "durationType",
    "dots",
    "duration",
    "count(Note)",
    "name(*[self::acciaccatura or self::appoggiatura or starts-with(name(), 'grace')])",
)
# Before version 3 a bar is one list, whose chords name their own voice, tuplet and sometimes time.
_OLD_FIELDS = (*_FIELDS, "duration/@z", "duration/@n", "ticklen", "track", "Tuplet", "tick")
element_key = string_query(*_FIELDS)
old_element_key = string_query(*_OLD_FIELDS)

Addressing = tuple[float, int, str, float | None]
"""An old chord's length in ticks if it is given, its track, its tuplet's id, and its tick if it is given."""
StaffElement = tuple[int, float, int, Addressing | None, str]
"""Its kind, its printed length in quarter notes, its number of notes, its addressing and its name."""


@lru_cache(maxsize=256)
def quarters(fraction: str) -> float:
    """The quarter notes in a fraction of a whole note, such as "3/8"; 0 for no text."""
    numerator, _, denominator = fraction.strip().partition("/")
    if not (divisor := number(denominator, "fraction", 1)):
        raise bad_value(fraction, "fraction")
    return 4 * number(numerator, "fraction") / divisor


def _decode_element(key: str) -> StaffElement:
    fields = split_fields(key, len(_OLD_FIELDS))
    name, value, dots, duration, n_notes, grace, *old_fields = fields
    if name not in ("Chord", "Rest", "Harmony"):
        return _KIND_OF_NAME.get(name, MARK), 0.0, 0, None, name
    addressing = None
    if len(fields) == len(_OLD_FIELDS):
        numerator, denominator, ticks, track, tuplet, tick = old_fields
        duration = f"{numerator}/{denominator}" if numerator else ""
        addressing = (
            0.0 if grace else max(number(ticks, "length"), 0),
            bounded(track, "track", -1, 10**6),
            tuplet,
            number(tick, "tick") if tick else None,
        )
    if name == "Harmony":
        return MARK, 0.0, 0, addressing, name
    # The two chords of a tremolo each print the value of both, so a stated duration comes first.
    length = 0.0 if grace else quarters(duration) or note_value(value, bounded(dots, "number of dots", 0, 9))
    if name == "Rest" and (value == "measure" or not length):
        length = FILLS_BAR
    elif length < 0:
        raise bad_value(duration, "duration")
    return TIMED, length, bounded(n_notes, "number of notes", 0, 10**6), addressing, name


ELEMENTS = Memo(_decode_element)

note_key = string_query(
    "pitch, @pitch",
    "name(Tie), name(Spanner/Tie), PartialTie/partialSpannerDirection",
    "name(endSpanner), name(Spanner[@type='Tie']/prev)",
    "play[.='0'], small, ../small, head",
)


def _decode_note(key: str) -> bytes:
    pitch, tie_start, tie_stop, look = split_fields(key, 4)
    if not pitch:
        raise bad_value(pitch, "pitch")
    # A muted note that is small is a cue, and one with a slash for its head only marks the beat.
    is_silent = look.startswith("0") and len(look) > 1
    return pack_note(
        0.0,
        round(number(pitch, "pitch")),
        tie_start=EVERY_PASS if "Tie" in tie_start or "outgoing" in tie_start else 0,
        tie_stop=bool(tie_stop) or "incoming" in tie_start,
        passes=0 if is_silent else EVERY_PASS,
    )


NOTES = Memo(_decode_note)
