"""Random access to an archive's files. A compressed tar has none, so its files are copied once, end to end,
into one pack in the build's state. Nothing is ever written under an archived file's own name."""

import hashlib
import io
import json
import lzma
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import fsspec

from stavemill.common.archives import ArchivedFile, DamagedArchiveError, open_tar
from stavemill.common.folder import Folder
from stavemill.dataset.layout import NAME_HASH_DIGITS
from stavemill.formats.finding import is_clutter
from stavemill.formats.limits import MAX_FILE_BYTES
from stavemill.pipeline.building.inputs.sources import Source
from stavemill.pipeline.building.versions import code_versions

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


class PackedFile(NamedTuple):
    start: int = 0
    n_bytes: int = 0
    reason: str | None = None
    """Why it could not be copied."""
    detail: str | None = None


class _UnreadableError(Exception):
    """One file of a zip, whose other files may be sound."""


def pack_name(source: Source) -> str:
    """Less its suffix: .pack holds the bytes, and .json where each file is."""
    key = hashlib.sha256(ascii((source.folder.root, source.stamps, code_versions().reading)).encode())
    return f"build-state/archive-{key.hexdigest()[:NAME_HASH_DIGITS]}"


def unpack(source: Source, out: Folder) -> dict[str, PackedFile]:
    """The archive's files by name, below the folders that hold all of them."""
    name = pack_name(source)
    if out.exists(f"{name}.json") and out.exists(f"{name}.pack"):
        return {path: PackedFile(*where) for path, where in json.loads(out.read(f"{name}.json")).items()}
    packed, links = {}, {}
    with out.writing(f"{name}.pack") as pack, _open_archive(source) as files:
        for file in files:
            if not is_clutter(path := _plain_path(file.name)):
                packed[path] = _copy(file, pack)
                if file.link:
                    links[path] = _plain_path(file.link)
    for path, target in links.items():
        passed = {path}
        while target in links and target not in passed:
            passed.add(target)
            target = links[target]
        packed[path] = packed.get(target, packed[path])
    top = posixpath.commonpath([posixpath.dirname(path) for path in packed]) if packed else ""
    packed = {path[len(top) :].lstrip("/"): packed[path] for path in sorted(packed)}
    out.write(f"{name}.json", json.dumps(packed).encode())
    return packed


def _plain_path(stored_name: str) -> str:
    return posixpath.normpath("/" + stored_name.replace("\\", "/")).lstrip("/")


def _copy(file: ArchivedFile, pack: BinaryIO) -> PackedFile:
    limit = MAX_FILE_BYTES * (8 if file.name.lower().endswith(_TABLE_SUFFIXES) else 1)
    if file.read is None:
        return PackedFile(reason="unreadable_file", detail="it links to no file in the archive.")
    if file.n_bytes > limit:
        return PackedFile(reason="too_large", detail=f"the file is over the limit of {limit:,} bytes.")
    try:
        data = file.read()
    except _UnreadableError as error:
        return PackedFile(reason="unreadable_file", detail=f"the archive cannot give it: {error}")
    start = pack.tell()
    pack.write(data)
    return PackedFile(start, len(data))


@contextmanager
def _open_archive(source: Source) -> Iterator[Iterator[ArchivedFile]]:
    (name,) = source.stamps
    with source.folder.open(name) as archive:
        if name.lower().endswith(".zip"):
            yield _zip_files(archive, source.location)
        else:
            with open_tar(archive, source.location) as files:
                yield files


def _zip_files(file: BinaryIO, location: str) -> Iterator[ArchivedFile]:
    def read(entry: zipfile.ZipInfo) -> bytes:
        try:
            return archive.read(entry)
        # zipfile raises RuntimeError for a password and for an unknown method.
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
            raise _UnreadableError(error) from error

    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile as error:
        raise DamagedArchiveError.of(location, error) from error
    for entry in archive.infolist():
        if not entry.is_dir():
            yield ArchivedFile(entry.filename, entry.file_size, partial(read, entry))


class PackFileSystem(fsspec.AbstractFileSystem):
    """A pack's files under the root "archive", for the reader of metadata."""

    cachable = False
    ROOT = "archive"

    def __init__(self, out: Folder, source: Source, packed: dict[str, PackedFile]) -> None:
        super().__init__()
        self._out, self._pack, self._packed = out, f"{pack_name(source)}.pack", packed

    def _find(self, path: str) -> PackedFile:
        try:
            return self._packed[path.removeprefix(f"{self.ROOT}/")]
        except KeyError:
            raise FileNotFoundError(path) from None

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        return {"name": path, "size": self._find(path).n_bytes, "type": "file"}

    def _open(self, path: str, mode: str = "rb", **options: Any) -> BinaryIO:
        file = self._find(path)
        return io.BytesIO(self._out.read(self._pack, file.start, file.n_bytes))
