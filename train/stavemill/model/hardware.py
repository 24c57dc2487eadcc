"""Choosing the device, and the precision, attention kernel and packing that suit it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

import torch

from stavemill.common import StavemillError

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    """What a device can do. The choices below read only this, so they can be tested without the device."""

    kind: str
    multiplies_bf16: bool = False
    has_fbgemm: bool = False
    """FBGEMM multiplies by fp16 weights on x86 CPUs."""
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
    """The type to which a CPU rounds its large matrices, or None to leave them as they are."""
    if hardware.kind == "cpu" and hardware.multiplies_bf16 and precision in ("auto", "bf16"):
        return torch.bfloat16
    return torch.float16 if hardware.has_fbgemm and precision == "auto" else None


def has_ragged_kernel(hardware: Hardware, dtype: torch.dtype, head_width: int) -> bool:
    """Whether variable-length flash attention can be used."""
    return hardware.has_flash and dtype == torch.bfloat16 and head_width % 8 == 0 and head_width <= 128


class Packing(NamedTuple):
    """Windows are concatenated and padded to a `multiple`, or each is padded to `row_tokens` if that is set."""

    multiple: int = 1
    row_tokens: int = 0


def choose_packing(hardware: Hardware, is_ragged: bool, lengths: Sequence[int], context: int) -> Packing:
    """Pad so that few shapes occur: each new one costs a CUDA graph, a oneDNN kernel, or memory on MPS.

    Rows take a faster attention kernel, so they are chosen when little of them would be padding.
    """

    def rows(multiple: int) -> Packing:
        return Packing(row_tokens=min(round_up(max(lengths), multiple), max(context, *lengths)))

    def occupancy(packing: Packing) -> float:
        return sum(lengths) / (len(lengths) * packing.row_tokens)

    if hardware.kind == "mps":
        return rows(256)
    if hardware.kind == "cpu":
        # For short windows, an attention call each costs more than some padding.
        return rows(32) if occupancy(rows(32)) > (0.75 if max(lengths) <= 256 else 0.95) else Packing(128)
    if occupancy(rows(context)) > 0.92:
        return rows(context)
    return Packing(min(512, context) if is_ragged else 1)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def memory_bytes(device: torch.device) -> int:
    """The memory that this process may use. Main memory gets a small fixed budget, since other programs share it."""
    if device.type != "cuda":
        return 6 * 2**30
    free, total = torch.cuda.mem_get_info(device)
    allowed = total * torch.cuda.get_per_process_memory_fraction(device)
    return int(min(free + torch.cuda.memory_reserved(device), allowed))
