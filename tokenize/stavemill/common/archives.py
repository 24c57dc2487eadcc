"""Reading the files of a tar archive from end to end. No name in one is ever used as a path."""

import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

from stavemill.common.errors import StavemillError

_BLOCK_BYTES = 2**20


class DamagedArchiveError(StavemillError):
    """An archive that is cut short or fails its checksum."""

    @classmethod
    def of(cls, name: str, error: Exception) -> "DamagedArchiveError":
        cause = str(error).partition(":")[0]
        return cls(f"{name} cannot be unpacked: {cause}. If it is damaged or incomplete, get it again.")


class ArchivedFile(NamedTuple):
    name: str
    n_bytes: int = 0
    read: Callable[[], bytes] | None = None
    """None for a link or a device."""
    link: str | None = None
    """The name in the archive that a link leads to."""


@contextmanager
def open_tar(file: IO[bytes], name: str) -> Iterator[Iterator[ArchivedFile]]:
    """The files of a tar, compressed or not, in order. Read each before taking the next.

    Leaving the block reads on to the checksum at the end, so trust what was read only after that.
    """
    try:
        with tarfile.open(fileobj=file, mode="r:*") as archive:
            yield _files(archive)
            while archive.fileobj.read(_BLOCK_BYTES):
                pass
    except (tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError) as error:
        # gzip and bz2 report damage as an OSError with no number. One with a number is the disk's.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise DamagedArchiveError.of(name, error) from error


def _files(archive: Any) -> Iterator[ArchivedFile]:
    def read(entry: tarfile.TarInfo) -> bytes:
        return archive.extractfile(entry).read()

    while entry := archive.next():
        archive.members.clear()  # Or tarfile remembers every header.
        if entry.isfile():
            yield ArchivedFile(entry.name, entry.size, partial(read, entry))
        elif entry.issym():
            yield ArchivedFile(entry.name, link=posixpath.join(posixpath.dirname(entry.name), entry.linkname))
        elif not entry.isdir():
            yield ArchivedFile(entry.name, link=entry.linkname or None)
    # tarfile takes a missing or damaged header for the end, where two blocks of zeros belong.
    if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("it stops before its end mark")
