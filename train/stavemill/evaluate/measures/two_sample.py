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
_TWIN_COSINE = 0.6
"""Pieces whose mean features are this alike are twins. On real songs, anything from 0.4 to 0.8 does as well."""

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


def told_apart(
    made: Sequence[Features], real: Sequence[Features], songs: Sequence[str | None] = ()
) -> Estimate | None:
    """The balanced accuracy of ridge regression on pieces that it was not fitted to. None with too few.

    `songs` names the real song that each piece is or borrows from, if any, for `made` and then for `real`.
    """
    every = [*made, *real]
    kept = [index for index, piece in enumerate(every) if piece]
    pieces, n_made = [every[index] for index in kept], sum(index < len(made) for index in kept)
    if min(n_made, len(pieces) - n_made) < MIN_PIECES:
        return None
    piece = np.repeat(np.arange(len(pieces)), [len(each) for each in pieces])
    is_made = piece < n_made
    features = np.concatenate(pieces).astype(np.float64)
    standard = (features - features.mean(0)) / (features.std(0) + 0.02)
    piece_sums = np.add.reduceat(standard, np.unique(piece, return_index=True)[1])
    folds = _folds(piece_sums, [songs[index] for index in kept] if songs else [], n_made)[piece]
    # Distances from the mean show samples that are right on average, but too tame or too wild.
    features = np.hstack((standard, np.abs(standard)))
    is_right = np.zeros(len(piece))
    for fold in np.unique(folds):
        is_tested = folds == fold
        if len(np.unique(is_made[~is_tested])) < 2:
            return None
        heard_as_made = _predict(features[~is_tested], is_made[~is_tested], features[is_tested])
        is_right[is_tested] = heard_as_made == is_made[is_tested]
    by_piece = np.bincount(piece, is_right) / np.bincount(piece)
    return balanced([estimate(side) for side in np.split(by_piece, [n_made])])


def _folds(vectors: NDArray[np.float64], songs: Sequence[str | None], n_made: int) -> NDArray[np.int64]:
    """Each piece's fold. Pieces of one song share a fold, and so do near twins from the two sides.

    A classifier that was fitted to one twin gives the other the same label, which is wrong. Twins in different folds
    would therefore lower the accuracy, and make near copies of the real pieces look perfect.
    """
    group = np.arange(len(vectors))
    first_of_song: dict[str, int] = {}
    links = [(piece, first_of_song.setdefault(song, piece)) for piece, song in enumerate(songs) if song]
    unit = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
    likeness = unit[:n_made] @ unit[n_made:].T  # [made, real]
    nearest = likeness.argmax(1)
    twins = np.flatnonzero(likeness.max(1) > _TWIN_COSINE).tolist()
    links += [(piece, n_made + nearest[piece]) for piece in twins]
    for one, other in links:
        group[group == group[one]] = group[other]
    return np.unique(group, return_inverse=True)[1] % _FOLDS


def _predict(
    known: NDArray[np.float64], is_made: NDArray[np.bool_], unknown: NDArray[np.float64]
) -> NDArray[np.bool_]:
    weights = np.where(is_made, 0.5 / is_made.sum(), 0.5 / (~is_made).sum())
    centre = weights @ known
    weighted = (known - centre).T * weights
    spread = weighted @ (known - centre) + _RIDGE * np.eye(len(centre))
    return (unknown - centre) @ np.linalg.solve(spread, weighted @ np.where(is_made, 1, -1)) > 0
