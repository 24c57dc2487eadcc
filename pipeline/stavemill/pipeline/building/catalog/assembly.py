"""Joining inputs, conversions and placements into the catalog, which gives every score its status."""

from collections.abc import Collection
from typing import IO

import polars as pl

from stavemill.analysis.naming import KEY_NAMES
from stavemill.common import StavemillError
from stavemill.dataset.columns import EXCLUDED_REASONS, SKIPPED_REASONS
from stavemill.pipeline.building.catalog.curation import (
    as_stored,
    best_metadata_first,
    filter_quality,
    leave_out,
    select,
    user_column,
)
from stavemill.pipeline.building.catalog.fingerprint_table import FingerprintTable
from stavemill.pipeline.building.catalog.names import each_value
from stavemill.pipeline.building.catalog.placements import Placements
from stavemill.pipeline.building.catalog.splits import Placing, place
from stavemill.pipeline.building.inputs.table import PLACE_COLUMNS
from stavemill.pipeline.building.parquet_files import ROWS_IN_A_GROUP, new_spool
from stavemill.pipeline.building.settings import QUALITY_FILTERS
from stavemill.tokenize.keys import key_number

_OPTIONAL_INPUTS = ("given_split", "given_work", "listed_reason")
_STATUS = (
    pl.when(pl.col("reason").is_null()).then(pl.lit("ok"))
    .when(pl.col("reason").is_in(SKIPPED_REASONS)).then(pl.lit("skipped"))
    .when(pl.col("reason").is_in(EXCLUDED_REASONS)).then(pl.lit("excluded"))
    .otherwise(pl.lit("rejected"))
)  # fmt: skip


def make_catalog(
    inputs: pl.DataFrame,
    conversions: pl.DataFrame,
    fingerprints: FingerprintTable,
    placements: Placements,
    wanted: pl.Expr,
    keep: Collection[str],
) -> tuple[pl.DataFrame, Placements]:
    """The catalog, with the build's working columns beside its own, and the grown placements."""
    not_given = {name: pl.lit(None, pl.String) for name in _OPTIONAL_INPUTS if name not in inputs}
    inputs = inputs.with_columns(**not_given).with_columns(work_is_given=pl.col("given_work").is_not_null())
    # An input that already has a reason takes nothing from an earlier build of the same bytes.
    scores = inputs.drop(*PLACE_COLUMNS, "tune").with_columns(
        readable=pl.when(pl.col("reason").is_null()).then("sha256")
    )
    scores = scores.join(conversions, left_on="readable", right_on="sha256", how="left", suffix="_found")
    merged = ("reason", "detail", "title", "composer")
    scores = scores.with_columns(pl.coalesce(name, f"{name}_found") for name in merged)
    scores = scores.drop("readable", *(f"{name}_found" for name in merged))
    scores = scores.with_columns(estimated_key=_given_or_found_key(scores))
    scores = leave_out(scores, pl.col("reading_version").is_null(), "not_in_subset")
    # A rebuild leaves out what the published list did, whatever today's filters say.
    scores = leave_out(scores, pl.col("listed_reason").is_not_null(), pl.col("listed_reason"))
    keep = QUALITY_FILTERS if placements.is_published else keep
    scores = filter_quality(scores, keep).with_columns(duplicate_of=pl.lit(None, pl.String))
    scores = best_metadata_first(scores, pl.col("id").str.len_bytes(), "id")
    is_readable = pl.col("notes_hash").is_not_null()

    def curated(placing: Placing) -> pl.DataFrame:
        placed = placing.findings.join(placing.placements.rows.drop("notes_hash"), "sha256", "left")
        rows = scores.with_columns(placed_hash=pl.when(is_readable).then("sha256"))
        rows = rows.join(
            placed.rename({"sha256": "placed_hash"}), "placed_hash", "left", maintain_order="left"
        )
        has_place = is_readable & pl.col("set_aside").is_null()
        rows = rows.with_columns(
            pl.when(has_place).then(pl.coalesce(f"given_{name}", name)).alias(name)
            for name in ("split", "work")
        )
        rows = leave_out(rows, is_readable, pl.col("set_aside"))
        return select(rows.with_columns(status=_STATUS), wanted).drop("placed_hash")

    placing = Placing.unchanged(placements)
    if not placements.is_published:
        # The holdouts are filled by the songs in use, and --where may in turn ask about the split.
        readable = curated(placing).filter(is_readable)
        by = placements.split_by
        readable = readable.select(
            "sha256", "notes_hash", "tier", "title", "composer", "given_split", "given_work",
            is_song=pl.col("reason").is_null(),
            by=pl.lit(None, pl.String) if by is None else user_column(by),
        )  # fmt: skip
        if by is not None and len(readable) and each_value(readable.select(key="by")).is_empty():
            raise StavemillError(
                f"No score has a {by} to split by. Give it in the metadata or with --labels-from, or use "
                "--split-by work."
            )
        placing = place(readable, fingerprints, placements)
    catalog = curated(placing).with_columns(status=_STATUS)
    return catalog.sort("source", "path", "id"), placing.placements


def _given_or_found_key(scores: pl.DataFrame) -> pl.Expr:
    numbers = {text: key_number(text) for text in scores["listed_key"].drop_nulls().unique()}
    names = {text: KEY_NAMES[number] for text, number in numbers.items() if number is not None}
    given = pl.col("listed_key").replace_strict(names, default=None, return_dtype=pl.String)
    return pl.coalesce(given, "estimated_key")


def catalog_file(catalog: pl.DataFrame) -> IO[bytes]:
    spool = new_spool()
    as_stored(catalog).write_parquet(spool, row_group_size=ROWS_IN_A_GROUP)
    return spool
