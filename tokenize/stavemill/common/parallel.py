"""Using every core for a function of many items."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import TypeVar

from stavemill.common.children import Child

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_ALONE = 0.3
"""About what starting a child costs, so a job that is over by then starts none."""
_BATCH_SECONDS = 0.05
_MOST_IN_A_BATCH = 64
_BATCHES_AHEAD = 4
"""For each child. It bounds the memory that waiting results take."""


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_cores(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """`map`, in order and lazily, on `workers` processes: by default one for each core.

    The function, the items and the results must be fit to pickle.
    """
    waiting, n_workers = iter(items), count_cores() if workers is None else workers
    seconds, n_done = 0.0, 0
    for item in waiting:
        started = time.perf_counter()
        result = function(item)
        seconds, n_done = seconds + time.perf_counter() - started, n_done + 1
        yield result
        if n_workers > 1 and seconds > _SECONDS_ALONE:
            batch_size = max(min(int(_BATCH_SECONDS * n_done / seconds), _MOST_IN_A_BATCH), 1)
            batches = iter(partial(_take, waiting, batch_size), [])
            yield from _map_in_children(function, batches, n_workers)


def _take(items: Iterator[Item], count: int) -> list[Item]:
    return list(islice(items, count))


def _map_batch(function: Callable[[Item], Result], batch: list[Item]) -> list[Result]:
    return [function(item) for item in batch]


def _map_in_children(
    function: Callable[[Item], Result], batches: Iterator[list[Item]], n_workers: int
) -> Iterator[Result]:
    def run(batch: list[Item]) -> list[Result]:
        child = idle.get()
        try:
            return child.call(partial(_map_batch, function, batch))
        finally:
            idle.put(child)

    first = list(islice(batches, _BATCHES_AHEAD * n_workers))
    children = [Child() for _ in first[:n_workers]]
    idle: SimpleQueue[Child] = SimpleQueue()
    with ExitStack() as ending:
        threads = ThreadPoolExecutor(n_workers)
        # On the way out these run backwards: the children die, which frees the threads, and are then reaped.
        for child in children:
            idle.put(child)
            ending.callback(child.end)
        ending.callback(threads.shutdown, cancel_futures=True)
        for child in children:
            ending.callback(child.kill)
        running = deque(threads.submit(run, batch) for batch in first)
        while running:
            yield from running.popleft().result()
            running.extend(threads.submit(run, batch) for batch in islice(batches, 1))
