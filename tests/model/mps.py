"""A stand-in for Apple's MPS: the code takes that device's paths on the CPU, and torch refuses what MPS would."""

import re
import sys
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.resources import files
from unittest.mock import patch

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import stavemill.generate.generator
import stavemill.train.loop  # noqa: F401  Imported later, they would keep the stand-in for good.
from stavemill.model import hardware


@cache
def operations_without_a_kernel():
    """From the table of operations that ships with torch."""
    table = files("torchgen").joinpath("packaged/ATen/native/native_functions.yaml").read_text()
    entries = dict(re.findall(r"^- func: ([\w.]+)\((.*?)(?=^- func:|\Z)", table, re.MULTILINE | re.DOTALL))

    def has_kernel(entry):
        if re.search(r"^ +[\w, ]*\b(MPS|Composite\w*Autograd\w*)\b[\w, ]*:", entry, re.MULTILINE):
            return True
        delegate = re.search(r"structured_delegate: (\S+)", entry)
        return has_kernel(entries[delegate[1]]) if delegate else "dispatch:" not in entry

    return {name for name, entry in entries.items() if not has_kernel(entry)}


class RefusesWhatMpsDoes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.shapes = set()
        """MPS compiles, and keeps, a graph for each of these."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.name().removeprefix("aten::")
        if func.namespace not in ("aten", "profiler", "prim") or name in operations_without_a_kernel():
            raise NotImplementedError(f"MPS has no {name}")
        if "sort" in name.split(".")[0].split("_") or name.startswith("argsort"):
            raise NotImplementedError("MPS has no stable sort of int64 before torch 2.13")
        result = func(*args, **kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs, result)) if isinstance(each, torch.Tensor)]
        if any(each.dtype in (torch.float64, torch.complex128) for each in tensors):
            raise TypeError(f"MPS has no float64, which {name} uses")
        if not func.is_view:
            self.shapes.add((name, *(each.shape for each in tensors)))
        return result


@contextmanager
def described_as(described):
    """Makes the code take every device for this `Hardware`."""
    describe = hardware.describe
    users = [
        module
        for module in list(sys.modules.values())
        if getattr(module, "__dict__", {}).get("describe") is describe
    ]
    with ExitStack() as stack:
        for module in users:
            stack.enter_context(patch.object(module, "describe", lambda _: described))
        yield


@contextmanager
def like_mps():
    """The block gets the mode, with its `shapes`."""
    with described_as(hardware.Hardware("mps")), sdpa_kernel(SDPBackend.MATH), RefusesWhatMpsDoes() as mode:
        yield mode
