"""Cutting a score into hashed phrases that survive a change of key, octave, speed and instrument.

All arithmetic is on integers, so that every machine gets the same hashes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.score import Score

Ints = NDArray[np.int64]
Hashes = NDArray[np.uint64]

_LINE_STEPS = 6
_HARMONY_STEPS = 12
_MOMENTS_PER_QUARTER = 20
"""Notes that start closer than this are one chord, as in a MIDI file that was played in."""
_LONGEST_COVER = 16
"""A held note hides the lower notes of at most this many later moments."""
_FIGURE_PERIODS = (3, 4, 5, 6, 7, 8, 12, 16)
_FIGURE_WINDOW = 48
_FIGURE_PERCENTS = (60, 63, 66, 69, 72, 75, 78, 81)
"""A phrase's weight halves as the periodic steps around it reach each of these percentages."""
_LEVEL_OF_PERCENT = np.searchsorted(_FIGURE_PERCENTS, np.arange(101), side="right")
_LEAD_WEIGHT = 8
"""Against 1 for the bass line, which is there for a tune that lies under its accompaniment."""
_MOST_TIMES_HEARD = 5
"""A phrase weighs more each time it recurs, up to this, and so outweighs those that wrong notes make."""
_COST_OF_ONE = 480
_TOP, _BASS, _PART, _HARMONY = range(4)


class Phrases(NamedTuple):
    hashes: Hashes
    """Distinct, and of 48 bits."""
    costs: Ints
    """The inverse of each one's weight."""


def mix(values: NDArray[np.integer]) -> Hashes:
    """Scramble integers into well-spread 64-bit hashes (the SplitMix64 finaliser)."""
    mixed = values.astype(np.uint64)
    mixed += 0x9E3779B97F4A7C15
    mixed ^= mixed >> 30
    mixed *= 0xBF58476D1CE4E5B9
    mixed ^= mixed >> 27
    mixed *= 0x94D049BB133111EB
    mixed ^= mixed >> 31
    return mixed


_PLACE_FACTORS = mix(np.arange(64)) | np.uint64(1)
PITCH_CLASS = np.arange(132) % 12
"""Quicker than dividing. Its length is a multiple of 12, so falling intervals can index it too."""
_SETS = np.arange(1 << 12)
_TURNED = np.array([(_SETS >> turn | _SETS << (12 - turn)) & 0xFFF for turn in range(12)], np.int16)
"""[turn, set]: a set of pitch classes, as 12 bits, transposed down by `turn` semitones."""


