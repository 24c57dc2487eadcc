"""The order of a window's tokens, the same for training, scoring, sampling and guidance.

    a plain window:    prefix  music
    for infilling:     prefix  given notes  start-of-answer [its instruments]  missing notes

Both sections of an infilling window have the same bars. A bar's cue, if it has one, follows its bar line.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stavemill.inputs.spec import InputSpec
from stavemill.tokenize import Encoding, Kind
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.vocabulary import MAX_PREFIX_TOKENS, Controls, Vocabulary

ANSWER_CUE = "start-of-answer"


class Example(NamedTuple):
    """A window that is laid out. Its prefix is read, and each token of its music is a target."""

    prefix: list[int]
    music: Ints
    unscored: Ints = np.zeros(0, np.int64)
    """The offsets in `music` of tokens that are read but are no target, such as cues."""
    song: int = -1
    """For a held-out window, its row among the songs."""

    @property
    def tokens(self) -> Ints:
        return np.concatenate((self.prefix, self.music))

    @property
    def n_inputs(self) -> int:
        return len(self.prefix) + len(self.music) - 1

    @property
    def n_scored(self) -> int:
        return len(self.music) - len(self.unscored)


class Infill(NamedTuple):
    """What a model sees before it writes the missing notes."""

    given: Ints | None
    """The window's music without those notes. With None the missing notes stand alone, as guidance needs."""
    gap: range
    """The bars that lack notes, counted from the window's first."""
    instruments: Sequence[str] = ()
    """Those that play the missing notes, if the model is told."""


@dataclass(frozen=True)
class Layout:
    spec: InputSpec
    encoding: Encoding
    vocabulary: Vocabulary

    @cached_property
    def has_cues(self) -> bool:
        """Whether the model has the tokens with which it learns to infill and to end a piece when told."""
        return ANSWER_CUE in self.vocabulary.ids

    def window(
        self,
        controls: Controls,
        music: Ints,
        infill: Infill | None = None,
        last_bar: int | None = None,
        max_prefix: int = MAX_PREFIX_TOKENS,
    ) -> Example:
        """Lay a window out.

        Args:
            controls: What the model is told of the piece.
            music: The tokens to learn, or those that were sampled so far. With `infill`, only the missing notes.
            infill: The notes that the model is given, if any.
            last_bar: The piece's last bar, counted from the window's first, if cues are to count down to it.
            max_prefix: The most tokens that the controls may take.
        """
        gap = infill.gap if infill else range(0)
        music = self._with_cues(music, gap, last_bar)
        if infill and infill.given is not None:
            named = (self.vocabulary.token_of("instrument", name) for name in infill.instruments)
            opener = [self.vocabulary.ids[ANSWER_CUE], *sorted(token for token in named if token is not None)]
            music = np.concatenate((self._with_cues(infill.given, gap, None), opener, music))
        is_cue = music >= len(self.encoding.vocabulary)
        return Example(self.vocabulary.prefix(controls, max_prefix), music, is_cue.nonzero()[0])

    def cue_of(self, bar: int, gap: range, last_bar: int | None) -> int | None:
        """The token that follows a bar's line, if any."""
        if bar in gap:
            return self.vocabulary.ids["gap"]
        return None if last_bar is None else self.vocabulary.ids.get(f"bars-left_{last_bar - bar + 1}")

    def _with_cues(self, music: Ints, gap: range, last_bar: int | None) -> Ints:
        if not gap and last_bar is None:
            return music
        pieces: list[Ints | list[int]] = []
        start = 0
        for bar, barline in enumerate((music == self.encoding.first[Kind.BAR]).nonzero()[0].tolist()):
            if (cue := self.cue_of(bar, gap, last_bar)) is not None:
                pieces += [music[start : barline + 1], [cue]]
                start = barline + 1
        return np.concatenate((*pieces, music[start:]))
