"""Which dataset each run is measured on, and the songs that all the runs held out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from stavemill.common import StavemillError
from stavemill.dataset import Dataset, open_dataset
from stavemill.model.runs import Run
from stavemill.train.scoring import held_out


@dataclass(frozen=True)
class HeldOut:
    """Each list has an entry for each run. Tables are rows of that run's dataset, in order of id."""

    datasets: list[Dataset]
    training: list[pa.Table]
    own: list[pa.Table]
    """The songs of the split that the run did not train on."""
    common: list[pa.Table]
    """Those that no other run trained on either, and that every run's dataset has. There may be none."""


def with_ids(songs: pa.Table, ids: pa.Array | pa.ChunkedArray | None) -> pa.Table:
    """The songs that have one of `ids`, or all of them if it is None."""
    return songs if ids is None else songs.filter(pc.is_in(songs["id"], value_set=ids))


def held_out_songs(
    runs: Sequence[Run],
    split: str = "test",
    data: str | os.PathLike[str] | None = None,
    subset: str | None = None,
) -> HeldOut:
    """Unless `data` or `subset` is named, a run keeps the songs that it began with, however its dataset grows."""
    datasets, training, own = [], [], []
    for run in runs:
        dataset = _dataset_of(run, data, subset)
        is_pinned = not (data or subset)
        songs = with_ids(held_out(run, dataset, split), run.song_ids(split) if is_pinned else None)
        if not len(songs):
            raise StavemillError(
                f"The {split} split of {dataset.path} has no song that {run.name} did not train on. "
                "Choose another --split, or build a dataset from more scores."
            )
        datasets.append(dataset)
        training.append(with_ids(dataset.songs("train"), run.song_ids("train") if is_pinned else None))
        own.append(songs)
    ids = reduce(lambda kept, songs: with_ids(kept, songs["id"]), own)["id"]
    return HeldOut(datasets, training, own, [with_ids(songs, ids) for songs in own])


def _dataset_of(run: Run, data: str | os.PathLike[str] | None, subset: str | None) -> Dataset:
    own = run.lineage[-1]
    if data:
        return open_dataset(data, subset or own.subset)
    if own.is_published:
        raise StavemillError(f"{run.name} was published without its dataset. Give --data one to measure on.")
    # Prefer the path as it was typed, if it still works, so that tables do not show the user's home folder.
    location = own.data if os.path.realpath(own.data) == os.path.realpath(own.location) else own.location
    try:
        dataset = open_dataset(location, own.subset)
    except StavemillError:
        dataset = None
    if dataset is None or not _descends_from_own(dataset, run):
        raise StavemillError(
            f"{own.data} does not hold the {own.subset} subset that {run.path} was trained on: it has moved "
            "or changed. Give --data its new place, or any dataset to measure on."
        )
    return open_dataset(location, subset) if subset else dataset


def _descends_from_own(dataset: Dataset, run: Run) -> bool:
    """Whether it is the run's dataset, perhaps rebuilt or grown, and not another that took its place."""
    if dataset.manifest_sha256 == run.manifest_sha256:
        return True
    trained = run.song_ids("train")
    return trained is not None and 2 * len(with_ids(dataset.songs("train"), trained)) > len(trained)
