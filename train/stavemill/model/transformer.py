"""A decoder-only transformer over a flat stream of tokens.

There is no batch axis: windows lie end to end, and the `Attend` function decides which tokens see each other.
Weights are cast to the activations' type as they are used, which gives mixed precision without autocast.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stavemill.model import recall
from stavemill.tokenize.encoding import Kind
from stavemill.tokenize.state import CLOCK_STEPS_PER_BEAT, States

Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""(layer, query, key, value) -> attended values. Each tensor is [tokens, heads, head width]."""
Earlier = Callable[[int, Tensor], Tensor]
"""(layer, key) -> the key of the token before each. A cache gives its own; by default it is the row above."""
Turn = tuple[Tensor, ...]
"""Each [tokens, 1, head width]: the cosines of the rotary angles, and their sines with the first half negated."""

INIT_STD = 0.02
NOT_SCORED = -100
MAX_CONTEXT = 16_384

_CLOCK_BEATS = (0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 1024)
"""The periods of the rotary angles that follow musical time. "A bar ago" is a whole turn of several."""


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
    mlp_ratio: int
    state: bool
    clock: bool
    smear: bool
    recall: bool

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    @property
    def reads_state(self) -> bool:
        return self.state or self.clock or self.recall


def _random(*size: int, std: float = INIT_STD) -> nn.Parameter:
    return nn.Parameter(nn.init.normal_(torch.empty(size), std=std))


class Embedding(nn.Module):
    def __init__(self, rows: int, width: int, std: float = INIT_STD) -> None:
        super().__init__()
        self.weight = _random(rows, width, std=std)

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


class Dropout(nn.Dropout):
    def forward(self, x: Tensor, random: torch.Generator | None = None) -> Tensor:
        """Threads that train at once each bring their own `random`."""
        if not (self.training and self.p):
            return x
        if random is None:
            return super().forward(x)
        return x * torch.empty_like(x).bernoulli_(1 - self.p, generator=random).div_(1 - self.p)


