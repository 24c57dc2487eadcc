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


def draw_lots(scores: pl.DataFrame, seed: int, closed: Collection[int]) -> pl.DataFrame:
    """The split `drawn` for each `unit`: scores that must stay together. The narrowest subset is filled first.

    `scores` has unit, work, split, tier, is_song and is_doubtful. The `closed` holdouts take nothing.
    """
    tiers = range(len(layout.SUBSETS))
    songs_from = {f"songs_{tier}": (pl.col("is_song") & (pl.col("tier") >= tier)).sum() for tier in tiers}
    units = scores.group_by("unit").agg(
        pl.col("work", "split").min(), pl.max("tier", "is_doubtful"), **songs_from
    )
    units = units.sort("work", "unit")
    split, is_doubtful = units["split"].to_numpy().copy(), units["is_doubtful"].to_numpy()
    digests = (hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=4).digest() for name in units["work"])
    lot = np.frombuffer(b"".join(digests), ">u4") / 2**32
    # Valid takes the lowest lots and test the highest, so two similar corpora get similar holdouts.
    orders = {VALID: lot, TEST: 1 - lot}
    turns = {holdout: np.where(is_doubtful, order + 1, order) for holdout, order in orders.items()}
    turns = {holdout: turn for holdout, turn in turns.items() if holdout not in closed}
    for tier in reversed(tiers):
        _fill_holdouts(split, units[f"songs_{tier}"].to_numpy().astype(np.int64), turns)
        # A unit with no song in use has no quota to fill, and needs a split in case a filter is lifted.
        unused = (split == UNPLACED) & (units["tier"].to_numpy() == tier)
        split[unused] = TRAIN
        for holdout, turn in turns.items():
            split[unused & (turn < HOLDOUT_SHARE)] = holdout
    return units.select("unit", drawn=split)


def _fill_holdouts(split: Ints, n_songs: Ints, turns: dict[int, NDArray[np.float64]]) -> None:
    """Place every unplaced unit that has songs, bringing each holdout as near its share as it can get."""
    quota = HOLDOUT_SHARE * n_songs.sum()
    for holdout, turn in turns.items():
        free = np.flatnonzero((split == UNPLACED) & (n_songs > 0))
        free = free[np.argsort(turn[free], kind="stable")]
        # Training keeps at least one unit.
        n_to_spare = len(free) if n_songs[split == TRAIN].any() else len(free) - 1
        held = n_songs[split == holdout].sum()
        for unit in free:
            if held + 0.5 > quota or n_to_spare == 0:
                break
            if held + n_songs[unit] / 2 <= quota:
                split[unit], held, n_to_spare = holdout, held + n_songs[unit], n_to_spare - 1
        if held == 0 and n_to_spare > 0:
            split[free[np.argmin(n_songs[free])]] = holdout
    split[(split == UNPLACED) & (n_songs > 0)] = TRAIN
