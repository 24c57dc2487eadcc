"""The build, from sources to manifests."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.pipeline.building import state
from stavemill.pipeline.building.inputs.sources import (
    Source,
    default_sources,
    describe_locations,
    list_sources,
)
from stavemill.pipeline.building.locking import lock_folder
from stavemill.pipeline.building.settings import BuildSettings
from stavemill.pipeline.building.summary import BuildSummary, OnProgress
from stavemill.pipeline.building.versions import code_versions
from stavemill.pipeline.building.workers.cluster import Cluster
from stavemill.pipeline.building.workers.watch import PASSING_REASONS

if TYPE_CHECKING:
    import polars as pl


def build(
    settings: BuildSettings, progress: OnProgress = lambda stage, n_done, n_total: None
) -> BuildSummary:
    """Build a subset and the narrower ones, doing only what earlier builds in the folder have not.

    Args:
        settings: The sources, the output folder and the options.
        progress: Called with a stage's name, how many more of its items are done, and their total if known.
    """
    out = Folder(settings.out)
    state.read_marker(out)
    progress("Listing files", 0, None)
    sources = list_sources(settings.sources, out)
    try:
        with lock_folder(out) as check_lock:
            description = describe_locations(settings.sources)
            if not sources:
                locations, description = default_sources(out)
                sources = list_sources(locations, out)
            return replace(
                _build_if_changed(sources, settings, out, check_lock, progress), sources=description
            )
    except OSError as error:
        raise StavemillError(
            f"The build in {out} stopped: {error}. Once that is put right, run it again: "
            "it goes on from where it stopped."
        ) from error


def _build_if_changed(
    sources: Sequence[Source],
    settings: BuildSettings,
    out: Folder,
    check_lock: Callable[[], None],
    progress: OnProgress,
) -> BuildSummary:
    request = _request_hash(sources, settings)
    last = state.read_last_build(out)
    if last.get("request") == request and last["outputs"] == state.output_stamps(out):
        return replace(
            BuildSummary(**last["summary"]), out=str(out), n_read=0, notes=["Nothing has changed."]
        )
    summary = _build(sources, settings, out, check_lock, progress)
    # A rebuild is compared afresh each time, and a file that the machine may have failed is tried again.
    is_final = summary.comparison is None and summary.left_out["rejected"].keys().isdisjoint(PASSING_REASONS)
    record = {"request": request if is_final else None, "outputs": state.output_stamps(out)}
    state.write_last_build(out, record | {"summary": asdict(summary)})
    return summary


def _request_hash(sources: Sequence[Source], settings: BuildSettings) -> str:
    """Of all that decides a build. Where and on how many workers it runs does not."""
    asked = asdict(replace(settings, sources=(), out="", workers=None, scheduler=None))
    sheets = [(each.root, each.stamp()) for each in map(Folder, settings.sheets) if each.kind() == "file"]
    digest = hashlib.sha256(ascii((asked, sheets, code_versions())).encode())
    for source in sources:
        digest.update(json.dumps([source.folder.root, source.stamps, source.passed_over]).encode())
    return digest.hexdigest()


def _build(
    sources: Sequence[Source],
    settings: BuildSettings,
    out: Folder,
    check_lock: Callable[[], None],
    progress: OnProgress,
) -> BuildSummary:
    # These bring in Polars and pyarrow, which take longer to import than an idle rerun does to finish.
    from stavemill.pipeline.building.catalog.committing import commit
    from stavemill.pipeline.building.catalog.curation import check_split_by, parse_where
    from stavemill.pipeline.building.catalog.manifests import count_reasons
    from stavemill.pipeline.building.catalog.placements import Placements
    from stavemill.pipeline.building.earlier import check_none_forgotten, describe_losses, folder_encoding
    from stavemill.pipeline.building.inputs.describing import column_meant
    from stavemill.pipeline.building.inputs.packs import pack_name
    from stavemill.pipeline.building.inputs.table import read_inputs
    from stavemill.pipeline.building.rebuilding import Published
    from stavemill.pipeline.building.shards.plan import make_shards

    if not settings.sources:
        check_none_forgotten(sources, out)
    published = Published.load(settings.manifest) if settings.manifest else None
    if published:
        settings, placements = published.settings(settings), published.placements(out)
    else:
        placements = Placements.of_folder(out, settings)
        encoding = settings.encoding or folder_encoding(out, settings.subset)
        settings = replace(settings, seed=placements.seed, encoding=encoding)

    state.claim(out)
    with Cluster(settings) as cluster:  # Its children end here, before the tables take their memory.
        inputs = read_inputs(sources, settings, out, cluster, progress)
        scores = published.inputs(inputs.scores, sources) if published else inputs.scores
        wanted = parse_where(None if published else settings.where, scores.schema)
        settings = replace(
            settings, split_by=settings.split_by and column_meant(settings.split_by, scores.columns)
        )
        check_split_by(settings.split_by, scores.schema)
        conversions, n_read = make_shards(scores, placements.rows["sha256"], settings, out, cluster, progress)
    losses = list(describe_losses(scores, out))
    progress("Grouping works and writing tables", 0, None)
    done = commit(scores, conversions, placements, wanted, settings, out, check_lock, inputs.notes)
    packs = {pack_name(each) + suffix for each in sources if each.is_archive for suffix in (".pack", ".json")}
    check_lock()
    state.remove_unused(out, done.used_files | packs)

    catalog, manifest = done.catalog.select("path", "status", "reason"), done.manifests[settings.subset]
    statuses = ("rejected", "excluded", "skipped")
    return BuildSummary(
        out=str(out),
        subset=settings.subset,
        sources="",
        n_scores=len(catalog),
        n_read=n_read,
        left_out={status: count_reasons(catalog.filter(status=status)) for status in statuses},
        counts={subset: manifest["counts"] for subset, manifest in done.manifests.items()},
        manifest_sha256=done.manifest_sha256,
        **vars(inputs.report),
        notes=[
            *done.notes,
            *losses,
            *_report_new_bar_lines(done.catalog),
            *_advise_on_encoding(done.catalog, settings),
        ],
        comparison=published.compare(done.catalog, manifest, out) if published else None,
    )


def _report_new_bar_lines(catalog: "pl.DataFrame") -> Iterator[str]:
    warnings = catalog.select("status", "warnings").filter(status="ok")["warnings"]
    changes = {"shifted_beat": "moved to the notes' beat", "guessed_meter": "given a meter and a downbeat"}
    counts = {name: warnings.list.contains(name).sum() for name in changes}
    if found := [f"{count:,} {changes[name]} ({name})" for name, count in counts.items() if count]:
        yield (
            f"MIDI files whose bar lines did not fit their notes: {', '.join(found)}. "
            "A sheet's bar_lines column overrules this."
        )


def _advise_on_encoding(catalog: "pl.DataFrame", settings: BuildSettings) -> Iterator[str]:
    is_performance = catalog.select("status", "is_performance").filter(status="ok")["is_performance"]
    if settings.encoding != "performance" and is_performance.sum() > len(is_performance) / 2:
        yield (
            f"{is_performance.sum():,} of the {len(is_performance):,} songs are recorded performances, whose "
            f"timing and pedal the {settings.encoding} encoding cannot hold. Use --encoding performance."
        )
