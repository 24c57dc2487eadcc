"""The work and split that a folder has given each score, and getting them back if their file is lost."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.format_versions import check_format_version
from stavemill.dataset import layout
from stavemill.dataset.manifest import parse_manifest
from stavemill.pipeline.building.parquet_files import parquet_file, read_frame, row_groups
from stavemill.pipeline.building.settings import BuildSettings

PLACEMENT_COLUMNS = ("sha256", "notes_hash", "work", "split")
SPARE_PLACEMENTS = "build-state/placements.parquet"

_ROWS = pl.Schema(dict.fromkeys(PLACEMENT_COLUMNS, pl.String()))
UNREADABLE = (
    OSError, KeyError, TypeError, ValueError, pa.ArrowException, pl.exceptions.PolarsError, StavemillError,
)  # fmt: skip


@dataclass(frozen=True)
class Placements:
    """Every score that the folder has ever placed, and how it places new ones."""

    seed: int
    rows: pl.DataFrame
    split_by: str | None = None
    freeze_holdouts: bool = False
    format_version: int = layout.FORMAT_VERSION
    """The format version of the build that found the works."""
    is_published: bool = False
    """Whether these come from a published manifest, which a rebuild follows exactly."""

    @classmethod
    def empty(cls, seed: int) -> "Placements":
        return cls(seed, pl.DataFrame(schema=_ROWS))

    @classmethod
    def listed(cls, manifest: dict[str, Any], listing: pl.DataFrame) -> "Placements":
        """The placements that a split list records."""
        placed = listing.drop_nulls(PLACEMENT_COLUMNS)
        # Copies of one file can be given several splits, and the lowest stands for them.
        placed = placed.sort(pl.col("split").cast(pl.Enum(layout.SPLITS)), maintain_order=True)
        rows = placed.select(PLACEMENT_COLUMNS).unique("sha256", keep="first")
        seed, version = manifest["settings"]["seed"], manifest["format_version"]
        return cls(seed, rows, format_version=version, **manifest.get("splitting", {}))

    @classmethod
    def load(cls, out: Folder) -> "Placements | None":
        """From their file, or else from its spare copy, or else from the split lists."""
        for name in (layout.PLACEMENTS, SPARE_PLACEMENTS):
            try:
                rows, notes = read_frame(out, name)
                stored = cls(
                    int(notes["seed"]),
                    rows.select(PLACEMENT_COLUMNS),
                    format_version=int(notes.get("format_version", 1)),
                    **json.loads(notes.get("splitting", "{}")),
                )
            except UNREADABLE:
                continue
            check_format_version(stored.format_version, layout.FORMAT_VERSION, out.location(name))
            return stored
        found = [cls.listed(*each) for each in split_lists(out).values()]
        if found:
            rows = pl.concat([each.rows for each in found]).unique("sha256", keep="first")
            return replace(found[-1], rows=rows)
        if out.exists(layout.PLACEMENTS):
            raise StavemillError(
                f"{out.location(layout.PLACEMENTS)} is damaged, and so are the split lists. "
                "Restore it, or delete it to split afresh."
            )
        return None

    @classmethod
    def of_folder(cls, out: Folder, settings: BuildSettings) -> "Placements":
        """What a build with these settings starts from. Another seed starts afresh."""
        own = cls.load(out) or cls.empty(0)
        if settings.seed in (None, own.seed):
            return own
        return replace(cls.empty(settings.seed or 0), split_by=own.split_by)

    def asked_for(self, settings: BuildSettings) -> "Placements":
        """With the settings' own `split_by` and `freeze_holdouts`. Another `split_by` starts afresh."""
        wanted = self
        split_by = None if settings.split_by == "work" else settings.split_by or self.split_by
        if split_by != self.split_by:
            wanted = replace(Placements.empty(self.seed), split_by=split_by)
        if settings.freeze_holdouts is not None:
            wanted = replace(wanted, freeze_holdouts=settings.freeze_holdouts)
        return wanted

    @property
    def splitting(self) -> dict[str, Any]:
        """The manifest's `splitting` field."""
        return {"split_by": self.split_by, "freeze_holdouts": self.freeze_holdouts}

    def to_file(self, departed: pl.DataFrame) -> IO[bytes]:
        """`departed` has the fingerprints of the placed scores that are no longer in the sources."""
        rows = self.rows.join(departed, "sha256", "left").sort("sha256")
        notes = {"seed": str(self.seed), "format_version": str(self.format_version)}
        notes["splitting"] = json.dumps(self.splitting)
        # No manifest has its hash, and unnoticed damage could send a training song to a holdout.
        return parquet_file(row_groups(rows), notes, write_page_checksum=True)


def split_lists(out: Folder) -> dict[str, tuple[dict[str, Any], pl.DataFrame]]:
    """Each subset's manifest and placements, widest first. A damaged one is left out: a build replaces it."""
    found = {}
    for subset in layout.built_subsets(out):
        with suppress(*UNREADABLE):
            manifest = parse_manifest(out.read(layout.manifest_path(subset)), subset)
            found[subset] = manifest, listed_frame(out, manifest["songs"], [*PLACEMENT_COLUMNS, "status"])
    return found


def listed_frame(out: Folder, entry: dict[str, Any], columns: list[str]) -> pl.DataFrame:
    return pl.DataFrame(pq.ParquetFile(pa.BufferReader(layout.read_listed(out, entry))).read(columns))
