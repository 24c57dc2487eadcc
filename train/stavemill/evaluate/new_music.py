"""Separating a piece's new music from its prompt and from held-out songs that it repeats.

Real music scores perfectly on every measure of samples. So that copying it gains nothing, only new music is measured.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stavemill.dataset import Dataset
from stavemill.evaluate.estimates import Estimate, estimate
from stavemill.evaluate.excerpts import plain_notes
from stavemill.evaluate.measures.copying import (
    PASSAGE_ONSETS,
    PassageIndex,
    covered_onsets,
    passage_hashes,
    search,
)
from stavemill.score import Score
from stavemill.score.bars import bar_edges
from stavemill.score.excerpts import excerpt
from stavemill.tokenize.grid import STEPS_PER_BEAT

_MIN_SHARED_PASSAGES = 16
"""Unrelated pieces share scales and loops, but seldom this many different passages."""
_MIN_NEW_BEATS = 16


@dataclass(frozen=True)
class Borrowing:
    song: str
    """The id of the held-out song with the most passages in common."""
    onsets: NDArray[np.bool_]
    """For each of the piece's onsets, whether it repeats a held-out song."""


def find_borrowings(
    hashes: Sequence[NDArray[np.uint64]], dataset: Dataset, songs: pa.Table
) -> list[Borrowing | None]:
    """What each piece repeats of `songs`, if anything. `hashes` holds each piece's `passage_hashes`."""
    index = PassageIndex(hashes)
    firsts = index.sizes.cumsum() - index.sizes
    shared: dict[int, dict[str, NDArray[np.int64]]] = {}
    for song, passages in search(index, dataset, songs):
        pieces = index.piece_of_passage[passages]
        for piece in np.unique(pieces).tolist():
            starts = passages[pieces == piece] - firsts[piece]
            if _is_borrowed(hashes[piece], starts):
                shared.setdefault(piece, {})[song] = starts
    borrowings: list[Borrowing | None] = [None] * len(hashes)
    for piece, by_song in shared.items():
        is_found = np.isin(np.arange(len(hashes[piece])), np.concatenate([*by_song.values()]))
        source = max(by_song.items(), key=lambda each: len(each[1]))[0]
        borrowings[piece] = Borrowing(source, covered_onsets(is_found))
    return borrowings


def borrowed_share(borrowings: Sequence[Borrowing | None]) -> Estimate:
    return estimate(each.onsets.mean() if each else 0 for each in borrowings)


def _is_borrowed(hashes: NDArray[np.uint64], starts: NDArray[np.int64]) -> bool:
    """Whether the passages at `starts`, all found in one song, are more than chance."""
    # A prompt can be as short as one passage, so the opening alone counts, unless it is only a short loop.
    is_prompt = 0 in starts and hashes[0] not in hashes[1 : PASSAGE_ONSETS // 2 + 1]
    return is_prompt or len(np.unique(hashes[starts])) >= _MIN_SHARED_PASSAGES


def after_prompt(score: Score, n_prompt_notes: int) -> Score:
    """The new music of a continuation whose first notes were given. Repeats of those are not new either."""
    prompt = score.select(np.arange(len(score)) < n_prompt_notes)
    is_old = np.arange(len(_onset_steps(score))) < len(_onset_steps(prompt))
    if len(hashes := passage_hashes(score)):
        is_old |= covered_onsets(np.isin(hashes, passage_hashes(prompt)))
    return new_music(score, is_old)


def new_music(score: Score, is_old: NDArray[np.bool_]) -> Score:
    """The longest run of bars without an old onset, as a score of its own. It is empty if that is under 16 beats."""
    edges = bar_edges(score)
    old_bars = np.searchsorted(
        np.rint(edges * (STEPS_PER_BEAT / score.resolution)), _onset_steps(score)[is_old], "right"
    )
    # Bars count from 1 here, so that 0 and the bar after the last can bound the first and the last run.
    bounds = np.unique([0, *old_bars, len(edges)])
    starts, stops = edges[bounds[:-1]], edges[bounds[1:] - 1]
    longest = np.argmax(stops - starts)
    if stops[longest] - starts[longest] < _MIN_NEW_BEATS * score.resolution:
        return score.select(np.zeros(len(score), np.bool_))
    return excerpt(score, int(starts[longest]), int(stops[longest]))


def _onset_steps(score: Score) -> NDArray[np.int64]:
    return np.unique(plain_notes(score)[0])
