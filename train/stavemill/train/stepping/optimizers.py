"""AdamW, Muon and the learning-rate schedule.

They do without `torch.optim.Optimizer`, which imports the compiler: that is a tenth of a short run.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from stavemill.model.settings import Settings
from stavemill.model.transformer import Transformer

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Optimizer(Protocol):
    @property
    def state(self) -> Mapping[str, Tensor]:
        """What a checkpoint holds, named by a weight's number and a kind. Restoring copies into it."""

    def updates(self, rate: float) -> list[Callable[[], None]]:
        """One step, as jobs that can run at once."""


class AdamW:
    def __init__(self, weights: list[Tensor], beta2: float, weight_decay: float) -> None:
        self.weights, self.beta2, self.weight_decay = weights, beta2, weight_decay
        self.means, self.squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
        self.steps = [weight.new_zeros(()) for weight in weights]

    @property
    def state(self) -> dict[str, Tensor]:
        kinds = {"exp_avg": self.means, "exp_avg_sq": self.squares, "step": self.steps}
        return {f"{index}.{kind}": each for kind, held in kinds.items() for index, each in enumerate(held)}

    def updates(self, rate: float) -> list[Callable[[], None]]:
        return [partial(self._update, rate)]

    @torch.no_grad()
    def _update(self, rate: float) -> None:
        adamw(
            self.weights, _gradients(self.weights), self.means, self.squares, [], self.steps, fused=True,
            amsgrad=False, beta1=0.9, beta2=self.beta2, lr=rate, weight_decay=self.weight_decay, eps=1e-8,
            maximize=False,
        )  # fmt: skip


class Muon:
    """Momentum with its singular values pushed to one (Jordan et al., 2024), for a model's inner matrices.

    torch's own Muon takes one matrix at a time, and launching its small kernels costs more than a small
    model's whole step. Here the matrices of one shape are worked on as one stack.
    """

    def __init__(
        self, matrices: list[Tensor], momentum: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        self.momentum, self.weight_decay, self.dtype = momentum, weight_decay, dtype
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        self.groups = list(by_shape.values())
        firsts = np.cumsum([0, *map(len, self.groups)])
        self.state = {
            f"{first}.momentum": group[0].new_zeros(len(group), *group[0].shape)
            for first, group in zip(firsts, self.groups, strict=False)
        }

    def updates(self, rate: float) -> list[Callable[[], None]]:
        return [
            partial(self._update, *each, rate) for each in zip(self.groups, self.state.values(), strict=True)
        ]

    @torch.no_grad()
    def _update(self, matrices: list[Tensor], mean: Tensor, rate: float) -> None:
        gradients = torch.stack(_gradients(matrices))
        mean.lerp_(gradients, 1 - self.momentum)
        updates = _orthogonalise(gradients.lerp_(mean, self.momentum), self.dtype)
        # This scale gives updates the size of AdamW's, so that one learning rate serves both.
        scale = 0.2 * max(matrices[0].shape) ** 0.5
        torch._foreach_mul_(matrices, 1 - rate * self.weight_decay)
        torch._foreach_add_(matrices, updates.unbind(), alpha=-rate * scale)


def _gradients(weights: list[Tensor]) -> list[Tensor]:
    return [weight.grad for weight in weights if weight.grad is not None]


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
    if settings.optimizer == "adamw":
        return [AdamW(list(model.parameters()), settings.adam_beta2, settings.weight_decay)]
    inner: list[Tensor] = [p for p in (*model.before.parameters(), *model.after.parameters()) if p.ndim == 2]
    others: list[Tensor] = [p for p in model.parameters() if not any(p is matrix for matrix in inner)]
    products = dtype if dtype == torch.bfloat16 else torch.float32
    return [
        AdamW(others, settings.adam_beta2, weight_decay=0),
        Muon(inner, settings.muon_momentum, settings.weight_decay, products),
    ]


def learning_rate(settings: Settings, step: int) -> float:
    """For a step counted from 1: a linear rise, a plateau, a linear fall, then a floor."""
    rise = min((step - settings.warmup_start) / max(settings.warmup_steps, 1), 1)
    fall = np.interp(step, (settings.decay_start, settings.decay_end), (1, settings.final_rate))
    return settings.learning_rate * rise * float(fall)


class LossScale:
    """fp16 gradients vanish unless the loss is scaled up, and overflow if it is scaled too far."""

    _STEPS_TO_GROW = 2000

    def __init__(self, scale: float = 2.0**16) -> None:
        self.scale, self.good_steps = scale, 0

    def accepts(self, gradient_norm: float) -> bool:
        """Whether to take the step, for every optimiser alike. It also sets the next step's scale."""
        if not np.isfinite(gradient_norm):
            self.scale, self.good_steps = self.scale / 2, 0
            return False
        self.good_steps += 1
        if self.good_steps == self._STEPS_TO_GROW:
            self.scale, self.good_steps = self.scale * 2, 0
        return True
