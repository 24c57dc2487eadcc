"""Counts of what a dataset holds and of what it left out."""

import os
from dataclasses import dataclass

import polars as pl

from stavemill.dataset import layout
from stavemill.dataset.opening import Dataset, open_dataset

NOT_STATED = "not stated"
_MOST_NUMBERS = 12
_N_RANGES = 8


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
    """The input scores that are not songs of `subset`, by status and reason."""
    own_columns: dict[str, pl.DataFrame]
    """The songs with each `value` of each of the user's own columns. Many numbers fall into ranges."""


def stats(data: str | os.PathLike[str] = "dataset", subset: str | None = None) -> Stats:
    """Count a subset's songs by split, genre, instrument and licence.

    Args:
        data: A dataset's or a release's folder or URL.
        subset: `full`, `metadata` or `genre`. By default the one built last.
    """
    return count(open_dataset(data, subset))


def count(dataset: Dataset) -> Stats:
    songs = songs_frame(dataset, ["genres", "instruments", "license", *dataset.own_columns])
    built = (open_dataset(dataset.folder.given, name) for name in layout.built_subsets(dataset.folder))
    return Stats(
        dataset.subset,
        pl.DataFrame(map(_subset_row, built)),
        tally(one_a_row(songs, "genres", "genre"), "genre"),
        tally(one_a_row(songs, "instruments", "instrument"), "instrument"),
        tally_licences(songs),
        tally(left_out_scores(dataset), "status", "reason", unit="scores"),
        {name: _tally_values(songs[name]) for name in dataset.own_columns},
    )


def left_out_scores(dataset: Dataset) -> pl.DataFrame:
    """The id, path, status, reason and duplicate_of of each input score that is not a song of the subset.

    A score outside the subset counts as skipped, whatever a wider subset's build has made of it.
    """
    columns = ["id", "path", "status", "reason", "duplicate_of"]
    listed = pl.DataFrame(dataset.listing(columns))
    outside = pl.DataFrame(dataset.catalog(columns)).join(listed, "id", "anti")
    outside = outside.with_columns(
        status=pl.lit("skipped"),
        reason=pl.when(pl.col("status") == "skipped").then("reason").otherwise(pl.lit("not_in_subset")),
        duplicate_of=pl.lit(None, pl.String),
    )
    return pl.concat([listed.filter(pl.col("status") != "ok"), outside]).sort("id")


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


def _tally_values(column: pl.Series) -> pl.DataFrame:
    values = (column.explode() if column.dtype == pl.List else column).drop_nulls().to_frame("value")
    if not values["value"].dtype.is_numeric():
        return tally(values, "value")
    value = pl.col("value")
    is_few = values["value"].n_unique() <= _MOST_NUMBERS
    group = value if is_few else (value.rank("min").cast(pl.Int64) - 1) * _N_RANGES // values.height
    ranges = values.group_by(group=group).agg(low=value.min(), high=value.max(), songs=pl.len()).sort("group")
    labels = [
        " to ".join(map(_number_text, sorted({low, high}))) for low, high in ranges["low", "high"].rows()
    ]
    return pl.DataFrame({"value": pl.Series(labels, dtype=pl.String), "songs": ranges["songs"]})


def _number_text(number: float) -> str:
    return f"{number:.0f}" if abs(number) >= 1000 else f"{number:.4g}"


def _subset_row(dataset: Dataset) -> dict[str, str | int]:
    counts = dataset.manifest["counts"]
    return {
        "subset": dataset.subset,
        **{name: counts[name] for name in ("songs", "works", "notes", "tokens")},
        **{split: counts["splits"][split]["songs"] for split in layout.SPLITS},
    }
