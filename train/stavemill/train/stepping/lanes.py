"""Sharing a small model's step between a CPU's cores by windows, and not by operation.

torch shares out each operation, and its threads spin while they wait for one another, hundreds of times a step.
If another program takes one core, they all wait for it. Lanes meet twice a step, and sleep while they wait.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch

from stavemill.train.batches import Example

_Result = TypeVar("_Result")

_MOST_LANES = 4
"""More would queue for the interpreter's lock."""
_WIDEST_MODEL = 256
"""A wider model's operations are long enough to share out, and a lane's own gradient takes much memory."""


@dataclass(frozen=True)
class Lanes:
    count: int = 1
    pool: ThreadPoolExecutor | None = None

    def run(self, jobs: Iterable[Callable[[], _Result]]) -> list[_Result]:
        if self.pool is None:
            return [job() for job in jobs]
        return [future.result() for future in [self.pool.submit(job) for job in jobs]]

    def share(self, examples: Sequence[Example]) -> list[Sequence[Example]]:
        """Windows for each lane, with about equal tokens."""
        if self.count == 1:
            return [examples]
        shares: list[list[Example]] = [[] for _ in range(min(self.count, len(examples)))]
        for example in sorted(examples, key=lambda each: -each.n_inputs):
            min(shares, key=lambda share: sum(each.n_inputs for each in share)).append(example)
        return list(shares)


def count_lanes(threads: int, width: int, windows: int) -> int:
    return min(threads, windows, _MOST_LANES) if width <= _WIDEST_MODEL else 1


@contextmanager
def open_lanes(count: int) -> Iterator[Lanes]:
    if count == 1:
        yield Lanes()
        return
    threads = torch.get_num_threads()
    # One core is left free, if there are spare ones, since threads within a lane do spin.
    each = max((threads - 1) // count, 1)
    torch.set_num_threads(each)
    try:
        with ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(each,)) as pool:
            yield Lanes(count, pool)
    finally:
        torch.set_num_threads(threads)
