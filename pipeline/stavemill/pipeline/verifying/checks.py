"""Checking that a dataset or a published folder is whole and unaltered, and looking for leaks."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import layout
from stavemill.dataset.arrow_copy import arrow_copy_name
from stavemill.dataset.opening import Dataset, open_dataset
from stavemill.dataset.release import FileEntry, recorded_files, released_manifest
from stavemill.pipeline.exploring.statistics import songs_frame
from stavemill.pipeline.verifying.leaks import (
    PLACEMENT,
    Leak,
    count_namesakes,
    fresh_leaks,
    recorded_leaks,
    split_by_column,
    split_by_leaks,
)

_IN_A_SHARD = ["row", "sha256", "n_tokens"]
_NOT_FOR_TRAINING = (layout.CATALOG, layout.PLACEMENTS, "muspy")


@dataclass(frozen=True)
class Verification:
    subsets: tuple[str, ...]
    n_files: int
    n_songs: int
    problems: tuple[str, ...]
    """One sentence each. Empty if every check passed."""
    given_leaks: tuple[str, ...]
    """Those that follow from the user's own splits or works. They are kept, and are not among `problems`."""
    checked: tuple[str, ...]
    """What holds if there is no problem, and what was not looked at."""


def verify(
    data: str | os.PathLike[str] = "dataset", subset: str | None = None, quick: bool = False
) -> Verification:
    """Look for missing or altered files, and for leaks between splits.

    Args:
        data: A dataset, or a folder that `publish` wrote, as a path or an fsspec URL.
        subset: The one subset to check. By default, all that are there.
        quick: Check only each file's size and the recorded works. The full check also hashes each file,
            compares the shards with the split lists, and compares the songs' fingerprints again.
    """
    folder = Folder(data)
    if not layout.built_subsets(folder) or subset not in (None, *layout.built_subsets(folder)):
        if folder.exists(layout.RELEASE):
            return _verify_release(folder, subset, quick)
        open_dataset(data, subset)  # Raises, with the remedy.
    datasets = [
        _open(folder, layout.manifest_path(each))
        for each in ([subset] if subset else layout.built_subsets(folder))
    ]
    tables = {
        each.manifest[field]["path"]: each.manifest[field]
        for each in datasets
        for field in ("songs", "fingerprints")
    }
    shards = {shard["path"]: shard for each in datasets for shard in each.manifest["shards"]}
    # The leak checks read the split lists, so those are always hashed.
    lists = {each.manifest["songs"]["path"] for each in datasets}
    faults = {
        name: _fault(folder, entry, quick and name not in lists) for name, entry in (tables | shards).items()
    }
    problems = list(filter(None, faults.values()))

    readable = [each for each in datasets if not faults[each.manifest["songs"]["path"]]]
    placed = [songs_frame(each, PLACEMENT) for each in readable]
    for dataset, songs in zip(readable, placed, strict=True):
        problems += _miscounts(dataset, songs)
    is_training_copy = not any(map(folder.exists, _NOT_FOR_TRAINING))
    try:
        catalog = pl.DataFrame(datasets[0].catalog([*PLACEMENT, "status", "muspy_file"]))
        placed.append(catalog.filter(pl.col("status") == "ok").select(PLACEMENT))
        stored = catalog["muspy_file"].drop_nulls().unique().sort().to_list()
    except StavemillError:
        if not is_training_copy:
            problems.append(f"{layout.CATALOG} is missing or damaged.")
        stored = []
    leaks = [*recorded_leaks(placed), *(leak for each in readable for leak in split_by_leaks(each))]
    # A copy for training may go without the MusPy files, but not without some of them.
    stored = stored if any(map(folder.exists, stored)) else []
    problems += filter(None, (_stored_fault(folder, name, quick) for name in stored))

    if not quick:
        sound = [name for name in shards if not faults[name]]
        problems += _shard_faults(folder, readable, [shards[name] for name in sound])
        leaks += fresh_leaks([each for each in readable if not faults[each.manifest["fingerprints"]["path"]]])
    found = _conclude(datasets, placed, len(faults) + len(stored), problems, leaks, quick, not quick)
    lack = "Not checked: the catalog and the MusPy files, which this copy lacks and training does not need."
    return replace(found, checked=(*found.checked, lack)) if is_training_copy else found


def _verify_release(folder: Folder, subset: str | None, quick: bool) -> Verification:
    files = recorded_files(folder)
    if subset is not None:
        recorded = {entry["path"] for entry in files}
        subsets = [each for each in layout.SUBSETS if released_manifest(each) in recorded]
        if subset not in subsets:
            raise StavemillError(f"{folder} has no subset {subset!r}. Choose from: {', '.join(subsets)}.")
        others = "|".join(each for each in layout.SUBSETS if each != subset)
        files = [
            entry for entry in files if not re.match(rf"(data/|splits/|subsets/)?({others})\b", entry["path"])
        ]
    faults = {
        entry["path"]: _fault(folder, entry, quick and entry["path"].startswith("data/")) for entry in files
    }
    manifests = map(released_manifest, layout.SUBSETS)
    datasets = [_open(folder, name) for name in manifests if name in faults and not faults[name]]
    readable = [each for each in datasets if not faults.get(each.manifest["songs"]["path"])]
    placed = [songs_frame(each, PLACEMENT) for each in readable]
    leaks = [*recorded_leaks(placed), *(leak for each in readable for leak in split_by_leaks(each))]
    problems = list(filter(None, faults.values()))
    return _conclude(datasets, placed, len(files), problems, leaks, quick, False)


