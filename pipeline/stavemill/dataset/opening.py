"""One subset of a built dataset, for trainers and for looking at single scores."""

from __future__ import annotations

import hashlib
import os
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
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
from stavemill.dataset.arrow_copy import MappedShard, SongArrays
from stavemill.dataset.columns import (
    COLUMNS,
    LISTING_COLUMNS,
    TRAINING_COLUMNS,
    Column,
    own_columns,
    with_every_column,
)
from stavemill.dataset.manifest import parse_manifest
from stavemill.dataset.muspy_files import MuspyPlace

if TYPE_CHECKING:
    from stavemill.dataset.unpacking import Unpacked
    from stavemill.score import Score
    from stavemill.tokenize import Encoding


def open_dataset(path: str | os.PathLike[str] = "dataset", subset: str | None = None) -> Dataset:
    """Open a subset. This reads the manifest and nothing else.

    Args:
        path: A dataset's or a release's folder or URL. A release is unpacked into the user's cache the first
            time.
        subset: `full`, `metadata` or `genre`. By default the one built last.
    """
    folder = Folder(path)
    built = layout.built_subsets(folder)
    if not built and folder.exists(layout.RELEASE):
        from stavemill.dataset.unpacking import unpack

        unpacked = unpack(folder, subset)
        name = layout.manifest_path(*layout.built_subsets(unpacked.folder))
        return Dataset(unpacked.folder, unpacked.folder.read(name), unpacked.folder.location(name), unpacked)
    if not built:
        raise StavemillError(f"There is no dataset in {folder}. Run `pipeline build`, or check the path.")
    if subset is None and (last := _marker(folder).get("subset")) in built:
        subset = last
    subset = subset or built[0]
    if subset not in built:
        remedy = (
            f"Run `pipeline build --subset {subset}`, or choose" if subset in layout.SUBSETS else "Choose"
        )
        raise StavemillError(f"{folder} has no subset {subset!r}. {remedy} from: {', '.join(built)}.")
    name = layout.manifest_path(subset)
    return Dataset(folder, folder.read(name), folder.location(name))


def _marker(folder: Folder) -> dict[str, Any]:
    return layout.read_marker(folder) if folder.exists(layout.MARKER) else {}


