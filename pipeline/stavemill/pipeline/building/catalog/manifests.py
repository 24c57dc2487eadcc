"""A subset's split list, fingerprints and manifest. They depend on that subset's scores and nothing else."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import IO, Any

import polars as pl
import pyarrow as pa

from stavemill.common.folder import Folder
from stavemill.dataset.columns import LISTING_COLUMNS, own_columns, schema_of
from stavemill.dataset.layout import SPLITS, SUBSETS
from stavemill.pipeline.building.catalog.curation import as_stored, own_types
from stavemill.pipeline.building.catalog.fingerprint_table import FingerprintTable
from stavemill.pipeline.building.parquet_files import parquet_file, row_groups, write_named_by_hash
from stavemill.pipeline.building.settings import BuildSettings
from stavemill.tokenize import get_encoding

is_song = pl.col("status") == "ok"


def subset_rows(catalog: pl.DataFrame, subset: str) -> pl.DataFrame:
    return catalog.filter(pl.col("tier") >= SUBSETS.index(subset))


def write_subset(
    out: Folder,
    subset: str,
    catalog: pl.DataFrame,
    fingerprints: FingerprintTable,
    shards: Mapping[str, dict[str, Any]],
    settings: BuildSettings,
    splitting: Mapping[str, Any],
) -> dict[str, Any]:
    """Write the subset's tables. Returns the manifest that lists them, which the caller commits."""
    rows = subset_rows(catalog, subset).sort("id")
    in_shards = rows.drop_nulls("shard_file").group_by("shard_file").agg(pl.max("tier"), pl.min("sha256"))
    shard_files = in_shards.sort("tier", "sha256", descending=[True, False])["shard_file"]
    numbers = {path: number for number, path in enumerate(shard_files)}
    rows = rows.with_columns(
        shard=pl.col("shard_file").replace_strict(numbers, default=None), row="shard_row"
    )
    own = {"own_columns": [_describe(name, kind) for name, kind in own_types(rows.schema).items()]}
    schema = schema_of(LISTING_COLUMNS | own_columns(own))
    listing = (group.cast(schema) for group in row_groups(as_stored(rows, LISTING_COLUMNS)))
    songs = rows.select("sha256", "status").filter(is_song)
    encoding = get_encoding(str(settings.encoding))
    return {
        "subset": subset,
        "settings": settings.recorded(),
        "splitting": dict(splitting),
        **own,
        "counts": _count(rows),
        "songs": write_named_by_hash(out, f"subsets/{subset}", parquet_file(listing)),
        "fingerprints": write_named_by_hash(
            out, "subsets/fingerprints", _fingerprints_file(fingerprints, songs)
        ),
        "shards": [shards[path] for path in shard_files],
        "software": {"stavemill": version("stavemill"), "pyarrow": pa.__version__},
        "encoding_options": encoding.options,
        "vocabulary": list(encoding.vocabulary),
    }


def _describe(name: str, kind: pl.DataType) -> dict[str, Any]:
    item = kind.inner if isinstance(kind, pl.List) else kind
    type_name = "integer" if item.is_integer() else "number" if item.is_float() else "text"
    return {"name": name, "type": type_name, "is_list": isinstance(kind, pl.List)}


def count_reasons(rows: pl.DataFrame) -> dict[str, int]:
    """The commonest first."""
    counts = rows["reason"].drop_nulls().value_counts()
    return dict(counts.sort("count", "reason", descending=[True, False]).rows())


def _count(rows: pl.DataFrame) -> dict[str, Any]:
    is_given = pl.col("given_split").is_not_null() | pl.col("work_is_given")
    counted = "status", "split", "work", "n_tokens", "n_notes", "n_dropped_notes"
    songs = rows.select(*counted, is_given=is_given).filter(is_song)

    def totals(songs: pl.DataFrame) -> dict[str, int]:
        return {
            "songs": len(songs),
            "works": songs["work"].n_unique(),
            "tokens": int(songs["n_tokens"].sum()),
        }

    return {
        "scores": len(rows),
        **totals(songs),
        "notes": int((songs["n_notes"] - songs["n_dropped_notes"]).sum()),
        "given": int(songs["is_given"].sum()),
        "splits": {split: totals(songs.filter(split=split)) for split in SPLITS},
        "left_out": count_reasons(rows),
    }


def _fingerprints_file(fingerprints: FingerprintTable, songs: pl.DataFrame) -> IO[bytes]:
    groups = (group.select(["fingerprint"]) for group in fingerprints.groups(songs))
    return parquet_file(groups, compression="none", use_dictionary=False, write_statistics=False)
