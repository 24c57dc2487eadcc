"""Data-parallel threads, for training a small model on a CPU: each thread takes some of the batch's windows.

torch's own threads split each operation, and spin while they wait for one another, hundreds of times a step. If
another program takes one core, they all stall. These threads synchronise twice a step, and sleep while they wait.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch

from stavemill.inputs.layout import Example

_Result = TypeVar("_Result")

_MAX_THREADS = 4
"""More would queue for the GIL."""
_MAX_WIDTH = 256
"""A wider model's operations are long enough for torch's threads, and a gradient for each thread takes much memory."""


@dataclass(frozen=True)
class Threads:
    count: int = 1
    pool: ThreadPoolExecutor | None = None

    def run(self, jobs: Iterable[Callable[[], _Result]]) -> list[_Result]:
        """Run the jobs concurrently. The results are in the jobs' order."""
        if self.pool is None:
            return [job() for job in jobs]
        return [future.result() for future in [self.pool.submit(job) for job in jobs]]

    def split(self, examples: Sequence[Example]) -> list[list[Example]]:
        """Each thread's windows, with about equal numbers of tokens."""
        shares: list[list[Example]] = [[] for _ in range(min(self.count, len(examples)))]
        for example in sorted(examples, key=lambda each: -each.n_inputs):
            min(shares, key=lambda share: sum(each.n_inputs for each in share)).append(example)
        return shares


ONE_THREAD = Threads()


def count_threads(cores: int, width: int, windows: int) -> int:
    return min(cores, windows, _MAX_THREADS) if width <= _MAX_WIDTH else 1


@contextmanager
def open_threads(count: int) -> Iterator[Threads]:
    if count == 1:
        yield ONE_THREAD
        return
    cores = torch.get_num_threads()
    # Spare cores go to torch's own threads. Those spin, so one core is left free for other programs.
    cores_each = max((cores - 1) // count, 1)
    torch.set_num_threads(cores_each)
    try:
        with ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(cores_each,)) as pool:
            yield Threads(count, pool)
    finally:
        torch.set_num_threads(cores)
