"""Drawing a seeded random split for the scores that are not linked to any placed score."""

import hashlib
from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stavemill.dataset import layout
from stavemill.dataset.works.phrases import Ints

HOLDOUT_SHARE = 0.05
"""Of each subset's songs, for each of valid and test."""

TRAIN, VALID, TEST = range(len(layout.SPLITS))
UNPLACED = len(layout.SPLITS)

_DOUBTFUL_TURN = 3
"""It puts a doubtful unit behind all others."""
_TIERS = range(len(layout.SUBSETS))

Turns = dict[int, NDArray[np.float64]]
"""For each open holdout, each unit's place in its queue. From 1 on, a unit is taken only by an empty holdout."""


def draw_lots(scores: pl.DataFrame, seed: int, closed: Collection[int]) -> pl.DataFrame:
    """The split `drawn` for each `unit`: scores that must stay together.

    A unit enters a holdout only if a fresh build would put it there too. Most of what a collection gains
    may be versions of its songs, and then the units that look new are the versions that were missed. Filling
    the holdouts from those alone would fill them with leaks.

    Args:
        scores: With unit, work, split, given, tier, is_song and is_doubtful.
        seed: Of the lots.
        closed: The holdouts that take nothing.
    """
    songs_from = {f"songs_{tier}": (pl.col("is_song") & (pl.col("tier") >= tier)).sum() for tier in _TIERS}
    units = scores.group_by("unit").agg(
        pl.col("work", "split", "given").min(), pl.max("tier", "is_doubtful"), **songs_from
    )
    units = units.sort("work", "unit")
    digests = (hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=4).digest() for name in units["work"])
    lot = np.frombuffer(b"".join(digests), ">u4") / 2**32
    # Valid takes the lowest lots and test the highest, so two similar corpora get similar holdouts.
    orders = {holdout: order for holdout, order in ((VALID, lot), (TEST, 1 - lot)) if holdout not in closed}
    # Each keeps to its own half of the lots, or the first would take every safe unit when those are scarce.
    doubts = _DOUBTFUL_TURN * units["is_doubtful"].to_numpy()
    turns = {holdout: order + (order >= 0.5) + doubts for holdout, order in orders.items()}
    afresh = _draw(units, units["given"].to_numpy(), turns)
    turns = {holdout: turn + (afresh != holdout) for holdout, turn in turns.items()}
    return units.select("unit", drawn=_draw(units, units["split"].to_numpy(), turns))


def _draw(units: pl.DataFrame, split: Ints, turns: Turns) -> Ints:
    """The narrowest subset is filled first."""
    split = split.copy()
    for tier in reversed(_TIERS):
        _fill_holdouts(split, units[f"songs_{tier}"].to_numpy().astype(np.int64), turns)
        # A unit with no song in use has no quota to fill, and needs a split in case a filter is lifted.
        unused = (split == UNPLACED) & (units["tier"].to_numpy() == tier)
        split[unused] = TRAIN
        for holdout, turn in turns.items():
            split[unused & (turn < HOLDOUT_SHARE)] = holdout
    return split


def _fill_holdouts(split: Ints, n_songs: Ints, turns: Turns) -> None:
    """Place every unplaced unit that has songs, bringing each holdout as near its share as it can get."""
    quota = HOLDOUT_SHARE * n_songs.sum()
    for holdout, turn in turns.items():
        free = np.flatnonzero((split == UNPLACED) & (n_songs > 0))
        free = free[np.argsort(turn[free], kind="stable")]
        # Training keeps at least one unit.
        n_to_spare = len(free) if n_songs[split == TRAIN].any() else len(free) - 1
        held = n_songs[split == holdout].sum()
        for unit in free[turn[free] < 1]:
            if held + 0.5 > quota or n_to_spare == 0:
                break
            if held + n_songs[unit] / 2 <= quota:
                split[unit], held, n_to_spare = holdout, held + n_songs[unit], n_to_spare - 1
        # Training needs something to validate on, so an empty holdout takes the smallest of the safest units.
        if held == 0 and n_to_spare > 0:
            split[free[np.lexsort((n_songs[free], np.floor(turn[free])))[0]]] = holdout
    split[(split == UNPLACED) & (n_songs > 0)] = TRAIN
