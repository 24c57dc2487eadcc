"""The order of a window's tokens, the same for training, scoring, sampling and guidance.

    a plain window:    prefix  music
    for infilling:     prefix  given notes  start-of-answer [its instruments]  missing notes

Both sections of an infilling window have the same bars. A bar's cue, if it has one, follows its bar line. A run
with lanes has a plan beside its tokens, and its prefix is start-of-song alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stavemill.inputs.plan import NO_PLAN, Plan, writing_order
from stavemill.inputs.spec import InputSpec
from stavemill.tokenize import Encoding, Kind
from stavemill.tokenize.barred import PART_FIRST, BarredEncoding
from stavemill.tokenize.encoding import END_OF_SONG, START_OF_SONG
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.vocabulary import MAX_PREFIX_TOKENS, Controls, Vocabulary

ANSWER_CUE = "start-of-answer"
MAX_PIECE_VALUES = 12
"""How many values of the piece's controls, such as its genres and composer, a run with lanes reads."""
OWN_LANES = ("key", "instrument")
"""Controls that the plan states bar by bar."""


class Example(NamedTuple):
    """A window that is laid out. Its prefix is read, and each token of its music is a target."""

    prefix: list[int]
    music: Ints
    unscored: Ints = np.zeros(0, np.int64)
    """The offsets in `music` of tokens that are read but are no target, such as cues."""
    song: int = -1
    """For a held-out window, its row among the songs."""
    plan: Plan = NO_PLAN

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

    @property
    def note_kinds(self) -> tuple[Kind, ...]:
        """The order of a note's tokens."""
        kinds = self.encoding.note_kinds
        return tuple(kinds[column] for column in PART_FIRST) if self.spec.order == "part" else kinds

    @cached_property
    def turns(self) -> Ints:
        assert isinstance(self.encoding, BarredEncoding)
        return writing_order(self.encoding)

    def window(
        self,
        controls: Controls,
        music: Ints,
        infill: Infill | None = None,
        last_bar: int | None = None,
        plan: Plan = NO_PLAN,
        max_prefix: int = MAX_PREFIX_TOKENS,
    ) -> Example:
        """Lay a window out.

        Args:
            controls: What the model is told of the piece.
            music: The tokens to learn, or those that were sampled so far. With `infill`, only the missing notes.
            infill: The notes that the model is given, if any.
            last_bar: The piece's last bar, counted from the window's first, if cues are to count down to it.
            plan: The lanes from the notes, for a run that has them.
            max_prefix: The most tokens that the controls may take.
        """
        gap = infill.gap if infill else range(0)
        music, has_given = self._with_cues(self.arranged(music), gap, last_bar), False
        if infill and infill.given is not None:
            named = [self.vocabulary.token_of("instrument", name) for name in infill.instruments]
            opener = [] if self.spec.lanes else sorted(token for token in named if token is not None)
            given, has_given = self._with_cues(self.arranged(infill.given), gap, None), True
            music = np.concatenate((given, [self.vocabulary.ids[ANSWER_CUE], *opener], music))
        cues = (music >= len(self.encoding.vocabulary)).nonzero()[0]
        if not self.spec.lanes:
            return Example(self.vocabulary.prefix(controls, max_prefix), music, cues)
        values = (
            self.vocabulary.token_of(name, value)
            for name, its_values in controls.items()
            if name not in OWN_LANES
            for value in its_values
        )
        tokens = np.array(sorted(token for token in values if token is not None)[:MAX_PIECE_VALUES], np.int64)
        return Example(
            [START_OF_SONG], music, cues, plan=plan._replace(controls=tokens, is_for_answer=has_given)
        )

    def arranged(self, music: Ints) -> Ints:
        """Music with each bar's notes in the run's order."""
        if self.spec.order == "time" or not len(music):
            return music
        assert isinstance(self.encoding, BarredEncoding)
        n_music = len(music) - int(music[-1] == END_OF_SONG)
        bars = self.encoding.read(music[:n_music])
        turn = self.turns.take(self.encoding.part_of_notes(bars.notes))
        order = (bars.note_bar * len(self.turns) + turn).argsort(kind="stable")
        written = self.encoding.write(bars._replace(notes=bars.notes.take(order, axis=0)), by_part=True)
        return np.concatenate((written, music[n_music:]))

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
