"""A folder of scores on any file system, and what a reader of metadata finds in it."""

import errno
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl
from fsspec import AbstractFileSystem

from stavemill.common.text import as_text

_BATCH_FILES = 256


@dataclass(frozen=True)
class ScoreFolder:
    fs: AbstractFileSystem
    root: str
    files: pl.Series  # relative to root, sorted

    @classmethod
    def of(cls, fs: AbstractFileSystem, root: str, files: Sequence[str]) -> "ScoreFolder":
        # A name that is not valid Unicode has no place in a table, so no record can describe it.
        names = [file for file in files if file.isascii() or as_text(file) == file]
        return cls(fs, root, pl.Series("path", names, dtype=pl.String).sort())

    def location(self, path: str) -> str:
        return f"{self.root.rstrip('/')}/{path}" if self.root else path

    def read(self, path: str) -> bytes:
        with self.fs.open(self.location(path), "rb") as file:
            return file.read()

    def read_each(self, paths: Sequence[str], n_bytes: int | None = None) -> Iterator[bytes]:
        """The files' contents or first bytes, empty if gone or forbidden. Remote file systems fetch a batch at once."""
        for start in range(0, len(paths), _BATCH_FILES):
            batch = [self.location(path) for path in paths[start : start + _BATCH_FILES]]
            for data in self.fs.cat_ranges(batch, None, n_bytes, on_error="return"):
                if isinstance(data, Exception) and not _is_the_files_fault(data):
                    raise data
                yield data if isinstance(data, bytes) else b""

    def under(self, prefix: str) -> pl.Series:
        """The files below `prefix`, which is empty or ends in a slash."""
        if not prefix:
            return self.files
        # "0" is the character after "/".
        start, end = self.files.search_sorted(pl.Series([prefix, prefix[:-1] + "0"]))
        return self.files[start:end]


def _is_the_files_fault(error: Exception) -> bool:
    """And not the store's. S3 answers EINVAL when asked for the first bytes of an empty file."""
    is_gone = isinstance(error, FileNotFoundError | PermissionError)
    return is_gone or getattr(error, "errno", None) in (errno.EINVAL, errno.ELOOP, errno.ENOTDIR)


@dataclass(frozen=True)
class Finding:
    records: pl.DataFrame  # `path`, any other fields of the record, and any labels
    unmatched: list[str] = field(default_factory=list)
    bookkeeping: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)


def describe_guesses(records: pl.DataFrame) -> list[str]:
    """A line for each record whose `is_guess` is set. `origin` says where the record stands."""
    has_licence = pl.col("license").is_not_null() if "license" in records.columns else pl.lit(False)
    remark = pl.when(has_licence).then(pl.lit(", without its licence")).otherwise(pl.lit(""))
    lines = records.filter("is_guess").select(pl.format("{} taken for {}{}", "origin", "path", remark))
    return lines.to_series().to_list()


def without_guessed_licences(records: pl.DataFrame) -> pl.DataFrame:
    """A licence comes only from a record that names the very file, or a score could be given away."""
    licence = pl.selectors.by_name("license", require_all=False)
    return records.with_columns(pl.when(~pl.col("is_guess")).then(licence)).drop("is_guess")


def folder_prefix(path: str) -> str:
    return path[: path.rfind("/") + 1]
