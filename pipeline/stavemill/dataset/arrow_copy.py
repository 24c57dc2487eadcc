"""The uncompressed Arrow copy of a token shard, which can be memory-mapped where Parquet cannot.

Each song in a copy has a checksum, which is checked when the song is first read. The cost is then a share
of the reading, and a short run on a large dataset pays only for the songs that it draws.
"""

import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from stavemill.common import StavemillError, atomic_write
from stavemill.common.files import user_cache
from stavemill.common.folder import Folder
from stavemill.dataset.layout import ARROW_COPIES, read_listed

SongArrays = tuple[NDArray[np.uint16], NDArray[np.int32]]
"""A song's tokens, and its signatures with shape [k, 4]."""


class ShardArrays(NamedTuple):
    """All the songs of a shard end to end. Song `row` runs from `starts[row]` to `starts[row + 1]`."""

    tokens: NDArray[np.uint16]
    token_starts: NDArray[np.int32]
    signatures: NDArray[np.int32]
    signature_starts: NDArray[np.int32]

    @classmethod
    def of(cls, songs: pa.Table | pa.RecordBatch) -> "ShardArrays":
        columns = (songs.column(name) for name in ("tokens", "signatures"))
        tokens, signatures = (
            each if isinstance(each, pa.Array) else each.combine_chunks() for each in columns
        )
        parts = (tokens.values, tokens.offsets, signatures.values, signatures.offsets)
        return cls(*(part.to_numpy() for part in parts))

    def song(self, row: int) -> SongArrays:
        tokens = self.tokens[self.token_starts[row] : self.token_starts[row + 1]]
        signatures = self.signatures[self.signature_starts[row] : self.signature_starts[row + 1]]
        return tokens, signatures.reshape(-1, 4)


def arrow_copy_name(shard_sha256: str) -> str:
    return f"{ARROW_COPIES}/{shard_sha256}.arrow"


def write_arrow_copy(path: Path, shard: pa.Table) -> None:
    songs = shard.select(["tokens", "signatures"]).combine_chunks()
    arrays = ShardArrays.of(songs)
    checksums = [_checksum(path, row, arrays.song(row)) for row in range(len(songs))]
    songs = songs.append_column("crc32", pa.array(checksums, pa.uint32()))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, songs.schema) as writer:
        writer.write_table(songs)
    data = sink.getvalue()
    # An equal copy is left alone, since Windows refuses to replace one that a trainer has mapped.
    if not (path.is_file() and pa.py_buffer(path.read_bytes()).equals(data)):
        with atomic_write(path, is_synced=False) as partial:
            partial.write_bytes(data)


def _checksum(path: Path, row: int, song: SongArrays) -> int:
    """The copy's name and the row count too, so that a sound song in the wrong place fails."""
    tokens, signatures = song
    place = zlib.crc32(f"{path.name} {row} {len(tokens)}".encode())
    return zlib.crc32(signatures.ravel().data, zlib.crc32(tokens.data, place))


class MappedShard:
    """The shard that a manifest entry names. A copy that is absent or damaged is made again from the shard."""

    def __init__(self, folder: Folder, entry: Mapping[str, Any]) -> None:
        self._folder, self._entry = folder, entry
        name = arrow_copy_name(entry["sha256"])
        beside, cached = Path(folder.location(name)), user_cache() / name
        is_writable = os.access(beside.parent if beside.parent.exists() else folder.root, os.W_OK)
        self._own_path = beside if folder.is_local and is_writable else cached
        if not (self._map(self._own_path) or (folder.is_local and self._map(beside))):
            self._make_again()

    def song(self, row: int) -> SongArrays:
        if not self._is_sound(row):
            self._make_again()
            if not self._is_sound(row):
                raise StavemillError(f"{self._path} reads back wrong after being written. Check that disk.")
        return self._arrays.song(row)

    def _is_sound(self, row: int) -> bool:
        if row not in self._checked:
            try:
                if _checksum(self._path, row, self._arrays.song(row)) != self._checksums[row]:
                    return False
            except (ValueError, IndexError):  # Damaged offsets, or too few rows.
                return False
            self._checked.add(row)
        return True

    def _map(self, path: Path) -> bool:
        """False if the copy is absent, is unreadable, or dates from before the checksums."""
        try:
            # The mapping outlives the file descriptor, so thousands of shards can be mapped at once.
            with pa.memory_map(os.fsencode(path)) as mapped:
                songs = pa.ipc.open_file(mapped).get_batch(0)
            songs.validate()
            self._arrays, self._checksums = ShardArrays.of(songs), songs.column("crc32").to_numpy()
        except (OSError, ValueError, KeyError, pa.ArrowException):
            return False
        self._path = path
        self._checked: set[int] = set()
        return True

    def _make_again(self) -> None:
        shard = pq.ParquetFile(pa.BufferReader(read_listed(self._folder, self._entry)))
        write_arrow_copy(self._own_path, shard.read(use_threads=False))
        if not self._map(self._own_path):
            raise StavemillError(
                f"{self._own_path} cannot be mapped into memory. Free some, or use another disk."
            )
