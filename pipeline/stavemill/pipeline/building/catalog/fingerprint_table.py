"""The fingerprints of all the scores that a folder knows. They take more memory than any other table."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from stavemill.common.folder import Folder
from stavemill.dataset import layout
from stavemill.dataset.works.fingerprints import FINGERPRINT_WIDTH, Fingerprints
from stavemill.pipeline.building import state
from stavemill.pipeline.building.catalog.placements import (
    SPARE_PLACEMENTS,
    UNREADABLE,
    listed_frame,
    split_lists,
)

_COLUMNS = pl.Schema({"sha256": pl.String(), "fingerprint": pl.Binary()})
_ROWS_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class FingerprintTable:
    places: pl.DataFrame
    """Each sha256, and its `place` in the matrix."""
    matrix: Fingerprints

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "FingerprintTable":
        """From sha256 and fingerprint. Those of format version 1 are shorter, and are filled out with zeros."""
        matrix = np.empty((len(rows), FINGERPRINT_WIDTH), np.uint8)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows["fingerprint"].slice(start, _ROWS_AT_ONCE).to_list()
            joined = b"".join(each.ljust(FINGERPRINT_WIDTH, b"\0") for each in some)
            matrix[start : start + len(some)] = np.frombuffer(joined, np.uint8).reshape(len(some), -1)
        return cls(rows.select("sha256", place=pl.int_range(pl.len())), matrix)

    def groups(self, scores: pl.DataFrame) -> Iterator[pa.Table]:
        """The sha256 and fingerprint of each of `scores`, in order, some at a time."""
        found = scores.select("sha256").join(self.places, "sha256", maintain_order="left")
        for start in range(0, max(len(found), 1), _ROWS_AT_ONCE):
            some = found.slice(start, _ROWS_AT_ONCE)
            data = pa.py_buffer(self.matrix[some["place"].to_numpy()].reshape(-1))
            column = pa.Array.from_buffers(pa.binary(FINGERPRINT_WIDTH), len(some), [None, data])
            yield some.select("sha256").to_arrow().append_column("fingerprint", column)


def earlier_fingerprints(out: Folder, hashes: pl.Series) -> pl.DataFrame:
    """What the folder still has for these scores, which this build has not read."""
    found = [pl.DataFrame(schema=_COLUMNS)]
    tables = _stored_fingerprints(out)
    while len(hashes) and (table := next(tables, None)) is not None:
        found.append(table.filter(pl.col("sha256").is_in(hashes.implode())).drop_nulls().unique("sha256"))
        hashes = hashes.filter(~hashes.is_in(found[-1]["sha256"].implode()))
    return pl.concat(found)


def _stored_fingerprints(out: Folder) -> Iterator[pl.DataFrame]:
    for name in (layout.PLACEMENTS, SPARE_PLACEMENTS, state.CONVERSIONS):
        with suppress(*UNREADABLE):
            yield pl.DataFrame(out.table(name, _COLUMNS.names())).select(_COLUMNS.names())
    for manifest, listing in split_lists(out).values():
        with suppress(*UNREADABLE):
            songs = listing.filter(status="ok").select("sha256")
            yield songs.hstack(listed_frame(out, manifest["fingerprints"], ["fingerprint"]))
