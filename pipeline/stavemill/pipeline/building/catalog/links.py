"""The graph that links scores: by their notes, their titles, and the works and columns that the user gave.

The scores are the first nodes of a graph. A value that several share, such as a title, is a further node,
a hub, so that its scores stay tied when one of them is set aside.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stavemill.dataset.works.components import connected_labels
from stavemill.dataset.works.fingerprints import samples_of
from stavemill.dataset.works.grouping import find_works
from stavemill.dataset.works.motif_overlap import motif_overlap
from stavemill.dataset.works.phrases import Ints
from stavemill.dataset.works.strengths import CLEAR
from stavemill.dataset.works.titles import MOST_WORKS_A_TITLE
from stavemill.pipeline.building.catalog.fingerprint_table import FingerprintTable
from stavemill.pipeline.building.catalog.names import each_value, exploded

MOST_WORKS_BY_TITLES = 32
"""Titles that would chain more than this many different pieces are ignored."""
_EXCERPT_DISTANCE = 2.5
"""In sixteenths of a score. Whole versions of a piece have their motifs at nearly the same places."""


Mask = NDArray[np.bool_]


class Tie(IntEnum):
    MATCH = 0
    CLEAR_MATCH = 1
    SAME_NOTES = 2
    TITLE = 3
    GIVEN_WORK = 4
    EARLIER_WORK = 5
    SPLIT_BY = 6


class Pairs(NamedTuple):
    first: Ints
    second: Ints


@dataclass(frozen=True)
class Links:
    n_nodes: int
    first: Ints
    """Always a score."""
    second: Ints
    tie: Ints

    def where(self, kept: Mask) -> "Links":
        return Links(self.n_nodes, self.first[kept], self.second[kept], self.tie[kept])

    def among(self, is_member: Mask) -> "Links":
        return self.where(is_member[self.first] & is_member[self.second])

    def components(self) -> Ints:
        return connected_labels(self.n_nodes, self.first, self.second)

    def with_hubs(self, keys: pl.DataFrame, tie: Tie) -> "Links":
        """Also tie the values of `node` that have the same `key`."""
        shared = keys.drop_nulls().unique().filter(pl.col("key").is_duplicated())
        hubs = shared["key"].rank("dense").cast(pl.Int64).to_numpy() - 1
        return Links(
            self.n_nodes + int(hubs.max(initial=-1)) + 1,
            np.append(self.first, shared["node"].to_numpy()),
            np.append(self.second, self.n_nodes + hubs),
            np.append(self.tie, np.full(len(hubs), tie)),
        )


class Evidence(NamedTuple):
    links: Links
    overruled: Pairs
    """Matches between scores whose works the user has named."""
    doubts: Pairs
    """Scores that are somewhat alike."""
    original: Ints
    """For each score, the first one with an equal fingerprint. Only that one has matches."""
    samples: NDArray[np.void]
    sample_of: Ints
    """Each score's row in `samples`."""

    def are_excerpts(self, links: Links) -> Mask:
        """Which links are matches of one score with only a stretch of the other, such as a medley."""
        is_excerpt, is_match = np.zeros(len(links.tie), np.bool_), links.tie <= Tie.CLEAR_MATCH
        rows = self.sample_of[links.first[is_match]], self.sample_of[links.second[is_match]]
        is_excerpt[is_match] = motif_overlap(self.samples, *rows).distance >= _EXCERPT_DISTANCE
        return is_excerpt


def gather_evidence(nodes: pl.DataFrame, rows: pl.DataFrame, fingerprints: FingerprintTable) -> Evidence:
    """`nodes` has node, sha256, notes_hash and given_work. `rows` has node, given_work, titles and values."""
    n_scores, is_given = len(nodes), nodes["given_work"].is_not_null().to_numpy()
    works = find_works(fingerprints.matrix)
    printed = fingerprints.places.join(nodes.select("sha256", "node"), "sha256", maintain_order="left")
    # Of equal fingerprints, the first node stands for all.
    node = printed.select(pl.min("node").over(pl.Series(works.original))).to_series().to_numpy()
    original = np.arange(n_scores)
    original[printed["node"].to_numpy()] = node
    sample_of = np.zeros(n_scores, np.int64)
    sample_of[printed["node"].to_numpy()] = printed["place"].to_numpy()
    copies, joining = np.flatnonzero(original != np.arange(n_scores)), works.joining
    links = Links(
        n_scores,
        np.append(node[joining.first], original[copies]),
        np.append(node[joining.second], copies),
        np.where(
            np.append(joining.strength, np.full(len(copies), CLEAR)) >= CLEAR, Tie.CLEAR_MATCH, Tie.MATCH
        ),
    )
    overruled = links.among(is_given)
    links = links.where(~(is_given[links.first] & is_given[links.second]))
    links = links.with_hubs(nodes.select("node", key="notes_hash"), Tie.SAME_NOTES)
    links = links.with_hubs(rows.select("node", key="given_work"), Tie.GIVEN_WORK)
    links = _with_titles(links, rows.filter(pl.col("given_work").is_null()), n_scores)
    links = links.with_hubs(each_value(rows.select("node", key="values")), Tie.SPLIT_BY)

    one, other = node[works.matches.first], node[works.matches.second]
    is_open = ~(is_given[one] & is_given[other])
    return Evidence(
        links,
        Pairs(overruled.first, overruled.second),
        Pairs(one[is_open], other[is_open]),
        original,
        samples_of(fingerprints.matrix),
        sample_of,
    )


def _with_titles(links: Links, rows: pl.DataFrame, n_scores: int) -> Links:
    by_notes = links.components()
    named = exploded(rows.select("node", key="titles"))
    named = named.with_columns(work=by_notes[named["node"].to_numpy()])
    named = named.filter(pl.col("work").n_unique().over("key") <= MOST_WORKS_A_TITLE)
    titled = links.with_hubs(named.drop("work"), Tie.TITLE)
    chains = titled.components()
    n_works = np.bincount(chains[np.unique(by_notes[:n_scores])], minlength=titled.n_nodes)
    return titled.where((titled.tie != Tie.TITLE) | (n_works[chains[titled.first]] <= MOST_WORKS_BY_TITLES))
