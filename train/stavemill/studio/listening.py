"""The blind listening test: which sample a listener hears next, and what they may say of it."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from stavemill.common import StavemillError
from stavemill.generate import Request
from stavemill.score import Score
from stavemill.studio.bands import listening_conditions
from stavemill.studio.models import Model
from stavemill.studio.ratings import CRITERIA, RatedRun, Ratings, StoredSample

SAMPLES_PER_RUN = 5
SAMPLE_BEATS = 64
"""The length of the paper's samples, whatever a run's context."""


class ListeningTest:
    """Samples are made once and stored, so every listener rates the same ones, across restarts too."""

    def __init__(self, models: Sequence[Model], ratings: Ratings) -> None:
        self.models = {model.id: model for model in models}
        self.ratings = ratings

    def unprepared(self) -> list[Model]:
        stored = {run.id for run in self.ratings.runs()}
        return [model for model in self.models.values() if model.id not in stored]

    def prepare(self, model: Model) -> None:
        """Make and store one run's samples."""
        run = model.run
        conditions = listening_conditions(model.generator.choices, SAMPLES_PER_RUN)
        # One length for all, and no mask: with it, no run could play an instrument that was not asked for.
        samples = model.generator.generate_each(
            conditions, Request(seed=0, beats=SAMPLE_BEATS, mask_instruments=False)
        )
        controls = tuple(run.settings.controls)
        self.ratings.add_run(
            RatedRun(model.id, run.name, controls, run.encoding.name, run.n_parameters, run.n_training_songs),
            [
                (condition, [int(token) for token in sample.tokens], sample.record)
                for condition, sample in zip(conditions, samples, strict=True)
            ],
        )

    def samples(self) -> dict[str, StoredSample]:
        return {key: sample for key, sample in self.ratings.samples().items() if sample.run in self.models}

    def score(self, sample: StoredSample) -> Score:
        return self.models[sample.run].run.encoding.decode(sample.tokens)

    def unrated(self, listener: Any) -> list[StoredSample]:
        """What is left for a listener, in an order that is theirs alone and never changes."""
        rated = self.ratings.rated_by(_checked(listener))
        left = [sample for sample in self.samples().values() if sample.id not in rated]
        return sorted(left, key=lambda sample: hashlib.sha256(f"{listener} {sample.id}".encode()).digest())

    def rate(self, listener: Any, sample: StoredSample, marks: Any) -> None:
        wanted = criteria_of(sample)
        is_whole = isinstance(marks, Mapping) and set(marks) == set(wanted)
        if not is_whole or any(type(mark) is not int or not 1 <= mark <= 5 for mark in marks.values()):
            raise StavemillError(f"Give a whole number from 1 to 5 for each of: {', '.join(wanted)}.")
        self.ratings.rate(_checked(listener), sample.id, marks)


def criteria_of(sample: StoredSample) -> list[str]:
    return [criterion for criterion in CRITERIA if criterion != "adherence" or sample.condition]


def _checked(listener: Any) -> str:
    if not (isinstance(listener, str) and re.fullmatch(r"[\w-]{1,64}", listener, re.ASCII)):
        raise StavemillError("A listener's id is 1 to 64 letters, digits or hyphens.")
    return listener
