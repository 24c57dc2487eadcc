"""Extending a batch of contexts a token at a time, within one window. On CUDA each step is a replayed graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stavemill.generate.cache import Cache
from stavemill.generate.grammar import ORIGIN, Grammar
from stavemill.model.transformer import Transformer
from stavemill.tokenize import Encoding
from stavemill.tokenize.encoding import END_OF_SONG
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.windows import WINDOW_BEATS

_SPAN_MULTIPLE = 128
"""A graph reads a fixed span of the cache, so there is one for each multiple of this."""
_STEPS_BETWEEN_CHECKS = 16


@dataclass(frozen=True)
class Sampling:
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    guidance: float = 1.0


@dataclass(frozen=True, eq=False)
class Row:
    prefix: list[int]
    context: Ints
    """The music so far, from time 0."""
    allowed: NDArray[np.bool_]
    """The tokens of the encoding that this row may use."""
    until_step: int
    """The row stops on opening a bar or beat at this time or later."""
    draws: NDArray[np.float64]
    """A uniform number for each token. Drawn ahead, they do not depend on the device or the batch."""


def choose(logits: Tensor, draws: Tensor, sampling: Sampling) -> Tensor:
    """One token for each row, never one whose logit is minus infinity."""
    if sampling.temperature < 1e-4:
        return logits.argmax(dim=1)
    if 0 < sampling.top_k < logits.shape[1]:
        logits = logits.masked_fill(logits < logits.topk(sampling.top_k).values[:, -1:], -torch.inf)
    chances = (logits / sampling.temperature).softmax(dim=1)
    if sampling.top_p < 1:
        ranked = chances.sort(dim=1, descending=True).values
        last = (ranked.cumsum(dim=1)[:, :-1] < sampling.top_p).sum(dim=1, keepdim=True)
        chances = chances * (chances >= ranked.gather(1, last))
    # A parallel sum can rise by a rounding error at a forbidden token, so those are zeroed again.
    reached = chances.cumsum(dim=1) * (chances > 0)
    return (reached > draws[:, None] * reached.amax(dim=1, keepdim=True)).byte().argmax(dim=1)


class Sampler:
    def __init__(
        self, model: Transformer, encoding: Encoding, size: int, sampling: Sampling, beats: int = WINDOW_BEATS
    ) -> None:
        self.size, self.sampling, self.context = size, sampling, model.shape.context
        # Guidance reads each row twice: with its controls, and without.
        self.copies = 1 if sampling.guidance == 1 else 2
        self.cache = Cache(model, size * self.copies)
        device = self.cache.device
        self.grammar, self.host_grammar = (
            Grammar(encoding, each, self.context, beats) for each in (device, torch.device("cpu"))
        )

        def zeros(*shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
            return torch.zeros(shape, dtype=dtype, device=device)

        self.tokens, self.positions = zeros(self.copies, size), zeros(self.copies, size)
        self.state, self.until = self.grammar.start(size), zeros(size)
        self.allowed, self.active = (
            zeros(size, len(encoding.vocabulary), dtype=torch.bool),
            zeros(size, dtype=torch.bool),
        )
        self.draws, self.written = zeros(self.context, size, dtype=torch.float64), zeros(self.context, size)
        self.step = zeros(1)
        self.graphs: dict[int, torch.cuda.CUDAGraph] = {}

    @torch.no_grad()
    def extend(self, rows: Sequence[Row], max_tokens: int | None = None) -> list[Ints]:
        """Each row's new tokens, up to end-of-song, its time limit or the end of the window."""
        longest = self._load([*rows, *[rows[0]] * (self.size - len(rows))])
        on_cuda = self.cache.device.type == "cuda"
        for step in range(max_tokens or self.context):
            span = min(longest + step, self.context)
            if on_cuda:
                self._replay(-(-span // _SPAN_MULTIPLE) * _SPAN_MULTIPLE)
            else:
                self._advance(span)
            if (not on_cuda or (step + 1) % _STEPS_BETWEEN_CHECKS == 0) and not self.active.any():
                break
        return [tokens[tokens >= 0] for tokens in self.written.T.cpu().numpy()[: len(rows)]]

    def _load(self, rows: list[Row]) -> int:
        contexts = [[*row.prefix, *row.context.tolist()] for row in rows]
        if self.copies == 2:
            contexts += [[row.prefix[0], row.prefix[-1], *row.context.tolist()] for row in rows]
        # A context's last token is the first step's input.
        self.cache.fill([context[:-1] for context in contexts])
        for held, values in (
            (self.tokens, [context[-1] for context in contexts]),
            (self.positions, [len(context) - 1 for context in contexts]),
            (self.state, self.host_grammar.after([row.context for row in rows])),
            (self.until, [row.until_step for row in rows]),
            (self.allowed, np.stack([row.allowed for row in rows])),
            (self.draws, np.stack([row.draws for row in rows], axis=1)),
        ):
            held.copy_(torch.as_tensor(values).view_as(held))
        self.active.fill_(True)
        self.written.fill_(-1)
        self.step.zero_()
        return max(map(len, contexts))

    def _advance(self, span: int) -> None:
        logits = self.cache.logits(self.tokens.flatten(), self.positions.flatten(), span)[
            :, : self.allowed.shape[1]
        ]
        if self.copies == 2:
            logits = torch.lerp(logits[self.size :], logits[: self.size], self.sampling.guidance)
        logits = torch.where(self.allowed & self.grammar.allowed(self.state), logits, -torch.inf)
        tokens = choose(logits, self.draws[self.step][0], self.sampling)
        self.written[self.step] = torch.where(self.active, tokens, -1)
        self.state.copy_(
            torch.where(self.active[:, None], self.grammar.advance(self.state, tokens), self.state)
        )
        self.active &= (
            (tokens != END_OF_SONG)
            & (self.state[:, ORIGIN] < self.until)
            & (self.positions[0] < self.context - 2)
        )
        self.tokens.copy_(tokens)
        self.positions += self.active
        self.step += 1

    def _replay(self, span: int) -> None:
        if span in self.graphs:
            self.graphs[span].replay()
            return
        self._advance(span)  # This step really runs, and warms up what the next ones replay.
        self.graphs[span] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graphs[span]):
            self._advance(span)
