"""The last stage of a build: catalog, splits and manifests. Until it ends, the previous dataset stands."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa

from stavemill.common import StavemillError
from stavemill.common.folder import Content, Folder
from stavemill.dataset import layout
from stavemill.dataset.arrow_copy import arrow_copy_name
from stavemill.dataset.manifest import listed_files
from stavemill.pipeline.building import state
from stavemill.pipeline.building.catalog.assembly import catalog_file, make_catalog
from stavemill.pipeline.building.catalog.curation import check_split_by
from stavemill.pipeline.building.catalog.fingerprint_table import FingerprintTable, earlier_fingerprints
from stavemill.pipeline.building.catalog.manifests import (
    count_reasons,
    is_song,
    subset_rows,
    write_subset,
)
from stavemill.pipeline.building.catalog.placements import (
    SPARE_PLACEMENTS,
    Placements,
    split_lists,
)
from stavemill.pipeline.building.catalog.remarks import split_remarks
from stavemill.pipeline.building.parquet_files import describe_spool
from stavemill.pipeline.building.settings import QUALITY_FILTERS, BuildSettings
from stavemill.pipeline.building.shards.cache import Conversions
from stavemill.pipeline.building.summary import describe_reasons


@dataclass(frozen=True)
class Committed:
    catalog: pl.DataFrame
    manifests: dict[str, dict[str, Any]]
    """Those that this build wrote."""
    manifest_sha256: str
    used_files: set[str]
    notes: list[str]


def commit(
    inputs: pl.DataFrame,
    conversions: Conversions,
    placements: Placements,
    wanted: pl.Expr,
    settings: BuildSettings,
    out: Folder,
    check_lock: Callable[[], None],
    input_notes: Sequence[str] = (),
) -> Committed:
    """Turn converted scores into the dataset."""
    if not placements.is_published:
        placements = placements.asked_for(settings)
        check_split_by(placements.split_by, inputs.schema)
    stored_conversions = conversions.to_file(inputs["sha256"])
    # Arrow keeps what it has freed for itself, where NumPy and Polars cannot use it.
    pa.default_memory_pool().release_unused()
    fingerprints = _take_fingerprints(conversions, inputs, placements, settings, out)
    pa.default_memory_pool().release_unused()
    current, keep = conversions.current(settings), settings.recorded()["keep"]
    catalog, placements = make_catalog(inputs, current, fingerprints, placements, wanted, keep)
    subsets = layout.SUBSETS[layout.SUBSETS.index(settings.subset) :]
    songs = catalog.select("tier", "status").filter(is_song)
    filled = [name for name in subsets if len(subset_rows(songs, name))]
    if settings.subset not in filled:
        raise StavemillError(" ".join([_explain_nothing_usable(catalog, settings, out), *input_notes]))

    marker, earlier = state.claim(out), split_lists(out)
    still_placed = {
        name: manifest for name, (manifest, listing) in earlier.items() if _still_holds(listing, placements)
    }
    kept, notes = _manifests_to_keep(still_placed, marker["asked_for"], subsets, settings)
    notes += split_remarks(catalog, placements)
    manifests = {
        name: write_subset(
            out, name, catalog, fingerprints, conversions.shards, settings, placements.splitting
        )
        for name in reversed(filled)
        if name not in kept
    }
    standing = kept | manifests
    asked_for = [name for name in standing if name in (settings.subset, *marker["asked_for"])]
    departed = placements.rows.join(catalog.drop_nulls("notes_hash"), "sha256", "anti")
    departed = pl.concat(map(pl.DataFrame, fingerprints.groups(departed)))
    stored_catalog = catalog_file(catalog)
    catalog_entry = {"path": layout.CATALOG, **describe_spool(stored_catalog)}
    files: dict[str, Content] = {
        state.CONVERSIONS: stored_conversions,
        **{name: placements.to_file(departed) for name in (SPARE_PLACEMENTS, layout.PLACEMENTS)},
        layout.CATALOG: stored_catalog,
        **{
            layout.manifest_path(name): layout.versioned_json(manifest)
            for name, manifest in manifests.items()
        },
        layout.MARKER: layout.versioned_json(
            {"subset": settings.subset, "asked_for": sorted(asked_for), "catalog": catalog_entry}
        ),
    }
    check_lock()
    out.write_all(files)
    for name in sorted(earlier.keys() - standing.keys()):
        out.remove(layout.manifest_path(name))
        cause = (
            "it has no songs now"
            if name in subsets
            else f"its splits have changed. To build it again, use --subset {name}"
        )
        notes.append(f"Removed the {name} subset: {cause}.")

    used = set(catalog["muspy_file"].drop_nulls().unique())
    for manifest in standing.values():
        used |= {entry["path"] for entry in listed_files(manifest)}
        used |= {arrow_copy_name(shard["sha256"]) for shard in manifest["shards"]}
    sha256 = hashlib.sha256(layout.versioned_json(manifests[settings.subset])).hexdigest()
    return Committed(catalog, dict(reversed(manifests.items())), sha256, used, [*input_notes, *notes])


def _take_fingerprints(
    conversions: Conversions,
    inputs: pl.DataFrame,
    placements: Placements,
    settings: BuildSettings,
    out: Folder,
) -> FingerprintTable:
    """Fingerprints of the readable and the placed scores. They are dropped from `conversions`, to save memory."""
    usable = inputs.select("sha256", "reason").filter(pl.col("reason").is_null())["sha256"]
    known = pl.concat([usable, placements.rows["sha256"]]).implode()
    read = conversions.current(settings).select("sha256", "fingerprint").drop_nulls()
    read = read.filter(pl.col("sha256").is_in(known))
    conversions.rows.drop_in_place("fingerprint")
    unread = placements.rows.join(read, "sha256", "anti")["sha256"]
    return FingerprintTable.of(pl.concat([read, earlier_fingerprints(out, unread)]))


def _still_holds(listing: pl.DataFrame, placements: Placements) -> bool:
    """Whether each song of an earlier split list is still placed where the list has it."""
    songs = listing.filter(is_song)
    return songs["sha256"].n_unique() == songs.join(placements.rows, ["sha256", "split"])["sha256"].n_unique()


def _manifests_to_keep(
    earlier: dict[str, dict[str, Any]],
    asked_for: list[str],
    subsets: tuple[str, ...],
    settings: BuildSettings,
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Wider subsets stay, and so do narrower ones that were built on purpose with other settings.

    None stays that has another seed: its test songs could be in the new subsets' training split.
    """
    kept, notes = {}, []
    for name, manifest in earlier.items():
        has_own_settings = name in asked_for and manifest["settings"] != settings.recorded()
        is_same_split = manifest["settings"]["seed"] == settings.seed
        if is_same_split and name != settings.subset and (name not in subsets or has_own_settings):
            kept[name] = manifest
            notes.append(f"The {name} subset stays as it was built. To update it, use --subset {name}.")
    return kept, notes


def _explain_nothing_usable(catalog: pl.DataFrame, settings: BuildSettings, out: Folder) -> str:
    reasons = count_reasons(catalog)
    message = f"No score is usable in the {settings.subset} subset"
    message += f" ({describe_reasons(reasons)})." if reasons else "."
    if subset_rows(catalog, settings.subset).is_empty():
        message += " It needs a metadata.csv with the columns path and genres. Or use --subset full."
    elif reasons.keys() & QUALITY_FILTERS:
        message += " --keep all turns the quality filters off."
    if layout.built_subsets(out):
        return f"{message} The dataset in {out} stays as it was."
    out.write(layout.CATALOG, catalog_file(catalog))
    return f"{message} {out}/{layout.CATALOG} gives each score's reason."
