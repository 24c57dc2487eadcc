"""How much of a piece appears in the training songs, in any key and on any instruments.

The index is of the pieces, which are few, and the training songs stream past it. So memory does not
grow with the dataset, and one pass serves every run.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stavemill.dataset import Dataset
from stavemill.evaluate.excerpts import plain_notes
from stavemill.score import Score

PASSAGE_ONSETS = 16
"""A passage is this many onsets in a row, each with its whole chord. A power of two."""

_SONGS_PER_TASK = 256
_MIN_SONGS_PER_WORKER = 1000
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
        # Most of a song's passages are in no piece, and one look-up here tells so.
        self.maybe = np.zeros(1 << _FILTER_BITS, np.bool_)
        self.maybe[self._slot(every)] = True

    @staticmethod
    def _slot(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        return (hashes >> np.uint64(64 - _FILTER_BITS)).view(np.int64)

    def find(self, song: Score) -> NDArray[np.int64]:
        """Which of the pieces' passages, numbered through all the pieces, are in `song`."""
        hashes = passage_hashes(song)
        likely = np.unique(hashes[self.maybe[self._slot(hashes)]])
        first = np.searchsorted(self.hashes, likely)
        counts = np.searchsorted(self.hashes, likely, side="right") - first
        return self.order[np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())]

    def tally(self, matches: Iterable[Match]) -> list[Copied]:
        """Sum up each song's id and what `find` gave for it."""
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


def _covered(starts: NDArray[np.bool_]) -> float:
    return float(np.mean(np.convolve(starts, np.ones(PASSAGE_ONSETS)) > 0)) if len(starts) else math.nan


@dataclass(frozen=True)
class _Search:
    """The search as a list of tasks, which a DataLoader spreads over processes."""

    index: PassageIndex
    dataset: Dataset
    songs: pa.Table

    def __len__(self) -> int:
        return math.ceil(len(self.songs) / _SONGS_PER_TASK)

    def __getitem__(self, task: int) -> list[Match]:
        songs = self.songs.slice(task * _SONGS_PER_TASK, _SONGS_PER_TASK)
        matches = zip(songs["id"].to_pylist(), map(self.index.find, self.dataset.decoded(songs)), strict=True)
        return [(song_id, passages) for song_id, passages in matches if len(passages)]


def search(index: PassageIndex, dataset: Dataset, songs: pa.Table, workers: int | None = None) -> list[Match]:
    """The songs that have a passage of the index. `workers=0` stays in this process."""
    import torch.utils.data

    if workers is None:
        workers = min(torch.get_num_threads(), len(songs) // _MIN_SONGS_PER_WORKER)
    dataset.map_shards()
    tasks: Any = _Search(index, dataset, songs.select(["id", "shard", "row"]))
    loader = torch.utils.data.DataLoader(tasks, batch_size=None, collate_fn=list, num_workers=workers)
    return [match for task in loader for match in task]
