"""The keys and values of every row's window, in memory that never moves."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from stavemill.model.attention import packed_attention
from stavemill.model.transformer import Transformer

_PREFILL_ROWS = 32


class Cache:
    def __init__(self, model: Transformer, rows: int) -> None:
        shape, weight = model.shape, model.head.weight
        self.model, self.device, self.dtype = model, weight.device, weight.dtype
        size = (shape.layers, rows, shape.heads, shape.context, shape.width // shape.heads)
        self.keys, self.values = weight.new_zeros(size), weight.new_zeros(size)
        self.rows = torch.arange(rows, device=self.device)
        self.slots = torch.arange(shape.context, device=self.device)

    @staticmethod
    def row_bytes(model: Transformer) -> int:
        shape = model.shape
        return 2 * shape.layers * shape.width * shape.context * model.head.weight.element_size()

    def fill(self, contexts: Sequence[Sequence[int]]) -> None:
        """Read each row's context, all its tokens at once."""
        filled = [(row, context) for row, context in enumerate(contexts) if len(context)]
        for first in range(0, len(filled), _PREFILL_ROWS):
            self._fill(filled[first : first + _PREFILL_ROWS])

    def _fill(self, contexts: list[tuple[int, Sequence[int]]]) -> None:
        lengths = torch.tensor([0, *(len(context) for _, context in contexts)])
        within = packed_attention(lengths.cumsum(0).int(), self.model.shape.context, self.device, self.dtype)
        entries = [(row, *entry) for row, context in contexts for entry in enumerate(context)]
        rows, positions, tokens = torch.tensor(entries, device=self.device).T

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            self._store(layer, rows, positions, key, value)
            return within(layer, query, key, value)

        self.model(tokens, positions, attend, self.dtype)

    def logits(self, tokens: Tensor, positions: Tensor, span: int) -> Tensor:
        """Add one token to each row. `span` is more than any of the positions."""
        hidden = self.slots[:span] > positions[:, None, None, None]
        bias = torch.zeros_like(hidden, dtype=self.dtype).masked_fill_(hidden, -torch.inf)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            self._store(layer, self.rows, positions, key, value)
            keys, values = self.keys[layer, :, :, :span], self.values[layer, :, :, :span]
            return F.scaled_dot_product_attention(query[:, :, None], keys, values, bias)[:, :, 0]

        return self.model(tokens, positions, attend, self.dtype)

    def _store(self, layer: int, rows: Tensor, positions: Tensor, key: Tensor, value: Tensor) -> None:
        self.keys[layer][rows, :, positions] = key
        self.values[layer][rows, :, positions] = value
