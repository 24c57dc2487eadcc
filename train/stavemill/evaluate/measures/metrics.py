"""The paper's three metrics, by MusPy's definitions, and two that go by a score's own bars.

Each is NaN where it is undefined.
"""

import math

import numpy as np
from numpy.typing import NDArray

from stavemill.score import Score, regular_barlines
from stavemill.score.bars import bar_edges
from stavemill.score.scales import pitch_counts, scale_fits
from stavemill.tokenize.grid import STEPS_PER_BEAT

STEPS_PER_BAR = 4 * STEPS_PER_BEAT

_CLASS_OF_PITCH = np.eye(12)[np.arange(128) % 12]


def round_to_steps(ticks: NDArray[np.int64], resolution: int) -> NDArray[np.int64]:
    """Round ticks to 12 steps a beat, as `muspy.Music.adjust_resolution` does."""
    if resolution == STEPS_PER_BEAT:
        return ticks
    return np.rint(ticks * (STEPS_PER_BEAT / resolution)).astype(np.int64)


def pitch_class_entropy(score: Score) -> float:
    """The entropy in bits of the pitch class histogram, without drums.

    Args:
        score: The music, which is measured whole.
    """
    counts = pitch_counts(score).dot(_CLASS_OF_PITCH).tolist()
    total = sum(counts)
    if not total:
        return math.nan
    return sum([count * math.log2(total / count) for count in counts if count]) / total


def scale_consistency(score: Score) -> float:
    """The share of notes, from 0 to 1, in the major or minor scale that fits best, without drums.

    Args:
        score: The music, which is measured whole.
    """
    counts = pitch_counts(score)
    total = counts.sum()
    return float(scale_fits(counts).max() / total) if total else math.nan


def groove_consistency(score: Score) -> float:
    """The share of steps, from 0 to 1, at which neighbouring 48-step bars agree on whether a note starts.

    Args:
        score: The music, which is measured whole.
    """
    n_bars = round(score.end_tick * (STEPS_PER_BEAT / score.resolution)) // STEPS_PER_BAR + 1
    if n_bars < 2:
        return math.nan
    struck = np.zeros(n_bars * STEPS_PER_BAR, np.bool_)
    struck[round_to_steps(score.onset, score.resolution)] = True
    n_changes = int(np.count_nonzero(struck[STEPS_PER_BAR:] != struck[:-STEPS_PER_BAR]))
    return 1 - n_changes / (STEPS_PER_BAR * (n_bars - 1))


def bar_groove_consistency(score: Score) -> float:
    """Groove consistency over the score's own bars, so that a steady waltz scores as a steady march does.

    Only neighbours of equal length are compared, which leaves out pickups and changes of meter. A score
    with neither bar lines nor a meter has no value.

    Args:
        score: The music, which is measured whole.
    """
    barlines = score.barlines
    if not len(barlines) and score.meters:
        barlines = regular_barlines(score.meters, score.end_tick, score.resolution)
    if not len(score):
        return math.nan
    onsets = round_to_steps(score.onset, score.resolution)
    starts = round_to_steps(barlines, score.resolution)
    # The last bar of notes is left out unless a bar line closes it: nothing else gives its length.
    starts = starts[: np.searchsorted(starts, onsets[-1], side="right") + 1]
    lengths = np.diff(starts)
    like_next = np.append(lengths[:-1] == lengths[1:], False)[: len(lengths)]
    if not (lengths * like_next).any():
        return math.nan
    struck = np.zeros(max(starts[-1], onsets[-1] + 1), np.bool_)
    struck[onsets] = True
    compared = np.flatnonzero(np.repeat(like_next, lengths))
    a_bar_later = compared + np.repeat(lengths, lengths)[compared]
    return float(np.mean(struck[compared] == struck[a_bar_later]))


def repeated_bars(score: Score) -> float:
    """The share of sounding bars that have exactly the onsets, pitches and sounds of an earlier one.

    Args:
        score: The music, which is measured whole.
    """
    onsets = round_to_steps(score.onset, score.resolution)
    starts = round_to_steps(bar_edges(score), score.resolution)
    bar = np.searchsorted(starts, onsets, side="right") - 1
    notes = (onsets - starts[bar]) << 15 | score.sound << 7 | score.pitch
    bars = [np.unique(each).tobytes() for each in np.split(notes, np.flatnonzero(np.diff(bar)) + 1)]
    return 1 - len(set(bars)) / len(bars) if len(bars) > 1 else math.nan
