"""The record of the files that `pipeline publish` wrote in a folder."""

from pathlib import PurePosixPath
from typing import Any

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import layout

FileEntry = dict[str, Any]
"""A file's path, sha256 and bytes, as in a manifest."""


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
