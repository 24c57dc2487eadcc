"""A KV cache whose attention uses `embedding_bag`.

For a single query, both products of attention are weighted sums of a table's rows. `embedding_bag` computes those at
the speed of memory: eight times as fast as torch's CPU attention in bf16, and twice in fp32.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from stavemill.model.kv_cache import KVCache, Write
from stavemill.model.transformer import Attend, Shape


class CpuKVCache(KVCache):
    """Keys are stored transposed in blocks of tokens, so that a block's scores are a weighted sum of rows."""

    span_multiple = 64

    def __init__(self, shape: Shape, rows: int, like: Tensor) -> None:
        super().__init__(shape, rows, like)
        self.keys = self.keys.view(shape.layers, rows, shape.heads, -1, shape.head_width, self.span_multiple)
        # For each layer: keys [rows * heads * blocks * width, block], values [rows * heads * tokens, width].
        self.key_tables, self.value_tables = (
            each.flatten(1, -2).unbind() for each in (self.keys, self.values)
        )

    def _zeros(self, size: tuple[int, ...], like: Tensor) -> Tensor:
        """NumPy's zeros take memory and time only once they are used, and a short piece uses few."""
        return torch.from_numpy(np.zeros(size, f"i{like.element_size()}")).view(like.dtype)

    def writer(self, rows: Tensor, positions: Tensor) -> Write:
        _, _, heads, n_blocks, width, block = self.keys.shape
        row_heads, at = rows[:, None] * heads + torch.arange(heads), positions[:, None]  # [tokens, heads]
        key_cells = ((row_heads * n_blocks + at // block) * width * block + at % block)[:, :, None]
        key_cells = key_cells + torch.arange(0, width * block, block)  # [tokens, heads, width]
        value_rows = (row_heads * n_blocks * block + at).flatten()

        def write(layer: int, key: Tensor, value: Tensor) -> None:
            self.key_tables[layer].put_(key_cells, key)
            self.value_tables[layer].index_copy_(0, value_rows, value.flatten(0, 1))

        return write

    def attention(self, positions: Tensor, span: int) -> Attend:
        _, _, heads, n_blocks, width, block = self.keys.shape
        rows, mask, blocks = torch.arange(len(positions)), self._mask(positions, span), span // block
        write = self.writer(rows, positions)
        row_heads = torch.arange(len(rows) * heads, dtype=torch.int32)[:, None]
        score_keys = _weighted_sums(
            (row_heads * n_blocks * width + torch.arange(blocks * width, dtype=torch.int32)).view(-1, width)
        )
        mix_values = _weighted_sums(row_heads * n_blocks * block + torch.arange(span, dtype=torch.int32))

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            write(layer, key, value)
            scores = score_keys(self.key_tables[layer], query.unsqueeze(2).expand(-1, -1, blocks, -1))
            weights = torch.add(mask, scores.view(-1, heads, span), alpha=width**-0.5).softmax(-1)
            return mix_values(self.value_tables[layer], weights).view_as(query)

        return attend


def _weighted_sums(bags: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """`bags` is [sums, terms], of row numbers. The result maps (table, weights) to [sums, table width]."""
    rows, starts = bags.flatten(), torch.arange(0, bags.numel(), bags.shape[1], dtype=bags.dtype)
    return lambda table, weights: torch.embedding_bag(
        table, rows, starts, per_sample_weights=weights.flatten()
    )[0]
