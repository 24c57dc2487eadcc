"""A split as a PyTorch dataset, for trainers other than stavemill's own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from stavemill.common import StavemillError
from stavemill.dataset.opening import Dataset
from stavemill.tokenize.encoding import END_OF_SONG
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.labels import SongControls, control_choices
from stavemill.tokenize.vocabulary import Vocabulary
from stavemill.tokenize.windows import (
    TRANSPOSE,
    WINDOW_TOKENS,
    Span,
    beats_for,
    cover_song,
    cut_span,
    cut_window,
    transpositions,
    window_at,
)

IGNORED_LABEL = -100
"""What `torch.nn.functional.cross_entropy` and Transformers leave out of the loss."""
_FEWEST_TOKENS = 32
_DOUBLED_PARTS = 16
"""Room in a prefix for instruments that it names more than once."""
_DESCRIPTIONS = ("id", "genres", "instruments")


class TorchSongs(torch.utils.data.Dataset[dict[str, Any]]):
    """Items of `input_ids` and `n_prefix`, with the song's `id`, `genres`, `instruments` and own columns.

    `input_ids` is a prefix that states the `controls`, then a window of whole notes and at most `max_beats`.
    In `train` an item is a song, whose window is placed and transposed at random by torch's generator, so
    `torch.manual_seed` repeats it. In `valid` and `test` the items are successive windows, which hold each
    note once.

    Args:
        dataset: From `open_dataset`.
        split: `train`, `valid` or `test`.
        max_tokens: The most tokens in an item, with its prefix. With None, an item is a whole song.
        transpose: The most semitones by which a training window moves. True allows all twelve keys.
        max_beats: The most quarter notes in a window. By default a sixteenth of `max_tokens`, and at least 64.
        controls: The names of the controls that the prefix states.
    """

    def __init__(
        self,
        dataset: Dataset,
        split: str = "train",
        max_tokens: int | None = WINDOW_TOKENS,
        transpose: bool | int = True,
        max_beats: int | None = None,
        controls: Sequence[str] = (),
    ) -> None:
        if max_tokens is not None and max_tokens < _FEWEST_TOKENS:
            raise StavemillError(f"max_tokens must be at least {_FEWEST_TOKENS}, or None for whole songs.")
        self.dataset = dataset
        self.max_tokens = max_tokens
        self.max_beats = max_beats or beats_for(max(max_tokens or 0, WINDOW_TOKENS))
        self._shifts = transpositions(TRANSPOSE if transpose is True else int(transpose))
        names = controls.split(",") if isinstance(controls, str) else controls
        # From the training songs, so that every split has the same tokens.
        choices = control_choices(names, dataset.songs("train"))
        self._vocabulary = Vocabulary(dataset.vocabulary, {}).with_controls(choices, dataset.own_columns)
        self.vocabulary = tuple(self._vocabulary.tokens)
        """The dataset's tokens, then those of the controls."""

        # Arrow and NumPy, since each loader process would end up with its own copy of Python objects.
        songs = dataset.songs(split)
        self._descriptions = songs.select([*_DESCRIPTIONS, *dataset.own_columns]).combine_chunks()
        self._places = np.column_stack((songs["shard"], songs["row"]))
        self._split = split
        self._prefix_room = self._controls.prefix_room + (_DOUBLED_PARTS if "instrument" in choices else 0)
        self._spans = None if max_tokens is None or split == "train" else self._cover_songs(max_tokens)

    @cached_property
    def _controls(self) -> SongControls:
        return SongControls(self.dataset.tokenizer, self._vocabulary, self.dataset.songs(self._split))

    def __getstate__(self) -> dict[str, Any]:
        # Controls hold functions, which do not pickle. A loader that spawns makes them again.
        bare = replace(self._vocabulary)
        return {name: value for name, value in vars(self).items() if name != "_controls"} | {
            "_vocabulary": bare
        }

    def __len__(self) -> int:
        return len(self._places if self._spans is None else self._spans)

    def __getitem__(self, index: int) -> dict[str, Any]:
        song = range(len(self))[index] if self._spans is None else int(self._spans[index, 0])
        tokens, signatures = self.dataset.song_arrays(*self._places[song].tolist())
        encoding = self.dataset.tokenizer
        if self.max_tokens is None:
            window = cut_window(encoding, tokens, signatures, 1, len(tokens) - 1, 0)
        elif self._spans is not None:
            window, _ = cut_span(encoding, tokens, signatures, Span(*self._spans[index, 1:].tolist()))
        else:
            where, which = torch.rand(2).tolist()
            room, shift = (
                self.max_tokens - self._room_for_prefix(song),
                self._shifts[int(which * len(self._shifts))],
            )
            shift *= self._controls.can_transpose(song)
            window = window_at(encoding, tokens, signatures, where, room, self.max_beats, shift)
        prefix = self._vocabulary.prefix(self._controls.of(song, window), self._room_for_prefix(song))
        music = tokens[1:] if self.max_tokens is None else window.tokens
        return {
            **{name: self._descriptions[name][song].as_py() for name in self._descriptions.column_names},
            "input_ids": torch.from_numpy(np.concatenate((prefix, music), dtype=np.int64)),
            "n_prefix": len(prefix),
        }

    def _room_for_prefix(self, song: int) -> int:
        room = int(self._prefix_room[song])
        return room if self.max_tokens is None else min(room, self.max_tokens // 2)

    def _cover_songs(self, max_tokens: int) -> Ints:
        """A row for each window that has notes: its song, then its `Span`."""
        rows, encoding = [], self.dataset.tokenizer
        for song, place in enumerate(self._places.tolist()):
            tokens, _ = self.dataset.song_arrays(*place)
            spans = cover_song(encoding, tokens, max_tokens - self._room_for_prefix(song), self.max_beats)
            rows += [
                (song, *span)
                for span in spans
                if encoding.ends_note[tokens[span.first_new : span.stop]].any()
            ]
        return np.array(rows, np.int64)

    @staticmethod
    def collate(items: Sequence[dict[str, Any]]) -> dict[str, torch.Tensor]:
        """Pad items into `input_ids`, `attention_mask` and unshifted `labels`, each [batch, longest]."""
        labels = pad_sequence([item["input_ids"] for item in items], True, IGNORED_LABEL)
        is_token = labels != IGNORED_LABEL
        input_ids = labels.where(is_token, END_OF_SONG)
        for row, item in zip(labels, items, strict=True):
            row[1 : item["n_prefix"]] = IGNORED_LABEL
        return {"input_ids": input_ids, "attention_mask": is_token.long(), "labels": labels}
