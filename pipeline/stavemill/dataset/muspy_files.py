"""Reading stored MusPy JSON. Scores that are asked for in order of storage cost one read a row group."""

import hashlib
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset.layout import NAME_HASH_DIGITS


class MuspyReader:
    """One file with a `muspy_json` column, checked against `sha256` or else against the hash in its name."""

    def __init__(self, folder: Folder, name: str, sha256: str | None = None) -> None:
        expected = sha256 or name.removesuffix(".parquet")[-NAME_HASH_DIGITS:]
        try:
            data = folder.read(name)
        except FileNotFoundError:
            data = None
        if data is None or not hashlib.sha256(data).hexdigest().startswith(expected):
            raise StavemillError(
                f"{folder.location(name)} is missing or damaged. Copy it again, or delete it and run "
                "`pipeline build` again."
            )
        self._file = pq.ParquetFile(pa.BufferReader(data))
        sizes = (self._file.metadata.row_group(group).num_rows for group in range(self._file.num_row_groups))
        self._starts = [0, *accumulate(sizes)]
        self._latest: tuple[int, pa.ChunkedArray | None] = -1, None

    def read(self, row: int) -> bytes:
        group = bisect_right(self._starts, row) - 1
        latest, scores = self._latest
        if scores is None or latest != group:
            scores = self._file.read_row_group(group, ["muspy_json"], use_threads=False).column(0)
            self._latest = group, scores
        return scores[row - self._starts[group]].as_buffer().to_pybytes()


class MuspyPlace(NamedTuple):
    """Where one score is stored. It is small enough to send to a worker for each score."""

    root: str
    name: str
    row: int
    sha256: str | None = None

    def read(self) -> bytes:
        return _recent_reader(self.root, self.name, self.sha256).read(self.row)


# A file is known by its hash, so what is remembered of it cannot go stale.
@lru_cache(maxsize=4)
def _recent_reader(root: str, name: str, sha256: str | None) -> MuspyReader:
    return MuspyReader(Folder(root), name, sha256)
