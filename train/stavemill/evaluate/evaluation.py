"""Evaluating several runs, with everything that they can share computed once."""

import math
import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import Dataset, open_dataset
from stavemill.dataset.layout import built_subsets
from stavemill.evaluate.estimates import balanced, estimate
from stavemill.evaluate.excerpts import decode_songs, draw, opening
from stavemill.evaluate.measures.adherence import MEASURED_CONTROLS
from stavemill.evaluate.measures.copying import find_copying
from stavemill.evaluate.measures.genre_classifier import held_out_accuracy, train_classifier
from stavemill.evaluate.measures.quality import measure_quality
from stavemill.evaluate.one_run import GenreJudge, measure_run, sampling_request
from stavemill.evaluate.results import ClassifierResult, Copying, Evaluation, GroundTruth, Options
from stavemill.model.runs import Run, RunPaths, open_runs
from stavemill.model.settings import control_names
from stavemill.score import Score

_REAL_SONGS_CHECKED_FOR_COPYING = 200


def evaluate_runs(
    runs: RunPaths = (),
    options: Options | None = None,
    progress: Callable[[str], None] = lambda step: None,
) -> Evaluation:
    """Measure some runs, by default the newest, beside the held-out songs of their datasets."""
    options = _checked(options or Options())
    opened = open_runs(runs)
    datasets, dataset_of_run = _open_datasets(opened, options)

    judges: dict[str, GenreJudge | None] = {}
    truths, real_pieces = [], []
    for dataset in datasets:
        progress(f"Measuring the {options.split} split of {dataset.path} ({dataset.subset})")
        # Every subset holds all the songs that have a genre, so a folder needs only one classifier.
        if (folder := _folder(dataset)) not in judges:
            judges[folder] = _train_judge(dataset, options.split)
        songs = draw(dataset.songs(options.split), options.max_songs, np.random.default_rng(0))
        pieces = [opening(score) for score in decode_songs(dataset, songs)]
        quality, classifier = measure_quality(pieces), _classifier_result(judges[folder])
        truths.append(GroundTruth(str(dataset.path), dataset.subset, dataset.encoding, quality, classifier))
        real_pieces.append(pieces[:_REAL_SONGS_CHECKED_FOR_COPYING])

    results, samples = [], []
    for run, index in zip(opened, dataset_of_run, strict=True):
        progress(f"Sampling from {run.name}")
        result, pieces = measure_run(run, datasets[index], judges[_folder(datasets[index])], index, options)
        has_namesake = sum(other.name == run.name for other in opened) > 1
        results.append(replace(result, name=result.path) if has_namesake else result)
        samples.append(pieces)

    if options.copying:
        progress("Looking for the samples in the training songs")
        copying = _copying(
            [*samples, *real_pieces], [*(datasets[index] for index in dataset_of_run), *datasets]
        )
        results = [replace(result, copying=copying.pop(0)) for result in results]
        truths = [replace(truth, copying=copying.pop(0)) for truth in truths]
    return Evaluation(options, results, truths)


def _checked(options: Options) -> Options:
    """The options in their plain spelling. A bad one is refused before any work is done."""
    controls = None if options.controls is None else control_names(options.controls)
    options = replace(options, split=options.split.lower(), controls=controls)
    if options.split not in ("valid", "test"):
        raise StavemillError(
            f"Runs are evaluated on held-out songs: --split is valid or test, not {options.split}."
        )
    if min(options.n_samples, options.max_songs) < 1 or min(options.n_per_genre, options.seed) < 0:
        raise StavemillError("-n and --max-songs must be at least 1, and --per-genre and --seed at least 0.")
    if unknown := set(options.controls or ()) - set(MEASURED_CONTROLS):
        raise StavemillError(
            f"Adherence to {', '.join(sorted(unknown))} cannot be measured. "
            f"Choose from: {', '.join(MEASURED_CONTROLS)}."
        )
    sampling_request(options)
    return options


def _folder(dataset: Dataset) -> str:
    return os.path.realpath(dataset.path)


def _own_data(run: Run) -> str:
    """Where a run's dataset is. The path is often relative, so another dataset may have taken its place."""
    data, subset = run.settings.data, run.settings.subset
    is_built = subset in built_subsets(Folder(data))
    if not is_built or open_dataset(data, subset).manifest_sha256 != run.manifest_sha256:
        raise StavemillError(
            f"{data} does not hold the {subset} subset that {run.path} was trained on: it has moved or changed. "
            "Give --data its new place, or any dataset to measure on."
        )
    return data


def _open_datasets(runs: list[Run], options: Options) -> tuple[list[Dataset], list[int]]:
    """Each dataset once, and which of them each run is measured on."""
    datasets: dict[tuple[str, str], Dataset] = {}
    dataset_of_run = []
    for run in runs:
        dataset = open_dataset(options.data or _own_data(run), options.subset or run.settings.subset)
        if dataset.encoding != run.encoding.name:
            raise StavemillError(
                f"{run.name} uses the {run.encoding.name} encoding, and {dataset.path} does not. "
                f"Give --data a dataset built with --encoding {run.encoding.name}."
            )
        key = (_folder(dataset), dataset.subset)
        datasets.setdefault(key, dataset)
        dataset_of_run.append(list(datasets).index(key))
    return list(datasets.values()), dataset_of_run


def _train_judge(dataset: Dataset, split: str) -> GenreJudge | None:
    classifier = train_classifier(dataset, split)
    return GenreJudge(classifier, held_out_accuracy(classifier, dataset, split)) if classifier else None


def _classifier_result(judge: GenreJudge | None) -> ClassifierResult | None:
    if judge is None:
        return None
    return ClassifierResult(balanced(list(judge.accuracy.values())), 1 / len(judge.accuracy), judge.accuracy)


def _copying(groups: list[list[Score]], datasets: list[Dataset]) -> list[Copying]:
    """For each group of pieces, how much of it is in its dataset. Each folder is read once."""
    results = {}
    for folder, dataset in {_folder(dataset): dataset for dataset in datasets}.items():
        # The widest subset: a fine-tuned run can copy what it saw in pretraining.
        widest = open_dataset(dataset.path, built_subsets(dataset.folder)[0])
        members = [index for index, other in enumerate(datasets) if _folder(other) == folder]
        found = iter(find_copying([piece for index in members for piece in groups[index]], widest))
        for index in members:
            copied = [next(found) for _ in groups[index]]
            results[index] = Copying(
                share=estimate(each.share for each in copied),
                shares=[None if math.isnan(each.share) else each.share for each in copied],
                sources=[each.source for each in copied],
                subset=widest.subset,
                n_songs_searched=widest.manifest["counts"]["splits"]["train"]["songs"],
            )
    return [results[index] for index in range(len(groups))]
