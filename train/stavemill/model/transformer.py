"""A decoder-only transformer over a flat stream of tokens.

There is no batch axis: windows lie end to end, and the `Attend` function decides which tokens see each other.
Weights are cast to the activations' type as they are used, which gives mixed precision without autocast.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stavemill.inputs.fields import CLOCK_STEPS_PER_BEAT, MAX_BAND
from stavemill.inputs.packing import NOT_SCORED, Inputs
from stavemill.inputs.reader import Reader
from stavemill.inputs.spec import InputSpec
from stavemill.tokenize.encoding import Kind

Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""(layer, query, key, value) -> attended values. Each tensor is [tokens, heads, head width]."""
PreviousKeys = Callable[[int, Tensor], Tensor]
"""(layer, keys) -> the key of the token before each. A KV cache supplies it; by default it is the row above."""
Rotation = tuple[Tensor, ...]
"""Each [tokens, 1, head width]: the cosines of the rotary angles, and their sines with the first half negated."""

INIT_STD = 0.02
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
    mlp_ratio: int
    state: bool
    clock: bool
    smear: bool
    recall: bool
    lanes: bool
    order: str

    @property
    def head_width(self) -> int:
        return self.width // self.heads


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
        """Data-parallel threads each pass their own `random` generator, so that training is repeatable."""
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
        self,
        x: Tensor,
        rotation: Rotation | None,
        has_previous: Tensor,
        previous_keys: Callable[[Tensor], Tensor] | None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """[tokens, width] -> the queries, keys and values. `has_previous` is [tokens, 1, 1]."""
        query, key, value = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).unbind(1)
        if self.smear is not None:
            # Smeared keys: mixing in the previous token's key lets a single layer form an induction head.
            share = (has_previous * self.smear[:, None]).to(x.dtype)
            key = key.lerp(previous_keys(key) if previous_keys else key.roll(1, 0), share)
        if self.qk_norm:
            query, key = F.layer_norm(query, query.shape[-1:]), F.layer_norm(key, key.shape[-1:])
        if rotation is not None:
            query, key = _rotate(query, rotation), _rotate(key, rotation)
        return query, key, value


