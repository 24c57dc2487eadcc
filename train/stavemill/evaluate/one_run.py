"""One run's row of the tables: its samples' measures, and its loss."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stavemill.dataset import Dataset
from stavemill.evaluate.estimates import estimate, ratio_margin
from stavemill.evaluate.losses import SameWindows
from stavemill.evaluate.measures.classifier import TestedClassifier
from stavemill.evaluate.new_music import borrowed_share
from stavemill.evaluate.pieces import Descriptor, describe_piece, mean_quality, metrics_of, tell_apart
from stavemill.evaluate.plans import follow_plans
from stavemill.evaluate.results import GenreResult, Options, RunResult
from stavemill.evaluate.sampling import adherence_by_value, balanced_adherence, rule_based_adherence, sample
from stavemill.generate import Generator
from stavemill.model.runs import Run
from stavemill.train.scoring import Losses, score_examples


@dataclass(frozen=True)
class Reference:
    """What one run is measured against."""

    dataset: Dataset
    ground_truth: int
    """An index into `Evaluation.ground_truths`."""
    songs: pa.Table
    """The songs that all runs held out or, if there are none, that this run did."""
    real: list[Descriptor]
    classifiers: Mapping[str, TestedClassifier]
    windows: SameWindows
    windows_by_genre: Mapping[str, SameWindows]


def measure_run(run: Run, reference: Reference, options: Options) -> tuple[RunResult, list[Descriptor]]:
    """A run's result, without copying, and the descriptors of the samples in its row of Table 2."""
    generator = Generator(run, options.device)
    samples = sample(generator, reference.dataset, reference.songs, reference.classifiers, options)
    adherence = rule_based_adherence(samples, samples.at_random)
    by_value = {}
    for control, tested in reference.classifiers.items():
        for measure, judge in ((control, tested), (f"{control}_with_expression", tested.with_expression)):
            by_value[measure] = values = adherence_by_value(samples, control, judge or tested)
            adherence[measure] = balanced_adherence([each[control] for each in values.values()])

    def score(windows: SameWindows) -> Losses:
        return score_examples(generator.model, generator.dtype, run.encoding, windows.by_run[run.path])

    by_genre = {}
    for genre, windows in reference.windows_by_genre.items():
        genre_losses, heard = score(windows), by_value.get("genre", {}).get(genre, {})
        by_genre[genre] = GenreResult(windows.n_songs, genre_losses.loss, genre_losses.bits_per_note, heard)

    losses = score(reference.windows) if reference.windows.n_songs else None
    descriptors = list(map(describe_piece, samples.at_random.scores, samples.at_random.borrowings))
    result = RunResult(
        name=run.name,
        path=str(run.path),
        controls=tuple(run.settings.controls),
        encoding=run.encoding.name,
        n_parameters=run.n_parameters,
        n_training_songs=run.n_training_songs,
        ground_truth=reference.ground_truth,
        quality=mean_quality([metrics_of(score) for score in samples.at_random.scores]),
        n_held_out_songs=reference.windows.n_songs,
        n_held_out_notes=int(losses.window_notes.sum()) if losses else 0,
        loss=losses.loss if losses else None,
        bits_per_note=losses.bits_per_note if losses else None,
        bits_per_note_margin=_margin_over_songs(losses, reference.windows) if losses else None,
        adherence=adherence,
        by_genre=by_genre,
        balanced_bits_per_note=estimate(genre.bits_per_note for genre in by_genre.values()).mean,
        told_apart=tell_apart(descriptors, reference.real),
        borrowed=borrowed_share(samples.at_random.borrowings),
        plans=follow_plans(generator, reference.dataset, reference.songs, options),
    )
    return result, descriptors


def _margin_over_songs(losses: Losses, windows: SameWindows) -> float | None:
    """The interval is over songs, because the windows of one song are correlated."""
    bits = np.bincount(windows.song_of_window, losses.window_nats) / math.log(2)
    notes = np.bincount(windows.song_of_window, losses.window_notes)
    return ratio_margin(bits[notes > 0], notes[notes > 0])
