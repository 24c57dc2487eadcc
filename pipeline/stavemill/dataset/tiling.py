"""Windows that follow one another through a song, so that each of its notes is in exactly one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stavemill.tokenize.encoding import END_OF_SONG, Encoding, Tokens
from stavemill.tokenize.grid import Ints


class Tile(NamedTuple):
    start: int
    stop: int
    share: int = 0
    n_shares: int = 1
    """Over 1 for a bar that no window can hold, whose notes are shared out among several."""


def tile_song(encoding: Encoding, song: Tokens, max_tokens: int, max_beats: int) -> Iterator[Tile]:
    """Runs of whole bars, or of whole beats where the encoding has no bars. Silence starts none."""
    offsets, steps = encoding.cuts(song)
    room, span = max_tokens - encoding.room_to_restate(max_tokens), max_beats * encoding.steps_per_beat
    beyond = 0
    for first in encoding.ends_note[song[offsets[1:] - 1]].nonzero()[0].tolist():
        if first < beyond:
            continue
        start = int(offsets[first])
        fitting = min(
            offsets.searchsorted(start + room, "right"), steps.searchsorted(steps[first] + span, "right")
        )
        beyond = max(int(fitting) - 1, first + 1)
        stop = int(offsets[beyond])
        n_shares = _count_shares(encoding, song, start, stop, max_tokens) if stop - start > room else 1
        yield from (Tile(start, stop, share, n_shares) for share in range(n_shares))


def share_of(encoding: Encoding, bar: Ints, share: int, n_shares: int) -> Ints:
    """Some successive notes of a window, where they were in it. Only the last share keeps an end-of-song."""
    score = encoding.decode(bar)
    chosen = np.zeros(len(score), bool)
    chosen[np.array_split(score.onset.argsort(kind="stable"), n_shares)[share]] = True
    tokens = encoding.encode(score.select(chosen)).tokens.astype(np.int64)
    notes = tokens[1 : encoding.ends_note[tokens].nonzero()[0][-1] + 1]
    return np.append(notes, END_OF_SONG) if share == n_shares - 1 and bar[-1] == END_OF_SONG else notes


def _count_shares(encoding: Encoding, song: Tokens, start: int, stop: int, max_tokens: int) -> int:
    bar = encoding.excerpt(song, start, stop)
    n_notes, n_shares = int(encoding.ends_note[bar].sum()), 1 + len(bar) // max_tokens
    while n_shares < n_notes and any(
        len(share_of(encoding, bar, share, n_shares)) >= max_tokens for share in range(n_shares)
    ):
        n_shares *= 2
    return min(n_shares, n_notes)
