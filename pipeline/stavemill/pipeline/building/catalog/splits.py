"""Giving each score a work and a split, once and for good."""

import hashlib
from dataclasses import dataclass
from typing import IO

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import layout
from stavemill.dataset.works.grouping import (
    FINGERPRINT_DTYPE,
    FINGERPRINT_WIDTH,
    connected_labels,
    matching_pairs,
)
from stavemill.pipeline.building.parquet_files import ID_DIGITS, parquet_file, read_frame, row_groups
from stavemill.pipeline.building.settings import BuildSettings

HOLDOUT_SHARE = 0.05
"""Of each subset's songs, for each of valid and test."""
PLACEMENT_COLUMNS = ("sha256", "notes_hash", "work", "split")

_TRAIN, _VALID, _TEST = range(len(layout.SPLITS))
_UNPLACED = -1

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Placements:
    """Every score that the folder has ever placed. One that was set aside has no work and no split."""

    seed: int
    rows: pl.DataFrame

    @classmethod
    def empty(cls, seed: int) -> "Placements":
        return cls(seed, pl.DataFrame(schema=dict.fromkeys(PLACEMENT_COLUMNS, pl.String)))

    @classmethod
    def load(cls, out: Folder) -> "Placements | None":
        try:
            rows, notes = read_frame(out, layout.PLACEMENTS)
        except FileNotFoundError:
            return None
        except pa.ArrowInvalid as error:
            raise StavemillError(
                f"{out.location(layout.PLACEMENTS)} is damaged. Restore it, or delete it to split afresh."
            ) from error
        return cls(int(notes["seed"]), rows)

    @classmethod
    def of_folder(cls, out: Folder, settings: BuildSettings) -> "Placements":
        """What a build with these settings starts from."""
        placements = cls.load(out) or cls.empty(0)
        return placements if settings.seed in (None, placements.seed) else cls.empty(settings.seed or 0)

    def to_file(self) -> IO[bytes]:
        return parquet_file(row_groups(self.rows.sort("sha256")), {"seed": str(self.seed)})


def _as_matrix(fingerprints: pl.Series) -> NDArray[np.uint8]:
    matrix = np.empty((len(fingerprints), FINGERPRINT_WIDTH), FINGERPRINT_DTYPE)
    block = 1 << 14
    for start in range(0, len(matrix), block):
        joined = b"".join(fingerprints.slice(start, block).to_list())
        matrix[start : start + block] = np.frombuffer(joined, FINGERPRINT_DTYPE).reshape(
            -1, FINGERPRINT_WIDTH
        )
    return matrix


def place(scores: pl.DataFrame, fingerprints: pl.DataFrame, placed: Placements) -> Placements:
    """Add the scores that are not placed yet. None that is placed moves.

    `scores` has sha256, notes_hash, tier and is_song; `fingerprints` has sha256 and fingerprint, for
    scores that have since left the sources too.
    """
    contents = scores.group_by("sha256").agg(pl.col("notes_hash").first(), pl.col("tier").max())
    new = contents.join(placed.rows, "sha256", "anti")
    if new.is_empty():
        return placed
    # In this order a group's lowest row names it, whatever the files are called and whichever is wider.
    new = new.sort("tier", "notes_hash", "sha256", descending=[True, False, False])
    old = placed.rows.drop_nulls("split").sort("work", "sha256")
    nodes = pl.concat([new.select("sha256", "notes_hash"), old.select("sha256", "notes_hash")])
    first, second = _same_work_pairs(nodes, fingerprints)
    n_new = len(new)
    among_new, to_old = second < n_new, (first < n_new) & (second >= n_new)
    group = connected_labels(n_new, first[among_new], second[among_new])

    touched = old[second[to_old] - n_new].with_columns(group=group[first[to_old]])
    joined = touched.group_by("group").agg(
        pl.col("work").min(), pl.col("split").first(), joins_splits=pl.col("split").n_unique() > 1
    )
    new = new.with_columns(group=group, own_work=new["notes_hash"].gather(group).str.head(ID_DIGITS))
    new = new.join(joined, "group", "left", maintain_order="left")
    is_set_aside = pl.col("joins_splits").fill_null(False)
    new = new.with_columns(work=pl.coalesce("work", "own_work"))
    new = new.with_columns(pl.when(~is_set_aside).then(pl.col("work", "split")))
    rows = pl.concat([placed.rows, new.select(PLACEMENT_COLUMNS)])
    splits = _split_works(scores.join(rows.drop_nulls("work").drop("notes_hash"), "sha256"), placed.seed)
    rows = rows.join(splits, "work", "left", suffix="_of_work")
    rows = rows.with_columns(split=pl.coalesce("split", "split_of_work"))
    return Placements(placed.seed, rows.select(PLACEMENT_COLUMNS))


