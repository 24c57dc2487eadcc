"""Running a task in a child process, so that a file which hangs or crashes is rejected alone.

Dask can only retry a whole task, and cannot stop one that hangs. So a Dask thread hands its task to a
long-lived child, which notes each item before touching it and sets an alarm. If the child dies, the note
names the item, and the task runs again in a new child with that item marked as failed.
"""

import mmap
import os
import pickle
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from stavemill.common import StavemillError
from stavemill.pipeline.building.workers.tuning import CHILD_ENVIRONMENT, tune_own_process

_NOTE = struct.Struct("q")
_NO_ITEM = -1
_DEATHS_TO_BLAME_AN_ITEM = 2
"""One death may come from outside: an operator, or memory that another process took."""
_DEATHS_TO_GIVE_UP = 3
_IDLE_SECONDS = 60.0
"""A build that is killed cannot tell a shared Dask worker to stop its children, so idle ones expire."""


class Failure(NamedTuple):
    reason: str
    detail: str


@dataclass(frozen=True)
class Guard:
    """What a task is given beside its job. With the defaults it guards nothing."""

    failures: dict[int, Failure] = field(default_factory=dict)
    """The items that hung or crashed in earlier tries, which the task must leave alone."""
    timeout_seconds: float = 0
    note_fd: int | None = None
    parent_pid: int = 0

    @contextmanager
    def watching(self, item: int) -> Iterator[None]:
        if self.note_fd is None:
            yield
            return
        if os.getppid() != self.parent_pid:
            sys.exit()  # The build was killed.
        note = _mapped_note(self.note_fd)
        note[0] = item
        # With no handler, the alarm ends the process even inside C code.
        signal.setitimer(signal.ITIMER_REAL, self.timeout_seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            note[0] = _NO_ITEM


Task = Callable[[Any, Guard], Any]


@cache
def _mapped_note(fd: int) -> memoryview:
    return memoryview(mmap.mmap(fd, _NOTE.size)).cast("q")


class _Child:
    def __init__(self, *modules: str) -> None:
        """`modules` are imported at once, ahead of the task that will need them."""
        self.note = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the child)
        self.note.truncate(_NOTE.size)
        # -P keeps a user's random.py in the working directory from hiding Python's own.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", "-c", f"from {__name__} import serve; serve()", *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[self.note.fileno()],
            env=os.environ | CHILD_ENVIRONMENT,
        )

    def ask(
        self, call: bytes, failures: dict[int, Failure], timeout_seconds: float
    ) -> tuple[bool, Any] | None:
        """Whether the task succeeded, and its result or error. None if the child died."""
        assert self.process.stdin and self.process.stdout
        os.pwrite(self.note.fileno(), _NOTE.pack(_NO_ITEM), 0)
        try:
            guard = Guard(failures, timeout_seconds, self.note.fileno(), os.getpid())
            pickle.dump((call, guard), self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            return None

    def end(self) -> tuple[int, int]:
        """Stop the child. Returns the item that it was on, and its exit status."""
        self.process.kill()
        with suppress(BrokenPipeError), self.process:
            pass
        with self.note:
            return _NOTE.unpack(os.pread(self.note.fileno(), _NOTE.size, 0))[0], self.process.wait()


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


def start_children(build_id: str, count: int, *modules: str) -> None:
    _pools.setdefault(build_id, _Pool()).idle += [_Child(*modules) for _ in range(count)]


def stop_children(build_id: str) -> None:
    _pools.setdefault(build_id, _Pool()).close()


def run_isolated(build_id: str, call: bytes, timeout_seconds: float) -> Any:
    """The result of `task(job, guard)`, where `call` is the pickle of `(task, job)`."""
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
        item, status = child.end()
        deaths[item] += 1
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        if item == _NO_ITEM and deaths[item] == _DEATHS_TO_GIVE_UP:
            raise StavemillError(
                f"Workers keep dying between scores ({cause}). Check the free memory, or use fewer "
                "--workers, and run the build again: it goes on from where it stopped."
            )
        if item != _NO_ITEM and deaths[item] == _DEATHS_TO_BLAME_AN_ITEM:
            too_slow = f"it took over {timeout_seconds:g} s, twice. If the file is sound, raise --timeout."
            crashed = f"it ended its worker twice ({cause}). The file is damaged, or too big for the memory."
            is_timeout = status == -signal.SIGALRM
            failures[item] = Failure("timeout", too_slow) if is_timeout else Failure("crashed", crashed)


def serve() -> None:
    """The child's life: answer requests until the parent closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    tune_own_process()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with suppress(ImportError):  # The task will meet it again, and can say so.
        for module in sys.argv[1:]:
            import_module(module)
    with suppress(EOFError, BrokenPipeError), answers:
        while True:
            call, guard = pickle.load(sys.stdin.buffer)
            try:
                task, job = pickle.loads(call)
                answer = True, task(job, guard)
            except (StavemillError, OSError) as error:
                answer = False, error
            except Exception:
                answer = False, RuntimeError(f"A worker failed:\n{traceback.format_exc()}")
            pickle.dump(answer, answers)
            answers.flush()
