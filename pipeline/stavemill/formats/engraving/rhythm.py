"""Turn the lengths in one bar of one voice into note values, ties and tuplets.

A bar is a tree of spans: halves, thirds or beats, down to the shortest note. A length is one note where that
leaves the beats plain to see, and is otherwise tied across a branch of the tree.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

QUARTER = 256
"""Written lengths count 1024th notes."""
_TYPES = (
    "1024th",
    "512th",
    "256th",
    "128th",
    "64th",
    "32nd",
    "16th",
    "eighth",
    "quarter",
    "half",
    "whole",
    "breve",
)
_VALUES = {
    2**power * (2 ** (dots + 1) - 1) >> dots: (name, dots)
    for power, name in enumerate(_TYPES)
    for dots in range(min(power, 1) + 1)
}
MAX_TUPLET = 15


class Tuplet(NamedTuple):
    actual: int
    normal: int
    type: str


class Value(NamedTuple):
    """One written note or rest."""

    ticks: int
    type: str
    dots: int
    tuplet: Tuplet | None = None
    opens_tuplet: bool = False
    closes_tuplet: bool = False


class _Span(NamedTuple):
    start: int
    stop: int
    beat: int
    is_pickup: bool = False

    def branches(self) -> list["_Span"]:
        length, beat = self.stop - self.start, self.beat
        if length <= beat:
            is_dotted = length == beat and length % 3 == 0
            beat = length // 3 if is_dotted else 1 << (length - 1).bit_length() - 1
        count, rest = divmod(length, beat)
        if rest:
            cuts = [rest if self.is_pickup else length - rest]
        else:
            cuts = [beat, 2 * beat] if count == 3 else [(count + 1) // 2 * beat]
        edges = [self.start, *(self.start + cut for cut in cuts), self.stop]
        return [_Span(start, stop, self.beat, self.is_pickup) for start, stop in pairwise(edges)]


def odd_part(number: int) -> int:
    return number // (number & -number)


def normal_notes(actual: int) -> int:
    """In the time of how many notes a tuplet is played: 3 in 2, 5 and 7 in 4, and so on."""
    return 1 << actual.bit_length() - 1


@lru_cache(maxsize=2**14)
def note_values(
    points: tuple[int, ...], are_rests: tuple[bool, ...], divisions: int, beat: int, is_pickup: bool
) -> list[list[Value]]:
    """The tied values for each stretch between `points`, which run from 0 to the bar's length in ticks.

    `beat` is a written length. The points must be ones that `stavemill.formats.engraving.quantise` allows.
    """
    bar = _Span(0, points[-1] * QUARTER // divisions, beat, is_pickup)
    # From here on a time is multiplied by QUARTER, so that ticks and written lengths are both whole.
    times = [point * QUARTER for point in points]
    tuplets = list(_tuplet_spans(bar, [time for time in times if time % divisions], times, divisions))
    stretches = []
    for (start, stop), is_rest in zip(pairwise(times), are_rests, strict=True):
        values: list[Value] = []
        for span, actual in tuplets:
            low, high = max(start, span.start * divisions), min(stop, span.stop * divisions)
            if low < high:
                values += _plain_values(bar, start // divisions, low // divisions, divisions, is_rest)
                values += _tuplet_values(span, actual, low, high, divisions)
                start = high
        stretches.append(
            values + _plain_values(bar, start // divisions, stop // divisions, divisions, is_rest)
        )
    return stretches


def _tuplet_spans(
    span: _Span, odd_times: list[int], times: list[int], divisions: int
) -> Iterator[tuple[_Span, int]]:
    """The spans that must be tuplets to hold `odd_times`, each with its number of notes."""
    start, stop, length = span.start * divisions, span.stop * divisions, span.stop - span.start
    odd_times = [time for time in odd_times if start < time < stop]
    if not odd_times:
        return
    if length.bit_count() == 1 and length <= 4 * QUARTER:
        inside = [time - start for time in times if start < time < stop]
        steps = (stop - start) // math.gcd(stop - start, *inside)
        is_halved = (stop - start) // 2 in inside
        # A tuplet that hides beats is worth it only if it has a note on most of its steps.
        most_steps = min(7, 2 * len(inside)) if length > QUARTER else MAX_TUPLET if length == QUARTER else 24
        if length <= QUARTER // 4 or (steps <= most_steps and not is_halved):
            yield span, odd_part(steps)
            return
    for branch in span.branches():
        yield from _tuplet_spans(branch, odd_times, times, divisions)


def _plain_values(bar: _Span, start: int, stop: int, divisions: int, is_rest: bool) -> list[Value]:
    lengths = _lengths(bar, start, stop, is_rest)
    return [Value(length * divisions // QUARTER, *_VALUES[length]) for length in lengths]


def _tuplet_values(span: _Span, actual: int, low: int, high: int, divisions: int) -> list[Value]:
    normal = normal_notes(actual)
    unit = (span.stop - span.start) // normal
    tuplet = Tuplet(actual, normal, _VALUES[unit][0])
    start, stop = ((time - span.start * divisions) * actual // (normal * divisions) for time in (low, high))
    values = []
    for length in _lengths(_Span(0, unit * actual, unit), start, stop):
        ticks = length * normal * divisions // (actual * QUARTER)
        values.append(Value(ticks, *_VALUES[length], tuplet, start == 0, start + length == unit * actual))
        start += length
    return values


def _lengths(span: _Span, start: int, stop: int, is_rest: bool = False) -> list[int]:
    """The written lengths that are tied together to fill `start` to `stop`."""
    if start >= stop:
        return []
    if (start, stop) == span[:2] and stop - start in _VALUES:
        return [stop - start]
    branches = span.branches()
    for branch in branches:
        if branch.start <= start and stop <= branch.stop:
            return _lengths(branch, start, stop, is_rest)
    # Players count by rests, so a rest never hides a beat as a dotted or syncopated note may.
    if _is_clear(span, branches, start, stop) and not (is_rest and span.stop - span.start > span.beat):
        return [stop - start]
    crossed = [branch.start for branch in branches if start < branch.start < stop]
    cut = crossed[-1] if start == span.start else crossed[0]
    return _lengths(span, start, cut, is_rest) + _lengths(span, cut, stop, is_rest)


def _is_clear(span: _Span, branches: list[_Span], start: int, stop: int) -> bool:
    """Whether a single note across a branch of `span` is one that players expect."""
    length, whole = stop - start, span.stop - span.start
    if length not in _VALUES:
        return False
    if whole.bit_count() == 1 and (span.beat.bit_count() == 1 or whole < span.beat):
        is_syncopation = 2 * length == whole and 4 * (start - span.start) == whole
        return start == span.start or stop == span.stop or is_syncopation
    edges = [span.start, *(branch.stop for branch in branches)]
    branch_length = edges[1] - edges[0]
    is_dotted_branch = branch_length.bit_count() == 1 and 2 * length == 3 * branch_length
    return start in edges and (stop in edges or is_dotted_branch)
