"""Writing Parquet so that equal rows give equal bytes, and naming a file by those bytes."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.common.folder import Folder
from stavemill.dataset.layout import NAME_HASH_DIGITS, is_whole

if TYPE_CHECKING:
    import polars as pl

ID_DIGITS = 16
"""Of a file's SHA-256, in a score's id."""
ROWS_IN_A_GROUP = 1 << 15
_MOST_BYTES_IN_MEMORY = 32 * 2**20


def new_spool() -> IO[bytes]:
    """A file being made: in memory while it is small, and then on a temporary disk."""
    return tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)


def row_groups(frame: pl.DataFrame) -> Iterator[pa.Table]:
    """A frame in pieces, since turning all of it into Arrow at once would copy all its text."""
    for start in range(0, max(len(frame), 1), ROWS_IN_A_GROUP):
        yield frame.slice(start, ROWS_IN_A_GROUP).to_arrow()


def parquet_file(
    groups: Iterable[pa.Table], notes: dict[str, str] | None = None, **options: Any
) -> IO[bytes]:
    """One or more tables as the row groups of a file, with `notes` in its footer."""
    spool, writer = new_spool(), None
    for group in groups:
        schema = group.schema.with_metadata(notes) if notes else group.schema
        writer = writer or pq.ParquetWriter(spool, schema, **{"compression": "zstd", **options})
        # Page breaks follow the chunks, which depend on how many threads made the table.
        writer.write_table(group.combine_chunks())
    assert writer is not None
    writer.close()
    return spool


def read_frame(folder: Folder, name: str) -> tuple[pl.DataFrame, dict[str, str]]:
    """What `parquet_file` wrote: the rows and the notes. A damaged file raises `pa.ArrowInvalid`."""
    import polars as pl

    with folder.open(name) as file:
        try:
            stored = pq.ParquetFile(file, page_checksum_verification=True)
            groups = (
                stored.read_row_group(index, use_threads=False) for index in range(stored.num_row_groups)
            )
            notes = {
                key.decode(): value.decode() for key, value in (stored.schema_arrow.metadata or {}).items()
            }
            return pl.concat(map(pl.DataFrame, groups)), notes
        except (OSError, ValueError) as error:
            if getattr(error, "errno", None):  # The disk's own errors have a number, and pyarrow's have none.
                raise
            raise pa.ArrowInvalid(str(error)) from error


def cache_file(groups: Iterable[pa.Table], notes: dict[str, str]) -> IO[bytes]:
    """A file of the build's own state: quick to write, and with a checksum on each page."""
    quick = {"compression": "lz4", "write_statistics": False, "use_dictionary": False}
    return parquet_file(groups, notes, write_page_checksum=True, **quick)


def describe_spool(spool: IO[bytes]) -> dict[str, Any]:
    """A file's entry for a manifest, less its path."""
    spool.seek(0)
    sha256 = hashlib.file_digest(spool, "sha256").hexdigest()  # type: ignore[call-overload]
    return {"sha256": sha256, "bytes": spool.seek(0, os.SEEK_END)}


def write_named_by_hash(folder: Folder, prefix: str, spool: IO[bytes]) -> dict[str, Any]:
    """Write `prefix`-HASH.parquet, and close the spool. Returns the file's entry for a manifest."""
    with spool:
        entry = describe_spool(spool)
        path = f"{prefix}-{entry['sha256'][:NAME_HASH_DIGITS]}.parquet"
        if not (folder.exists(path) and is_whole(folder, path)):
            folder.write(path, spool)
    return {"path": path, **entry}
