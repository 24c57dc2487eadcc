"""Joining windows end to end, as the tensors that the model takes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stavemill.inputs.layout import Example
from stavemill.inputs.reader import CLOCK, FIRST_FIELD, KEY, POSITION, ROOT, TOKEN, Reader, Row

NOT_SCORED = -100


class Inputs(NamedTuple):
    """All that the model reads of some tokens. It is two tensors, so that it takes two copies to reach a GPU."""

    columns: Tensor
    """[tokens, columns], int32."""
    recalled: Tensor
    """[tokens, recalled tokens], int16."""

    @property
    def tokens(self) -> Tensor:
        return self.columns[:, TOKEN]

    @property
    def positions(self) -> Tensor:
        """Each token's index in its window."""
        return self.columns[:, POSITION]

    @property
    def clock(self) -> Tensor:
        return self.columns[:, CLOCK]

    @property
    def key(self) -> Tensor:
        return self.columns[:, KEY]

    @property
    def root(self) -> Tensor:
        """The planned chord's, as a pitch class, or -1."""
        return self.columns[:, ROOT]

    @property
    def fields(self) -> Tensor:
        """[tokens, fields]: rows of the fields' embedding table."""
        return self.columns[:, FIRST_FIELD:]

    def map(self, function: Callable[[Tensor], Tensor]) -> "Inputs":
        return Inputs(*map(function, self))


class PackedWindows(NamedTuple):
    inputs: Inputs
    targets: Tensor
    """[tokens]: the token after each input, or `NOT_SCORED`."""
    bounds: Tensor
    """int32: where each window starts, then the end."""


def pack(
    reader: Reader, examples: Sequence[Example], multiple: int = 1, row_tokens: int = 0
) -> PackedWindows:
    """Join windows. A last, unscored one rounds the length up to a `multiple`, so that few shapes occur.

    `row_tokens` pads each window to that length instead.
    """
    lengths = [row_tokens or example.n_inputs for example in examples]
    if multiple > 1 and not row_tokens:
        lengths.append(multiple - sum(lengths) % multiple)
    bounds = np.cumsum([0, *lengths], dtype=np.int32)
    columns, recalled = reader.empty_inputs(int(bounds[-1]))
    targets = np.full(bounds[-1], NOT_SCORED)
    for index, start in enumerate(bounds[:-1].tolist()):
        padding, stop = start, start + lengths[index]
        if index < len(examples):
            example = examples[index]
            padding += example.n_inputs
            Row(reader, columns[start:padding], recalled[start:padding], example.plan).read(
                example.tokens[:-1]
            )
            scored = targets[padding - len(example.music) : padding]
            scored[:], scored[example.unscored] = example.music, NOT_SCORED
        if padding < stop:
            columns[padding:stop], recalled[padding:stop] = 0, 0
    inputs = Inputs(torch.from_numpy(columns), torch.from_numpy(recalled))
    return PackedWindows(inputs, torch.from_numpy(targets), torch.from_numpy(bounds))


def in_groups(examples: Sequence[Example], max_tokens: int) -> Iterator[Sequence[Example]]:
    """Runs of windows of at most `max_tokens`, or of one window if that is longer."""
    first, tokens = 0, 0
    for index, example in enumerate(examples):
        if index > first and tokens + example.n_inputs > max_tokens:
            yield examples[first:index]
            first, tokens = index, 0
        tokens += example.n_inputs
    yield examples[first:]
