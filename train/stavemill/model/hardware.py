"""Choosing the device, what suits each kind of device, and the other processes of a `torchrun` launch."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

import torch
import torch.distributed as distributed

from stavemill.common import StavemillError

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    """All that the choices below depend on, so that they can be tested for devices that are not at hand."""

    kind: str
    multiplies_bf16: bool = False
    has_fbgemm: bool = False
    """torch's library of products with rounded weights, for x86 CPUs."""
    has_flash: bool = False
    """Flash attention needs Ampere or later, and torch's builds for Windows leave it out."""
    has_triton: bool = False
    """torch.compile needs it on CUDA, and it needs Volta or later."""


def pick_device(name: str = "auto") -> torch.device:
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    usable = [kind for kind, found in available.items() if found]
    chosen = usable[0] if name.lower() == "auto" else name.lower()
    if chosen not in usable + cards:
        raise StavemillError(
            f"The device {name!r} is not available here. Choose from: auto, {', '.join(usable + cards)}."
        )
    if chosen == "cuda":
        chosen = f"cuda:{os.environ.get('LOCAL_RANK', torch.cuda.current_device())}"
    if chosen.startswith("cuda"):
        torch.cuda.set_device(chosen)
    return torch.device(chosen)


@cache
def describe(device: torch.device) -> Hardware:
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return Hardware(
            "cuda",
            multiplies_bf16=generation >= 8,
            has_flash=generation >= 8 and torch.backends.cuda.is_flash_attention_available(),
            has_triton=generation >= 7 and find_spec("triton") is not None,
        )
    if device.type == "cpu":
        has = torch.cpu.get_capabilities().get
        return Hardware(
            "cpu",
            multiplies_bf16=bool(has("avx512_bf16")),
            has_fbgemm=bool(has("avx2")) and "fbgemm" in torch.backends.quantized.supported_engines,
        )
    return Hardware(device.type)


def pick_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    if precision == "auto":
        return fastest_dtype(describe(device))
    if precision not in PRECISIONS:
        raise StavemillError(
            f"precision cannot be {precision!r}. Choose from: auto, {', '.join(PRECISIONS)}."
        )
    return PRECISIONS[precision]


def fastest_dtype(hardware: Hardware) -> torch.dtype:
    """16 bits wherever the hardware multiplies them natively."""
    if hardware.multiplies_bf16:
        return torch.bfloat16
    return torch.float16 if hardware.kind == "cuda" else torch.float32


def weights_for_sampling(hardware: Hardware, precision: str) -> torch.dtype | None:
    """The type in which a CPU keeps its wide matrices, laid out for its kernels. None leaves them as they are."""
    if hardware.kind == "cpu" and hardware.multiplies_bf16 and precision in ("auto", "bf16"):
        return torch.bfloat16
    return torch.float16 if hardware.has_fbgemm and precision == "auto" else None


def has_ragged_kernel(hardware: Hardware, dtype: torch.dtype, head_width: int) -> bool:
    """Whether one kernel can attend within windows of different lengths."""
    return hardware.has_flash and dtype == torch.bfloat16 and head_width % 8 == 0 and head_width <= 128


class Packing(NamedTuple):
    """Windows lie end to end with their total rounded up to a `multiple`, or each in a row of `row_tokens`."""

    multiple: int = 1
    row_tokens: int = 0


def choose_packing(hardware: Hardware, is_ragged: bool, lengths: Sequence[int], context: int) -> Packing:
    """Each new shape costs something: a CUDA graph, a kernel of the CPU's matrix library, or memory on MPS.

    Rows take a faster attention kernel, so they are chosen when little of them would be padding.
    """

    def rows(multiple: int) -> Packing:
        return Packing(row_tokens=min(round_up(max(lengths), multiple), max(context, *lengths)))

    def fill(packing: Packing) -> float:
        return sum(lengths) / (len(lengths) * packing.row_tokens)

    if hardware.kind == "mps":
        return rows(256)
    if hardware.kind == "cpu":
        # A short window's own calls cost more than a little padding.
        return rows(32) if fill(rows(32)) > (0.75 if max(lengths) <= 256 else 0.95) else Packing(128)
    if fill(rows(context)) > 0.92:
        return rows(context)
    return Packing(min(512, context) if is_ragged else 1)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def memory_bytes(device: torch.device) -> int:
    """What this process may count on. Main memory is shared with the user's other work, so it takes little."""
    if device.type != "cuda":
        return 6 * 2**30
    free, total = torch.cuda.mem_get_info(device)
    allowed = total * torch.cuda.get_per_process_memory_fraction(device)
    return int(min(free + torch.cuda.memory_reserved(device), allowed))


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
