"""Whether a MIDI file's notes follow any beat.

Each onset is a point on a circle that turns once a beat, or once in each half, third and so on of a beat. The
points of sequenced music gather on one of those circles, so their mean lies far from its centre, even if the
playing is loose or all of it is late. Those of a recording lie all round every circle.
"""

import math

import numpy as np

from stavemill.analysis.beat import EXACT, EXACT_GRID, PLACES, Floats, near, shifted_fits
from stavemill.analysis.downbeat import STEPS, find_accents, repetition
from stavemill.score import Score

_DIVISIONS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24])
_TUPLET_GRIDS = np.array([near(divisions, EXACT) for divisions in (5, 7, 9, 10, 11, 13, 14, 15)])
_LEAST_GATHERING = 0.2
"""Whole piano recordings reach about 0.1, and drummers who play to a click start at about 0.3."""
_LEAST_EXACT_SHARE = 0.8
_MOST_CLICK_DIVISIONS = 6
_MOST_PLACES_OFF_CLICK = 15


def follows_beat(score: Score, shares: Floats, has_default_beat: bool) -> bool:
    """`has_default_beat` says that the file is in 4/4 at 120, which is what a recorder writes unasked."""
    means = np.fft.rfft(shares).take(_DIVISIONS)
    gathering = np.abs(means)
    # A few notes gather by chance. Only where no one has set the beat is that doubt held against it.
    by_chance = min(max(4 / math.sqrt(len(score)), 0.25), 0.5)
    if gathering.max() < (by_chance if has_default_beat else _LEAST_GATHERING):
        return bool((_TUPLET_GRIDS @ shares).max() >= _LEAST_EXACT_SHARE)
    is_solo = (
        len({(track.program, track.is_drum) for track in score.tracks}) == 1 and not score.tracks[0].is_drum
    )
    if not (has_default_beat and is_solo) or shifted_fits(shares, EXACT_GRID).max() >= _LEAST_EXACT_SHARE:
        return True
    # A recording at a steady 90 also gathers, since its sixteenths are triplets at 120. Playing to the click
    # keeps close to the click, and repeats after whole beats.
    divisions = _DIVISIONS[gathering.argmax()]
    places_off = abs(np.angle(means[gathering.argmax()])) / (2 * np.pi) * PLACES / divisions
    if divisions > _MOST_CLICK_DIVISIONS or places_off > _MOST_PLACES_OFF_CLICK:
        return False
    accents = find_accents(score, score.onset)
    lags = np.arange(2 * STEPS, 8 * STEPS, STEPS // divisions)
    repetitions = np.array([repetition(accents, lag) for lag in lags])
    return bool(repetitions[lags % STEPS == 0].max() >= 0.9 * repetitions.max())
