"""What each instrument plays in the training songs and how they close, which samples then keep to."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stavemill.dataset import Dataset
from stavemill.model.closes import Closes, count_closes
from stavemill.score import INSTRUMENTS, Score
from stavemill.score.instruments import INSTRUMENT_OF_SOUND
from stavemill.tokenize.labels import read_labels

_SONGS, _SONGS_AN_INSTRUMENT = 128, 12
"""A sample keeps a run's start quick at any size, and its limits lie within those of all the songs."""
_STRAY_PITCHES, _STRAY_CHORDS = 0.001, 0.01
"""Shares of notes to ignore. Real files hold key switches, slips, and notes that overlap by a tick."""


def song_closes(dataset: Dataset, songs: pa.Table) -> Closes:
    return count_closes(dataset.decoded(songs[:_SONGS]))


def part_limits(dataset: Dataset, songs: pa.Table) -> dict[str, dict[str, int]]:
    """By instrument: the `lowest` and `highest` pitch of a part, and the most notes that it holds `at_once`."""
    labels = read_labels("instrument", songs)
    # Songs are in the order of their hashes, so the first are as good as any.
    owners = labels.songs
    firsts = [owners[labels.codes == code][:_SONGS_AN_INSTRUMENT] for code in range(len(labels.names))]
    chosen = songs.select(["shard", "row"]).take(np.unique(np.r_[: min(len(songs), _SONGS), *firsts]))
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


def notes_at_once(score: Score) -> NDArray[np.int64]:
    """For each note, how many its track sounds as it starts, itself included."""
    # Laying the tracks end to end lets one search serve them all.
    onsets = score.track * (score.end_tick + 1) + score.onset
    started, ended = (
        np.sort(times).searchsorted(onsets, "right") for times in (onsets, onsets + score.duration)
    )
    return started - ended


def _quantile(counts: NDArray[np.int64], share: float) -> int:
    return int(counts.cumsum().searchsorted(share * counts.sum()))
