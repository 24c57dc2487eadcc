"""The keys and values of many rows' windows, and the attention of one new token a row to them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from stavemill.model.hardware import round_up
from stavemill.model.transformer import Attend, Shape


class Memory:
    """In memory that never moves, as a CUDA graph needs."""

    span_multiple = 128
    """A GPU pays for each new shape, with a graph or with memory, so it reads a rounded span."""

    def __init__(self, shape: Shape, rows: int, like: Tensor) -> None:
        length = round_up(shape.context, self.span_multiple)
        size = (shape.layers, rows, shape.heads, length, shape.head_width)
        self.keys, self.values = like.new_zeros(size), like.new_zeros(size)

    def write(self, layer: int, rows: Tensor, positions: Tensor, key: Tensor, value: Tensor) -> None:
        self.keys[layer][rows, :, positions] = key
        self.values[layer][rows, :, positions] = value

    def attention(self, positions: Tensor, span: int) -> Attend:
        """For the first rows, each at its position, which is within the first `span` tokens."""
        rows, bias = torch.arange(len(positions), device=positions.device), self._bias(positions, span)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            self.write(layer, rows, positions, key, value)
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

    def write(self, layer: int, rows: Tensor, positions: Tensor, key: Tensor, value: Tensor) -> None:
        self.keys[layer][rows, :, positions // self.span_multiple, :, positions % self.span_multiple] = key
        self.values[layer][rows, :, positions] = value

    def attention(self, positions: Tensor, span: int) -> Attend:
        _, _, heads, n_blocks, width, block = self.keys.shape
        rows, bias, blocks = torch.arange(len(positions)), self._bias(positions, span), span // block
        owners = torch.arange(len(rows) * heads, dtype=torch.int32)[:, None]
        key_rows = (owners * n_blocks * width + torch.arange(blocks * width, dtype=torch.int32)).view(
            -1, width
        )
        value_rows = owners * n_blocks * block + torch.arange(span, dtype=torch.int32)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            self.write(layer, rows, positions, key, value)
            scores = _weighted_sums(self.keys[layer], key_rows, query[:, :, None].expand(-1, -1, blocks, -1))
            shares = torch.add(bias, scores.view(-1, heads, span), alpha=width**-0.5).softmax(-1)
            return _weighted_sums(self.values[layer], value_rows, shares).view_as(query)

        return attend


def _weighted_sums(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    return F.embedding_bag(
        rows, table.flatten(0, -2), mode="sum", per_sample_weights=weights.reshape_as(rows)
    )
