"""Random access to an archive's files. A compressed tar has none, so its files are copied once, end to end,
into one pack in the build's state. Nothing is ever written under an archived file's own name."""

import hashlib
import io
import json
import lzma
import posixpath
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import fsspec

from stavemill.common.archives import ArchivedFile, DamagedArchiveError, open_tar
from stavemill.common.folder import Folder
from stavemill.common.text import decode_text
from stavemill.dataset.layout import NAME_HASH_DIGITS
from stavemill.formats.finding import clutter_folder_of
from stavemill.formats.limits import MAX_FILE_BYTES
from stavemill.pipeline.building.inputs.sources import Source
from stavemill.pipeline.building.versions import code_versions

_UTF_8_FLAG = 0x800
_ZIP_ENCODINGS = ("utf-8", "cp437", "cp866", "cp932", "gb18030", "big5", "cp949")
"""Windows writes a zip's names in its DOS code page."""
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


class PackedFile(NamedTuple):
    start: int = 0
    n_bytes: int = 0
    reason: str | None = None
    """Why it could not be copied."""
    detail: str | None = None


class Pack(NamedTuple):
    name: str
    """Less its suffix: .pack holds the bytes, and .json the rest."""
    top: str
    """The folders that hold all the files."""
    files: dict[str, PackedFile]
    """By their paths from `top`."""
    clutter: dict[str, int]
    """The folders that were not copied, and how many files each has."""


class _UnreadableError(Exception):
    """One file of a zip, whose other files may be sound."""


def pack_name(source: Source) -> str:
    key = hashlib.sha256(ascii((source.folder.root, source.stamps, code_versions().reading)).encode())
    return f"build-state/archive-{key.hexdigest()[:NAME_HASH_DIGITS]}"


def unpack(source: Source, out: Folder) -> Pack:
    name = pack_name(source)
    with suppress(FileNotFoundError, ValueError, TypeError):  # It is only a copy, so it is made again.
        sha256, top, files, clutter = json.loads(out.read(f"{name}.json"))
        if out.sha256(f"{name}.pack") == sha256:
            return Pack(name, top, {path: PackedFile(*where) for path, where in files.items()}, clutter)
    packed, links, clutter, digest = {}, {}, Counter[str](), hashlib.sha256()
    with out.writing(f"{name}.pack") as pack, _open_archive(source) as files:
        for file in files:
            if folder := clutter_folder_of(path := _plain_path(file.name)):
                clutter[folder] += 1
                continue
            data = _read(file)
            if isinstance(data, bytes):
                packed[path] = PackedFile(pack.tell(), len(data))
                pack.write(data)
                digest.update(data)
            else:
                packed[path] = data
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
    out.write(f"{name}.json", json.dumps([digest.hexdigest(), top, packed, clutter]).encode())
    return Pack(name, top, packed, clutter)


def _plain_path(stored_name: str) -> str:
    return posixpath.normpath("/" + stored_name.replace("\\", "/")).lstrip("/")


def _read(file: ArchivedFile) -> bytes | PackedFile:
    """The file's bytes, or why there are none."""
    limit = MAX_FILE_BYTES * (8 if file.name.lower().endswith(_TABLE_SUFFIXES) else 1)
    if file.read is None:
        return PackedFile(reason="unreadable_file", detail="it links to no file in the archive.")
    if file.n_bytes > limit:
        return PackedFile(reason="too_large", detail=f"the file is over the limit of {limit:,} bytes.")
    try:
        return file.read()
    except _UnreadableError as error:
        return PackedFile(reason="unreadable_file", detail=f"the archive cannot give it: {error}")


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
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    # zipfile reads a name as code page 437 unless it is flagged as UTF-8, but many tools leave the flag out.
    unflagged = [
        each.filename for each in entries if not each.flag_bits & _UTF_8_FLAG and not each.filename.isascii()
    ]
    decoded = decode_text("\n".join(unflagged).encode("cp437"), among=_ZIP_ENCODINGS).split("\n")
    names = dict(zip(unflagged, decoded, strict=True)) if len(decoded) == len(unflagged) else {}
    for entry in entries:
        yield ArchivedFile(names.get(entry.filename, entry.filename), entry.file_size, partial(read, entry))


class PackFileSystem(fsspec.AbstractFileSystem):
    """A pack's files under the root "archive", for the reader of metadata."""

    cachable = False
    ROOT = "archive"

    def __init__(self, out: Folder, pack: Pack) -> None:
        super().__init__()
        self._out, self._pack, self._packed = out, f"{pack.name}.pack", pack.files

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
