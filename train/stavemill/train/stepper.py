"""One optimisation step: accumulation, mixed precision, DDP and CUDA graphs. It never waits for the device."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from stavemill.model.attention import has_ragged_kernel, packed_attention
from stavemill.model.hardware import Team, memory_bytes, pick_dtype
from stavemill.model.settings import Settings
from stavemill.model.transformer import Transformer
from stavemill.train.batches import Example, Pack, in_groups, pack
from stavemill.train.optimizers import learning_rate, make_optimizers

_LENGTH_MULTIPLE = 512
_FILL_FOR_ROWS = 0.92
"""Above this, the faster attention kernel for full rows saves more than their padding costs."""
_MAX_GRAPHS = 64
CPU_TOKENS = 4096
"""Larger activations outgrow the caches, and the allocator maps fresh pages for each: a CPU slows by a third."""


def tokens_that_fit(model: Transformer, device: torch.device, dtype: torch.dtype) -> int:
    """A micro-batch that leaves room to spare: a weight takes five floats, and a token's activations the rest."""
    free = 0.8 * memory_bytes(device) - 20 * sum(p.numel() for p in model.parameters())
    per_token = 28 * dtype.itemsize * model.shape.layers * model.shape.width + 16 * len(model.head.weight)
    fit = max(int(free / per_token), model.shape.context)
    return min(fit, CPU_TOKENS) if device.type == "cpu" else fit


def _shape_of(batch: Pack) -> tuple[int, int]:
    return batch.columns.shape[1], len(batch.bounds)


class Stepper:
    def __init__(self, model: Transformer, settings: Settings, device: torch.device, team: Team) -> None:
        self.model, self.settings, self.device, self.team = model.to(device), settings, device, team
        self.dtype = pick_dtype(device, settings.precision)
        self.max_tokens = settings.micro_batch_tokens or tokens_that_fit(model, device, self.dtype)
        self.optimizers = make_optimizers(model, settings, self.dtype)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        if settings.compile:
            # Each kind of half-layer is compiled once, for any length: seconds, where the whole takes minutes.
            for module in (*model.before, *model.after, model.head):
                module.compile(dynamic=True)
        self.shared = DistributedDataParallel(model, broadcast_buffers=False) if team.size > 1 else None

        # Gradients are views of one buffer: a single kernel clips or clears them, and graphs can rely on them.
        sizes = [parameter.numel() for parameter in model.parameters()]
        self.gradients = torch.zeros(sum(sizes), device=device)
        for parameter, view in zip(model.parameters(), self.gradients.split(sizes), strict=True):
            parameter.grad = view.view_as(parameter)
        self.totals = torch.zeros(3, device=device)
        self.length_multiple = min(_LENGTH_MULTIPLE, settings.context)
        self.nominal_tokens = settings.batch_size * settings.context

        # Graphs keep their own activations, beside those of warming up and of validation.
        has_room = 3 * self.nominal_tokens <= self.max_tokens
        self.replays = (
            settings.compile and team.size == 1 and has_room and has_ragged_kernel(device, self.dtype)
        )
        self.graphs: dict[tuple[int, int], tuple[torch.cuda.CUDAGraph, Pack]] = {}
        self.pool = torch.cuda.graph_pool_handle() if self.replays else None

    def step(self, step: int, examples: Sequence[Example]) -> Tensor:
        """Learn from this process's windows. Returns the team's summed loss, scored tokens and input tokens."""
        self.model.train()
        self._clear()
        packs = [self._pack(group) for group in in_groups(examples, self.max_tokens)]
        graph = self._graph_for(packs[0]) if self.replays else None
        self._seed_dropout(step)
        if graph is not None:
            graph.replay()
        else:
            for each in packs:
                with self.shared.no_sync() if self.shared and each is not packs[-1] else nullcontext():
                    self._accumulate(Pack(self._send(each.columns), each.bounds))
        counts = [0, sum(len(example.music) for example in examples), sum(each.n_inputs for each in examples)]
        totals = self.team.total(self.totals + self._send(torch.tensor(counts)))
        self._update(step, totals[1])
        return totals

    def _pack(self, examples: Sequence[Example]) -> Pack:
        if not has_ragged_kernel(self.device, self.dtype):
            # The CPU's matrix library prepares a kernel for each new shape.
            return pack(examples, 128 if self.device.type == "cpu" else 1)
        filled = sum(example.n_inputs for example in examples) / (len(examples) * self.settings.context)
        return pack(examples, self.length_multiple, self.settings.context if filled > _FILL_FOR_ROWS else 0)

    def _clear(self) -> None:
        self.gradients.zero_()
        self.totals.zero_()

    def _seed_dropout(self, step: int) -> None:
        """From the step, so that a checkpoint needs no random state."""
        seed = int(np.random.SeedSequence([self.settings.seed, step, self.team.rank, 1]).generate_state(1)[0])
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        elif self.device.type == "mps":
            torch.mps.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    def _send(self, tensor: Tensor) -> Tensor:
        if self.device.type != "cuda":
            return tensor.to(self.device)
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def _accumulate(self, batch: Pack) -> None:
        inputs, positions, targets = batch.columns
        attend = packed_attention(batch.bounds, self.settings.context, self.device, self.dtype)
        loss = (self.shared or self.model)(inputs, positions, attend, self.dtype, targets).sum()
        self.scaler.scale(loss / self.nominal_tokens).backward()
        self.totals[0] += loss.detach()

    def _graph_for(self, batch: Pack) -> torch.cuda.CUDAGraph | None:
        """The recorded forward and backward pass for this length, with the batch copied into its inputs."""
        if not self.graphs:
            # The largest goes first, so that the others fit in the memory that it leaves in the pool.
            full = Example([0], np.ones(self.settings.context - 1, np.int64))
            self._record(pack([full] * self.settings.batch_size, self.length_multiple))
        shape = _shape_of(batch)
        if shape not in self.graphs:
            if len(self.graphs) == _MAX_GRAPHS:
                return None
            self._record(batch)
        graph, inputs = self.graphs[shape]
        for held, tensor in zip(inputs, batch, strict=True):
            held.copy_(tensor.pin_memory(), non_blocking=True)
        return graph

    def _record(self, batch: Pack) -> None:
        graph, inputs = torch.cuda.CUDAGraph(), Pack(*(tensor.to(self.device) for tensor in batch))
        self._accumulate(inputs)  # Compiling and tuning cannot happen while recording.
        self._clear()
        with torch.cuda.graph(graph, self.pool):
            self._accumulate(inputs)
        self.graphs[_shape_of(batch)] = graph, inputs

    def _update(self, step: int, scored_tokens: Tensor) -> None:
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        # The team's token count is only known now, and DDP has averaged where a sum is wanted.
        to_mean = self.nominal_tokens * self.team.size / scored_tokens
        self.gradients *= torch.minimum(to_mean, self.settings.clip / self.gradients.norm())
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(self.settings, step)
            self.scaler.step(optimizer)
        self.scaler.update()
