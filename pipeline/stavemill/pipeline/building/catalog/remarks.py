"""What a build's summary says about the splits."""

from collections.abc import Iterator, Sequence

import polars as pl

from stavemill.dataset.layout import SPLITS
from stavemill.pipeline.building.catalog.curation import user_column
from stavemill.pipeline.building.catalog.holdouts import HOLDOUT_SHARE
from stavemill.pipeline.building.catalog.manifests import count_reasons, is_song
from stavemill.pipeline.building.catalog.names import each_value
from stavemill.pipeline.building.catalog.placements import Placements
from stavemill.pipeline.building.summary import describe_reasons

_NAMED = 3
_SHORT = 0.8
_GIVEN_LEAK = "Leak in the given splits or works, kept as given:"
_is_given = pl.col("given_split").is_not_null()


def split_remarks(catalog: pl.DataFrame, placements: Placements) -> Iterator[str]:
    """`catalog` has the columns of `Placing.findings`."""
    splits = pl.col("split", "earlier_split", "first_split").cast(pl.Enum(SPLITS))
    rows = catalog.select("path", "status", "reason", "given_split", "work_is_given", splits)
    songs = rows.filter(is_song)
    if placements.is_afresh:
        yield f"The scores were split afresh, by {placements.split_by or 'work'} and with seed {placements.seed}."
    if placements.split_by:
        keys = catalog.select("status", "split", "given_split", key=user_column(placements.split_by))
        yield from _on_split_by(keys.filter(is_song), placements.split_by)
    if placements.freeze_holdouts:
        yield "The holdouts are frozen: new works go to train."
    else:
        yield from _on_short_holdouts(songs)
    yield from _on_moves(songs)
    if songs.select((_is_given | pl.col("work_is_given")).any()).item():
        yield from _on_given_leaks(songs)
    if len(unused := rows.filter(_is_given, pl.col("status").is_in(["rejected", "excluded"]))):
        reasons = describe_reasons(count_reasons(unused))
        yield f"The given splits lack {_count(unused, 'score')} ({reasons}){_such_as(unused)}"


def _on_split_by(songs: pl.DataFrame, column: str) -> Iterator[str]:
    values = each_value(songs.with_row_index())
    n_splits = values.group_by("key").agg(pl.n_unique("split"))["split"]
    if n_without := len(songs) - values["index"].n_unique():
        yield f"Songs that have no {column}, and are split by their works alone: {n_without:,}."
    if n_torn := (n_splits > 1).sum():
        yield f"{_GIVEN_LEAK} {n_torn:,} of the {len(n_splits):,} values of {column} lie in two splits."
    else:
        yield f"Split by {column}: each of its {len(n_splits):,} values lies in one split."
    empty = " and ".join(name for name in SPLITS[1:] if name not in songs["split"])
    if empty and songs["given_split"].has_nulls():
        yield f"Too few values of {column} share no work with the others to fill {empty}."


def _on_short_holdouts(songs: pl.DataFrame) -> Iterator[str]:
    share = round(HOLDOUT_SHARE * len(songs))
    for holdout in SPLITS[1:]:
        held_out = songs.filter(split=holdout)
        if len(held_out) < _SHORT * share - 1 and not songs.select(_is_given.any()).item():
            yield (
                f"{holdout} has {_count(held_out)}, short of its {share:,}: the other works are in training "
                "already, or could be versions of training songs."
            )


def _on_moves(songs: pl.DataFrame) -> Iterator[str]:
    moved = songs.filter(pl.col("split") != pl.col("earlier_split"))
    leaked = moved.filter(~_is_given).sort("earlier_split", "split", "path")
    for (earlier, split), some in leaked.group_by("earlier_split", "split", maintain_order=True):
        yield f"{_count(some)} left {earlier} for {split}, where the same work lies{_such_as(some)}"
    if len(told := moved.filter(_is_given)):
        of_train = f"{(told['earlier_split'] == 'train').sum():,} of them out of train"
        yield f"{_count(told)} changed split as the metadata says, {of_train}{_such_as(told)}"


def _on_given_leaks(songs: pl.DataFrame) -> Iterator[str]:
    for holdout in SPLITS[1:]:
        held_out = songs.filter(split=holdout)
        if len(leaked := held_out.filter(first_split="train")):
            share = f"{len(leaked):,} of the {len(held_out):,} songs in {holdout}"
            yield f"{_GIVEN_LEAK} {share} have a version in train{_such_as(leaked)}"


def _count(rows: pl.DataFrame, noun: str = "song") -> str:
    return f"1 {noun}" if len(rows) == 1 else f"{len(rows):,} {noun}s"


def _such_as(rows: pl.DataFrame) -> str:
    return f": {some_of(rows['path'].to_list())}."


def some_of(paths: Sequence[str]) -> str:
    named = ", ".join(path if path.isprintable() else ascii(path) for path in paths[:_NAMED])
    return f"{named} and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else named
