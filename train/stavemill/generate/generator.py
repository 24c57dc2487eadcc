"""From a request to samples."""

import secrets
from collections.abc import Callable, Sequence

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.closing import best_close
from stavemill.generate.decoder import Decoder
from stavemill.generate.piece import Piece
from stavemill.generate.request import Request, Sample
from stavemill.generate.sampler import Sampler, Sampling
from stavemill.generate.tasks import Task, task_for
from stavemill.model.cpu.rounding import prepare_for_sampling
from stavemill.model.hardware import memory_bytes, pick_device, pick_dtype
from stavemill.model.runs import Run, RunPath, open_run
from stavemill.tokenize import Kind
from stavemill.tokenize.vocabulary import Controls

DEFAULT_GUIDANCE = 2.0
"""Chosen on validation splits."""
_MAX_BATCH = 512
_RIVAL_CLOSES = 12

OnProgress = Callable[[float], None]


class Generator:
    """A run's best weights, loaded once for any number of requests.

    Args:
        run: A run, or its folder or URL. By default the newest under `runs/`.
        device: `auto`, `cpu`, `mps`, `cuda` or `cuda:N`.
        precision: `auto`, `fp32`, `bf16` or `fp16`.
    """

    def __init__(self, run: RunPath | None = None, device: str = "auto", precision: str = "auto") -> None:
        run = run if isinstance(run, Run) else open_run(run)
        self.run, self.device = run, pick_device(device)
        self.dtype = pick_dtype(self.device, precision)
        self.model = prepare_for_sampling(run.model_with(run.weights()), self.device, precision)
        self.checkpoint = run.checkpoint
        self.choices = {name: run.vocabulary.in_order(name) for name in run.vocabulary.choices}
        self.can_fill = run.settings.fill > 0
        """Whether it can accompany, rewrite, and close a piece when asked."""

    def generate(self, request: Request, on_progress: OnProgress | None = None) -> list[Sample]:
        """Write `request.n` samples.

        Args:
            request: What to write.
            on_progress: Called after each token with the share that is done. An exception from it cancels.
        """
        return self.generate_each([request.controls] * request.n, request, on_progress)

    def generate_each(
        self, controls: Sequence[Controls], request: Request, on_progress: OnProgress | None = None
    ) -> list[Sample]:
        """Write samples with different controls, in shared batches.

        Args:
            controls: Those of each sample. They replace the request's own, and its `n`.
            request: Everything else.
            on_progress: As for `generate`.
        """
        run = self.run
        seed = secrets.randbelow(2**31) if request.seed is None else request.seed
        distinct = {id(each): each for each in controls}
        task_of = {key: task_for(run, request, each) for key, each in distinct.items()}
        tasks = [task_of[id(each)] for each in controls]
        sampling = self._sampling(request, tasks)
        stated = [self._complete(task.controls(), [seed, index, 1]) for index, task in enumerate(tasks)]
        pieces = [
            task.piece(stated[index], np.random.default_rng([seed, index]))
            for index, task in enumerate(tasks)
        ]
        report = on_progress or (lambda _: None)
        if request.ending and request.aids:
            pieces = self._write_and_close(pieces, sampling, report)
        else:
            self._write(pieces, sampling, report)
        record = {
            "run": run.name,
            "checkpoint": self.checkpoint,
            "manifest_sha256": run.manifest_sha256,
            "task": request.task,
            "seed": seed,
            "beats": request.beats,
            "bars": request.bars and [int(bar) for bar in request.bars],
            "ending": request.ending,
            **{name: getattr(sampling, name) for name in ("temperature", "top_k", "top_p", "guidance")},
            "aids": request.aids,
            "mask_instruments": request.mask_instruments and request.aids,
            "prompt_notes": None if request.score is None else len(request.score),
            "device": self.device.type,
            "precision": str(self.dtype).removeprefix("torch."),
        }
        samples = []
        for index, (task, piece) in enumerate(zip(tasks, pieces, strict=True)):
            score = task.result(piece)
            own = {
                "index": index,
                "controls": task.asked.controls,
                "typed": task.asked.typed,
                "prefix": stated[index],
                "parts": sorted(task.players.track_of_part.values()) if request.task == "rewrite" else None,
                "ended": piece.how_it_ended,
            }
            tokens = run.encoding.encode(score).tokens.astype(np.int64)
            samples.append(Sample(score, tokens, record | own, request.score))
        return samples

    def _sampling(self, request: Request, tasks: Sequence[Task]) -> Sampling:
        # Safer pitches fit given notes better. A lower temperature for all tokens would also pile up notes.
        lowest = self.run.encoding.first[Kind.PITCH]
        pitches = slice(lowest, lowest + 128) if request.fills and request.aids else None
        return Sampling(
            request.temperature, request.top_k, request.top_p, self._guidance(request, tasks), pitches
        )

    def _guidance(self, request: Request, tasks: Sequence[Task]) -> float:
        can_guide = request.fills or (self.run.settings.drop_controls and bool(self.choices))
        if request.guidance not in (None, 1) and not can_guide:
            raise StavemillError(
                f"Guidance needs a model that was trained both with controls and without, and {self.run.path} "
                "was not. Leave guidance out, or train with --recipe fast."
            )
        if not (can_guide and (request.fills or any(task.asked.controls for task in tasks))):
            return 1.0
        return DEFAULT_GUIDANCE if request.guidance is None else request.guidance

    def _complete(self, stated: Controls, seed: list[int]) -> Controls:
        """A model that was trained with every control stated gets the missing ones from a like training song."""
        examples = self.run.common_requests
        if not examples or stated.keys() == self.choices.keys():
            return stated
        shared = np.array(
            [sum(len({*stated[name]} & {*example[name]}) for name in stated) for example in examples]
        )
        closest = np.flatnonzero(shared == shared.max())
        # The examples are in order of how common they are.
        chances = 1 / np.arange(1, len(closest) + 1)
        return {**examples[np.random.default_rng(seed).choice(closest, p=chances / chances.sum())], **stated}

    def _write_and_close(self, pieces: list[Piece], sampling: Sampling, report: OnProgress) -> list[Piece]:
        """Each piece's last bars are written several times, which is about half of the work."""
        closed: list[Piece] = []

        def report_closing(share: float) -> None:
            report((1 + (len(closed) + share * len(groups)) / len(pieces)) / 2)

        for piece in pieces:
            piece.waits_to_close = True
        self._write(pieces, sampling, lambda share: report(share / 2))
        while some := pieces[len(closed) :][: _MAX_BATCH // _RIVAL_CLOSES]:
            groups = [piece.rivals(_RIVAL_CLOSES) for piece in some]
            self._write([rival for rivals in groups for rival in rivals], sampling, report_closing)
            closed += [best_close(rivals, self.run.closes) for rivals in groups]
        return closed

    def _write(self, pieces: list[Piece], sampling: Sampling, report: OnProgress) -> None:
        """Extend every piece a window at a time, refilling the batch as pieces finish."""
        capacity = int(np.clip(memory_bytes(self.device) / 3 / Decoder.row_bytes(self.model), 2, _MAX_BATCH))
        capacity = min(capacity // sampling.copies, len(pieces))
        sampler = Sampler(self.model, capacity, sampling)
        waiting = [piece for piece in pieces if not piece.is_finished]

        def on_step() -> None:
            report((len(pieces) - len(waiting) + sum(piece.share_done for piece in batch)) / len(pieces))

        while waiting:
            batch = waiting[:capacity]
            sampler.extend(batch, on_step)
            waiting = [piece for piece in batch if not piece.is_finished] + waiting[capacity:]
