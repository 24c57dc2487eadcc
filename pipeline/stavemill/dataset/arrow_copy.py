"""The uncompressed Arrow copy of a token shard, which can be memory-mapped where Parquet cannot."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from stavemill.common import StavemillError, atomic_write
from stavemill.common.folder import Folder
from stavemill.dataset.layout import ARROW_COPIES, read_listed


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

    def song(self, row: int) -> tuple[NDArray[np.uint16], NDArray[np.int32]]:
        tokens = self.tokens[self.token_starts[row] : self.token_starts[row + 1]]
        signatures = self.signatures[self.signature_starts[row] : self.signature_starts[row + 1]]
        return tokens, signatures.reshape(-1, 4)


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stavemill"


def arrow_copy_name(shard_sha256: str) -> str:
    return f"{ARROW_COPIES}/{shard_sha256}.arrow"


def write_arrow_copy(path: Path, shard: pa.Table) -> None:
    songs = shard.select(["tokens", "signatures"]).combine_chunks()
    with atomic_write(path) as partial, pa.ipc.new_file(str(partial), songs.schema) as writer:
        writer.write_table(songs)


def map_shard(folder: Folder, entry: Mapping[str, Any]) -> ShardArrays:
    """Map the copy of the shard that a manifest entry names, making it first if it is not there."""
    name = arrow_copy_name(entry["sha256"])
    path = Path(folder.location(name))
    is_writable = os.access(path.parent if path.parent.exists() else folder.root, os.W_OK)
    if not (folder.is_local and (is_writable or path.exists())):
        path = user_cache() / name
    if not path.exists():
        shard = pq.ParquetFile(pa.BufferReader(read_listed(folder, entry)))
        write_arrow_copy(path, shard.read(use_threads=False))
    try:
        # The mapping outlives the file descriptor, so thousands of shards can be mapped at once.
        with pa.memory_map(str(path)) as mapped:
            return ShardArrays.of(pa.ipc.open_file(mapped).get_batch(0))
    except pa.ArrowInvalid as error:
        raise StavemillError(f"{path} is damaged. Delete it, and it will be made again.") from error
