"""Spreading work on scores over every core."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import TypeVar

from stavemill.common.errors import StavemillError

Item = TypeVar("Item")
Result = TypeVar("Result")

_TRIAL_SECONDS = 0.2
_WORTH_WORKERS_SECONDS = 2
"""About four times what they take to start."""


def in_processes(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map(function, items)`. It starts here, and moves to a process on each core if enough work is left.

    The function, the items and the results must pickle. The caller's script needs no `__main__` guard.
    """
    spent = 0.0
    for n_done, item in enumerate(items):
        n_left = len(items) - n_done
        if n_left > 1 and spent > _TRIAL_SECONDS and spent / n_done * n_left > _WORTH_WORKERS_SECONDS:
            yield from _in_workers(function, items[n_done:])
            return
        started = time.perf_counter()
        result = function(item)
        spent += time.perf_counter() - started
        yield result


def _in_workers(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    import joblib

    workers = joblib.Parallel(
        min(joblib.cpu_count(), len(items)),
        return_as="generator",
        max_nbytes=None,
        initializer=_end_with_parent,
        # joblib reuses its workers while these are the same.
        initargs=(os.getpid(), os.getcwd(), dict(os.environ)),
    )
    try:
        yield from workers(joblib.delayed(function)(item) for item in items)
    except BrokenExecutor as error:
        raise StavemillError(
            "A worker process was killed, most likely for lack of memory. Free some, or set "
            "LOKY_MAX_CPU_COUNT=1 to take one score at a time, and run the command again."
        ) from error


def _end_with_parent(parent: int, *_surroundings: object) -> None:
    """A worker would otherwise go on writing after its command was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    # On Windows the parent's id never changes, and may be that of a launcher.
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
