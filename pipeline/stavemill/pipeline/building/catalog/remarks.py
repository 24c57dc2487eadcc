"""What a build's summary says about the splits."""

from collections.abc import Iterator

import polars as pl

from stavemill.dataset.layout import SPLITS
from stavemill.pipeline.building.catalog.manifests import count_reasons, is_song
from stavemill.pipeline.building.catalog.placements import Placements
from stavemill.pipeline.building.summary import describe_reasons

_NAMED = 3
_SPLIT = pl.Enum(SPLITS)


def split_remarks(catalog: pl.DataFrame, before: Placements, after: Placements) -> Iterator[str]:
    """`catalog` has the columns of `Placing.findings`."""
    split, earlier, first = (pl.col(name).cast(_SPLIT) for name in ("split", "earlier_split", "first_split"))
    is_given = pl.col("given_split").is_not_null()
    rows = catalog.select("path", "status", "reason", "given_split", "work_is_given", split, earlier, first)
    songs = rows.filter(is_song)
    if len(before.rows) and before.split_by != after.split_by:
        yield f"The scores were split afresh, by {after.split_by or 'work'}."
    for holdout in SPLITS[1:]:
        if len(moved := songs.filter(~is_given, split < earlier, earlier == holdout)):
            went_to = " or ".join(moved["split"].unique().sort().cast(pl.String))
            yield f"{_count(moved)} left {holdout} for {went_to}, where the same work lies{_such_as(moved)}"
    if len(moved := songs.filter(is_given, split != earlier)):
        n_trained = (moved["earlier_split"] == "train").sum()
        yield f"{_count(moved)} changed split as the metadata says, {n_trained:,} of them out of train{_such_as(moved)}"
    if songs.select((is_given | pl.col("work_is_given")).any()).item():
        for holdout in SPLITS[1:]:
            held_out = songs.filter(split == holdout)
            if len(leaked := held_out.filter(first == "train")):
                yield (
                    f"Leak in the given splits or works, kept as given: {len(leaked):,} of the {len(held_out):,} "
                    f"songs in {holdout} have a version in train{_such_as(leaked)}"
                )
    if len(unused := rows.filter(is_given, pl.col("status").is_in(["rejected", "excluded"]))):
        reasons = describe_reasons(count_reasons(unused))
        yield f"The given splits lack {_count(unused, 'score')} ({reasons}){_such_as(unused)}"
    empty = [name for name in SPLITS[1:] if name not in songs["split"].cast(pl.String)]
    if empty and after.split_by:
        yield f"Too few values of {after.split_by} share no work with the others to fill {' and '.join(empty)}."


def _count(rows: pl.DataFrame, noun: str = "song") -> str:
    return f"1 {noun}" if len(rows) == 1 else f"{len(rows):,} {noun}s"


def _such_as(rows: pl.DataFrame) -> str:
    named = ", ".join(path if path.isprintable() else ascii(path) for path in rows["path"].head(_NAMED))
    return f": {named} and {len(rows) - _NAMED:,} more." if len(rows) > _NAMED else f": {named}."
