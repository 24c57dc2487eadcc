"""Giving each score a work and a split. A score only ever moves towards train, unless the user says so."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from stavemill.dataset import layout
from stavemill.dataset.works.components import connected_labels
from stavemill.dataset.works.phrases import Ints
from stavemill.pipeline.building.catalog.fingerprint_table import FingerprintTable
from stavemill.pipeline.building.catalog.holdouts import TEST, TRAIN, UNPLACED, VALID, draw_lots
from stavemill.pipeline.building.catalog.links import Evidence, Links, Mask, Tie, gather_evidence
from stavemill.pipeline.building.catalog.placements import PLACEMENT_COLUMNS, Placements
from stavemill.pipeline.building.parquet_files import ID_DIGITS

_NUMBER_OF_SPLIT = {name: number for number, name in enumerate(layout.SPLITS)}


@dataclass(frozen=True)
class Placing:
    placements: Placements
    findings: pl.DataFrame
    """For each sha256: `set_aside`, the reason if it has no place; `earlier_split`; and `first_split`, the
    lowest split that holds a version of it, which is lower than its own only by the user's word."""

    @classmethod
    def unchanged(cls, placements: Placements) -> "Placing":
        nothing = pl.lit(None, pl.String)
        rows = placements.rows.select("sha256", set_aside=nothing, earlier_split="split", first_split="split")
        return cls(placements, rows)


def place(scores: pl.DataFrame, fingerprints: FingerprintTable, placed: Placements) -> Placing:
    """Place the new scores, and take out of the holdouts what turns out to belong to a training work.

    `scores` has a row for each readable input: sha256, notes_hash, tier, is_song, title, composer,
    given_split, given_work, and in `by` the column to split by. `fingerprints` has these scores, and
    placed ones that have since left the sources.
    """
    nodes = _nodes(scores, placed)
    rows = scores.join(nodes.select("sha256", "node"), "sha256")
    evidence = gather_evidence(nodes, rows, fingerprints)
    links, n_scores = evidence.links, len(nodes)

    # These arrays run over the scores and then the hubs.
    earlier, given = _over_nodes(nodes["earlier"], links), _over_nodes(nodes["given"], links)
    is_given = given != UNPLACED
    split = np.where(is_given, given, earlier)
    is_new = (split == UNPLACED) & (np.arange(links.n_nodes) < n_scores)
    trusted = _trusted_among_placed(links.among(~is_new), split, placed.format_version)
    trusted = trusted.with_hubs(nodes.select("node", key="work"), Tie.EARLIER_WORK)
    split = np.where(is_given, given, _lowest(trusted.components()[: links.n_nodes], split))

    is_bridge = _spread(links, split, is_new)
    is_bridge[:n_scores] |= is_bridge[evidence.original] & is_new[:n_scores]
    fixed = np.append(given, earlier) if placed.freeze_holdouts else given
    closed = [holdout for holdout in (VALID, TEST) if holdout in fixed]
    is_placed = ~is_bridge & ~(is_new & np.isin(split, closed))
    links = links.among(is_placed)

    work = _work_names(nodes, links, trusted, split, is_given)
    nodes = nodes.with_columns(
        work=work,
        unit=links.among(split == UNPLACED).components()[:n_scores],
        split=split[:n_scores],
        is_bridge=is_bridge[:n_scores],
        is_placed=is_placed[:n_scores],
        # With --split-by nearly every large unit has some doubt, and only the smallest would be held out.
        is_doubtful=_has_doubts(evidence, work) if placed.split_by is None else False,
    )
    drawing = rows.select("node", "tier", "is_song").join(nodes.filter("is_placed"), "node")
    drawn = nodes.join(draw_lots(drawing, placed.seed, closed), "unit", "left", maintain_order="left")
    split = drawn.select(pl.coalesce("drawn", "split")).to_series().to_numpy()

    reason = pl.when("is_bridge").then(pl.lit("joins_splits")).otherwise(pl.lit("held_out_work"))
    findings = nodes.select(
        "sha256",
        set_aside=pl.when(~pl.col("is_placed")).then(reason),
        earlier_split=_names(earlier[:n_scores]),
        first_split=_names(_lowest_of_versions(links, evidence, split)),
    )
    grown = nodes.with_columns(split=_names(split)).filter("is_placed").select(PLACEMENT_COLUMNS)
    return Placing(replace(placed, rows=grown, format_version=layout.FORMAT_VERSION), findings)


