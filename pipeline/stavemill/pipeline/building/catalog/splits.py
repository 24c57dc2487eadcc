"""Giving each score a work and a split.

Splits are numbered train < valid < test. A placed score only moves to a lower one, unless the user says so.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from stavemill.dataset import layout
from stavemill.dataset.works.components import connected_labels
from stavemill.dataset.works.phrases import Ints
from stavemill.pipeline.building.catalog.fingerprint_table import FingerprintTable
from stavemill.pipeline.building.catalog.holdouts import TEST, TRAIN, UNPLACED, VALID, draw_lots
from stavemill.pipeline.building.catalog.links import Evidence, Links, Mask, Tie, gather_evidence
from stavemill.pipeline.building.catalog.placements import LABELS, PLACEMENT_COLUMNS, Placements, labels_of
from stavemill.pipeline.building.parquet_files import ID_DIGITS

_NUMBER_OF_SPLIT = {name: number for number, name in enumerate(layout.SPLITS)}


@dataclass(frozen=True)
class Placing:
    placements: Placements
    findings: pl.DataFrame
    """For each sha256: `set_aside`, the reason if it has no split; `earlier_split`; and `first_split`, the
    lowest split that holds a version of it. That differs from its own only through given splits or works."""

    @classmethod
    def unchanged(cls, placements: Placements) -> "Placing":
        nothing = pl.lit(None, pl.String)
        rows = placements.rows.select("sha256", set_aside=nothing, earlier_split="split", first_split="split")
        return cls(placements, rows)


def place(scores: pl.DataFrame, fingerprints: FingerprintTable, placed: Placements) -> Placing:
    """Give the new scores a work and a split, and move held-out scores whose work is in train.

    Args:
        scores: A row for each readable input: sha256, notes_hash, tier, is_song, title, composer,
            given_split, given_work, and in `by` the column to split by.
        fingerprints: Of these scores, and of placed ones that have since left the sources.
        placed: What earlier builds decided.
    """
    nodes = _nodes(scores, placed)
    rows = scores.hstack(labels_of(scores, scores["by"]).drop("sha256"))
    departed = placed.labels.join(scores, "sha256", "anti")
    labelled = pl.concat([rows.select(*LABELS.names(), "given_work"), departed], how="diagonal")
    node_of = nodes.select("sha256", "node")
    evidence = gather_evidence(nodes, labelled.join(node_of, "sha256"), fingerprints)
    history = _History.of(nodes, evidence.links)
    closed = history.closed_holdouts(placed.freeze_holdouts)

    trusted = _trusted_links(nodes, evidence, history, placed.format_version)
    split = _move_leaks(trusted, history)
    split, is_bridge = _inherit_splits(evidence, split, history.is_new)
    # With --split-by nearly every large unit has some doubt, and only the smallest would be held out.
    heeds_doubts = placed.split_by is None
    if heeds_doubts:
        split, is_bridge = _follow_doubts(evidence, split, history.is_new, is_bridge)
    is_placed = ~is_bridge & ~(history.is_new & np.isin(split, closed))
    links = evidence.links.among(is_placed)

    n_scores = len(nodes)
    work = _work_names(nodes, links, trusted, split, history.is_given)
    nodes = nodes.with_columns(
        work=work,
        unit=links.where(split[links.first] == split[links.second]).components()[:n_scores],
        split=split[:n_scores],
        is_bridge=is_bridge[:n_scores],
        is_placed=is_placed[:n_scores],
        is_doubtful=heeds_doubts & _has_doubts(evidence, work),
    )
    split = _draw_the_rest(nodes, scores.join(node_of, "sha256"), placed.seed, closed)

    grown = nodes.with_columns(split=_names(split)).filter("is_placed").select(PLACEMENT_COLUMNS)
    labels = labelled.with_columns(pl.when(pl.col("given_work").is_null()).then("titles")).select(
        LABELS.names()
    )
    placements = replace(placed, rows=grown, labels=labels, format_version=layout.FORMAT_VERSION)
    return Placing(placements, _findings(nodes, _lowest_of_versions(links, evidence, split)))


@dataclass(frozen=True)
class _History:
    """What is known of each node's split before this build. The arrays cover the scores and then the hubs."""

    earlier: Ints
    given: Ints
    is_new: Mask
    """Scores that have neither."""

    @classmethod
    def of(cls, nodes: pl.DataFrame, links: Links) -> "_History":
        n_hubs = links.n_nodes - len(nodes)
        earlier, given = (
            np.pad(nodes[name].to_numpy(), (0, n_hubs), constant_values=UNPLACED)
            for name in ("earlier", "given")
        )
        is_score = np.arange(links.n_nodes) < len(nodes)
        return cls(earlier, given, is_score & (earlier == UNPLACED) & (given == UNPLACED))

    @property
    def is_given(self) -> Mask:
        return self.given != UNPLACED

    @property
    def split(self) -> Ints:
        return np.where(self.is_given, self.given, self.earlier)

    def closed_holdouts(self, is_frozen: bool) -> list[int]:
        """The holdouts that take no new score: those that the user gave, or froze once they had songs."""
        fixed = np.append(self.given, self.earlier) if is_frozen else self.given
        return [holdout for holdout in (VALID, TEST) if holdout in fixed]


