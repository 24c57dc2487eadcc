"""What the Make music page can ask."""

import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import quote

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
from stavemill.studio.making.cards import card, part_names, part_tracks, title
from stavemill.studio.making.chords import bar_chords, chord_row, comping, shown_chords
from stavemill.studio.making.orders import Order, as_version, to_request
from stavemill.studio.making.passages import sheet_music, sounding_in
from stavemill.studio.making.pieces import Pieces, StoredPiece
from stavemill.studio.models import Model
from stavemill.studio.playback import as_heard, note_rows, seconds_of, sound, stretch, together

CARDS_AT_A_TIME = 12
_NOT_IN_FILE_NAMES = re.compile(r'[\s\x00-\x1f<>:"/\\|?*]+')
_LONGEST_FILE_NAME = 80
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
        routes.get("/api/chords")(self.check_chords)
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

        made_by = {"weights": model.id, "order": order.model_dump(mode="json")}
        made_by |= {"batch": secrets.token_hex(4)} if order.takes > 1 else {}

        def work(on_progress: OnProgress) -> int:
            samples = model.generator.generate(wanted, on_progress)
            samples = [replace(sample, record=sample.record | made_by) for sample in samples]
            return self.pieces.add([as_version(each, order, parent) if parent else each for each in samples])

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
        return {"piece": self.pieces.add([Sample(score, np.zeros(0, np.int64), record, given=score)])}

    @contextmanager
    def _opened(self, number: int) -> Iterator[StoredPiece]:
        """A record can be edited by hand, so whatever reading it raises is put down to that."""
        try:
            yield self.pieces.open(number)
        except StavemillError:
            raise
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            path = self.pieces.path(number, RECORD_SUFFIX)
            raise StavemillError(f"{path} does not fit its score. Restore both from a copy.") from error

    def _card(self, number: int) -> _Json:
        try:
            with self._opened(number) as piece:
                return card(piece, self.models)
        except (StavemillError, OSError) as error:
            return {"number": number, "title": "Cannot be read", "facts": {"Why": str(error)}}

    def cards(self) -> _Json:
        numbers, before = self.pieces.numbers(), request.args.get("before", type=int)
        wanted = [number for number in numbers if before is None or number < before]
        return {
            "cards": [self._card(number) for number in wanted[:CARDS_AT_A_TIME]],
            "n_pieces": len(numbers),
        }

    def piece(self, number: int) -> _Json:
        with self._opened(number) as piece:
            score, record = piece.score, piece.record
            parts = zip(part_names(piece), part_tracks(piece), strict=True)
            return {
                **card(piece, self.models),
                "task": record.get("task"),
                "controls": record.get("controls", {}),
                "takes": self.pieces.takes_of(piece),
                "first_new_bar": record.get("first_new_bar"),
                "seconds": seconds_of(score),
                "parts": [{"name": name, "drums": track.is_drum} for name, track in parts],
                "first_bar": first_bar_number(score),
                "written_bars": written_bars(score.source),
                "bar_edges": to_seconds(score, bar_edges(score)).round(4).tolist(),
            }

    def notes(self, number: int) -> _Json:
        first, last = _argument("first"), _argument("last")
        with self._opened(number) as piece:
            passage = sounding_in(piece.score, first, last)
            return {
                "notes": note_rows(replace(passage, track=piece.part_of_track[passage.track])),
                "chords": chord_row(piece, first, last),
            }

    def check_chords(self) -> _Json:
        """A bar of chords, or the reason that it is none."""
        return {"names": [chord.name for chord in bar_chords(request.args.get("text", ""))]}

    def sheet(self, number: int) -> _Json:
        score = self.pieces.open(number).score
        return {
            "pages": sheet_music(score, _argument("first"), _argument("last"), _argument("width", 0, 10_000))
        }

    def sound(self, number: int) -> Response:
        piece, start = self.pieces.open(number), _argument("start")
        muted = np.flatnonzero(np.isin(piece.part_of_track, request.args.getlist("mute", int))).tolist()
        stop = _argument("stop", start, start + 60)
        heard = stretch(piece.heard, start, stop, muted)
        if "chords" in request.args:
            # Each `typed` is a bar's number, a colon and its chords.
            pairs = (each.partition(":") for each in request.args.getlist("typed"))
            symbols = shown_chords(piece, {int(bar): text for bar, _, text in pairs if bar.isdecimal()})
            heard = together(heard, stretch(as_heard(comping(piece.score, symbols)), start, stop, ()))
        return sound(heard)

    def download(self, number: int, kind: str) -> Response:
        score = self.pieces.open(number).score
        if kind == "record":
            suffix, data = RECORD_SUFFIX, self.pieces.path(number, RECORD_SUFFIX).read_bytes()
        else:
            suffix = SUFFIX_OF_FORMAT.get(kind) or abort(404, f"There is no format {kind!r}.")
            is_own = kind == own_format(score.source)
            data = unzipped(score.source) if is_own and score.source else to_bytes(score, suffix)
        with self._opened(number) as piece:
            name = _NOT_IN_FILE_NAMES.sub(" ", f"{number} {title(piece)}")[:_LONGEST_FILE_NAME].strip()
        disposition = f"attachment; filename*=UTF-8''{quote(name + suffix, safe='')}"
        return Response(
            data, headers={"Content-Disposition": disposition}, mimetype="application/octet-stream"
        )
