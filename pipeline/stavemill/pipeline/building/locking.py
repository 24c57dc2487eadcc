"""One build at a time in a dataset folder. A build that is killed leaves no lock to remove by hand."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.locks import hold_lock

LOCK = "build-state/lock"
LEASE_SECONDS = 20.0
"""At a URL, a lock that is not renewed for this long belongs to a dead build."""
_SETTLE_SECONDS = 0.25


def lock_folder(folder: Folder) -> AbstractContextManager[Callable[[], None]]:
    """Hold the folder. Gives a function that raises if the lock has been lost, to call before committing."""
    return _file_lock(folder) if folder.is_local else _lease(folder)


def _busy(folder: Folder) -> StavemillError:
    return StavemillError(f"Another build is running in {folder}. Wait for it, or choose another --out.")


@contextmanager
def _file_lock(folder: Folder) -> Iterator[Callable[[], None]]:
    with hold_lock(Path(folder.location(LOCK)), str(_busy(folder))):
        yield lambda: None


@contextmanager
def _lease(folder: Folder) -> Iterator[Callable[[], None]]:
    """Object stores have no locks, so the holder keeps rewriting a file. No two clocks need to agree."""

    def current() -> bytes:
        try:
            return folder.read(LOCK)
        except FileNotFoundError:
            return b""

    def check() -> None:
        if not current().startswith(holder):
            raise _busy(folder)

    def renew() -> None:
        while not released.wait(LEASE_SECONDS / 5):
            with suppress(Exception):  # The next beat tries again, and the check before committing decides.
                check()
                folder.write(LOCK, holder + secrets.token_hex(4).encode())

    holder, released = secrets.token_hex(8).encode(), threading.Event()
    if seen := current():
        deadline = time.monotonic() + LEASE_SECONDS
        while (now := current()) == seen and time.monotonic() < deadline:
            time.sleep(LEASE_SECONDS / 40)
        if now not in (seen, b""):
            raise _busy(folder)
    folder.write(LOCK, holder)
    # Of two builds that start together, the later write wins, and the other finds out here.
    time.sleep(_SETTLE_SECONDS)
    check()
    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield check
    finally:
        released.set()
        renewing.join()
        if current().startswith(holder):
            folder.remove(LOCK)
