"""What a run keeps of its training songs for sampling: what each instrument plays, and some sketches."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stavemill.dataset import Dataset
from stavemill.inputs.plan import writing_order
from stavemill.inputs.sketches import Sketch, sketch_of
from stavemill.score import INSTRUMENTS
from stavemill.score.instruments import INSTRUMENT_OF_SOUND
from stavemill.score.parts import notes_at_once
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.labels import read_labels

_SONGS, _SONGS_AN_INSTRUMENT = 128, 12
"""A sample keeps a run's start quick at any size, and its limits lie within those of all the songs."""
_SKETCHES_A_GENRE, _SKETCHES_AN_INSTRUMENT = 24, 2
_STRAY_PITCHES, _STRAY_CHORDS = 0.001, 0.01
"""Shares of notes to ignore. Real files hold key switches, slips, and notes that overlap by a tick."""


def song_sketches(dataset: Dataset, songs: pa.Table, inherited: Iterable[Sketch]) -> list[Sketch]:
    """Of some songs at random, of more for each rare genre and instrument, and all those of a base."""
    encoding, genres = dataset.tokenizer, read_labels("genre", songs)
    assert isinstance(encoding, BarredEncoding)
    turns, sketches = writing_order(encoding), []
    extras = (
        _firsts(songs, "genre", _SKETCHES_A_GENRE),
        _firsts(songs, "instrument", _SKETCHES_AN_INSTRUMENT),
    )
    for row in np.unique(np.r_[: min(len(songs), _SONGS), *extras]).tolist():
        tokens, _ = dataset.song_arrays(songs["shard"][row].as_py(), songs["row"][row].as_py())
        if sketch := sketch_of(encoding, tokens.astype(np.int64), genres.of(row), turns):
            sketches.append(replace(sketch, is_typical=row < _SONGS))
    distinct: dict[str, Sketch] = {}  # The base may have had the same songs.
    for sketch in (*sketches, *(replace(each, is_typical=False) for each in inherited)):
        distinct.setdefault(repr(sketch.to_json() | {"is_typical": None}), sketch)
    return list(distinct.values())


def _firsts(songs: pa.Table, control: str, count: int) -> NDArray[np.int64]:
    """The rows of the first songs with each value. Songs are in the order of their hashes, so these are random."""
    labels = read_labels(control, songs)
    owners = labels.songs
    return np.array(
        [row for code in range(len(labels.names)) for row in owners[labels.codes == code][:count]], np.int64
    )


def part_limits(dataset: Dataset, songs: pa.Table) -> dict[str, dict[str, int]]:
    """By instrument: the `lowest` and `highest` pitch of a part, and the most notes that it holds `at_once`."""
    rows = np.r_[: min(len(songs), _SONGS), _firsts(songs, "instrument", _SONGS_AN_INSTRUMENT)]
    chosen = songs.select(["shard", "row"]).take(np.unique(rows))
    pitches, chords = np.zeros((2, len(INSTRUMENTS) * 128), np.int64)
    for score in dataset.decoded(chosen):
        row = INSTRUMENT_OF_SOUND[score.sound] * 128
        pitches += np.bincount(row + score.pitch, minlength=len(pitches))
        chords += np.bincount(row + notes_at_once(score).clip(0, 127), minlength=len(chords))
    return {
        name: {
            "lowest": _quantile(its_pitches, _STRAY_PITCHES),
            "highest": _quantile(its_pitches, 1 - _STRAY_PITCHES),
            "at_once": _quantile(its_chords, 1 - _STRAY_CHORDS),
        }
        for name, its_pitches, its_chords in zip(
            INSTRUMENTS, pitches.reshape(-1, 128), chords.reshape(-1, 128), strict=True
        )
        if its_pitches.any()
    }


def _quantile(counts: NDArray[np.int64], share: float) -> int:
    return int(counts.cumsum().searchsorted(share * counts.sum()))
