"""16-bit, prepacked weight matrices for sampling on a CPU, where reading the weights is most of a step."""

import torch
from torch import Tensor, nn

from stavemill.model.hardware import describe, pick_dtype, weights_for_sampling
from stavemill.model.transformer import Linear, Transformer

_SMALLEST_MATRIX = 2**18
"""Smaller ones stay in the processor's cache."""


class Bf16Linear(nn.Module):
    """bf16 weights, prepacked for oneDNN."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.blocks = torch.ops.mkldnn._reorder_linear_weight(weight.bfloat16(), 64)

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.blocks, None, "none", [], "")


class Fp16Linear(nn.Module):
    """16-bit weights in fp32 products, for a CPU that cannot multiply in 16 bits."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.blocks = torch.ops.quantized.linear_prepack_fp16(weight, None)

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.quantized.linear_dynamic_fp16(x, self.blocks)


def prepare_for_sampling(model: Transformer, device: torch.device, precision: str = "auto") -> Transformer:
    """Freeze the model and move it to the device. On a CPU, its large matrices are replaced in place."""
    rounded = weights_for_sampling(describe(device), precision)
    model.eval().requires_grad_(False)
    for layer in (*model.before, *model.after):
        for name, part in layer.named_children():
            if rounded and isinstance(part, Linear) and part.weight.numel() >= _SMALLEST_MATRIX:
                setattr(layer, name, (Bf16Linear if rounded == torch.bfloat16 else Fp16Linear)(part.weight))
    return model.to(device, pick_dtype(device, precision))
