"""Downloads a large file so that it is whole or absent, resuming where that is safe."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import requests
from urllib3.exceptions import MaxRetryError

from stavemill.common import StavemillError
from stavemill.common.files import replace_file
from stavemill.scraper.http import web
from stavemill.scraper.http.byte_bars import byte_bars

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RemoteFile:
    url: str
    n_bytes: int | None = None
    md5: str | None = None  # without one, nothing proves that two parts belong together


def download(session: requests.Session, remote: RemoteFile, target: Path) -> Path:
    """Fetch `remote` to `target`, unless it is already there."""
    if target.exists():
        if not _matches(target, remote):
            raise StavemillError(
                f"{target} does not match its published checksum: it was edited, or is damaged. "
                "Move it away, and run the command again to download it afresh."
            )
        return target
    log.info("Downloading %s", target)
    partial = target.with_name(f"{target.name}.partial")
    partial.touch()
    # urllib3 retries a request but not its body, so its policy is applied here to dropped bodies.
    retry, furthest = web.retry_policy(), partial.stat().st_size
    while not _continue(session, remote, partial):
        if partial.stat().st_size > furthest:
            retry, furthest = web.retry_policy(), partial.stat().st_size
        try:
            retry = retry.increment()
        except MaxRetryError as error:
            raise StavemillError(
                f"The download of {target.name} keeps breaking off. Run the command again to continue it."
            ) from error
        retry.sleep()
    if not _matches(partial, remote):
        partial.unlink()
        raise StavemillError(
            f"{target.name} does not match its published checksum, so it was deleted. "
            "Run the command again to download it afresh."
        )
    replace_file(partial, target)
    return target


def _matches(path: Path, remote: RemoteFile) -> bool:
    if remote.md5 is None:
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() == remote.md5


def _continue(session: requests.Session, remote: RemoteFile, partial: Path) -> bool:
    """Ask once for the rest of the file, and say whether it has all arrived."""
    start = partial.stat().st_size if remote.md5 else 0
    if remote.n_bytes is not None and start >= remote.n_bytes:
        return True
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with web.get(session, remote.url, headers=headers) as response:
        if response.status_code == 200:
            start = 0
        elif response.status_code not in (206, 416):
            raise web.status_error(response.status_code, remote.url)
        elif not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
            partial.write_bytes(b"")
            return False
        with partial.open("ab" if start else "wb") as file, byte_bars() as progress:
            task = progress.add_task(partial.stem, total=remote.n_bytes, completed=start)
            try:
                for chunk in response.iter_content(web.CHUNK_BYTES):
                    progress.advance(task, file.write(chunk))
                    if remote.n_bytes is not None and file.tell() > remote.n_bytes:
                        break  # it cannot be the file; the checksum will say so
            except requests.RequestException:
                return False
            return remote.n_bytes is None or file.tell() >= remote.n_bytes
