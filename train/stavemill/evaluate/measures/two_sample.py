""" "Told apart": a classifier two-sample test of generated against real pieces. An accuracy of 0.5 is chance."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stavemill.evaluate.estimates import Estimate, balanced, estimate
from stavemill.evaluate.excerpts import plain_notes
from stavemill.evaluate.measures.features import window_features
from stavemill.score import Score
from stavemill.tokenize.grid import STEPS_PER_BEAT

MIN_PIECES = 10
_EXCERPT_BEATS = 16
_EXCERPTS_PER_PIECE = 4
_FOLDS = 5
_RIDGE = 1.0

Features = list[NDArray[np.float32]]
"""A vector for each excerpt of one piece."""


def excerpt_features(score: Score) -> Features:
    """Features of up to four evenly spread excerpts. All have one length, so a piece's own length is no clue."""
    notes = plain_notes(score)
    if not notes.size:
        return []
    excerpt = notes[0] // (_EXCERPT_BEATS * STEPS_PER_BEAT)
    last_beat = notes[0, -1] // STEPS_PER_BEAT % _EXCERPT_BEATS
    sounding = np.unique(excerpt)
    if len(sounding) > 1 and last_beat < 0.75 * _EXCERPT_BEATS:
        sounding = sounding[:-1]
    spread = np.linspace(0, len(sounding), _EXCERPTS_PER_PIECE, endpoint=False)
    chosen = np.unique((spread + len(sounding) / _EXCERPTS_PER_PIECE / 2).astype(int))
    return [window_features(notes[:, excerpt == each]) for each in sounding[chosen]]


def told_apart(made: Sequence[Features], real: Sequence[Features]) -> Estimate | None:
    """The balanced accuracy of ridge regression on pieces that it was not fitted to. None with too few."""
    sides = [[piece for piece in side if piece] for side in (made, real)]
    if min(map(len, sides)) < MIN_PIECES:
        return None
    pieces = [*sides[0], *sides[1]]
    piece = np.repeat(np.arange(len(pieces)), [len(each) for each in pieces])
    is_made = piece < len(sides[0])
    features = np.concatenate(pieces).astype(np.float64)
    standard = (features - features.mean(0)) / (features.std(0) + 0.02)
    # Distances from the mean show samples that are right on average, but too tame or too wild.
    features = np.hstack((standard, np.abs(standard)))
    is_right = np.zeros(len(piece))
    for fold in range(_FOLDS):
        is_tested = piece % _FOLDS == fold
        heard_as_made = _predict(features[~is_tested], is_made[~is_tested], features[is_tested])
        is_right[is_tested] = heard_as_made == is_made[is_tested]
    by_piece = np.bincount(piece, is_right) / np.bincount(piece)
    return balanced([estimate(side) for side in np.split(by_piece, [len(sides[0])])])


def _predict(
    known: NDArray[np.float64], is_made: NDArray[np.bool_], unknown: NDArray[np.float64]
) -> NDArray[np.bool_]:
    weights = np.where(is_made, 0.5 / is_made.sum(), 0.5 / (~is_made).sum())
    centre = weights @ known
    weighted = (known - centre).T * weights
    spread = weighted @ (known - centre) + _RIDGE * np.eye(len(centre))
    return (unknown - centre) @ np.linalg.solve(spread, weighted @ np.where(is_made, 1, -1)) > 0
