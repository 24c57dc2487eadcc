"""Turning a built dataset into a folder that can be shared."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.locks import hold_lock
from stavemill.dataset import layout
from stavemill.dataset.manifest import SCHEMA_FILE, manifest_schema
from stavemill.dataset.opening import open_dataset
from stavemill.pipeline.exploring.statistics import songs_frame, tally_licences
from stavemill.pipeline.publishing.card import CARD, dataset_card
from stavemill.pipeline.publishing.credits import find_credits
from stavemill.pipeline.publishing.croissant import CROISSANT, croissant
from stavemill.pipeline.publishing.release import Release, describe_file, install, json_bytes
from stavemill.pipeline.publishing.selection import (
    check_same_choice,
    known_leaks,
    named_columns,
    public_work_names,
    write_lists,
)
from stavemill.pipeline.publishing.song_files import write_data
from stavemill.pipeline.verifying.checks import verify
from stavemill.pipeline.verifying.leaks import PLACEMENT, count_namesakes

_STAGING = ".stavemill-publishing"


def publish(
    data: str | os.PathLike[str] = "dataset",
    subset: str | None = None,
    *,
    out: str | os.PathLike[str] = "manifests",
    include_data: bool = True,
    allow_licenses: Collection[str] = (),
    columns: Collection[str] = (),
    name: str = "stavemill-dataset",
    url: str | None = None,
    creator: str | None = None,
    overwrite: bool = False,
) -> Release:
    """Write a folder to share: manifests, split lists, open songs, a dataset card and a Croissant file.

    Args:
        data: The dataset, as a path or an fsspec URL.
        subset: The one subset to publish. By default, all that are built.
        out: A local folder. An earlier release there is replaced.
        include_data: Whether to include the songs' notes and tokens.
        allow_licenses: Licences whose songs are included beside the open ones, or "all".
        columns: The own columns to publish. The others stay private.
        name: The dataset's name, for the card and the Croissant file.
        url: Where the release will be found.
        creator: Who publishes it.
        overwrite: Also replace files that were edited, or that `publish` did not write.
    """
    target = _target(out)
    # A lone string is a collection too, and would be taken letter by letter.
    columns, allow_licenses = (
        [each] if isinstance(each, str) else each for each in (columns, allow_licenses)
    )
    folder = Folder(data)
    if not layout.built_subsets(folder) and folder.exists(layout.RELEASE):
        raise StavemillError(f"{folder} is already a release. Give --data the dataset that it came from.")
    open_dataset(data, subset)  # Raises, with the remedy.
    datasets = [open_dataset(data, each) for each in ([subset] if subset else layout.built_subsets(folder))]
    own_columns = named_columns(datasets, columns)
    if problems := verify(data, subset, quick=True).problems:
        raise StavemillError(
            f"{folder} is not fit to publish: {problems[0]} Run `pipeline verify` for the rest."
        )
    if subset is None:
        check_same_choice(datasets)

    with _staging(target) as staged:
        stage = Folder(staged)
        work_names = public_work_names(datasets)
        manifests = {each.subset: write_lists(each, stage, own_columns, work_names) for each in datasets}
        release = Release(
            name,
            url,
            creator,
            manifests,
            write_data(datasets, manifests, staged, allow_licenses, own_columns, work_names)
            if include_data
            else {},
            dict(tally_licences(songs_frame(datasets[0], ["license"])).rows()),
            own_columns,
            find_credits(datasets),
            known_leaks(datasets, own_columns),
            count_namesakes(songs_frame(datasets[0], PLACEMENT)),
        )
        stage.write(SCHEMA_FILE, json_bytes(manifest_schema()))
        files = [describe_file(stage, each) for each in stage.stamps()]
        stage.write(CROISSANT, json_bytes(croissant(release, files)))
        stage.write(CARD, dataset_card(release).encode())
        install(
            staged, target, [*files, describe_file(stage, CROISSANT), describe_file(stage, CARD)], overwrite
        )
    return release


def _target(out: str | os.PathLike[str]) -> Path:
    if not Folder(out).is_local:
        raise StavemillError(f"Cannot publish to {out}. Publish to a folder on this machine, then upload it.")
    target = Path(Folder(out).root)
    in_dataset = target.name in ("manifests", "subsets") and (target.parent / layout.CATALOG).exists()
    if in_dataset or (target / layout.CATALOG).exists():
        raise StavemillError(
            f"{out} holds a dataset's own files, which name every score and would be uploaded with the release. "
            "Choose another --out."
        )
    return target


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
