"""One process at a time in a folder. The system frees the lock of a process that is killed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from stavemill.common.errors import StavemillError
from stavemill.common.files import make_folder


@contextmanager
def hold_lock(path: Path, busy_message: str) -> Iterator[None]:
    """Hold the lock file `path`, or stop at once with `busy_message` if another process does."""
    make_folder(path.parent)
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise StavemillError(busy_message) from None
    with held:
        yield
