"""One optimisation step: accumulation, mixed precision, DDP and CUDA graphs. Only fp16 syncs with the host."""

from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from stavemill.inputs.layout import Example
from stavemill.inputs.packing import in_groups
from stavemill.model.graphs import Graphs
from stavemill.model.hardware import first_line, notify, pick_dtype
from stavemill.model.settings import Settings
from stavemill.model.transformer import Transformer
from stavemill.train.stepping.micro_batches import MicroBatch, MicroBatchRunner
from stavemill.train.stepping.optimizers import LossScale, learning_rate, make_optimizers, update_jobs
from stavemill.train.stepping.process_group import ProcessGroup
from stavemill.train.stepping.threads import ONE_THREAD, Threads

_MAX_GRAPHS = 64


class Batch(NamedTuple):
    """One rank's windows of a step, packed and ready for the device."""

    micro_batches: list[list[MicroBatch]]
    """For each data-parallel thread."""
    n_scored: int
    n_inputs: int


class Stepper:
    def __init__(
        self,
        model: Transformer,
        settings: Settings,
        device: torch.device,
        group: ProcessGroup,
        threads: Threads = ONE_THREAD,
    ) -> None:
        self.model, self.settings, self.device = model.to(device), settings, device
        self.group, self.threads, self.dtype = group, threads, pick_dtype(device, settings.precision)
        self.runner = MicroBatchRunner(model, self.dtype)
        self.max_tokens = settings.micro_batch_tokens or self.runner.tokens_that_fit()
        self.optimizers = make_optimizers(model, settings, self.dtype)
        self.loss_scale = LossScale() if self.dtype == torch.float16 else None
        self.compiles = settings.compile
        """Whether to run compiled layers. A failure turns it off."""
        self.ddp = _wrap_in_ddp(model) if group.world_size > 1 else None

        # Gradients are views of one buffer: a single kernel clips or clears them, and graphs can rely on them.
        self.weights = list(model.parameters())
        sizes = [weight.numel() for weight in self.weights]
        self.gradients = torch.zeros(sum(sizes), device=device)
        for weight, view in zip(self.weights, self.gradients.split(sizes), strict=True):
            weight.grad = view.view_as(weight)
        self.nats = torch.zeros(1, device=device)
        self.nominal_tokens = settings.batch_size * settings.context
        """The loss is divided by this until the true token count, over all ranks, is known."""

        # CUDA graphs keep their own activations, so there must be room for those of warm-up and validation too.
        has_room = 3 * self.nominal_tokens <= self.max_tokens
        uses_graphs = settings.compile and group.world_size == 1 and has_room and self.runner.is_ragged
        self.graphs = Graphs(self.gradients.device) if uses_graphs else None
        self.graph_inputs: dict[Hashable, MicroBatch] = {}

    def load(self, examples: Sequence[Example]) -> Batch:
        """The host's share of a step. Other threads may do it ahead of time."""
        micro_batches = [
            [self.runner.pack(windows) for windows in in_groups(share, self.max_tokens)]
            for share in self.threads.split(examples)
        ]
        n_scored, n_inputs = sum(each.n_scored for each in examples), sum(each.n_inputs for each in examples)
        return Batch(micro_batches, n_scored, n_inputs)

    def step(self, step: int, batch: Batch) -> Tensor:
        """Train on this rank's windows. Returns [3], summed over all ranks: nats, scored tokens and input tokens."""
        if not self.model.training:
            self.model.train()
        self._zero_gradients()
        if self.threads.count > 1:
            self._backward_on_threads(step, batch.micro_batches)
        else:
            self._backward(step, batch.micro_batches[0])
        counts = self.runner.to_device(torch.tensor([batch.n_scored, batch.n_inputs]).float())
        totals = self.group.all_reduce(torch.cat((self.nats, counts)))
        self._update(step, totals[1])
        return totals

    def close(self) -> None:
        """Call before the process group ends. As its last owner, DDP would destroy it under the GIL, and deadlock."""
        self.ddp = None

    def _zero_gradients(self) -> None:
        self.gradients.zero_()
        self.nats.zero_()

    def _dropout_seed(self, step: int, worker: int) -> int:
        """Derived from the step and the rank or thread, so that a checkpoint needs no random state."""
        return int(np.random.SeedSequence([self.settings.seed, step, worker, 1]).generate_state(1)[0])

    def _scaled(self, nats: Tensor) -> Tensor:
        return nats * ((self.loss_scale.scale if self.loss_scale else 1) / self.nominal_tokens)

    def _backward(self, step: int, batches: Sequence[MicroBatch]) -> None:
        if self.compiles:
            try:
                if not self.model.is_compiled:
                    self._compile(batches[0])
                return self._accumulate_all(step, batches)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:
                self.compiles = False
                notify(
                    f"torch.compile failed ({first_line(error)}). Going on without it, which is slower. "
                    "It needs a C compiler and Python's headers."
                )
            self._zero_gradients()
        with torch.compiler.set_stance("force_eager") if self.model.is_compiled else nullcontext():
            return self._accumulate_all(step, batches)

    def _compile(self, batch: MicroBatch) -> None:
        self.model.compile_layers()
        if self.ddp:
            # A trial with no communication, so that one rank's failure cannot leave the others waiting.
            with self.ddp.no_sync():
                self._accumulate(batch)
            self._zero_gradients()

    def _accumulate_all(self, step: int, batches: Sequence[MicroBatch]) -> None:
        if self.graphs and not self.graph_inputs:
            # The largest graph goes first, so that the others fit in the memory that it leaves in the pool.
            full = Example([0], np.zeros(self.settings.context - 1, np.int64))
            self._accumulate_by_graph(self.graphs, self.runner.pack([full] * self.settings.batch_size))
            self._zero_gradients()
        _seed_device(self.device, self._dropout_seed(step, self.group.rank))
        for batch in batches:
            if self.graphs and (
                _shape_of(batch) in self.graph_inputs or len(self.graph_inputs) < _MAX_GRAPHS
            ):
                self._accumulate_by_graph(self.graphs, batch)
                continue
            with self.ddp.no_sync() if self.ddp and batch is not batches[-1] else nullcontext():
                self._accumulate(batch)

    def _accumulate(self, batch: MicroBatch) -> None:
        nats = self.runner.losses(batch, self.ddp).sum()
        self._scaled(nats).backward()
        self.nats += nats.detach()

    def _backward_on_threads(self, step: int, shares: Sequence[Sequence[MicroBatch]]) -> None:
        """Each thread has its own dropout and gradients. Those are summed in order, so the result is repeatable."""

        def backward(thread: int, share: Sequence[MicroBatch]) -> tuple[Tensor, Tensor]:
            random = torch.Generator().manual_seed(self._dropout_seed(step, thread))
            total, gradients = torch.zeros(()), torch.zeros_like(self.gradients)
            for batch in share:
                nats = self.runner.losses(batch, random=random).sum()
                total += nats.detach()
                gradients += torch.cat(
                    [each.flatten() for each in torch.autograd.grad(self._scaled(nats), self.weights)]
                )
            return total, gradients

        for nats, gradients in self.threads.run(partial(backward, *each) for each in enumerate(shares)):
            self.nats += nats
            self.gradients += gradients

    def _accumulate_by_graph(self, graphs: Graphs, batch: MicroBatch) -> None:
        """A graph reads fixed addresses, so each shape has inputs of its own, into which the batch is copied."""
        shape = _shape_of(batch)
        if shape not in self.graph_inputs:
            self.graph_inputs[shape] = batch.to(self.device)
        inputs = self.graph_inputs[shape]
        for static, tensor in zip(inputs.tensors, batch.tensors, strict=True):
            static.copy_(tensor.pin_memory(), non_blocking=True)
        graphs.run(shape, partial(self._accumulate, inputs), (self.nats, self.gradients))

    def _update(self, step: int, scored_tokens: Tensor) -> None:
        # Turn the gradient into a mean over all ranks' scored tokens. DDP has divided it by the world size.
        to_mean, norm = self.nominal_tokens * self.group.world_size / scored_tokens, self.gradients.norm()
        if self.loss_scale:
            to_mean /= self.loss_scale.scale
            if not self.loss_scale.accepts(float(norm)):
                return
        self.gradients *= torch.minimum(to_mean, self.settings.clip / norm)
        rate = learning_rate(self.settings, step)
        self.threads.run(update_jobs(self.optimizers, rate))


def _wrap_in_ddp(model: Transformer) -> DistributedDataParallel:
    """The model's buffers are constants, so they are not synchronised. torch 2.13 renamed that option."""
    is_renamed = "forward_sync_buffers" in signature(DistributedDataParallel).parameters
    options: dict[str, Any] = {"forward_sync_buffers" if is_renamed else "broadcast_buffers": False}
    return DistributedDataParallel(model, **options)


def _shape_of(batch: MicroBatch) -> tuple[int, int, int]:
    return len(batch.targets), len(batch.bounds), batch.row_tokens


def _seed_device(device: torch.device, seed: int) -> None:
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)
