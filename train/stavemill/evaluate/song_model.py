"""A run's model, applied to whole songs of which it is told nothing in advance."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from stavemill.inputs.layout import Example
from stavemill.inputs.packing import NOT_SCORED
from stavemill.model.hardware import pick_device, pick_dtype
from stavemill.model.runs import Run
from stavemill.tokenize import Song
from stavemill.tokenize.windows import Span, Window, cover_song, cut_span
from stavemill.train.batches import FIXED_PREFIX_TOKENS
from stavemill.train.scoring import scored_tokens, scoring_groups
from stavemill.train.stepping.micro_batches import MicroBatchRunner

Vector = NDArray[np.float32]


class SongModel:
    def __init__(self, run: Run, device: str = "auto") -> None:
        chosen = pick_device(device)
        dtype = pick_dtype(chosen)
        self.run, self.runner = run, MicroBatchRunner(run.load_model(chosen, dtype), dtype)
        self.room = run.settings.context - FIXED_PREFIX_TOKENS

    def example(self, window: Window) -> Example:
        """With no plan, and no controls unless the run never saw a window without them.

        Lanes and controls are read off the very notes that are to be predicted, so they would give those away.
        """
        run = self.run
        controls = {
            name: control.of_window(run.encoding, window)
            for name, control in run.vocabulary.controls.items()
            if control.of_window and not run.settings.drop_controls
        }
        return run.layout.window(controls, window.tokens, max_prefix=FIXED_PREFIX_TOKENS)

    def covering(self, song: Song, overlap: float) -> Iterator[tuple[Span, Example]]:
        """Windows that score each of a song's notes once."""
        encoding = self.run.encoding
        for span in cover_song(encoding, song.tokens, self.room, self.run.settings.context_beats, overlap):
            window, n_old = cut_span(encoding, song.tokens, song.signatures, span)
            n_old = len(self.run.layout.arranged(window.tokens[:n_old]))
            yield span, self.example(window)._replace(unscored=np.arange(n_old))

    def nats(self, examples: Sequence[Example]) -> NDArray[np.float64]:
        """Of each scored token."""
        groups = scoring_groups(self.runner, examples)
        return np.concatenate([scored_tokens(self.runner, group)[1] for group in groups])

    @torch.no_grad()
    def mean_hidden_state(self, examples: Sequence[Example]) -> Vector:
        total = torch.zeros(self.run.settings.width)
        for group in scoring_groups(self.runner, examples):
            batch = self.runner.pack(group)
            is_music = self.runner.to_device(batch.targets != NOT_SCORED)
            total += self.runner.hidden_states(batch)[is_music].float().sum(0).cpu()
        return total.numpy() / np.float32(sum(example.n_scored for example in examples))