class Dataset:
    """A manifest and the files that it lists. Each is read on first use, and checked against its hash."""

    def __init__(
        self,
        folder: Folder,
        manifest_bytes: bytes,
        name: str = "The manifest",
        unpacked: Unpacked | None = None,
    ) -> None:
        self.folder, self.unpacked = folder, unpacked
        self.origin = origin = unpacked.release if unpacked else folder
        """What the user opened."""
        self.path: Path | str = Path(origin.given.removeprefix("file://")) if origin.is_local else origin.root
        self.manifest = parse_manifest(manifest_bytes, name)
        self.manifest_sha256 = unpacked.sha256 if unpacked else hashlib.sha256(manifest_bytes).hexdigest()
        self.subset: str = self.manifest["subset"]
        self.encoding: str = self.manifest["settings"]["encoding"]
        self.vocabulary: tuple[str, ...] = tuple(self.manifest["vocabulary"])
        self.own_columns: dict[str, Column] = own_columns(self.manifest)
        self._arguments = folder, manifest_bytes, name, unpacked
        self._mapped: dict[int, MappedShard] = {}

    def __reduce__(self) -> tuple[type[Dataset], tuple[Any, ...]]:
        # A loader process maps the shards for itself.
        return Dataset, self._arguments

    def __repr__(self) -> str:
        return f"<Dataset {self.origin}: {self.subset}, {self.manifest['counts']['songs']:,} songs>"

    @cached_property
    def tokenizer(self) -> Encoding:
        """The encoding that `encoding` names, with the options that wrote these tokens."""
        from stavemill.tokenize import get_encoding

        return get_encoding(self.encoding, self.manifest.get("encoding_options", {}))

    def catalog(self, columns: Sequence[str] | None = None) -> pa.Table:
        """A row for every input score of the latest build, used or not.

        Args:
            columns: The columns to read. By default all.
        """
        try:
            return _read_table(self.catalog_bytes(), columns, COLUMNS)
        except (OSError, pa.ArrowException) as error:  # Version 1 has no hash of it.
            raise StavemillError(
                f"{self.folder.location(layout.CATALOG)} cannot be read: {error}. Copy it again, or run "
                "`pipeline build`."
            ) from error

    def catalog_bytes(self) -> bytes:
        if entry := _marker(self.folder).get("catalog"):
            return layout.read_listed(self.folder, entry)
        if not self.folder.exists(layout.CATALOG):
            raise StavemillError(f"{self.folder.location(layout.CATALOG)} is missing. Run `pipeline build`.")
        return self.folder.read(layout.CATALOG)

    def listing(self, columns: Sequence[str] | None = None) -> pa.Table:
        """The subset's split list, in order of id: its songs, and the scores that it left out.

        Args:
            columns: The columns to read. By default all.
        """
        return _read_table(layout.read_listed(self.folder, self.manifest["songs"]), columns, LISTING_COLUMNS)

    def songs(self, split: str) -> pa.Table:
        """The songs of a split, in order of id. `n_notes` and `instruments` are what the tokens hold.

        Args:
            split: `train`, `valid` or `test`.
        """
        return self._songs.filter(self._in_split(split)).select([*TRAINING_COLUMNS, *self.own_columns])

    def fingerprints(self, split: str) -> NDArray[np.uint8]:
        """One row for each of `songs(split)`, for `shares_work`.

        Args:
            split: `train`, `valid` or `test`.
        """
        column = _read_table(layout.read_listed(self.folder, self.manifest["fingerprints"]))["fingerprint"]
        chosen = column.filter(self._in_split(split)).combine_chunks()
        shape = len(chosen), column.type.byte_width
        return np.frombuffer(chosen.buffers()[1] or b"", np.uint8, shape[0] * shape[1]).reshape(shape)

    def song_arrays(self, shard: int, row: int) -> SongArrays:
        """Read-only views of a song's tokens, and of its signatures with shape [k, 4]."""
        return self._shard(shard).song(row)

    def decoded(self, songs: pa.Table) -> Iterator[Score]:
        """Some rows of `songs` as a model knows them: after encoding and decoding."""
        for shard, row in zip(songs["shard"].to_pylist(), songs["row"].to_pylist(), strict=True):
            yield self.tokenizer.decode(self.song_arrays(shard, row)[0])

    def map_shards(self) -> None:
        """Map every shard now, and not on first use. A later build cannot take a mapped shard away."""
        for shard in range(len(self.manifest["shards"])):
            self._shard(shard)

    def tokens(self, score_id: str) -> NDArray[np.uint16]:
        """The tokens of one score, as indexes into `vocabulary`.

        Args:
            score_id: The score's `id` in the catalog.
        """
        found = _find(self._token_places, score_id, f"the {self.subset} subset of {self.origin}")
        if found["shard"] is None:
            raise StavemillError(f"Score {score_id} has no tokens. Its reason is {found['reason']}.")
        return self.song_arrays(found["shard"], found["row"])[0]

    def tokens_sha256(self) -> str:
        """A hash of the subset's songs and their tokens, however they lie in shards and whatever was left out."""
        listed = self.listing(["status", "sha256", "shard", "row"])
        songs = listed.filter(pc.equal(listed["status"], "ok")).drop_columns("status")
        digest = hashlib.sha256()
        for sha256, shard, row in zip(*songs.to_pydict().values(), strict=True):
            tokens, _ = self.song_arrays(shard, row)
            digest.update(f"{sha256} {len(tokens)}\n".encode())
            digest.update(tokens.astype("<u2", copy=False).data)
        return digest.hexdigest()

    def muspy_place(self, name: str, row: int) -> MuspyPlace:
        """From the catalog's `muspy_file` and `muspy_row`."""
        return MuspyPlace(
            self.origin.root, name, row, self.unpacked.data_files[name] if self.unpacked else None
        )

    def muspy_json(self, score_id: str) -> bytes:
        """One score of the catalog as the stored MusPy JSON.

        Args:
            score_id: The score's `id` in the catalog.
        """
        found = _find(self._muspy_places, score_id, f"the catalog of {self.origin}")
        if found["muspy_file"] is None:
            raise StavemillError(f"Score {score_id} was not converted. Its reason is {found['reason']}.")
        return self.muspy_place(found["muspy_file"], found["muspy_row"]).read()

    def score(self, score_id: str) -> Score:
        """One score of the catalog, with every note and exact times.

        Args:
            score_id: The score's `id` in the catalog.
        """
        from stavemill.formats import read_muspy_json

        return read_muspy_json(self.muspy_json(score_id), score_id)

    def _shard(self, shard: int) -> MappedShard:
        if shard not in self._mapped:
            self._mapped[shard] = MappedShard(self.folder, self.manifest["shards"][shard])
        return self._mapped[shard]

    def _in_split(self, split: str) -> pa.ChunkedArray:
        layout.check_split(split)
        return pc.equal(self._songs["split"], split)

    @cached_property
    def _songs(self) -> pa.Table:
        others = "status", "split", "n_dropped_notes", "encoded_instruments"
        rows = self.listing(list(dict.fromkeys([*TRAINING_COLUMNS, *self.own_columns, *others])))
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


def _read_table(
    data: bytes, columns: Sequence[str] | None = None, standard: Collection[str] = ()
) -> pa.Table:
    """Those `standard` columns that the file is too old to have are null."""
    file = pq.ParquetFile(pa.BufferReader(data))
    stored = file.schema_arrow.names
    wanted = list(dict.fromkeys([*standard, *stored]) if columns is None else columns)
    if unknown := set(wanted) - {*standard, *stored}:
        raise StavemillError(f"There is no column {min(unknown)!r}. Choose from: {', '.join(stored)}.")
    present = [name for name in wanted if name in stored] or stored[:1]
    return with_every_column(file.read(present, use_threads=False), wanted)


def _find(by_id: pa.Table, score_id: str, where: str) -> dict[str, Any]:
    ids = by_id["id"]
    row = bisect_left(ids, score_id, key=str)
    if row == len(ids) or ids[row].as_py() != score_id:
        raise StavemillError(f"There is no score {score_id!r} in {where}. Take an id from the catalog.")
    return by_id.slice(row, 1).to_pylist()[0]