def _nodes(scores: pl.DataFrame, placed: Placements) -> pl.DataFrame:
    """A row for each content. Those with a split come first."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).replace_strict(_NUMBER_OF_SPLIT, default=UNPLACED, return_dtype=pl.Int64)

    contents = scores.group_by("sha256").agg(
        pl.first("notes_hash"), pl.max("tier"), pl.min("given_work"), given=number("given_split").min()
    )
    nodes = contents.join(placed.rows.drop_nulls("split"), "sha256", "full", coalesce=True)
    nodes = nodes.with_columns(
        pl.coalesce("notes_hash", "notes_hash_right"),
        pl.col("given").fill_null(UNPLACED),
        earlier=number("split"),
    )
    is_new = pl.min_horizontal("given", "earlier") == UNPLACED
    # In this order a work's lowest row names it, whatever the files are called and whichever is wider.
    nodes = nodes.sort(is_new, -pl.col("tier"), "notes_hash", "sha256")
    return nodes.drop("notes_hash_right", "split", "tier").with_columns(node=pl.int_range(pl.len()))


def _trusted_among_placed(links: Links, split: Ints, format_version: int) -> Links:
    """The links that may move or rename placed scores.

    The notes of those that this version placed were compared then. Since a match's strength shifts a
    little with the collection, only a clear one across splits counts now.
    """
    if format_version < layout.FORMAT_VERSION:
        return links
    is_leak = (links.tie == Tie.CLEAR_MATCH) & (split[links.first] != split[links.second])
    return links.where(is_leak | (links.tie > Tie.CLEAR_MATCH))


def _spread(links: Links, split: Ints, is_new: Mask) -> Mask:
    """Give each node that is tied to a placed one its split, in place. Returns the new scores that bridge two.

    Splits spread a step at a time, so a medley is reached from both sides before it can pass either on.
    """
    one, other = np.append(links.first, links.second), np.append(links.second, links.first)
    is_bridge, is_free_hub = np.zeros(len(split), np.bool_), (split == UNPLACED) & ~is_new
    while (reaching := (split[one] != UNPLACED) & (split[other] == UNPLACED) & ~is_bridge[other]).any():
        lowest, highest = np.full(len(split), UNPLACED), np.full(len(split), TRAIN)
        np.minimum.at(lowest, other[reaching], split[one[reaching]])
        np.maximum.at(highest, other[reaching], split[one[reaching]])
        is_reached = lowest != UNPLACED
        is_bridge |= is_reached & is_new & (lowest != highest)
        split[is_reached & ~is_bridge] = lowest[is_reached & ~is_bridge]
        # Nodes that were reached from two splits may be tied to each other. The held-out score gives way.
        to_hubs = is_free_hub[other] & (split[other] != UNPLACED)
        np.minimum.at(split, other[to_hubs], split[one[to_hubs]])
        gives_way = other[is_new[other] & (split[other] != UNPLACED) & (split[one] < split[other])]
        is_bridge[gives_way], split[gives_way] = True, UNPLACED
    return is_bridge


def _work_names(nodes: pl.DataFrame, links: Links, trusted: Links, split: Ints, is_given: Mask) -> pl.Series:
    """The user's name for a work, or else the one that it had, or else the start of a score's notes_hash."""

    def best_name(ties: Links) -> pl.Expr:
        group = pl.lit(pl.Series(ties.where(ties.tie != Tie.SPLIT_BY).components()[: len(nodes)]))
        first_hash = pl.col("notes_hash").first().over(group).str.head(ID_DIGITS)
        return pl.coalesce(pl.min("given_work").over(group), pl.min("work").over(group), first_hash)

    named = nodes.with_columns(
        work=pl.coalesce("given_work", pl.when(pl.col("work").is_not_null()).then(best_name(trusted)))
    )
    within_splits = (
        (split[links.first] == split[links.second]) | is_given[links.first] | is_given[links.second]
    )
    return named.select(pl.coalesce("work", best_name(links.where(within_splits)))).to_series()


def _has_doubts(evidence: Evidence, work: pl.Series) -> Mask:
    """Which scores are somewhat like one of another work."""
    one, other = evidence.doubts
    apart = (work.gather(one) != work.gather(other)).to_numpy()
    return np.isin(evidence.original, np.append(one[apart], other[apart]))


def _lowest_of_versions(links: Links, evidence: Evidence, split: Ints) -> Ints:
    """For each score, the lowest split that has a version of it, whatever the user has said about works."""
    versions = links.where(links.tie != Tie.SPLIT_BY)
    first, second = (
        np.append(versions.first, evidence.overruled.first),
        np.append(versions.second, evidence.overruled.second),
    )
    return _lowest(connected_labels(links.n_nodes, first, second)[: len(split)], split)


def _lowest(groups: Ints, split: Ints) -> Ints:
    """For each node, the lowest split in its group."""
    lowest = np.full(len(groups), UNPLACED)
    np.minimum.at(lowest, groups, split)
    return lowest[groups]


def _over_nodes(splits: pl.Series, links: Links) -> Ints:
    return np.pad(splits.to_numpy(), (0, links.n_nodes - len(splits)), constant_values=UNPLACED)


def _names(split: Ints) -> pl.Series:
    return pl.Series([*layout.SPLITS, None]).gather(split)
