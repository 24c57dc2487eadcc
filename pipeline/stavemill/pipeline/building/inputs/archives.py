"""Random access to an archive's files. A compressed tar has none, so its members are copied once, end to
end, into one pack file in the build's state. Nothing is ever written under a member's own name."""

import hashlib
import io
import json
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, BinaryIO, NamedTuple

import fsspec

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset.layout import NAME_HASH_DIGITS
from stavemill.formats.limits import MAX_FILE_BYTES
from stavemill.pipeline.building.inputs.sources import Source, is_clutter

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


class PackedFile(NamedTuple):
    start: int = 0
    n_bytes: int = 0
    reason: str | None = None
    """Why it could not be copied."""
    detail: str | None = None


def pack_name(source: Source) -> str:
    """Less its suffix: .pack holds the bytes and .json the members."""
    key = hashlib.sha256(ascii((source.folder.root, source.stamps)).encode()).hexdigest()
    return f"build-state/archive-{key[:NAME_HASH_DIGITS]}"


def unpack(source: Source, out: Folder) -> dict[str, PackedFile]:
    """The archive's files by name, below the folders that hold all of them."""
    name = pack_name(source)
    if out.exists(f"{name}.json") and out.exists(f"{name}.pack"):
        return {file: PackedFile(*member) for file, member in json.loads(out.read(f"{name}.json")).items()}
    members, n_bytes = {}, 0
    with out.writing(f"{name}.pack") as pack:
        for file, data in _archived_files(source):
            if isinstance(data, PackedFile):
                members[file] = data
            else:
                members[file] = PackedFile(n_bytes, len(data))
                n_bytes += len(data)
                pack.write(data)
    top = posixpath.commonpath([posixpath.dirname(file) for file in members]) if members else ""
    members = {file[len(top) :].lstrip("/"): members[file] for file in sorted(members)}
    out.write(f"{name}.json", json.dumps(members).encode())
    return members


def _archived_files(source: Source) -> Iterator[tuple[str, bytes | PackedFile]]:
    (archive_name,) = source.stamps
    read = _zip_files if archive_name.lower().endswith(".zip") else _tar_files
    try:
        with source.folder.open(archive_name) as archive:
            for stored_name, data in read(archive):
                name = posixpath.normpath("/" + stored_name.replace("\\", "/")).lstrip("/")
                if not is_clutter(name):
                    yield name, data
    except (*_DAMAGE, OSError) as error:
        raise StavemillError(
            f"{source.folder.location(archive_name)} cannot be unpacked: {str(error).partition(':')[0]}. "
            "If it is damaged or cut short, get it again."
        ) from error


def _bounded(name: str, n_bytes: int, member: IO[bytes]) -> bytes | PackedFile:
    limit = MAX_FILE_BYTES * (8 if name.lower().endswith(_TABLE_SUFFIXES) else 1)
    if n_bytes > limit:
        return PackedFile(reason="too_large", detail=f"the file is over the limit of {limit:,} bytes.")
    return member.read()


def _zip_files(file: BinaryIO) -> Iterator[tuple[str, bytes | PackedFile]]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            if info.is_dir():
                continue
            try:
                with archive.open(info) as member:
                    data = _bounded(info.filename, info.file_size, member)
            # zipfile raises RuntimeError for a password and for an unknown method.
            except (*_DAMAGE, RuntimeError) as error:
                data = PackedFile(reason="unreadable_file", detail=f"the archive cannot give it: {error}")
            yield info.filename, data


def _tar_files(file: BinaryIO) -> Iterator[tuple[str, bytes | PackedFile]]:
    with tarfile.open(fileobj=file, mode="r:*") as archive:
        for info in archive:
            if info.isdir():
                continue
            try:
                member = archive.extractfile(info)  # This follows links within the archive.
            except (KeyError, RecursionError):
                member = None
            if member is None:
                yield (
                    info.name,
                    PackedFile(reason="unreadable_file", detail="it links to no file in the archive."),
                )
            else:
                yield info.name, _bounded(info.name, info.size, member)
        # tarfile takes a missing or damaged header for the end.
        stream: Any = archive.fileobj
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it stops before its end mark")


class PackFileSystem(fsspec.AbstractFileSystem):
    """A pack's members under the root "archive", for the reader of metadata."""

    cachable = False
    ROOT = "archive"

    def __init__(self, out: Folder, source: Source, members: dict[str, PackedFile]) -> None:
        super().__init__()
        self._out, self._pack, self._members = out, f"{pack_name(source)}.pack", members

    def _member(self, path: str) -> PackedFile:
        try:
            return self._members[path.removeprefix(f"{self.ROOT}/")]
        except KeyError:
            raise FileNotFoundError(path) from None

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        return {"name": path, "size": self._member(path).n_bytes, "type": "file"}

    def _open(self, path: str, mode: str = "rb", **options: Any) -> BinaryIO:
        member = self._member(path)
        return io.BytesIO(self._out.read(self._pack, member.start, member.n_bytes))
