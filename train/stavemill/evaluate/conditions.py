"""What to ask a run for: the conditions of held-out songs, which real music is known to meet."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from stavemill.dataset import Dataset
from stavemill.tokenize.controls import CONTROLS
from stavemill.tokenize.labels import read_labels
from stavemill.tokenize.windows import WINDOW_BEATS, WINDOW_TOKENS, window_at

Condition = dict[str, tuple[str, ...]]
"""The values of some controls, as `Request.controls` takes them."""
Choices = Mapping[str, Sequence[str]]
"""The values that a run knows, by control."""


def draw_conditions(
    dataset: Dataset, songs: pa.Table, count: int, rng: np.random.Generator, choices: Choices
) -> list[Condition]:
    """The controls of `count` songs: their labels, and the values read off a random window of each.

    No song repeats until all are used.
    """
    drawn = songs.take(np.resize(rng.permutation(len(songs)), count))
    readers = {name: control.of_window for name, control in CONTROLS.items() if control.of_window}
    labels = {
        name: read_labels(name, drawn, values) for name, values in choices.items() if name not in readers
    }
    conditions = []
    for row, song in enumerate(drawn.select(["shard", "row"]).to_pylist()):
        window = window_at(
            dataset.tokenizer, *dataset.song_arrays(**song), rng.random(), WINDOW_TOKENS, WINDOW_BEATS
        )
        labelled = {name: tuple(its.of(row)) for name, its in labels.items()}
        conditions.append(
            labelled | {name: tuple(read(dataset.tokenizer, window)) for name, read in readers.items()}
        )
    return conditions


def askable(condition: Condition, choices: Choices) -> Condition:
    """The part of a condition that a run has tokens for."""
    known = {
        control: tuple(value for value in values if value in choices.get(control, ()))
        for control, values in condition.items()
    }
    return {control: values for control, values in known.items() if values}
