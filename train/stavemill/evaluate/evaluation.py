"""Evaluating several runs, with everything that they can share computed once."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from stavemill.common import StavemillError
from stavemill.evaluate.distances import Distances
from stavemill.evaluate.estimates import balanced
from stavemill.evaluate.excerpts import draw, rows_by_label
from stavemill.evaluate.held_out import HeldOut, held_out_songs
from stavemill.evaluate.losses import SameWindows, common_span, same_windows
from stavemill.evaluate.measures.adherence import UNMEASURED_CONTROLS
from stavemill.evaluate.measures.classifier import TestedClassifier, train_classifier
from stavemill.evaluate.one_run import Reference, measure_run
from stavemill.evaluate.pieces import Descriptor, describe_songs, mean_quality, metrics_of, tell_apart
from stavemill.evaluate.results import ClassifierResult, Evaluation, GroundTruth, Options
from stavemill.evaluate.sampling import asked_choices, sampling_request
from stavemill.evaluate.training_songs import (
    available_datasets,
    measure_copying,
    training_songs_in,
    training_songs_of,
)
from stavemill.model.hardware import pick_device
from stavemill.model.runs import Run, RunPaths, open_runs
from stavemill.model.settings import control_names
from stavemill.tokenize.controls import CONTROLS

_WINDOWS_PER_GENRE = 128


def evaluate_runs(
    runs: RunPaths = (),
    options: Options | None = None,
    progress: Callable[[str], None] = lambda step: None,
) -> Evaluation:
    """Measure runs against the held-out songs of their datasets.

    Args:
        runs: Run folders or URLs. By default the newest under `runs/`.
        options: The split, the number of samples and so on. By default `Options()`.
        progress: Called with a line of text as each stage begins.
    """
    options = _checked(options or Options())
    opened = open_runs(runs)
    _check_controls(options, opened)
    held = held_out_songs(opened, options.split, options.data, options.subset)
    progress(f"Measuring the {options.split} split")
    classifiers = _train_classifiers(opened, held, options)
    windows, windows_by_genre = _cut_windows(opened, held, options)

    # Each dataset has one ground truth, which is computed for the first run that uses it.
    places = [(os.path.realpath(dataset.path), dataset.subset) for dataset in held.datasets]
    firsts = sorted({places.index(place) for place in places})
    real = [describe_songs(held.datasets[first], held.own[first]) for first in firsts]
    distances = Distances(options.device)
    truths = [
        _ground_truth(held, first, songs, classifiers[first].get("genre"), options, distances)
        for first, songs in zip(firsts, real, strict=True)
    ]

    results, samples = [], []
    for index, run in enumerate(opened):
        progress(f"Sampling from {run.name}")
        dataset, truth = held.datasets[index], firsts.index(places.index(places[index]))
        songs = held.common[index] if len(held.common[index]) else held.own[index]
        compared = real[truth] if songs.equals(held.own[firsts[truth]]) else describe_songs(dataset, songs)
        reference = Reference(dataset, truth, songs, compared, classifiers[index], windows, windows_by_genre)
        result, descriptors = measure_run(run, reference, options)
        result = replace(result, frechet_distance=distances.between(descriptors, compared))
        has_namesake = sum(other.name == run.name for other in opened) > 1
        results.append(replace(result, name=result.path) if has_namesake else result)
        samples.append(descriptors)

    if options.copying:
        progress("Looking for the samples in the training songs")
        available = available_datasets(opened, held.datasets)
        training = [training_songs_of(run, available) for run in opened]
        training += [training_songs_in(held.datasets[first], held.training[first]) for first in firsts]
        copying = iter(measure_copying([*samples, *real], training, available))
        results = [replace(result, copying=next(copying)) for result in results]
        truths = [replace(truth, copying=next(copying)) for truth in truths]
    return Evaluation(options, results, truths)


def _checked(options: Options) -> Options:
    """Normalise the options, and refuse a bad one before any work is done."""
    controls = None if options.controls is None else control_names(options.controls)
    options = replace(options.checked(), controls=controls)
    if unmeasured := UNMEASURED_CONTROLS.intersection(controls or ()):
        measured = ", ".join(name for name in CONTROLS if name not in UNMEASURED_CONTROLS)
        raise StavemillError(
            f"Adherence to {min(unmeasured)} cannot be measured. Choose from: {measured}, or an own column."
        )
    sampling_request(options)
    pick_device(options.device)
    return options


def _check_controls(options: Options, runs: Sequence[Run]) -> None:
    known = [*CONTROLS, *(name for run in runs for name in run.settings.controls if name not in CONTROLS)]
    if unknown := set(options.controls or ()).difference(known):
        choices = ", ".join(name for name in dict.fromkeys(known) if name not in UNMEASURED_CONTROLS)
        raise StavemillError(f"No run here has a control called {min(unknown)!r}. Choose from: {choices}.")


def _train_classifiers(
    runs: Sequence[Run], held: HeldOut, options: Options
) -> list[dict[str, TestedClassifier]]:
    """For each run, a classifier of genre and of each own column asked for, where there are enough songs."""
    trained: dict[object, TestedClassifier | None] = {}
    classifiers = []
    for run, dataset, training, own in zip(runs, held.datasets, held.training, held.own, strict=True):
        asked = asked_choices(run.vocabulary.choices, options)
        wanted = {
            "genre": (),
            **{name: tuple(values) for name, values in asked.items() if name not in CONTROLS},
        }
        by_control = {}
        for control, choices in wanted.items():
            # Every subset holds all the songs that have a genre, so a folder's subsets share their classifiers.
            key = os.path.realpath(dataset.path), control, choices
            if key not in trained:
                trained[key] = train_classifier(dataset, training, own, control, choices)
            if tested := trained[key]:
                by_control[control] = tested
        classifiers.append(by_control)
    return classifiers


def _cut_windows(
    runs: Sequence[Run], held: HeldOut, options: Options
) -> tuple[SameWindows, dict[str, SameWindows]]:
    """The windows for the loss, and those for each genre's."""
    span = common_span(runs, options.context)
    by_genre = {}
    for genre, rows in rows_by_label(held.common[0], "genre").items():
        songs = [table.take(rows) for table in held.common]
        windows = same_windows(runs, held.datasets, songs, span, min(options.max_songs, _WINDOWS_PER_GENRE))
        if windows.n_songs:
            by_genre[genre] = windows
    return same_windows(runs, held.datasets, held.common, span, options.max_songs), by_genre


def _ground_truth(
    held: HeldOut,
    index: int,
    real: Sequence[Descriptor],
    tested: TestedClassifier | None,
    options: Options,
    distances: Distances,
) -> GroundTruth:
    dataset = held.datasets[index]
    songs = draw(held.own[index], options.max_songs, np.random.default_rng(0))
    quality = mean_quality([metrics_of(score) for score in dataset.decoded(songs)])
    training = describe_songs(dataset, held.training[index])
    apart = tell_apart(training, real)
    classifier = None
    if tested:
        classifier = ClassifierResult(
            balanced([*tested.accuracy.values()]), 1 / len(tested.accuracy), tested.accuracy
        )
    # The distance falls as the pieces grow in number, so only as many as the samples compare with them.
    distance = distances.between(training[: options.n_samples], real)
    return GroundTruth(
        str(dataset.path),
        dataset.subset,
        dataset.encoding,
        quality,
        classifier,
        apart,
        frechet_distance=distance,
    )
