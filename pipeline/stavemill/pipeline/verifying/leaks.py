"""Finding scores, notes and works that lie in more than one split."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from stavemill.dataset import layout
from stavemill.dataset.columns import LISTING_COLUMNS
from stavemill.dataset.opening import Dataset
from stavemill.dataset.works.components import connected_labels
from stavemill.dataset.works.fingerprints import Fingerprints, join_fingerprints
from stavemill.dataset.works.grouping import find_works
from stavemill.dataset.works.strengths import CLEAR
from stavemill.pipeline.building.catalog.names import each_value, exploded, title_keys
from stavemill.pipeline.building.catalog.remarks import some_of
from stavemill.pipeline.exploring.statistics import songs_frame

PLACEMENT = ["id", "path", "work", "notes_hash", "split", "given_split", "work_is_given", "title", "composer"]
"""What the checks read of each song."""

_is_given = pl.col("given_split").is_not_null() | pl.col("work_is_given").fill_null(False)


class Leak(NamedTuple):
    sentence: str
    ids: tuple[str, ...]
    is_given: bool
    """It follows from the splits or works that the user gave, which a build keeps as they are."""


def recorded_leaks(placed: Sequence[pl.DataFrame]) -> Iterator[Leak]:
    """Looks across subsets too: pretraining on one must not see the test songs of another."""
    if not placed:
        return
    songs = pl.concat(placed).unique(["id", "work", "notes_hash", "split"])
    reported: set[tuple[str, ...]] = set()
    for column, what in (("id", "the same score"), ("notes_hash", "the same notes"), ("work", "one work")):
        for leak in _straddling(songs, column, what):
            if leak.ids not in reported:
                reported.add(leak.ids)
                yield leak._replace(is_given=False) if column == "id" else leak


def split_by_leaks(dataset: Dataset, what: str | None = None) -> Iterator[Leak]:
    """`what` stands in for the column's name, where that is private."""
    if (column := split_by_column(dataset)) is not None:
        songs = songs_frame(dataset, list(dict.fromkeys([*PLACEMENT, column])))
        yield from _straddling(each_value(songs.with_columns(key=column)), "key", f"one {what or column}")


def split_by_column(dataset: Dataset) -> str | None:
    """The column that the subset was split by, if its split list has it."""
    column = dataset.manifest.get("splitting", {}).get("split_by")
    return column if column in LISTING_COLUMNS | dataset.own_columns else None


def fresh_leaks(datasets: Sequence[Dataset]) -> Iterator[Leak]:
    """Leaks that the `work` column hides: clear matches between the fingerprints of two splits."""
    if not datasets:
        return
    songs, fingerprints = songs_with_fingerprints(datasets, PLACEMENT)
    works = find_works(fingerprints)
    clear = works.joining.where(works.joining.strength >= CLEAR)
    songs = songs.with_columns(group=connected_labels(len(songs), clear.first, clear.second)[works.original])
    is_hidden = (pl.col("work").n_unique() > 1) & (pl.col("notes_hash").n_unique() > 1)
    yield from _straddling(songs.filter(is_hidden.over("group")), "group", "versions of one piece")


def songs_with_fingerprints(
    datasets: Sequence[Dataset], columns: list[str]
) -> tuple[pl.DataFrame, Fingerprints]:
    """Each song of these subsets once. `columns` has id and split."""
    frames: list[pl.DataFrame] = []
    matrices = []
    for dataset in datasets:
        songs = songs_frame(dataset, columns)
        is_new = ~pl.col("id").is_in(pl.concat([songs.clear(), *frames])["id"].implode())
        for split in layout.SPLITS:
            kept = np.flatnonzero(songs.filter(split=split).select(is_new).to_series())
            frames.append(songs.filter(split=split)[kept])
            if len(kept):
                matrix = dataset.fingerprints(split)
                matrices.append(matrix if len(kept) == len(matrix) else matrix[kept])
    return pl.concat(frames), join_fingerprints(matrices)


def count_namesakes(songs: pl.DataFrame) -> int:
    """The held-out songs that have the composer and title of a training song."""
    named = exploded(songs.select("id", "split", key=title_keys(songs)))
    held_out = named.filter(pl.col("split") != "train")
    return held_out.join(named.filter(split="train"), "key", "semi")["id"].n_unique()


def _straddling(songs: pl.DataFrame, column: str, what: str) -> Iterator[Leak]:
    """A leak for each value of `column` that lies in more than one split."""
    leaking = songs.filter(pl.col("split").n_unique().over(column) > 1)
    groups = leaking.group_by(group=column).agg(
        pl.col("path", "id", "split").unique().sort(), is_given=_is_given.any()
    )
    for paths, ids, splits, is_given in sorted(groups.drop("group").rows()):
        yield Leak(f"Leak: {' and '.join(splits)} hold {what}: {some_of(paths)}.", tuple(ids), is_given)
