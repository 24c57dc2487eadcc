"""The names of a dataset's files, and the checks on reading them. docs/tables.md draws the folder."""

import hashlib
from collections.abc import Mapping
from typing import Any

from stavemill.common import StavemillError, format_versions
from stavemill.common.folder import Folder

FORMAT_VERSION = 3
SUBSETS = ("full", "metadata", "genre")
"""Each one holds those after it."""
SPLITS = ("train", "valid", "test")

MARKER = "dataset.json"
CATALOG = "catalog.parquet"
PLACEMENTS = "placements.parquet"
RELEASE = "release.json"
"""What marks a published folder, as `MARKER` does a dataset's."""
ARROW_COPIES = "cache"
NAME_HASH_DIGITS = 24
"""A shard or table is named by this much of its own SHA-256, so that writing one never replaces another."""


def manifest_path(subset: str) -> str:
    return f"manifests/{subset}.json"


def check_split(split: str) -> None:
    if split not in SPLITS:
        raise StavemillError(f"There is no split {split!r}. Choose from: {', '.join(SPLITS)}.")


def is_whole(folder: Folder, name: str) -> bool:
    """Whether a file still has the hash in its name."""
    return name.endswith(f"-{folder.sha256(name)[:NAME_HASH_DIGITS]}.parquet")


def built_subsets(folder: Folder) -> list[str]:
    """The subsets that have a manifest, widest first."""
    return [subset for subset in SUBSETS if folder.exists(manifest_path(subset))]


def versioned_json(document: Mapping[str, Any]) -> bytes:
    return format_versions.versioned_json(document, FORMAT_VERSION)


def parse_versioned(data: bytes, name: str, kind: str) -> dict[str, Any]:
    return format_versions.parse_versioned(data, FORMAT_VERSION, name, kind)


def read_marker(folder: Folder) -> dict[str, Any]:
    """The folder's dataset.json. Other tools use that name too, and theirs is refused."""
    name = folder.location(MARKER)
    remedy = "If it is another tool's, choose another folder. If not, copy it again."
    marker = format_versions.parse_versioned(
        folder.read(MARKER), FORMAT_VERSION, name, "dataset marker", remedy
    )
    asked_for = marker.get("asked_for")
    names = [marker.get("subset", ""), *asked_for] if isinstance(asked_for, list) else [""]
    if any(each not in (None, *SUBSETS) for each in names) or not isinstance(marker.get("catalog", {}), dict):
        raise StavemillError(f"{name} is not a stavemill dataset marker, or it is damaged. {remedy}")
    return marker


def read_listed(folder: Folder, entry: Mapping[str, Any]) -> bytes:
    """The bytes of a file that a manifest lists, checked against its hash."""
    remedy = "Copy it again, or run `pipeline build` again to replace it."
    try:
        data = folder.read(entry["path"])
    except FileNotFoundError:
        raise StavemillError(f"{folder.location(entry['path'])} is missing. {remedy}") from None
    if hashlib.sha256(data).hexdigest() != entry["sha256"]:
        raise StavemillError(f"{folder.location(entry['path'])} does not match its manifest. {remedy}")
    return data
