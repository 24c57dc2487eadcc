"""The names of a dataset's files, and the checks on reading them. docs/tables.md draws the folder."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from stavemill.common import StavemillError
from stavemill.common.folder import Folder

FORMAT_VERSION = 1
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

_FILE = {"path": str, "sha256": str}
# What reading a manifest relies on. A list stands for any number of its one item.
_MANIFEST_SHAPE = {
    "subset": str,
    "settings": {"encoding": str, "seed": int, "where": str | None, "keep": [str]},
    "counts": {"songs": int},
    "songs": _FILE,
    "fingerprints": _FILE,
    "shards": [_FILE | {"content_sha256": str}],
    "software": dict,
    "vocabulary": [str],
}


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
    return json.dumps({"format_version": FORMAT_VERSION, **document}, indent=1).encode() + b"\n"


def parse_versioned(data: bytes, name: str, kind: str) -> dict[str, Any]:
    """One of the dataset's JSON files, unless it is something else or comes from a newer stavemill."""
    try:
        document = json.loads(data)
        is_newer = document["format_version"] > FORMAT_VERSION
    except (ValueError, TypeError, KeyError) as error:
        raise StavemillError(
            f"{name} is not a stavemill {kind}, or it is damaged. Check the path."
        ) from error
    if is_newer:
        raise StavemillError(
            f"{name} has format version {document['format_version']}, and this stavemill reads up to "
            f"version {FORMAT_VERSION}. Upgrade stavemill."
        )
    return document


def parse_manifest(data: bytes, name: str) -> dict[str, Any]:
    manifest = parse_versioned(data, name, "manifest")
    if wrong := [field for field, shape in _MANIFEST_SHAPE.items() if not _fits(manifest.get(field), shape)]:
        raise StavemillError(
            f"{name} is not a whole manifest: its {wrong[0]!r} is missing or wrong. Check the path, "
            "or get the file again."
        )
    return manifest


def _fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(
            key in value and _fits(value[key], shape[key]) for key in shape
        )
    if isinstance(shape, list):
        return isinstance(value, list) and all(_fits(item, shape[0]) for item in value)
    return isinstance(value, shape)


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
