"""The stretches of real and generated music that are measured."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stavemill.evaluate.measures.metrics import round_to_steps
from stavemill.score import Score
from stavemill.score.bars import bar_edges
from stavemill.score.excerpts import excerpt
from stavemill.tokenize.labels import read_labels
from stavemill.tokenize.windows import WINDOW_BEATS


def opening(score: Score) -> Score:
    """The first 64 beats, with notes cut off at the end as `muspy.Music.trim` does.

    Unlike `score.excerpts.excerpt`, it leaves the bar lines alone: the metrics go by which bars they close.
    """
    end_tick = WINDOW_BEATS * score.resolution
    kept = score.select(score.onset < end_tick)
    return replace(kept, duration=np.minimum(kept.duration, end_tick - kept.onset))


def middle(score: Score, beats: int = WINDOW_BEATS) -> Score:
    """So many beats around the middle note, from a bar line. A shorter score is left whole."""
    span = beats * score.resolution
    if not len(score) or score.end_tick <= span:
        return score
    edges = bar_edges(score)
    wanted = np.clip(score.onset[len(score) // 2] - span // 2, 0, score.end_tick - span)
    start = int(edges[edges.searchsorted(wanted, "right") - 1])
    return excerpt(score, start, start + span)


def plain_notes(score: Score) -> NDArray[np.int64]:
    """Rows of onset step, pitch and length in steps, shape [3, notes], in the order of onset and pitch.

    Nothing of the instruments is left: drums are dropped, and a note that several parts double counts once.
    Music with nothing but drums keeps them, with their keys as pitches.
    """
    is_drum = score.is_drum
    pitched = is_drum if is_drum.all() else ~is_drum
    key = round_to_steps(score.onset[pitched], score.resolution) << 7 | score.pitch[pitched]
    length = round_to_steps(score.duration[pitched], score.resolution).clip(1, 0xFFFF)
    packed = np.sort(key << 16 | length)
    longest = packed[np.diff(packed >> 16, append=-1) != 0]
    return np.stack([longest >> 23, longest >> 16 & 127, longest & 0xFFFF])


def draw(songs: pa.Table, limit: int, rng: np.random.Generator) -> pa.Table:
    """At most `limit` different songs, at random."""
    return songs.take(rng.choice(len(songs), min(limit, len(songs)), replace=False))


def rows_by_label(songs: pa.Table, control: str, choices: Sequence[str] = ()) -> dict[str, NDArray[np.int64]]:
    """The rows of the songs that have each value of a control. A song with two values is under both."""
    labels = read_labels(control, songs, choices)
    rows = labels.songs
    return {name: rows[labels.codes == code] for code, name in enumerate(labels.names)}
