"""Choosing the device and its precision, and finding the other processes of a `torchrun` launch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as distributed

from stavemill.common import StavemillError

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(name: str = "auto") -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    usable = [kind for kind, found in available.items() if found]
    kind = usable[0] if name == "auto" else name
    if kind not in usable:
        raise StavemillError(
            f"The device {name!r} is not available here. Choose from: auto, {', '.join(usable)}."
        )
    if kind == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device(kind)


def pick_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """16 bits wherever the hardware multiplies them natively."""
    if precision in PRECISIONS:
        return PRECISIONS[precision]
    if precision != "auto":
        raise StavemillError(
            f"precision cannot be {precision!r}. Choose from: auto, {', '.join(PRECISIONS)}."
        )
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def memory_bytes(device: torch.device) -> int:
    """What training may count on. Main memory is shared with the user's other work, so it takes little."""
    if device.type != "cuda":
        return 6 * 2**30
    total = torch.cuda.get_device_properties(device).total_memory
    return int(total * torch.cuda.get_per_process_memory_fraction(device))


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def from_leader(self, value: object) -> object:
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]


@contextmanager
def join_team(device: torch.device) -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team()
    elif distributed.is_initialized():
        yield Team(distributed.get_rank(), distributed.get_world_size())
    else:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            yield Team(distributed.get_rank(), distributed.get_world_size())
        finally:
            distributed.destroy_process_group()
