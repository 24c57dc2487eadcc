"""The keys of `dataset.works.titles`, for the columns of a table."""

import polars as pl

from stavemill.dataset.works.titles import piece_keys, value_keys

TEXTS = pl.List(pl.String)


def title_keys(rows: pl.DataFrame) -> pl.Series:
    """A list for each row, from its title and composer."""
    # Polars turns Python's strings into a column many times faster than its lists.
    joined = ["\n".join(piece_keys(*named)) or None for named in rows.select("title", "composer").iter_rows()]
    return pl.Series(joined, dtype=pl.String).str.split("\n")


def as_texts(cells: pl.Series) -> pl.Series:
    """A column of any type, with each cell as a list of strings."""
    if isinstance(cells.dtype, pl.List):
        return cells.cast(TEXTS)
    return cells.cast(pl.String).to_frame().select(pl.concat_list(pl.all())).to_series()


def exploded(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each item of the lists in the column `key`."""
    return rows.filter(pl.col("key").list.len() > 0).explode("key").drop_nulls("key")


def each_value(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each value in the column `key`, which becomes that value's key."""
    rows = exploded(rows.with_columns(key=as_texts(rows["key"])))
    pairs = [(cell, key) for cell, keys in value_keys(rows["key"].unique()).items() for key in keys]
    keys = pl.DataFrame(pairs, {"cell": pl.String, "key": pl.String}, orient="row")
    return rows.rename({"key": "cell"}).join(keys, "cell").drop("cell")
