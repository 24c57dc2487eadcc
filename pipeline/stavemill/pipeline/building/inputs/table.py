"""The build's input as one table: a row for each score, with its hash, its place and its metadata."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from stavemill import formats
from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.formats.finding import has_score_suffix
from stavemill.pipeline.building import state
from stavemill.pipeline.building.catalog.curation import best_metadata_first
from stavemill.pipeline.building.inputs.hashing import Place, hash_files
from stavemill.pipeline.building.inputs.packs import PackFileSystem, pack_name, unpack
from stavemill.pipeline.building.inputs.sources import Source, describe_locations
from stavemill.pipeline.building.parquet_files import ID_DIGITS, parquet_file, read_frame, row_groups
from stavemill.pipeline.building.summary import OnProgress
from stavemill.pipeline.building.versions import code_versions
from stavemill.pipeline.building.workers.cluster import Cluster
from stavemill.scraper.collection.metadata import read_metadata

PLACE_COLUMNS = Place._fields
_HASHED = pl.Schema(
    {"file_index": pl.UInt32, "tune": pl.Int64, "sha256": pl.String, "reason": pl.String, "detail": pl.String}
)
_FILE_KEY = ("root", "file", "start", "stamp")
_FILES_A_TASK = 500
_SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".numbers")


@dataclass(frozen=True)
class Inputs:
    scores: pl.DataFrame
    """With a `reason` where the file could not even be hashed."""
    unmatched_metadata: list[str]
    other_files: Counter[str]
    """Those that are neither scores nor metadata, by suffix."""
    notes: list[str]


def read_inputs(sources: Sequence[Source], out: Folder, cluster: Cluster, progress: OnProgress) -> Inputs:
    found = [_score_files(source, out) for source in sources]
    files = pl.concat([each.scores for each in found]).with_row_index("file_index")
    if files.is_empty():
        names = describe_locations([source.location for source in sources])
        suffixes = ", ".join(sorted(formats.SCORE_SUFFIXES))
        raise StavemillError(f"There are no scores in {names}. A score's name ends in one of: {suffixes}.")
    hashed = _hash(files.filter(pl.col("reason").is_null()), out, cluster, progress)
    scores = files.join(hashed, "file_index", "left", suffix="_found", maintain_order="left_right")
    is_tune = pl.col("tune").is_not_null()
    scores = scores.with_columns(
        reason=pl.coalesce("reason", "reason_found"),
        detail=pl.coalesce("detail", "detail_found"),
        format=pl.col("path").str.extract(r"\.([^.]*)$").str.to_lowercase(),
        path=pl.when(is_tune).then(pl.format("{}#{}", "path", "tune")).otherwise("path"),
        # A record describes the whole file, and each of its tunes has a title of its own.
        title=pl.when(~is_tune).then("title"),
    ).drop("reason_found", "detail_found", "file_index", "stamp")
    return Inputs(
        with_ids(with_tier(scores)),
        [line for each in found for line in each.unmatched_metadata],
        sum((each.other_files for each in found), Counter()),
        [note for each in found for note in each.notes],
    )


def with_tier(scores: pl.DataFrame) -> pl.DataFrame:
    """Add `tier`: the narrowest subset that a score belongs to, as an index into `SUBSETS`."""
    has_genre = pl.col("genres").list.len() > 0
    tier = pl.when(has_genre).then(2).when("has_metadata").then(1).otherwise(0)
    return scores.with_columns(tier=tier.cast(pl.Int8))


def with_ids(scores: pl.DataFrame) -> pl.DataFrame:
    of_path = pl.col("path").filter(pl.col("sha256").is_null())
    unhashed = {
        path: hashlib.sha256(path.encode()).hexdigest() for path in scores.select(of_path).to_series()
    }
    stand_in = pl.col("path").replace_strict(unhashed, default=None, return_dtype=pl.String)
    scores = scores.with_columns(id=pl.coalesce("sha256", stand_in).str.head(ID_DIGITS))
    scores = best_metadata_first(scores, "path")
    copy = pl.int_range(1, pl.len() + 1).over("id")
    return scores.with_columns(id=pl.when(copy > 1).then(pl.format("{}-{}", "id", copy)).otherwise("id"))


def _score_files(source: Source, out: Folder) -> Inputs:
    packed = unpack(source, out) if source.is_archive else {}
    if source.is_archive:
        names, (fs, root) = list(packed), (PackFileSystem(out, source, packed), PackFileSystem.ROOT)
    else:
        names, (fs, root) = list(source.stamps), source.folder.remote()
    metadata = read_metadata(fs, root, names)
    content = [name for name in names if name not in metadata.bookkeeping]
    chosen = [name for name in content if has_score_suffix(name)]

    def column(value_of: Callable[[str], object], dtype: type[pl.DataType]) -> pl.Series:
        return pl.Series(list(map(value_of, chosen)), dtype=dtype)

    files = pl.DataFrame({"path": column(_printable, pl.String)})
    if source.is_archive:
        files = files.with_columns(
            root=pl.lit(os.fsencode(out.root)),
            file=pl.lit(f"{pack_name(source)}.pack".encode()),
            start=column(lambda name: packed[name].start, pl.Int64),
            limit=column(lambda name: packed[name].n_bytes, pl.Int64),
            stamp=pl.col("path"),
            reason=column(lambda name: packed[name].reason, pl.String),
            detail=column(lambda name: packed[name].detail, pl.String),
        )
    else:
        files = files.with_columns(
            root=pl.lit(os.fsencode(source.folder.root)),
            file=column(os.fsencode, pl.Binary),
            **{name: pl.lit(value, pl.Int64) for name, value in Place._field_defaults.items()},
            stamp=column(source.stamps.get, pl.String),
            reason=pl.lit(None, pl.String),
            detail=pl.lit(None, pl.String),
        )
    records = pl.DataFrame(metadata.records).rename({"key": "listed_key"}).with_columns(has_metadata=True)
    files = files.join(records, "path", "left", maintain_order="left").with_columns(
        pl.col("genres", "tags").fill_null([]),
        pl.col("has_metadata").fill_null(False),
        source=pl.lit(_printable(source.name)),
    )
    others = [_printable(name) for name in content if not has_score_suffix(name)]
    other_suffixes = Counter(os.path.splitext(name)[1].lower() or "without suffix" for name in others)
    spreadsheets = [name for name in others if name.lower().endswith(_SPREADSHEET_SUFFIXES)]
    notes = []
    if spreadsheets and not len(metadata.records):
        notes.append(
            f"Not read: {describe_locations(spreadsheets)}. To describe the scores with a spreadsheet, "
            "save it as metadata.csv, in CSV format."
        )
    return Inputs(files, metadata.unmatched, other_suffixes, notes)


def _printable(name: str) -> str:
    """A file's name as valid text, which on a disk it need not be."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def _hash(files: pl.DataFrame, out: Folder, cluster: Cluster, progress: OnProgress) -> pl.DataFrame:
    """Rows of `_HASHED`. A file is read only if its stamp is new."""
    keys = files.select("file_index", *_FILE_KEY)
    hashed = [pl.DataFrame(schema=_HASHED)]
    version = {"reading_version": code_versions().reading}
    try:
        earlier, notes = read_frame(out, state.HASHES)
        if notes == version:
            hashed.append(keys.join(earlier, _FILE_KEY).select(_HASHED.names()))
    except (FileNotFoundError, pa.ArrowInvalid):
        pass

    new = files.join(hashed[-1], "file_index", "anti").select("file_index", "path", *PLACE_COLUMNS)

    def jobs() -> Iterator[list[tuple[int, str, Place]]]:
        for batch in new.iter_slices(_FILES_A_TASK):
            yield [(index, path, Place(*place)) for index, path, *place in batch.iter_rows()]

    for rows in cluster.run(hash_files, jobs()):
        hashed.append(pl.DataFrame(rows, _HASHED, orient="row"))
        progress("Hashing files", len({row.file_index for row in rows}), len(new))
    result = pl.concat(hashed).sort("file_index", "tune")
    if len(new):
        lasting = keys.join(result.filter(pl.col("sha256").is_not_null()), "file_index").drop("file_index")
        # Two sources may overlap.
        lasting = lasting.unique([*_FILE_KEY, "tune"])
        out.write(state.HASHES, parquet_file(row_groups(lasting), version))
    return result
