"""A folder of scores on any file system, and what a reader of metadata finds in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl
from fsspec import AbstractFileSystem

_BATCH_FILES = 256


@dataclass(frozen=True)
class ScoreFolder:
    fs: AbstractFileSystem
    root: str
    files: pl.Series  # relative to root, sorted

    def location(self, path: str) -> str:
        return f"{self.root.rstrip('/')}/{path}" if self.root else path

    def read(self, path: str) -> bytes:
        with self.fs.open(self.location(path), "rb") as file:
            return file.read()

    def read_each(self, paths: Sequence[str]) -> Iterator[bytes]:
        """The files' contents, empty if unreadable. Remote file systems fetch a batch at once."""
        for start in range(0, len(paths), _BATCH_FILES):
            batch = [self.location(path) for path in paths[start : start + _BATCH_FILES]]
            for data in self.fs.cat_ranges(batch, None, None, on_error="return"):
                yield data if isinstance(data, bytes) else b""

    def under(self, prefix: str) -> pl.Series:
        """The files below `prefix`, which is empty or ends in a slash."""
        if not prefix:
            return self.files
        # "0" is the character after "/".
        start, end = self.files.search_sorted(pl.Series([prefix, prefix[:-1] + "0"]))
        return self.files[start:end]


@dataclass(frozen=True)
class Finding:
    records: pl.DataFrame  # `path` and any other fields of the record
    unmatched: list[str]
    bookkeeping: list[str]


def folder_prefix(path: str) -> str:
    return path[: path.rfind("/") + 1]
