"""Each note's velocity, from the dynamic marks and hairpins of its part."""

import math
import re
from itertools import chain
from operator import itemgetter

import numpy as np

from stavemill.formats.notation.places import spans_of, times_of
from stavemill.formats.notation.written import EPSILON, Dynamic, Floats, Swell, WrittenPart
from stavemill.score.score import DEFAULT_VELOCITY

LEVELS = {"ppp": 16, "pp": 33, "p": 49, "mp": 64, "mf": 80, "f": 96, "ff": 112, "fff": 126}
"""The velocities that MuseScore gives the marks."""
_ALL_LEVELS = LEVELS | {"n": 1, "pppppp": 1, "ppppp": 5, "pppp": 10, "ffff": 127, "fffff": 127, "ffffff": 127}
_ACCENT = re.compile(r"([sr]?)(mf|f{1,3})(z?)(mp|p{1,3})?")
_STEP = 16
"""From one mark to the next."""
_MARK_REACH_QUARTERS = 4
"""A hairpin aims at a mark that comes this soon after its end."""
_WORDS_REACH_QUARTERS, _WORDS_QUARTERS = 32, 8
"""How far ahead a "cresc." looks for its mark, and how long it lasts if it finds none."""


def dynamic_named(name: str) -> Dynamic | None:
    """What a mark such as "mf" or "sfp" means."""
    if name in _ALL_LEVELS:
        return Dynamic(_ALL_LEVELS[name], _ALL_LEVELS[name])
    if name == "pf":
        return Dynamic(LEVELS["p"], LEVELS["f"])
    if accent := _ACCENT.fullmatch(name):
        before, forte, after, then = accent.groups()
        attack = min(LEVELS[forte] + _STEP, LEVELS["fff"]) if before or after else LEVELS[forte]
        return Dynamic(attack, LEVELS.get(then, 0))
    return None


def velocities_at(times: Floats, part: WrittenPart, bar_starts: list[float], warnings: set[str]) -> Floats:
    """The velocity of notes that start at `times`, each of which is `EPSILON` late."""
    values = [mark.value for mark in part.dynamics]
    marks = sorted(zip(times_of(part.dynamics, bar_starts), values, strict=True), key=itemgetter(0))
    levels = [mark for mark in marks if mark[1].level]
    pieces = _pieces(levels, spans_of(part.hairpins, bar_starts), warnings)
    starts, firsts, slopes = np.fromiter(chain.from_iterable(pieces), float).reshape(-1, 3).T
    piece = starts.searchsorted(times) - 1
    velocities = firsts[piece]
    if part.hairpins:
        velocities += slopes[piece] * (times - starts[piece])
    if accents := [(time, *dynamic) for time, dynamic in marks if dynamic.attack != dynamic.level]:
        starts, attacks, levels_after = np.array(accents).T
        accent = starts.searchsorted(times) - 1
        on_accent = np.abs(times - starts[accent]) < 2 * EPSILON
        # A sforzando is never softer than the notes around it.
        softest = np.where(levels_after[accent] > 0, 0, velocities)
        velocities = np.where(on_accent, np.maximum(attacks[accent], softest), velocities)
    return velocities.round()


def _pieces(
    marks: list[tuple[float, Dynamic]], hairpins: list[tuple[float, float, Swell]], warnings: set[str]
) -> list[tuple[float, float, float]]:
    """The level as straight pieces, in order: each one's start, first value and rise in a quarter note."""
    pieces = [(-1.0, float(DEFAULT_VELOCITY), 0.0)]
    level = marked = DEFAULT_VELOCITY
    ahead = [(math.inf, Dynamic(0, 0)), *reversed(marks)]
    next_starts = [*(hairpin[0] for hairpin in hairpins[1:]), math.inf]
    for (start, end, swell), next_start in zip(hairpins, next_starts, strict=False):
        while ahead[-1][0] <= start:
            time, (_, level) = ahead.pop()
            pieces.append((time, level, 0.0))
            marked = level
        mark_time, (aim, _) = ahead[-1]
        reach = end + _MARK_REACH_QUARTERS if end else start + _WORDS_REACH_QUARTERS
        meets_mark = mark_time <= min(reach, next_start)
        if not end:
            end = mark_time if meets_mark else start + _WORDS_QUARTERS
        end = min(end, mark_time, next_start)
        if end <= start:
            continue
        if swell.size:
            aim = max(1, min(level + swell.sign * swell.size, 127))
        elif not meets_mark or (aim - level) * swell.sign <= 0:
            warnings.add("guessed_hairpin")
            # Bounded, or a row of like hairpins would run off the scale.
            softest = max(marked - 2 * _STEP, min(marked, LEVELS["ppp"]))
            aim = max(softest, min(level + swell.sign * _STEP, marked + 2 * _STEP, 127))
        pieces += [(start, level, (aim - level) / (end - start)), (end, aim, 0.0)]
        level = aim
    return pieces + [(time, mark.level, 0.0) for time, mark in reversed(ahead[1:])]
