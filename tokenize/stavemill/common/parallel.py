"""Worker processes, from loky.

The standard library's pool would either fork, which is unsafe beside the threads of Polars and torch, or run the
user's script again in each worker.
"""

import multiprocessing
import os
import re
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from stavemill.common.errors import StavemillError

if TYPE_CHECKING:
    from loky import ProcessPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
    "PYTHONSAFEPATH": "1",  # A user's random.py in the working directory must not hide Python's own.
    "PYTHONFAULTHANDLER": "",  # The caller reports a crash, so the worker prints no traceback.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would take one large score for a leak.
}
_SERIAL_SECONDS = 0.3
"""About what starting a worker costs, so a job that is over by then starts none."""
_BATCH_SECONDS = 0.05
_MAX_BATCH_SIZE = 64
_BATCHES_PER_WORKER = 4
"""In flight at once. This bounds the memory that waiting results take."""


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def new_pool(n_workers: int, idle_seconds: float | None = None) -> "ProcessPoolExecutor":
    """A pool whose workers end with this process, however it ends, or after `idle_seconds` without a task."""
    from loky import ProcessPoolExecutor

    _start_resource_trackers()
    # A Dask worker is a daemon, which may not start processes lest they outlive it. Ours do not.
    multiprocessing.current_process().daemon = False
    return ProcessPoolExecutor(
        n_workers,
        timeout=idle_seconds,
        initializer=_prepare_worker,
        initargs=(os.getpid(),),
        env=_WORKER_ENVIRONMENT,
    )


@cache
def _start_resource_trackers() -> None:
    """Start the pool's two helper processes, which would otherwise import from the working directory."""
    from multiprocessing import resource_tracker as python_tracker

    from loky.backend import resource_tracker as loky_tracker

    before = os.environ.get("PYTHONSAFEPATH", "")
    os.environ["PYTHONSAFEPATH"] = "1"
    loky_tracker.ensure_running()
    if os.name == "posix":
        python_tracker.ensure_running()
    os.environ["PYTHONSAFEPATH"] = before


def _prepare_worker(parent_pid: int) -> None:
    import psutil

    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    warnings.simplefilter("ignore")
    threading.Thread(target=exit_with_parent, daemon=True).start()


def cause_of_death(error: BrokenExecutor) -> str:
    """The signal or exit status that loky's message gives, such as `SIGKILL(-9)`."""
    found = re.search(r"\{(.+)\}", str(error))
    return found[1] if found else "cause unknown"


def map_on_cores(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """`map`, in order and lazily, on `workers` processes: by default one for each core.

    The function, the items and the results must be picklable. A training host without loky uses one core.
    """
    waiting, n_workers = iter(items), count_cores() if workers is None else workers
    is_parallel = n_workers > 1 and find_spec("loky") is not None
    seconds = 0.0
    for n_done, item in enumerate(waiting, 1):
        started = time.perf_counter()
        result = function(item)
        seconds += time.perf_counter() - started
        yield result
        if is_parallel and seconds > _SERIAL_SECONDS:
            batch_size = max(min(int(_BATCH_SECONDS * n_done / seconds), _MAX_BATCH_SIZE), 1)
            yield from _map_in_pool(function, waiting, batch_size, n_workers)


def _map_batch(function: Callable[[Item], Result], batch: list[Item]) -> list[Result]:
    return list(map(function, batch))


def _map_in_pool(
    function: Callable[[Item], Result], items: Iterator[Item], batch_size: int, n_workers: int
) -> Iterator[Result]:
    batches = iter(lambda: list(islice(items, batch_size)), [])
    first = list(islice(batches, _BATCHES_PER_WORKER * n_workers))
    pool = new_pool(max(min(len(first), n_workers), 1))
    try:
        running = deque(pool.submit(_map_batch, function, batch) for batch in first)
        while running:
            yield from running.popleft().result()
            running.extend(pool.submit(_map_batch, function, batch) for batch in islice(batches, 1))
    except BrokenExecutor as error:
        raise StavemillError(f"A worker died: {cause_of_death(error)}. Check the free memory.") from error
    finally:
        pool.shutdown(kill_workers=True)
