"""A classifier of genre, or of an own column, fitted to real training scores, to judge generated ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from stavemill.dataset import Dataset
from stavemill.evaluate.estimates import Estimate, estimate
from stavemill.evaluate.excerpts import draw, plain_notes, rows_by_label
from stavemill.evaluate.measures.features import window_features
from stavemill.score import Score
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


@dataclass(frozen=True)
class Classifier:
    values: tuple[str, ...]
    mean: torch.Tensor
    spread: torch.Tensor
    network: torch.nn.Module

    def predict_windows(self, windows: Sequence[NDArray[np.int64]]) -> list[str | None]:
        """The value of each window of `plain_notes`, or None where it has no note."""
        sounding = [window_features(window) for window in windows if window.size]
        features = torch.from_numpy(np.array(sounding, np.float32).reshape(-1, len(self.mean)))
        with torch.no_grad():
            best = iter(self.network((features - self.mean) / self.spread).argmax(1).tolist())
        return [self.values[next(best)] if window.size else None for window in windows]

    def predict(self, scores: Iterable[Score]) -> list[str | None]:
        return self.predict_windows([plain_notes(score) for score in scores])


def random_windows(score: Score, count: int, rng: np.random.Generator) -> list[NDArray[np.int64]]:
    """Up to `count` different 64-beat windows of `plain_notes`, each starting on a beat with a note."""
    notes = plain_notes(score)
    if not notes.size:
        return []
    beats = notes[0] // STEPS_PER_BEAT
    # A window may run half past the end: samples often stop early too.
    starts = np.unique(beats[beats <= max(beats[-1] - WINDOW_BEATS // 2, beats[0])])
    chosen = rng.choice(starts, min(count, len(starts)), replace=False)
    return [notes[:, slice(*np.searchsorted(beats, [start, start + WINDOW_BEATS]))] for start in chosen]


def fit_classifier(windows: dict[str, list[NDArray[np.float32]]]) -> Classifier:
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
            window_features(window)
            for score in dataset.decoded(chosen)
            for window in random_windows(score, count, rng)
        ]
    classifier = fit_classifier(windows)

    def accuracy(value: str) -> Estimate:
        songs = draw(held_out.take(held_out_rows[value]), _MAX_HELD_OUT_SONGS_PER_VALUE, rng)
        heard = (
            classifier.predict_windows(random_windows(score, _HELD_OUT_WINDOWS_PER_SONG, rng))
            for score in dataset.decoded(songs)
        )
        return estimate(each.count(value) / len(each) for each in heard)

    return TestedClassifier(classifier, {value: accuracy(value) for value in classifier.values})
