"""Incremental decoding: the model reads each row's window into a KV cache, and then one token a row at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor

from stavemill.inputs.packing import Inputs
from stavemill.inputs.reader import POSITION, Row
from stavemill.model.attention import in_rows
from stavemill.model.cpu.kv_cache import CpuKVCache
from stavemill.model.graphs import Graphs
from stavemill.model.hardware import describe, round_up
from stavemill.model.kv_cache import KVCache
from stavemill.model.transformer import Transformer
from stavemill.tokenize.grid import Ints

_PREFILL_TOKENS = {"cpu": 4096, "mps": 8192, "cuda": 32_768}
_OPENING_TOKENS = 8
"""An opening this short, such as a new piece's first bar head, is not padded to a whole span."""
_ONE_THREAD_WIDTH, _ONE_THREAD_ROWS = 256, 8


@contextmanager
def threads_for(model: Transformer, n_rows: int) -> Iterator[None]:
    """One thread for a few rows of a narrow model, whose operations take microseconds.

    torch's threads spin while they wait for one another, so a single busy core would stall every one of those.
    """
    before = torch.get_num_threads()
    if model.shape.width <= _ONE_THREAD_WIDTH and n_rows <= _ONE_THREAD_ROWS:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Decoder:
    def __init__(self, model: Transformer, max_rows: int) -> None:
        shape, weight = model.shape, model.embedding.weight
        self.model, self.device, self.dtype = model, weight.device, weight.dtype
        self.kind = describe(self.device).kind
        self.kv_cache = (CpuKVCache if self.kind == "cpu" else KVCache)(shape, max_rows, weight)
        self.last_keys = weight.new_zeros(shape.layers, max_rows, shape.heads, shape.head_width)
        """Each row's latest key before smearing, which mixes it into the next."""
        self.rows: list[Row] = []
        self.positions: list[int] = []
        """For each row, the token that the model reads next."""
        self.slots: list[int] = []
        """For each row, its place in the KV cache."""
        self.graphs = Graphs(self.device) if self.kind == "cuda" else None
        # A CUDA graph reads and writes fixed addresses, so every step goes through the same tensors.
        self.columns, self.recalled = (np.zeros_like(each) for each in model.reader.empty_inputs(max_rows))
        self.host_inputs = Inputs(torch.from_numpy(self.columns), torch.from_numpy(self.recalled))
        self.inputs = self.host_inputs.map(lambda tensor: tensor.to(self.device))
        self.outputs = torch.zeros(max_rows, model.vocabulary_size, device=self.device)

    @staticmethod
    def row_bytes(model: Transformer) -> int:
        shape = model.shape
        return 2 * shape.layers * shape.width * shape.context * model.embedding.weight.element_size()

    @torch.no_grad()
    def prefill(self, rows: Sequence[Row]) -> None:
        """Start again with these rows. The model reads all their tokens but the last, which is the first step's."""
        self.rows, self.slots = list(rows), list(range(len(rows)))
        self.positions = [row.length - 1 for row in rows]
        longest = max(self.positions, default=0)
        if not longest:
            return
        multiple = _OPENING_TOKENS if longest <= _OPENING_TOKENS else self.kv_cache.span_multiple
        length = min(round_up(longest, multiple), self.model.shape.context)
        at_once = max(_PREFILL_TOKENS[self.kind] // length, 1)
        for first in range(0, len(rows), at_once):
            self._prefill(range(first, min(first + at_once, len(rows))), length)

    def _prefill(self, slots: range, length: int) -> None:
        columns, recalled = (
            np.zeros_like(each) for each in self.model.reader.empty_inputs(len(slots) * length)
        )
        ends = []
        for start, slot in zip(range(0, len(columns), length), slots, strict=True):
            row, count = self.rows[slot], self.positions[slot]
            columns[start : start + count], recalled[start : start + count] = (
                row.columns[:count],
                row.recalled[:count],
            )
            columns[start : start + length, POSITION] = np.arange(length)
            ends.append(start + max(count - 1, 0))
        inputs = Inputs(torch.from_numpy(columns), torch.from_numpy(recalled)).map(
            lambda each: each.to(self.device)
        )
        owners = torch.tensor(slots).repeat_interleave(length).to(self.device)
        write = self.kv_cache.writer(owners, inputs.positions.long())

        def previous_keys(layer: int, key: Tensor) -> Tensor:
            self.last_keys[layer, slots.start : slots.stop] = key[ends]
            return key.roll(1, 0)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            write(layer, key, value)
            return in_rows(length)(layer, query, key, value)

        self.model(inputs, attend, self.dtype, previous_keys=previous_keys)

    def keep(self, rows: Sequence[int] | Ints) -> None:
        """Go on with these of the current rows, in this order. A CPU then stops computing the others."""
        self.rows, self.positions = [self.rows[row] for row in rows], [self.positions[row] for row in rows]
        self.slots = [self.slots[row] for row in rows]
        if self.kind != "cpu":
            return
        holes = sorted(set(range(len(rows))) - set(self.slots))
        for row, slot in enumerate(self.slots):
            if slot >= len(rows):
                self.slots[row] = holes.pop()
                for cached in (self.kv_cache.keys, self.kv_cache.values, self.last_keys):
                    cached[:, self.slots[row]] = cached[:, slot]

    @torch.inference_mode()
    def step(self) -> Tensor:
        """Read each row's next token, and give logits [rows, vocabulary] without waiting for the device."""
        for row, position, slot in zip(self.rows, self.positions, self.slots, strict=True):
            self.columns[slot], self.recalled[slot] = row.columns[position], row.recalled[position]
        slots = torch.tensor(self.slots).to(self.device)
        if self.inputs.columns is not self.host_inputs.columns:
            for on_device, on_host in zip(self.inputs, self.host_inputs, strict=True):
                on_device.copy_(on_host)
        n_slots = len(self.slots) if self.kind == "cpu" else len(self.outputs)
        span = round_up(max(self.positions) + 1, self.kv_cache.span_multiple)
        self.positions = [position + 1 for position in self.positions]
        if self.graphs:
            self.graphs.run(span, partial(self._forward, n_slots, span), (self.outputs, self.last_keys))
        else:
            self._forward(n_slots, span)
        return self.outputs[slots]

    def _forward(self, n_slots: int, span: int) -> None:
        inputs, last_keys = self.inputs.map(lambda tensor: tensor[:n_slots]), self.last_keys[:, :n_slots]
        attend = self.kv_cache.attention(inputs.positions.long(), span)
        keys: list[Tensor] = []

        def previous_keys(layer: int, key: Tensor) -> Tensor:
            keys.append(key)
            return last_keys[layer]

        self.outputs[:n_slots] = self.model(inputs, attend, self.dtype, previous_keys=previous_keys)
        if keys:
            last_keys.copy_(torch.stack(keys))
