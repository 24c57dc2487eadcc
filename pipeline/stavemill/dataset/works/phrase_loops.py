"""The compiled loops that find a score's phrases and sketch them. Only a process that reads scores loads them."""

import numpy as np
from numpy.typing import NDArray

from stavemill.common.jit import inlined, jit, vectorised

Ints = NDArray[np.int64]

TOP, BASS, PART, HARMONY = range(4)
"""The kinds of phrase. The lines are numbered alike, with a further one for each part after the first."""
_LONGEST_COVER = 16
"""A held note hides the lower notes of at most this many later moments."""
_FIGURE_PERIODS = (3, 4, 5, 6, 7, 8, 12, 16)
_FIGURE_WINDOW = 48
_STEPS_PER_WINDOW = 8
_FIGURE_PERCENTS = (60, 63, 66, 69, 72, 75, 78, 81)
"""A phrase's weight halves as the periodic steps around it reach each of these percentages."""
_COUNTS = np.arange(_FIGURE_WINDOW + 1)
_LEVEL_OF_SHARE = np.searchsorted(
    _FIGURE_PERCENTS, 100 * _COUNTS // np.maximum(_COUNTS, _FIGURE_WINDOW // 3)[:, None], side="right"
)
"""[steps that could repeat, steps that do]"""
_LEAD_WEIGHT = 8
"""The bass line weighs 1. It is included to catch a tune that lies under its accompaniment."""
_MOST_TIMES_HEARD = 5
"""A phrase weighs more each time it recurs, up to this, and so outweighs those that wrong notes make."""
_COST_OF_ONE = 480
_THROWS_PER_BYTE = 6


@inlined
def _mix(value: int) -> int:
    """`phrases.mix` for one number, whose 64 bits come back as a signed number."""
    mixed = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(mixed ^ mixed >> np.uint64(31))  # type: ignore[return-value]


@jit
def find_moments(onset: Ints, pitch: Ints, slack: int) -> tuple[Ints, Ints, Ints]:
    """Each note's moment, each moment's tick, and the move from each moment's pitch classes to the next's.

    A move is the two sets, as 12 bits each, in the transposition that makes the lowest number.
    """
    moment, ticks = np.zeros(len(onset), np.int64), np.zeros(len(onset), np.int64)
    sets, n_moments = np.zeros(len(onset), np.int64), 0
    for note in range(len(onset)):
        if note == 0 or onset[note] - onset[note - 1] > slack:
            ticks[n_moments] = onset[note]
            n_moments += 1
        moment[note] = n_moments - 1
        sets[n_moments - 1] |= 1 << pitch[note] % 12
    for step in range(n_moments - 1):
        lowest = move = sets[step] << 12 | sets[step + 1]
        for _ in range(11):
            move = move >> 1 & 0x7FF7FF | (move & 0x001001) << 11
            lowest = min(lowest, move)
        sets[step] = lowest
    return moment, ticks[:n_moments], sets[: n_moments - 1]


@jit
def trace_lines(
    moment: Ints, end: Ints, pitch: Ints, track: Ints, ticks: Ints, edges: Ints, found: Ints
) -> None:
    """Write the tick and height of each note that is heard on top of a line into the two rows of `found`.

    The lines are the whole score, the whole score upside down, and each part. `edges` starts as the bounds of
    each line's room in `found`, which is a place for each of its notes, and ends as the bounds of the lines.
    """
    at, highest, stops = found[0], found[1], np.zeros(len(edges), np.int64)
    for line in range(len(edges)):
        stops[line] = edges[line]
    for note in range(len(moment)):
        now, covered = moment[note], 0
        while covered < min(_LONGEST_COVER, len(ticks) - now - 1) and ticks[now + covered + 1] < end[note]:
            covered += 1
        for line in (TOP, BASS, PART + track[note]):
            # Of two notes as high, the one that covers more wins.
            rank, last = (127 - pitch[note] if line == BASS else pitch[note]) << 5 | covered, stops[line] - 1
            if last >= edges[line] and at[last] == now:
                highest[last] = max(highest[last], rank)
            else:
                at[last + 1], highest[last + 1], stops[line] = now, rank, last + 2

    is_hidden, n_heard = np.zeros(len(at), np.int64), 0
    for line in range(len(edges) - 1):
        start, edges[line] = edges[line], n_heard
        for note in range(start, stops[line]):
            height, until, later = highest[note] >> 5, at[note] + (highest[note] & 31), note + 1
            while later < stops[line] and at[later] <= until:
                is_hidden[later] |= highest[later] >> 5 < height
                later += 1
            at[n_heard], highest[n_heard] = ticks[at[note]], height
            n_heard += 1 - is_hidden[note]
    edges[-1] = n_heard


