"""Clustering matches into works: single linkage for clear matches, then average linkage for the rest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.components import connected_labels, join_labels
from stavemill.dataset.works.fingerprints import (
    FINGERPRINT_WIDTH,
    Fingerprints,
    join_fingerprints,
)
from stavemill.dataset.works.matching import Matches, distinct_rows, find_matches, pair_keys
from stavemill.dataset.works.phrases import Ints, mix
from stavemill.dataset.works.strengths import CLEAR, DOUBT, MATCH, STRONGEST, Strengths

_LONGEST_CHAIN = 16
"""A group of more distinct scores stands only if its members are like one another, and not just linked."""
_SOME_LIKENESS = 0.5
_TIGHTENING = 1.25
_STRENGTH_STEPS = 1024
"""Strengths are added as whole numbers, so that the order of the rows cannot change a sum."""


class Works(NamedTuple):
    label: Ints
    """For each row, the lowest row of its work."""
    original: Ints
    """For each row, the lowest row with an equal fingerprint. Only originals have matches."""
    matches: Matches
    """The pairs of strength `DOUBT` or more."""

    @property
    def joining(self) -> Matches:
        """The matches within works, which connect each of them."""
        first, second, strength = self.matches
        return self.matches.where((self.label[first] == self.label[second]) & (strength >= MATCH))


def find_works(fingerprints: Fingerprints) -> Works:
    """The grouping does not depend on the order of the rows."""
    if fingerprints.shape[1] != FINGERPRINT_WIDTH or not fingerprints.flags.c_contiguous:
        fingerprints = join_fingerprints([fingerprints])
    rows, places = distinct_rows(fingerprints)
    strengths = Strengths(fingerprints)
    matches = find_matches(fingerprints, rows, strengths)
    # Numbering rows by their places makes ties break the same way in any order of rows.
    by_place = Matches(places[matches.first], places[matches.second], matches.strength)
    groups = _join_clear_matches(by_place, strengths, rows)
    _join_by_mean_strength(groups, by_place)
    lowest = np.full(len(rows), len(places))
    np.minimum.at(lowest, groups, rows)
    return Works(lowest[groups][places], rows[places], matches.where(matches.strength >= DOUBT))


def group_works(fingerprints: Fingerprints) -> Ints:
    """For each row, the lowest row of its work.

    Args:
        fingerprints: A matrix with a row for each score.
    """
    return find_works(fingerprints).label


def shares_work(fingerprints: Fingerprints, known: Fingerprints) -> NDArray[np.bool_]:
    """Which rows of `fingerprints` are the same work as some row of `known`, or clearly match one.

    Args:
        fingerprints: A matrix with a row for each score, from `fingerprint` or `Dataset.fingerprints`.
        known: Another, such as that of a training split. Either may be of an earlier format version.
    """
    if not len(known) or not len(fingerprints):
        return np.zeros(len(fingerprints), np.bool_)
    works = find_works(join_fingerprints((known, fingerprints)))
    is_shared = works.label < len(known)
    first, second, strength = works.matches
    is_shared[second[(first < len(known)) & (strength >= CLEAR)]] = True
    return is_shared[works.original[len(known) :]]


def _join_clear_matches(matches: Matches, strengths: Strengths, rows: Ints) -> Ints:
    """Components of clear matches. A large one whose members are mostly unlike loses its weakest links."""
    known_pairs = pair_keys(matches.first, matches.second)[matches.strength >= DOUBT]
    links, weakest = matches.where(matches.strength >= CLEAR), CLEAR
    while True:
        groups = connected_labels(len(rows), links.first, links.second)
        sizes = np.bincount(groups, minlength=len(rows))
        members = np.flatnonzero(sizes[groups] > _LONGEST_CHAIN)
        members = members[np.argsort(groups[members], kind="stable")]
        # The order of places is as good as random, so neighbours in it are a fair sample of pairs.
        are_together = groups[members[:-1]] == groups[members[1:]]
        one, other = members[:-1][are_together], members[1:][are_together]
        are_alike = strengths.by_sketch(rows[one], rows[other], _SOME_LIKENESS) >= MATCH
        are_alike |= np.isin(pair_keys(one, other), known_pairs)
        n_unlike = np.bincount(groups[one[~are_alike]], minlength=len(rows))
        is_loose = 2 * n_unlike > sizes
        if not is_loose.any() or weakest > STRONGEST:
            return groups
        weakest *= _TIGHTENING
        links = links.where(~is_loose[groups[links.first]] | (links.strength >= weakest))


def _join_by_mean_strength(groups: Ints, matches: Matches) -> None:
    """Average linkage, in place: two groups join if their pairs of scores match on the mean.

    Each round joins the groups that are one another's best match, which gives what joining one by one would.
    """
    first, second = matches.first, matches.second
    totals = np.floor(np.minimum(matches.strength, CLEAR) * _STRENGTH_STEPS)
    while True:
        apart = groups[first] != groups[second]
        pairs, pair_of = np.unique(
            pair_keys(groups[first[apart]], groups[second[apart]]), return_inverse=True
        )
        first, second, totals = (
            pairs >> 32,
            pairs & 0xFFFFFFFF,
            np.bincount(pair_of, totals[apart], len(pairs)),
        )
        sizes = np.bincount(groups)
        means = totals / (sizes[first] * sizes[second] * _STRENGTH_STEPS)
        enough = np.flatnonzero(means >= MATCH)
        if not len(enough):
            return
        ranked = enough[np.lexsort((mix(pairs[enough]), -means[enough]))]
        one, other, ranks = first[ranked], second[ranked], np.arange(len(ranked))
        best_rank = np.full(len(groups), len(ranked))
        np.minimum.at(best_rank, np.concatenate((one, other)), np.concatenate((ranks, ranks)))
        is_mutual = (best_rank[one] == ranks) & (best_rank[other] == ranks)
        join_labels(groups, one[is_mutual], other[is_mutual])
        # A group with no match left cannot gain one: a mean lies between those of its parts.
        is_open = (best_rank[first] < len(ranked)) & (best_rank[second] < len(ranked))
        first, second, totals = first[is_open], second[is_open], totals[is_open]
