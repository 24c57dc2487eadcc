"""Sampling from one run, and measuring its samples and its loss."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from stavemill.common import StavemillError
from stavemill.dataset import Dataset
from stavemill.evaluate.conditions import Condition, askable, draw_conditions
from stavemill.evaluate.estimates import Estimate, balanced, estimate
from stavemill.evaluate.excerpts import draw, opening, rows_by_genre
from stavemill.evaluate.measures.adherence import MEASURED_CONTROLS, measure_adherence
from stavemill.evaluate.measures.genre_classifier import GenreClassifier
from stavemill.evaluate.measures.quality import measure_quality
from stavemill.evaluate.results import Adherence, GenreResult, Options, RunResult
from stavemill.generate import Generator, Request
from stavemill.model.runs import Run
from stavemill.score import Score
from stavemill.train.batches import Windows
from stavemill.train.scoring import Losses, held_out, score_examples

_WINDOWS_PER_GENRE = 128
_WINDOWS_PER_SONG = 4


@dataclass(frozen=True)
class GenreJudge:
    classifier: GenreClassifier
    accuracy: dict[str, Estimate]
    """On real held-out songs, by genre."""


@dataclass(frozen=True)
class _Samples:
    told: tuple[str, ...]
    conditions: dict[str | None, list[Condition]]
    """Under None those of songs drawn at random, which make Table 2. Under a genre those of its songs."""
    answers: dict[str | None, list[Score]]
    unasked: list[Score]


def sampling_request(options: Options) -> Request:
    return Request(
        seed=options.seed, temperature=options.temperature, guidance=options.guidance, mask_instruments=False
    )


def _sample(
    generator: Generator, dataset: Dataset, songs: pa.Table, genres: dict[str, pa.Table], options: Options
) -> _Samples:
    wanted = MEASURED_CONTROLS if options.controls is None else options.controls
    choices = {control: set(values) for control, values in generator.choices.items() if control in wanted}
    # Runs on one dataset get the same conditions, so that their figures differ only by the models.
    rng = np.random.default_rng(options.seed)
    conditions: dict[str | None, list[Condition]] = {
        None: draw_conditions(dataset, songs, options.n_samples, rng)
    }
    for genre, its_songs in genres.items():
        drawn = draw_conditions(dataset, its_songs, options.n_per_genre, rng)
        if genre in choices.get("genre", ()):
            conditions[genre] = [condition | {"genre": (genre,)} for condition in drawn]

    requests = [askable(condition, choices) for group in conditions.values() for condition in group]
    if choices:
        requests += [{} for _ in range(options.n_samples)]
    # An unconditional run must be able to stand beside guided ones.
    request = sampling_request(options if choices else replace(options, guidance=None))
    scores = (opening(sample.score) for sample in generator.generate_each(requests, request))
    answers = {name: [next(scores) for _ in group] for name, group in conditions.items()}
    return _Samples(tuple(choices), conditions, answers, unasked=list(scores) or answers[None])


def _adherence_by_genre(samples: _Samples, judge: GenreJudge) -> dict[str, dict[str, Adherence]]:
    drift = judge.classifier.predict(samples.unasked)
    by_genre = {}
    for genre in judge.classifier.genres:
        answers = samples.answers.get(genre, [])
        hits = [heard == genre for heard in judge.classifier.predict(answers)]
        by_genre[genre] = {
            "genre": Adherence(
                estimate(hits) if hits else None,
                estimate(heard == genre for heard in drift),
                judge.accuracy[genre],
            ),
            **measure_adherence(samples.conditions.get(genre, []), answers, samples.unasked, samples.told),
        }
    return by_genre


def _balanced_genre_adherence(by_genre: list[Adherence]) -> Adherence:
    asked = [each for each in by_genre if each.asked] or by_genre
    # Each unasked sample is heard as one genre, so over all the genres their mean is the chance level.
    return Adherence(
        asked=balanced([each.asked for each in asked if each.asked]) if asked[0].asked else None,
        unasked=Estimate(balanced([each.unasked for each in asked]).mean, None, asked[0].unasked.n),
        real=balanced([each.real for each in asked if each.real]),
    )


def _score(generator: Generator, dataset: Dataset, songs: pa.Table, max_windows: int) -> tuple[int, Losses]:
    """How many songs were scored, and their losses. The windows depend on the songs alone, not on the run."""
    run, chosen = generator.run, draw(songs, max_windows, np.random.default_rng(0))
    windows = Windows(dataset, chosen, run.vocabulary).fixed(
        min(max_windows, _WINDOWS_PER_SONG * len(chosen))
    )
    return len(chosen), score_examples(generator.model, generator.dtype, run.encoding, windows)


def measure_run(
    run: Run, dataset: Dataset, judge: GenreJudge | None, ground_truth: int, options: Options
) -> tuple[RunResult, list[Score]]:
    """A run's result, without copying, and the samples behind its row of Table 2."""
    songs = held_out(run, dataset, options.split)
    if not len(songs):
        raise StavemillError(
            f"The {options.split} split of {dataset.path} has no song that {run.name} did not train on. "
            "Choose another --split, or build a dataset from more scores."
        )
    songs_of = {genre: songs.take(rows) for genre, rows in rows_by_genre(songs).items()}
    judged = (
        {genre: songs_of[genre] for genre in judge.classifier.genres if genre in songs_of} if judge else {}
    )
    generator = Generator(run)
    samples = _sample(generator, dataset, songs, judged, options)

    adherence = measure_adherence(
        samples.conditions[None], samples.answers[None], samples.unasked, samples.told
    )
    adherence_by_genre = _adherence_by_genre(samples, judge) if judge else {}
    if adherence_by_genre:
        adherence["genre"] = _balanced_genre_adherence(
            [each["genre"] for each in adherence_by_genre.values()]
        )

    n_scored, losses = _score(generator, dataset, songs, options.max_songs)
    by_genre = {}
    for genre, its_songs in songs_of.items():
        n_songs, its = _score(generator, dataset, its_songs, min(options.max_songs, _WINDOWS_PER_GENRE))
        by_genre[genre] = GenreResult(n_songs, its.loss, its.bits_per_note, adherence_by_genre.get(genre, {}))

    result = RunResult(
        name=run.name,
        path=str(run.path),
        controls=tuple(run.settings.controls),
        encoding=run.encoding.name,
        n_parameters=run.n_parameters,
        n_training_songs=run.n_training_songs,
        ground_truth=ground_truth,
        quality=measure_quality(samples.answers[None]),
        n_held_out_songs=n_scored,
        loss=losses.loss,
        bits_per_note=losses.bits_per_note,
        adherence=adherence,
        by_genre=by_genre,
        balanced_bits_per_note=estimate(genre.bits_per_note for genre in by_genre.values()).mean,
    )
    return result, samples.answers[None]
