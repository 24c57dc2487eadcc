"""Finding scores, notes and works that lie in more than one split."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from stavemill.dataset import layout
from stavemill.dataset.opening import Dataset
from stavemill.dataset.works.grouping import group_works

_NAMED = 3


def recorded_leaks(placed: Sequence[pl.DataFrame]) -> Iterator[str]:
    """Looks across subsets too: pretraining on one must not see the test songs of another."""
    if not placed:
        return
    songs = pl.concat(placed).unique()
    reported: set[tuple[str, ...]] = set()
    for column, what in (("id", "the same score"), ("notes_hash", "the same notes"), ("work", "one work")):
        for ids, splits in _straddling(songs, column):
            if tuple(ids) not in reported:
                reported.add(tuple(ids))
                yield _leak(what, ids, splits)


def fresh_leaks(datasets: Sequence[Dataset]) -> Iterator[str]:
    """Leaks that the `work` column hides."""
    songs = pl.DataFrame(schema={"id": pl.String, "work": pl.String, "split": pl.String})
    fingerprints = []
    for dataset in datasets:
        for split in layout.SPLITS:
            listed = pl.DataFrame(dataset.songs(split).select(["id", "work"])).with_columns(
                split=pl.lit(split)
            )
            is_new = ~listed["id"].is_in(songs["id"].implode())
            if is_new.any():
                fingerprints.append(dataset.fingerprints(split)[is_new.to_numpy()])
                songs = pl.concat([songs, listed.filter(is_new)], how="vertical_relaxed")
    if fingerprints:
        songs = songs.with_columns(group=group_works(np.concatenate(fingerprints)))
        for ids, splits in _straddling(songs.filter(pl.col("work").n_unique().over("group") > 1), "group"):
            yield _leak("versions of one piece", ids, splits)


def _straddling(songs: pl.DataFrame, column: str) -> list[tuple[list[str], list[str]]]:
    """The ids and the splits of each group that lies in more than one split."""
    leaking = songs.filter(pl.col("split").n_unique().over(column) > 1)
    groups = leaking.group_by(group=column).agg(pl.col("id", "split").unique().sort())
    return sorted(groups.select("id", "split").rows())


def _leak(what: str, ids: list[str], splits: list[str]) -> str:
    more = f" and {len(ids) - _NAMED:,} more" if len(ids) > _NAMED else ""
    return f"Leak: {' and '.join(map(str, splits))} hold {what} ({', '.join(ids[:_NAMED])}{more})."
