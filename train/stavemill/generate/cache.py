"""The model's side of sampling: reading each row's context, and then one token a row at a time."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from stavemill.model.attention import in_rows
from stavemill.model.cpu.kv_cache import CpuKVCache
from stavemill.model.graphs import Graphs
from stavemill.model.hardware import describe, round_up
from stavemill.model.kv_cache import KVCache
from stavemill.model.recall import N_RECALLED, Recollections
from stavemill.model.transformer import Transformer
from stavemill.tokenize.grid import Ints

_FILL_TOKENS = {"cpu": 4096, "mps": 8192, "cuda": 32_768}


class Cache:
    """*Columns* are [1, tokens] of the tokens alone or, for a model with states, those with their state below."""

    def __init__(self, model: Transformer, rows: int) -> None:
        shape, weight = model.shape, model.embedding.weight
        self.model, self.device, self.dtype = model, weight.device, weight.dtype
        self.kind = describe(self.device).kind
        self.kv_cache = (CpuKVCache if self.kind == "cpu" else KVCache)(shape, rows, weight)
        self.last_keys = weight.new_zeros(shape.layers, rows, shape.heads, shape.head_width)
        """Before smearing, which mixes each into the next."""
        self.places = np.arange(rows)
        """Where each of the caller's rows lies."""
        self.graphs = Graphs() if self.kind == "cuda" else None
        self.recollections: Recollections | None = None
        self.n_columns = 1 if model.states is None else 2 + model.states.n_fields
        n_inputs = 1 + self.n_columns + (N_RECALLED if shape.recall else 0)
        self.inputs = torch.zeros(n_inputs, rows, dtype=torch.int64, device=self.device)
        self.outputs = torch.zeros(rows, model.vocabulary_size, device=self.device)

    @staticmethod
    def row_bytes(model: Transformer) -> int:
        shape = model.shape
        return 2 * shape.layers * shape.width * shape.context * model.embedding.weight.element_size()

    @torch.no_grad()
    def fill(self, contexts: Sequence[Ints]) -> None:
        """Start again, with a row for each context's columns."""
        self.places, longest = np.arange(len(contexts)), max(each.shape[1] for each in contexts)
        if self.model.shape.recall:
            self.recollections = Recollections(self.model.recall, contexts)
        if not longest:
            return
        length = min(round_up(longest, self.kv_cache.span_multiple), self.model.shape.context)
        at_once = max(_FILL_TOKENS[self.kind] // length, 1)
        for first in range(0, len(contexts), at_once):
            self._fill(first, contexts[first : first + at_once], length)

    def _fill(self, first: int, contexts: Sequence[Ints], length: int) -> None:
        rows = slice(first, first + len(contexts))
        padded = np.hstack([np.pad(each, ((0, 0), (0, length - each.shape[1]))) for each in contexts])
        columns = torch.from_numpy(padded).to(self.device)
        positions = torch.arange(length, device=self.device).repeat(len(contexts))
        owners = torch.arange(rows.start, rows.stop, device=self.device)[:, None].expand(-1, length).flatten()
        write = self.kv_cache.writer(owners, positions)
        ends = [row * length + max(each.shape[1] - 1, 0) for row, each in enumerate(contexts)]

        def earlier(layer: int, key: Tensor) -> Tensor:
            self.last_keys[layer, rows] = key[ends]
            return key.roll(1, 0)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            write(layer, key, value)
            return in_rows(length)(layer, query, key, value)

        self.model(columns[0], positions, attend, self.dtype, state=columns[1:], earlier=earlier)

    def keep(self, rows: Sequence[int] | Ints) -> None:
        """Go on with these of the current rows, in this order. A CPU then stops computing the others."""
        self.places = self.places[rows]
        if self.recollections:
            self.recollections.keep(rows)
        if self.kind != "cpu":
            return
        holes = np.setdiff1d(np.arange(len(self.places)), self.places)
        for row, hole in zip(np.flatnonzero(self.places >= len(self.places)), holes, strict=True):
            for held in (self.kv_cache.keys, self.kv_cache.values, self.last_keys):
                held[:, hole] = held[:, self.places[row]]
            self.places[row] = hole

    @torch.inference_mode()
    def logits(self, columns: Ints, positions: Ints) -> Tensor:
        """Add one token to each row, and give [rows, vocabulary] without waiting for the device."""
        rows = len(self.places) if self.kind == "cpu" else len(self.outputs)
        inputs = np.zeros(self.inputs.shape, np.int64)
        if self.recollections:
            columns = np.concatenate((columns, self.recollections.read(columns)))
        inputs[0, self.places], inputs[1:, self.places] = positions, columns
        places = torch.from_numpy(self.places).to(self.device)
        self.inputs.copy_(torch.from_numpy(inputs))
        span = round_up(int(positions.max()) + 1, self.kv_cache.span_multiple)
        if self.graphs and span in self.graphs:
            self.graphs[span].replay()
        else:
            self._step(rows, span)
            if self.graphs is not None:
                self.graphs.record(span, partial(self._step, rows, span))
        return self.outputs[places]

    def _step(self, rows: int, span: int) -> None:
        positions, columns = self.inputs[0, :rows], self.inputs[1:, :rows]
        state, recalled = columns[1 : self.n_columns], columns[self.n_columns :].T
        attend, last_keys = self.kv_cache.attention(positions, span), self.last_keys[:, :rows]
        keys: list[Tensor] = []

        def earlier(layer: int, key: Tensor) -> Tensor:
            keys.append(key)
            return last_keys[layer]

        self.outputs[:rows] = self.model(
            columns[0], positions, attend, self.dtype, state=state, earlier=earlier, recalled=recalled
        )
        if keys:
            last_keys.copy_(torch.stack(keys))
