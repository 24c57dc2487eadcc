"""From a request to samples."""

import secrets
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.cache import Cache
from stavemill.generate.piece import Piece, opening_tokens
from stavemill.generate.request import Request, Sample
from stavemill.generate.sampler import Sampler, Sampling
from stavemill.model.hardware import memory_bytes, pick_device, pick_dtype
from stavemill.model.runs import Run, RunPath, open_run
from stavemill.tokenize.vocabulary import Controls
from stavemill.tokenize.windows import beats_for

DEFAULT_GUIDANCE = 2.0
"""Chosen on the validation split: see docs/experiments.md."""
_MAX_BATCH = 512


class Generator:
    """A run's best weights, loaded once for any number of requests. By default the newest run's."""

    def __init__(self, run: RunPath | None = None, device: str = "auto", precision: str = "auto") -> None:
        run = run if isinstance(run, Run) else open_run(run)
        self.run, self.device = run, pick_device(device)
        self.dtype = pick_dtype(self.device, precision)
        self.model = run.load_model(self.device, self.dtype)
        self.choices = {name: list(values) for name, values in run.vocabulary.choices.items()}

    def generate(self, request: Request) -> list[Sample]:
        return self.generate_each([request.controls] * request.n, request)

    def generate_each(self, controls: Sequence[Controls], request: Request) -> list[Sample]:
        """One sample for each of `controls`, which stand in for the request's own."""
        run = self.run
        if request.seed is None:
            request = replace(request, seed=secrets.randbelow(2**31))
        asked = [run.vocabulary.check(each) for each in controls]
        sampling = Sampling(request.temperature, request.top_k, request.top_p, self._guidance(request, asked))
        stated = [self._complete(each, request, index) for index, each in enumerate(asked)]
        opening = opening_tokens(run.encoding, request.prompt)
        pieces = [
            Piece(run, run.vocabulary.prefix(stated[index]), opening, each, request, index)
            for index, each in enumerate(asked)
        ]
        self._write(pieces, sampling)
        record = {
            "run": run.name,
            "manifest_sha256": run.manifest_sha256,
            "seed": request.seed,
            "beats": request.beats,
            **asdict(sampling),
            "mask_instruments": request.mask_instruments,
            "prompt_notes": None if request.prompt is None else len(request.prompt),
            "device": self.device.type,
            "precision": str(self.dtype).removeprefix("torch."),
        }
        return [
            Sample(
                *piece.finish(), {**record, "index": index, "controls": asked[index], "prefix": stated[index]}
            )
            for index, piece in enumerate(pieces)
        ]

    def _guidance(self, request: Request, asked: Sequence[Controls]) -> float:
        can_guide = self.run.settings.drop_controls and bool(self.choices)
        if request.guidance not in (None, 1) and not can_guide:
            raise StavemillError(
                f"Guidance needs a model that was trained both with controls and without, and {self.run.path} "
                "was not. Leave guidance out, or train with --recipe fast."
            )
        if not (can_guide and any(asked)):
            return 1.0
        return DEFAULT_GUIDANCE if request.guidance is None else request.guidance

    def _complete(self, asked: Controls, request: Request, index: int) -> Controls:
        """Add a prompt's instruments and, for a model that has always seen all its controls, the rest."""
        stated = dict(asked)
        if request.prompt is not None and "instrument" in self.choices and "instrument" not in asked:
            stated["instrument"] = [
                name for name in request.prompt.instruments if name in self.choices["instrument"]
            ]
        examples = self.run.common_requests
        if not examples or stated.keys() == self.choices.keys():
            return stated
        shared = np.array(
            [sum(len({*stated[name]} & {*example[name]}) for name in stated) for example in examples]
        )
        closest = np.flatnonzero(shared == shared.max())
        # The examples are in order of how common they are.
        chances = 1 / np.arange(1, len(closest) + 1)
        random = np.random.default_rng([request.seed or 0, index, 1])
        return {**examples[random.choice(closest, p=chances / chances.sum())], **stated}

    def _write(self, pieces: list[Piece], sampling: Sampling) -> None:
        """Extend every piece a window at a time, refilling the batch as pieces finish."""
        capacity = int(np.clip(memory_bytes(self.device) / 3 / Cache.row_bytes(self.model), 2, _MAX_BATCH))
        capacity //= 1 if sampling.guidance == 1 else 2
        sampler, waiting = None, pieces
        while waiting:
            batch = waiting[:capacity]
            # On CUDA a smaller batch must record new graphs, which only pays once it is much smaller.
            if sampler is None or len(batch) < (sampler.size / 8 if sampler.graphs else sampler.size):
                sampler = None  # Free the old cache first.
                sampler = Sampler(
                    self.model, self.run.encoding, len(batch), sampling, beats_for(self.run.settings.context)
                )
            for piece, tokens in zip(
                batch, sampler.extend([piece.next_row() for piece in batch]), strict=True
            ):
                piece.append(tokens)
            waiting = [piece for piece in batch if not piece.is_finished] + waiting[capacity:]
