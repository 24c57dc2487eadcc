"""The published data: Parquet files that hold only the songs whose licence allows it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.dataset import layout
from stavemill.dataset.columns import COLUMNS, Column, schema_of
from stavemill.dataset.opening import Dataset
from stavemill.pipeline.exploring.statistics import songs_frame, tally_licences
from stavemill.pipeline.exploring.stored import stored_scores, with_muspy_places
from stavemill.pipeline.publishing.licences import allows_sharing

_LISTED = ("id", "work", "title", "composer", "url", "license", "genres", "instruments")
SONG_COLUMNS = {
    **{name: COLUMNS[name] for name in _LISTED},
    "tokens": Column(pa.list_(pa.int32()), "The whole song, as indexes into the manifest's vocabulary."),
    "muspy_json": Column(pa.string(), "The whole score as MusPy JSON, with exact times."),
}
_SCHEMA = schema_of(SONG_COLUMNS)
_GROUP_BYTES = 32 << 20
_GROUPS_PER_FILE = 128


@dataclass(frozen=True)
class SubsetData:
    """What a release holds of one subset's songs."""

    files: dict[str, list[str]]
    """The data files of each split that has any."""
    included: dict[str, int]
    """Songs by licence, commonest first, as in `withheld`."""
    withheld: dict[str, int]


def write_songs(dataset: Dataset, root: Path, also_allowed: Collection[str]) -> SubsetData:
    songs = songs_frame(dataset, [*_LISTED, "split", "shard", "row"])
    allowed = [each for each in songs["license"].unique() if allows_sharing(each, also_allowed)]
    is_allowed = pl.col("license").is_in(pl.Series(allowed, dtype=pl.String).implode(), nulls_equal=True)
    shared = songs.filter(is_allowed)
    writers = {split: _SplitWriter(root, f"data/{dataset.subset}/{split}") for split in layout.SPLITS}
    for split, song in _whole_songs(dataset, shared):
        writers[split].add(song)
    for writer in writers.values():
        writer.close()
    files = {split: writer.names for split, writer in writers.items() if writer.names}
    included, withheld = (dict(tally_licences(each).rows()) for each in (shared, songs.filter(~is_allowed)))
    return SubsetData(files, included, withheld)


def _whole_songs(dataset: Dataset, songs: pl.DataFrame) -> Iterator[tuple[str, dict[str, Any]]]:
    if songs.is_empty():
        return
    placed = with_muspy_places(dataset, songs).sort("shard", "row")
    for _, in_shard in placed.group_by("shard", maintain_order=True):
        data = layout.read_listed(dataset.folder, dataset.manifest["shards"][in_shard["shard"][0]])
        tokens = pq.ParquetFile(pa.BufferReader(data)).read(["tokens"]).column(0)
        by_id = {song["id"]: song for song in in_shard.iter_rows(named=True)}
        for score_id, document in stored_scores(dataset.folder, in_shard):
            song = by_id[score_id]
            yield (
                song["split"],
                song | {"tokens": tokens[song["row"]].values.to_numpy(), "muspy_json": document},
            )


class _SplitWriter:
    """Numbered files of bounded row groups, so that memory does not grow with the split."""

    def __init__(self, root: Path, stem: str) -> None:
        self.names: list[str] = []
        self._root, self._stem = root, stem
        self._songs: list[dict[str, Any]] = []
        self._n_bytes = self._n_groups = 0
        self._file: Any = None

    def add(self, song: dict[str, Any]) -> None:
        self._songs.append(song)
        self._n_bytes += len(song["muspy_json"])
        if self._n_bytes >= _GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        if self._songs:
            self._flush()
        if self._file:
            self._file.close()

    def _flush(self) -> None:
        if self._n_groups % _GROUPS_PER_FILE == 0:
            if self._file:
                self._file.close()
            self.names.append(f"{self._stem}-{len(self.names):05}.parquet")
            path = self._root / self.names[-1]
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = pq.ParquetWriter(path, _SCHEMA, compression="zstd", write_statistics=False)
        self._file.write_table(pa.Table.from_pylist(self._songs, _SCHEMA))
        self._songs, self._n_bytes = [], 0
        self._n_groups += 1
