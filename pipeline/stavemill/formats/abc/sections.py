"""Play the parts of an ABC tune in the order that its header lists. A part here is a stretch of bars."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise

from stavemill.formats.limits import MAX_BARS, check_limit
from stavemill.formats.notation.unroll import play_order
from stavemill.formats.notation.written import Ending, PlayOrder, Signs, WrittenScore

_ITEM = re.compile(r"(\()|([A-Z)])(\d{0,6})")
_LIST = re.compile(r"[A-Z(][A-Z0-9()]*")


def part_order(listed: str, first_bars: dict[str, int], score: WrittenScore, n_bars: int) -> PlayOrder | None:
    """None if `listed` is no list, such as `A(BC)2`, of the parts that start at `first_bars`."""
    labels = _spell_out(re.sub(r"[.\s]", "", listed))
    if not labels or not set(labels) <= first_bars.keys():
        if len(listed) > 1:
            score.warnings.add("part_order_ignored")
        return None
    stops = dict(pairwise([*sorted({0, *first_bars.values()} - {n_bars}), n_bars]))
    opening = min(first_bars.values())
    order = _played(_excerpt(score, 0, opening), 0, opening)  # bars before the first label are played once
    excerpts = {
        label: _excerpt(score, first_bars[label], stops.get(first_bars[label], n_bars))
        for label in set(labels)
    }
    totals, turns = Counter(labels), Counter[str]()
    for label in labels:
        first, excerpt = first_bars[label], excerpts[label]
        length = stops.get(first, n_bars) - first
        turns[label] += 1
        if _takes_one_ending_a_turn(excerpt, totals[label]):
            others = {
                bar
                for ending in excerpt.endings
                if turns[label] not in ending.passes
                for bar in range(ending.first, ending.last + 1)
            }
            bars = [first + bar for bar in range(length) if bar not in others]
            played = PlayOrder(bars, [turns[label]] * len(bars))
        else:
            played = _played(excerpt, first, length)
        order.bars.extend(played.bars)
        order.passes.extend(played.passes)
        check_limit(len(order.bars), MAX_BARS, "bars as played")
    return order


def _spell_out(listed: str) -> str:
    if not _LIST.fullmatch(listed):
        return ""
    open_lists = [""]
    for opens, item, times in _ITEM.findall(listed):
        if opens:
            open_lists.append("")
            continue
        if item == ")" and len(open_lists) == 1:
            return ""
        labels = open_lists.pop() if item == ")" else item
        check_limit(sum(map(len, open_lists)) + len(labels) * int(times or 1), MAX_BARS, "parts as played")
        check_limit(len(open_lists), 8, "levels of brackets in its order of parts")
        open_lists[-1] += labels * int(times or 1)
    return "".join(open_lists)


def _excerpt(score: WrittenScore, first: int, stop: int) -> WrittenScore:
    """The repeats and endings of some bars. The list of parts stands in for any jumps."""
    signs = {
        bar - first: replace(signs, jump=None, to_coda=None)
        for bar, signs in score.signs.items()
        if first <= bar < stop
    }
    endings = [
        Ending(ending.first - first, min(ending.last, stop - 1) - first, ending.passes)
        for ending in score.endings
        if first <= ending.first < stop
    ]
    return WrittenScore(signs=defaultdict(Signs, signs), endings=endings, warnings=score.warnings)


def _played(excerpt: WrittenScore, first: int, n_bars: int) -> PlayOrder:
    order = play_order(excerpt, n_bars)
    return PlayOrder([first + bar for bar in order.bars], order.passes)


def _takes_one_ending_a_turn(excerpt: WrittenScore, n_turns: int) -> bool:
    """Whether the endings count the turns of the part, as the standard has it for `P:A4` with four endings."""
    numbers = {number for ending in excerpt.endings for number in ending.passes}
    repeats = any(signs.end_repeat for signs in excerpt.signs.values())
    return len(numbers) > 1 and (not repeats or max(numbers) == n_turns > 2)
