"""The keys and values of many rows' windows, and the attention of one new token a row to them."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from stavemill.model.hardware import round_up
from stavemill.model.transformer import Attend, Shape

Write = Callable[[int, Tensor, Tensor], None]
"""(layer, key, value)"""


class Memory:
    """In memory that never moves, as a CUDA graph needs."""

    span_multiple = 128
    """A GPU pays for each new shape, with a graph or with memory, so it reads a rounded span."""

    def __init__(self, shape: Shape, rows: int, like: Tensor) -> None:
        length = round_up(shape.context, self.span_multiple)
        size = (shape.layers, rows, shape.heads, length, shape.head_width)
        self.keys, self.values = like.new_zeros(size), like.new_zeros(size)

    def writer(self, rows: Tensor, positions: Tensor) -> Write:
        def write(layer: int, key: Tensor, value: Tensor) -> None:
            self.keys[layer][rows, :, positions] = key
            self.values[layer][rows, :, positions] = value

        return write

    def attention(self, positions: Tensor, span: int) -> Attend:
        """For the first rows, each at its position, which is within the first `span` tokens."""
        rows, bias = torch.arange(len(positions), device=positions.device), self._bias(positions, span)
        write = self.writer(rows, positions)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            write(layer, key, value)
            keys, values = (held[layer, : len(rows), :, :span] for held in (self.keys, self.values))
            return F.scaled_dot_product_attention(query[:, :, None], keys, values, bias[:, :, None])[:, :, 0]

        return attend

    def _bias(self, positions: Tensor, span: int) -> Tensor:
        """[rows, 1, span]"""
        hidden = torch.arange(span, device=positions.device) > positions[:, None, None]
        return torch.zeros_like(hidden, dtype=self.keys.dtype).masked_fill_(hidden, -torch.inf)


class CpuMemory(Memory):
    """For a single query, both products of attention are weighted sums of rows, which `embedding_bag` makes.

    On a CPU it runs at the speed of memory: eight times that of torch's attention in bf16, and twice in fp32.
    So that scores are such sums too, each block of keys is stored transposed.
    """

    span_multiple = 64

    def __init__(self, shape: Shape, rows: int, like: Tensor) -> None:
        super().__init__(shape, rows, like)
        self.keys = self.keys.view(shape.layers, rows, shape.heads, -1, shape.head_width, self.span_multiple)
        self.key_tables, self.value_tables = (
            each.flatten(1, -2).unbind() for each in (self.keys, self.values)
        )

    def writer(self, rows: Tensor, positions: Tensor) -> Write:
        _, _, heads, n_blocks, width, block = self.keys.shape
        owners, at = rows[:, None] * heads + torch.arange(heads), positions[:, None]
        key_cells = ((owners * n_blocks + at // block) * width * block + at % block)[:, :, None]
        key_cells = key_cells + torch.arange(0, width * block, block)
        value_rows = (owners * n_blocks * block + at).flatten()

        def write(layer: int, key: Tensor, value: Tensor) -> None:
            self.key_tables[layer].put_(key_cells, key)
            self.value_tables[layer].index_copy_(0, value_rows, value.flatten(0, 1))

        return write

    def attention(self, positions: Tensor, span: int) -> Attend:
        _, _, heads, n_blocks, width, block = self.keys.shape
        rows, bias, blocks = torch.arange(len(positions)), self._bias(positions, span), span // block
        write = self.writer(rows, positions)
        owners = torch.arange(len(rows) * heads, dtype=torch.int32)[:, None]
        score_keys = _weighted_sums(
            (owners * n_blocks * width + torch.arange(blocks * width, dtype=torch.int32)).view(-1, width)
        )
        mix_values = _weighted_sums(owners * n_blocks * block + torch.arange(span, dtype=torch.int32))

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            write(layer, key, value)
            scores = score_keys(self.key_tables[layer], query.unsqueeze(2).expand(-1, -1, blocks, -1))
            shares = torch.add(bias, scores.view(-1, heads, span), alpha=width**-0.5).softmax(-1)
            return mix_values(self.value_tables[layer], shares).view_as(query)

        return attend


def _weighted_sums(groups: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """(table, weights) -> a sum for each group of the table's rows. The indices are laid out once for all layers."""
    rows, starts = groups.flatten(), torch.arange(0, groups.numel(), groups.shape[1], dtype=groups.dtype)
    return lambda table, weights: torch.embedding_bag(
        table, rows, starts, per_sample_weights=weights.flatten()
    )[0]