def phrases(score: Score) -> list[Phrases]:
    """The phrases of the outer voices, of each part and of the harmony, for a score with notes."""
    pitched = ~score.is_drum
    if pitched.any() and not pitched.all():
        score = score.select(pitched)
    slack = score.resolution // _MOMENTS_PER_QUARTER
    starts_moment = np.concatenate(([True], score.onset[1:] - score.onset[:-1] > slack))
    moment = starts_moment.cumsum() - 1
    ticks = score.onset[starts_moment]
    pitch = score.pitch & 0x7F

    covered = ticks.searchsorted(score.onset + score.duration - slack) - moment - 1
    line, at, height = _lines(score.track, moment, pitch, covered, len(ticks))
    rhythm, gaps = _rhythm(ticks[at])
    leaps = height[1:] - height[:-1]
    leaps = np.where(line[1:] == _BASS, -leaps, leaps)
    hashes = _runs(PITCH_CLASS[leaps] * 3 + rhythm, _LINE_STEPS)
    contour = np.sign(leaps) * np.where(np.abs(leaps) > 2, 2, 1)
    levels = _figure_levels(gaps * 5 + contour, line[:-1])
    whole = np.flatnonzero(line[: len(hashes)] == line[_LINE_STEPS:])
    steps = _harmony_steps(np.bitwise_or.reduceat(1 << PITCH_CLASS[pitch], starts_moment.nonzero()[0]), ticks)
    harmony = _runs(steps, _HARMONY_STEPS)

    distinct, levels, heard = _tally(
        np.concatenate((hashes[whole], harmony)),
        np.concatenate((levels[whole], np.zeros(len(harmony), np.int64))),
        np.concatenate((np.minimum(line[whole], _PART), np.full(len(harmony), _HARMONY))),
    )
    weights = (
        np.maximum(_LEAD_WEIGHT * heard[_TOP], heard[_BASS]),
        np.maximum(_LEAD_WEIGHT * heard[_PART], heard[_BASS]),
        heard[_HARMONY],
    )
    views = []
    for weight in weights:
        found = weight.nonzero()[0]
        views.append(Phrases(distinct[found], _COST_OF_ONE // weight[found] << levels[found]))
    return [view if len(view.hashes) else _single_phrase(steps) for view in views]


def _tally(hashes: Hashes, levels: Ints, kinds: Ints) -> tuple[Hashes, Ints, Ints]:
    """The distinct phrases, the highest figure level of each, and [kind, phrase] how often it is heard.

    The highest level, because a figure is still one where it shows through a rest in the tune.
    """
    packed = np.sort(hashes << np.uint64(16) | (levels << 2 | kinds).astype(np.uint64))
    hashes, details = packed >> np.uint64(16), (packed & np.uint64(0xFFFF)).astype(np.int64)
    is_last = np.concatenate((hashes[1:] != hashes[:-1], [True]))[: len(hashes)]
    last = is_last.nonzero()[0]
    heard = np.bincount((details & 3) * len(last) + is_last.cumsum() - is_last, minlength=4 * len(last))
    return hashes[last], details[last] >> 2, np.minimum(heard, _MOST_TIMES_HEARD).reshape(4, -1)


def _lines(track: Ints, moment: Ints, pitch: Ints, covered: Ints, n_moments: int) -> tuple[Ints, Ints, Ints]:
    """The line, moment and height of each note that is heard on top of a line, in that order.

    The lines are the whole score, the whole score upside down, and each part.
    """
    covered = np.minimum(np.maximum(covered, 0), _LONGEST_COVER)
    places = np.concatenate((moment, moment + _BASS * n_moments, moment + (track + _PART) * n_moments))
    upright = pitch << 8 | covered
    notes = np.sort(places << 16 | np.concatenate((upright, upright ^ 0x7F00, upright)))
    places = notes >> 16
    tops = np.concatenate((places[1:] != places[:-1], [True]))
    notes, places = notes[tops], places[tops]
    height = notes >> 8 & 0xFF

    reach = places.searchsorted(places + (notes & 0xFF), side="right") - np.arange(1, len(notes) + 1)
    holder = np.repeat(np.arange(len(notes)), reach)
    later = holder + np.arange(1, len(holder) + 1) - (reach.cumsum() - reach)[holder]
    heard = np.ones(len(notes), np.bool_)
    heard[later[height[later] < height[holder]]] = False
    places = places[heard]
    line = places // n_moments
    return line, places - line * n_moments, height[heard]


def _rhythm(ticks: Ints) -> tuple[Ints, Ints]:
    """Whether each step is shorter than the last (0), about as long (1) or longer (2), and its ticks."""
    gaps = ticks[1:] - ticks[:-1]
    before = np.concatenate((gaps[:1], gaps[:-1]))
    return np.where(5 * gaps > 7 * before, 2, np.where(7 * gaps > 5 * before, 1, 0)), gaps


def _runs(steps: Ints, length: int) -> Hashes:
    """A hash of each run of `length` steps, less the first one's rhythm, which looks outside the run."""
    if len(steps) < length:
        return np.zeros(0, np.uint64)
    rest = np.correlate(steps[1:].astype(np.uint64), _PLACE_FACTORS[1:length])
    return mix(rest + (steps[: len(rest)] // 3).astype(np.uint64))


def _figure_levels(shapes: Ints, line: Ints) -> Ints:
    """For each step, how far rhythm and contour go round in a short cycle, as accompaniments do."""
    repeats = np.zeros((len(_FIGURE_PERIODS), len(shapes) + 1), np.bool_)
    shapes = shapes + (line << 48)
    for row, period in zip(repeats, _FIGURE_PERIODS, strict=True):
        np.equal(shapes[period:], shapes[:-period], out=row[period + 1 :])
    # The totals may wrap round: their differences are still right.
    totals = repeats.cumsum(axis=1, dtype=np.uint8)

    # One window serves several steps. It lies inside their line.
    steps = np.arange(len(line))
    lengths = np.bincount(line)
    stops = lengths.cumsum()
    measured = np.flatnonzero((steps - (stops - lengths)[line]) & 7 == 0)
    start, stop = (stops - lengths)[line[measured]], stops[line[measured]]
    first = np.maximum(np.minimum(measured - _FIGURE_WINDOW // 3, stop - _FIGURE_WINDOW), start)
    last = np.minimum(first + _FIGURE_WINDOW, stop)
    chances = last - np.maximum(first, start + np.array(_FIGURE_PERIODS)[:, None])
    percent = (
        (totals.take(last, axis=1) - totals.take(first, axis=1))
        * np.int64(100)
        // np.maximum(chances, _FIGURE_WINDOW // 3)
    )
    return np.repeat(_LEVEL_OF_PERCENT[percent.max(axis=0)], np.minimum(stop - measured, 8))


def _harmony_steps(chords: Ints, ticks: Ints) -> Ints:
    """Each move from one set of pitch classes to the next, in its lowest transposition, with its rhythm."""
    turned = _TURNED.take(chords, axis=1).astype(np.int32)
    moves = (turned[:, :-1] << 12 | turned[:, 1:]).min(axis=0)
    return moves.astype(np.int64) * 3 + _rhythm(ticks)[0]


def _single_phrase(steps: Ints) -> Phrases:
    """The whole of a score that is too short to cut."""
    whole = mix(mix(np.add(mix(steps), np.arange(len(steps), dtype=np.uint64))).sum(keepdims=True))
    return Phrases(whole >> np.uint64(16), np.ones(1, np.int64))
