"""Finding the songs that runs trained on, in whichever datasets are available, and searching them for copies."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from stavemill.common import StavemillError
from stavemill.dataset import Dataset, open_dataset
from stavemill.dataset.layout import SPLITS
from stavemill.evaluate.estimates import estimate
from stavemill.evaluate.measures.copying import Match, PassageIndex, search
from stavemill.evaluate.pieces import Descriptor
from stavemill.evaluate.results import Copying
from stavemill.tokenize import Encoding

if TYPE_CHECKING:
    from stavemill.model.runs import Run


@dataclass(frozen=True)
class TrainingSongs:
    """The songs that a group of pieces could have been copied from."""

    encoding: Encoding
    ids: pa.Array
    n_unknown: int = 0
    """Further songs, whose ids a run of format version 1 did not record."""


def available_datasets(runs: Sequence["Run"], measured_on: Sequence[Dataset]) -> list[Dataset]:
    """The datasets of the evaluation, then those now at the paths where the runs and their bases were trained."""
    datasets = list(measured_on)
    for data in (data for run in runs for data in run.lineage if data.location):
        with suppress(StavemillError, OSError):
            datasets.append(open_dataset(data.location, data.subset))
    return list({(os.fspath(each.path), each.manifest_sha256): each for each in datasets}.values())


def training_songs_of(run: "Run", available: Sequence[Dataset]) -> TrainingSongs:
    """The training songs of a run and of every run that it was fine-tuned from."""
    unchanged = {dataset.manifest_sha256: dataset for dataset in available}
    ids: list[pa.Array] = []
    n_unknown = 0
    for generation, data in enumerate(run.lineage):
        if (recorded := run.song_ids("train", generation)) is not None:
            ids.append(recorded)
        elif data.manifest_sha256 in unchanged:
            ids += unchanged[data.manifest_sha256].songs("train")["id"].chunks
        else:
            n_unknown += data.n_songs
    return TrainingSongs(run.encoding, _distinct(ids), n_unknown)


def training_songs_in(dataset: Dataset, songs: pa.Table) -> TrainingSongs:
    return TrainingSongs(dataset.tokenizer, songs["id"].combine_chunks())


def _distinct(ids: Sequence[pa.Array]) -> pa.Array:
    return pc.unique(pa.chunked_array([each.cast(pa.string()) for each in ids], pa.string()))


def measure_copying(
    groups: Sequence[Sequence[Descriptor]], training: Sequence[TrainingSongs], available: Sequence[Dataset]
) -> list[Copying]:
    """How much of each group of pieces is copied from that group's training songs."""
    results: dict[int, Copying] = {}
    for encoding in {each.encoding for each in training}:
        members = [index for index, each in enumerate(training) if each.encoding is encoding]
        # Another encoding quantises a song differently, so a copy of it would be missed.
        datasets = [dataset for dataset in available if dataset.tokenizer is encoding]
        found = _search_once(
            [groups[index] for index in members], [training[index] for index in members], datasets
        )
        results.update(zip(members, found, strict=True))
    return [results[index] for index in range(len(groups))]


def _search_once(
    groups: Sequence[Sequence[Descriptor]], training: Sequence[TrainingSongs], available: Sequence[Dataset]
) -> list[Copying]:
    """Read each training song once, however many groups trained on it."""
    index = PassageIndex([piece.passages for group in groups for piece in group])
    missing = _distinct([each.ids for each in training])
    matches: list[Match] = []
    for dataset in available:
        songs = pa.concat_tables(dataset.songs(split) for split in SPLITS)
        songs = songs.filter(pc.is_in(songs["id"], missing))
        if len(songs):
            matches += search(index, dataset, songs)
            missing = missing.filter(pc.invert(pc.is_in(missing, songs["id"])))

    results, first = [], 0
    matched = pa.array([song_id for song_id, _ in matches], pa.string())
    for group, trained_on in zip(groups, training, strict=True):
        in_training = pc.is_in(matched, trained_on.ids).to_pylist()
        copied = index.tally(match for match, counts in zip(matches, in_training, strict=True) if counts)
        copied, first = copied[first : first + len(group)], first + len(group)
        n_absent = len(trained_on.ids.filter(pc.is_in(trained_on.ids, missing)))
        n_searched = len(trained_on.ids) - n_absent
        shares = [each.share if n_searched else math.nan for each in copied]
        results.append(
            Copying(
                share=estimate(shares),
                shares=[None if math.isnan(share) else share for share in shares],
                sources=[each.source for each in copied],
                n_songs_searched=n_searched,
                n_songs_missing=n_absent + trained_on.n_unknown,
            )
        )
    return results
