"""The published data: Parquet files that hold only the songs whose licence allows it."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.common.parallel import map_on_cores
from stavemill.dataset import layout
from stavemill.dataset.columns import COLUMNS, Column, schema_of
from stavemill.dataset.opening import Dataset
from stavemill.dataset.release import data_folder
from stavemill.pipeline.exploring.statistics import songs_frame, tally_licences
from stavemill.pipeline.exploring.stored import with_muspy_places
from stavemill.pipeline.publishing.licences import allows_sharing

_LISTED = ("id", "work", "title", "composer", "url", "license", "genres", "instruments")
_MUSIC = {
    "tokens": Column(pa.list_(pa.int32()), "The whole song, as indexes into the manifest's vocabulary."),
    "muspy_json": Column(pa.string(), "The whole score as MusPy JSON, with exact times."),
    "signatures": Column(
        pa.list_(pa.int32()), "Four numbers for each change: the token's offset, the key, meter and tempo."
    ),
    "fingerprint": Column(pa.string(), "In hexadecimal, what stavemill compares to find other versions."),
}
_GROUP_BYTES = 16 << 20
_NOTES_IN_A_RUN = 4_000_000
"""One process writes a run of songs, as one file for each split. That makes about 30 MB."""


@dataclass(frozen=True)
class SubsetData:
    """What a release holds of one subset's songs."""

    files: dict[str, list[str]]
    """The data files of each split that has any."""
    included: dict[str, int]
    """Songs by licence, commonest first, as in `withheld`."""
    withheld: dict[str, int]


def song_columns(own: Mapping[str, Column]) -> dict[str, Column]:
    """An own column that is named like one of the music's is only in the split list."""
    return {name: COLUMNS[name] for name in _LISTED} | dict(own) | _MUSIC


def write_data(
    datasets: Sequence[Dataset],
    manifests: Mapping[str, Mapping[str, Any]],
    root: Path,
    also_allowed: Collection[str],
    named: Collection[str],
    work_names: Mapping[str, str],
) -> dict[str, SubsetData]:
    """By subset. Where every score has a record or a genre the subsets are equal, and one is copied."""
    data: dict[str, SubsetData] = {}
    first_with: dict[tuple[str, str], str] = {}
    for dataset in datasets:
        manifest = manifests[dataset.subset]
        twin = first_with.setdefault((manifest["songs"]["sha256"], manifest["tokens_sha256"]), dataset.subset)
        if twin in data:
            data[dataset.subset] = _copy_songs(data[twin], root, twin, dataset.subset)
        else:
            data[dataset.subset] = _write_songs(dataset, root, also_allowed, named, work_names)
    return data


def _copy_songs(songs: SubsetData, root: Path, subset: str, equal_subset: str) -> SubsetData:
    source, target = data_folder(subset), data_folder(equal_subset)
    if songs.files:
        shutil.copytree(root / source, root / target)
    files = {split: [name.replace(source, target) for name in names] for split, names in songs.files.items()}
    return replace(songs, files=files)


def _write_songs(
    dataset: Dataset,
    root: Path,
    also_allowed: Collection[str],
    named: Collection[str],
    work_names: Mapping[str, str],
) -> SubsetData:
    columns = song_columns({name: column for name, column in dataset.own_columns.items() if name in named})
    listed = [name for name in columns if name not in _MUSIC]
    songs = songs_frame(dataset, [*listed, "split", "shard", "row", "n_notes"])
    songs = songs.with_columns(pl.col("work").replace(dict(work_names)))
    allowed = [each for each in songs["license"].unique() if allows_sharing(each, also_allowed)]
    is_allowed = pl.col("license").is_in(pl.Series(allowed, dtype=pl.String).implode(), nulls_equal=True)
    included, withheld = (
        dict(tally_licences(songs.filter(each)).rows()) for each in (is_allowed, ~is_allowed)
    )
    if not included:
        return SubsetData({}, included, withheld)

    by_split = (
        songs.filter(split=split).with_columns(
            fingerprint=pl.Series([row.tobytes() for row in dataset.fingerprints(split)], dtype=pl.Binary)
        )
        for split in layout.SPLITS
    )
    shared = with_muspy_places(dataset, pl.concat(each.filter(is_allowed) for each in by_split))
    run = (shared["n_notes"].cum_sum() // _NOTES_IN_A_RUN).rle_id()
    runs = list(enumerate(rows for _, rows in shared.group_by(run, maintain_order=True)))
    (root / data_folder(dataset.subset)).mkdir(parents=True)
    written = list(map_on_cores(partial(_write_run, dataset, root, schema_of(columns)), runs))
    files = {split: [names[split] for names in written if split in names] for split in layout.SPLITS}
    return SubsetData({split: names for split, names in files.items() if names}, included, withheld)


def _write_run(
    dataset: Dataset, root: Path, schema: pa.Schema, run: tuple[int, pl.DataFrame]
) -> dict[str, str]:
    """Returns the file of each split."""
    number, songs = run
    names = {
        split: f"{data_folder(dataset.subset)}/{split}-{number:05}.parquet"
        for split in songs["split"].unique()
    }
    with ExitStack() as closing:
        writers = {
            split: _SongWriter(closing.enter_context((root / name).open("wb")), schema)
            for split, name in names.items()
        }
        for writer in writers.values():
            closing.callback(writer.close)
        for song in songs.iter_rows(named=True):
            tokens, signatures = dataset.song_arrays(song["shard"], song["row"])
            document = dataset.muspy_place(song["muspy_file"], song["muspy_row"]).read()
            music = {
                "tokens": tokens.astype("int32"),
                "signatures": signatures.ravel(),
                "muspy_json": document,
                "fingerprint": song["fingerprint"].hex(),
            }
            writers[song["split"]].add(song | music)
    return names


class _SongWriter:
    """A file of bounded row groups, so that neither writing nor reading holds much JSON at once."""

    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        self._file = pq.ParquetWriter(
            file, schema, compression="zstd", write_statistics=False, use_dictionary=False
        )
        self._songs: list[dict[str, Any]] = []
        self._n_bytes = 0

    def add(self, song: dict[str, Any]) -> None:
        self._songs.append(song)
        self._n_bytes += len(song["muspy_json"])
        if self._n_bytes >= _GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        if self._songs:
            self._flush()
        self._file.close()

    def _flush(self) -> None:
        self._file.write_table(pa.Table.from_pylist(self._songs, self._file.schema))
        self._songs, self._n_bytes = [], 0
