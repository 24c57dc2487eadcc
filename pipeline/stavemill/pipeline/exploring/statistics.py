"""Counts of what a dataset holds and of what it left out."""

import os
from dataclasses import dataclass

import polars as pl

from stavemill.dataset import layout
from stavemill.dataset.opening import Dataset, open_dataset

NOT_STATED = "not stated"


@dataclass(frozen=True)
class Stats:
    subset: str
    subsets: pl.DataFrame
    """Every built subset: its songs, works, notes and tokens, and the songs in each split."""
    genres: pl.DataFrame
    """This and the next two count the songs of `subset`, commonest first."""
    instruments: pl.DataFrame
    licenses: pl.DataFrame
    left_out: pl.DataFrame
    """The catalog's scores that are not songs, by status and reason."""


def stats(data: str | os.PathLike[str] = "dataset", subset: str | None = None) -> Stats:
    dataset = open_dataset(data, subset)
    songs = songs_frame(dataset, ["genres", "instruments", "license"])
    inputs = pl.DataFrame(dataset.catalog(["status", "reason"])).filter(pl.col("status") != "ok")
    return Stats(
        dataset.subset,
        pl.DataFrame(
            [_subset_row(open_dataset(data, name)) for name in layout.built_subsets(dataset.folder)]
        ),
        tally(one_a_row(songs, "genres", "genre"), "genre"),
        tally(one_a_row(songs, "instruments", "instrument"), "instrument"),
        tally_licences(songs),
        tally(inputs, "status", "reason", unit="scores"),
    )


def songs_frame(dataset: Dataset, columns: list[str]) -> pl.DataFrame:
    """Some columns of the subset's songs, in order of id."""
    listing = pl.DataFrame(dataset.listing([*columns, "status"]))
    return listing.filter(pl.col("status") == "ok").drop("status")


def one_a_row(frame: pl.DataFrame, lists: str, name: str) -> pl.DataFrame:
    """A row for each item of a list column, which takes a new name."""
    return frame.filter(pl.col(lists).list.len() > 0).explode(lists).rename({lists: name})


def tally(frame: pl.DataFrame, *columns: str, unit: str = "songs") -> pl.DataFrame:
    return frame.group_by(columns).len(unit).sort(columns).sort(unit, descending=True, maintain_order=True)


def tally_licences(songs: pl.DataFrame) -> pl.DataFrame:
    return tally(songs.select(pl.col("license").fill_null(NOT_STATED)), "license")


def _subset_row(dataset: Dataset) -> dict[str, str | int]:
    counts = dataset.manifest["counts"]
    return {
        "subset": dataset.subset,
        **{name: counts[name] for name in ("songs", "works", "notes", "tokens")},
        **{split: counts["splits"][split]["songs"] for split in layout.SPLITS},
    }