def _same_work_pairs(nodes: pl.DataFrame, fingerprints: pl.DataFrame) -> tuple[Ints, Ints]:
    """Rows i < j of `nodes` that match or are exact copies: enough of them to connect each work."""
    nodes = nodes.with_columns(node=pl.int_range(pl.len()))
    fitting = fingerprints.filter(pl.col("fingerprint").bin.size() == FINGERPRINT_WIDTH)
    printed = nodes.join(fitting, "sha256", maintain_order="left")
    node = printed["node"].to_numpy()
    first, second = matching_pairs(_as_matrix(printed["fingerprint"]))
    copies = nodes.with_columns(original=pl.col("node").min().over("notes_hash"))
    copies = copies.filter(pl.col("original") != pl.col("node"))
    return np.append(node[first], copies["original"]), np.append(node[second], copies["node"])


def _split_works(scores: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Each work's split. New works fill the holdouts of the narrowest subset first, then the wider ones'."""
    tiers = range(len(layout.SUBSETS))
    songs_from = {f"songs_{tier}": (pl.col("is_song") & (pl.col("tier") >= tier)).sum() for tier in tiers}
    works = (
        scores.group_by("work").agg(pl.col("split").max(), pl.col("tier").max(), **songs_from).sort("work")
    )
    numbers = {name: number for number, name in enumerate(layout.SPLITS)}
    split = works["split"].replace_strict(numbers, default=_UNPLACED, return_dtype=pl.Int64).to_numpy().copy()
    digests = (hashlib.blake2b(f"{seed}:{work}".encode(), digest_size=4).digest() for work in works["work"])
    lot = np.frombuffer(b"".join(digests), ">u4") / 2**32
    for tier in reversed(tiers):
        _fill_holdouts(split, works[f"songs_{tier}"].to_numpy().astype(np.int64), lot)
        # A work with no song in use has no quota to fill, and needs a split in case a filter is lifted.
        unused = (split == _UNPLACED) & (works["tier"].to_numpy() == tier)
        by_lot = np.select([lot < HOLDOUT_SHARE, lot >= 1 - HOLDOUT_SHARE], [_VALID, _TEST], _TRAIN)
        split[unused] = by_lot[unused]
    return works.select("work", split=pl.Series(layout.SPLITS).gather(split))


def _fill_holdouts(split: Ints, n_songs: Ints, lot: NDArray[np.float64]) -> None:
    """Place every unplaced work that has songs, bringing each holdout as near its share as it can get.

    Valid takes the lowest lots and test the highest, so two similar corpora get similar holdouts.
    """
    quota = HOLDOUT_SHARE * n_songs.sum()
    for holdout, order in ((_VALID, lot), (_TEST, -lot)):
        free = np.flatnonzero((split == _UNPLACED) & (n_songs > 0))
        free = free[np.argsort(order[free], kind="stable")]
        # Training keeps at least one work.
        n_to_spare = len(free) if n_songs[split == _TRAIN].any() else len(free) - 1
        held = n_songs[split == holdout].sum()
        for work in free:
            if held + 0.5 > quota or n_to_spare == 0:
                break
            if held + n_songs[work] / 2 <= quota:
                split[work], held, n_to_spare = holdout, held + n_songs[work], n_to_spare - 1
        if held == 0 and n_to_spare > 0:
            split[free[np.argmin(n_songs[free])]] = holdout
    split[(split == _UNPLACED) & (n_songs > 0)] = _TRAIN