def _nodes(scores: pl.DataFrame, placed: Placements) -> pl.DataFrame:
    """A row for each distinct file, present or placed earlier. Those with a split come first."""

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
    # A work is named after its first row, so the order must not depend on file names or the subset built.
    nodes = nodes.sort(is_new, -pl.col("tier"), "notes_hash", "sha256")
    return nodes.drop("notes_hash_right", "split", "tier").with_columns(node=pl.int_range(pl.len()))


def _trusted_links(nodes: pl.DataFrame, evidence: Evidence, history: _History, format_version: int) -> Links:
    """The links that may move placed scores or merge their works.

    A match's strength shifts a little as the collection grows. So that placed scores stay put, a match
    between two of them counts only if it is clear and crosses splits, or if an older format version never
    looked for it. A new score's links count if they show that scores of two splits are versions of it.
    """
    links = evidence.links.with_hubs(nodes.select("node", key="work"), Tie.EARLIER_WORK)
    n_hubs = links.n_nodes - len(history.given)
    split, is_new = (
        np.pad(history.split, (0, n_hubs), constant_values=UNPLACED),
        np.pad(history.is_new, (0, n_hubs)),
    )
    is_of_new = is_new[links.first] | is_new[links.second]
    is_trusted = ~is_of_new
    if format_version == layout.FORMAT_VERSION:
        is_leak = (links.tie == Tie.CLEAR_MATCH) & (split[links.first] != split[links.second])
        is_trusted &= is_leak | (links.tie > Tie.CLEAR_MATCH)

    def spans_splits(is_kept: Mask) -> Mask:
        groups = links.where(is_kept).components()
        is_above_lowest = (split != UNPLACED) & (split != _lowest(groups, split))
        return np.isin(groups[links.first], groups[is_above_lowest])

    is_version = is_of_new & (links.tie != Tie.SPLIT_BY)
    is_version &= spans_splits(is_trusted | is_version)
    is_version[is_version] = ~evidence.are_excerpts(links.where(is_version))
    return links.where(is_trusted | is_version & spans_splits(is_trusted | is_version))


def _move_leaks(trusted: Links, history: _History) -> Ints:
    """Each node's split, once linked scores have moved to the lowest of theirs. A given split stays."""
    lowest = _lowest(trusted.components()[: len(history.given)], history.split)
    return np.where(history.is_given | history.is_new, history.split, lowest)


