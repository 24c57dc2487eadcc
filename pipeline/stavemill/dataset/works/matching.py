"""The pairs of scores that match, and how strongly."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.common import StavemillError
from stavemill.dataset.works.fingerprints import Fingerprints, samples_of
from stavemill.dataset.works.motif_index import MOST_ROWS, motif_matches
from stavemill.dataset.works.phrases import Ints, mix
from stavemill.dataset.works.sketch_index import sketch_matches
from stavemill.dataset.works.strengths import HINT, STRONGEST, Strengths

_ROWS_AT_ONCE = 1 << 12


class Matches(NamedTuple):
    """Each pair comes once, with its lower row first."""

    first: Ints
    second: Ints
    strength: NDArray[np.float64]

    def where(self, kept: NDArray[np.bool_] | Ints) -> "Matches":
        return Matches(self.first[kept], self.second[kept], self.strength[kept])


def distinct_rows(fingerprints: Fingerprints) -> tuple[Ints, Ints]:
    """The first row of each distinct fingerprint, ordered by a hash of it, and each row's place in that order."""
    words = fingerprints.view("<u8")
    salts = mix(np.arange(words.shape[1])) | np.uint64(1)
    hashes = np.zeros(len(words), np.uint64)
    for at in range(0, len(words), _ROWS_AT_ONCE):
        block = words[at : at + _ROWS_AT_ONCE]
        hashes[at : at + _ROWS_AT_ONCE] = (block ^ block >> np.uint64(32)) @ salts
    _, rows, places = np.unique(hashes, return_index=True, return_inverse=True)
    return rows, places


def find_matches(fingerprints: Fingerprints, rows: Ints, strengths: Strengths) -> Matches:
    """The pairs among `rows` that are hints or better, by their phrases or by their motifs."""
    if len(fingerprints) > MOST_ROWS:
        raise StavemillError(f"Works are found among at most {MOST_ROWS:,} scores. Use fewer sources.")
    is_used = np.zeros(len(fingerprints), np.bool_)
    is_used[rows] = True
    candidates = _strongest(_motif_candidates(fingerprints, is_used, strengths))
    by_motifs = candidates._replace(strength=strengths.by_motifs(*candidates))
    matches = _strongest([by_motifs, *sketch_matches(fingerprints, rows, strengths)])
    return matches.where(matches.strength >= HINT)


def _motif_candidates(
    fingerprints: Fingerprints, is_used: NDArray[np.bool_], strengths: Strengths
) -> Iterator[Matches]:
    for first, second, strength, n_shared in motif_matches(samples_of(fingerprints), is_used):
        found = Matches(first, second, strength)
        yield found.where((strength >= HINT) | strengths.may_cover(first, second, n_shared))


def _strongest(batches: Iterable[tuple[Ints, Ints, NDArray[np.float64]]]) -> Matches:
    """Each pair once, at its greatest strength."""
    nothing = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
    first, second, strength = map(np.concatenate, zip(nothing, *batches, strict=True))
    pairs, pair_of = np.unique(pair_keys(first, second), return_inverse=True)
    best = np.zeros(len(pairs))
    np.maximum.at(best, pair_of, np.minimum(strength, STRONGEST))
    return Matches(pairs >> 32, pairs & 0xFFFFFFFF, best)


def pair_keys(first: Ints, second: Ints) -> Ints:
    """A number for each pair, whichever way round it is given."""
    return np.minimum(first, second) << 32 | np.maximum(first, second)
