"""Recording work on a GPU once, to replay it without the cost of launching each kernel."""

from collections.abc import Callable, Hashable

import torch


class Graphs(dict[Hashable, torch.cuda.CUDAGraph]):
    """CUDA graphs that share their memory, and end together.

    They are recorded on a stream of their own. Destroying a graph frees the cuBLAS workspace of its stream,
    which would pull it from under any other owner's graphs there (pytorch/pytorch#193402).
    """

    def __init__(self) -> None:
        self.pool, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def record(self, key: Hashable, work: Callable[[], object]) -> None:
        """`work` must have run once already, since compiling and tuning cannot happen while recording."""
        self[key] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self[key], self.pool, self.stream):
            work()
