"""Cutting a score into hashed phrases (n-grams) that survive a change of key, octave, speed and instrument.

All arithmetic is on integers, so that every machine gets the same hashes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.bit_fields import Ints
from stavemill.score import Score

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
CONTOUR = np.array([0, 1, 1, *[2] * 125, *[-2] * 126, -1, -1])
"""For an interval: its direction, doubled if it is a leap."""
_PITCH_CLASS_BIT = (1 << PITCH_CLASS).astype(np.int16)
_SETS = np.arange(1 << 12)
_TURNED = np.array([(_SETS >> turn | _SETS << (12 - turn)) & 0xFFF for turn in range(12)], np.int16)
"""[turn, set]: a set of pitch classes, as 12 bits, transposed down by `turn` semitones."""


def phrases(score: Score) -> list[Phrases]:
    """The phrases of the outer voices, of each part and of the harmony, for a score with notes."""
    onset, duration, pitch, track = score.onset, score.duration, score.pitch, score.track
    pitched = np.flatnonzero(~score.is_drum)
    if 0 < len(pitched) < len(score):
        onset, duration, pitch, track = (column.take(pitched) for column in (onset, duration, pitch, track))
    slack = score.resolution // _MOMENTS_PER_QUARTER
    starts_moment = np.concatenate(([True], onset[1:] - onset[:-1] > slack))
    firsts = starts_moment.nonzero()[0]
    moment, ticks, pitch = starts_moment.cumsum() - 1, onset[firsts], pitch & 0x7F

    covered = ticks.searchsorted(onset + duration - slack) - moment - 1
    line, at, height = _lines(track, moment, pitch, covered, len(ticks))
    rhythm, gaps = _rhythm(ticks.take(at))
    leaps = height[1:] - height[:-1]
    leaps[slice(*line[1:].searchsorted((_BASS, _PART)))] *= -1
    hashes = _runs(PITCH_CLASS.take(leaps), rhythm, _LINE_STEPS)
    levels = _figure_levels(gaps * 5 + CONTOUR.take(leaps), line[:-1])
    whole = np.flatnonzero(line[: len(hashes)] == line[_LINE_STEPS:])
    moves = _harmony_moves(np.bitwise_or.reduceat(_PITCH_CLASS_BIT.take(pitch), firsts))
    pulse = _rhythm(ticks)[0]
    harmony = _runs(moves, pulse, _HARMONY_STEPS)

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
        found = (weight > 0).nonzero()[0]
        views.append(Phrases(distinct[found], _COST_OF_ONE // weight[found] << levels[found]))
    return [view if len(view.hashes) else _single_phrase(moves * 3 + pulse) for view in views]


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
    # Narrow numbers sort twice as fast.
    is_small = (track.max() + _PART + 1) * n_moments < 1 << 18
    moment = moment.astype(np.int32 if is_small else np.int64)
    upright = moment << 12 | (pitch << 5 | covered).astype(moment.dtype)
    line_span = n_moments << 12
    in_parts = upright + (track.astype(moment.dtype) + _PART) * line_span
    notes = np.sort(np.concatenate((upright, (upright ^ 0xFE0) + _BASS * line_span, in_parts)))
    places = notes >> 12
    notes = notes.take(np.concatenate((places[1:] != places[:-1], [True])).nonzero()[0])
    places, height = notes >> 12, notes >> 5 & 0x7F

    held = (notes & 31 > 0).nonzero()[0]
    reach = places.searchsorted(places[held] + (notes[held] & 31), side="right") - held - 1
    later = (held + 1 + reach - reach.cumsum()).repeat(reach) + np.arange(reach.sum())
    heard = np.ones(len(notes), np.bool_)
    heard[later.compress(height.take(later) < height[held].repeat(reach))] = False
    kept = heard.nonzero()[0]
    places = places.take(kept).astype(np.int64)
    line = places // n_moments
    return line, places - line * n_moments, height.take(kept).astype(np.int64)


def _rhythm(ticks: Ints) -> tuple[NDArray[np.uint8], Ints]:
    """Whether each step is shorter than the last (0), about as long (1) or longer (2), and its ticks."""
    gaps = ticks[1:] - ticks[:-1]
    fives, sevens = 5 * gaps, 7 * gaps
    rhythm = np.ones(len(gaps), np.uint8)
    np.add(fives[1:] > sevens[:-1], sevens[1:] > fives[:-1], out=rhythm[1:], dtype=np.uint8)
    return rhythm, gaps


def _runs(moves: Ints, rhythm: NDArray[np.uint8], length: int) -> Hashes:
    """A hash of each run of `length` steps, less the first one's rhythm, which looks outside the run."""
    if len(moves) < length:
        return np.zeros(0, np.uint64)
    rest = np.correlate((moves * 3 + rhythm)[1:].view(np.uint64), _PLACE_FACTORS[1:length])
    return mix(rest + moves[: len(rest)].view(np.uint64))


def _figure_levels(shapes: Ints, line: Ints) -> Ints:
    """For each step, how far rhythm and contour go round in a short cycle, as accompaniments do."""
    repeats = np.zeros((len(shapes) + 1, len(_FIGURE_PERIODS)), np.bool_)
    shapes = shapes + (line << 48)
    for column, period in enumerate(_FIGURE_PERIODS):
        repeats[period + 1 :, column] = shapes[period:] == shapes[:-period]
    # The eight periods are counted at once, a byte each. Totals carry over, but their differences do not.
    totals = repeats.view("<u8")[:, 0].cumsum()

    # One window serves several steps. It lies inside their line.
    edges = line.searchsorted(np.arange(line.max(initial=0) + 2))
    n_windows = (edges[1:] - edges[:-1] + 7) >> 3
    start, stop = edges[:-1].repeat(n_windows), edges[1:].repeat(n_windows)
    measured = start + 8 * (np.arange(len(start)) - (n_windows.cumsum() - n_windows).repeat(n_windows))
    first = np.maximum(np.minimum(measured - _FIGURE_WINDOW // 3, stop - _FIGURE_WINDOW), start)
    last = np.minimum(first + _FIGURE_WINDOW, stop)
    chances = np.maximum(last - np.maximum(first, start + np.array(_FIGURE_PERIODS)[:, None]), 0)
    counts = (totals[last] - totals[first]).astype("<u8").view(np.uint8).reshape(-1, len(_FIGURE_PERIODS)).T
    levels = _LEVEL_OF_SHARE.take(chances * (_FIGURE_WINDOW + 1) + counts)
    return levels.max(axis=0).repeat(np.minimum(stop - measured, 8))


def _harmony_moves(chords: Ints) -> Ints:
    """Each move from one set of pitch classes to the next, in its lowest transposition."""
    turned = _TURNED.take(chords, axis=1).astype(np.int32)
    moves = (turned[:, :-1] << 12 | turned[:, 1:]).min(axis=0)
    return moves.astype(np.int64)


def _single_phrase(steps: Ints) -> Phrases:
    """The whole of a score that is too short to cut."""
    whole = mix(mix(np.add(mix(steps), np.arange(len(steps), dtype=np.uint64))).sum(keepdims=True))
    return Phrases(whole >> np.uint64(16), np.ones(1, np.int64))
