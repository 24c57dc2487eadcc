"""The processes of a `torchrun` launch. A plain run is a group of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as distributed


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    world_size: int = 1

    def all_reduce(self, tensor: torch.Tensor) -> torch.Tensor:
        """Sum over all ranks, in place."""
        if self.world_size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def broadcast(self, value: object) -> object:
        """Rank 0's value."""
        values = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def wait_for_rank_zero(self) -> None:
        self.broadcast(None)


@contextmanager
def join_process_group(device: torch.device) -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup()
    elif distributed.is_initialized():
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size())
    else:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            yield ProcessGroup(distributed.get_rank(), distributed.get_world_size())
        finally:
            distributed.destroy_process_group()
