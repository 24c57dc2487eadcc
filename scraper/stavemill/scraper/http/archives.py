"""Streams a .tar.gz archive. A member's name is only ever compared, never used as a path."""

import gzip
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stavemill.common import StavemillError
from stavemill.scraper.collection.store import MAX_SCORE_BYTES
from stavemill.scraper.http.progress import byte_progress

Member = tuple[str, Callable[[], bytes]]  # its name, and a function that reads it
REFUSED = "a link, too large, or pointing outside the archive"
_BLOCK_BYTES = 2**20


class DamagedArchiveError(StavemillError):
    """An archive that is cut short or fails its CRC."""


@contextmanager
def open_members(path: Path, refused: list[str]) -> Iterator[Iterator[Member]]:
    """The archive's files, in order. Links, huge files and names that point outside go to `refused`.

    Leaving the block reads on to gzip's CRC, so trust what was read only after that.
    """
    try:
        with (
            byte_progress() as progress,
            progress.open(path, "rb", description=f"Reading {path.name}") as compressed,
            gzip.open(compressed) as stream,
            tarfile.open(fileobj=stream, mode="r:") as archive,
        ):
            yield _members(archive, stream, refused)
            while stream.read(_BLOCK_BYTES):
                pass
    except (EOFError, tarfile.TarError, gzip.BadGzipFile, zlib.error) as error:
        raise DamagedArchiveError(f"{path} is damaged or incomplete ({error}). Download it again.") from error


def _members(archive: tarfile.TarFile, stream: gzip.GzipFile, refused: list[str]) -> Iterator[Member]:
    def read() -> bytes:
        assert member is not None
        stream.seek(member.offset_data)
        return stream.read(member.size)

    while member := archive.next():
        archive.members.clear()  # type: ignore[attr-defined]  # or tarfile remembers every header
        if member.isdir():
            continue
        outside = member.name.startswith("/") or ".." in member.name.split("/")
        if outside or not member.isfile() or member.issparse() or member.size > MAX_SCORE_BYTES:
            refused.append(member.name)
        else:
            yield member.name.removeprefix("./"), read
