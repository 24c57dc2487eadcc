"""The KV cache for sampling, and attention to it from one new token in each row."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from stavemill.model.hardware import round_up
from stavemill.model.transformer import Attend, Shape

Write = Callable[[int, Tensor, Tensor], None]
"""(layer, key, value). Each tensor is [tokens, heads, head width]."""


class KVCache:
    """Allocated once for the whole context, because a CUDA graph needs fixed addresses."""

    span_multiple = 128
    """Attention reads a multiple of this many tokens, since each new shape needs its own graph on a GPU."""

    def __init__(self, shape: Shape, rows: int, like: Tensor) -> None:
        length = round_up(shape.context, self.span_multiple)
        size = (shape.layers, rows, shape.heads, length, shape.head_width)
        self.keys, self.values = self._zeros(size, like), self._zeros(size, like)

    def _zeros(self, size: tuple[int, ...], like: Tensor) -> Tensor:
        return like.new_zeros(size)

    def writer(self, rows: Tensor, positions: Tensor) -> Write:
        """Stores each token's key and value at its row and position. Both arguments are [tokens]."""

        def write(layer: int, key: Tensor, value: Tensor) -> None:
            self.keys[layer][rows, :, positions] = key
            self.values[layer][rows, :, positions] = value

        return write

    def attention(self, positions: Tensor, span: int) -> Attend:
        """Attention for one new token in each of the first rows. `positions` is [rows], all below `span`."""
        rows, mask = torch.arange(len(positions), device=positions.device), self._mask(positions, span)
        write = self.writer(rows, positions)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            write(layer, key, value)
            keys, values = (held[layer, : len(rows), :, :span] for held in (self.keys, self.values))
            return F.scaled_dot_product_attention(query[:, :, None], keys, values, mask[:, :, None])[:, :, 0]

        return attend

    def _mask(self, positions: Tensor, span: int) -> Tensor:
        """[rows, 1, span]: minus infinity after each row's position, and 0 up to it."""
        hidden = torch.arange(span, device=positions.device) > positions[:, None, None]
        return torch.zeros_like(hidden, dtype=self.keys.dtype).masked_fill_(hidden, -torch.inf)
