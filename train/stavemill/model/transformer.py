"""A decoder-only transformer over a flat stream of tokens.

There is no batch axis: windows lie end to end, and the `Attend` function decides which tokens see each other.
Weights are cast to the activations' type as they are used, which gives mixed precision without autocast.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""(layer, query, key, value) -> attended values. Each tensor is [tokens, heads, head width]."""

INIT_STD = 0.02
NOT_SCORED = -100
MAX_CONTEXT = 16_384


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    context: int
    dropout: float
    rotary: bool
    qk_norm: bool
    gated_mlp: bool


def _random(*size: int, std: float = INIT_STD) -> nn.Parameter:
    return nn.Parameter(nn.init.normal_(torch.empty(size), std=std))


class Embedding(nn.Module):
    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.weight = _random(rows, width)

    def forward(self, indices: Tensor) -> Tensor:
        return F.embedding(indices, self.weight)


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, std: float = INIT_STD) -> None:
        super().__init__()
        self.weight = _random(outputs, inputs, std=std)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight.to(x.dtype))


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.weight.shape, self.weight.to(x.dtype))


class BeforeAttention(nn.Module):
    """A layer is cut in two at its attention, whose kernel depends on the windows and is not compiled."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads, self.qk_norm = shape.heads, shape.qk_norm
        self.norm = Norm(shape.width)
        self.qkv = Linear(shape.width, 3 * shape.width)

    def forward(self, x: Tensor, turn: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).unbind(1)
        if self.qk_norm:
            query, key = F.layer_norm(query, query.shape[-1:]), F.layer_norm(key, key.shape[-1:])
        if turn is not None:
            query, key = _rotate(query, turn), _rotate(key, turn)
        return query, key, value


def _rotate(x: Tensor, turn: Tensor) -> Tensor:
    """`turn` is [tokens, 2, head width]: cosines, and sines with the first half negated."""
    return x * turn[:, :1] + x.roll(x.shape[-1] // 2, -1) * turn[:, 1:]


class AfterAttention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gated = shape.gated_mlp
        # A gated MLP has three matrices, so two thirds of the width keeps the size.
        hidden = 64 * round(shape.width / 24) if self.gated else 4 * shape.width
        residual_std = INIT_STD / (2 * shape.layers) ** 0.5
        self.out = Linear(shape.width, shape.width, residual_std)
        self.norm = Norm(shape.width)
        self.up = Linear(shape.width, 2 * hidden if self.gated else hidden)
        self.down = Linear(hidden, shape.width, residual_std)
        self.dropout = nn.Dropout(shape.dropout)

    def forward(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.dropout(self.out(attended.flatten(1)))
        hidden = self.up(self.norm(x))
        if self.gated:
            gate, hidden = hidden.chunk(2, -1)
            hidden = F.silu(gate) * hidden
        else:
            hidden = F.gelu(hidden)
        return x + self.dropout(self.down(hidden))


class Head(nn.Module):
    def __init__(self, width: int, vocabulary_size: int) -> None:
        super().__init__()
        self.norm = Norm(width)
        self.weight = _random(vocabulary_size, width)

    def forward(self, x: Tensor, targets: Tensor | None) -> Tensor:
        logits = F.linear(self.norm(x), self.weight.to(x.dtype)).float()
        if targets is None:
            return logits
        return F.cross_entropy(logits, targets, ignore_index=NOT_SCORED, reduction="none")


class Transformer(nn.Module):
    def __init__(self, shape: Shape, vocabulary_size: int) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = Embedding(vocabulary_size, shape.width)
        self.positions = None if shape.rotary else Embedding(shape.context, shape.width)
        self.dropout = nn.Dropout(shape.dropout)
        self.before = nn.ModuleList(BeforeAttention(shape) for _ in range(shape.layers))
        self.after = nn.ModuleList(AfterAttention(shape) for _ in range(shape.layers))
        self.head = Head(shape.width, vocabulary_size)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        attend: Attend,
        dtype: torch.dtype,
        targets: Tensor | None = None,
    ) -> Tensor:
        """Logits [tokens, vocabulary] or, given targets, each token's loss."""
        x, turn = self.embedding(tokens), None
        if self.positions is None:
            turn = self._turn(positions).to(dtype)
        else:
            x = x + self.positions(positions)
        x = self.dropout(x.to(dtype))
        for layer, (before, after) in enumerate(zip(self.before, self.after, strict=True)):
            x = after(x, attend(layer, *before(x, turn)))
        return self.head(x, targets)

    def _turn(self, positions: Tensor) -> Tensor:
        pairs = self.shape.width // self.shape.heads // 2
        angle = positions[:, None] * 10_000.0 ** (-torch.arange(pairs, device=positions.device) / pairs)
        cos, sin = angle.cos(), angle.sin()
        return torch.cat((cos, cos, -sin, sin), 1).unflatten(1, (2, -1))

    def inherit(self, weights: dict[str, Tensor]) -> None:
        """Take a base model's weights. Rows for tokens or positions that it lacks keep their random values."""
        for name, own in self.state_dict().items():
            rows = weights[name][: len(own)]
            own[: len(rows)] = rows
