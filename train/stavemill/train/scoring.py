"""A model's loss on held-out windows."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from math import log

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray

from stavemill.common import StavemillError
from stavemill.dataset import Dataset
from stavemill.dataset.works import shares_work
from stavemill.dataset.works.titles import LISTED_TITLES, title_hashes
from stavemill.inputs.layout import Example
from stavemill.inputs.packing import NOT_SCORED, in_groups
from stavemill.model.runs import Run
from stavemill.model.transformer import Transformer
from stavemill.tokenize import Encoding, Kind
from stavemill.tokenize.grid import Ints
from stavemill.train.stepping.micro_batches import MicroBatchRunner
from stavemill.train.stepping.threads import ONE_THREAD, Threads

_TOKENS_AT_ONCE = {"cpu": 2048, "mps": 8192, "cuda": 32_768}


@dataclass(frozen=True)
class Losses:
    loss: float
    """Nats a token."""
    bits_per_note: float
    """All of the music's tokens over its notes, which unlike `loss` can be compared between encodings."""
    by_token_type: dict[str, float]
    window_nats: NDArray[np.float64]
    window_notes: Ints


def score_examples(
    model: Transformer,
    dtype: torch.dtype,
    encoding: Encoding,
    examples: Sequence[Example],
    threads: Threads = ONE_THREAD,
) -> Losses:
    """Only scored tokens count, and only the notes that they end."""
    runner = MicroBatchRunner(model.eval(), dtype)
    groups = scoring_groups(runner, examples)
    # Compiling the model a second time would take longer than it could save.
    with torch.compiler.set_stance("force_eager") if model.is_compiled else nullcontext():
        results = threads.run(partial(scored_tokens, runner, group) for group in groups)
    tokens, nats = (np.concatenate(column) for column in zip(*results, strict=True))
    window = np.repeat(np.arange(len(examples)), [example.n_scored for example in examples])
    kinds, ends_note = encoding.kinds[tokens], encoding.ends_note[tokens]
    return Losses(
        float(nats.mean()),
        float(nats.sum() / log(2) / ends_note.sum()),
        {Kind(kind).name.lower(): float(nats[kinds == kind].mean()) for kind in np.unique(kinds).tolist()},
        np.bincount(window, nats, len(examples)).astype(np.float64),
        np.bincount(window[ends_note], minlength=len(examples)),
    )


def scoring_groups(runner: MicroBatchRunner, examples: Sequence[Example]) -> Iterator[Sequence[Example]]:
    return in_groups(examples, min(runner.tokens_that_fit(), _TOKENS_AT_ONCE[runner.hardware.kind]))


@torch.no_grad()
def scored_tokens(runner: MicroBatchRunner, examples: Sequence[Example]) -> tuple[Ints, NDArray[np.float64]]:
    batch = runner.pack(examples)
    targets, nats = batch.targets.numpy(), runner.losses(batch).cpu().numpy()
    return targets[targets != NOT_SCORED], nats[targets != NOT_SCORED].astype(np.float64)


def held_out(run: Run, dataset: Dataset, split: str) -> pa.Table:
    """A split's songs, less any work that the run or one of its bases trained on, by notes or title.

    A song that one of them held out itself stays held out from it, since that split may be the user's own word.
    """
    if dataset.tokenizer is not run.encoding:
        raise StavemillError(
            f"{run.path} uses the {run.encoding.name} encoding and {dataset.path} the {dataset.encoding} one. "
            f"Build the dataset with --encoding {run.encoding.name}."
        )
    songs, works = dataset.songs(split), cache(run.trained_works)
    is_seen = np.zeros(len(songs), bool)

    def were_in(their_split: str, generation: int) -> NDArray[np.bool_]:
        ids = run.song_ids(their_split, generation)
        return np.zeros_like(is_seen) if ids is None else pc.is_in(songs["id"], ids).to_numpy()

    stop = 0
    for generation, learnt in enumerate(run.lineage):
        start, stop = stop, stop + learnt.n_songs
        if learnt.manifest_sha256 == dataset.manifest_sha256 or not len(songs):
            continue
        is_seen |= were_in("train", generation)
        in_doubt = ~(is_seen | were_in("valid", generation) | were_in("test", generation))
        if in_doubt.any():
            is_seen[in_doubt] = shares_work(dataset.fingerprints(split)[in_doubt], works()[start:stop])
            is_seen |= in_doubt & _have_trained_title(run, generation, dataset, songs)
    return songs.filter(pa.array(~is_seen))


def _have_trained_title(run: Run, generation: int, dataset: Dataset, songs: pa.Table) -> NDArray[np.bool_]:
    """Which songs have the title and composer of a training song. Runs record those from format version 3."""
    found, recorded = np.zeros(len(songs), bool), run.song_table()
    if recorded is not None and "titles" in recorded.column_names:
        trained = pc.list_flatten(recorded["titles"].filter(pc.equal(recorded["generation"], generation)))
        titles = title_hashes(dataset.listing(LISTED_TITLES), songs["id"])
        found[pc.list_parent_indices(titles).filter(pc.is_in(titles.flatten(), trained)).to_numpy()] = True
    return found
