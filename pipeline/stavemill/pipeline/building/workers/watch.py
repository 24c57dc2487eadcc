"""How a task says which item it is on, so that the item can be blamed if the process hangs or dies."""

import faulthandler
import gc
import pickle
import signal
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from multiprocessing.shared_memory import SharedMemory
from typing import Any, NamedTuple

NOTE = struct.Struct("qd")
"""The layout of the shared note: the item in hand, and its deadline."""
NO_ITEM = -1


class Failure(NamedTuple):
    reason: str
    detail: str


OUT_OF_MEMORY = Failure(
    "out_of_memory", "the memory ran out. Free some, or use fewer --workers, and build again."
)
PASSING_REASONS = ("timeout", "crashed", "out_of_memory", "internal_error", "unreadable_file")
"""These may be the machine's fault and not the file's, so each build tries such a file again."""


@dataclass(frozen=True)
class Watch:
    """What a task is given beside its job. With the defaults it watches nothing."""

    failures: dict[int, Failure] = field(default_factory=dict)
    """The items that hung or crashed in earlier tries, which the task must leave alone."""
    timeout_seconds: float = 0
    note: memoryview | None = None

    @contextmanager
    def over(self, item: int) -> Iterator[None]:
        if self.note is None:
            yield
            return
        NOTE.pack_into(self.note, 0, item, time.time() + self.timeout_seconds)
        _set_alarm(self.timeout_seconds)
        try:
            yield
        finally:
            _set_alarm(0)
            NOTE.pack_into(self.note, 0, NO_ITEM, 0)


Task = Callable[[Any, Watch], Any]


def run_watched(call: bytes, failures: dict[int, Failure], timeout_seconds: float, note: SharedMemory) -> Any:
    """In a child: the result of `task(job, watch)`, where `call` is the pickle of `(task, job)`."""
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
    _avoid_needless_work()
    task, job = pickle.loads(call)
    return task(job, Watch(failures, timeout_seconds, note.buf))


class _HiddenLibraries:
    """PyArrow and Numba import these if they are installed, which takes half a second. No task uses them."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in ("pandas", "scipy"):
            raise ModuleNotFoundError(f"A build's worker does not load {name}.", name=name)


@cache
def _avoid_needless_work() -> None:
    sys.meta_path.insert(0, _HiddenLibraries())
    # At the default of 700, the collector walks the libraries' many objects again and again.
    gc.set_threshold(50_000)


def _set_alarm(seconds: float) -> None:
    """End this process after a time, even inside C code. 0 calls it off."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_REAL, seconds)
    elif seconds:  # Windows has no alarm signal. This one starts a thread each time, so it is second best.
        faulthandler.dump_traceback_later(seconds, file=sys.stdout, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()
