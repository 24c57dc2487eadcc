"""A stand-in for CUDA: the code takes that device's paths on the CPU, and graphs behave as CUDA's do.

A capture records each aten call, has no effect, and refuses to wait for the device. A replay runs the calls again on
the same memory, so whatever Python decided during the capture is frozen.
"""

import threading
from contextlib import contextmanager
from itertools import cycle
from unittest.mock import patch
from weakref import WeakValueDictionary

import torch
import torch.nn.attention.varlen
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from stavemill.model.graphs import Graphs
from stavemill.model.hardware import Hardware
from stavemill.model.transformer import Transformer
from tests.model.mps import described_as

AMPERE = Hardware("cuda", multiplies_bf16=True, has_flash=True, has_triton=True)
_HOST_SYNCS = ("item", "_local_scalar_dense", "is_nonzero", "equal", "nonzero", "masked_select", "lift_fresh")


def _tensors(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor)]


def _refuse(name):
    raise RuntimeError(f"CUDA error: {name} is not permitted when stream is capturing")


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten, self.n_replays = [], [], 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if name in _HOST_SYNCS:
            _refuse(name)
        if torch.Tag.inplace_view in func.tags or func.namespace != "aten":
            return func(*args, **kwargs)
        given = dict(zip((each.name for each in func._schema.arguments), args, strict=False)) | kwargs
        for argument in func._schema.arguments:
            if argument.is_write:
                self.overwritten += [(each.data, each.clone()) for each in _tensors(given[argument.name])]
        result = func(*args, **kwargs)
        self.calls.append(
            (func, *tree_map_only(torch.Tensor, lambda each: each.data, (args, kwargs, result)))
        )
        return result

    def undo(self):
        while self.overwritten:
            tensor, old = self.overwritten.pop()
            tensor.copy_(old)

    def replay(self):
        self.n_replays += 1
        for func, args, kwargs, result in self.calls:
            for memory, new in zip(_tensors(result), _tensors(func(*args, **kwargs)), strict=True):
                if memory.data_ptr() != new.data_ptr():
                    memory.copy_(new)


class Random:
    """The card's generator. As in torch 2.11, a failed capture leaves it unusable until its state is replaced."""

    is_capturing = False
    set_state = torch.default_generator.set_state

    def clone_state(self):
        return torch.Generator().set_state(torch.get_rng_state())

    def graphsafe_set_state(self, other):
        self.is_capturing = False
        self.set_state(other.get_state())


class Card:
    """It is not the default card, so a thread has to select it before a capture records anything."""

    def __init__(self):
        self.graphs, self.random, self.streams, self.thread = (
            [],
            Random(),
            cycle(range(32)),
            threading.local(),
        )
        self.stream = "default"

    @property
    def n_replays(self):
        return sum(graph.n_replays for graph in self.graphs)

    @contextmanager
    def select(self, _):
        with patch.object(self.thread, "is_selected", True, create=True):
            yield

    @contextmanager
    def on_stream(self, stream):
        with patch.object(self, "stream", stream):
            yield

    @contextmanager
    def capture(self, graph, pool, stream, capture_error_mode):
        self.graphs.append(graph)
        previous, self.stream, self.random.is_capturing = self.stream, stream, True
        try:
            with graph, patch.object(torch.Tensor, "tolist", lambda _: _refuse("tolist")):
                yield
        finally:
            graph.undo()
        self.stream, self.random.is_capturing = previous, False
        if not getattr(self.thread, "is_selected", False):
            graph.calls.clear()


def _varlen_attn(query, key, value, bounds, _, longest, __, window_size):
    assert bounds.dtype == torch.int32 and query.dtype == torch.bfloat16 and window_size == (-1, 0)
    token = torch.arange(len(query), dtype=torch.int32, device=query.device)
    window = torch.bucketize(token, bounds, right=True)
    seen = ((window[:, None] == window) & (token[:, None] - token < longest)).tril()
    with sdpa_kernel(SDPBackend.MATH):
        heads_first = (part.transpose(0, 1) for part in (query, key, value))
        return F.scaled_dot_product_attention(*heads_first, seen).transpose(0, 1)


@contextmanager
def like_cuda():
    """The block gets the `Card`. Nothing is compiled, since a dispatch mode cannot see into compiled code."""
    card = Card()
    cuda = {
        "CUDAGraph": Graph,
        "graph": card.capture,
        "graph_pool_handle": object,
        "Stream": lambda _: next(card.streams),
        "stream": card.on_stream,
        "current_stream": lambda: card.stream,
        "device": card.select,
        "default_generators": {None: card.random},
    }
    with (
        described_as(AMPERE),
        patch.multiple(torch.cuda, **cuda),
        patch.multiple(Graphs, has_failed=False, _owners=WeakValueDictionary()),
        patch.object(torch.Tensor, "pin_memory", torch.Tensor.clone),
        patch.object(torch.nn.attention.varlen, "varlen_attn", _varlen_attn),
        patch.object(Transformer, "compile_layers", lambda _: None),
    ):
        yield card


class RefusesStrayTensors(TorchDispatchMode):
    """With a model on the meta device, it finds the tensors that were left on the CPU."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        devices = {each.device.type for each in _tensors((args, kwargs)) if each.ndim}
        # A copy may cross devices, and CUDA takes indices from the CPU.
        if len(devices) > 1 and func.overloadpacket.__name__ not in ("copy_", "index"):
            raise RuntimeError(f"{func} has tensors on two devices")
        return func(*args, **kwargs or {})
