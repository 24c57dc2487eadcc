"""A collection on disk: score files, one table of records, and a marker with the format version."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from stavemill.common import StavemillError, atomic_write
from stavemill.common.format_versions import parse_versioned, versioned_json
from stavemill.common.locks import hold_lock
from stavemill.scraper.collection.records import (
    LICENSE_CONFLICT,
    LICENSE_UNCONFIRMED,
    NO_RECORDS,
    Record,
    merge_records,
    records_frame,
)

FORMAT_VERSION = 1
MARKER = "stavemill-collection.json"
RECORDS = "records.parquet"
WORK_FOLDER = ".work"
MAX_SCORE_BYTES = 256 * 2**20
_SCORE_PATH = re.compile(r"scores/[0-9]{1,2}/[0-9]+\.[a-z]+")

LeftOut = dict[str, list[str]]  # names, by reason


@dataclass(frozen=True)
class GatherSummary:
    """What a run of the scraper did."""

    folder: Path
    n_scores: int  # in the collection now
    n_added: int
    n_without_score: int  # records that have no score file
    left_out: LeftOut
    guessed: dict[str, list[str]] = field(default_factory=dict)


def unfinished_command(marker: bytes, name: str) -> str | None:
    """The command that was cut short while it wrote the collection, if one was."""
    remedy = "Gather the collection again, in a new folder."
    return parse_versioned(marker, FORMAT_VERSION, name, "collection marker", remedy).get("unfinished")


def unfinished_error(name: str, command: str) -> StavemillError:
    return StavemillError(
        f"{name} says that `scraper {command}` has not finished this collection. "
        "Let it finish or run it again, or remove the collection."
    )


def load_records(data: bytes, name: str) -> pl.DataFrame:
    try:
        return pl.read_parquet(data, columns=NO_RECORDS.columns)
    except pl.exceptions.PolarsError as error:
        raise StavemillError(f"{name} is damaged. Delete it and run the scraper again.") from error


def score_path(site_id: str, suffix: str) -> str:
    return f"scores/{site_id[-2:]}/{site_id}{suffix}"


def now_milliseconds() -> int:
    return int(time.time()) * 1000


class Collection:
    """An open collection. New scores become part of it at `commit`, and until then it is unfinished."""

    def __init__(self, folder: Path, command: str) -> None:
        self.folder = folder
        self._command = command
        marker, records = folder / MARKER, folder / RECORDS
        unfinished = unfinished_command(marker.read_bytes(), str(marker)) if marker.exists() else None
        if unfinished not in (None, command):
            raise unfinished_error(str(marker), str(unfinished))
        if records.exists() and not marker.exists():
            raise StavemillError(f"{records} is not part of a collection. Choose another folder with --out.")
        self._resumed = self._marked = unfinished is not None
        self._records = load_records(records.read_bytes(), str(records)) if records.exists() else NO_RECORDS
        recorded = self._records.select("site_id", "path").drop_nulls().iter_rows()
        # The path of each score that the collection holds, by id.
        self.paths: dict[str, str] = {
            site_id: path for site_id, path in recorded if os.path.exists(f"{folder}/{path}")
        }
        self._n_before = len(self.paths)

    def begin(self) -> None:
        """Mark the collection as unfinished, so that a build refuses it if this run is killed."""
        if not self._marked:
            self._write_marker(self._command)

    def add_score(self, site_id: str, suffix: str, data: bytes) -> None:
        """Store a score, unless the collection has one with this id."""
        if site_id in self.paths:
            return
        path = score_path(site_id, suffix)
        target = Path(f"{self.folder}/{path}")
        if not self._resumed and target.exists() and target.read_bytes() != data:
            raise StavemillError(f"{target} is not part of the collection, and is in the way. Move it away.")
        self.begin()
        # No temporary name is needed: a file counts only once `commit` has recorded it.
        try:
            target.write_bytes(data)
        except FileNotFoundError:
            target.parent.mkdir(parents=True)
            target.write_bytes(data)
        self.paths[site_id] = path

    def commit(
        self, records: Iterable[Record], left_out: LeftOut, confirmed: Sequence[str] = ()
    ) -> GatherSummary:
        """Save `records`, which update older ones of the same scores, and finish the collection.

        `confirmed` are ids whose stored file is now known to be their page's.
        """
        gathered = records_frame(
            {"gathered_at": now_milliseconds()} | record | {"path": self.paths.get(record["site_id"])}
            for record in records
        )
        # A score's page repeats the uploader's claim, which does not settle a known doubt.
        is_settled = (pl.col("license") == LICENSE_UNCONFIRMED) & pl.col("site_id").is_in(list(confirmed))
        doubts = self._records.filter(
            pl.col("license").is_in([LICENSE_CONFLICT, LICENSE_UNCONFIRMED]), ~is_settled
        )
        table = merge_records([doubts.select("site_id", "license"), gathered, self._records], "site_id")
        self.begin()
        if self._resumed:
            self._remove_unrecorded(set(table["path"]))
        if len(self.paths) > self._n_before and hasattr(os, "sync"):
            os.sync()  # one flush for all the scores, before the table vouches for them
        with atomic_write(self.folder / RECORDS) as partial:
            table.write_parquet(partial)
        self._write_marker(None)
        n_scores = len(self.paths)
        left_out = {reason: names for reason, names in left_out.items() if names}
        return GatherSummary(
            self.folder, n_scores, n_scores - self._n_before, table.height - n_scores, left_out
        )

    def _write_marker(self, unfinished: str | None) -> None:
        with atomic_write(self.folder / MARKER) as partial:
            partial.write_bytes(versioned_json({"unfinished": unfinished}, FORMAT_VERSION))
        self._marked = unfinished is not None

    def _remove_unrecorded(self, recorded: set[str]) -> None:
        """Remove what a killed run wrote and this one did not ask for: any of it may be cut short."""
        for file in self.folder.glob("scores/*/*"):
            path = file.relative_to(self.folder).as_posix()
            if path not in recorded and _SCORE_PATH.fullmatch(path):
                file.unlink()


def exclusive(folder: Path) -> AbstractContextManager[None]:
    """Keep other runs of the scraper out of `folder`."""
    return hold_lock(folder / ".lock", f"Another scraper is writing to {folder}. Wait for it to finish.")


@contextmanager
def open_collection(folder: Path, command: str) -> Iterator[Collection]:
    """The collection in `folder`, new or not, for `scraper COMMAND` to add to."""
    with exclusive(folder / WORK_FOLDER):
        yield Collection(folder, command)