class BeforeAttention(nn.Module):
    """A layer is cut in two at its attention, whose kernel depends on the windows and is not compiled."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads, self.qk_norm = shape.heads, shape.qk_norm
        self.norm = Norm(shape.width)
        self.qkv = Linear(shape.width, 3 * shape.width)
        self.smear = nn.Parameter(torch.full((shape.heads,), 0.5)) if shape.smear else None

    def forward(
        self, x: Tensor, turn: Turn | None, follows: Tensor, earlier: Callable[[Tensor], Tensor] | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).unbind(1)
        if self.smear is not None:
            # With some of the last token's key in its own, one layer can find what followed a note before.
            share = (follows * self.smear[:, None]).to(x.dtype)
            key = key.lerp(earlier(key) if earlier else key.roll(1, 0), share)
        if self.qk_norm:
            query, key = F.layer_norm(query, query.shape[-1:]), F.layer_norm(key, key.shape[-1:])
        if turn is not None:
            query, key = _rotate(query, turn), _rotate(key, turn)
        return query, key, value


def _rotate(x: Tensor, turn: Turn) -> Tensor:
    return torch.addcmul(x * turn[0], x.roll(x.shape[-1] // 2, -1), turn[1])


class AfterAttention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gated = shape.gated_mlp
        # A gated MLP has three matrices, so two thirds of the width keeps the size.
        hidden = (
            64 * round(shape.width * shape.mlp_ratio / 96) if self.gated else shape.mlp_ratio * shape.width
        )
        residual_std = INIT_STD / (2 * shape.layers) ** 0.5
        self.out = Linear(shape.width, shape.width, residual_std)
        self.norm = Norm(shape.width)
        self.up = Linear(shape.width, 2 * hidden if self.gated else hidden)
        self.down = Linear(hidden, shape.width, residual_std)
        self.dropout = Dropout(shape.dropout)

    def forward(self, x: Tensor, attended: Tensor, random: torch.Generator | None) -> Tensor:
        x = x + self.dropout(self.out(attended.flatten(1)), random)
        hidden = self.up(self.norm(x))
        if self.gated:
            gate, hidden = hidden.chunk(2, -1)
            hidden = F.silu(gate) * hidden
        else:
            hidden = F.gelu(hidden)
        return x + self.dropout(self.down(hidden), random)


class SharedLogits(Linear):
    """Outputs that each stand for several logits: those whose `owners` name them."""

    members: Tensor

    def __init__(self, width: int, owners: Tensor) -> None:
        super().__init__(width, int(owners.max()) + 1)
        members = owners == torch.arange(len(self.weight))[:, None]
        self.register_buffer("members", members.float(), persistent=False)

    def spread(self, outputs: Tensor) -> Tensor:
        return outputs @ self.members.to(outputs.dtype)


class Head(nn.Module):
    def __init__(self, shape: Shape, vocabulary_size: int, states: States | None) -> None:
        super().__init__()
        self.weight = _random(vocabulary_size, shape.width)
        self.norm, self.degrees = Norm(shape.width), None
        if states and shape.state:
            pitch = torch.arange(vocabulary_size) - states.encoding.first[Kind.PITCH]
            self.degrees = SharedLogits(
                shape.width, torch.where((pitch >= 0) & (pitch < 128), pitch % 12, -1)
            )
        self.trust = SharedLogits(shape.width, recall.age_classes()) if shape.recall else None

    def forward(
        self, x: Tensor, targets: Tensor | None, key: Tensor | None, recalled: Tensor | None
    ) -> Tensor:
        x = self.norm(x)
        logits = F.linear(x, self.weight.to(x.dtype))
        if self.degrees is not None and key is not None:
            # What it learns of a degree holds in all twelve keys.
            degree = (torch.arange(12, device=x.device) - key[:, None]) % 12
            logits = logits + self.degrees.spread(self.degrees(x).gather(1, degree))
        logits = logits.float()
        if self.trust is not None and recalled is not None:
            trust = self.trust.spread(self.trust(x) + 1) * recalled.sign().to(x.dtype)
            logits = logits.scatter_add_(1, recalled.long(), trust.float())
        if targets is None:
            return logits
        return F.cross_entropy(logits, targets, ignore_index=NOT_SCORED, reduction="none")


class Rotary(nn.Module):
    """Angles that turn with a token's index and, given a clock, half of them with musical time instead."""

    periods: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        n_timed = shape.head_width // 4 if shape.clock else 0
        self.n_counted = shape.head_width // 2 - n_timed
        beats = [_CLOCK_BEATS[(2 * pair + 1) * len(_CLOCK_BEATS) // (2 * n_timed)] for pair in range(n_timed)]
        self.register_buffer("periods", (torch.tensor(beats) * CLOCK_STEPS_PER_BEAT).long(), persistent=False)

    def forward(self, positions: Tensor, state: Tensor) -> Tensor:
        pairs = torch.arange(self.n_counted, device=positions.device)
        angle = positions[:, None] * 10_000.0 ** (-pairs / self.n_counted)
        if len(self.periods):
            angle = torch.cat((angle, state[0, :, None] * (2 * math.pi / self.periods)), 1)
        cos, sin = angle.cos(), angle.sin()
        return torch.cat((cos, cos, -sin, sin), 1).unflatten(1, (2, -1))


class Transformer(nn.Module):
    def __init__(self, shape: Shape, vocabulary_size: int, states: States | None = None) -> None:
        """A shape that `reads_state` needs `states`."""
        super().__init__()
        self.shape, self.vocabulary_size, self.states = shape, vocabulary_size, states
        self.is_compiled = False
        self.embedding = Embedding(vocabulary_size, shape.width)
        # A dozen fields are summed, and must not drown the token.
        self.fields = (
            Embedding(states.n_rows, shape.width, 0.4 * INIT_STD) if states and shape.state else None
        )
        self.latest = None
        if states and shape.recall:
            self.recall = recall.Recall(states)
            self.latest = Embedding(self.recall.n_rows, shape.width, 0.4 * INIT_STD)
        self.positions = None if shape.rotary else Embedding(shape.context, shape.width)
        self.rotary, self.dropout = Rotary(shape), Dropout(shape.dropout)
        self.before = nn.ModuleList(BeforeAttention(shape) for _ in range(shape.layers))
        self.after = nn.ModuleList(AfterAttention(shape) for _ in range(shape.layers))
        self.head = Head(shape, vocabulary_size, states)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        attend: Attend,
        dtype: torch.dtype,
        targets: Tensor | None = None,
        state: Tensor | None = None,
        earlier: Earlier | None = None,
        random: torch.Generator | None = None,
        recalled: Tensor | None = None,
    ) -> Tensor:
        """Logits [tokens, vocabulary] or, given targets, each token's loss. `state` is what a `Tracker` reads.

        A cache says what each token has `recalled`, which is otherwise found in the windows.
        """
        x, turn, key, follows = self.embedding(tokens), None, None, positions > 0
        if self.fields is not None and self.states and state is not None:
            x = x + F.embedding_bag(state[1:].T, self.fields.weight, mode="sum")
            key = state[self.states.row_of("key")] - self.states.first_key
        if self.latest is not None and state is not None:
            recalled = self.recall(tokens, follows, state) if recalled is None else recalled
            x = x + F.embedding_bag(self.recall.latest_rows(recalled), self.latest.weight, mode="sum")
        if self.positions is None:
            turn = self.rotary(positions, state).to(dtype).split(1, 1)
        else:
            x = x + self.positions(positions)
        x = self.dropout(x.to(dtype), random)
        for layer, (before, after) in enumerate(zip(self.before, self.after, strict=True)):
            x = after(
                x,
                attend(layer, *before(x, turn, follows[:, None, None], earlier and partial(earlier, layer))),
                random,
            )
        return self.head(x, targets, key, recalled)

    def compile_layers(self) -> None:
        """Compile each kind of half-layer once, for any number of tokens: seconds, where the whole takes minutes."""
        for module in (*self.before, *self.after, self.head):
            module.compile(dynamic=True)
        self.is_compiled = True

    def inherit(self, weights: dict[str, Tensor]) -> None:
        """Take a base model's weights. Rows for tokens or positions that it lacks keep their random values."""
        for name, own in self.state_dict().items():
            rows = weights[name][: len(own)]
            own[: len(rows)] = rows