def _conclude(
    datasets: Sequence[Dataset],
    placed: Sequence[pl.DataFrame],
    n_files: int,
    problems: Sequence[str],
    leaks: Sequence[Leak],
    quick: bool,
    compared_notes: bool,
) -> Verification:
    subsets = tuple(each.subset for each in datasets)
    songs = pl.concat(placed).unique("id") if placed else pl.DataFrame()
    leaks = list(dict.fromkeys(leaks))  # Subsets share their songs, and so their leaks.
    given = tuple(leak.sentence for leak in leaks if leak.is_given)
    but_for = ", but for the leaks below" if given else ""
    checked = [
        f"{n_files:,} files {'have the right size' if quick else 'are unaltered'}.",
        f"The splits hold {len(songs):,} songs (subsets: {', '.join(subsets)}).",
        f"No exact copy and no recorded work lies in two splits{but_for}.",
    ]
    if compared_notes:
        checked.append(f"No song clearly matches one of another split by its notes{but_for}.")
        checked += [
            f"No {by} lies in two splits{but_for}." for by in set(map(split_by_column, datasets)) - {None}
        ]
    if placed and (n_namesakes := count_namesakes(songs)):
        checked.append(
            f"Held-out songs that have the composer and title of a training song: {n_namesakes:,}."
        )
    if not compared_notes:
        checked.append("Not checked: whether the notes show versions that the recorded works miss.")
    if any(each.manifest["format_version"] == 1 for each in datasets):
        checked.append(
            "Not checked: other arrangements and performances, which format version 1 does not find. "
            "Run `pipeline build` again to take them out of the holdouts."
        )
    elif any(each.manifest["format_version"] == 2 for each in datasets):
        checked.append(
            "Not checked: likely versions of short pieces, which format version 2 does not find. "
            "Run `pipeline build` again to take them out of the holdouts."
        )
    elif compared_notes:
        checked.append("Not checked: free arrangements and short excerpts, whose notes do not match.")
    problems = (*problems, *(leak.sentence for leak in leaks if not leak.is_given))
    return Verification(subsets, n_files, len(songs), problems, given, tuple(checked))


def _open(folder: Folder, manifest_name: str) -> Dataset:
    return Dataset(folder, folder.read(manifest_name), folder.location(manifest_name))


def _fault(folder: Folder, entry: FileEntry, size_only: bool) -> str | None:
    name = entry["path"]
    if folder.kind(name) != "file":
        return f"{name} is missing."
    size = folder.size(name)
    if size != entry["bytes"]:
        change = "truncated" if size < entry["bytes"] else "altered"
        return f"{name} is {change}: it has {size:,} bytes and should have {entry['bytes']:,}."
    if not size_only and folder.sha256(name) != entry["sha256"]:
        return f"{name} is altered: its SHA-256 is not the recorded one."
    return None


def _stored_fault(folder: Folder, name: str, quick: bool) -> str | None:
    if not folder.exists(name):
        return f"{name} is missing."
    if not quick and not layout.is_whole(folder, name):
        return f"{name} is altered: its SHA-256 is not the one in its name."
    return None


def _miscounts(dataset: Dataset, songs: pl.DataFrame) -> Iterator[str]:
    for split in layout.SPLITS:
        found, stated = (songs["split"] == split).sum(), dataset.manifest["counts"]["splits"][split]["songs"]
        if found != stated:
            yield f"{dataset.subset} lists {found:,} songs in {split}, and its manifest counts {stated:,}."


def _shard_faults(folder: Folder, datasets: Sequence[Dataset], shards: Sequence[FileEntry]) -> Iterator[str]:
    expected: dict[str, list[tuple[Dataset, pl.DataFrame]]] = {}
    for dataset in datasets:
        for _, songs in songs_frame(dataset, ["shard", *_IN_A_SHARD]).group_by("shard"):
            expected.setdefault(dataset.manifest["shards"][songs["shard"][0]]["path"], []).append(
                (dataset, songs)
            )
    for entry in shards:
        shard = pq.ParquetFile(pa.BufferReader(folder.read(entry["path"]))).read()
        held = pl.DataFrame(shard).select(
            "sha256", n_tokens=pl.col("tokens").list.len(), top=pl.col("tokens").list.max()
        )
        for dataset, songs in expected.get(entry["path"], []):
            found = held.with_row_index("row").select(_IN_A_SHARD).rows()
            if not set(songs.select(_IN_A_SHARD).rows()) <= set(found):
                yield f"{entry['path']} does not hold the songs that {dataset.subset} lists in it."
            elif (held["top"] >= len(dataset.vocabulary)).any():
                yield f"{entry['path']} has tokens outside the vocabulary of {dataset.subset}."
        copy = arrow_copy_name(entry["sha256"])
        if folder.exists(copy) and not _is_faithful(folder.read(copy), shard):
            yield f"{copy} differs from its shard. Delete it, and it will be made again."


def _is_faithful(arrow_copy: bytes, shard: pa.Table) -> bool:
    try:
        copied = pa.ipc.open_file(arrow_copy).read_all()
        copied.validate(full=True)
    except (OSError, pa.ArrowException):
        return False
    return copied.select(["tokens", "signatures"]).equals(shard.select(["tokens", "signatures"]))
