"""The names of a release's files, and the record of them that `pipeline publish` keeps."""

import hashlib
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import layout

FileEntry = dict[str, Any]
"""A file's path, sha256 and bytes, as in a manifest."""


def released_manifest(subset: str) -> str:
    return f"{subset}.json"


def data_folder(subset: str) -> str:
    return f"data/{subset}"


def write_table(folder: Folder, prefix: str, table: pa.Table) -> FileEntry:
    """Write `prefix`-HASH.parquet."""
    sink = pa.BufferOutputStream()
    pq.write_table(table.combine_chunks(), sink, row_group_size=1 << 15, compression="zstd")
    data = sink.getvalue().to_pybytes()
    sha256 = hashlib.sha256(data).hexdigest()
    path = f"{prefix}-{sha256[: layout.NAME_HASH_DIGITS]}.parquet"
    folder.write(path, data)
    return {"path": path, "sha256": sha256, "bytes": len(data)}


def read_published(release: Folder, entry: FileEntry) -> bytes:
    try:
        return layout.read_listed(release, entry)
    except StavemillError as error:
        if error.__cause__:  # The release could not be reached.
            raise
        raise StavemillError(
            f"{release.location(entry['path'])} is missing or damaged. Get the release again."
        ) from None


def recorded_files(folder: Folder) -> list[FileEntry]:
    if not folder.exists(layout.RELEASE):
        return []
    location = folder.location(layout.RELEASE)
    files = layout.parse_versioned(folder.read(layout.RELEASE), location, "release").get("files")
    if not isinstance(files, list) or not all(map(_is_file_entry, files)):
        raise StavemillError(f"{location} is damaged. Copy it again, or publish to a new folder.")
    return files


def _is_file_entry(entry: Any) -> bool:
    kinds = {name: type(value) for name, value in entry.items()} if isinstance(entry, dict) else None
    if kinds != {"path": str, "sha256": str, "bytes": int}:
        return False
    path = PurePosixPath(entry["path"])
    return not path.is_absolute() and ".." not in path.parts
