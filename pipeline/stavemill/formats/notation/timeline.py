"""Place what is marked in written bars in played time."""

from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import Any

from stavemill.formats.limits import MAX_BARS, check_limit
from stavemill.formats.notation.written import Change, Line
from stavemill.score.chords import ChordSymbol


def first_at_each_place(changes: list[Change]) -> list[Change]:
    """In order of time. Parts repeat one another's marks, and the top part's counts."""
    if len(changes) < 2:
        return changes
    by_place = {(change.bar, round(change.offset, 6)): change for change in reversed(changes)}
    return [by_place[place] for place in sorted(by_place)]


class Timeline:
    """Places written changes in played time. A jump restores the value in force where it lands."""

    def __init__(self, bars: list[int], barlines: list[int], resolution: int) -> None:
        self.bars, self.barlines, self.resolution = bars, barlines, resolution
        jumps = [index + 1 for index, (bar, following) in enumerate(pairwise(bars)) if following != bar + 1]
        self.runs = list(pairwise([0, *jumps, len(bars)])) if bars else []

    def play(self, changes: list[Change]) -> list[tuple[int, Any]]:
        """Each tick at which the value changes, and the new value."""
        kept: list[tuple[int, Any]] = []
        for tick, value in self._by_tick(changes).items():
            if not kept or kept[-1][1] != value:
                kept.append((tick, value))
        return kept

    def chord_symbols(self, changes: list[Change]) -> tuple[ChordSymbol, ...]:
        """Every symbol, each time that it is passed. A chord holds on into a second ending or a coda."""
        played = self._by_tick(changes, holds_over_skips=True)
        played.pop(self.barlines[-1], None)
        return tuple(map(ChordSymbol._make, played.items()))

    def _by_tick(self, changes: list[Change], holds_over_skips: bool = False) -> dict[int, Any]:
        changes = first_at_each_place(changes)
        change_bars = [change.bar for change in changes]
        played: dict[int, Any] = {}
        n_played = 0
        for start, stop in self.runs:
            low = bisect_left(change_bars, self.bars[start])
            is_held = holds_over_skips and start and self.bars[start] > self.bars[start - 1]
            if low and not is_held:
                played[self.barlines[start]] = changes[low - 1].value
            high = bisect_right(change_bars, self.bars[stop - 1])
            n_played += high - low
            check_limit(n_played, 10 * MAX_BARS, "changes of tempo, key, meter, chord or pedal")
            for bar, offset, value, _ in changes[low:high]:
                index = start + bar - self.bars[start]
                tick = self.barlines[index] + round(max(offset, 0) * self.resolution)
                played[min(tick, self.barlines[index + 1])] = value
        return played

    def presses(self, lines: list[Line], warnings: set[str]) -> list[tuple[int, int]]:
        """The ticks at which the pedal goes down and up. Each press ends the one before it."""
        lines = sorted(lines, key=lambda line: line[:2])
        downs, ups = [], [Change(0, 0.0, 0)]
        for number, (line, following) in enumerate(zip(lines, [*lines[1:], None], strict=True), 1):
            downs.append(Change(line.bar, line.offset, number))
            if line.end is None and following is None:
                warnings.add("unreleased_pedal")
                ups.append(Change(line.bar + 1, 0.0, 0))
            elif line.end is not None and (following is None or line.end < following[:2]):
                ups.append(Change(*line.end, 0))
        played = [*self.play(downs + ups), (self.barlines[-1], 0)]
        return [(down, up) for (down, number), (up, _) in pairwise(played) if number and down < up]
