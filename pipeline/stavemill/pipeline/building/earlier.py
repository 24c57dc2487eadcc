"""Reading the previous build in the output folder: keep its encoding, and report the songs that are dropped."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.text import as_text
from stavemill.dataset import layout
from stavemill.dataset.manifest import parse_manifest
from stavemill.pipeline.building.catalog.placements import UNREADABLE, listed_frame
from stavemill.pipeline.building.inputs.sources import STARTER, Source, describe_locations
from stavemill.tokenize import DEFAULT_ENCODING

_COLUMNS = {
    "source": pl.String,
    "path": pl.String,
    "sha256": pl.String,
    "status": pl.String,
    "has_metadata": pl.Boolean,
}


def folder_encoding(out: Folder, subset: str) -> str:
    """The encoding of this subset, or else of the one that was built last."""
    last = layout.read_marker(out)["subset"] if out.exists(layout.MARKER) else None
    for name in map(layout.manifest_path, filter(None, (subset, last, *layout.SUBSETS))):
        with suppress(FileNotFoundError, StavemillError):  # If it is damaged, this build replaces it.
            return parse_manifest(out.read(name), name)["settings"]["encoding"]
    return DEFAULT_ENCODING


def check_none_forgotten(sources: Sequence[Source], out: Folder) -> None:
    """Keep the default sources from replacing a dataset that was built from quite other ones."""
    earlier = set(_earlier_catalog(out)["source"].drop_nulls().unique()) - {STARTER}
    if earlier and earlier.isdisjoint(as_text(source.name) for source in sources):
        raise StavemillError(
            f"{out} was built from {describe_locations(sorted(earlier))}, and this command names no source. "
            "Name the sources to build from, or choose another --out."
        )


def describe_losses(scores: pl.DataFrame, out: Folder) -> Iterator[str]:
    """The songs and records that the folder has and `scores` lacks. A file that moved or was edited is no loss."""
    songs = _earlier_catalog(out).filter(status="ok")
    gone = songs.join(scores.select("sha256"), "sha256", "anti")
    gone = gone.join(scores.select("source", "path"), ["source", "path"], "anti")
    if len(gone):
        counts = gone["source"].value_counts().sort("count", "source", descending=[True, False])
        yield (
            f"Dropped {len(gone):,} of the dataset's {len(songs):,} songs, which these sources do not hold: "
            f"{describe_locations([f'{count:,} from {source}' for source, count in counts.rows()])}. "
            "To have them back in their splits, build again and name their sources too."
        )
    described = scores.group_by("sha256").agg(pl.col("has_metadata").any())
    bare = songs.filter("has_metadata").join(described.filter(~pl.col("has_metadata")), "sha256", "semi")
    if len(bare):
        yield (
            f"Songs that have lost their metadata: {len(bare):,}. "
            "If it came from --metadata or --labels-from, give that option to every build."
        )


def _earlier_catalog(out: Folder) -> pl.DataFrame:
    if layout.built_subsets(out):
        with suppress(*UNREADABLE):  # If it is damaged, this build replaces it.
            if entry := layout.read_marker(out).get("catalog"):
                return listed_frame(out, entry, list(_COLUMNS))
            return pl.DataFrame(out.table(layout.CATALOG, list(_COLUMNS)))
    return pl.DataFrame(schema=_COLUMNS)
