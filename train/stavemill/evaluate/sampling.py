"""Sampling from a run under the conditions of held-out songs, and measuring its adherence to them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from stavemill.dataset import Dataset
from stavemill.evaluate.conditions import Choices, Condition, askable, draw_conditions
from stavemill.evaluate.estimates import Estimate, balanced, estimate
from stavemill.evaluate.excerpts import opening, rows_by_label
from stavemill.evaluate.measures.adherence import UNMEASURED_CONTROLS, measure_adherence
from stavemill.evaluate.measures.classifier import TestedClassifier
from stavemill.evaluate.measures.copying import passage_hashes
from stavemill.evaluate.new_music import Borrowing, find_borrowings, new_music
from stavemill.evaluate.results import Adherence, Options
from stavemill.generate import Generator, Request
from stavemill.score import Score

Label = tuple[str, str]
"""A control that a classifier judges, and one of its values."""


@dataclass(frozen=True)
class Generated:
    conditions: list[Condition]
    scores: list[Score]
    """Only their new music."""
    borrowings: list[Borrowing | None]


@dataclass(frozen=True)
class Samples:
    controls: tuple[str, ...]
    """The controls that the run was given."""
    at_random: Generated
    """Generated under the conditions of songs drawn at random. Table 2 measures these."""
    by_label: dict[Label, Generated]
    unasked: list[Score]
    """Generated with no condition."""


def sampling_request(options: Options) -> Request:
    return Request(seed=options.seed, temperature=options.temperature, guidance=options.guidance, aids=False)


def asked_choices(known: Choices, options: Options) -> Choices:
    """Those of a run's controls that are asked for."""
    return {
        control: values
        for control, values in known.items()
        if control not in UNMEASURED_CONTROLS and (options.controls is None or control in options.controls)
    }


def sample(
    generator: Generator,
    dataset: Dataset,
    songs: pa.Table,
    classifiers: Mapping[str, TestedClassifier],
    options: Options,
) -> Samples:
    choices = asked_choices(generator.run.vocabulary.choices, options)

    def conditions_of(songs: pa.Table, count: int) -> list[Condition]:
        # Every run gets the same conditions, so that their figures differ only by the models.
        return draw_conditions(dataset, songs, count, np.random.default_rng(options.seed), choices)

    at_random, by_label = conditions_of(songs, options.n_samples), {}
    for control in (control for control in classifiers if control in choices):
        for value, rows in rows_by_label(songs, control, choices[control]).items():
            if value in choices[control] and value in classifiers[control].accuracy:
                drawn = conditions_of(songs.take(rows), options.n_per_genre)
                by_label[control, value] = [condition | {control: (value,)} for condition in drawn]

    requests = [askable(each, choices) for group in (at_random, *by_label.values()) for each in group]
    # A run with no controls ignores guidance, so that one command can compare it with guided runs.
    request = sampling_request(options if choices else replace(options, guidance=None))
    if (
        generator.has_lanes
    ):  # The real music that samples are compared with does not end after 64 beats either.
        request = replace(request, ending=False)
    scores = [opening(each.score) for each in generator.generate_each(requests, request)]
    if choices:
        # A batch of their own spares the unconditional samples the second forward pass of guidance.
        scores += [opening(each.score) for each in generator.generate_each([{}] * options.n_samples, request)]
    borrowings = find_borrowings([passage_hashes(score) for score in scores], dataset, songs)
    scores = [
        new_music(score, each.onsets) if each else score
        for score, each in zip(scores, borrowings, strict=True)
    ]

    groups, stop = [], 0
    for conditions in (at_random, *by_label.values()):
        start, stop = stop, stop + len(conditions)
        groups.append(Generated(conditions, scores[start:stop], borrowings[start:stop]))
    unasked = scores[stop:] if choices else groups[0].scores
    return Samples(tuple(choices), groups[0], dict(zip(by_label, groups[1:], strict=True)), unasked)


def rule_based_adherence(samples: Samples, generated: Generated) -> dict[str, Adherence]:
    return measure_adherence(generated.conditions, generated.scores, samples.unasked, samples.controls)


def adherence_by_value(
    samples: Samples, control: str, tested: TestedClassifier
) -> dict[str, dict[str, Adherence]]:
    unasked_values = tested.classifier.predict(samples.unasked)
    by_value = {}
    for value, accuracy in tested.accuracy.items():
        generated = samples.by_label.get((control, value), Generated([], [], []))
        hits = [predicted == value for predicted in tested.classifier.predict(generated.scores)]
        judged = Adherence(
            estimate(hits) if hits else None, estimate(each == value for each in unasked_values), accuracy
        )
        by_value[value] = {control: judged, **rule_based_adherence(samples, generated)}
    return by_value


def balanced_adherence(by_value: list[Adherence]) -> Adherence:
    asked = [each for each in by_value if each.asked] or by_value
    # Each unconditional sample is classified as one value, so their mean over all values is the chance level.
    return Adherence(
        asked=balanced([each.asked for each in asked if each.asked]) if asked[0].asked else None,
        unasked=Estimate(balanced([each.unasked for each in asked]).mean, None, asked[0].unasked.n),
        real=balanced([each.real for each in asked if each.real]),
    )
