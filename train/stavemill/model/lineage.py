"""The datasets that a run and its bases trained on, so that held-out songs stay held out and copies can be traced."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePath

from stavemill.common.folder import Folder


@dataclass(frozen=True)
class TrainingData:
    """The songs that one run of a lineage trained on."""

    run: str
    data: str
    """The dataset, as it was typed."""
    location: str
    """Its absolute path or its URL."""
    subset: str
    manifest_sha256: str
    """Empty for the bases of a version 1 run that can no longer be traced."""
    n_songs: int
    weights: str = ""
    """For a base, the `weights_id` of the weights that the next run began with. Empty before format version 3."""

    @property
    def is_published(self) -> bool:
        """Publishing keeps a dataset's hash, and takes out its name and place."""
        return bool(self.manifest_sha256) and not self.data

    def seen_from(self, run_folder: Folder) -> TrainingData:
        """With `location` relative to the run, for storing: that hides the user's home, and survives a move."""
        location = self.location
        if location and Folder(location).is_local:
            with suppress(ValueError):  # On Windows, it may be on another drive.
                relative = os.path.relpath(os.path.realpath(location), os.path.realpath(run_folder.root))
                location = PurePath(relative).as_posix()
        return replace(self, location=location)

    def found_from(self, run_folder: Folder) -> TrainingData:
        """The reverse of `seen_from`. A run that has moved away from its data falls back on what was typed."""
        if not (self.location and Folder(self.location).is_local):
            return self
        beside = os.path.normpath(os.path.join(os.path.realpath(run_folder.root), self.location))
        return replace(self, location=beside if os.path.isdir(beside) else Folder(self.data).root)
