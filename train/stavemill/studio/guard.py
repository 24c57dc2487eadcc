"""Keeping other web sites away from the studio."""

import ipaddress
import socket
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def guard(app: Flask, host: str) -> None:
    """Answer only the studio's own page, and only under a name of this computer."""
    names = {"localhost", host.lower(), socket.gethostname().lower()}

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
        # A link from elsewhere may open the page, which by itself does nothing.
        is_link = request.path == "/" and request.headers.get("Sec-Fetch-Mode") == "navigate"
        if is_foreign and not is_link:
            abort(403, "The studio refuses requests from other sites.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response
