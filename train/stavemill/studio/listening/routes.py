"""What a volunteer's page can ask. No answer names a run, and none has a condition before the second round."""

import math
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Annotated, Any

from flask import Blueprint, Response, abort
from pydantic import BaseModel, Field

from stavemill.common import StavemillError
from stavemill.generate.generator import OnProgress
from stavemill.score import Score
from stavemill.studio.guard import json_body
from stavemill.studio.jobs import POLL_SECONDS, Job, Jobs
from stavemill.studio.listening.ratings import (
    QUALITY,
    REAL_MUSIC,
    Listener,
    Ratings,
    StaleMarks,
    StoredSample,
)
from stavemill.studio.listening.reference import add_reference, real_songs
from stavemill.studio.listening.rounds import current_round
from stavemill.studio.listening.samples import SAMPLES_PER_RUN, add_samples, listening_conditions
from stavemill.studio.models import Model
from stavemill.studio.playback import as_heard, seconds_of, sound
from stavemill.tokenize import get_encoding
from stavemill.tokenize.controls import control_named

_Json = dict[str, Any]
_MINUTES_A_PIECE = 0.75
"""64 beats at a moderate tempo, and the questions."""


class _Remembered(BaseModel):
    listeners: list[str] = []


class _FromListener(BaseModel):
    listener: str = ""


class _Rating(BaseModel, strict=True):
    piece: str
    marks: dict[str, Annotated[int, Field(ge=1, le=5)]]
    replaces: dict[str, int] | None = None
    unanswered: list[dict[str, int]] = []
    """Marks that the page sent before, without hearing back."""


