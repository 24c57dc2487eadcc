"""CUDA graphs, which replay a step without the cost of launching each kernel. A failed one costs only speed."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import ClassVar
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from stavemill.model.hardware import first_line, notify

_STREAMS_IN_POOL = 32
_TOLERANCE = 0.05
"""How far a replay may be from the eager result, as a share of what the work changes. Kernels sum in any order."""


class Graphs:
    """Graphs that share a memory pool and a capture stream, and are destroyed together.

    No other live `Graphs` has that stream. Destroying a graph frees the cuBLAS workspace of its stream, which any other
    graph that was captured there still uses (pytorch/pytorch#193402).
    """

    has_failed: ClassVar[bool] = False
    """After one failure, the whole process runs eagerly: recovery replaces the random state that all graphs read."""
    _owners: ClassVar[WeakValueDictionary[torch.cuda.Stream, "Graphs"]] = WeakValueDictionary()
    _lock: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, device: torch.device) -> None:
        self.device, self.pool = device, torch.cuda.graph_pool_handle()
        self.captured: dict[Hashable, torch.cuda.CUDAGraph] = {}
        with self._lock:
            # torch hands out the streams of a small pool in turn, whether or not they are in use.
            streams = (torch.cuda.Stream(device) for _ in range(_STREAMS_IN_POOL))
            self.stream = next((each for each in streams if each not in self._owners), None)
            if self.stream is not None:
                self._owners[self.stream] = self

    def run(self, key: Hashable, work: Callable[[], object], outputs: tuple[Tensor, ...]) -> None:
        """Do the work once, by replaying its graph if there is one, and otherwise capturing one if possible.

        Args:
            key: The same for all calls whose work launches the same kernels on the same memory.
            work: It must not wait for the device, and must read its inputs from tensors that outlive the graph.
            outputs: Tensors that it changes. Restoring them must be enough to make it repeat its result.
        """
        if Graphs.has_failed or self.stream is None:
            self.captured.clear()
            work()
        elif key in self.captured:
            self.captured[key].replay()
        else:
            # The current device is set for each thread, and a capture records only that device's kernels.
            with torch.cuda.device(self.device):
                self._run_and_capture(key, work, outputs)

    def _run_and_capture(
        self, key: Hashable, work: Callable[[], object], outputs: tuple[Tensor, ...]
    ) -> None:
        random = torch.cuda.default_generators[self.device.index]
        random_before, before = random.clone_state(), [each.clone() for each in outputs]
        work()  # Compiling and tuning must happen before the capture.
        expected = [each.clone() for each in outputs]
        try:
            graph = self._capture(work)
            torch._foreach_copy_(outputs, before)
            random.set_state(random_before.get_state())
            graph.replay()
            for replayed, eager, old in zip(outputs, expected, before, strict=True):
                if not _distance(replayed, eager) <= _TOLERANCE * _distance(old, eager):
                    raise RuntimeError("its replay differs from the eager result")
        except Exception as error:
            Graphs.has_failed = True
            notify(f"A CUDA graph failed ({first_line(error)}). Going on without graphs, which is slower.")
            # Some releases of torch leave the generator and the allocator in capture mode after a failure.
            random.graphsafe_set_state(random_before)
            with suppress(RuntimeError, AttributeError):
                torch._C._cuda_endAllocateToPool(self.device.index, self.pool)
        else:
            self.captured[key] = graph
            return
        self.captured.clear()
        torch._foreach_copy_(outputs, before)
        work()

    def _capture(self, work: Callable[[], object]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` stays on its own stream if the capture fails, so an outer block restores the current one.
        with (
            self._lock,
            torch.cuda.stream(torch.cuda.current_stream()),
            torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"),
        ):
            work()
        return graph


def _distance(one: Tensor, other: Tensor) -> float:
    return float((one.float() - other.float()).norm())
