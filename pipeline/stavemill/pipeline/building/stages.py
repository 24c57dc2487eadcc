"""The build, from sources to manifests."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.pipeline.building import state
from stavemill.pipeline.building.inputs.sources import (
    Source,
    check_none_forgotten,
    default_sources,
    describe_locations,
    list_sources,
)
from stavemill.pipeline.building.locking import lock_folder
from stavemill.pipeline.building.settings import BuildSettings
from stavemill.pipeline.building.summary import BuildSummary, OnProgress
from stavemill.pipeline.building.versions import code_versions


def build(
    settings: BuildSettings, progress: OnProgress = lambda stage, n_done, n_total: None
) -> BuildSummary:
    """Build a subset and the narrower ones, doing only what earlier builds in the folder have not."""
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
    # A rebuild is compared afresh each time, and a file that could not be opened is tried again.
    is_final = summary.comparison is None and "unreadable_file" not in summary.left_out["rejected"]
    record = {"request": request if is_final else None, "outputs": state.output_stamps(out)}
    out.write(state.LAST_BUILD, json.dumps(record | {"summary": asdict(summary)}).encode())
    return summary


def _request_hash(sources: Sequence[Source], settings: BuildSettings) -> str:
    asked = settings.subset, settings.recorded(), settings.timeout_seconds, str(settings.manifest)
    digest = hashlib.sha256(ascii((asked, code_versions())).encode())
    for source in sources:
        digest.update(json.dumps([source.folder.root, source.stamps]).encode())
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
    from stavemill.pipeline.building.catalog.curation import parse_where
    from stavemill.pipeline.building.catalog.manifests import count_reasons
    from stavemill.pipeline.building.catalog.splits import Placements
    from stavemill.pipeline.building.inputs.packs import pack_name
    from stavemill.pipeline.building.inputs.table import read_inputs
    from stavemill.pipeline.building.rebuilding import Published
    from stavemill.pipeline.building.shards.plan import make_shards
    from stavemill.pipeline.building.workers.cluster import Cluster

    if not settings.sources:
        check_none_forgotten(sources, out)
    published = Published.load(settings.manifest) if settings.manifest else None
    if published:
        settings, wanted, placements = (
            published.settings(settings),
            published.wanted(),
            published.placements(out),
        )
    else:
        wanted, placements = parse_where(settings.where), Placements.load(out) or Placements.empty(0)
        if settings.seed not in (None, placements.seed):
            placements = Placements.empty(settings.seed or 0)
        settings = replace(settings, seed=placements.seed)

    state.claim(out)
    with Cluster(settings) as cluster:
        inputs = read_inputs(sources, out, cluster, progress)
        scores = published.inputs(inputs.scores, sources) if published else inputs.scores
        conversions, n_read = make_shards(scores, placements.rows["sha256"], settings, out, cluster, progress)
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
        other_files=dict(inputs.other_files.most_common()),
        unmatched_metadata=inputs.unmatched_metadata,
        notes=done.notes,
        comparison=published.compare(catalog, manifest) if published else None,
    )
