"""How strongly two scores match: what their sketches and motifs show, less what chance explains."""

import numpy as np
from numpy.typing import NDArray

from stavemill.dataset.works.bit_fields import Ints
from stavemill.dataset.works.fingerprints import Fingerprints, samples_of
from stavemill.dataset.works.motif_overlap import Chance, Floats, motif_overlap, n_comparable
from stavemill.dataset.works.motifs import N_PLACES
from stavemill.dataset.works.sketches import SKETCH_WIDTH, likeness

HINT, DOUBT, MATCH, CLEAR, STRONGEST = 0.3, 0.6, 1.0, 4.0, 16.0
"""Strengths of a pair. From HINT it counts in the mean between two groups, from DOUBT it keeps a work out of
the holdouts, a mean of MATCH joins two groups, and one CLEAR pair joins them by itself."""

# These were chosen on the Lakh artists and ASAP composers from A to M, on folk tunes and on random melodies.
_CHANCE_FACTOR, _CHANCE_DEVIATIONS = 2.5, 8
_FULL_WEIGHT_EXCESS = 2 / 3
"""A pair's motifs keep their whole weight if at least this share of them is beyond chance."""
_CONFIRMING_MOTIFS, _CONFIRMING_PER_CHANCE, _CONFIRMING_SHARE = 8, 3, 1 / 3
_VARIED_MOTIFS = 100
_COPY_OF_PLAIN_MUSIC = 1.7
_UNCONFIRMED_STRENGTH = 0.8
_MATCHING_COVERAGE = 0.16
_SHORTEST_MOTIFS = 70
"""A tune with fewer motifs counts as this long, or one stock phrase would cover enough of it."""
_TRUSTED_MOTIFS = 40
"""A score with far fewer may have only its accompaniment's."""
_FEWEST_COVERING = 4

_PAIRS_AT_ONCE = 1 << 12


class Strengths:
    """Judges pairs of rows of one matrix."""

    def __init__(self, fingerprints: Fingerprints) -> None:
        self._sketches, self._samples = fingerprints[:, :SKETCH_WIDTH], samples_of(fingerprints)
        self._n_motifs = self._samples["n_motifs"].astype(np.int64)
        self._chance = Chance(self._samples)

    def by_sketch(self, first: Ints, second: Ints, least_likeness: float = 1) -> Floats:
        """Clear for close versions, and 0 for sketches that are less alike than `least_likeness` of that.

        Music with a small vocabulary, such as repeated power chords, shares phrases with all of its kind. So
        sketches that are not nearly equal need motifs to confirm them.
        """
        found, as_copy = np.zeros((2, len(first)))
        is_drums = self._samples["is_drums_alone"]
        for at in range(0, len(first), _PAIRS_AT_ONCE):
            batch = slice(at, at + _PAIRS_AT_ONCE)
            one, other = first[batch], second[batch]
            are_drums = is_drums[one] | is_drums[other] > 0
            found[batch], as_copy[batch] = likeness(self._sketches[one], self._sketches[other], are_drums)
        strength = np.where(found >= least_likeness, CLEAR * found, 0)

        is_varied = self._n_in_longer(first, second) >= _VARIED_MOTIFS
        is_copy = as_copy >= np.where(is_varied, 1, _COPY_OF_PLAIN_MUSIC)
        # Fingerprints of format version 1 have no motifs.
        has_motifs = (self._n_motifs[first] > 0) & (self._n_motifs[second] > 0)
        if len(open_ := np.flatnonzero((strength > 0) & ~is_copy & has_motifs)):
            one, other = first[open_], second[open_]
            chance, possible = self._chance.n_shared(one, other), n_comparable(self._samples, one, other)
            excess = _excess(motif_overlap(self._samples, one, other).n_shared, chance, possible)
            needed = np.minimum(
                _CONFIRMING_MOTIFS + _CONFIRMING_PER_CHANCE * chance, _CONFIRMING_SHARE * possible
            )
            # An accompaniment in the tune's own part breaks up its motifs, so a varied score gets some credit.
            unconfirmed = (is_varied[open_] & (chance < 1)) * _UNCONFIRMED_STRENGTH * found[open_]
            strength[open_] = np.where(excess >= needed, strength[open_], unconfirmed)
        return strength

    def may_cover(self, first: Ints, second: Ints, n_shared: Ints) -> NDArray[np.bool_]:
        """Whether so many motifs could cover enough of the pair to raise a doubt."""
        most = self._coverage(first, second, n_shared, np.minimum(n_shared, N_PLACES))
        return (n_shared >= _FEWEST_COVERING) & (most >= DOUBT)

    def by_motifs(self, first: Ints, second: Ints, by_weight: Floats) -> Floats:
        """The greater of the motif index's strength `by_weight` and the share of both scores that motifs cover.

        Weight finds arrangements, which have a few tuneful motifs in common. Coverage finds short pieces, which
        may have no slow tune at all.
        """
        overlap = motif_overlap(self._samples, first, second)
        chance, possible = self._chance.n_shared(first, second), n_comparable(self._samples, first, second)
        beyond_chance = _excess(overlap.n_shared, chance, possible) / overlap.n_shared.clip(1)
        return np.maximum(
            by_weight * np.minimum(beyond_chance / _FULL_WEIGHT_EXCESS, 1),
            self._coverage(first, second, overlap.n_telling * beyond_chance, overlap.n_places),
        )

    def _coverage(self, first: Ints, second: Ints, n_shared: Floats | Ints, n_places: Ints) -> Floats:
        n_motifs = self._n_in_longer(first, second)
        trust = np.minimum(n_motifs / _TRUSTED_MOTIFS, 1) ** 3
        return trust * n_shared / n_motifs.clip(_SHORTEST_MOTIFS) * n_places / _MATCHING_COVERAGE

    def _n_in_longer(self, first: Ints, second: Ints) -> Ints:
        return np.maximum(self._n_motifs[first], self._n_motifs[second])


def _excess(n_shared: Ints, chance: Floats, possible: Floats) -> Floats:
    """The shared motifs that chance does not explain. They come in runs, hence the many deviations allowed."""
    explained = _CHANCE_FACTOR * chance + _CHANCE_DEVIATIONS * np.sqrt(chance) * np.minimum(chance, 1)
    return (n_shared - np.minimum(explained, possible / 2)).clip(0)
