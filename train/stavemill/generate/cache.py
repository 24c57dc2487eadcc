"""The model's side of sampling: the keys and values of every row's window, and one step for all rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stavemill.model.attention import in_rows
from stavemill.model.graphs import Graphs
from stavemill.model.hardware import round_up
from stavemill.model.transformer import Transformer
from stavemill.tokenize.grid import Ints

_SPAN_MULTIPLE = 128
"""A GPU pays for each new shape, with a graph or with memory, so it reads a rounded span of the cache."""
_FILL_TOKENS = {"cpu": 4096, "mps": 8192, "cuda": 32_768}


class Cache:
    """*Columns* are [1, tokens] of the tokens alone or, for a model with states, those with their state below."""

    def __init__(self, model: Transformer, rows: int) -> None:
        shape, weight = model.shape, model.embedding.weight
        self.model, self.device, self.dtype = model, weight.device, weight.dtype
        size = (shape.layers, rows, shape.heads, shape.context, shape.head_width)
        self.keys, self.values = weight.new_zeros(size), weight.new_zeros(size)
        self.last_keys = weight.new_zeros(shape.layers, rows, shape.heads, shape.head_width)
        """Before smearing, which mixes each into the next."""
        self.places = np.arange(rows)
        """Where each of the caller's rows lies."""
        self.graphs = Graphs() if self.device.type == "cuda" else None
        n_columns = 1 if model.states is None else 2 + model.states.n_fields
        self.inputs = torch.zeros(1 + n_columns, rows, dtype=torch.int64, device=self.device)
        self.outputs = torch.zeros(rows, model.vocabulary_size, device=self.device)

    @staticmethod
    def row_bytes(model: Transformer) -> int:
        shape = model.shape
        return 2 * shape.layers * shape.width * shape.context * model.embedding.weight.element_size()

    @torch.no_grad()
    def fill(self, contexts: Sequence[Ints]) -> None:
        """Start again, with a row for each context's columns."""
        self.places, longest = np.arange(len(contexts)), max(each.shape[1] for each in contexts)
        if not longest:
            return
        length = self._span(longest)
        at_once = max(_FILL_TOKENS[self.device.type] // length, 1)
        for first in range(0, len(contexts), at_once):
            self._fill(first, contexts[first : first + at_once], length)

    def _fill(self, first: int, contexts: Sequence[Ints], length: int) -> None:
        rows = slice(first, first + len(contexts))
        padded = np.hstack([np.pad(each, ((0, 0), (0, length - each.shape[1]))) for each in contexts])
        columns = torch.from_numpy(padded).to(self.device)
        positions = torch.arange(length, device=self.device).repeat(len(contexts))
        ends = [row * length + max(each.shape[1] - 1, 0) for row, each in enumerate(contexts)]

        def earlier(layer: int, key: Tensor) -> Tensor:
            self.last_keys[layer, rows] = key[ends]
            return key.roll(1, 0)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            for held, new in ((self.keys, key), (self.values, value)):
                held[layer, rows, :, :length] = new.unflatten(0, (-1, length)).transpose(1, 2)
            return in_rows(length)(layer, query, key, value)

        self.model(columns[0], positions, attend, self.dtype, state=columns[1:], earlier=earlier)

    def keep(self, rows: Sequence[int] | Ints) -> None:
        """Go on with these of the current rows, in this order. A CPU then stops computing the others."""
        self.places = self.places[rows]
        if self.device.type != "cpu":
            return
        holes = np.setdiff1d(np.arange(len(self.places)), self.places)
        for row, hole in zip(np.flatnonzero(self.places >= len(self.places)), holes, strict=True):
            for held in (self.keys, self.values, self.last_keys):
                held[:, hole] = held[:, self.places[row]]
            self.places[row] = hole

    @torch.no_grad()
    def logits(self, columns: Ints, positions: Ints) -> Tensor:
        """Add one token to each row, and give [rows, vocabulary] without waiting for the device."""
        rows = len(self.places) if self.device.type == "cpu" else len(self.outputs)
        inputs = np.zeros(self.inputs.shape, np.int64)
        inputs[0, self.places], inputs[1:, self.places] = positions, columns
        places = torch.from_numpy(self.places).to(self.device)
        self.inputs.copy_(torch.from_numpy(inputs))
        span = self._span(int(positions.max()) + 1)
        if self.graphs and span in self.graphs:
            self.graphs[span].replay()
        else:
            self._step(rows, span)
            if self.graphs is not None:
                self.graphs.record(span, partial(self._step, rows, span))
        return self.outputs[places]

    def _span(self, tokens: int) -> int:
        if self.device.type == "cpu":
            return tokens
        return min(round_up(tokens, _SPAN_MULTIPLE), self.model.shape.context)

    def _step(self, rows: int, span: int) -> None:
        positions, columns = self.inputs[0, :rows], self.inputs[1:, :rows]
        every_row = torch.arange(rows, device=self.device)
        hidden = torch.arange(span, device=self.device) > positions[:, None, None, None]
        bias = torch.zeros_like(hidden, dtype=self.dtype).masked_fill_(hidden, -torch.inf)

        def earlier(layer: int, key: Tensor) -> Tensor:
            last = self.last_keys[layer, :rows].clone()
            self.last_keys[layer, :rows] = key
            return last

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            keys, values = self.keys[layer, :rows, :, :span], self.values[layer, :rows, :, :span]
            keys[every_row, :, positions], values[every_row, :, positions] = key, value
            return F.scaled_dot_product_attention(query[:, :, None], keys, values, bias)[:, :, 0]

        self.outputs[:rows] = self.model(
            columns[0], positions, attend, self.dtype, state=columns[1:], earlier=earlier
        )
