"""A decoder-only transformer over a flat stream of tokens.

There is no batch axis: windows lie end to end, and the `Attend` function decides which tokens see each other.
Weights are cast to the activations' type as they are used, which gives mixed precision without autocast.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stavemill.tokenize.windows import WINDOW_TOKENS

Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""(layer, query, key, value) -> attended values. Each tensor is [tokens, heads, head width]."""

INIT_STD = 0.02
NOT_SCORED = -100


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    dropout: float
    rotary: bool
    qk_norm: bool
    gated_mlp: bool


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, std: float = INIT_STD) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.normal_(torch.empty(outputs, inputs), std=std))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.to(x.dtype)
        is_cpu_fp32 = x.is_cpu and x.dtype == torch.float32
        if is_cpu_fp32 and len(x) <= 64 and weight.numel() >= 2**18 and len(weight) % 8 == 0:
            # A CPU shares a product of few rows, as in sampling, between its cores only if it is a batch.
            return torch.bmm(x.expand(8, -1, -1), weight.unflatten(0, (8, -1)).mT).transpose(0, 1).flatten(1)
        return F.linear(x, weight)


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.weight.shape, self.weight.to(x.dtype))


class Dropout(nn.Module):
    """Dropout whose mask is a hash of one random number for each row and one for each column.

    Drawing a number for every element would take a GPU as long as the norm that this is fused with.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        # Whole numbers, which torch.compile treats as constants.
        self.threshold, self.kept_per_million = int((rate - 0.5) * 2**32), round((1 - rate) * 1e6)

    def forward(self, x: Tensor, noise: Tensor | None) -> Tensor:
        if noise is None:
            return x
        mixed = (noise[: x.shape[0], None] ^ noise[-x.shape[1] :]) * 0x2C1B3C6D
        mixed = (mixed ^ (mixed >> 15)) * 0x297A2D39
        return x * (mixed >= self.threshold) * (1e6 / self.kept_per_million)


class BeforeAttention(nn.Module):
    """The first half of a layer. It also adds the last layer's update, so that the sum fuses with the norm."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads, self.qk_norm = shape.heads, shape.qk_norm
        self.norm = Norm(shape.width)
        self.qkv = Linear(shape.width, 3 * shape.width)
        self.dropout = Dropout(shape.dropout)

    def forward(
        self, x: Tensor, update: Tensor, turn: Tensor | None, noise: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        x = x + self.dropout(update, noise)
        query, key, value = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).unbind(1)
        if self.qk_norm:
            query, key = F.layer_norm(query, query.shape[-1:]), F.layer_norm(key, key.shape[-1:])
        if turn is not None:
            query, key = _rotate(query, turn), _rotate(key, turn)
        return x, query, key, value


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
        self.up = Linear(shape.width, hidden * (1 + self.gated))
        self.down = Linear(hidden, shape.width, residual_std)
        self.dropout = Dropout(shape.dropout)

    def forward(self, x: Tensor, attended: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        x = x + self.dropout(self.out(attended.flatten(1)), noise)
        hidden = self.up(self.norm(x))
        if self.gated:
            gate, hidden = hidden.chunk(2, -1)
            return x, self.down(F.silu(gate) * hidden)
        return x, self.down(F.gelu(hidden))


class Head(nn.Module):
    def __init__(self, shape: Shape, vocabulary_size: int) -> None:
        super().__init__()
        self.norm = Norm(shape.width)
        self.weight = nn.Parameter(nn.init.normal_(torch.empty(vocabulary_size, shape.width), std=INIT_STD))
        self.dropout = Dropout(shape.dropout)

    def forward(self, x: Tensor, update: Tensor, targets: Tensor | None, noise: Tensor | None) -> Tensor:
        size = self.weight.shape[0]
        # Tensor cores are several times slower on a matrix whose side is not a round number.
        weight = F.pad(self.weight.to(x.dtype), (0, 0, 0, -size % 64 if x.is_cuda else 0))
        logits = F.linear(self.norm(x + self.dropout(update, noise)), weight)[:, :size].float()
        if targets is None:
            return logits
        return F.cross_entropy(logits, targets, ignore_index=NOT_SCORED, reduction="none")


class Transformer(nn.Module):
    turns: Tensor

    def __init__(self, shape: Shape, vocabulary_size: int) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(vocabulary_size, shape.width)
        nn.init.normal_(self.embedding.weight, std=INIT_STD)
        if shape.rotary:
            half = shape.width // shape.heads // 2
            angle = torch.outer(torch.arange(WINDOW_TOKENS), 10_000.0 ** (-torch.arange(half) / half))
            turns = torch.cat((angle.cos(), angle.cos(), -angle.sin(), angle.sin()), 1)
            self.register_buffer("turns", turns.unflatten(1, (2, -1)), persistent=False)
        else:
            self.positions = nn.Embedding(WINDOW_TOKENS, shape.width)
            nn.init.normal_(self.positions.weight, std=INIT_STD)
        self.before = nn.ModuleList(BeforeAttention(shape) for _ in range(shape.layers))
        self.after = nn.ModuleList(AfterAttention(shape) for _ in range(shape.layers))
        self.head = Head(shape, vocabulary_size)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        attend: Attend,
        dtype: torch.dtype,
        targets: Tensor | None = None,
    ) -> Tensor:
        """Logits [tokens, vocabulary] or, given targets, each token's loss."""
        if self.shape.rotary:
            update, turn = self.embedding(tokens).to(dtype), self.turns[positions].to(dtype)
        else:
            update, turn = (self.embedding(tokens) + self.positions(positions)).to(dtype), None
        x = update * 0  # Needs a gradient like every later x, so the first layer shares their compiled code.
        for layer, (before, after) in enumerate(zip(self.before, self.after, strict=True)):
            x, query, key, value = before(x, update, turn, self._noise(x))
            x, update = after(x, attend(layer, query, key, value), self._noise(x))
        return self.head(x, update, targets, self._noise(x))

    def _noise(self, x: Tensor) -> Tensor | None:
        if not (self.training and self.shape.dropout):
            return None
        return torch.randint(-(2**31), 2**31, (sum(x.shape),), dtype=torch.int32, device=x.device)

    def compile_layers(self) -> None:
        """Compile each kind of half-layer once, for any number of tokens: seconds, where the whole takes minutes."""
        for module in (*self.before, *self.after, self.head):
            module.compile(dynamic=True)

    def inherit(self, weights: dict[str, Tensor]) -> None:
        """Take a base model's weights. Rows for tokens that it lacks keep their random values."""
        own = self.state_dict()
        for name in ("embedding.weight", "head.weight"):
            weights = {**weights, name: torch.cat((weights[name], own[name][len(weights[name]) :]))}
        self.load_state_dict(weights)
