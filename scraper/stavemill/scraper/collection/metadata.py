"""The one reader of metadata: collections, users' spreadsheets, dumps and records beside scores."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa
from fsspec import AbstractFileSystem

from stavemill.common import StavemillError
from stavemill.common.text import as_text
from stavemill.scraper.collection.delimited import NoHeaderError, Renames
from stavemill.scraper.collection.dumps import read_stored_records
from stavemill.scraper.collection.findings import Finding, ScoreFolder, folder_prefix
from stavemill.scraper.collection.records import RECORD_SCHEMA, merge_records
from stavemill.scraper.collection.spreadsheet import SPREADSHEET_NAMES, read_spreadsheet
from stavemill.scraper.collection.store import (
    MARKER,
    RECORDS,
    WORK_FOLDER,
    load_records,
    unfinished_command,
    unfinished_error,
)


@dataclass(frozen=True)
class Metadata:
    records: pa.Table  # RECORD_SCHEMA: one row a described file, in order of path
    unmatched: list[str]  # a line for each row or record that describes no file
    bookkeeping: set[str]  # the files that are metadata and not scores
    guesses: list[str]  # a line for each match that is not exact
    labels: pl.DataFrame  # for the same rows: `path`, and any `split`, `work` and extra columns, as text
    unread: list[str]  # for each metadata.csv that describes something else, why it was left


def read_metadata(
    fs: AbstractFileSystem,
    root: str,
    files: Sequence[str],
    scores: Sequence[str] | None = None,
    reads_spreadsheets: bool = True,
    renames: Renames | None = None,
) -> Metadata:
    """All the metadata at any depth in a folder.

    Where several places describe a file, each field comes from the first that gives it:
    spreadsheets (the nearest first), then a collection, then MuseScore's stored records.

    Args:
        fs: The fsspec file system.
        root: The folder's path in it.
        files: Every file there, relative to `root`.
        scores: The files that a spreadsheet's rows may describe. By default all.
        reads_spreadsheets: Whether to read each metadata.csv, .tsv, .json and .jsonl.
        renames: Other names for the spreadsheets' columns.
    """
    folder = ScoreFolder.of(fs, root, files)
    described = folder if scores is None else ScoreFolder.of(fs, root, scores)
    stored = list(read_stored_records(folder, described.files))
    join_tables = {path for found in stored for path in found.bookkeeping}
    spreadsheets = sorted(_named(folder, SPREADSHEET_NAMES), key=lambda path: -path.count("/"))
    findings, unread = [], []
    for path in spreadsheets:
        if reads_spreadsheets and path not in join_tables:
            try:
                findings.append(_read_spreadsheet(described, path, renames))
            except NoHeaderError as error:
                unread.append(str(error))
            except StavemillError as error:
                raise StavemillError(f"{error} To build without it, use --no-metadata.") from error
    findings += [*(_read_collection(folder, path) for path in _named(folder, [MARKER])), *stored]
    merged = merge_records([found.records for found in findings], "path")
    return Metadata(
        merged.select(RECORD_SCHEMA.names).to_arrow().cast(RECORD_SCHEMA),
        [line for found in findings for line in found.unmatched],
        {path for found in findings for path in found.bookkeeping},
        [line for found in findings for line in found.guesses],
        merged.drop(RECORD_SCHEMA.names[1:]),
        unread,
    )


def _named(folder: ScoreFolder, names: Sequence[str]) -> list[str]:
    near = folder.files.filter(folder.files.str.contains_any(list(names), ascii_case_insensitive=True))
    return [path for path in near if posixpath.basename(path).lower() in names]


def _read_spreadsheet(folder: ScoreFolder, path: str, renames: Renames | None) -> Finding:
    prefix = folder_prefix(path)
    location = as_text(folder.location(prefix))
    files = folder.under(prefix).to_frame("path").with_columns(name=pl.col("path").str.strip_prefix(prefix))
    files = files.with_columns(location=pl.lit(location) + pl.col("name"))
    folder_name = posixpath.basename(location.rstrip("/"))
    return read_spreadsheet(folder.read(path), path, [files], folder_name, renames=renames)


def _read_collection(folder: ScoreFolder, marker: str) -> Finding:
    prefix = folder_prefix(marker)
    table = prefix + RECORDS
    if command := unfinished_command(folder.read(marker), folder.location(marker)):
        raise unfinished_error(folder.location(marker), command)
    records = load_records(folder.read(table), folder.location(table))
    records = records.drop_nulls("path").with_columns(path=prefix + pl.col("path"))
    present = records["path"].is_in(folder.under(prefix).implode())
    return Finding(
        records.filter(present),
        [f"{table}: {path}" for path in records["path"].filter(~present)],
        [marker, table, *folder.under(f"{prefix}{WORK_FOLDER}/")],
    )
