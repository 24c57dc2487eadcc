"""Atomic writes: a file is either complete or absent."""

import os
import platform
import re
import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stavemill.common.errors import StavemillError

PARTIAL_NAME = r"\.[0-9a-f]{12}-(?P<host>[0-9a-f]{8})-(?P<pid>[0-9]{1,9})\.partial"
"""The name of a temporary file, with the host and process that write it."""
_HOST = f"{zlib.crc32(os.fsencode(platform.node())):08x}"
_ABANDONED_SECONDS = 24 * 3600
_SWEEP_SECONDS = 60
_IN_USE_SECONDS = 30
_WINDOWS_IN_USE_ERRORS = (5, 32, 1224)
"""Access denied, sharing violation, and a mapped section."""
_swept_at: dict[Path, float] = {}


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stavemill"


def make_folder(path: Path) -> None:
    """Make a folder and its parents, unless it is there."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise StavemillError(
            f"{path} cannot be a folder, because a file is in the way. Choose another path."
        ) from None


@contextmanager
def atomic_write(path: Path, is_synced: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which is synced and renamed to `path` if the block succeeds.

    `is_synced=False` skips the wait for the disk. Use it only for a cache that is verified when read.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # Sweep at most once a minute: listing a large folder before every write would be quadratic.
    if time.time() - _swept_at.get(path.parent.absolute(), 0) > _SWEEP_SECONDS:
        remove_stale_partials(path.parent)
    partial = path.with_name(f".{secrets.token_hex(6)}-{_HOST}-{os.getpid()}.partial")
    try:
        yield partial
        if is_synced:
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        replace_file(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def is_in_use(error: OSError) -> bool:
    """Whether this is Windows refusing to replace or delete a file that some process has open or mapped."""
    return getattr(error, "winerror", None) in _WINDOWS_IN_USE_ERRORS


def replace_file(finished: Path, path: Path) -> None:
    """Rename `finished` over `path`. On Windows, wait for a reader or a virus scanner to close either."""
    deadline = time.monotonic() + _IN_USE_SECONDS
    while True:
        try:
            finished.replace(path)
            return
        except OSError as error:
            if not is_in_use(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def remove_stale_partials(folder: Path) -> None:
    """Delete what killed processes left half written in a folder."""
    _swept_at[folder.absolute()] = time.time()
    for file in folder.glob(".*.partial"):
        if writer := re.fullmatch(PARTIAL_NAME, file.name):
            with suppress(OSError):  # It is another user's, or another process has just dealt with it.
                if _is_abandoned(file, writer["host"], writer["pid"]):
                    file.unlink()


def _is_abandoned(file: Path, host: str, pid: str) -> bool:
    if host == _HOST and os.name == "posix":
        try:
            os.kill(int(pid), 0)  # Signal 0 only asks whether the process is there.
        except ProcessLookupError:
            return True
    return time.time() - file.stat().st_mtime > _ABANDONED_SECONDS
