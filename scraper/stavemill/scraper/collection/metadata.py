"""The one reader of metadata: collections, users' spreadsheets, dumps and records beside scores."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa
from fsspec import AbstractFileSystem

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

__all__ = ["RECORD_SCHEMA", "Metadata", "read_metadata"]


@dataclass(frozen=True)
class Metadata:
    records: pa.Table  # RECORD_SCHEMA: one row a described file, in order of path
    unmatched: list[str]  # a line for each row or record that describes no file
    bookkeeping: set[str]  # the files that are metadata and not scores


def read_metadata(fs: AbstractFileSystem, root: str, files: Sequence[str]) -> Metadata:
    """All the metadata at any depth under `root`. `files` is every file there, relative to it.

    Where several places describe a file, each field comes from the first that gives it:
    spreadsheets (the nearest first), then a collection, then MuseScore's stored records.
    """
    # A name that is not valid Unicode has no place in a table, so no record can describe it.
    names = [file for file in files if file.isascii() or file.encode(errors="replace").decode() == file]
    folder = ScoreFolder(fs, root, pl.Series("path", names, dtype=pl.String).sort())
    stored = list(read_stored_records(folder))
    join_tables = {path for found in stored for path in found.bookkeeping if path.lower().endswith("sv")}
    spreadsheets = sorted(_named(folder, SPREADSHEET_NAMES), key=lambda path: -path.count("/"))
    findings = [
        *(_read_spreadsheet(folder, path) for path in spreadsheets if path not in join_tables),
        *(_read_collection(folder, path) for path in _named(folder, [MARKER])),
        *stored,
    ]
    return Metadata(
        merge_records([found.records for found in findings], "path").to_arrow().cast(RECORD_SCHEMA),
        [line for found in findings for line in found.unmatched],
        {path for found in findings for path in found.bookkeeping},
    )


def _named(folder: ScoreFolder, names: Sequence[str]) -> list[str]:
    near = folder.files.filter(folder.files.str.contains_any(list(names), ascii_case_insensitive=True))
    return [path for path in near if posixpath.basename(path).lower() in names]


def _read_spreadsheet(folder: ScoreFolder, path: str) -> Finding:
    prefix = folder_prefix(path)
    folder_name = posixpath.basename(folder.location(prefix).rstrip("/"))
    files = folder.under(prefix).str.strip_prefix(prefix)
    records, unmatched = read_spreadsheet(folder.read(path), path, folder_name, files)
    return Finding(records.with_columns(path=prefix + pl.col("path")), unmatched, [path])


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
