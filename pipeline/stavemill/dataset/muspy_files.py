"""Reading stored MusPy JSON. Scores that are asked for in order of storage cost one read a row group."""

from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.common import StavemillError
from stavemill.common.folder import Folder


def stored_muspy_json(folder: Folder, name: str, row: int) -> bytes:
    """One row of a MusPy file. Only the row group that holds it is read."""
    try:
        starts = _row_group_starts(folder.root, name)
        group = bisect_right(starts, row) - 1
        return _row_group(folder.root, name, group)[row - starts[group]].as_buffer().to_pybytes()
    except (FileNotFoundError, pa.ArrowInvalid) as error:
        raise StavemillError(
            f"{folder.location(name)} is missing or damaged. Copy it again, or run `pipeline build` again."
        ) from error


# A file is named by its hash, so what is remembered of it cannot go stale.
@lru_cache(maxsize=16)
def _row_group_starts(root: str, name: str) -> list[int]:
    with Folder(root).open(name) as file:
        footer = pq.read_metadata(file)
    return [0, *accumulate(footer.row_group(group).num_rows for group in range(footer.num_row_groups - 1))]


@lru_cache(maxsize=4)
def _row_group(root: str, name: str, group: int) -> pa.ChunkedArray:
    with Folder(root).open(name) as file:
        return pq.ParquetFile(file).read_row_group(group, ["muspy_json"], use_threads=False).column(0)
