"""Turning a built dataset into a folder that can be shared."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.locks import hold_lock
from stavemill.dataset import layout
from stavemill.dataset.manifest import SCHEMA_FILE, manifest_schema
from stavemill.dataset.opening import Dataset, open_dataset
from stavemill.pipeline.exploring.statistics import songs_frame, tally_licences
from stavemill.pipeline.publishing.card import CARD, dataset_card
from stavemill.pipeline.publishing.croissant import CROISSANT, croissant
from stavemill.pipeline.publishing.release import Release, describe_file, install, json_bytes
from stavemill.pipeline.publishing.song_files import write_songs
from stavemill.pipeline.verifying.checks import verify

_STAGING = ".stavemill-publishing"


def publish(
    data: str | os.PathLike[str] = "dataset",
    subset: str | None = None,
    *,
    out: str | os.PathLike[str] = "manifests",
    include_data: bool = True,
    allow_licenses: Collection[str] = (),
    name: str = "stavemill-dataset",
    url: str | None = None,
    creator: str | None = None,
) -> Release:
    """Write the manifests, split lists, card and Croissant file of every built subset, or of one.

    Songs are included if their licence is open or among `allow_licenses`.
    An earlier release in `out` is replaced.
    """
    if not Folder(out).is_local:
        raise StavemillError(f"Cannot publish to {out}. Publish to a folder on this machine, then upload it.")
    folder = open_dataset(data, subset).folder
    datasets = [open_dataset(data, each) for each in ([subset] if subset else layout.built_subsets(folder))]
    if problems := verify(data, subset, quick=True).problems:
        raise StavemillError(
            f"{folder} is not fit to publish: {problems[0]} Run `pipeline verify` for the rest."
        )

    target = Path(Folder(out).root)
    with _staging(target) as staged:
        release = Release(
            name,
            url,
            creator,
            {each.subset: each.manifest for each in datasets},
            {each.subset: write_songs(each, staged, allow_licenses) for each in datasets if include_data},
            dict(tally_licences(songs_frame(datasets[0], ["license"])).rows()),
        )
        stage = Folder(staged)
        for dataset in datasets:
            _write_lists(dataset, stage)
        stage.write(SCHEMA_FILE, json_bytes(manifest_schema()))
        files = [describe_file(stage, each) for each in stage.stamps()]
        stage.write(CROISSANT, json_bytes(croissant(release, files)))
        stage.write(CARD, dataset_card(release).encode())
        install(staged, target, [*files, describe_file(stage, CROISSANT), describe_file(stage, CARD)])
    return release


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """An empty folder inside `target`, for one run at a time. Nothing of it is left to be uploaded."""
    staged, lock = target / _STAGING, target / f"{_STAGING}.lock"
    with hold_lock(lock, f"Another `pipeline publish` is writing to {target}. Wait until it ends."):
        # A run that was killed may have staged songs that this one withholds.
        shutil.rmtree(staged, ignore_errors=True)
        try:
            yield staged
        finally:
            shutil.rmtree(staged, ignore_errors=True)
            with suppress(PermissionError):  # Windows removes the file itself, on release.
                lock.unlink()


def _write_lists(dataset: Dataset, stage: Folder) -> None:
    """The manifest and its split list go byte for byte, since runs and rebuilds know them by their hashes."""
    stage.write(f"{dataset.subset}.json", dataset.folder.read(layout.manifest_path(dataset.subset)))
    listed = dataset.manifest["songs"]
    stage.write(listed["path"], layout.read_listed(dataset.folder, listed))
    songs = songs_frame(dataset, ["id", "split"])
    for split in layout.SPLITS:
        ids = songs.filter(pl.col("split") == split)["id"]
        stage.write(f"splits/{dataset.subset}-{split}.txt", "".join(f"{each}\n" for each in ids).encode())