@vectorised
def hash_runs(moves: Ints, ticks: Ints, factors: Ints) -> tuple[Ints, Ints]:
    """A hash of each run of as many steps as there are `factors`, and each step as a number.

    A step is its move and its rhythm: shorter than the last (0), about as long (1) or longer (2). A run leaves
    out its first step's rhythm, which looks outside the run.
    """
    steps, hashes = np.zeros(len(moves), np.int64), np.zeros(len(moves), np.int64)
    for step in range(len(moves)):
        gap, before = ticks[step + 1] - ticks[step], ticks[step] - ticks[max(step - 1, 0)]
        steps[step] = moves[step] * 3 + ((5 * gap > 7 * before) + (7 * gap > 5 * before) if step else 1)
    n_runs = max(len(moves) - len(factors) + 1, 0)
    for place in range(1, len(factors)):
        later = steps[place:]
        for run in range(n_runs):
            hashes[run] += later[run] * factors[place]
    for run in range(n_runs):
        hashes[run] = _mix(hashes[run] + moves[run])
    return hashes[:n_runs], steps


@vectorised
def label_phrases(hashes: Ints, shapes: Ints, edges: Ints, length: int) -> Ints:
    """The runs that lie within one line, each as its hash, then its figure level and kind in 16 bits.

    The level is how far rhythm and contour go round in a short cycle there, as accompaniments do.
    """
    phrases, n_phrases = np.zeros(len(hashes), np.int64), 0
    for line in range(len(edges) - 1):
        start, stop, no_room = edges[line], min(edges[line + 1], len(shapes)), edges[line + 1] - length
        for measured in range(start, no_room, _STEPS_PER_WINDOW):
            first = max(min(measured - _FIGURE_WINDOW // 3, stop - _FIGURE_WINDOW), start)
            last, level = min(first + _FIGURE_WINDOW, stop), 0
            for period in _FIGURE_PERIODS:
                n_repeated, earliest = 0, min(max(first, start + period), last)
                for step in range(earliest, last):
                    n_repeated += shapes[np.uint64(step)] == shapes[np.uint64(step - period)]
                level = max(level, _LEVEL_OF_SHARE[last - earliest, n_repeated])
            for run in range(measured, min(measured + _STEPS_PER_WINDOW, no_room)):
                phrases[n_phrases] = hashes[run] << 16 | level << 2 | min(line, PART)
                n_phrases += 1
    return phrases[:n_phrases]


@vectorised
def tally(phrases: Ints, hashes: Ints, costs: Ints, counts: Ints) -> None:
    """From sorted phrases, write the distinct ones of the three views, their costs, and how many each view has.

    A phrase takes its highest figure level, because a figure is still one where it shows through a rest in the tune.
    """
    heard = np.zeros(4, np.int64)
    for index, phrase in enumerate(phrases):
        heard[phrase & 3] = min(heard[phrase & 3] + 1, _MOST_TIMES_HEARD)
        if index + 1 == len(phrases) or phrases[index + 1] >> 16 != phrase >> 16:
            outer = max(_LEAD_WEIGHT * heard[TOP], heard[BASS])
            parts = max(_LEAD_WEIGHT * heard[PART], heard[BASS])
            for view, weight in enumerate((outer, parts, heard[HARMONY])):
                if weight:
                    hashes[view, counts[view]] = phrase >> 16 & (1 << 48) - 1
                    costs[view, counts[view]] = _COST_OF_ONE // weight << ((phrase & 0xFFFF) >> 2)
                    counts[view] += 1
            heard[TOP] = heard[BASS] = heard[PART] = heard[HARMONY] = 0


@vectorised
def min_hash(hashes: Ints, costs: Ints, width: int) -> Ints:
    """A weighted MinHash: each phrase throws its mark at random bytes, and a byte keeps the first to land.

    A phrase throws once in each `cost` units of time, so the work is about the same for any score. Each result
    is a time of landing, and then the mark in the lowest byte.
    """
    lowest_cost, total_weight = costs[0], 0
    for cost in costs:
        lowest_cost = min(lowest_cost, cost)
    for cost in costs:
        total_weight += (lowest_cost << 20) // cost
    first = np.full(width, 2**63 - 1)
    # Throws enough for the heaviest phrase, whose weight is 1 << 20 here, that hardly a byte stays empty.
    for throw in range(-((-_THROWS_PER_BYTE * width << 20) // total_weight)):
        for phrase in range(len(hashes)):
            draw = _mix(hashes[phrase] | throw << 48)
            time, byte = (throw << 24 | draw >> 40 & 0xFFFFFF) * costs[phrase], draw >> 8 & width - 1
            first[byte] = min(first[byte], time << 8 | draw & 0xFF)
    return first
