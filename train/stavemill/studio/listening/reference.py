"""The hidden reference: real music that no run trained on, cut and encoded as the samples are."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from stavemill.common import StavemillError
from stavemill.dataset import Dataset, open_dataset
from stavemill.evaluate.excerpts import draw
from stavemill.evaluate.held_out import held_out_songs
from stavemill.score import Score
from stavemill.score.bars import bar_edges
from stavemill.score.excerpts import excerpt
from stavemill.studio.listening.ratings import REAL_MUSIC, RatedRun, Ratings
from stavemill.studio.listening.samples import SAMPLE_BEATS, SAMPLES_PER_RUN
from stavemill.studio.models import Model, is_headline
from stavemill.tokenize.labels import read_labels

_CANDIDATES = 8 * SAMPLES_PER_RUN


def real_songs(models: Sequence[Model], data: str | None) -> tuple[Dataset, pa.Table]:
    """The test songs that all the runs held out."""
    # A dataset that is named need not have each run's own subset.
    subset = open_dataset(data).subset if data else None
    held_out = held_out_songs([model.run for model in models], data=data, subset=subset)
    if not len(held_out.common[0]):
        raise StavemillError(
            "No test song was held out by all the runs. Give --data a dataset that has some."
        )
    return held_out.datasets[0], held_out.common[0]


def _opening(score: Score) -> Score:
    """From the first bar that has a note."""
    edges = bar_edges(score)
    start = int(edges[edges <= score.onset[0]][-1])
    return excerpt(score, start, start + SAMPLE_BEATS * score.resolution)


def add_reference(models: Sequence[Model], dataset: Dataset, songs: pa.Table, ratings: Ratings) -> None:
    songs = draw(songs, _CANDIDATES, np.random.default_rng(0))
    openings = [_opening(score) for score in dataset.decoded(songs)]
    # Songs of full length go first, since a short one would stand out.
    rows = sorted(range(len(songs)), key=lambda row: -openings[row].end_tick // openings[row].resolution)
    asked = {
        name: values
        for model in models
        for name, values in model.generator.choices.items()
        if is_headline(name)
    }
    labels = {name: read_labels(name, songs, values) for name, values in asked.items()}
    encoding, samples = dataset.tokenizer, []
    for row in rows[:SAMPLES_PER_RUN]:
        truth = {
            name: openings[row].instruments if name == "instrument" else labels[name].of(row)
            for name in asked
        }
        condition = {name: values for name, values in truth.items() if values}
        record = {"song": songs["id"][row].as_py(), "manifest_sha256": dataset.manifest_sha256}
        samples.append((condition, encoding.encode(openings[row]).tokens.tolist(), record))
    ratings.add_run(
        RatedRun(REAL_MUSIC, "Real music", (), encoding.name, 0, 0, dict(encoding.options)), samples
    )
