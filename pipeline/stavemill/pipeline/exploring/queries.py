"""SQL on a dataset's Parquet tables."""

import os
from collections.abc import Iterator

import polars as pl
from polars.io.plugins import register_io_source

from stavemill.common import StavemillError
from stavemill.dataset import layout
from stavemill.dataset.columns import COLUMNS, LISTING_COLUMNS, Column, schema_of
from stavemill.dataset.opening import Dataset, open_dataset

_SHARD_SCHEMA = {
    "id": pl.String(),
    "sha256": pl.String(),
    "tokens": pl.List(pl.UInt16),
    "signatures": pl.List(pl.Int32),
}


def query(sql: str, data: str | os.PathLike[str] = "dataset", subset: str | None = None) -> pl.DataFrame:
    """Run Polars SQL on `catalog` (every input), `songs` (those in the subset) and `tokens` (its shards).

    Args:
        sql: One SELECT statement.
        data: A dataset's or a release's folder or URL.
        subset: `full`, `metadata` or `genre`. By default the one built last.
    """
    dataset = open_dataset(data, subset)
    # A table is hashed before it is used, so only those that the query may need are opened.
    named = [name for name in _TABLES if name in sql] or list(_TABLES)
    return run_sql(
        sql, {name: _TABLES[name](dataset) for name in named}, f"The tables are: {', '.join(_TABLES)}. "
    )


def run_sql(sql: str, tables: dict[str, pl.LazyFrame], hint: str = "") -> pl.DataFrame:
    try:
        return pl.SQLContext(tables).execute(sql).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        # The rest of the message is the query plan.
        cause = str(error).strip().split("\n\n")[0]
        raise StavemillError(
            f"Cannot run the SQL: {cause}\n{hint}Text goes in single quotes, "
            "and a list is searched with ARRAY_CONTAINS(genres, 'folk')."
        ) from error


def scan_catalog(dataset: Dataset) -> pl.LazyFrame:
    return _scan(dataset.catalog_bytes(), COLUMNS)


def scan_songs(dataset: Dataset) -> pl.LazyFrame:
    listing = layout.read_listed(dataset.folder, dataset.manifest["songs"])
    return _scan(listing, LISTING_COLUMNS).filter(pl.col("status") == "ok")


def _scan_shards(dataset: Dataset) -> pl.LazyFrame:
    def read(
        columns: list[str] | None, condition: pl.Expr | None, n_rows: int | None, _batch_size: int | None
    ) -> Iterator[pl.DataFrame]:
        for entry in dataset.manifest["shards"]:
            if n_rows == 0:
                return
            shard = layout.read_listed(dataset.folder, entry)
            rows = pl.scan_parquet(shard, n_rows=n_rows).select(columns or list(_SHARD_SCHEMA)).collect()
            n_rows = n_rows and n_rows - rows.height
            yield rows if condition is None else rows.filter(condition)

    return register_io_source(read, schema=_SHARD_SCHEMA)


def _scan(parquet: bytes, standard: dict[str, Column]) -> pl.LazyFrame:
    """Those `standard` columns that the file is too old to have are null."""
    types = pl.DataFrame(schema_of(standard).empty_table()).schema
    try:
        stored = pl.read_parquet_schema(parquet)
    except pl.exceptions.PolarsError as error:  # A catalog of version 1 has no hash.
        raise StavemillError(
            f"{layout.CATALOG} is damaged. Copy it again, or run `pipeline build`."
        ) from error
    lacking = (pl.lit(None, dtype).alias(name) for name, dtype in types.items() if name not in stored)
    return pl.scan_parquet(parquet).with_columns(lacking)


_TABLES = {"catalog": scan_catalog, "songs": scan_songs, "tokens": _scan_shards}
