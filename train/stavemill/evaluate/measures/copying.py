"""How much of a piece appears in the training songs, in any key and on any instruments.

The index is of the pieces, which are few, and the training songs stream past it. So memory does not
grow with the dataset, and one pass serves every run.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stavemill.common.parallel import map_on_cores
from stavemill.dataset import Dataset
from stavemill.evaluate.excerpts import plain_notes
from stavemill.score import Score
from stavemill.tokenize import Encoding

PASSAGE_ONSETS = 16
"""A passage is an n-gram of this many onsets, each with its whole chord. It must be a power of two."""

_FILTER_BITS = 22
_INTERVAL_HASH = np.random.default_rng(0).integers(0, 2**64, 128, np.uint64)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

Match = tuple[str, NDArray[np.int64]]
"""A song's id, and the passages found in it."""


@dataclass(frozen=True)
class Copied:
    share: float
    """Of the piece's onsets, those inside a passage of a training song. NaN if it is under a passage long."""
    source: str | None
    """The id of the training song that has the most of its passages."""


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values = values * _MULTIPLIER
    return values ^ values >> np.uint64(29)


def passage_hashes(score: Score) -> NDArray[np.uint64]:
    """A hash of the passage that starts at each onset: its chords, the gaps and the moves of the bass."""
    onset, pitch, _ = plain_notes(score)
    firsts = np.flatnonzero(np.diff(onset, prepend=-1))
    if len(firsts) < PASSAGE_ONSETS:
        return np.zeros(0, np.uint64)
    bass = pitch[firsts]
    above_bass = pitch - np.repeat(bass, np.diff(firsts, append=len(pitch)))
    hashes = np.add.reduceat(_INTERVAL_HASH[above_bass], firsts)
    place = (onset[firsts] * 256 + bass).astype(np.uint64)
    # Each round joins two spans into one of twice the length, with the step in time and pitch between them.
    span = 1
    while span < PASSAGE_ONSETS:
        n = len(hashes) - span
        hashes = _mix(_mix(hashes[:n] + place[span : span + n] - place[:n]) + hashes[span:])
        span *= 2
    return hashes


class PassageIndex:
    """The `passage_hashes` of some pieces, to be looked for in many songs."""

    def __init__(self, hashes: Sequence[NDArray[np.uint64]]) -> None:
        self.sizes = np.array([len(piece) for piece in hashes], np.int64)
        every = np.concatenate([np.zeros(0, np.uint64), *hashes])
        self.order = np.argsort(every)
        self.hashes = every[self.order]
        self.piece_of_passage = np.repeat(np.arange(len(hashes)), self.sizes)
        # A Bloom filter with one hash. It rejects most of a song's passages before the binary search.
        self.bloom = np.zeros(1 << _FILTER_BITS, np.bool_)
        self.bloom[self._slot(every)] = True

    @staticmethod
    def _slot(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        return (hashes >> np.uint64(64 - _FILTER_BITS)).view(np.int64)

    def find(self, hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        """Indices, into all the pieces' passages, of those that occur among a song's `hashes`."""
        likely = np.unique(hashes[self.bloom[self._slot(hashes)]])
        first = np.searchsorted(self.hashes, likely)
        counts = np.searchsorted(self.hashes, likely, side="right") - first
        return self.order[np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())]

    def tally(self, matches: Iterable[Match]) -> list[Copied]:
        """How much of each piece the matches cover, and which song matches it most."""
        found = np.zeros(len(self.hashes), np.bool_)
        most = np.zeros(len(self.sizes), np.int64)
        source = np.full(len(self.sizes), None, object)
        for song_id, passages in matches:
            found[passages] = True
            counts = np.bincount(self.piece_of_passage[passages], minlength=len(most))
            source[counts > most] = song_id
            most = np.maximum(most, counts)
        pieces = np.split(found, self.sizes.cumsum())[:-1]
        return [Copied(_covered(starts), song_id) for starts, song_id in zip(pieces, source, strict=True)]


def covered_onsets(is_found: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """From whether the passage that starts at each onset was found, to whether each onset lies in such a passage."""
    return np.convolve(is_found, np.ones(PASSAGE_ONSETS)) > 0


def _covered(is_found: NDArray[np.bool_]) -> float:
    return float(covered_onsets(is_found).mean()) if len(is_found) else math.nan


def _hashes_of_tokens(encoding: Encoding, tokens: NDArray[np.uint16]) -> NDArray[np.uint64]:
    return passage_hashes(encoding.decode(tokens))


def search(index: PassageIndex, dataset: Dataset, songs: pa.Table) -> list[Match]:
    """The songs that have a passage of the index."""
    dataset.map_shards()
    arrays = map(dataset.song_arrays, songs["shard"].to_pylist(), songs["row"].to_pylist())
    # Workers only decode and hash, so none needs a copy of the index.
    hashes = map_on_cores(partial(_hashes_of_tokens, dataset.tokenizer), (tokens for tokens, _ in arrays))
    matches = zip(songs["id"].to_pylist(), map(index.find, hashes), strict=True)
    return [(song_id, passages) for song_id, passages in matches if len(passages)]