class ListeningRoutes:
    """Samples are made once and stored, so every listener rates the same ones, across restarts too."""

    def __init__(self, models: Mapping[str, Model], ratings: Ratings, jobs: Jobs, data: str | None) -> None:
        self.models, self.ratings, self.jobs, self.data = models, ratings, jobs, data
        self.job: Job | None = None
        self._scores: dict[str, Score] = {}

    def add_to(self, routes: Blueprint) -> None:
        routes.post("/api/samples")(self.prepare)
        routes.post("/api/listeners")(self.begin)
        routes.post("/api/unfinished")(self.unfinished)
        routes.post("/api/round")(self.round)
        routes.post("/api/marks")(self.rate)
        routes.post("/api/conditions")(self.show_conditions)
        routes.get("/api/sounds/<key>")(self.sound)
        routes.register_error_handler(StaleMarks, lambda error: ({"error": str(error)}, 409))
        routes.register_error_handler(StavemillError, lambda error: _for_the_researcher(str(error)))
        routes.register_error_handler(OSError, lambda error: _for_the_researcher(str(error)))

    def _waiting(self) -> list[Model]:
        stored = self.ratings.runs()
        return [model for model in self.models.values() if model.id not in stored]

    def about_reference(self) -> str:
        """For the researcher: whether the test has real music in it, and if not why."""
        if REAL_MUSIC not in self.ratings.runs():
            if not self._waiting():
                return "These samples were made without real music. For a test that has it, give --ratings a new file."
            try:
                real_songs(list(self.models.values()), self.data)
            except StavemillError as error:
                return f"The test will have no real music as a reference. {error}"
        return "Real music that the runs never trained on is hidden among the pieces, as a reference."

    def _make_samples(self, on_progress: OnProgress) -> None:
        waiting = self._waiting()
        # The reference goes first: once the last run has its samples, listeners begin.
        if waiting and REAL_MUSIC not in self.ratings.runs():
            models = list(self.models.values())
            try:
                add_reference(models, *real_songs(models, self.data), self.ratings)
            except StavemillError as error:
                print(f"The listening test has no real music. {error}", file=sys.stderr, flush=True)

        def report(done: int, share: float) -> None:
            on_progress((done + share) / len(waiting))

        for done, model in enumerate(waiting):
            add_samples(model, self.ratings, partial(report, done))

    def prepare(self) -> _Json:
        """The first volunteer to ask starts the composing. All wait for it alike."""
        job = self.job
        if job and job.error:
            self.job = None
            raise StavemillError(job.error)
        if self._waiting():
            if not job or job.ended.is_set():
                job = self.jobs.start(self._make_samples)
            if job:
                self.job = job
                job.ended.wait(POLL_SECONDS)
        return {"are_ready": not self._waiting(), "share": job.share if job else 0}

    def begin(self) -> _Json:
        if self._waiting():
            abort(409, "The pieces are not ready yet. Try again.")
        heard = {*self.models, REAL_MUSIC}
        return {
            "listener": self.ratings.add_listener(
                [s.id for s in self.ratings.samples().values() if s.run in heard]
            )
        }

    def unfinished(self) -> _Json:
        """What the welcome says: the test's length, and how far the listeners that a browser remembers have come."""
        keys = json_body(_Remembered).listeners
        samples = self.ratings.samples()
        known = [each for key, each in self.ratings.listeners().items() if key in keys and each.marks]
        conditions = self._conditions(samples.values())
        n_again = sum(map(bool, conditions))
        return {
            "unfinished": [_progress(each, samples) for each in known if not each.is_finished(samples)],
            "has_finished": any(each.is_finished(samples) for each in known),
            "minutes": math.ceil((len(conditions) + n_again) * _MINUTES_A_PIECE),
            "has_second_part": n_again > 0,
        }

    def _conditions(self, stored: Iterable[StoredSample]) -> list[Mapping[str, Any]]:
        """Those of the pieces that a new listener hears, as far as they are known before the pieces are made."""
        conditions: list[Mapping[str, Any]] = [
            sample.condition for sample in stored if sample.run in (*self.models, REAL_MUSIC)
        ]
        for model in self._waiting():
            conditions += listening_conditions(model.generator.choices, SAMPLES_PER_RUN)
        if self._waiting() and REAL_MUSIC not in self.ratings.runs():
            conditions += conditions[-SAMPLES_PER_RUN:]  # The real music, if it can be had.
        return conditions

    def _listener(self) -> Listener:
        listener = self.ratings.listeners().get(json_body(_FromListener).listener)
        return listener or abort(404, "The studio does not know this listener. Reload the page.")

    def _score(self, sample: StoredSample) -> Score:
        if sample.id not in self._scores:
            run = self.ratings.runs()[sample.run]
            self._scores[sample.id] = as_heard(
                get_encoding(run.encoding, run.encoding_options).decode(sample.tokens)
            )
        return self._scores[sample.id]

    def round(self) -> _Json:
        listener = self._listener()
        current = current_round(listener, self.ratings.samples())
        pieces = []
        for sample in current.samples:
            marks = listener.marks_for(sample.id, current.criteria)
            piece = {"id": sample.id, "seconds": seconds_of(self._score(sample)), "marks": marks}
            if listener.has_seen_conditions:
                piece["condition"] = {
                    control_named(name).title: values for name, values in sample.condition.items()
                }
            pieces.append(piece)
        about = {
            "criteria": current.criteria,
            "shows_conditions": listener.has_seen_conditions,
            "is_last": current.is_last,
        }
        return {**about, "pieces": pieces}

    def rate(self) -> _Json:
        given, listener = json_body(_Rating), self._listener()
        current = current_round(listener, self.ratings.samples())
        marks, sample = given.marks, given.piece
        if listener.has_seen_conditions and marks.keys() == set(QUALITY):
            abort(409, "You have gone on to the last part, so those answers are final.")
        if marks.keys() != set(current.criteria):
            abort(400, f"Give a mark for each of: {', '.join(current.criteria)}.")
        if sample not in [each.id for each in current.samples]:
            abort(404, "This part of the listening test has no such piece. Reload the page.")
        self.ratings.rate(listener.id, sample, marks, given.replaces, given.unanswered)
        return self.round()

    def show_conditions(self) -> _Json:
        listener = self._listener()
        if not all(listener.marks_for(sample, QUALITY) for sample in listener.samples):
            abort(400, "Rate every piece first.")
        self.ratings.show_conditions(listener.id)
        return self.round()

    def sound(self, key: str) -> Response:
        sample = self.ratings.samples().get(key) or abort(404, "The listening test has no such piece.")
        return sound(self._score(sample))


def _progress(listener: Listener, samples: Mapping[str, StoredSample]) -> _Json:
    current = current_round(listener, samples)
    return {
        "listener": listener.id,
        "n_rated": sum(bool(listener.marks_for(sample.id, current.criteria)) for sample in current.samples),
        "n_pieces": len(current.samples),
        "is_second_part": listener.has_seen_conditions,
        "rated_at": listener.rated_at,
    }


def _for_the_researcher(message: str) -> tuple[_Json, int]:
    """An error can name a run or a path, so only the terminal gets it."""
    print(f"error: {message}", file=sys.stderr, flush=True)
    return {
        "error": "The studio could not do that. Try again, or tell whoever runs the test: their terminal says why."
    }, 500
