"""Running a task in a child process, so that a file which hangs or crashes is rejected alone.

Dask can only retry a whole task, and cannot stop one that hangs. So a Dask thread hands its task to a
long-lived child, which notes each item before touching it and sets an alarm. If the child dies, the note
names the item, and the task runs again in a new child with that item marked as failed.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from stavemill.common import StavemillError
from stavemill.pipeline.building.workers import child as child_program
from stavemill.pipeline.building.workers.watch import NO_ITEM, NOTE, Failure

_DEATHS_TO_BLAME_AN_ITEM = 2
"""One death may come from outside: an operator, or memory that another process took."""
_DEATHS_TO_GIVE_UP = 3
_IDLE_SECONDS = 60.0
"""A build that is killed cannot tell a shared Dask worker to stop its children, so idle ones expire."""
_CHILD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Each score takes and frees megabytes. Keep glibc from handing them back and faulting them in again.
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


class _Child:
    def __init__(self) -> None:
        descriptor, self.note_path = tempfile.mkstemp()
        self.note = os.fdopen(descriptor, "r+b", buffering=0)
        self.note.write(NOTE.pack(NO_ITEM, 0))
        # -P keeps a user's random.py in the working directory from hiding Python's own.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", "-m", child_program.__name__, self.note_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _CHILD_ENVIRONMENT,
        )

    def ask(
        self, call: bytes, failures: dict[int, Failure], timeout_seconds: float
    ) -> tuple[bool, Any] | None:
        """Whether the task succeeded, and its result or error. None if the child died."""
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump((call, failures, timeout_seconds), self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def end(self) -> tuple[int, bool, int]:
        """Stop the child. Returns the item that it was on, whether that was overdue, and its exit status."""
        self.process.kill()
        with suppress(OSError), self.process:
            pass
        with self.note:
            self.note.seek(0)
            item, deadline = NOTE.unpack(self.note.read())
        with suppress(OSError):
            os.unlink(self.note_path)
        return item, time.time() >= deadline, self.process.wait()


class _Pool:
    """The children that one build has in this process: as many as it has tasks running at once."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.idle: list[_Child] = []
        self.busy: set[_Child] = set()
        self.is_closed = False
        self.expiry = threading.Timer(_IDLE_SECONDS, self.end_idle)

    def take(self) -> _Child:
        with self.lock:
            if self.is_closed:
                raise StavemillError("The build was stopped.")
            child = self.idle.pop() if self.idle else _Child()
            self.busy.add(child)
            return child

    def give_back(self, child: _Child, is_alive: bool) -> None:
        with self.lock:
            self.busy.remove(child)
            if is_alive:
                self.idle.append(child)
                self.expiry.cancel()
                self.expiry = threading.Timer(_IDLE_SECONDS, self.end_idle)
                self.expiry.daemon = True
                self.expiry.start()

    def end_idle(self) -> None:
        with self.lock:
            while self.idle:
                self.idle.pop().end()

    def close(self) -> None:
        with self.lock:
            self.is_closed = True
            for child in self.busy:
                child.process.kill()
            self.expiry.cancel()
        self.end_idle()


_pools: dict[str, _Pool] = {}


def start_children(build_id: str, count: int) -> None:
    _pools.setdefault(build_id, _Pool()).idle += [_Child() for _ in range(count)]


def stop_children(build_id: str) -> None:
    _pools.setdefault(build_id, _Pool()).close()


def run_isolated(build_id: str, call: bytes, timeout_seconds: float) -> Any:
    """The result of `task(job, watch)`, where `call` is the pickle of `(task, job)`."""
    pool = _pools.setdefault(build_id, _Pool())
    failures: dict[int, Failure] = {}
    deaths: Counter[int] = Counter()
    while True:
        child = pool.take()
        answer = child.ask(call, failures, timeout_seconds)
        pool.give_back(child, is_alive=answer is not None)
        if answer is not None:
            succeeded, result = answer
            if succeeded:
                return result
            raise result
        item, is_overdue, status = child.end()
        deaths[item] += 1
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        if item == NO_ITEM and deaths[item] == _DEATHS_TO_GIVE_UP:
            raise StavemillError(
                f"Workers keep dying between scores ({cause}). Check the free memory, or use fewer "
                "--workers, and run the build again: it goes on from where it stopped."
            )
        if item != NO_ITEM and deaths[item] == _DEATHS_TO_BLAME_AN_ITEM:
            too_slow = f"it took over {timeout_seconds:g} s, twice. If the file is sound, raise --timeout."
            crashed = f"it ended its worker twice ({cause}). The file is damaged, or too big for the memory."
            failures[item] = Failure("timeout", too_slow) if is_overdue else Failure("crashed", crashed)
