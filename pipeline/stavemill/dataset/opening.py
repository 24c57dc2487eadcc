"""One subset of a built dataset, for trainers and for looking at single scores."""

from __future__ import annotations

import hashlib
import os
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import layout
from stavemill.dataset.arrow_copy import ShardArrays, map_shard
from stavemill.dataset.columns import TRAINING_COLUMNS
from stavemill.dataset.manifest import parse_manifest
from stavemill.dataset.muspy_files import stored_muspy_json

if TYPE_CHECKING:
    from stavemill.score import Score
    from stavemill.tokenize import Encoding


def open_dataset(path: str | os.PathLike[str] = "dataset", subset: str | None = None) -> Dataset:
    """Open a subset, by default the one built last. This reads the manifest and nothing else."""
    folder = Folder(path)
    built = layout.built_subsets(folder)
    if not built and folder.exists(layout.RELEASE):
        raise StavemillError(
            f"{folder} is a published release, not a dataset. Rebuild the dataset from your copy of the "
            f"scores: pipeline build SCORES --manifest {folder}/SUBSET.json"
        )
    if not built:
        raise StavemillError(f"There is no dataset in {folder}. Run `pipeline build`, or check the path.")
    if subset is None and folder.exists(layout.MARKER):
        marker = layout.parse_versioned(folder.read(layout.MARKER), folder.location(layout.MARKER), "dataset")
        subset = marker.get("subset") if marker.get("subset") in built else None
    subset = subset or built[0]
    if subset not in built:
        remedy = (
            f"Run `pipeline build --subset {subset}`, or choose" if subset in layout.SUBSETS else "Choose"
        )
        raise StavemillError(f"{folder} has no subset {subset!r}. {remedy} from: {', '.join(built)}.")
    name = layout.manifest_path(subset)
    return Dataset(folder, folder.read(name), folder.location(name))


class Dataset:
    """A manifest and the files that it lists. Each is read on first use, and checked against its hash."""

    def __init__(self, folder: Folder, manifest_bytes: bytes, name: str = "The manifest") -> None:
        self.folder = folder
        self.path: Path | str = Path(folder.given.removeprefix("file://")) if folder.is_local else folder.root
        self.manifest = parse_manifest(manifest_bytes, name)
        self.manifest_sha256 = hashlib.sha256(manifest_bytes).hexdigest()
        self.subset: str = self.manifest["subset"]
        self.encoding: str = self.manifest["settings"]["encoding"]
        self.vocabulary: tuple[str, ...] = tuple(self.manifest["vocabulary"])
        self._manifest_bytes = manifest_bytes
        self._mapped: dict[int, ShardArrays] = {}

    def __reduce__(self) -> tuple[type[Dataset], tuple[Folder, bytes]]:
        # A loader process maps the shards for itself.
        return Dataset, (self.folder, self._manifest_bytes)

    def __repr__(self) -> str:
        return f"<Dataset {self.folder}: {self.subset}, {self.manifest['counts']['songs']:,} songs>"

    @cached_property
    def tokenizer(self) -> Encoding:
        """The encoding that `encoding` names, with the options that wrote these tokens."""
        from stavemill.tokenize import get_encoding

        return get_encoding(self.encoding, self.manifest.get("encoding_options", {}))

    def catalog(self, columns: Sequence[str] | None = None) -> pa.Table:
        """A row for every input score of the latest build, used or not."""
        if not self.folder.exists(layout.CATALOG):
            raise StavemillError(f"{self.folder.location(layout.CATALOG)} is missing. Run `pipeline build`.")
        return self.folder.table(layout.CATALOG, columns)

    def listing(self, columns: Sequence[str] | None = None) -> pa.Table:
        """The subset's split list, in order of id: its songs, and the scores that it left out."""
        return self._listed_table("songs", columns)

    def songs(self, split: str) -> pa.Table:
        """The songs of a split, in order of id. `n_notes` and `instruments` are what the tokens hold."""
        return self._songs.filter(self._in_split(split)).select(TRAINING_COLUMNS)

    def fingerprints(self, split: str) -> NDArray[np.uint8]:
        """One row for each of `songs(split)`, for `shares_work`."""
        column = self._listed_table("fingerprints")["fingerprint"]
        chosen = column.filter(self._in_split(split)).combine_chunks()
        shape = len(chosen), column.type.byte_width
        return np.frombuffer(chosen.buffers()[1] or b"", np.uint8, shape[0] * shape[1]).reshape(shape)

    def song_arrays(self, shard: int, row: int) -> tuple[NDArray[np.uint16], NDArray[np.int32]]:
        """Read-only views of a song's tokens, and of its signatures with shape [k, 4]."""
        return self._shard(shard).song(row)

    def map_shards(self) -> None:
        """Map every shard now, and not on first use. A later build cannot take a mapped shard away."""
        for shard in range(len(self.manifest["shards"])):
            self._shard(shard)

    def tokens(self, score_id: str) -> NDArray[np.uint16]:
        """The tokens of one score, as indexes into `vocabulary`."""
        found = _find(self._token_places, score_id, f"the {self.subset} subset of {self.folder}")
        if found["shard"] is None:
            raise StavemillError(f"Score {score_id} has no tokens. Its reason is {found['reason']}.")
        return self.song_arrays(found["shard"], found["row"])[0]

    def muspy_json(self, score_id: str) -> bytes:
        """One score of the catalog as the stored MusPy JSON."""
        found = _find(self._muspy_places, score_id, f"the catalog of {self.folder}")
        if found["muspy_file"] is None:
            raise StavemillError(f"Score {score_id} was not converted. Its reason is {found['reason']}.")
        return stored_muspy_json(self.folder, found["muspy_file"], found["muspy_row"])

    def score(self, score_id: str) -> Score:
        """One score of the catalog, with every note and exact times."""
        from stavemill.formats import read_muspy_json

        return read_muspy_json(self.muspy_json(score_id), score_id)

    def _shard(self, shard: int) -> ShardArrays:
        if shard not in self._mapped:
            self._mapped[shard] = map_shard(self.folder, self.manifest["shards"][shard])
        return self._mapped[shard]

    def _listed_table(self, field: str, columns: Sequence[str] | None = None) -> pa.Table:
        data = layout.read_listed(self.folder, self.manifest[field])
        return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)

    def _in_split(self, split: str) -> pa.ChunkedArray:
        layout.check_split(split)
        return pc.equal(self._songs["split"], split)

    @cached_property
    def _songs(self) -> pa.Table:
        rows = self.listing([*TRAINING_COLUMNS, "status", "split", "n_dropped_notes", "encoded_instruments"])
        songs = rows.filter(pc.equal(rows["status"], "ok"))
        kept_notes = pc.subtract(songs["n_notes"], songs["n_dropped_notes"])
        songs = songs.drop_columns(["n_notes", "instruments"]).append_column("n_notes", kept_notes)
        return songs.rename_columns({"encoded_instruments": "instruments"})

    @cached_property
    def _token_places(self) -> pa.Table:
        return self.listing(["id", "reason", "shard", "row"])

    @cached_property
    def _muspy_places(self) -> pa.Table:
        return self.catalog(["id", "reason", "muspy_file", "muspy_row"]).sort_by("id")


def _find(by_id: pa.Table, score_id: str, where: str) -> dict[str, Any]:
    ids = by_id["id"]
    row = bisect_left(ids, score_id, key=str)
    if row == len(ids) or ids[row].as_py() != score_id:
        raise StavemillError(f"There is no score {score_id!r} in {where}. Take an id from the catalog.")
    return by_id.slice(row, 1).to_pylist()[0]
