"""How a task says which item it is on, so that the item can be blamed if the process hangs or dies."""

import faulthandler
import os
import pickle
import signal
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from mmap import mmap
from typing import Any, NamedTuple

NOTE = struct.Struct("qd")
"""The item in hand, and the time by which it must be done."""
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
    note: mmap | None = None
    parent_pid: int = 0

    @contextmanager
    def over(self, item: int) -> Iterator[None]:
        if self.note is None:
            yield
            return
        if os.getppid() != self.parent_pid:
            sys.exit()  # The build was killed.
        NOTE.pack_into(self.note, 0, item, time.time() + self.timeout_seconds)
        _set_alarm(self.timeout_seconds)
        try:
            yield
        finally:
            _set_alarm(0)
            NOTE.pack_into(self.note, 0, NO_ITEM, 0)


Task = Callable[[Any, Watch], Any]


def run_watched(call: bytes, failures: dict[int, Failure], timeout_seconds: float, note_path: str) -> Any:
    """In a child: the result of `task(job, watch)`, where `call` is the pickle of `(task, job)`."""
    task, job = pickle.loads(call)
    return task(job, Watch(failures, timeout_seconds, *_prepare_child(note_path)))


@cache
def _prepare_child(note_path: str) -> tuple[mmap, int]:
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
    with open(note_path, "r+b") as file:
        note = mmap(file.fileno(), NOTE.size)
    with suppress(OSError):  # Both sides have it open now, and a killed build leaves nothing behind.
        os.unlink(note_path)
    return note, os.getppid()


def _set_alarm(seconds: float) -> None:
    """End this process after a time, even inside C code. 0 calls it off."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_REAL, seconds)
    elif seconds:  # Windows has no alarm signal. This one starts a thread each time, so it is second best.
        faulthandler.dump_traceback_later(seconds, file=sys.stdout, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()
