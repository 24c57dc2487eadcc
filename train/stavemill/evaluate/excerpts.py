"""The stretches of real and generated music that are measured."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stavemill.dataset import Dataset
from stavemill.evaluate.measures.metrics import round_to_steps
from stavemill.score import Score
from stavemill.tokenize import get_encoding
from stavemill.tokenize.windows import WINDOW_BEATS


def opening(score: Score, beats: int = WINDOW_BEATS) -> Score:
    """The first beats of a score, with notes cut off at the end as `muspy.Music.trim` does."""
    end_tick = beats * score.resolution
    kept = score.select(score.onset < end_tick)
    return replace(kept, duration=np.minimum(kept.duration, end_tick - kept.onset))


def pitched_notes(score: Score) -> NDArray[np.int64]:
    """Rows of onset step, pitch and length in steps, shape [3, notes], in the order of onset and pitch.

    Nothing of the instruments is left: drums are dropped, and a note that several parts double counts once.
    """
    pitched = ~score.is_drum
    key = round_to_steps(score.onset[pitched], score.resolution) << 7 | score.pitch[pitched]
    length = round_to_steps(score.duration[pitched], score.resolution).clip(1, 0xFFFF)
    packed = np.sort(key << 16 | length)
    longest = packed[np.diff(packed >> 16, append=-1) != 0]
    return np.stack([longest >> 23, longest >> 16 & 127, longest & 0xFFFF])


def draw(songs: pa.Table, limit: int, rng: np.random.Generator) -> pa.Table:
    """At most `limit` different songs, at random."""
    return songs.take(rng.choice(len(songs), min(limit, len(songs)), replace=False))


def decode_songs(dataset: Dataset, songs: pa.Table) -> Iterator[Score]:
    """The songs as the model knows them: after encoding and decoding."""
    encoding = get_encoding(dataset.encoding)
    for shard, row in zip(songs["shard"].to_pylist(), songs["row"].to_pylist(), strict=True):
        yield encoding.decode(dataset.song_arrays(shard, row)[0])


def rows_by_genre(songs: pa.Table) -> dict[str, NDArray[np.int64]]:
    """The rows of each genre's songs. A song with two genres is under both."""
    genres = songs["genres"].combine_chunks()
    rows = pc.list_parent_indices(genres).to_numpy()
    names = pc.dictionary_encode(pc.list_flatten(genres))
    codes = names.indices.to_numpy()
    return dict(sorted((name, rows[codes == code]) for code, name in enumerate(names.dictionary.to_pylist())))
