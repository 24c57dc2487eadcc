"""What the Make music page can ask."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from flask import Blueprint, Response, abort, request

from stavemill.common import StavemillError
from stavemill.formats import ScoreError
from stavemill.formats.editing import own_format, read_source, unzipped, written_bars
from stavemill.formats.limits import MAX_FILE_BYTES
from stavemill.formats.writing import to_bytes
from stavemill.generate import Sample, first_bar_number
from stavemill.generate.generator import OnProgress
from stavemill.generate.output import RECORD_SUFFIX, SUFFIX_OF_FORMAT, choose_formats, samples_folder
from stavemill.score.bars import bar_edges
from stavemill.score.score import SourceFile
from stavemill.score.ticks import to_seconds
from stavemill.studio.guard import json_body
from stavemill.studio.jobs import POLL_SECONDS, Job, Jobs
from stavemill.studio.making.cards import card, part_names, part_tracks
from stavemill.studio.making.orders import Order, to_request
from stavemill.studio.making.passages import sheet_music, sounding_in
from stavemill.studio.making.pieces import Pieces
from stavemill.studio.models import Model
from stavemill.studio.playback import note_rows, seconds_of, sound, stretch

CARDS_AT_A_TIME = 12
_Json = dict[str, Any]


def _argument(name: str, lowest: int = 0, highest: int = 10**7) -> int:
    number = request.args.get(name, type=int)
    if number is None or not lowest <= number <= highest:
        abort(400, f"{name} must be a whole number from {lowest} to {highest}.")
    return number


def _state(job: Job) -> _Json:
    is_running = not job.ended.wait(POLL_SECONDS)
    return {
        "id": job.id,
        "is_running": is_running,
        "share": job.share,
        "piece": job.piece,
        "error": job.error,
    }


class MakingRoutes:
    def __init__(self, models: Mapping[str, Model], pieces: Pieces, jobs: Jobs) -> None:
        self.models, self.pieces, self.jobs = models, pieces, jobs
        self.job: Job | None = None

    def add_to(self, routes: Blueprint) -> None:
        routes.get("/api/studio")(self.describe)
        routes.post("/api/pieces")(self.compose)
        routes.get("/api/job")(self.follow_job)
        routes.post("/api/job/cancel")(self.cancel_job)
        routes.post("/api/uploads")(self.upload)
        routes.get("/api/pieces")(self.cards)
        routes.get("/api/pieces/<int:number>")(self.piece)
        routes.get("/api/pieces/<int:number>/notes")(self.notes)
        routes.get("/api/pieces/<int:number>/sheet")(self.sheet)
        routes.get("/api/pieces/<int:number>/sound")(self.sound)
        routes.get("/api/pieces/<int:number>/files/<kind>")(self.download)

    def describe(self) -> _Json:
        return {
            "models": [model.describe() for model in self.models.values()],
            "formats": choose_formats(),
            "folder": str(self.pieces.folder.absolute()),
            "newest": max(self.pieces.numbers(), default=None),
            "max_upload_bytes": MAX_FILE_BYTES,
            "job": _state(self.job) if self.job and not self.job.ended.is_set() else None,
        }

    def compose(self) -> _Json:
        order = json_body(Order)
        model = self.models.get(order.model or next(iter(self.models)))
        if model is None:
            abort(404, "The studio no longer has that model. Reload the page.")
        parent = None if order.piece is None else self.pieces.open(order.piece)
        wanted = to_request(order, parent)
        samples_folder(self.pieces.folder)  # One that cannot be made should show before the composing.

        def work(on_progress: OnProgress) -> int:
            (sample,) = model.generator.generate(wanted, on_progress)
            record = {**sample.record, "weights": model.id}
            if parent:
                inherited = {name: parent.record.get(name) for name in ("opened_file", "marks")}
                record |= {"parent": parent.number, "bars": order.bars, **inherited}
            return self.pieces.add(replace(sample, record=record))

        self.job = self.jobs.start(work) or abort(
            429, "The studio is composing something else. Try again shortly."
        )
        return _state(self.job)

    def follow_job(self) -> _Json:
        if not self.job or self.job.id != request.args.get("id"):
            abort(
                404, "The studio was restarted, or began another piece. Reload the page to see what it has."
            )
        return _state(self.job)

    def cancel_job(self) -> _Json:
        if self.job:
            self.job.is_cancelled = True
        return {}

    def upload(self) -> _Json:
        name = request.args.get("name", "")
        request.max_content_length = 2 * MAX_FILE_BYTES  # So that it is the reader that refuses.
        score = read_source(SourceFile(name, request.stream.read(MAX_FILE_BYTES + 1)))
        if not len(score):
            raise ScoreError("no_notes", "the score has no notes. Open another.", name)
        record = {"opened_file": name, "warnings": score.warnings}
        return {"piece": self.pieces.add(Sample(score, np.zeros(0, np.int64), record, given=score))}

    def _card(self, number: int) -> _Json:
        try:
            return card(self.pieces.open(number), self.models)
        except (StavemillError, OSError) as error:
            reason = str(error)
        except (TypeError, ValueError, LookupError, AttributeError):
            reason = (
                f"{self.pieces.path(number, RECORD_SUFFIX)} does not fit its score. Restore both from a copy."
            )
        return {"number": number, "title": "Cannot be read", "facts": {"Why": reason}}

    def cards(self) -> _Json:
        numbers, before = self.pieces.numbers(), request.args.get("before", type=int)
        wanted = [number for number in numbers if before is None or number < before]
        return {
            "cards": [self._card(number) for number in wanted[:CARDS_AT_A_TIME]],
            "n_pieces": len(numbers),
        }

    def piece(self, number: int) -> _Json:
        piece = self.pieces.open(number)
        score = piece.score
        parts = zip(part_names(piece), part_tracks(piece), strict=True)
        return {
            **card(piece, self.models),
            "seconds": seconds_of(score),
            "parts": [{"name": name, "drums": track.is_drum} for name, track in parts],
            "first_bar": first_bar_number(score),
            "written_bars": written_bars(score.source),
            "bar_edges": to_seconds(score, bar_edges(score)).round(4).tolist(),
        }

    def notes(self, number: int) -> _Json:
        piece = self.pieces.open(number)
        passage = sounding_in(piece.score, _argument("first"), _argument("last"))
        return {"notes": note_rows(replace(passage, track=piece.part_of_track[passage.track]))}

    def sheet(self, number: int) -> _Json:
        score = self.pieces.open(number).score
        return {
            "pages": sheet_music(score, _argument("first"), _argument("last"), _argument("width", 0, 10_000))
        }

    def sound(self, number: int) -> Response:
        piece, start = self.pieces.open(number), _argument("start")
        muted = np.flatnonzero(np.isin(piece.part_of_track, request.args.getlist("mute", int))).tolist()
        return sound(stretch(piece.heard, start, _argument("stop", start, start + 60), muted))

    def download(self, number: int, kind: str) -> Response:
        score = self.pieces.open(number).score
        if kind == "record":
            suffix, data = RECORD_SUFFIX, self.pieces.path(number, RECORD_SUFFIX).read_bytes()
        else:
            suffix = SUFFIX_OF_FORMAT.get(kind) or abort(404, f"There is no format {kind!r}.")
            is_own = kind == own_format(score.source)
            data = unzipped(score.source) if is_own and score.source else to_bytes(score, suffix)
        disposition = f"attachment; filename={self.pieces.path(number, suffix).name}"
        return Response(
            data, headers={"Content-Disposition": disposition}, mimetype="application/octet-stream"
        )
