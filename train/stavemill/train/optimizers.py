"""AdamW, Muon and the learning-rate schedule."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stavemill.model.settings import Settings
from stavemill.model.transformer import Transformer

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    """Momentum with its singular values pushed to one (Jordan et al., 2024), for a model's inner matrices.

    torch's own Muon takes one matrix at a time, and launching its small kernels costs more than a small
    model's whole step. Here a group holds the matrices of one shape, which are worked on as one stack.
    """

    def __init__(self, matrices: list[Tensor], rate: float, weight_decay: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        groups = [{"params": group} for group in by_shape.values()]
        super().__init__(groups, {"lr": rate, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices = group["params"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            state["momentum"].lerp_(gradients, 1 - _MOMENTUM)
            updates = _orthogonalise(gradients.lerp_(state["momentum"], _MOMENTUM), self.dtype)
            # This scale gives updates the size of AdamW's, so that one learning rate serves both.
            scale = 0.2 * max(matrices[0].shape) ** 0.5
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(matrices, updates.unbind(), alpha=-group["lr"] * scale)


def _orthogonalise(stack: Tensor, dtype: torch.dtype) -> Tensor:
    is_tall = stack.shape[1] > stack.shape[2]
    x = (stack / (stack.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x.mT @ x if is_tall else x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, x, factor, beta=a) if is_tall else torch.baddbmm(x, factor, x, beta=a)
    return x.float()


def make_optimizers(
    model: Transformer, settings: Settings, dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    rate, betas = settings.learning_rate, (0.9, settings.adam_beta2)
    if settings.optimizer == "adamw":
        return [
            torch.optim.AdamW(model.parameters(), rate, betas, weight_decay=settings.weight_decay, fused=True)
        ]
    inner: list[Tensor] = [p for p in (*model.before.parameters(), *model.after.parameters()) if p.ndim == 2]
    others = [p for p in model.parameters() if not any(p is matrix for matrix in inner)]
    return [
        torch.optim.AdamW(others, rate, betas, weight_decay=0, fused=True),
        Muon(inner, rate, settings.weight_decay, dtype if dtype == torch.bfloat16 else torch.float32),
    ]


def learning_rate(settings: Settings, step: int) -> float:
    """For a step counted from 1: a linear rise, a plateau, a linear fall, then a floor."""
    rise = min(step / max(settings.warmup_steps, 1), 1)
    fall = np.interp(step, (settings.decay_start, settings.decay_end), (1, settings.final_rate))
    return settings.learning_rate * rise * float(fall)
