"""The work and split that a folder has given each score, and getting them back if their file is lost."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.format_versions import check_format_version
from stavemill.dataset import layout
from stavemill.dataset.columns import LISTING_COLUMNS, own_columns
from stavemill.dataset.manifest import parse_manifest
from stavemill.pipeline.building.catalog.names import TEXTS, as_texts, title_keys
from stavemill.pipeline.building.parquet_files import parquet_file, read_frame, row_groups
from stavemill.pipeline.building.settings import BuildSettings

PLACEMENT_COLUMNS = ("sha256", "notes_hash", "work", "split")
LABELS = pl.Schema({"sha256": pl.String(), "titles": TEXTS, "values": TEXTS})
"""What links a score beside its notes: the keys of its title, and its cell of the `split_by` column."""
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
    is_afresh: bool = False
    """Whether this build has dropped the folder's earlier placements."""
    labels: pl.DataFrame = field(default_factory=LABELS.to_frame)
    """They are kept for the scores that leave the sources, which still draw their titles and artists."""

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
            if "titles" not in rows:  # Format versions 1 and 2.
                return replace(stored, labels=_listed_labels(out, stored.split_by))
            return replace(stored, labels=rows.select(LABELS.names()))
        found = [cls.listed(*each) for each in split_lists(out).values()]
        if found:
            rows = pl.concat([each.rows for each in found]).unique("sha256", keep="first")
            return replace(found[-1], rows=rows, labels=_listed_labels(out, found[-1].split_by))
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
        if settings.seed is None or settings.seed == own.seed:
            return own
        return own._afresh(settings, "--seed", settings.seed, own.split_by)

    def asked_for(self, settings: BuildSettings) -> "Placements":
        """With the settings' own `split_by` and `freeze_holdouts`. Another `split_by` starts afresh."""
        wanted = self
        split_by = None if settings.split_by == "work" else settings.split_by or self.split_by
        if split_by != self.split_by:
            wanted = self._afresh(settings, "--split-by", self.seed, split_by)
        if settings.freeze_holdouts is not None:
            wanted = replace(wanted, freeze_holdouts=settings.freeze_holdouts)
        return wanted

    def _afresh(self, settings: BuildSettings, option: str, seed: int, split_by: str | None) -> "Placements":
        if self.freeze_holdouts and settings.freeze_holdouts is None:
            raise StavemillError(
                f"The holdouts of {settings.out} are frozen, and another {option} would replace them. Build into "
                "a new --out. Or add --no-freeze-holdouts, or --freeze-holdouts to freeze the new ones."
            )
        is_afresh = self.is_afresh or len(self.rows) > 0
        return replace(Placements.empty(seed), split_by=split_by, is_afresh=is_afresh)

    @property
    def splitting(self) -> dict[str, Any]:
        """The manifest's `splitting` field."""
        return {"split_by": self.split_by, "freeze_holdouts": self.freeze_holdouts}

    def to_file(self, departed: pl.DataFrame) -> IO[bytes]:
        """`departed` has the fingerprints of the placed scores that are no longer in the sources."""
        merged = (pl.col(name).list.explode().drop_nulls().unique().sort() for name in ("titles", "values"))
        labels = self.labels.group_by("sha256").agg(merged)
        rows = self.rows.join(departed, "sha256", "left").join(labels, "sha256", "left").sort("sha256")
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


def labels_of(rows: pl.DataFrame, split_by_cells: pl.Series) -> pl.DataFrame:
    """The `LABELS` of rows that have sha256, title and composer."""
    return rows.select("sha256", titles=title_keys(rows), values=as_texts(split_by_cells))


def _listed_labels(out: Folder, split_by: str | None) -> pl.DataFrame:
    found = [LABELS.to_frame()]
    for manifest, _ in split_lists(out).values():
        by = [split_by] if split_by and split_by in LISTING_COLUMNS | own_columns(manifest) else []
        rows = listed_frame(out, manifest["songs"], list({"sha256", "title", "composer", *by}))
        cells = rows.with_columns(cells=pl.col(by[0]) if by else pl.lit(None, pl.String))["cells"]
        found.append(labels_of(rows, cells))
    return pl.concat(found)


def listed_frame(out: Folder, entry: dict[str, Any], columns: list[str]) -> pl.DataFrame:
    return pl.DataFrame(pq.ParquetFile(pa.BufferReader(layout.read_listed(out, entry))).read(columns))