def _inherit_splits(evidence: Evidence, split: Ints, is_new: Mask) -> tuple[Ints, Mask]:
    """Spread splits from placed nodes to new ones. Also returns the bridges: new scores linked to two splits.

    The search is breadth first, so a medley is reached from both sides before it can pass either split on.
    """
    links, split = evidence.links, split.copy()
    source, target = np.append(links.first, links.second), np.append(links.second, links.first)
    is_bridge, is_new_hub = np.zeros(len(split), np.bool_), (split == UNPLACED) & ~is_new
    while (frontier := (split[source] != UNPLACED) & (split[target] == UNPLACED) & ~is_bridge[target]).any():
        lowest, highest = np.full(len(split), UNPLACED), np.full(len(split), TRAIN)
        np.minimum.at(lowest, target[frontier], split[source[frontier]])
        np.maximum.at(highest, target[frontier], split[source[frontier]])
        is_reached = lowest != UNPLACED
        is_bridge |= is_reached & is_new & (lowest != highest)
        split[is_reached & ~is_bridge] = lowest[is_reached & ~is_bridge]

        # Two linked nodes may have taken different splits in this round. A hub takes the lower one, and
        # a new score that has the higher one becomes a bridge.
        to_hubs = is_new_hub[target] & (split[target] != UNPLACED)
        np.minimum.at(split, target[to_hubs], split[source[to_hubs]])
        losers = target[is_new[target] & (split[target] != UNPLACED) & (split[source] < split[target])]
        is_bridge[losers], split[losers] = True, UNPLACED

    # Only the first of equal fingerprints has links, so the copies of a bridge are marked here.
    n_scores = len(evidence.original)
    is_bridge[:n_scores] |= is_bridge[evidence.original] & is_new[:n_scores]
    return split, is_bridge


def _follow_doubts(evidence: Evidence, split: Ints, is_new: Mask, is_bridge: Mask) -> tuple[Ints, Mask]:
    """Keep new scores from putting a doubt across two splits, which a fresh build never does.

    A new work that is somewhat like held-out songs, and no others, joins them. Any other new score that is
    somewhat like one of another split becomes a bridge.
    """
    is_free = split == UNPLACED
    links = evidence.links.among(is_free & ~is_bridge)
    unit = links.components()
    unit[: len(evidence.original)] = unit[evidence.original]
    one, other = np.append(*evidence.doubts), np.append(*evidence.doubts[::-1])
    is_open = ~is_bridge[one] & ~is_bridge[other] & (unit[one] != unit[other])
    one, other = one[is_open], other[is_open]

    # The draw will send a doubtful work to train.
    lowest = np.full(len(split), UNPLACED)
    np.minimum.at(lowest, unit[one], np.where(is_free, TRAIN, split)[other])
    split = np.where(is_free & ~is_bridge & (lowest[unit] != TRAIN), lowest[unit], split)
    expected = np.where(split == UNPLACED, TRAIN, split)
    # Of two new scores, the held-out one gives way.
    gives_way = is_new[one] & np.where(
        is_new[other], expected[one] > expected[other], expected[one] != expected[other]
    )
    is_bridge = is_bridge | is_new & np.isin(unit, unit[one[gives_way]])
    return np.where(is_bridge, UNPLACED, split), is_bridge


def _draw_the_rest(nodes: pl.DataFrame, rows: pl.DataFrame, seed: int, closed: list[int]) -> Ints:
    """Each score's split, with lots drawn for the units that nothing links to a placed score."""
    scores = rows.select("node", "tier", "is_song").join(nodes.filter("is_placed"), "node")
    drawn = nodes.join(draw_lots(scores, seed, closed), "unit", "left", maintain_order="left")
    return drawn.select(pl.coalesce("drawn", "split")).to_series().to_numpy()


def _findings(nodes: pl.DataFrame, first_split: Ints) -> pl.DataFrame:
    reason = pl.when("is_bridge").then(pl.lit("joins_splits")).otherwise(pl.lit("held_out_work"))
    return nodes.select(
        "sha256",
        set_aside=pl.when(~pl.col("is_placed")).then(reason),
        earlier_split=_names(nodes["earlier"].to_numpy()),
        first_split=_names(first_split),
    )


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


def _names(split: Ints) -> pl.Series:
    return pl.Series([*layout.SPLITS, None]).gather(split)
