"""What the notation readers do with chord symbols."""

from contextlib import suppress
from functools import lru_cache

from stavemill.common.errors import StavemillError
from stavemill.formats.notation.values import interval_fifths
from stavemill.formats.notation.written import Change, WrittenPart
from stavemill.score.chords import QUALITIES, Chord, Degrees, parse_chord, parse_quality

UNKNOWN_CHORD = "unknown_chord"
_USUAL_ROOTS = range(-7, 11)  # Cb to A#
_LONGEST_QUALITY = 40


@lru_cache(4096)
def chord_named(text: str) -> Chord | None:
    with suppress(StavemillError):
        return parse_chord(text)
    return None


def leading_quality(text: str) -> tuple[Degrees, bool]:
    """The longest start of `text` that is a quality, such as the 7 of "7(blues)", and whether that is all of it."""
    for stop in range(min(len(text), _LONGEST_QUALITY), 0, -1):
        if (degrees := parse_quality(text[:stop])) is not None:
            return degrees, stop == len(text)
    return QUALITIES[""], not text


def sounding_chord(written: Chord, diatonic: int, chromatic: int) -> Chord:
    """A chord symbol, moved by its instrument's transposition."""
    if written.root_fifths is None or not chromatic % 12:
        return written
    fifths = interval_fifths(diatonic, chromatic)
    return written.transposed(chromatic, fifths if written.root_fifths + fifths in _USUAL_ROOTS else None)


def shared_chords(parts: list[WrittenPart]) -> list[Change]:
    """Each bar's symbols, from the part with the most in all among those that have any there."""
    symbols: list[Change] = []
    for part in sorted(parts, key=lambda part: -len(part.chords)):
        if not part.chords:
            break
        taken = {symbol.bar for symbol in symbols}
        symbols += [symbol for symbol in part.chords if symbol.bar not in taken] if taken else part.chords
    return symbols
