"""The studio's web server."""

import io
import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import waitress
from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from stavemill.common import StavemillError
from stavemill.formats.audio import can_render_audio
from stavemill.generate import Sample
from stavemill.generate.output import RECORD_SUFFIX, SUFFIX_OF_FORMAT, choose_formats, record_json
from stavemill.model.runs import RunPaths
from stavemill.score import Score
from stavemill.studio.guard import guard
from stavemill.studio.listening import SAMPLES_PER_RUN, ListeningTest, criteria_of
from stavemill.studio.models import bounded_request, load_models
from stavemill.studio.playback import as_file, timed_notes
from stavemill.studio.ratings import DEFAULT_PATH, Ratings, StoredSample
from stavemill.studio.results import listening_results, table_3

MAX_KEPT_PIECES = 200
_MAX_BODY_BYTES = 16_384
_Json = dict[str, Any]


class _Studio:
    """The state behind the page, with a method for each route."""

    def __init__(self, runs: RunPaths, ratings: Path) -> None:
        self.models = {model.id: model for model in load_models(runs)}
        self.test = ListeningTest(list(self.models.values()), Ratings(ratings))
        self.formats = choose_formats()
        self.pieces: dict[str, Sample] = {}
        self.composing = threading.Lock()
        self.rendering = threading.Lock()

    @contextmanager
    def _turn_to_compose(self) -> Iterator[None]:
        # Refused and not queued, so that impatient clicks cannot pile up work.
        if not self.composing.acquire(blocking=False):
            abort(429, "The studio is busy with another piece. Try again in a moment.")
        try:
            yield
        finally:
            self.composing.release()

    def _file(self, score: Score, suffix: str, name: str) -> Response:
        with self.rendering:
            data = as_file(score, suffix)
        return send_file(io.BytesIO(data), as_attachment=True, download_name=name + suffix)

    def _playable(self, score: Score, audio_url: str) -> _Json:
        return {**timed_notes(score), "audio": audio_url if can_render_audio() else None}

    def describe(self) -> _Json:
        models = [model.describe() for model in self.models.values()]
        return {"models": models, "formats": self.formats, "test_length": SAMPLES_PER_RUN * len(models)}

    def compose(self) -> _Json:
        asked = _body()
        model = self.models.get(str(asked.get("model", next(iter(self.models)))))
        if model is None:
            abort(404, "The studio no longer has that model. Reload the page.")
        wanted = bounded_request(asked)
        key = secrets.token_hex(8)
        with self._turn_to_compose():
            (sample,) = model.generator.generate(wanted)
            self.pieces[key] = sample
            if len(self.pieces) > MAX_KEPT_PIECES:
                del self.pieces[next(iter(self.pieces))]
        playable = self._playable(sample.score, f"/api/pieces/{key}/wav")
        return {"id": key, "seed": sample.record["seed"], **playable}

    def download(self, key: str, kind: str) -> Response:
        sample = self.pieces.get(key)
        if sample is None or kind not in (*SUFFIX_OF_FORMAT, "record"):
            abort(404, "The studio does not have that piece. Make it again with the same seed.")
        name = f"stavemill-{key[:6]}"
        if kind == "record":
            data = io.BytesIO(record_json(sample))
            return send_file(data, as_attachment=True, download_name=name + RECORD_SUFFIX)
        return self._file(sample.score, SUFFIX_OF_FORMAT[kind], name)

    def _test_sample(self, key: Any) -> StoredSample:
        return self.test.samples().get(str(key)) or abort(404, "The listening test has no such piece.")

    def next_in_test(self) -> _Json:
        """The listener's next sample. Until every run has its samples, each call makes one run's."""
        listener = _body().get("listener")
        self.test.unrated(listener)
        if waiting := self.test.unprepared():
            with self._turn_to_compose():
                self.test.prepare(waiting[0])
            return {
                "state": "preparing",
                "done": len(self.models) - len(waiting) + 1,
                "total": len(self.models),
            }
        left, total = self.test.unrated(listener), len(self.test.samples())
        if not left:
            return {"state": "finished", "done": total, "total": total}
        sample = left[0]
        piece = self._playable(self.test.score(sample), f"/api/test/{sample.id}/wav")
        # What a listener hears is theirs to judge: the page is not told the instruments' names.
        for part in piece["parts"]:
            del part["name"]
        about = {"id": sample.id, "condition": sample.condition, "criteria": criteria_of(sample)}
        return {"state": "listening", "done": total - len(left), "total": total, "piece": piece | about}

    def test_audio(self, key: str) -> Response:
        return self._file(self.test.score(self._test_sample(key)), ".wav", "piece")

    def rate(self) -> _Json:
        given = _body()
        self.test.rate(given.get("listener"), self._test_sample(given.get("piece")), given.get("marks"))
        return {}

    def results(self) -> _Json:
        # A count that rose after each rating would tell the listener whose piece it was.
        listener = request.args.get("listener")
        if listener and 0 < len(self.test.unrated(listener)) < len(self.test.samples()):
            return asdict(replace(table_3([]), note="Finish the listening test to see the results."))
        return asdict(table_3(listening_results(self.test.ratings.path)))


def _body() -> _Json:
    body = request.get_json()
    return body if isinstance(body, dict) else abort(400, "Send a JSON object.")


def create_app(
    runs: RunPaths = (),
    ratings: str | os.PathLike[str] = DEFAULT_PATH,
    host: str = "127.0.0.1",
) -> Flask:
    """The studio for some runs, by default the newest, as a WSGI application."""
    studio = _Studio(runs, Path(ratings))
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_BODY_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]
    guard(app, host)
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    app.get("/api/studio")(studio.describe)
    app.post("/api/pieces")(studio.compose)
    app.get("/api/pieces/<key>/<kind>")(studio.download)
    app.post("/api/test/next")(studio.next_in_test)
    app.get("/api/test/<key>/wav")(studio.test_audio)
    app.post("/api/test/ratings")(studio.rate)
    app.get("/api/test/results")(studio.results)
    app.register_error_handler(StavemillError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    return app


def serve(
    runs: RunPaths = (),
    ratings: str | os.PathLike[str] = DEFAULT_PATH,
    host: str = "127.0.0.1",
    port: int = 8765,
    on_ready: Callable[[str], None] = lambda url: None,
) -> None:
    """Serve the studio until interrupted. Port 0 takes a free one, and `on_ready` is given the address."""
    app = create_app(runs, ratings, host)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise StavemillError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from error
    server = waitress.create_server(
        app, sockets=[listener], threads=8, max_request_body_size=4 * _MAX_BODY_BYTES
    )
    on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
    server.run()
