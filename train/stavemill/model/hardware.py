"""Choosing the device, and the precision, attention kernel and packing that suit it."""

import os
import subprocess
import sys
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


def notify(line: str) -> None:
    """Tell the user of something that costs speed. Even a quiet run does."""
    print(line, file=sys.stderr, flush=True)


def first_line(error: Exception) -> str:
    """torch's errors run to many lines, and a compiler's error wraps the one that matters."""
    cause = getattr(error, "inner_exception", error)
    return (str(cause).strip() or type(cause).__name__).splitlines()[0][:200]


def pick_device(name: str = "auto") -> torch.device:
    """The device that `name` means. `auto` takes the fastest that works, and says so if it passes over a card."""
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    usable = [kind for kind, found in available.items() if found]
    is_auto = name.lower() == "auto"
    chosen = usable[0] if is_auto else name.lower()
    if not available["cuda"] and (is_auto or chosen.startswith("cuda")) and (problem := _unseen_card()):
        if not is_auto:
            raise StavemillError(problem)
        _notify_once(f"{problem} Using the CPU.")
    if chosen not in usable + cards:
        raise StavemillError(
            f"The device {name!r} is not available here. Choose from: auto, {', '.join(usable + cards)}."
        )
    if not chosen.startswith("cuda"):
        return torch.device(chosen)

    rank = os.environ.get("LOCAL_RANK")
    if chosen != "cuda":
        candidates = [chosen]
    elif rank is None:
        candidates = [f"cuda:{torch.cuda.current_device()}", *cards]
    elif int(rank) < len(cards):
        candidates = [cards[int(rank)]]
    else:
        raise StavemillError(
            f"torchrun started more processes than there are cards. Use --nproc-per-node {len(cards)}."
        )
    for card in map(torch.device, candidates):
        if not (problem := _probe(card)):
            torch.cuda.set_device(card)
            return card
        if not is_auto or rank is not None:  # One rank on the CPU could not join the others.
            raise StavemillError(problem)
        _notify_once(f"{problem} Going on without it.")
    return torch.device("cpu")


_notify_once = cache(notify)


def _probe(card: torch.device) -> str | None:
    """Why the card cannot run a kernel, if it cannot. torch calls a card available without trying one."""
    try:
        torch.ones(2, device=card).sum().item()
    except RuntimeError as error:
        remedy = "Check it with nvidia-smi, or choose another device."
        if "no kernel image" in str(error):
            # These are the CUDA versions of torch's own builds that have kernels for the oldest and newest cards.
            cuda = "12.6" if torch.cuda.get_device_capability(card) < (7, 5) else "12.8 or later"
            remedy = f"This torch has no kernels for it: install torch's build for CUDA {cuda}."
        return f"{torch.cuda.get_device_name(card)} ({card}) cannot be used: {first_line(error)}. {remedy}"
    return None


@cache
def _unseen_card() -> str | None:
    """Why torch does not see an NVIDIA card that the driver lists, unless the user has hidden it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    if not listed.startswith(b"GPU"):
        return None
    if torch.version.cuda is None:
        return "This computer has an NVIDIA card, but this torch is built for CPUs. Install a CUDA build of torch."
    return (
        f"This computer has an NVIDIA card that torch cannot reach. Update the driver to one for CUDA "
        f"{torch.version.cuda}, or install a build of torch for an older CUDA."
    )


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
