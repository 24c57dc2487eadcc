"""A split as a PyTorch dataset, for trainers other than stavemill's own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from stavemill.common import StavemillError
from stavemill.dataset.opening import Dataset
from stavemill.tokenize.encoding import END_OF_SONG, START_OF_SONG
from stavemill.tokenize.windows import (
    TRANSPOSE,
    WINDOW_TOKENS,
    beats_for,
    cut_window,
    place_window,
    transpositions,
)

IGNORED_LABEL = -100
"""What `torch.nn.functional.cross_entropy` and Transformers leave out of the loss."""
_FEWEST_TOKENS = 32
_DESCRIPTIONS = ("id", "genres", "instruments")


class TorchSongs(torch.utils.data.Dataset[dict[str, Any]]):
    """One item a song: its `input_ids`, and the `id`, `genres` and `instruments` of the whole song.

    With `max_tokens`, `input_ids` is a window of whole notes and at most `max_beats`, after start-of-song.
    In `train` the window is placed and transposed at random, by torch's generator, so `torch.manual_seed`
    repeats it. In `valid` and `test` it is the song's opening. With `max_tokens=None` it is the whole song.
    """

    def __init__(
        self,
        dataset: Dataset,
        split: str = "train",
        max_tokens: int | None = WINDOW_TOKENS,
        transpose: bool | int = True,
        max_beats: int | None = None,
    ) -> None:
        if max_tokens is not None and max_tokens < _FEWEST_TOKENS:
            raise StavemillError(f"max_tokens must be at least {_FEWEST_TOKENS}, or None for whole songs.")
        self.dataset = dataset
        self.max_tokens = max_tokens
        self.max_beats = max_beats or beats_for(max(max_tokens or 0, WINDOW_TOKENS))
        self._is_random = split == "train"
        most_semitones = TRANSPOSE if transpose is True else int(transpose)
        self._shifts = transpositions(most_semitones if self._is_random else 0)
        # Arrow columns, since each loader process would end up with its own copy of Python objects.
        self._songs = dataset.songs(split).select(["shard", "row", *_DESCRIPTIONS]).combine_chunks()

    def __len__(self) -> int:
        return self._songs.num_rows

    def __getitem__(self, index: int) -> dict[str, Any]:
        song = {name: self._songs[name][index].as_py() for name in self._songs.column_names}
        tokens: Any
        tokens, signatures = self.dataset.song_arrays(song.pop("shard"), song.pop("row"))
        if self.max_tokens is not None:
            encoding = self.dataset.tokenizer
            where, which = torch.rand(2).tolist() if self._is_random else (0.0, 0.0)
            start, stop = place_window(encoding, tokens, where, self.max_tokens - 1, self.max_beats)
            shift = self._shifts[int(which * len(self._shifts))]
            window = cut_window(encoding, tokens, signatures, start, stop, shift)
            tokens = np.append(START_OF_SONG, window.tokens)
        return {"input_ids": torch.from_numpy(tokens.astype(np.int64)), **song}

    @staticmethod
    def collate(items: Sequence[dict[str, Any]]) -> dict[str, torch.Tensor]:
        """Pad items into `input_ids`, `attention_mask` and unshifted `labels`, each [batch, longest]."""
        labels = pad_sequence([item["input_ids"] for item in items], True, IGNORED_LABEL)
        is_token = labels != IGNORED_LABEL
        return {
            "input_ids": labels.where(is_token, END_OF_SONG),
            "attention_mask": is_token.long(),
            "labels": labels,
        }
