"""A classifier of genre, or of an own column, fitted to real training scores, to judge generated ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from stavemill.dataset import Dataset
from stavemill.evaluate.estimates import Estimate, estimate
from stavemill.evaluate.excerpts import draw, plain_notes, rows_by_label
from stavemill.evaluate.measures.features import N_EXPRESSION_FEATURES, expression_features, window_features
from stavemill.score import Score
from stavemill.score.excerpts import excerpt
from stavemill.tokenize.grid import STEPS_PER_BEAT
from stavemill.tokenize.windows import WINDOW_BEATS

MIN_TRAINING_SONGS = 10
MAX_VALUES = 20
_MAX_TRAINING_SONGS = 6000
_MAX_HELD_OUT_SONGS_PER_VALUE = 100
_WINDOWS_PER_VALUE = 1200
_MAX_WINDOWS_PER_SONG = 8
_HELD_OUT_WINDOWS_PER_SONG = 4
# Small and brief: a wider network, or longer training, overfits the rare genres.
_HIDDEN_WIDTH = 64
_FEATURE_DROPOUT = 0.5
_STEPS = 300
_BATCH = 128

Vector = NDArray[np.float32]
"""A window's features, then those of its expression."""


@dataclass(frozen=True)
class Classifier:
    values: tuple[str, ...]
    mean: torch.Tensor
    spread: torch.Tensor
    network: torch.nn.Module

    def predict_vectors(self, vectors: Sequence[Vector]) -> list[str]:
        """It takes as much of each vector as it was fitted to, which may stop short of the expression."""
        features = np.array([vector[: len(self.mean)] for vector in vectors], np.float32).reshape(
            -1, len(self.mean)
        )
        with torch.no_grad():
            best = self.network((torch.from_numpy(features) - self.mean) / self.spread).argmax(1)
        return [self.values[index] for index in best.tolist()]

    def predict(self, scores: Sequence[Score]) -> list[str | None]:
        """The value of each score, or None where it has no note."""
        heard = iter(self.predict_vectors([_vector(score) for score in scores if len(score)]))
        return [next(heard) if len(score) else None for score in scores]


def _vector(passage: Score) -> Vector:
    return np.concatenate((window_features(plain_notes(passage)), expression_features(passage)))


def random_windows(score: Score, count: int, rng: np.random.Generator) -> list[Vector]:
    """The features of up to `count` different 64-beat windows, each starting on a beat with a note."""
    beats = plain_notes(score)[0] // STEPS_PER_BEAT
    # A window may run half past the end: samples often stop early too.
    starts = np.unique(beats[beats <= max(beats[-1] - WINDOW_BEATS // 2, beats[0])])
    ticks = score.resolution * rng.choice(starts, min(count, len(starts)), replace=False)
    return [_vector(excerpt(score, tick, tick + WINDOW_BEATS * score.resolution)) for tick in ticks.tolist()]


def fit_classifier(windows: dict[str, list[Vector]]) -> Classifier:
    """Fit a small network to each value's feature vectors. Every value is drawn equally often."""
    sizes = torch.tensor([len(vectors) for vectors in windows.values()])
    features = torch.from_numpy(np.concatenate([np.stack(vectors) for vectors in windows.values()]))
    labels = torch.repeat_interleave(sizes)
    mean, spread = features.mean(0), features.std(0) + 0.02
    features = (features - mean) / spread
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        network = torch.nn.Sequential(
            torch.nn.Dropout(_FEATURE_DROPOUT),
            torch.nn.Linear(features.shape[1], _HIDDEN_WIDTH),
            torch.nn.GELU(),
            torch.nn.Dropout(0.3),
            torch.nn.Linear(_HIDDEN_WIDTH, len(windows)),
        )
        optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=_STEPS)
        batches = torch.multinomial(1 / sizes[labels], _STEPS * _BATCH, replacement=True)
        for rows in batches.view(_STEPS, _BATCH):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(features[rows]), labels[rows]).backward()
            optimizer.step()
            schedule.step()
    return Classifier(tuple(windows), mean, spread, network.eval())


@dataclass(frozen=True)
class TestedClassifier:
    classifier: Classifier
    accuracy: dict[str, Estimate]
    """For each value, its recall on real held-out windows. Intervals are over songs."""
    with_expression: "TestedClassifier | None" = None
    """Its twin, which also hears dynamics, tempo and mode."""


def train_classifier(
    dataset: Dataset, training: pa.Table, held_out: pa.Table, control: str, choices: Sequence[str] = ()
) -> TestedClassifier | None:
    """Classify the commonest values that have enough training songs and a held-out one. None with under two."""
    held_out_rows = rows_by_label(held_out, control, choices)
    enough = [
        (value, rows)
        for value, rows in rows_by_label(training, control, choices).items()
        if len(rows) >= MIN_TRAINING_SONGS and value in held_out_rows
    ]
    rows_of = dict(sorted(enough, key=lambda each: -len(each[1]))[:MAX_VALUES])
    if len(rows_of) < 2:
        return None
    # A fixed seed: every evaluation on a dataset has the same classifier.
    rng = np.random.default_rng(0)
    windows = {}
    for value in sorted(rows_of):
        limit = min(_WINDOWS_PER_VALUE, _MAX_TRAINING_SONGS // len(rows_of))
        chosen = draw(training.take(rows_of[value]), limit, rng)
        count = min(_MAX_WINDOWS_PER_SONG, -(-_WINDOWS_PER_VALUE // len(chosen)))
        windows[value] = [
            each for score in dataset.decoded(chosen) for each in random_windows(score, count, rng)
        ]
    held_out_windows = {}
    for value in windows:
        songs = draw(held_out.take(held_out_rows[value]), _MAX_HELD_OUT_SONGS_PER_VALUE, rng)
        held_out_windows[value] = [
            random_windows(score, _HELD_OUT_WINDOWS_PER_SONG, rng) for score in dataset.decoded(songs)
        ]

    def tested(n_features: int | None, twin: TestedClassifier | None) -> TestedClassifier:
        classifier = fit_classifier(
            {value: [each[:n_features] for each in its] for value, its in windows.items()}
        )
        accuracy = {
            value: estimate(classifier.predict_vectors(song).count(value) / len(song) for song in songs)
            for value, songs in held_out_windows.items()
        }
        return TestedClassifier(classifier, accuracy, twin)

    return tested(-N_EXPRESSION_FEATURES, tested(None, None))
