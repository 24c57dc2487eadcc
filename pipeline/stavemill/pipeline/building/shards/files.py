"""The two Parquet files that a task writes: its scores as MusPy JSON, and their tokens.

Each writer notes in a score's conversion row where it has put that score.
"""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.common.folder import Folder
from stavemill.dataset.arrow_copy import arrow_copy_name, write_arrow_copy
from stavemill.pipeline.building.parquet_files import ID_DIGITS, new_spool, parquet_file, write_named_by_hash

_MUSPY_SCHEMA = pa.schema({"id": pa.string(), "sha256": pa.string(), "muspy_json": pa.string()})
_MUSPY_GROUP_BYTES = 2 * 2**20
"""The most JSON that a worker holds uncompressed, and that reading one score has to decompress."""

Arrays = tuple[np.ndarray, np.ndarray]
"""A song's tokens and signatures."""


class MuspyFile:
    """A Parquet file of MusPy JSON, compressed as the scores come."""

    def __init__(self) -> None:
        self._sink = new_spool()
        # Level -1 takes a third of the time of level 1, and still shrinks the JSON tenfold.
        options = {"compression": "zstd", "compression_level": -1, "use_dictionary": False}
        self._writer = pq.ParquetWriter(self._sink, _MUSPY_SCHEMA, write_statistics=False, **options)
        self._rows: list[dict[str, Any]] = []
        self._waiting: list[bytes] = []

    def add(self, row: dict[str, Any], muspy_json: bytes) -> None:
        self._rows.append(row)
        self._waiting.append(muspy_json)
        if sum(map(len, self._waiting)) >= _MUSPY_GROUP_BYTES:
            self._compress_waiting()

    def _compress_waiting(self) -> None:
        texts = pa.array(self._waiting, pa.string())
        names = _name_columns(self._rows[-len(texts) :])
        self._writer.write_table(pa.Table.from_arrays([*names.values(), texts], schema=_MUSPY_SCHEMA))
        self._waiting.clear()

    def write(self, out: Folder) -> None:
        if self._waiting:
            self._compress_waiting()
        self._writer.close()
        if self._rows:
            path = write_named_by_hash(out, "muspy/scores", self._sink)["path"]
            for index, row in enumerate(self._rows):
                row["muspy_file"], row["muspy_row"] = path, index


def _name_columns(rows: list[dict[str, Any]]) -> dict[str, pa.Array]:
    hashes = [row["sha256"] for row in rows]
    return {
        "id": pa.array([sha256[:ID_DIGITS] for sha256 in hashes], pa.string()),
        "sha256": pa.array(hashes, pa.string()),
    }


def write_shard(out: Folder, songs: list[tuple[dict[str, Any], Arrays]]) -> dict[str, Any]:
    rows = [row for row, _ in songs]
    columns = _name_columns(rows)
    content = hashlib.sha256("".join(row["sha256"] for row in rows).encode())
    for part, (name, dtype) in enumerate((("tokens", "<u2"), ("signatures", "<i4"))):
        arrays = [song[part].ravel() for _, song in songs]
        starts = np.cumsum([0, *map(len, arrays)]).astype("<i4")
        values = np.concatenate(arrays).astype(dtype, copy=False)
        columns[name] = pa.ListArray.from_arrays(starts, values)
        content.update(starts.data)
        content.update(values.data)
    shard = pa.Table.from_arrays(list(columns.values()), list(columns))
    # Without a dictionary, Zstandard sees the music's repeats, and the file is a quarter smaller.
    parquet = parquet_file([shard], write_statistics=False, use_dictionary=False)
    entry = write_named_by_hash(out, "shards/tokens", parquet)
    if out.is_local:
        write_arrow_copy(Path(out.location(arrow_copy_name(entry["sha256"]))), shard)
    for index, row in enumerate(rows):
        row["shard_file"], row["shard_row"] = entry["path"], index
    return entry | {"rows": len(rows), "content_sha256": content.hexdigest()}
