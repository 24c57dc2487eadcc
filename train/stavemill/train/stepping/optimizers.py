"""The optimisers, the learning-rate schedule and fp16 loss scaling."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer

from stavemill.model.settings import Settings
from stavemill.model.transformer import Transformer

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(Optimizer):
    """Orthogonalised momentum (Jordan et al., 2024), for a model's inner matrices.

    torch's own Muon takes one matrix at a time, and launching its small kernels costs more than a small model's whole
    step. Here the matrices of one shape are a parameter group, and `step_group` updates them as one stack.
    """

    def __init__(
        self, matrices: list[Tensor], momentum: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": 0.0})
        self.momentum, self.weight_decay, self.dtype = momentum, weight_decay, dtype

    @torch.no_grad()
    def step_group(self, group: dict[str, Any]) -> None:
        matrices, rate = group["params"], group["lr"]
        gradients = torch.stack([matrix.grad for matrix in matrices])  # [matrices, outputs, inputs]
        state = self.state[matrices[0]]
        if not state:
            state["momentum"] = torch.zeros_like(gradients)
        mean = state["momentum"].lerp_(gradients, 1 - self.momentum)
        updates = _orthogonalise(gradients.lerp_(mean, self.momentum), self.dtype)
        # This scale gives updates the size of AdamW's, so that one learning rate serves both.
        scale = 0.2 * max(matrices[0].shape) ** 0.5
        torch._foreach_mul_(matrices, 1 - rate * self.weight_decay)
        torch._foreach_add_(matrices, updates.unbind(), alpha=-rate * scale)


def _orthogonalise(stack: Tensor, dtype: torch.dtype) -> Tensor:
    is_tall = stack.shape[1] > stack.shape[2]
    x = (stack / (stack.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x.mT @ x if is_tall else x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, x, factor, beta=a) if is_tall else torch.baddbmm(x, factor, x, beta=a)
    return x.float()


def make_optimizers(model: Transformer, settings: Settings, dtype: torch.dtype) -> list[Optimizer]:
    adamw = partial(AdamW, betas=(0.9, settings.adam_beta2), fused=True)
    if settings.optimizer == "adamw":
        return [adamw(model.parameters(), weight_decay=settings.weight_decay)]
    inner: list[Tensor] = [p for p in (*model.before.parameters(), *model.after.parameters()) if p.ndim == 2]
    others = [p for p in model.parameters() if not any(p is matrix for matrix in inner)]
    muon_dtype = dtype if dtype == torch.bfloat16 else torch.float32
    return [
        adamw(others, weight_decay=0),
        Muon(inner, settings.muon_momentum, settings.weight_decay, muon_dtype),
    ]


def update_jobs(optimizers: list[Optimizer], rate: float) -> Iterator[Callable[[], object]]:
    """One step of every optimiser at this learning rate, as jobs that can run concurrently."""
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = rate
        if isinstance(optimizer, Muon):
            yield from (partial(optimizer.step_group, group) for group in optimizer.param_groups)
        else:
            yield optimizer.step


def learning_rate(settings: Settings, step: int) -> float:
    """For a step counted from 1: linear warm-up, a plateau, linear decay, then a floor."""
    rise = min((step - settings.warmup_start) / max(settings.warmup_steps, 1), 1)
    fall = np.interp(step, (settings.decay_start, settings.decay_end), (1, settings.final_rate))
    return settings.learning_rate * rise * float(fall)


class LossScale:
    """Dynamic loss scaling for fp16. Unlike torch's GradScaler, an overflow skips all optimisers together."""

    _STEPS_TO_GROW = 2000

    def __init__(self, scale: float = 2.0**16) -> None:
        self.scale, self.good_steps = scale, 0

    def accepts(self, gradient_norm: float) -> bool:
        """Whether to take this step. Also adjusts the scale for the next."""
        if not np.isfinite(gradient_norm):
            self.scale, self.good_steps = self.scale / 2, 0
            return False
        self.good_steps += 1
        if self.good_steps == self._STEPS_TO_GROW:
            self.scale, self.good_steps = self.scale * 2, 0
        return True
