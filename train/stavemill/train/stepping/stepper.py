"""One optimisation step: accumulation, mixed precision, DDP and CUDA graphs. Only fp16 waits for the device."""

from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from stavemill.model.graphs import Graphs
from stavemill.model.hardware import Team, pick_dtype
from stavemill.model.settings import Settings
from stavemill.model.transformer import Transformer
from stavemill.train.batches import Example, in_groups
from stavemill.train.stepping.lanes import Lanes
from stavemill.train.stepping.optimizers import LossScale, learning_rate, make_optimizers
from stavemill.train.stepping.passes import MicroBatch, Passes

_MAX_GRAPHS = 64
_ONE_LANE = Lanes()


class Stepper:
    def __init__(
        self,
        model: Transformer,
        settings: Settings,
        device: torch.device,
        team: Team,
        lanes: Lanes = _ONE_LANE,
    ) -> None:
        self.model, self.settings, self.device = model.to(device), settings, device
        self.team, self.lanes, self.dtype = team, lanes, pick_dtype(device, settings.precision)
        self.passes = Passes(model, self.dtype)
        self.max_tokens = settings.micro_batch_tokens or self.passes.tokens_that_fit()
        self.optimizers = make_optimizers(model, settings, self.dtype)
        self.loss_scale = LossScale() if self.dtype == torch.float16 else None
        if settings.compile:
            model.compile_layers()
        self.shared = DistributedDataParallel(model, broadcast_buffers=False) if team.size > 1 else None

        # Gradients are views of one buffer: a single kernel clips or clears them, and graphs can rely on them.
        self.weights = list(model.parameters())
        sizes = [weight.numel() for weight in self.weights]
        self.gradients = torch.zeros(sum(sizes), device=device)
        for weight, view in zip(self.weights, self.gradients.split(sizes), strict=True):
            weight.grad = view.view_as(weight)
        self.nats = torch.zeros(1, device=device)
        self.nominal_tokens = settings.batch_size * settings.context

        # Graphs keep their own activations, beside those of warming up and of validation.
        has_room = 3 * self.nominal_tokens <= self.max_tokens
        replays = settings.compile and team.size == 1 and has_room and self.passes.is_ragged
        self.graphs = Graphs() if replays else None
        self.graph_inputs: dict[Hashable, MicroBatch] = {}

    def step(self, step: int, examples: Sequence[Example]) -> Tensor:
        """Learn from this process's windows. Returns the team's summed loss, scored tokens and input tokens."""
        if not self.model.training:
            self.model.train()
        self._clear()
        if self.lanes.count > 1:
            self._learn_in_lanes(step, examples)
        else:
            self._learn(step, examples)
        counts = [sum(each.n_scored for each in examples), sum(each.n_inputs for each in examples)]
        totals = self.team.total(torch.cat((self.nats, self.passes.send(torch.tensor(counts).float()))))
        self._update(step, totals[1])
        return totals

    def _clear(self) -> None:
        self.gradients.zero_()
        self.nats.zero_()

    def _dropout_seed(self, step: int, share: int) -> int:
        """From the step, so that a checkpoint needs no random state."""
        return int(np.random.SeedSequence([self.settings.seed, step, share, 1]).generate_state(1)[0])

    def _scaled(self, nats: Tensor) -> Tensor:
        return nats * ((self.loss_scale.scale if self.loss_scale else 1) / self.nominal_tokens)

    def _learn(self, step: int, examples: Sequence[Example]) -> None:
        batches = [self.passes.pack(group) for group in in_groups(examples, self.max_tokens)]
        graph = None if self.graphs is None else self._graph_for(self.graphs, batches[0])
        _seed_device(self.device, self._dropout_seed(step, self.team.rank))
        if graph is not None:
            graph.replay()
            return
        for batch in batches:
            with self.shared.no_sync() if self.shared and batch is not batches[-1] else nullcontext():
                self._accumulate(batch)

    def _accumulate(self, batch: MicroBatch) -> None:
        nats = self.passes.losses(batch, self.shared).sum()
        self._scaled(nats).backward()
        self.nats += nats.detach()

    def _learn_in_lanes(self, step: int, examples: Sequence[Example]) -> None:
        """Each lane has its own dropout and gradients, summed in order, so timing cannot change the result."""

        def learn(lane: int, share: Sequence[Example]) -> tuple[Tensor, Tensor]:
            random = torch.Generator().manual_seed(self._dropout_seed(step, lane))
            total, gradients = torch.zeros(()), torch.zeros_like(self.gradients)
            for group in in_groups(share, self.max_tokens):
                nats = self.passes.losses(self.passes.pack(group), random=random).sum()
                total += nats.detach()
                gradients += torch.cat(
                    [each.flatten() for each in torch.autograd.grad(self._scaled(nats), self.weights)]
                )
            return total, gradients

        for nats, gradients in self.lanes.run(
            partial(learn, *each) for each in enumerate(self.lanes.share(examples))
        ):
            self.nats += nats
            self.gradients += gradients

    def _graph_for(self, graphs: Graphs, batch: MicroBatch) -> torch.cuda.CUDAGraph | None:
        """The recorded forward and backward pass for this shape, with the batch copied into its inputs."""
        if not graphs:
            # The largest goes first, so that the others fit in the memory that it leaves in the pool.
            full = Example([0], np.zeros(self.settings.context - 1, np.int64))
            self._record(graphs, self.passes.pack([full] * self.settings.batch_size))
        if _shape_of(batch) not in graphs:
            if len(graphs) == _MAX_GRAPHS:
                return None
            self._record(graphs, batch)
        inputs = self.graph_inputs[_shape_of(batch)]
        inputs.columns.copy_(batch.columns.pin_memory(), non_blocking=True)
        inputs.bounds.copy_(batch.bounds.pin_memory(), non_blocking=True)
        return graphs[_shape_of(batch)]

    def _record(self, graphs: Graphs, batch: MicroBatch) -> None:
        inputs = batch._replace(columns=batch.columns.to(self.device), bounds=batch.bounds.to(self.device))
        self._accumulate(inputs)
        self._clear()
        graphs.record(_shape_of(batch), partial(self._accumulate, inputs))
        self.graph_inputs[_shape_of(batch)] = inputs

    def _update(self, step: int, scored_tokens: Tensor) -> None:
        # The team's token count is only known now, and DDP has averaged where a sum is wanted.
        to_mean, norm = self.nominal_tokens * self.team.size / scored_tokens, self.gradients.norm()
        if self.loss_scale:
            to_mean /= self.loss_scale.scale
            if not self.loss_scale.accepts(float(norm)):
                return
        self.gradients *= torch.minimum(to_mean, self.settings.clip / norm)
        rate = learning_rate(self.settings, step)
        self.lanes.run(job for optimizer in self.optimizers for job in optimizer.updates(rate))


def _shape_of(batch: MicroBatch) -> tuple[int, int, int]:
    return batch.columns.shape[1], len(batch.bounds), batch.row_tokens


def _seed_device(device: torch.device, seed: int) -> None:
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)
