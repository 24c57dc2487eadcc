"""Keeping other web sites, and other users of the computer, away from the studio."""

import hashlib
import ipaddress
import os
import re
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request
from pydantic import BaseModel, ValidationError

from stavemill.common import StavemillError, make_folder

_Body = TypeVar("_Body", bound=BaseModel)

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
    """A hash of the key, so that volunteers cannot work out the researcher's address."""
    return f"/listen/{hashlib.sha256(key.encode()).hexdigest()[:12]}/" if key else "/listen/"


def json_body(schema: type[_Body]) -> _Body:
    # Requiring this type makes a browser ask before it sends another site's request.
    if not request.is_json:
        abort(415, "Send JSON, with the type application/json.")
    try:
        return schema.model_validate_json(request.get_data())
    except ValidationError as error:
        first = error.errors()[0]
        abort(400, f"{' '.join(map(str, first['loc'])) or 'The request'}: {first['msg']}.")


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
        # Against DNS rebinding: another site can point its own name at this computer. An IP address is safe.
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
        # Against cross-site requests. A link from elsewhere may open a page, which by itself changes nothing.
        is_link = request.path.endswith("/") and request.headers.get("Sec-Fetch-Mode") == "navigate"
        if is_foreign and not is_link:
            abort(403, "The studio refuses requests from other sites.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response
