"""A model's loss on held-out windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from stavemill.common import StavemillError
from stavemill.dataset import Dataset, shares_work
from stavemill.model.attention import packed_attention
from stavemill.model.runs import Run
from stavemill.model.transformer import NOT_SCORED, Transformer
from stavemill.tokenize import Encoding, Kind
from stavemill.tokenize.grid import Ints
from stavemill.train.batches import Example, in_groups, pack
from stavemill.train.stepper import tokens_that_fit


@dataclass(frozen=True)
class Losses:
    loss: float
    """Nats a token."""
    bits_per_note: float
    """All of the music's tokens over its notes, which unlike `loss` can be compared between encodings."""
    by_token_type: dict[str, float]
    window_nats: NDArray[np.float64]
    window_notes: Ints


@torch.no_grad()
def score_examples(
    model: Transformer, dtype: torch.dtype, encoding: Encoding, examples: Sequence[Example]
) -> Losses:
    device = model.head.weight.device
    model.eval()
    nats, window_nats = np.zeros(len(encoding.vocabulary)), []
    for group in in_groups(
        examples, min(tokens_that_fit(model, device, dtype), 4096 if device.type == "cpu" else 32768)
    ):
        columns, bounds = pack(group)
        inputs, positions, targets = columns.to(device)
        attend = packed_attention(bounds, model.shape.context, device, dtype)
        # Compiling the model a second time would take longer than it could save.
        with torch.compiler.set_stance("force_eager"):
            losses = model(inputs, positions, attend, dtype, targets).cpu()
        window_nats += [float(each.sum()) for each in losses.split(bounds.diff().tolist())]
        scored = columns[2] != NOT_SCORED
        nats += np.bincount(columns[2][scored].numpy(), losses[scored].numpy(), len(nats))
    counts = np.bincount(np.concatenate([example.music for example in examples]), minlength=len(nats))
    kind_nats, kind_counts = np.bincount(encoding.kinds, nats), np.bincount(encoding.kinds, counts)
    return Losses(
        float(nats.sum() / counts.sum()),
        float(nats.sum() / log(2) / counts[encoding.ends_note].sum()),
        {
            Kind(int(kind)).name.lower(): float(kind_nats[kind] / kind_counts[kind])
            for kind in np.flatnonzero(kind_counts)
        },
        np.array(window_nats),
        np.array([encoding.ends_note[example.music].sum() for example in examples]),
    )


def held_out(run: Run, dataset: Dataset, split: str) -> pa.Table:
    """A split's songs, less any work that the run, or one that it was fine-tuned from, trained on."""
    if dataset.tokenizer is not run.encoding:
        raise StavemillError(
            f"{run.path} uses the {run.encoding.name} encoding and {dataset.path} the {dataset.encoding} one. "
            f"Build the dataset with --encoding {run.encoding.name}."
        )
    songs = dataset.songs(split)
    if not len(songs) or (run.manifest_sha256 == dataset.manifest_sha256 and not run.settings.init):
        return songs
    return songs.filter(pa.array(~shares_work(dataset.fingerprints(split), run.trained_works())))
