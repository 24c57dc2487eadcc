"""Running a task in a child process, so that a file which hangs or crashes is rejected alone.

Dask can only retry a whole task, and cannot stop one that hangs. So a Dask thread hands its task to a
long-lived child, which notes each item before touching it and sets an alarm. If the child dies, the note
names the item, and the task runs again in a new child with that item marked as failed.
"""

import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from stavemill.common import StavemillError
from stavemill.common.children import Child, ChildDiedError
from stavemill.pipeline.building.workers.watch import NO_ITEM, NOTE, Failure, run_watched

_DEATHS_TO_BLAME_AN_ITEM = 2
"""One death may come from outside: an operator, or memory that another process took."""
_DEATHS_TO_GIVE_UP = 3
_IDLE_SECONDS = 60.0
"""A build that is killed cannot tell a shared Dask worker to stop its children, so idle ones expire."""


class _WatchedChild(Child):
    def __init__(self, prepare: Callable[[], None] | None = None) -> None:
        super().__init__(prepare)
        descriptor, self.note_path = tempfile.mkstemp()
        self._note = os.fdopen(descriptor, "r+b", buffering=0)
        self._note.write(NOTE.pack(NO_ITEM, 0))

    def close(self) -> tuple[int, bool, str]:
        """Stop the child. Returns the item that it was on, whether that was overdue, and how it ended."""
        cause = self.end()
        with self._note:
            self._note.seek(0)
            item, deadline = NOTE.unpack(self._note.read())
        with suppress(OSError):
            os.unlink(self.note_path)
        return item, time.time() >= deadline, cause


class _Pool:
    """The children that one build has in this process: as many as it has tasks running at once."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.idle: list[_WatchedChild] = []
        self.busy: set[_WatchedChild] = set()
        self.is_closed = False
        self.expiry = threading.Timer(_IDLE_SECONDS, self.end_idle)

    def take(self) -> _WatchedChild:
        with self.lock:
            if self.is_closed:
                raise StavemillError("The build was stopped.")
            child = self.idle.pop() if self.idle else _WatchedChild()
            self.busy.add(child)
            return child

    def give_back(self, child: _WatchedChild, is_alive: bool) -> None:
        with self.lock:
            self.busy.remove(child)
            if is_alive and self.is_closed:
                child.close()
            elif is_alive:
                self.idle.append(child)
                self.expiry.cancel()
                self.expiry = threading.Timer(_IDLE_SECONDS, self.end_idle)
                self.expiry.daemon = True
                self.expiry.start()

    def end_idle(self) -> None:
        with self.lock:
            while self.idle:
                self.idle.pop().close()

    def close(self) -> None:
        with self.lock:
            self.is_closed = True
            for child in self.busy:
                child.kill()
            self.expiry.cancel()
        self.end_idle()


_pools: dict[str, _Pool] = {}


def start_children(build_id: str, count: int, prepare: Callable[[], None]) -> None:
    _pools.setdefault(build_id, _Pool()).idle += [_WatchedChild(prepare) for _ in range(count)]


def stop_children(build_id: str) -> None:
    _pools.setdefault(build_id, _Pool()).close()


def run_isolated(build_id: str, call: bytes, timeout_seconds: float) -> Any:
    """The result of `task(job, watch)`, where `call` is the pickle of `(task, job)`."""
    pool = _pools.setdefault(build_id, _Pool())
    failures: dict[int, Failure] = {}
    deaths: Counter[int] = Counter()
    while True:
        child = pool.take()
        is_alive = True
        try:
            return child.call(partial(run_watched, call, failures, timeout_seconds, child.note_path))
        except ChildDiedError:
            is_alive = False
        finally:
            pool.give_back(child, is_alive)
        item, is_overdue, cause = child.close()
        deaths[item] += 1
        if item == NO_ITEM and deaths[item] == _DEATHS_TO_GIVE_UP:
            raise StavemillError(
                f"Workers keep dying between scores ({cause}). Check the free memory, or use fewer "
                "--workers, and run the build again: it goes on from where it stopped."
            )
        if item != NO_ITEM and deaths[item] == _DEATHS_TO_BLAME_AN_ITEM:
            too_slow = f"it took over {timeout_seconds:g} s, twice. If the file is sound, raise --timeout."
            crashed = f"it ended its worker twice ({cause}). The file is damaged, or too big for the memory."
            failures[item] = Failure("timeout", too_slow) if is_overdue else Failure("crashed", crashed)
