"""Extending a batch of pieces a token at a time, within one window.

Only the model runs on its device. Each piece's legal tokens are worked out here, while it does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from stavemill.generate.constraints import Mask
from stavemill.generate.decoder import Decoder
from stavemill.generate.piece import Piece
from stavemill.model.transformer import Transformer
from stavemill.tokenize.grid import Ints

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
    """Tokens that are sampled at a lower temperature among themselves. Their total probability does not change."""

    @property
    def copies(self) -> int:
        """Classifier-free guidance reads each piece twice: with what it should follow, and without."""
        return 1 if self.guidance == 1 else 2


def sharpen(logits: Logits) -> None:
    after = logits / SHARPENED_TEMPERATURE
    logits[:] = (
        after + np.logaddexp.reduce(logits, 1, keepdims=True) - np.logaddexp.reduce(after, 1, keepdims=True)
    )


def choose(logits: Logits, allowed: Mask, draws: Sequence[float], sampling: Sampling) -> Ints:
    """One allowed token for each row, by a uniform draw for each. `logits` and `allowed` are [rows, tokens]."""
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
    def __init__(self, model: Transformer, max_pieces: int, sampling: Sampling) -> None:
        self.sampling, self.reader = sampling, model.reader
        self.decoder = Decoder(model, max_pieces * sampling.copies)

    def extend(self, pieces: Sequence[Piece], on_step: Callable[[], None] = lambda: None) -> None:
        """Write on until every piece has left its window. One that has is no longer computed."""
        copies = self.sampling.copies
        windows = [piece.open_window(self.reader, copies) for piece in pieces]
        self.decoder.prefill([rows[copy] for copy in range(copies) for rows in windows])
        going = list(pieces)
        while going:
            self._step(going, self.decoder.step())
            on_step()
            kept = [index for index, piece in enumerate(going) if not piece.has_left_window]
            if len(kept) < len(going):
                self.decoder.keep([copy * len(going) + index for copy in range(copies) for index in kept])
                going = [going[index] for index in kept]
        for piece in pieces:
            piece.close_window()

    def _step(self, pieces: Sequence[Piece], pending_logits: torch.Tensor) -> None:
        allowed = np.array([piece.allowed() for piece in pieces])
        logits = pending_logits.cpu().numpy()[:, : allowed.shape[1]]
        if self.sampling.copies == 2:
            conditional, unconditional = logits[: len(pieces)], logits[len(pieces) :]
            logits = unconditional + self.sampling.guidance * (conditional - unconditional)
        if self.sampling.sharpened:
            sharpen(logits[:, self.sampling.sharpened])
        # Each piece has its own random numbers, so that it does not depend on the rest of the batch.
        chosen = choose(logits, allowed, [piece.random.random() for piece in pieces], self.sampling)
        for piece, its_logits, token in zip(pieces, logits, chosen.tolist(), strict=True):
            while not piece.take(token):
                token = int(
                    choose(its_logits[None], piece.allowed(), [piece.random.random()], self.sampling)[0]
                )
