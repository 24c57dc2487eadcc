"""Keeping other web sites, and other users of the computer, away from the studio."""

import hashlib
import ipaddress
import os
import re
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

from stavemill.common import StavemillError, make_folder

MAX_JSON_BYTES = 16_384
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def stored_key(path: Path) -> str:
    """The secret in the addresses. It is kept, for its owner alone, so that they outlive a restart."""
    make_folder(path.parent)
    with (
        suppress(FileExistsError),
        open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file,
    ):
        file.write(secrets.token_hex(12).encode())
    key = path.read_text("ascii", "replace")
    if not re.fullmatch("[0-9a-f]{24}", key):
        raise StavemillError(
            f"{path} is not the studio's key. Move it away, and the studio will make a new one."
        )
    return key


def researcher_path(key: str) -> str:
    return f"/{key}/" if key else "/"


def volunteers_path(key: str) -> str:
    """It follows from the key, and does not give it away."""
    return f"/listen/{hashlib.sha256(key.encode()).hexdigest()[:12]}/" if key else "/listen/"


def json_body() -> dict[str, Any]:
    try:
        body = request.get_json()
    except RecursionError:
        body = None
    return body if isinstance(body, dict) else abort(400, "Send a JSON object.")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def guard(app: Flask, host: str) -> None:
    """Answer only the studio's own page, and only under a name of this computer."""
    own_name = socket.gethostname().lower()
    names = {"localhost", host.lower(), own_name, f"{own_name}.local"}
    app.config["MAX_CONTENT_LENGTH"] = MAX_JSON_BYTES

    @app.before_request
    def refuse_strangers() -> None:
        # Another site can point its own name at this computer, but it cannot take on an address.
        name = urlsplit(request.host_url).hostname or ""
        if name not in names and not _is_address(name):
            abort(
                403, "The studio does not answer to this name. Open the address that `train studio` printed."
            )
        own_origin = request.host_url.rstrip("/")
        origin, site = (
            request.headers.get("Origin", own_origin),
            request.headers.get("Sec-Fetch-Site", "none"),
        )
        is_foreign = origin != own_origin or site not in ("same-origin", "none")
        # A link from elsewhere may open a page, which by itself changes nothing.
        is_link = request.path.endswith("/") and request.headers.get("Sec-Fetch-Mode") == "navigate"
        if is_foreign and not is_link:
            abort(403, "The studio refuses requests from other sites.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response
