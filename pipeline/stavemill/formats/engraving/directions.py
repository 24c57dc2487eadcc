"""The marks around a part's notes: dynamics, pedal and ways of playing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stavemill.formats.engraving.quantise import Bars, Ints
from stavemill.formats.notation.dynamics import LEVELS
from stavemill.score import Pedal
from stavemill.score.score import DEFAULT_VELOCITY

_MARKS = list(LEVELS)
_VELOCITIES = np.array(list(LEVELS.values()))
_TECHNIQUE_WORDS = {45: ("pizz.", "arco"), 59: ("con sord.", "senza sord.")}
_COST_OF_A_MARK = 22
"""In velocity, summed over bars. It takes two bars to earn a step from mf to f, and one for a leap from p."""


class Mark(NamedTuple):
    tick: int
    """As written."""
    content: str
    placement: str = "below"
    staff: int = 1


def dynamic_marks(start: Ints, bar: Ints, velocity: Ints) -> Iterator[Mark]:
    """The fewest marks that follow the velocities, so that accents and a player's unevenness get none."""
    if (velocity == DEFAULT_VELOCITY).all():
        return
    order = np.argsort(start, kind="stable")
    start, velocity = start[order], velocity[order]
    firsts = np.flatnonzero(np.diff(bar[order], prepend=-1))
    bounds = np.append(firsts, len(start))
    levels = _steady_levels(np.add.reduceat(velocity, firsts) / np.diff(bounds))
    note = 0
    for index, level in enumerate(levels):
        if index and level == levels[index - 1]:
            continue
        if index:
            # The mark goes at the chord, in this bar or the one before, that best divides the two levels.
            near = np.arange(max(bounds[index - 1], note) + 1, bounds[index + 1])
            old, new = (np.abs(velocity[near] - _VELOCITIES[each]) for each in (levels[index - 1], level))
            gain = np.where(start[near] > start[near - 1], (old - new)[::-1].cumsum()[::-1], -np.inf)
            if not np.isfinite(gain).any():
                continue
            note = int(near[gain.argmax()])
        yield Mark(int(start[note]), f"<dynamics><{_MARKS[level]}/></dynamics>")


def _steady_levels(means: Iterable[float]) -> list[int]:
    """A level for each bar, at the least cost in distance from its mean velocity and in marks."""
    costs = [0.0] * len(_MARKS)
    velocities = _VELOCITIES.tolist()
    came_from = []
    for mean in means:
        changed = min(costs) + _COST_OF_A_MARK
        best = costs.index(min(costs))
        came_from.append([level if cost <= changed else best for level, cost in enumerate(costs)])
        costs = [min(cost, changed) + abs(mean - own) for cost, own in zip(costs, velocities, strict=True)]
    levels = [costs.index(min(costs))]
    for sources in came_from[:0:-1]:
        levels.append(sources[levels[-1]])
    return levels[::-1]


def pedal_marks(pedals: tuple[Pedal, ...], bars: Bars, note_times: Ints, staff: int) -> Iterator[Mark]:
    """Each press, from and to the nearest time at which a note is written to start or stop."""
    if not pedals:
        return
    bar, offset = bars.place(np.array([pedal[1:] for pedal in pedals]))
    points = np.unique(note_times)
    presses = points[np.searchsorted((points[1:] + points[:-1]) / 2, bars.written[bar] + offset)].tolist()
    for down, up in presses:
        if down < up:
            yield Mark(down, '<pedal type="start" line="yes"/>', staff=staff)
            yield Mark(up, '<pedal type="stop" line="yes"/>', staff=staff)


def technique_marks(start: Ints, program: Ints) -> Iterator[Mark]:
    """Words where a player starts or stops plucking or muting."""
    times, chord = np.unique(start, return_inverse=True)
    for special, words in _TECHNIQUE_WORDS.items():
        is_special = np.bincount(chord, program != special) == 0
        for index in np.flatnonzero(np.diff(is_special, prepend=False)).tolist():
            yield Mark(
                int(times[index]), f"<words>{words[0] if is_special[index] else words[1]}</words>", "above"
            )


def direction_elements(marks: list[Mark], bars: Bars) -> dict[int, str]:
    """The marks of each bar that has any, to stand at its start."""
    marks = sorted(marks, key=lambda mark: mark.tick)
    in_bars = np.searchsorted(bars.written[:-1], [mark.tick for mark in marks], "right") - 1
    starts = bars.written.tolist()
    elements: dict[int, str] = defaultdict(str)
    for (tick, content, placement, staff), bar in zip(marks, in_bars.tolist(), strict=True):
        element = (
            f'<direction placement="{placement}"><direction-type>{content}</direction-type>'
            f"<staff>{staff}</staff></direction>"
        )
        if tick > starts[bar]:  # MuseScore 3 passes over an <offset>
            distance = f"<duration>{tick - starts[bar]}</duration>"
            element = f"<forward>{distance}</forward>{element}<backup>{distance}</backup>"
        elements[bar] += element + "\n"
    return elements
