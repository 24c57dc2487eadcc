"""The build's input as one table: a row for each score, with its hash, its place and its metadata."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl
import pyarrow as pa

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.text import as_text
from stavemill.dataset.columns import OWN_PREFIX
from stavemill.formats.finding import explain_no_scores
from stavemill.formats.unread import describe_unread
from stavemill.pipeline.building import state
from stavemill.pipeline.building.catalog.curation import best_metadata_first
from stavemill.pipeline.building.inputs.contents import Contents
from stavemill.pipeline.building.inputs.describing import Described, describe_scores
from stavemill.pipeline.building.inputs.hashing import Hashed, Place, hash_files
from stavemill.pipeline.building.inputs.sources import Source, describe_locations
from stavemill.pipeline.building.parquet_files import ID_DIGITS, cache_file, read_frame, row_groups
from stavemill.pipeline.building.settings import BuildSettings
from stavemill.pipeline.building.summary import InputReport, OnProgress
from stavemill.pipeline.building.versions import code_versions
from stavemill.pipeline.building.workers.cluster import Cluster
from stavemill.scraper.collection.spreadsheet import SPREADSHEET_NAMES

PLACE_COLUMNS = Place._fields
_HASHED = pl.Schema(
    {"file_index": pl.UInt32, "tune": pl.Int64, "sha256": pl.String, "reason": pl.String, "detail": pl.String}
)
_FILE_KEY = ("root", "file", "start", "stamp")
_FILES_A_TASK = 500
_TYPE_WORDS = {pl.String: "text", pl.List: "lists", pl.Int64: "whole numbers", pl.Float64: "numbers"}
_SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".numbers", ".jsonl", ".cls")


@dataclass(frozen=True)
class Inputs:
    scores: pl.DataFrame
    """With a `reason` where the file could not even be hashed."""
    report: InputReport
    notes: list[str]


def read_inputs(
    sources: Sequence[Source], settings: BuildSettings, out: Folder, cluster: Cluster, progress: OnProgress
) -> Inputs:
    contents = [Contents.of(source, out) for source in sources]
    if not any(each.scores for each in contents):
        raise _no_scores(contents)
    found = describe_scores(contents, settings)
    files = pl.concat([_score_files(each, out) for each in found.sources])
    if files.is_empty():  # They were all records.
        raise _no_scores(contents)
    files = files.join(
        found.records.with_columns(has_metadata=True), "record_key", "left", maintain_order="left"
    )
    files = files.with_columns(pl.selectors.list().fill_null([]), pl.col("has_metadata").fill_null(False))
    files = files.drop("record_key").with_row_index("file_index")
    hashed = _hash(files.filter(pl.col("reason").is_null()), out, cluster, progress)
    scores = files.join(hashed, "file_index", "left", suffix="_found", maintain_order="left_right")
    is_tune = pl.col("tune").is_not_null()
    scores = scores.with_columns(
        reason=pl.coalesce("reason", "reason_found"),
        detail=pl.coalesce("detail", "detail_found"),
        format=pl.col("path").str.extract(r"\.([^./]*)$").str.to_lowercase(),
        path=pl.when(is_tune).then(pl.format("{}#{}", "path", "tune")).otherwise("path"),
        # A record describes the whole file, and each of its tunes has a title of its own.
        title=pl.when(~is_tune).then("title"),
    ).drop("reason_found", "detail_found", "file_index", "stamp")
    others = [name for each in found.sources for name in _other_files(each)]
    other_suffixes = Counter(os.path.splitext(name)[1].lower() or "without suffix" for name in others)
    report = InputReport(
        n_score_files=len(files),
        n_metadata_files=sum(
            len(each.bookkeeping.intersection(each.contents.names)) for each in found.sources
        ),
        other_files=dict(other_suffixes.most_common()),
        passed_over=dict(sum((each.contents.passed_over() for each in found.sources), Counter())),
        unmatched_metadata=found.unmatched,
        guessed_metadata=found.guesses,
        own_columns={
            name.removeprefix(OWN_PREFIX): _TYPE_WORDS[dtype.base_type()]
            for name, dtype in scores.schema.items()
            if name.startswith(OWN_PREFIX)
        },
    )
    unmentioned = [
        name for name in others if not any(note.startswith(f"Not read: {name}") for note in found.notes)
    ]
    notes = found.notes + _point_out_spreadsheets(unmentioned, settings, not found.records.is_empty())
    return Inputs(with_ids(with_tier(scores)), report, notes + describe_unread(others))


def _no_scores(contents: Sequence[Contents]) -> StavemillError:
    places = describe_locations([each.source.location for each in contents])
    remedy = explain_no_scores(name for each in contents for name in each.names)
    return StavemillError(f"There are no scores in {places}. {remedy}")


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


def _score_files(described: Described, out: Folder) -> pl.DataFrame:
    source, pack = described.contents.source, described.contents.pack

    def column(value_of: Callable[[str], object], dtype: type[pl.DataType]) -> pl.Series:
        return pl.Series(list(map(value_of, described.scores)), dtype=dtype)

    files = pl.DataFrame({"path": column(as_text, pl.String)})
    files = files.with_columns(record_key=described.keyed(files)["path"], source=pl.lit(as_text(source.name)))
    if pack:
        return files.with_columns(
            root=pl.lit(os.fsencode(out.root)),
            file=pl.lit(f"{pack.name}.pack".encode()),
            start=column(lambda name: pack.files[name].start, pl.Int64),
            limit=column(lambda name: pack.files[name].n_bytes, pl.Int64),
            stamp=pl.col("path"),
            reason=column(lambda name: pack.files[name].reason, pl.String),
            detail=column(lambda name: pack.files[name].detail, pl.String),
        )
    return files.with_columns(
        root=pl.lit(os.fsencode(source.folder.root)),
        file=column(os.fsencode, pl.Binary),
        **{name: pl.lit(value, pl.Int64) for name, value in Place._field_defaults.items()},
        stamp=column(source.stamps.get, pl.String),
        reason=pl.lit(None, pl.String),
        detail=pl.lit(None, pl.String),
    )


def _other_files(described: Described) -> list[str]:
    known = described.bookkeeping.union(described.scores)
    return [as_text(name) for name in described.contents.names if name not in known]


def _point_out_spreadsheets(others: list[str], settings: BuildSettings, has_records: bool) -> list[str]:
    """Those that the user may have meant: any if nothing describes the scores, or one that --metadata displaced."""
    endings = SPREADSHEET_NAMES if has_records and not settings.labels_from else _SPREADSHEET_SUFFIXES
    unread = [name for name in others if name.lower().endswith(endings)]
    if not unread or settings.metadata is False:
        return []
    return [
        f"Not read: {describe_locations(unread)}. To use a spreadsheet, name it with --metadata, as CSV or JSON."
    ]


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

    def job_of(batch: pl.DataFrame) -> list[tuple[int, str, Place]]:
        return [(index, path, Place(*place)) for index, path, *place in batch.iter_rows()]

    def take(rows: list[Hashed]) -> None:
        hashed.append(pl.DataFrame(rows, _HASHED, orient="row"))
        progress("Hashing files", len({row.file_index for row in rows}), len(new))

    cluster.run(hash_files, [partial(job_of, batch) for batch in new.iter_slices(_FILES_A_TASK)], take)
    result = pl.concat(hashed).sort("file_index", "tune")
    if len(new):
        lasting = keys.join(result.filter(pl.col("sha256").is_not_null()), "file_index").drop("file_index")
        # Two sources may overlap.
        lasting = lasting.unique([*_FILE_KEY, "tune"])
        out.write(state.HASHES, cache_file(row_groups(lasting), version))
    return result
