"""Extending a batch of pieces a token at a time, within one window.

Only the model runs on its device. Each piece's legal tokens are worked out here, while it does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from stavemill.generate.band import Mask
from stavemill.generate.cache import Cache
from stavemill.model.transformer import Transformer
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.state import States, Tracker

Logits = NDArray[np.float32]

SHARPENED_TEMPERATURE = 0.4
"""Chosen on validation splits."""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    guidance: float = 1.0
    sharpened: slice | None = None
    """Tokens among which the likelier gain, though together they stay as likely as they were."""

    @property
    def copies(self) -> int:
        """Guidance reads each piece twice: with what it should follow, and without."""
        return 1 if self.guidance == 1 else 2


class Row(Protocol):
    """What the sampler needs of a `Piece`."""

    random: np.random.Generator
    """Its own, so that a piece does not depend on the rest of the batch."""

    @property
    def has_left_window(self) -> bool: ...
    def next_window(self) -> tuple[Ints, Ints]: ...
    def allowed(self) -> Mask: ...
    def take(self, token: int) -> int | None: ...


def sharpen(logits: Logits) -> None:
    after = logits / SHARPENED_TEMPERATURE
    logits[:] = (
        after + np.logaddexp.reduce(logits, 1, keepdims=True) - np.logaddexp.reduce(after, 1, keepdims=True)
    )


def choose(logits: Logits, allowed: Mask, draws: Sequence[float], sampling: Sampling) -> Ints:
    """One allowed token for each row, by a uniform draw for each."""
    logits = np.where(allowed, logits, -np.inf)
    if sampling.temperature < 1e-4:
        return logits.argmax(axis=1)
    if 0 < sampling.top_k < logits.shape[1]:
        logits[logits < np.sort(logits)[:, -sampling.top_k, None]] = -np.inf
    chances = np.exp((logits - logits.max(axis=1, keepdims=True)) / sampling.temperature)
    if sampling.top_p < 1:
        ranked = np.sort(chances)[:, ::-1]
        reached = ranked.cumsum(axis=1)
        last = (reached[:, :-1] < sampling.top_p * reached[:, -1:]).sum(axis=1, keepdims=True)
        chances[chances < np.take_along_axis(ranked, last, axis=1)] = 0
    reached = chances.cumsum(axis=1)
    return (reached > np.asarray(draws)[:, None] * reached[:, -1:]).argmax(axis=1)


class Sampler:
    def __init__(self, model: Transformer, states: States | None, size: int, sampling: Sampling) -> None:
        self.states, self.size, self.sampling = states, size, sampling
        self.cache = Cache(model, size * sampling.copies)

    @torch.no_grad()
    def extend(self, rows: Sequence[Row], on_step: Callable[[], None] = lambda: None) -> None:
        """Write on until every row has left its window. One that has is no longer computed."""
        copies = self.sampling.copies
        windows = [row.next_window() for row in rows]
        contexts = [window[copy] for copy in range(copies) for window in windows]
        tracker = Tracker(self.states, len(contexts)) if self.states else None
        slots, lengths = np.arange(len(contexts)), np.array([len(context) for context in contexts])
        read = np.split(
            _columns(tracker, np.concatenate(contexts), slots.repeat(lengths)), lengths.cumsum()[:-1], 1
        )
        # A context's last token is the first step's input.
        self.cache.fill([each[:, :-1] for each in read])
        columns, positions = np.stack([each[:, -1] for each in read], axis=1), lengths - 1

        while rows:
            tokens = self._step(rows, self.cache.logits(columns, positions))
            on_step()
            going = [index for index, row in enumerate(rows) if not row.has_left_window]
            if not going:
                return
            if len(going) < len(rows):
                kept = np.arange(len(slots)).reshape(copies, -1)[:, going].ravel()
                self.cache.keep(kept)
                rows, tokens = [rows[index] for index in going], [tokens[index] for index in going]
                slots, positions = slots[kept], positions[kept]
            columns, positions = _columns(tracker, np.array(tokens * copies), slots), positions + 1

    def _step(self, rows: Sequence[Row], pending: torch.Tensor) -> list[int]:
        allowed = np.array([row.allowed() for row in rows])
        logits = pending.cpu().numpy()[:, : allowed.shape[1]]
        if self.sampling.copies == 2:
            told, untold = logits[: len(rows)], logits[len(rows) :]
            logits = untold + self.sampling.guidance * (told - untold)
        if self.sampling.sharpened:
            sharpen(logits[:, self.sampling.sharpened])
        chosen = choose(logits, allowed, [row.random.random() for row in rows], self.sampling)
        tokens = []
        for row, its_logits, token in zip(rows, logits, chosen.tolist(), strict=True):
            while (taken := row.take(token)) is None:
                token = int(choose(its_logits[None], row.allowed(), [row.random.random()], self.sampling)[0])
            tokens.append(taken)
        return tokens


def _columns(tracker: Tracker | None, tokens: Ints, rows: Ints) -> Ints:
    """The tokens and, for a model that reads it, the state after each."""
    return tokens[None] if tracker is None else np.concatenate((tokens[None], tracker.read(tokens, rows)))
