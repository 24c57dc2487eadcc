"""A published folder: what describes it, and the record of the files that `publish` wrote there."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stavemill.common.folder import Folder
from stavemill.common.outputs import Outputs
from stavemill.dataset import layout
from stavemill.dataset.columns import Column
from stavemill.dataset.layout import RELEASE
from stavemill.dataset.release import FileEntry, recorded_files
from stavemill.pipeline.publishing.credits import Credit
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
    own_columns: dict[str, Column]
    """Those that were named."""
    credits: list[Credit]
    leaks: list[str]
    """A sentence for each group of songs that `verify` finds in two splits."""
    n_namesakes: int
    """The held-out songs that have the composer and title of a training song."""

    @property
    def widest(self) -> str:
        return next(iter(self.manifests))

    @property
    def loadable(self) -> dict[str, SubsetData]:
        return {subset: data for subset, data in self.data.items() if data.files}

    @property
    def stated_licences(self) -> list[str]:
        """Those of the included songs, or of the listed ones if none is included, and those of the credits."""
        included = {licence for data in self.data.values() for licence in data.included}
        return sorted({*(included or self.licences), *(credit.licence for credit in self.credits)})

    @property
    def summary(self) -> str:
        counts = self.manifests[self.widest]["counts"]
        given = f"The split or the work of {counts.get('given', 0):,} songs is the publisher's own. "
        leaks = f"Known leaks between the splits: {len(self.leaks):,}."
        whole = "All versions of a work that were found lie in one split, the same in every subset."
        splits = (given if counts.get("given") else "") + (leaks if self.leaks else whole)
        return f"Symbolic music built with stavemill: {counts['songs']:,} songs in {counts['works']:,} works. {splits}"


def json_bytes(document: Any) -> bytes:
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def describe_file(folder: Folder, name: str) -> FileEntry:
    return {"path": name, "sha256": folder.sha256(name), "bytes": folder.size(name)}


def install(staged: Path, out: Path, files: list[FileEntry], overwrite: bool) -> None:
    """Move staged files into `out` in place of the last release. Other files there are left alone."""
    earlier = {entry["path"]: entry["sha256"] for entry in recorded_files(Folder(out))}
    outputs = Outputs(out, overwrite, earlier)
    outputs.check(*sorted({*earlier, *(entry["path"] for entry in files)}))
    # At each step the record covers all of ours that is there, so a rerun can finish after a crash.
    for name in earlier:
        (out / name).unlink(missing_ok=True)
    Folder(out).write(RELEASE, layout.versioned_json({"files": files}))
    for entry in files:
        outputs.move_in(staged / entry["path"], entry["path"])
