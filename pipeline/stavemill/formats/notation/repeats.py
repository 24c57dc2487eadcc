"""Match each end repeat and each ending with the bar that it returns to."""

from bisect import bisect_left
from dataclasses import dataclass, field

from stavemill.formats.limits import MAX_PASSES, check_limit
from stavemill.formats.notation.written import Ending, Signs, WrittenScore

_NO_SIGNS = Signs()


@dataclass(eq=False)
class Section:
    """Bars that are played more than once, with their endings."""

    first: int
    last: int
    n_passes: int = 1
    repeats_after_jump: bool = False
    ending_numbers: set[int] = field(default_factory=set)

    @property
    def final_pass(self) -> int:
        return max(self.n_passes, *self.ending_numbers, 1)


@dataclass
class Repeats:
    starts: dict[int, list[Section]] = field(default_factory=dict)
    ends: dict[int, Section] = field(default_factory=dict)
    endings: dict[int, tuple[Ending, Section]] = field(default_factory=dict)
    """For every bar under a bracket."""
    innermost: dict[int, Section] = field(default_factory=dict)
    """For the repeated bars that hold signs."""

    def new_section(self, first: int) -> Section:
        section = Section(first, first)
        self.starts.setdefault(first, []).append(section)
        return section


def match_repeats(score: WrittenScore, endings: list[Ending], n_bars: int) -> Repeats:
    """Pair repeat signs like brackets. A missing start is put where the last section or movement ended."""
    repeats = Repeats()
    brackets = {ending.first: ending for ending in _tidy_endings(score, endings, n_bars)}
    open_sections: list[Section] = []
    group: Section | None = None  # the section that the latest endings belong to
    previous_passes: frozenset[int] = frozenset()
    implied_start = 0
    unclaimed: list[int] = []  # bars with signs whose innermost section is not yet known

    for bar in sorted(bar for bar in score.signs.keys() | brackets.keys() if 0 <= bar < n_bars):
        signs = score.signs.get(bar, _NO_SIGNS)
        unclaimed.append(bar)
        if signs.starts_movement:
            open_sections, group, implied_start = [], None, bar
        bracket = brackets.get(bar)
        if signs.start_repeat:
            open_sections.append(repeats.new_section(bar))
        if bracket:
            opened_since = group and open_sections and group.last < open_sections[-1].first < bar
            if group is None or 1 in bracket.passes or bracket.passes <= previous_passes or opened_since:
                if not open_sections:
                    open_sections.append(repeats.new_section(min(implied_start, bar)))
                group = open_sections[-1]
            group.ending_numbers |= bracket.passes
            previous_passes = bracket.passes
            group.last = bracket.last
            implied_start = bracket.last + 1
            repeats.endings.update(dict.fromkeys(range(bar, implied_start), (bracket, group)))
        if not signs.end_repeat:
            continue

        bracket, section = repeats.endings.get(bar, (None, None))
        n_passes = signs.end_repeat
        starts_inside = bracket and open_sections and open_sections[-1].first >= bracket.first
        if bracket and section and (not starts_inside or open_sections[-1] is section):
            n_passes = max(n_passes, max(bracket.passes) + 1)
            if open_sections and open_sections[-1] is section:
                open_sections.pop()
        else:
            section = open_sections.pop() if open_sections else repeats.new_section(min(implied_start, bar))
        check_limit(n_passes, MAX_PASSES, "passes through one repeat")
        if not score.signs.get(section.first, _NO_SIGNS).start_repeat:
            score.warnings.add("missing_start_repeat")
        section.n_passes = max(section.n_passes, n_passes)
        section.repeats_after_jump |= signs.repeat_after_jump
        section.last = max(section.last, bar)
        repeats.ends[bar] = section
        implied_start = max(implied_start, bar + 1)
        while unclaimed and unclaimed[-1] >= section.first:
            repeats.innermost[unclaimed.pop()] = section
    return repeats


def _tidy_endings(score: WrittenScore, endings: list[Ending], n_bars: int) -> list[Ending]:
    """Make brackets disjoint, preferring the top staff's, and stretch a short one to its end repeat."""
    by_first = {
        ending.first: ending for ending in reversed(endings) if ending.passes and 0 <= ending.first < n_bars
    }
    firsts = sorted(by_first)
    repeat_bars = sorted(bar for bar, signs in score.signs.items() if signs.end_repeat or signs.start_repeat)
    tidy = []
    for first, following in zip(firsts, [*firsts[1:], n_bars], strict=False):
        passes = by_first[first].passes
        last = max(first, min(by_first[first].last, following - 1))
        index = bisect_left(repeat_bars, first)
        if index < len(repeat_bars) and (bar := repeat_bars[index]) < following:
            signs = score.signs[bar]
            leads_to_next = bar + 1 == following < n_bars and 1 not in by_first[following].passes
            if signs.end_repeat and not signs.start_repeat and (leads_to_next or bar < last):
                last = bar
        tidy.append(Ending(first, last, passes))
    return tidy
