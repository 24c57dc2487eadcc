"""Loading the next steps' batches on threads, so that a GPU does not wait for the host."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

_Batch = TypeVar("_Batch")

LOADER_THREADS = 3
"""The compiled loops release the GIL, and cutting windows does not, so more threads would only queue for it."""


def prefetched(load: Callable[[int], _Batch], steps: Iterable[int], n_threads: int) -> Iterator[_Batch]:
    """`map(load, steps)`, with two steps for each thread loaded ahead. With no threads, nothing is."""
    steps = iter(steps)
    if not n_threads:
        yield from map(load, steps)
        return
    with ThreadPoolExecutor(n_threads, "loader") as pool:
        ahead = deque(pool.submit(load, step) for step in islice(steps, 2 * n_threads))
        while ahead:
            ahead.extend(pool.submit(load, step) for step in islice(steps, 1))
            yield ahead.popleft().result()
