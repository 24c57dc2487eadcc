"""The meter and the downbeat of notes that lie on a grid, from their accents.

Each kind of accent is summed over all the bars, at each step of the bar. The downbeat is the step for which a
weighted sum of those is highest.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.score import Meter, Score

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

STEPS = 12
"""To a quarter note."""
WEIGHTS = {
    # Of each accent's share on the downbeat, and of its share on all the beats.
    "notes": (0.2, 0.7),
    "length": (9.0, 0.4),
    "velocity": (1.7, 2.1),
    "bass": (1.9, 0.9),
    "new bass": (3.9, -0.1),
    "kick": (1.8, 2.4),
    "snare": (-2.4, 4.6),
    "crash": (2.6, -0.6),
    "harmony": (5.1, 0.7),
    "slow harmony": (4.2, 0.8),
}
_NO_PITCH = 128
_KICKS, _SNARES, _CRASHES = (35, 36), (37, 38, 39, 40), (49, 52, 55, 57)
_METER_ACCENTS = [
    list(WEIGHTS).index(name) for name in ("length", "bass", "new bass", "kick", "snare", "harmony")
]
_TRIPLE_MARGIN = 0.03
"""Bars of four are much the commoner, so bars of three must repeat this much more clearly."""


class Accents(NamedTuple):
    steps: Ints
    """Those at which a note begins, rising."""
    sizes: Floats
    """[kinds, steps]: each of the accents in `WEIGHTS`."""


def find_accents(score: Score, ticks: Ints) -> Accents:
    """`ticks` is each note's onset, counted from some line of the grid."""
    step = (2 * STEPS * ticks + score.resolution) // (2 * score.resolution)
    steps, place = np.unique(step, return_inverse=True)
    is_drum = score.is_drum
    at, pitch = place[~is_drum], score.pitch[~is_drum]
    quarters = np.minimum(score.duration[~is_drum] / score.resolution, 4)

    def total(places: Ints, weights: Floats | None = None) -> Floats:
        return np.bincount(places, weights, len(steps)).astype(np.float64)

    # A bass note is the lowest to begin within a beat on either side.
    lowest = np.full(len(steps) + 1, _NO_PITCH)
    np.minimum.at(lowest, at, pitch)
    spans = steps.searchsorted(np.column_stack((steps - STEPS + 1, steps + STEPS)).ravel())
    bass = np.flatnonzero(
        (lowest[:-1] == np.minimum.reduceat(lowest, spans)[::2]) & (lowest[:-1] < _NO_PITCH)
    )
    new_bass = bass[1:][np.diff(lowest[bass]) % 12 != 0]

    heard = np.bincount((at + 1) * 12 + pitch % 12, np.sqrt(quarters), 12 * (len(steps) + 1))
    heard_before = heard.reshape(-1, 12).cumsum(axis=0)
    n_notes = total(at)
    sizes = [
        np.sqrt(n_notes),
        total(at, quarters),
        total(place, (score.velocity / 64) ** 2),
        total(bass),
        total(new_bass),
        *(total(place[is_drum][np.isin(score.pitch[is_drum], keys)]) for keys in (_KICKS, _SNARES, _CRASHES)),
        *((n_notes > 0) * _harmonic_change(steps, heard_before, beats * STEPS) for beats in (2, 4)),
    ]
    return Accents(steps, np.stack(sizes))


def _harmonic_change(steps: Ints, heard_before: Floats, span: int) -> Floats:
    """How unlike the pitch classes are that begin in the spans before and after each step."""
    before = heard_before[:-1] - heard_before[steps.searchsorted(steps - span)]
    after = heard_before[steps.searchsorted(steps + span)] - heard_before[:-1]
    norms = np.sqrt((before**2).sum(axis=1) * (after**2).sum(axis=1))
    cosine = np.divide((before * after).sum(axis=1), norms, out=np.ones(len(norms)), where=norms > 1e-9)
    return (1 - cosine) ** 2


def downbeat_features(accents: Accents, meter: Meter) -> Floats:
    """[steps, weights]: what speaks for each step of the bar as the downbeat."""
    unit = max(4 * STEPS // meter.denominator, 1)
    is_compound = meter.denominator >= 8 and meter.numerator % 3 == 0
    bar_steps, beat_steps = meter.numerator * unit, 3 * unit if is_compound else unit
    in_bar = np.stack([np.bincount(accents.steps % bar_steps, sizes, bar_steps) for sizes in accents.sizes])
    shares = in_bar / (in_bar.sum(axis=1, keepdims=True) + 1)
    on_beats = np.tile(shares.reshape(len(shares), -1, beat_steps).sum(axis=1), bar_steps // beat_steps)
    return np.sqrt(np.stack((shares, on_beats), axis=1)).reshape(-1, bar_steps).T


def downbeat_odds(accents: Accents, meter: Meter) -> Floats:
    """For each step of the bar, the log odds that it is the downbeat, but for a constant."""
    return downbeat_features(accents, meter) @ np.ravel(list(WEIGHTS.values()))


def beats_in_bar(accents: Accents) -> int:
    """3 or 4: whether the accents repeat more after bars of three quarter notes, or of four."""
    in_threes, in_fours = (
        np.mean([repetition(accents, beats * STEPS) for beats in lags]) for lags in ((3, 6, 9), (4, 8))
    )
    return 3 if in_threes > in_fours + _TRIPLE_MARGIN else 4


def repetition(accents: Accents, lag_steps: int) -> float:
    """How much the accents are the same after this many steps, from 0 to 1: their autocorrelation."""
    steps, sizes = accents.steps, accents.sizes[_METER_ACCENTS]
    later = steps.searchsorted(steps + lag_steps).clip(max=len(steps) - 1)
    products = (sizes * sizes[:, later]) @ (steps[later] == steps + lag_steps)
    energy = (sizes**2).sum(axis=1)
    return float((products[energy > 0] / energy[energy > 0]).sum() / max(np.count_nonzero(energy), 1))
