"""What came next, earlier in a window, when things stood as they do now.

Music repeats itself, and a small model spends most of its training on learning to look back. Recall does the looking:
for each *likeness*, such as the same part at the same place in the bar, it lists the tokens that followed the latest
such moments. The model only learns how far to trust each list.

Like attention it has two forms: `Recall` for whole windows on the model's device, and `Recollections` for sampling.
"""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stavemill.tokenize.grid import Ints
from stavemill.tokenize.state import States


class Likeness(NamedTuple):
    same: tuple[str, ...]
    """Fields of the state, or some of `_TOKENS`."""
    reach: int
    """How many moments its list holds, oldest first. A token counts at its latest, and the other places hold 0."""


_TOKENS = ("token", "one before", "two before", "three before")
_PART = ("instrument", "part")
LIKENESSES = (
    Likeness((), 64),
    Likeness(_PART, 64),
    Likeness((*_PART, "position"), 32),
    Likeness((*_PART, "part's pitch"), 32),
    Likeness((*_PART, "position", "part's pitch", "token"), 4),
    Likeness(_TOKENS, 4),
)
N_RECALLED = sum(likeness.reach for likeness in LIKENESSES)
_LONGEST_REACH = max(likeness.reach for likeness in LIKENESSES)


def age_classes() -> Tensor:
    """For each place in the lists, which share of trust it takes: one for each doubling of age in each list."""
    ages = [
        (index, (age - 1).bit_length())
        for index, each in enumerate(LIKENESSES)
        for age in range(each.reach, 0, -1)
    ]
    classes = sorted(set(ages))
    return torch.tensor([classes.index(each) for each in ages])


class Recall(nn.Module):
    """Two moments are alike if their *marks* are equal: sums of what must be the same, each times a large number."""

    factors: Tensor
    last_places: Tensor

    def __init__(self, states: States) -> None:
        super().__init__()
        self.n_music = len(states.encoding.vocabulary)
        self.n_rows = self.n_music * len(LIKENESSES)
        fields = [name for name in states.fields if any(name in each.same for each in LIKENESSES)]
        self.field_rows = [states.row_of(name) for name in fields]
        counts = [
            [name in (*each.same, "window") for name in ("window", *_TOKENS, *fields)] for each in LIKENESSES
        ]
        self.host_factors = np.array(counts) * np.random.default_rng(0).integers(2**46, size=len(counts[0]))
        last_places = np.cumsum([each.reach for each in LIKENESSES]) - 1
        self.register_buffer("factors", torch.from_numpy(self.host_factors), persistent=False)
        self.register_buffer("last_places", torch.from_numpy(last_places), persistent=False)

    def forward(self, tokens: Tensor, follows: Tensor, state: Tensor) -> Tensor:
        """[tokens, `N_RECALLED`]. No shape depends on a value, so a GPU can record it in a graph."""
        recent = (tokens.roll(back) for back in range(len(_TOKENS)))
        values = torch.stack(((~follows).cumsum(0), *recent, *(state[row] for row in self.field_rows)))
        # In this order, the moments that are like one lie just before it.
        marks, order = (self.factors[:, :, None] * values).sum(1).sort(stable=True)
        followers = (tokens * (tokens < self.n_music)).roll(-1).short()[order]
        lives = F.pad(_lives(marks, followers), (_LONGEST_REACH, 0))
        followers = F.pad(followers, (_LONGEST_REACH, 0))
        places = torch.arange(len(tokens), device=tokens.device).expand_as(order)
        places = torch.empty_like(order).scatter_(1, order, places)
        ages = torch.arange(_LONGEST_REACH, 0, -1, dtype=torch.int16, device=tokens.device)
        lists = []
        for index, (_, reach) in enumerate(LIKENESSES):
            earlier, life = (
                each[index, _LONGEST_REACH - reach : -1].unfold(0, reach, 1) for each in (followers, lives)
            )
            lists.append((earlier * (life - ages[-reach:] + 1).clamp_(0, 1)).index_select(0, places[index]))
        return torch.cat(lists, 1)

    def latest_rows(self, recalled: Tensor) -> Tensor:
        """The last token of each list, as a row in a table of `n_rows`."""
        lists = torch.arange(len(LIKENESSES), device=recalled.device)
        return recalled.index_select(1, self.last_places) + self.n_music * lists


def _lives(marks: Tensor, followers: Tensor) -> Tensor:
    """For how many of the next moments each follower is listed: until it follows again, or they are unlike."""
    n_tokens = marks.shape[1]
    alike, order = followers.sort(stable=True)
    again = F.pad(torch.where(alike[:, 1:] == alike[:, :-1], order[:, 1:], n_tokens), (0, 1), value=n_tokens)
    again = torch.empty_like(order).scatter_(1, order, again)
    last = torch.minimum(again, torch.searchsorted(marks, marks, right=True) - 1)
    return (last - torch.arange(n_tokens, device=marks.device)).clamp(max=_LONGEST_REACH).short()


class _Row:
    def __init__(self) -> None:
        self.by_mark: list[dict[int, array[int]]] = [{} for _ in LIKENESSES]
        self.lists: list[array[int]] = []

    def read(self, follower: int, marks: Sequence[int]) -> None:
        for each in self.lists:
            if follower in each:
                each[each.index(follower)] = 0
            del each[0]
            each.append(follower)
        self.lists = [
            known.get(mark) or known.setdefault(mark, array("h", bytes(2 * likeness.reach)))
            for known, mark, likeness in zip(self.by_mark, marks, LIKENESSES, strict=True)
        ]


class Recollections:
    """The lists of some rows, kept up a token at a time. *Columns* are tokens with their state below."""

    def __init__(self, recall: Recall, contexts: Sequence[Ints]) -> None:
        self.recall, self.rows = recall, [_Row() for _ in contexts]
        self.recent = np.zeros((len(_TOKENS), len(contexts)), np.int64)
        for index, (row, columns) in enumerate(zip(self.rows, contexts, strict=True)):
            tokens = np.pad(columns[0], (len(_TOKENS), 0))
            recent = np.lib.stride_tricks.sliding_window_view(tokens, len(_TOKENS))[:, ::-1].T
            self.recent[:, index] = recent[:, -1]
            self._read([row] * columns.shape[1], recent[:, 1:], columns)

    def read(self, columns: Ints) -> Ints:
        """Add a token to each row, and give [`N_RECALLED`, rows]."""
        self.recent = np.concatenate((columns[:1], self.recent[:-1]))
        self._read(self.rows, self.recent, columns)
        lists = b"".join([each for row in self.rows for each in row.lists])
        return np.frombuffer(lists, np.int16).reshape(-1, N_RECALLED).T.astype(np.int64)

    def keep(self, rows: Sequence[int] | Ints) -> None:
        self.rows, self.recent = [self.rows[row] for row in rows], self.recent[:, rows]

    def _read(self, rows: Sequence[_Row], recent: Ints, columns: Ints) -> None:
        recall = self.recall
        marks = (
            np.concatenate((recent, columns[1:].take(recall.field_rows, axis=0))).T
            @ recall.host_factors[:, 1:].T
        )
        for row, token, its_marks in zip(rows, columns[0].tolist(), marks.tolist(), strict=True):
            row.read(token if token < recall.n_music else 0, its_marks)
