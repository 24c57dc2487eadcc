"""Joining inputs, conversions and placements into the catalog, which gives every score its status."""

from collections.abc import Collection
from typing import IO

import polars as pl

from stavemill.dataset.columns import EXCLUDED_REASONS, SKIPPED_REASONS
from stavemill.pipeline.building.catalog.curation import (
    as_stored,
    best_metadata_first,
    filter_quality,
    leave_out,
    select,
)
from stavemill.pipeline.building.catalog.splits import Placements, place
from stavemill.pipeline.building.inputs.table import PLACE_COLUMNS
from stavemill.pipeline.building.parquet_files import ROWS_IN_A_GROUP, new_spool

_STATUS = (
    pl.when(pl.col("reason").is_null()).then(pl.lit("ok"))
    .when(pl.col("reason").is_in(SKIPPED_REASONS)).then(pl.lit("skipped"))
    .when(pl.col("reason").is_in(EXCLUDED_REASONS)).then(pl.lit("excluded"))
    .otherwise(pl.lit("rejected"))
)  # fmt: skip


def make_catalog(
    inputs: pl.DataFrame,
    conversions: pl.DataFrame,
    fingerprints: pl.DataFrame,
    placements: Placements,
    wanted: pl.Expr,
    keep: Collection[str],
) -> tuple[pl.DataFrame, Placements]:
    """The catalog, with `tier` and the conversions' columns beside its own, and the grown placements."""
    found = conversions.drop("fingerprint")
    not_given = {
        name: pl.lit(None, pl.String) for name in ("given_split", "given_work") if name not in inputs
    }
    inputs = inputs.with_columns(**not_given).with_columns(work_is_given=pl.col("given_work").is_not_null())
    # An input that already has a reason takes nothing from an earlier build of the same bytes.
    scores = inputs.drop(*PLACE_COLUMNS, "tune").with_columns(
        readable=pl.when(pl.col("reason").is_null()).then("sha256")
    )
    scores = scores.join(found, left_on="readable", right_on="sha256", how="left", suffix="_found")
    merged = ("reason", "detail", "title", "composer")
    scores = scores.with_columns(pl.coalesce(name, f"{name}_found") for name in merged)
    scores = scores.drop("readable", *(f"{name}_found" for name in merged))
    scores = leave_out(scores, pl.col("reading_version").is_null(), "not_in_subset")
    scores = filter_quality(scores, keep).with_columns(duplicate_of=pl.lit(None, pl.String))
    scores = best_metadata_first(scores, pl.col("id").str.len_bytes(), "id")

    def curated(placements: Placements) -> pl.DataFrame:
        placed = placements.rows.select("work", "split", placed_hash="sha256", is_placed=True)
        rows = scores.with_columns(placed_hash=pl.when(pl.col("notes_hash").is_not_null()).then("sha256"))
        rows = rows.join(placed, "placed_hash", "left", maintain_order="left")
        rows = rows.with_columns(
            split=pl.coalesce("given_split", "split"), work=pl.coalesce("given_work", "work")
        )
        rows = leave_out(rows, pl.col("is_placed") & pl.col("split").is_null(), "joins_splits")
        return select(rows.with_columns(status=_STATUS), wanted).drop("placed_hash", "is_placed")

    # The holdouts are filled by the songs in use, and --where may in turn ask about the split.
    readable = curated(placements).drop_nulls("notes_hash")
    readable = readable.select("sha256", "notes_hash", "tier", is_song=pl.col("reason").is_null())
    placements = place(readable, fingerprints, placements)
    return curated(placements).with_columns(status=_STATUS).sort("source", "path", "id"), placements


def catalog_file(catalog: pl.DataFrame) -> IO[bytes]:
    spool = new_spool()
    as_stored(catalog).write_parquet(spool, row_group_size=ROWS_IN_A_GROUP)
    return spool
