"""The studio's web server: a page for the researcher and one for volunteers, each under an address of its own."""

import mimetypes
import os
import socket
from dataclasses import asdict
from pathlib import Path
from typing import Any

import waitress
from flask import Blueprint, Flask, Response, request
from werkzeug.exceptions import HTTPException

from stavemill.common import StavemillError
from stavemill.formats.limits import MAX_FILE_BYTES
from stavemill.model.runs import RunPaths, open_runs
from stavemill.studio.guard import guard, researcher_path, stored_key, volunteers_path
from stavemill.studio.jobs import Jobs
from stavemill.studio.listening.ratings import DEFAULT_PATH, Ratings
from stavemill.studio.listening.reference import real_songs
from stavemill.studio.listening.routes import ListeningRoutes
from stavemill.studio.making.pieces import DEFAULT_FOLDER, Pieces
from stavemill.studio.making.routes import MakingRoutes
from stavemill.studio.models import load_models
from stavemill.studio.results import opinions_in, table_3

_EVERY_ADDRESS = ("", "0.0.0.0", "::")
_Path = str | os.PathLike[str]


def _refusal(error: HTTPException) -> Any:
    if request.url_rule is None and error.code == 404:
        words = "There is nothing here. Open the whole address that `train studio` printed, or that you were given."
        return (
            ({"error": words}, 404)
            if "/api/" in request.path
            else Response(words, 404, mimetype="text/plain")
        )
    return {"error": error.description}, error.code


def create_app(
    runs: RunPaths = (),
    ratings: _Path = DEFAULT_PATH,
    host: str = "127.0.0.1",
    *,
    out: _Path = DEFAULT_FOLDER,
    data: _Path | None = None,
    device: str = "auto",
    key: str = "",
) -> Flask:
    """The studio for some runs, by default the newest, as a WSGI application.

    Args:
        runs: Run folders or URLs.
        ratings: The listening test's SQLite file.
        host: The address that the application is served on. Requests that name another host are refused.
        out: The folder in which pieces are kept.
        data: The dataset of the listening test's real music. By default the runs' own.
        device: auto, cpu, mps, cuda or cuda:N.
        key: Makes both pages' addresses secret. Without one they are `/` and `/listen/`, and whatever serves the
            application must decide who may reach them.
    """
    models, store, jobs = load_models(runs, device), Ratings(Path(ratings)), Jobs()
    test = ListeningRoutes(models, store, jobs, None if data is None else os.fspath(data))
    # A file or a dataset that cannot be used should show now, and not to the first volunteer.
    store.runs()
    if test.data:
        real_songs(list(models.values()), test.data)
    # Windows' registry often calls scripts plain text, and a browser then refuses to run them.
    mimetypes.add_type("text/javascript", ".js")
    app = Flask(__name__)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    guard(app, host)

    researcher = Blueprint("researcher", __name__)
    researcher.add_url_rule("/", "page", lambda: app.send_static_file("make/index.html"))
    MakingRoutes(models, Pieces(Path(out)), jobs).add_to(researcher)

    @researcher.get("/api/listening")
    def listening() -> dict[str, Any]:
        return {
            "path": volunteers_path(key),
            "host": socket.gethostname() if host in _EVERY_ADDRESS else None,
            "is_loopback": host in ("127.0.0.1", "::1", "localhost"),
            "reference": test.about_reference(),
        }

    @researcher.get("/api/results")
    def results() -> dict[str, Any]:
        return asdict(table_3(opinions_in(store, models if runs else None)))

    volunteers = Blueprint("volunteers", __name__)
    volunteers.add_url_rule("/", "page", lambda: app.send_static_file("listen/index.html"))
    test.add_to(volunteers)

    app.register_blueprint(researcher, url_prefix=researcher_path(key))
    app.register_blueprint(volunteers, url_prefix=volunteers_path(key))
    for kind in (StavemillError, OSError):
        app.register_error_handler(kind, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(HTTPException, _refusal)
    return app


def serve(
    runs: RunPaths = (),
    ratings: _Path = DEFAULT_PATH,
    host: str = "127.0.0.1",
    port: int = 8765,
    *,
    out: _Path = DEFAULT_FOLDER,
    data: _Path | None = None,
    device: str = "auto",
) -> None:
    """Print both addresses and serve until interrupted.

    Args:
        runs: Run folders or URLs. By default the newest under `runs/`, or else `builtin`.
        ratings: The listening test's SQLite file. The addresses' secret key is kept beside it.
        host: The address to listen on. 0.0.0.0 lets volunteers on other devices reach the test.
        port: The port to listen on. 0 takes a free one.
        out: The folder in which pieces are kept.
        data: The dataset of the listening test's real music. By default the runs' own.
        device: auto, cpu, mps, cuda or cuda:N.
    """
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise StavemillError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from error
    with listener:
        runs = open_runs(runs)  # With no run to serve, leave no key behind.
        key = stored_key(Path(f"{os.fspath(ratings)}.key"))
        app = create_app(runs, ratings, host, out=out, data=data, device=device, key=key)
        server = waitress.create_server(
            app, sockets=[listener], threads=16, max_request_body_size=MAX_FILE_BYTES + 2**20
        )

        def origin(name: str) -> str:
            return f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"

        is_open = host in _EVERY_ADDRESS
        address = origin("localhost" if is_open else host) + researcher_path(key)
        test_address = origin(socket.gethostname() if is_open else host) + volunteers_path(key)
        print(f"Open {address} in a browser. Press Ctrl+C to stop.")
        print(f"The listening test, for volunteers: {test_address}", flush=True)
        server.run()
