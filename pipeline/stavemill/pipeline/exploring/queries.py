"""SQL on a dataset's Parquet tables."""

import os
from collections.abc import Sequence

import polars as pl
import pyarrow.dataset

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import layout
from stavemill.dataset.opening import Dataset, open_dataset

TABLES = ("catalog", "songs", "tokens")


def query(sql: str, data: str | os.PathLike[str] = "dataset", subset: str | None = None) -> pl.DataFrame:
    """Run Polars SQL on `catalog` (every input), `songs` (those in the subset) and `tokens` (its shards)."""
    dataset = open_dataset(data, subset)
    tables = {
        "catalog": scan(dataset.folder, [layout.CATALOG]),
        "songs": scan_songs(dataset),
        "tokens": scan(dataset.folder, [shard["path"] for shard in dataset.manifest["shards"]]),
    }
    return run_sql(sql, tables)


def run_sql(sql: str, tables: dict[str, pl.LazyFrame]) -> pl.DataFrame:
    try:
        return pl.SQLContext(tables).execute(sql).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        # The rest of the message is the query plan.
        cause = str(error).strip().split("\n\n")[0]
        raise StavemillError(
            f"Cannot run the SQL: {cause}\nThe tables are: {', '.join(tables)}. Text goes in single quotes, "
            "and a list is searched with ARRAY_CONTAINS(genres, 'folk')."
        ) from error


def scan_songs(dataset: Dataset) -> pl.LazyFrame:
    return scan(dataset.folder, [dataset.manifest["songs"]["path"]]).filter(pl.col("status") == "ok")


def scan(folder: Folder, names: Sequence[str]) -> pl.LazyFrame:
    """Parquet files as one table, of which a query reads only the columns that it needs."""
    if folder.is_local:
        return pl.scan_parquet([folder.location(name) for name in names], glob=False, hive_partitioning=False)
    fs, root = folder.remote()
    return pl.scan_pyarrow_dataset(
        pyarrow.dataset.dataset([f"{root}/{name}" for name in names], filesystem=fs)
    )
