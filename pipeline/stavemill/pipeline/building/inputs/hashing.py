"""The first task of a build: hash files, so that every later stage can know a score by its content."""

import hashlib
import os
from functools import lru_cache
from typing import NamedTuple

from stavemill import formats
from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.formats.limits import MAX_FILE_BYTES
from stavemill.formats.reading import format_suffix
from stavemill.pipeline.building.workers.watch import OUT_OF_MEMORY, Watch


class Place(NamedTuple):
    """Where a file's bytes are. `root` and `file` are bytes, as names on a disk need not be valid text."""

    root: bytes
    file: bytes
    start: int = 0
    limit: int = MAX_FILE_BYTES + 1

    def read(self) -> bytes:
        return Folder(os.fsdecode(self.root)).read(os.fsdecode(self.file), self.start, self.limit)


class Hashed(NamedTuple):
    file_index: int
    tune: int | None
    """From 1, in an ABC file that has several."""
    sha256: str | None
    reason: str | None = None
    detail: str | None = None


@lru_cache(maxsize=16)
def tunes_of(data: bytes) -> list[bytes]:
    return formats.split_tunes(data)


def check_visible(root: str) -> None:
    if not Folder(root).exists(""):
        raise StavemillError(
            f"A worker cannot see {root}. On a cluster, the sources and --out must be URLs, "
            "or folders that every machine has at the same path."
        )


def hash_files(files: list[tuple[int, str, Place]], watch: Watch) -> list[Hashed]:
    """A row for each score in the files, which are given as (index, path, place)."""
    for root in {place.root for _, _, place in files}:
        check_visible(os.fsdecode(root))
    return [row for file in files for row in _hash_file(*file, watch)]


def _hash_file(index: int, path: str, place: Place, watch: Watch) -> list[Hashed]:
    if index in watch.failures:
        return [Hashed(index, None, None, *watch.failures[index])]
    try:
        data = place.read()
    except OSError as error:
        # A store that is down is no fault of the file, and must not shrink the dataset.
        if b"://" in place.root and not isinstance(error, FileNotFoundError):
            raise
        return [Hashed(index, None, None, "unreadable_file", f"it cannot be opened: {error.strerror}.")]
    if len(data) > MAX_FILE_BYTES:
        return [Hashed(index, None, None, "too_large", f"it is over the limit of {MAX_FILE_BYTES:,} bytes.")]
    tunes = []
    try:
        with watch.over(index):
            if format_suffix(data, path) == ".abc":
                tunes = formats.split_tunes(data)
    except MemoryError:
        return [Hashed(index, None, None, *OUT_OF_MEMORY)]
    except Exception:  # Converting the whole file will give the reason.
        tunes = []
    if len(tunes) < 2:
        return [Hashed(index, None, hashlib.sha256(data).hexdigest())]
    return [Hashed(index, number, hashlib.sha256(tune).hexdigest()) for number, tune in enumerate(tunes, 1)]
