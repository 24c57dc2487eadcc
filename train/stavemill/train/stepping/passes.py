"""Passing windows through a model, packed in the way that suits its device."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stavemill.model.attention import in_rows, ragged, window_by_window
from stavemill.model.hardware import choose_packing, describe, has_ragged_kernel, memory_bytes
from stavemill.model.transformer import Transformer
from stavemill.train.batches import Example, pack

CPU_TOKENS = 4096
"""Larger activations outgrow the caches, and the allocator maps fresh pages for each: a CPU slows by a third."""


class MicroBatch(NamedTuple):
    columns: Tensor
    bounds: Tensor
    row_tokens: int
    """0 if the windows lie end to end."""
    longest: int


class Passes:
    def __init__(self, model: Transformer, dtype: torch.dtype) -> None:
        self.model, self.dtype, self.device = model, dtype, model.embedding.weight.device
        self.hardware = describe(self.device)
        self.is_ragged = has_ragged_kernel(self.hardware, dtype, model.shape.head_width)
        # Once glibc has freed a block this large, it reuses smaller ones and stops mapping fresh pages for each
        # activation, which was a fifth of a CPU's step.
        torch.empty(31 * 2**20, dtype=torch.uint8)

    def tokens_that_fit(self) -> int:
        """With room to spare: a weight takes five floats, and a token's activations the rest."""
        shape = self.model.shape
        free = 0.8 * memory_bytes(self.device) - 20 * sum(p.numel() for p in self.model.parameters())
        per_token = 28 * self.dtype.itemsize * shape.layers * shape.width + 16 * self.model.vocabulary_size
        if self.hardware.kind == "mps":  # Its attention keeps every score for the backward pass.
            per_token += 3 * self.dtype.itemsize * shape.layers * shape.heads * shape.context
        fit = max(int(free / per_token), shape.context)
        return min(fit, CPU_TOKENS) if self.hardware.kind == "cpu" else fit

    def pack(self, examples: Sequence[Example]) -> MicroBatch:
        context, lengths = self.model.shape.context, [example.n_inputs for example in examples]
        packing = choose_packing(self.hardware, self.is_ragged, lengths, context)
        columns, bounds = pack(examples, *packing, self.model.states)
        return MicroBatch(columns, bounds, packing.row_tokens, max(context, *lengths))

    def send(self, tensor: Tensor) -> Tensor:
        if self.hardware.kind == "cuda" and tensor.is_cpu:
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def losses(
        self, batch: MicroBatch, wrapped: nn.Module | None = None, random: torch.Generator | None = None
    ) -> Tensor:
        """Each token's. `wrapped` stands in for the model, as DDP does."""
        if batch.row_tokens:
            attend = in_rows(batch.row_tokens)
        elif self.is_ragged:
            attend = ragged(self.send(batch.bounds), batch.longest)
        else:
            attend = window_by_window(batch.bounds.diff().tolist())
        columns = self.send(batch.columns)
        inputs, positions, targets = columns[:3]
        return (wrapped or self.model)(
            inputs, positions, attend, self.dtype, targets, columns[3:], random=random
        )
