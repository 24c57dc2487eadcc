"""HTTP as every source speaks it: named, patient, and stopping at a challenge."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, Self
from urllib.parse import quote, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, Retry

from stavemill.common import StavemillError

AGENT_NAME = "stavemill"
CONTACT_VARIABLE = "STAVEMILL_CONTACT"
TIMEOUT_SECONDS = 60
BACKOFF_SECONDS = 2.0
CHUNK_BYTES = 2**16
_RETRIES = 5
_LONGEST_WAIT_SECONDS = 900
_CHALLENGE_TITLE = re.compile(rb"<title>\s*Just a moment\.\.\.\s*</title>", re.IGNORECASE)

log = logging.getLogger(__name__)


class StoppedError(StavemillError):
    """The site has said no: a challenge, a login wall, its quota, or a long wait."""


class BlockedError(StavemillError):
    """A server refuses this client, though the address may be right."""


def shown(url: str) -> str:
    """`url` for a message. A query can hold a token of the user's."""
    return url.partition("?")[0]


def check_challenge(headers: Any, body: bytes) -> None:
    if headers.get("cf-mitigated", "").lower() == "challenge" or _CHALLENGE_TITLE.search(body):
        raise StoppedError(
            "The site answered with a challenge, which only a person in a browser should answer. "
            "Ask its owner to admit the scraper."
        )


class _PoliteRetry(Retry):
    """Never retries a challenge, and never waits less than `backoff_factor`."""

    def increment(self, *arguments: Any, **keywords: Any) -> Self:
        if (response := keywords.get("response")) is not None:
            check_challenge(response.headers, b"")
            check_challenge(response.headers, response.read(CHUNK_BYTES, decode_content=True))
            log.info("The server answered %d.", response.status)
        return super().increment(*arguments, **keywords)

    def get_backoff_time(self) -> float:
        return max(self.backoff_factor, super().get_backoff_time())

    def get_retry_after(self, response: BaseHTTPResponse) -> float:
        asked = super().get_retry_after(response) or 0
        if asked > _LONGEST_WAIT_SECONDS:
            raise StoppedError(f"The site asks for a wait of at least {asked / 60:.0f} minutes. Try later.")
        return max(asked, self.get_backoff_time())


def retry_policy(least_wait_seconds: float = 0) -> Retry:
    return _PoliteRetry(
        total=_RETRIES,
        status_forcelist={429, *range(500, 600)},
        backoff_factor=max(BACKOFF_SECONDS, least_wait_seconds),
        raise_on_status=False,
    )


def _user_agent() -> str:
    """Sites such as Zenodo ask for a way to reach whoever runs a script, which only that user can give."""
    contact = quote(os.environ.get(CONTACT_VARIABLE, "").strip(), "@:/?=&+~ ")
    about = "a dataset toolkit for symbolic music" + (f"; {contact}" if contact else "")
    return f"{AGENT_NAME}/{version('stavemill')} ({about})"


def new_session() -> requests.Session:
    session = requests.Session()
    session.headers["User-Agent"] = _user_agent()
    set_least_wait(session, 0)
    return session


def set_least_wait(session: requests.Session, seconds: float) -> None:
    """Make the session's retries wait at least this long."""
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry_policy(seconds)))


@contextmanager
def get(session: requests.Session, url: str, **options: Any) -> Iterator[requests.Response]:
    """A streamed response, after any retries. The caller judges its status."""
    try:
        with session.get(url, stream=True, timeout=TIMEOUT_SECONDS, **options) as response:
            check_challenge(response.headers, b"")
            yield response
    except (requests.exceptions.MissingSchema, requests.exceptions.InvalidSchema) as error:
        raise StavemillError(f"{shown(url)} is not a web address. Start it with https://.") from error
    except requests.RequestException as error:
        raise StavemillError(
            f"The connection to {urlsplit(url).netloc} failed ({type(error).__name__}). "
            "Check the network and run the command again."
        ) from error


def status_error(status: int, url: str) -> StavemillError:
    if status in (401, 403):
        return BlockedError(
            f"{shown(url)} refuses this client (HTTP status {status}). "
            f"It may want a contact: set {CONTACT_VARIABLE} to your e-mail address or URL."
        )
    remedy = "Try again later." if status == 429 or status >= 500 else "Check the address."
    return StavemillError(f"{shown(url)} answered with HTTP status {status}. {remedy}")