def _rotate(x: Tensor, rotation: Rotation) -> Tensor:
    cos, sin = rotation
    return torch.addcmul(x * cos, x.roll(x.shape[-1] // 2, -1), sin)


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
        """`x` is [tokens, width], and `attended` is [tokens, heads, head width]."""
        x = x + self.dropout(self.out(attended.flatten(1)), random)
        hidden = self.up(self.norm(x))
        if self.gated:
            gate, hidden = hidden.chunk(2, -1)
            hidden = F.silu(gate) * hidden
        else:
            hidden = F.gelu(hidden)
        return x + self.dropout(self.down(hidden), random)


class SharedLogits(Linear):
    """A few outputs, each of which is added to several logits. `owners` gives each logit's output, or -1."""

    members: Tensor

    def __init__(self, width: int, owners: Tensor) -> None:
        super().__init__(width, int(owners.max()) + 1)
        members = owners == torch.arange(len(self.weight))[:, None]
        self.register_buffer("members", members.float(), persistent=False)

    def spread(self, outputs: Tensor) -> Tensor:
        """[tokens, outputs] -> [tokens, logits]"""
        return outputs @ self.members.to(outputs.dtype)


def _trust_classes(spec: InputSpec) -> Tensor:
    """[recalled tokens]: which of the pointer head's weights each takes.

    There is one for each of recall's lists and each doubling of age, one for the planned token, and one for the band.
    """
    lists = [key.reach for key in spec.recall]
    places = [
        (index, (age - 1).bit_length()) for index, reach in enumerate(lists) for age in range(reach, 0, -1)
    ]
    if spec.lanes:
        places += [(len(lists), 0), *[(len(lists), 1)] * MAX_BAND]
    classes = sorted(set(places))
    return torch.tensor([classes.index(each) for each in places])


class Head(nn.Module):
    def __init__(self, shape: Shape, reader: Reader) -> None:
        super().__init__()
        spec, vocabulary_size = reader.layout.spec, len(reader.layout.vocabulary.tokens)
        self.weight = _random(vocabulary_size, shape.width)
        self.norm, self.degrees = Norm(shape.width), None
        if "key" in spec.fields:
            pitch = torch.arange(vocabulary_size) - reader.layout.encoding.first[Kind.PITCH]
            self.degrees = SharedLogits(
                shape.width, torch.where((pitch >= 0) & (pitch < 128), pitch % 12, -1)
            )
        self.trust = SharedLogits(shape.width, _trust_classes(spec)) if spec.recall or spec.lanes else None
        self.intervals = Linear(shape.width, 12) if spec.lanes else None

    def forward(
        self, x: Tensor, targets: Tensor | None, key: Tensor, root: Tensor, recalled: Tensor
    ) -> Tensor:
        """`x` is [tokens, width], `key` and `root` are [tokens], and `recalled` is [tokens, recalled tokens]."""
        x = self.norm(x)
        logits = (F.linear if x.is_cpu else padded_linear)(x, self.weight.to(x.dtype))
        if self.degrees is not None:
            # One output for each degree of the key, so that what is learnt in one key holds in all twelve.
            pitch_classes = torch.arange(12, device=x.device)
            by_pitch_class = self.degrees(x).gather(1, (pitch_classes - key[:, None]) % 12)
            if self.intervals is not None:  # Likewise for each interval above the planned chord's root.
                by_interval = self.intervals(x) * (root[:, None] >= 0)
                by_pitch_class = by_pitch_class + by_interval.gather(1, (pitch_classes - root[:, None]) % 12)
            logits = logits + self.degrees.spread(by_pitch_class)
        logits = logits.float()
        if self.trust is not None:
            # A pointer head: each recalled token's logit gains a weight that the model predicts.
            trust = self.trust.spread(self.trust(x) + 1) * recalled.sign().to(x.dtype)
            logits = logits.scatter_add_(1, recalled.long(), trust.float())
        if targets is None:
            return logits
        return F.cross_entropy(logits, targets, ignore_index=NOT_SCORED, reduction="none")


def padded_linear(x: Tensor, weight: Tensor) -> Tensor:
    """Tensor cores want a multiple of 64 outputs. Padding here keeps the stored weights the same on every device."""
    return F.linear(x, F.pad(weight, (0, 0, 0, -len(weight) % 64)))[:, : len(weight)]


class Rotary(nn.Module):
    """Rotary angles. They follow a token's index but, given a clock, half of them follow musical time instead."""

    periods: Tensor

    def __init__(self, head_width: int, clock_beats: Sequence[float]) -> None:
        super().__init__()
        n_timed = head_width // 4 if clock_beats else 0
        self.n_counted = head_width // 2 - n_timed
        # A narrow head takes an even spread of the periods. "A bar ago" is a whole turn of several of them.
        beats = [clock_beats[(2 * pair + 1) * len(clock_beats) // (2 * n_timed)] for pair in range(n_timed)]
        self.register_buffer("periods", (torch.tensor(beats) * CLOCK_STEPS_PER_BEAT).long(), persistent=False)

    def forward(self, positions: Tensor, clock: Tensor) -> Tensor:
        """Both are [tokens]. It gives [tokens, 2, head width]: the two halves of a `Rotation`."""
        pairs = torch.arange(self.n_counted, device=positions.device)
        angle = positions[:, None] * 10_000.0 ** (-pairs / self.n_counted)
        if len(self.periods):
            angle = torch.cat((angle, clock[:, None] * (2 * math.pi / self.periods)), 1)
        cos, sin = angle.cos(), angle.sin()
        return torch.cat((cos, cos, -sin, sin), 1).unflatten(1, (2, -1))


class LatestRecalled(Embedding):
    """The sum of an embedding of the newest token in each of recall's lists."""

    places: Tensor
    first_rows: Tensor

    def __init__(self, reader: Reader, width: int, std: float) -> None:
        n_lists, n_music = len(reader.layout.spec.recall), reader.tables.n_music
        super().__init__(n_lists * n_music, width, std)
        self.register_buffer("places", torch.tensor(reader.tables.list_bounds[1:] - 1), persistent=False)
        self.register_buffer("first_rows", n_music * torch.arange(n_lists), persistent=False)

    def forward(self, recalled: Tensor) -> Tensor:
        return F.embedding_bag(
            recalled.index_select(1, self.places) + self.first_rows, self.weight, mode="sum"
        )


class Transformer(nn.Module):
    def __init__(self, shape: Shape, reader: Reader) -> None:
        super().__init__()
        spec = reader.layout.spec
        self.shape, self.reader, self.vocabulary_size = shape, reader, len(reader.layout.vocabulary.tokens)
        self.is_compiled = False
        self.embedding = Embedding(self.vocabulary_size, shape.width)
        # Many fields are summed, so each starts small, or together they would drown the token.
        self.fields = Embedding(reader.tables.n_rows, shape.width, 0.4 * INIT_STD) if spec.fields else None
        self.latest = LatestRecalled(reader, shape.width, 0.4 * INIT_STD) if spec.recall else None
        self.positions = None if shape.rotary else Embedding(shape.context, shape.width)
        self.rotary, self.dropout = Rotary(shape.head_width, spec.clock_beats), Dropout(shape.dropout)
        self.before = nn.ModuleList(BeforeAttention(shape) for _ in range(shape.layers))
        self.after = nn.ModuleList(AfterAttention(shape) for _ in range(shape.layers))
        self.head = Head(shape, reader)

    def forward(
        self,
        inputs: Inputs,
        attend: Attend,
        dtype: torch.dtype,
        targets: Tensor | None = None,
        previous_keys: PreviousKeys | None = None,
        random: torch.Generator | None = None,
    ) -> Tensor:
        """Logits [tokens, vocabulary] or, given targets [tokens], each token's loss in nats."""
        x = self.last_layer(inputs, attend, dtype, previous_keys, random)
        return self.head(x, targets, inputs.key, inputs.root, inputs.recalled)

    def last_layer(
        self,
        inputs: Inputs,
        attend: Attend,
        dtype: torch.dtype,
        previous_keys: PreviousKeys | None = None,
        random: torch.Generator | None = None,
    ) -> Tensor:
        """[tokens, width]: its output, before the head's norm."""
        x, rotation, positions = self.embedding(inputs.tokens), None, inputs.positions
        if self.fields is not None:
            # Row 0 stands for no value. With lanes most fields often have none, so it is left out of the sum.
            skipped = 0 if self.shape.lanes else None
            x = x + F.embedding_bag(inputs.fields, self.fields.weight, mode="sum", padding_idx=skipped)
        if self.latest is not None:
            x = x + self.latest(inputs.recalled)
        if self.positions is None:
            rotation = self.rotary(positions, inputs.clock).to(dtype).split(1, 1)
        else:
            x = x + self.positions(positions)
        x, has_previous = self.dropout(x.to(dtype), random), positions[:, None, None] > 0
        for layer, (before, after) in enumerate(zip(self.before, self.after, strict=True)):
            query, key, value = before(
                x, rotation, has_previous, previous_keys and partial(previous_keys, layer)
            )
            x = after(x, attend(layer, query, key, value), random)
        return x

    def compile_layers(self) -> None:
        """Compile each kind of half-layer once, for any number of tokens: seconds, where the whole takes minutes."""
        for module in (*self.before, *self.after, self.head):
            module.compile(dynamic=True)
        self.is_compiled = True
