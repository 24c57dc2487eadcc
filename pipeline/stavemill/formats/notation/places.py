"""Where marks and lines stand in the written bars, as places and as times.

A place is a bar and an offset. A time counts quarter notes from the start of the first bar.
"""

from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from stavemill.formats.notation.written import EPSILON, Change, Line

LineEnd = tuple[int, float, Any, int]
"""A place, the line's value or None where it stops, and a number that a line's two ends share."""
by_place = itemgetter(0, 1)


def times_of(places: Iterable[tuple[Any, ...]], bar_starts: list[float]) -> list[float]:
    """The time of each tuple that starts with a place, rounded so that equal times compare equal."""
    end = len(bar_starts) - 1
    return [
        round((bar_starts[bar if bar < end else end] + (offset if offset > 0 else 0)) * 1e11) / 1e11
        for bar, offset in map(by_place, places)
    ]


def values_by_time(changes: list[Change], bar_starts: list[float]) -> dict[float, Any]:
    """Of changes at one time, the last given holds."""
    return dict(zip(times_of(changes, bar_starts), [change.value for change in changes], strict=True))


def place_of(time: float, bar_starts: list[float]) -> tuple[int, float]:
    """The end of the last bar is the start of one more."""
    bar = max(bisect_right(bar_starts, time + EPSILON) - 1, 0)
    offset = time - bar_starts[bar]
    return bar, offset if offset > EPSILON else 0.0


def spans_of(lines: list[Line], bar_starts: list[float]) -> list[tuple[float, float, Any]]:
    """Each line's start, its end or 0, and its value, in order. At one start, a line with an end is last."""
    starts = times_of(lines, bar_starts)
    ends = times_of([line.end or (0, 0.0) for line in lines], bar_starts)
    return sorted(zip(starts, ends, [line.value for line in lines], strict=True), key=itemgetter(0, 1))


def pair_lines(ends: list[LineEnd]) -> list[Line]:
    """The lines in order. One that stops where it starts is dropped."""
    starts: list[LineEnd] = []
    stops: dict[int, tuple[int, float]] = {}
    open_lines: dict[int, int] = {}
    for end in sorted(ends, key=by_place):
        if end[2] is not None:
            open_lines[end[3]] = len(starts)
            starts.append(end)
        elif end[3] in open_lines:
            stops[open_lines.pop(end[3])] = end[:2]
    return [
        Line(bar, offset, stops.get(index), value)
        for index, (bar, offset, value, _) in enumerate(starts)
        if stops.get(index) != (bar, offset)
    ]
