"""A published folder: what describes it, and the record of the files that `publish` wrote there."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import layout
from stavemill.dataset.layout import RELEASE
from stavemill.dataset.release import FileEntry, recorded_files
from stavemill.pipeline.publishing.song_files import SubsetData


@dataclass(frozen=True)
class Release:
    name: str
    url: str | None
    creator: str | None
    manifests: dict[str, dict[str, Any]]
    """By subset, widest first."""
    data: dict[str, SubsetData]
    """By subset. Empty if no data was asked for."""
    licences: dict[str, int]
    """The songs of the widest subset by licence, whether or not they are included."""

    @property
    def widest(self) -> str:
        return next(iter(self.manifests))

    @property
    def loadable(self) -> dict[str, SubsetData]:
        return {subset: data for subset, data in self.data.items() if data.files}

    @property
    def stated_licences(self) -> list[str]:
        """Those of the included songs, or of the listed ones if none is included."""
        included = {licence for data in self.data.values() for licence in data.included}
        return sorted(included or self.licences)

    @property
    def summary(self) -> str:
        counts = self.manifests[self.widest]["counts"]
        return (
            f"Symbolic music built with stavemill: {counts['songs']:,} songs in {counts['works']:,} works. "
            "All versions of a work lie in one split, the same in every subset."
        )


def json_bytes(document: Any) -> bytes:
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def describe_file(folder: Folder, name: str) -> FileEntry:
    return {"path": name, "sha256": folder.sha256(name), "bytes": folder.size(name)}


def install(staged: Path, out: Path, files: list[FileEntry]) -> None:
    """Move staged files into `out` in place of the last release. Other files there are left alone."""
    folder = Folder(out)
    earlier = recorded_files(folder)
    known = earlier + files
    present = [
        describe_file(folder, name) for name in {entry["path"] for entry in known} if folder.exists(name)
    ]
    if foreign := sorted(entry["path"] for entry in present if entry not in known):
        raise StavemillError(
            f"{out / foreign[0]} was not written by `pipeline publish`, or has been changed since. "
            "Move it away, or choose another --out."
        )
    # Both releases are on record while the files move, so a rerun can finish after a crash.
    _record(folder, known)
    for name in {entry["path"] for entry in earlier} - {entry["path"] for entry in files}:
        folder.remove(name)
    for entry in files:
        (out / entry["path"]).parent.mkdir(parents=True, exist_ok=True)
        (staged / entry["path"]).replace(out / entry["path"])
    _record(folder, files)


def _record(folder: Folder, files: list[FileEntry]) -> None:
    folder.write(RELEASE, layout.versioned_json({"files": files}))
