"""Fetches for the crawler. Every request, redirects included, passes robots.txt and waits its turn."""

import re
import time
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

import requests
from protego import Protego
from requests.cookies import RequestsCookieJar

from stavemill.common.text import decode_text
from stavemill.scraper.http import web

_MAX_REDIRECTS = 10
_MAX_ROBOTS_BYTES = 2**20
_LOGIN_PATH = re.compile(r"/(login|signin)/?$", re.IGNORECASE)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class SkippedError(Exception):
    """This address gives nothing, for the reason in the message, but the crawl can go on."""


class GoneError(SkippedError):
    """This address will give nothing on a later run either."""


@dataclass(frozen=True)
class Reply:
    url: str
    status: int
    body: bytes
    location: str | None = None


def origin_of(url: str) -> str | None:
    """The scheme, host and port of a web address, or None if `url` is not one."""
    try:
        # As requests will send it, so that the two never disagree about the host.
        parts = urlsplit(requests.Request("GET", url).prepare().url or "")
    except ValueError:
        return None
    if parts.scheme not in _DEFAULT_PORTS or "@" in parts.netloc:
        return None
    return f"{parts.scheme}://{parts.netloc.removesuffix(_DEFAULT_PORTS[parts.scheme])}"


def login_wall(url: str, cause: str) -> web.StoppedError:
    return web.StoppedError(
        f"{web.shown(url)} is behind a login wall ({cause}). "
        "Sign in with a browser, and give its fresh cookies with --cookies."
    )


class Visitor:
    def __init__(self, origin: str, cookies: RequestsCookieJar | None, delay_seconds: float) -> None:
        self.origin = origin
        self._delay_seconds = delay_seconds
        self._last_request = -float("inf")
        self._robots: dict[str, Protego] = {}
        # A session for each origin: a jar alone would share cookies with subdomains and other ports.
        self._sessions = {origin: web.new_session()}
        web.set_least_wait(self._sessions[origin], delay_seconds)
        self._sessions[origin].cookies.update(cookies or {})

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()

    def allows(self, url: str) -> bool:
        origin = str(origin_of(url))
        if origin not in self._robots:
            self._robots[origin] = self._read_robots(origin)
        return self._robots[origin].can_fetch(requests.utils.requote_uri(url), web.AGENT_NAME)

    def fetch(self, url: str, max_bytes: int, may_leave_host: bool = False) -> Reply:
        """What `url` holds. Only a download may be redirected to another host, and without cookies."""
        for _ in range(_MAX_REDIRECTS):
            origin = origin_of(url)
            if origin is None or (origin != self.origin and not may_leave_host):
                raise SkippedError("leads to another host")
            if not self.allows(url):
                raise SkippedError("closed by robots.txt")
            reply = self._request(url, max_bytes)
            if reply.location is None:
                return self._accepted(reply)
            if _LOGIN_PATH.search(web.shown(reply.location)):
                raise login_wall(url, "it leads to the login page")
            url = reply.location
        raise SkippedError("too many redirects")

    def _accepted(self, reply: Reply) -> Reply:
        if reply.status in (401, 402, 403):
            raise login_wall(reply.url, f"HTTP status {reply.status}")
        if reply.status == 429 or reply.status >= 500:
            raise web.status_error(reply.status, reply.url)
        if reply.status != 200:
            raise (GoneError if reply.status in (404, 410) else SkippedError)(f"HTTP status {reply.status}")
        return reply

    def _read_robots(self, origin: str) -> Protego:
        """As RFC 9309 has it: a missing file allows everything, and an unreachable one nothing."""
        url = f"{origin}/robots.txt"
        for _ in range(_MAX_REDIRECTS):
            reply = self._request(url, _MAX_ROBOTS_BYTES)
            if reply.location is None:
                break
            if origin == self.origin != origin_of(reply.location):
                raise web.StoppedError(f"{origin} redirects to {origin_of(reply.location)}. Name that host.")
            url = reply.location
        if reply.status != 200 and (reply.status == 429 or not 400 <= reply.status < 500):
            raise web.status_error(reply.status, url)
        robots = Protego.parse(decode_text(reply.body) if reply.status == 200 else "")
        self._delay_seconds = max(self._delay_seconds, robots.crawl_delay(web.AGENT_NAME) or 0)
        for session in self._sessions.values():
            web.set_least_wait(session, self._delay_seconds)
        return robots

    def _request(self, url: str, max_bytes: int) -> Reply:
        origin = str(origin_of(url))
        if origin not in self._sessions:
            self._sessions[origin] = web.new_session()
        time.sleep(max(0, self._last_request + self._delay_seconds - time.monotonic()))
        body = bytearray()
        try:
            with web.get(self._sessions[origin], url, allow_redirects=False) as response:
                for chunk in response.iter_content(web.CHUNK_BYTES):
                    body += chunk
                    if len(body) > max_bytes:
                        raise SkippedError(f"larger than {max_bytes >> 20} MB")
        finally:
            self._last_request = time.monotonic()
        web.check_challenge(response.headers, bytes(body[: web.CHUNK_BYTES]))
        location = self._sessions[origin].get_redirect_target(response)
        return Reply(url, response.status_code, bytes(body), location and joined(url, location))


def joined(base: str, link: object) -> str:
    """The address of a link on the page `base`, or "" if it is none."""
    try:
        return urljoin(base, link.strip()).partition("#")[0] if isinstance(link, str) and link else ""
    except ValueError:
        return ""
