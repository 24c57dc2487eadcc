"""The output folder as a build sees it: claiming it, knowing which files are whole, and tidying up."""

import hashlib
import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from stavemill.common import StavemillError
from stavemill.common.files import PARTIAL_NAME
from stavemill.common.folder import Folder
from stavemill.dataset import layout

LAST_BUILD = "build-state/last-build.json"
HASHES = "build-state/hashes.parquet"
CONVERSIONS = "build-state/conversions.parquet"
RECEIPTS = "build-state/receipts"

_FIXED_NAMES = (layout.CATALOG, layout.PLACEMENTS, *map(layout.manifest_path, layout.SUBSETS))
_DATA_FOLDERS = ("shards", "muspy", "subsets")
_HASH = f"[0-9a-f]{{{layout.NAME_HASH_DIGITS}}}"
# All that a build may ever delete. Partial files in cache/ are left, as a trainer may be writing them.
_DISPOSABLE = re.compile(
    rf"(shards/tokens|muspy/scores|subsets/({'|'.join(layout.SUBSETS)}|fingerprints))-{_HASH}\.parquet"
    rf"|{layout.ARROW_COPIES}/[0-9a-f]{{64}}\.arrow"
    rf"|build-state/archive-{_HASH}\.(pack|json)"
    rf"|{RECEIPTS}/\d+-\d+\.parquet"
    rf"|(({'|'.join(_DATA_FOLDERS)}|manifests|build-state|{RECEIPTS})/)?{PARTIAL_NAME}"
)


def read_marker(out: Folder) -> dict[str, Any] | None:
    """The folder's dataset.json, or None if the folder is free. Refuses one where a build would do harm."""
    if out.kind() == "file":
        raise StavemillError(f"{out} is a file. --out names a folder.")
    if out.exists(layout.MARKER):
        return layout.read_marker(out)
    if taken := next(filter(out.exists, _FIXED_NAMES), None):
        raise StavemillError(
            f"{out} has no {layout.MARKER}, so it is not a dataset folder, but it holds a {taken} "
            "that the build would overwrite. Choose another --out."
        )
    return None


def claim(out: Folder) -> dict[str, Any]:
    """Mark the folder as a dataset's, if it is not yet. Returns the marker."""
    if (marker := read_marker(out)) is None:
        marker = {"subset": None, "asked_for": []}
        out.write(layout.MARKER, layout.versioned_json(marker))
    return marker


def output_stamps(out: Folder) -> dict[str, str]:
    """The stamp of each file that makes up the dataset."""
    stamps = {name: out.stamp(name) for name in (layout.MARKER, *_FIXED_NAMES) if out.exists(name)}
    for folder in _DATA_FOLDERS:
        stamps |= {name: stamp for name, stamp in out.stamps(folder).items() if _DISPOSABLE.fullmatch(name)}
    return stamps


def read_last_build(out: Folder) -> dict[str, Any]:
    """The `request`, `outputs` and `summary` of the last build that finished. It is only a cache."""
    try:
        last = json.loads(out.read(LAST_BUILD))
        return last["build"] if last["sha256"] == _sha256(last["build"]) else {}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}


def write_last_build(out: Folder, build: dict[str, Any]) -> None:
    out.write(LAST_BUILD, json.dumps({"build": build, "sha256": _sha256(build)}, indent=1).encode())


def _sha256(document: Any) -> str:
    return hashlib.sha256(json.dumps(document).encode()).hexdigest()


def remove_unused(out: Folder, used: Collection[str]) -> None:
    """Delete what earlier builds wrote and nothing refers to now."""
    for folder in ("", *_DATA_FOLDERS, layout.ARROW_COPIES, "manifests", "build-state"):
        if folder or out.is_local:
            for name in out.stamps(folder, skip=lambda path: not path.endswith(RECEIPTS)):
                if name not in used and _DISPOSABLE.fullmatch(name):
                    # Windows keeps a file that a trainer has mapped. A later build removes it.
                    with suppress(PermissionError):
                        out.remove(name)
