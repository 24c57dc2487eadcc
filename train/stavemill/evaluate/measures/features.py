"""What the classifiers see of a window: harmony, melody, rhythm and texture, the same in every key."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stavemill.evaluate.measures.harmony import key_of
from stavemill.score import Score
from stavemill.score.scales import scale_fits
from stavemill.score.ticks import to_seconds
from stavemill.tokenize.grid import STEPS_PER_BEAT

_LENGTH_EDGES = np.array([2, 3, 4, 5, 7, 9, 10, 13, 19, 25, 37, 49])
N_EXPRESSION_FEATURES = 25
_REPEAT_LAGS_BEATS = (1, 2, 3, 4, 6, 8, 12, 16)


def _shares(values: NDArray[np.int64], n_bins: int) -> NDArray[np.float64]:
    """A histogram whose end bins take what lies beyond. The square root lets rare values count."""
    counts = np.bincount(np.minimum(np.maximum(values, 0), n_bins - 1), minlength=n_bins)
    return np.sqrt(counts / max(len(values), 1))


def _length_class(steps: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.searchsorted(_LENGTH_EDGES, steps, side="right")


def _repetition(steps: NDArray[np.int64], top: NDArray[np.int64]) -> list[float]:
    """How much of the rhythm, and of the top line, comes again after each lag."""
    line = np.zeros(steps[-1] + 1 + max(_REPEAT_LAGS_BEATS) * STEPS_PER_BEAT, np.int64)
    line[steps] = top + 1
    later = steps + np.array(_REPEAT_LAGS_BEATS)[:, None] * STEPS_PER_BEAT
    n_inside = np.maximum((later <= steps[-1]).sum(1), 1)
    return [*((line[later] > 0).sum(1) / n_inside), *((line[later] == top + 1).sum(1) / n_inside)]


def window_features(notes: NDArray[np.int64]) -> NDArray[np.float32]:
    """One vector for a window of `plain_notes` that has at least one note.

    Only intervals are used, never the register: it would give away the instruments, and models are
    trained on transposed music.
    """
    onset, pitch, length = notes
    onset = onset - onset[0] // STEPS_PER_BEAT * STEPS_PER_BEAT
    firsts = np.flatnonzero(np.diff(onset, prepend=-1))
    chord_size = np.diff(firsts, append=len(onset))
    steps, bass, top = onset[firsts], pitch[firsts], pitch[firsts + chord_size - 1]
    tonic = scale_fits(np.bincount(pitch, minlength=128)).argmax()
    above_bass = pitch - np.repeat(bass, chord_size)
    gaps = np.diff(steps)
    beat = onset // STEPS_PER_BEAT
    n_beats = beat[-1] + 1
    classes_in_beat = np.zeros((n_beats, 12), np.bool_)
    classes_in_beat[beat, pitch % 12] = True
    # Bit k is set if a note starts in the beat's k-th sixteenth.
    beat_rhythm = np.zeros(n_beats, np.int64)
    np.bitwise_or.at(beat_rhythm, steps // STEPS_PER_BEAT, 1 << steps % STEPS_PER_BEAT // 3)
    n_sounding = np.searchsorted(onset, steps, "right") - np.searchsorted(
        np.sort(onset + length), steps, "right"
    )
    gap_ratio = np.rint(2 * np.diff(np.log2(gaps))).astype(np.int64)
    parts: list[ArrayLike] = [
        _shares((pitch - tonic) % 12, 12),
        _shares((bass - tonic) % 12, 12),
        _shares((top - tonic) % 12, 12),
        _shares((pitch - int(pitch.mean())) // 4 + 8, 16),
        _shares(above_bass[above_bass > 0] % 12, 12),
        _shares(np.diff(pitch)[np.diff(onset) == 0], 17),
        _shares(np.diff(top) + 13, 27),
        _shares(np.diff(bass) + 13, 27),
        _shares(chord_size - 1, 8),
        _shares(n_sounding - 1, 10),
        _shares(classes_in_beat.sum(1), 9),
        _shares((classes_in_beat[1:] != classes_in_beat[:-1]).sum(1), 9),
        _shares(onset % STEPS_PER_BEAT, STEPS_PER_BEAT),
        _shares(beat_rhythm, 16),
        _shares(_length_class(length), len(_LENGTH_EDGES) + 1),
        _shares(_length_class(gaps), len(_LENGTH_EDGES) + 1),
        _shares(gap_ratio + 4, 9),
        _repetition(steps, top),
        [np.log(len(onset) / n_beats), np.log(len(steps) / n_beats), np.log1p(pitch.std())],
    ]
    return np.concatenate(parts, dtype=np.float32)


def expression_features(passage: Score) -> NDArray[np.float32]:
    """What carries mood, and `window_features` cannot hear: dynamics, tempo and mode."""
    first, last = to_seconds(passage, [passage.onset.min(), passage.end_tick])
    n_beats = (passage.end_tick - passage.onset.min()) / passage.resolution
    key, velocity = key_of(passage), passage.velocity
    degrees = (passage.pitch[~passage.is_drum] - (key or 0)) % 12
    parts: list[ArrayLike] = [
        _shares(velocity // 16, 8),
        _shares(degrees, 12),
        [velocity.mean() / 32, velocity.std() / 16, (key or 0) // 12],
        np.log(np.array([n_beats, len(np.unique(passage.onset))]) / (last - first)),
    ]
    return np.concatenate(parts, dtype=np.float32)
