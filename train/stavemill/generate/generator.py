"""From a request to samples."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.decoder import Decoder, threads_for
from stavemill.generate.piece import Piece
from stavemill.generate.planning.drawing import Sketchbook
from stavemill.generate.planning.options import VOICES
from stavemill.generate.request import Request, Sample
from stavemill.generate.sampler import Sampler, Sampling
from stavemill.generate.tasks import Task, task_for
from stavemill.model.cpu.rounding import prepare_for_sampling
from stavemill.model.hardware import memory_bytes, pick_device, pick_dtype
from stavemill.model.runs import Run, RunPath, open_run
from stavemill.score import Score
from stavemill.tokenize import Kind
from stavemill.tokenize.keys import REAL_KEYS
from stavemill.tokenize.vocabulary import Controls

_PREFIX_DEFAULTS = {"guidance": 2.0, "top_p": 1.0}
_LANE_DEFAULTS = {"guidance": 1.0, "top_p": 0.95}
"""For a run without lanes, and for one with them. Both were chosen on validation splits."""
_MAX_BATCH = 512
_REWRITE_TRIES = 4

OnProgress = Callable[[float], None]


class Generator:
    """A run's best weights, loaded once for any number of requests.

    Args:
        run: A run, or its folder or URL. By default the newest under `runs/`, or else `builtin`.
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
        """Whether it can accompany and rewrite."""
        self.has_lanes = run.settings.lanes
        """Whether it follows chords, real keys, densities, ranges and forms."""
        self.defaults = _LANE_DEFAULTS if self.has_lanes else _PREFIX_DEFAULTS
        """The `guidance` and `top_p` of a request that leaves them open."""
        self.sketchbook = Sketchbook(run) if self.has_lanes else None
        if self.has_lanes and "key" in self.choices:
            self.choices["key"] = list(REAL_KEYS)
        self.voices = (
            list(VOICES) if self.has_lanes and "voices" in self.choices.get("instrument", ()) else []
        )
        """The voices of a choir, which it also takes as instruments."""

    def generate(self, request: Request, on_progress: OnProgress | None = None) -> list[Sample]:
        """Write `request.n` samples.

        Args:
            request: What to write.
            on_progress: Called after each token with the share that is done. An exception from it cancels.
        """
        return self.generate_all([request] * request.n, on_progress)

    def generate_each(
        self, controls: Sequence[Controls], request: Request, on_progress: OnProgress | None = None
    ) -> list[Sample]:
        """Write samples with different controls, in shared batches.

        Args:
            controls: Those of each sample. They replace the request's own, and its `n`.
            request: Everything else.
            on_progress: As for `generate`.
        """
        distinct = {id(each): replace(request, controls=each) for each in controls}
        return self.generate_all([distinct[id(each)] for each in controls], on_progress)

    def generate_all(
        self, requests: Sequence[Request], on_progress: OnProgress | None = None
    ) -> list[Sample]:
        """Write one sample for each of some requests, in shared batches.

        Args:
            requests: They all take the seed and the sampling settings of the first.
            on_progress: As for `generate`.
        """
        if not requests:
            return []
        seed = secrets.randbelow(2**31) if requests[0].seed is None else requests[0].seed
        distinct = {id(each): each for each in requests}
        task_of = {key: task_for(self.run, each, self.sketchbook) for key, each in distinct.items()}
        tasks = [task_of[id(each)] for each in requests]
        sampling = self._sampling(requests[0], tasks)
        stated = [self._complete(task.controls(), [seed, index, 1]) for index, task in enumerate(tasks)]
        randoms = [np.random.default_rng([seed, index]) for index in range(len(tasks))]
        samples: dict[int, Sample] = {}
        unwritten, report = list(range(len(tasks))), on_progress or (lambda _: None)
        for _ in range(_REWRITE_TRIES):
            pieces = [tasks[index].piece(stated[index], randoms[index]) for index in unwritten]
            self._write(pieces, sampling, report)
            for index, piece in zip(unwritten, pieces, strict=True):
                samples[index] = self._sample(tasks[index], piece, sampling, {"seed": seed, "index": index})
            unwritten = [
                index for index in unwritten if samples[index].record["unchanged"] and requests[index].aids
            ]
            if not unwritten:
                break
            report = (lambda _: on_progress(1.0)) if on_progress else report
        return list(samples.values())

    def _sample(self, task: Task, piece: Piece, sampling: Sampling, identity: dict[str, Any]) -> Sample:
        run, request, score = self.run, task.request, task.result(piece)
        closes = piece.arrangement.last_chord is not None if piece.arrangement else bool(request.ending)
        record = {
            "run": run.name,
            "checkpoint": self.checkpoint,
            "manifest_sha256": run.manifest_sha256,
            "task": request.task,
            **identity,
            "beats": request.beats,
            "bars": request.bars and [int(bar) for bar in request.bars],
            "ending": closes,
            **{name: getattr(sampling, name) for name in ("temperature", "top_k", "top_p", "guidance")},
            "aids": request.aids,
            "mask_instruments": request.mask_instruments and request.aids,
            "prompt_notes": None if request.score is None else len(request.score),
            "device": self.device.type,
            "precision": str(self.dtype).removeprefix("torch."),
            "controls": task.asked.controls,
            "typed": task.asked.typed,
            "prefix": piece.controls,
            "plan": {name: _recorded(getattr(request, name)) for name in request.planned},
            "use_chords": request.use_chords,
            "parts": sorted(task.players.track_of_part.values()) if request.task == "rewrite" else None,
            "ended": piece.how_it_ended,
            "unchanged": task.changes_nothing(score),
        }
        return Sample(score, run.encoding.encode(score).tokens.astype(np.int64), record, request.score)

    def _sampling(self, request: Request, tasks: Sequence[Task]) -> Sampling:
        # Safer pitches fit given notes better. A lower temperature for all tokens would also pile up notes.
        lowest = self.run.encoding.first[Kind.PITCH]
        pitches = slice(lowest, lowest + 128) if request.fills and request.aids else None
        top_p = self.defaults["top_p"] if request.top_p is None else request.top_p
        return Sampling(request.temperature, request.top_k, top_p, self._guidance(request, tasks), pitches)

    def _guidance(self, request: Request, tasks: Sequence[Task]) -> float:
        can_guide = request.fills or (
            self.run.settings.drop_controls and bool(self.choices or self.has_lanes)
        )
        if request.guidance not in (None, 1) and not can_guide:
            raise StavemillError(
                f"Guidance needs a model that was trained both with controls and without, and {self.run.path} "
                "was not. Leave guidance out, or train with --recipe fast."
            )
        if not (
            can_guide and (request.fills or self.has_lanes or any(task.asked.controls for task in tasks))
        ):
            return 1.0
        return self.defaults["guidance"] if request.guidance is None else request.guidance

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
            with threads_for(self.model, len(batch) * sampling.copies):
                sampler.extend(batch, on_step)
            waiting = [piece for piece in batch if not piece.is_finished] + waiting[capacity:]


def _recorded(value: object) -> object:
    """A score is recorded by the name of its file, or else by its title."""
    if isinstance(value, Score):
        return value.source.name if value.source else value.title or ""
    return dict(value) if isinstance(value, Mapping) else value
