"""What earlier builds and finished tasks have found out about each score, by its hash."""

import json
from dataclasses import dataclass
from typing import IO, Any

import polars as pl

from stavemill.common.folder import Folder
from stavemill.dataset.columns import TOKEN_COLUMNS
from stavemill.pipeline.building import state
from stavemill.pipeline.building.parquet_files import read_frame, row_groups
from stavemill.pipeline.building.settings import BuildSettings
from stavemill.pipeline.building.shards.task import CONVERSION_SCHEMA, conversions_file
from stavemill.pipeline.building.versions import code_versions


@dataclass(frozen=True)
class Conversions:
    rows: pl.DataFrame
    """`CONVERSION_SCHEMA`, one row a hash."""
    shards: dict[str, dict[str, Any]]
    """Manifest entries, by path."""

    def to_file(self, hashes: pl.Series) -> IO[bytes]:
        """What the next build starts from: the rows of `hashes`."""
        rows = self.rows.filter(pl.col("sha256").is_in(hashes.implode()))
        shards = [self.shards[path] for path in sorted(rows["shard_file"].drop_nulls().unique())]
        return conversions_file(row_groups(rows), shards)

    def current(self, settings: BuildSettings) -> pl.DataFrame:
        """The rows that today's readers made, with nulls for the tokens of another encoding."""
        is_encoded = pl.col("encoding_version") == encoding_version(settings)
        rows = self.rows.filter(pl.col("reading_version") == code_versions().reading)
        return rows.with_columns(pl.when(is_encoded).then(pl.col(*TOKEN_COLUMNS, "shard_file", "shard_row")))


def encoding_version(settings: BuildSettings) -> str:
    return f"{settings.encoding}-{code_versions().encoding}"


def load_conversions(out: Folder) -> Conversions:
    """Those of the last whole build, overlaid with the receipts of every task that has finished since."""
    frames = [pl.DataFrame(schema=pl.Schema(CONVERSION_SCHEMA))]
    shards: dict[str, dict[str, Any]] = {}
    receipts = [name for name in out.stamps(state.RECEIPTS) if name.endswith(".parquet")]
    for name in (state.CONVERSIONS, *receipts):
        try:
            rows, notes = read_frame(out, name)
            entries = json.loads(notes["shards"])
        except (FileNotFoundError, ValueError, KeyError):  # It is only a cache, so the work is done again.
            continue
        if rows.schema == frames[0].schema:
            frames.append(rows)
            shards |= {entry["path"]: entry for entry in entries}
    return Conversions(pl.concat(frames).unique("sha256", keep="last"), shards)
