"""Packing windows into micro-batches that suit the device, and running the model on them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stavemill.inputs.layout import Example
from stavemill.inputs.packing import Inputs, pack
from stavemill.model.attention import in_rows, ragged, window_by_window
from stavemill.model.cpu.allocator import keep_freed_memory
from stavemill.model.hardware import choose_packing, describe, has_ragged_kernel, memory_bytes
from stavemill.model.transformer import Attend, Transformer

CPU_TOKENS = 4096
"""The largest micro-batch on a CPU. Larger activations miss the caches, and training slows by a third."""


class MicroBatch(NamedTuple):
    inputs: Inputs
    targets: Tensor
    """[tokens]"""
    bounds: Tensor
    """[windows + 1]: the cumulative lengths."""
    row_tokens: int
    """The length to which each window is padded, or 0 if they are concatenated."""
    longest: int

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (*self.inputs, self.targets, self.bounds)

    def to(self, device: torch.device) -> "MicroBatch":
        inputs = self.inputs.map(lambda tensor: tensor.to(device))
        return self._replace(inputs=inputs, targets=self.targets.to(device), bounds=self.bounds.to(device))


class MicroBatchRunner:
    def __init__(self, model: Transformer, dtype: torch.dtype) -> None:
        self.model, self.dtype, self.device = model, dtype, model.embedding.weight.device
        self.hardware = describe(self.device)
        self.is_ragged = has_ragged_kernel(self.hardware, dtype, model.shape.head_width)
        keep_freed_memory()

    def tokens_that_fit(self) -> int:
        """A cautious micro-batch size. Each weight takes five floats, and activations get the remaining memory."""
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
        return MicroBatch(
            *pack(self.model.reader, examples, *packing), packing.row_tokens, max(context, *lengths)
        )

    def to_device(self, tensor: Tensor) -> Tensor:
        if self.hardware.kind == "cuda" and tensor.is_cpu:
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def losses(
        self, batch: MicroBatch, wrapped: nn.Module | None = None, random: torch.Generator | None = None
    ) -> Tensor:
        """[tokens], in nats. `wrapped` is the model's DDP wrapper, and `random` a thread's dropout generator."""
        attend = self.attend(batch)
        inputs, targets = batch.inputs.map(self.to_device), self.to_device(batch.targets)
        return (wrapped or self.model)(inputs, attend, self.dtype, targets, random=random)

    def hidden_states(self, batch: MicroBatch) -> Tensor:
        """[tokens, width], as the output layer reads them."""
        inputs = batch.inputs.map(self.to_device)
        return self.model.head.norm(self.model.last_layer(inputs, self.attend(batch), self.dtype))

    def attend(self, batch: MicroBatch) -> Attend:
        if batch.row_tokens:
            return in_rows(batch.row_tokens)
        if self.is_ragged:
            return ragged(self.to_device(batch.bounds), batch.longest)
        return window_by_window(batch.bounds.diff().tolist())
