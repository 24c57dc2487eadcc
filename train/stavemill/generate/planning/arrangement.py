"""All that is settled about one piece before its notes are written."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stavemill.generate.constraints import Limits
from stavemill.inputs.layout import Layout
from stavemill.inputs.plan import BAR, CHORD, PART_BAR, NoteTable, Plan, unknown, with_chords
from stavemill.score import DRUMS
from stavemill.score.chords import ChordSymbol
from stavemill.tokenize.barred import BarredEncoding, Bars
from stavemill.tokenize.grid import Ints, changes
from stavemill.tokenize.state import NONE, Records


class Barring(NamedTuple):
    """Each bar's steps, and the indices of its meter and its tempo in the encoding."""

    lengths: Ints
    meters: Ints
    tempos: Ints

    @classmethod
    def of(cls, encoding: BarredEncoding, bars: Bars, signatures: Ints) -> "Barring":
        return cls(np.diff(encoding.cuts(bars.heads)[1]), *encoding.meters_and_tempos(signatures))

    @classmethod
    def even(cls, lengths: Sequence[int], meter: int, tempo: int) -> "Barring":
        return cls(np.array(lengths), np.full(len(lengths), meter), np.full(len(lengths), tempo))

    def take(self, bars: Sequence[int]) -> "Barring":
        return Barring(*(column[list(bars)] for column in self))

    def then(self, later: "Barring") -> "Barring":
        return Barring(*map(np.concatenate, zip(self, later, strict=True)))


class Arrangement:
    """Its bars and steps count from the piece's start, which includes any music that the user gave.

    Attributes:
        heads: Each bar's first tokens, from its bar line on. The model is given them.
        new_bars: Those that the model writes in.
        edges: Each bar's start, then the end of the last.
        bars, chords: As in a `Plan`.
        playing: By part: what it plays in each bar.
        limits: Those of the parts that have their own.
        titles: By part: what the user may call it, beside its instrument.
        voices: The names of the parts that must not cross, from the highest down.
        symbols: The chords that were typed, with steps for ticks.
        copies: By bar: the earlier bar that it repeats.
        contrasts: By bar of a section that is new: the bars in its place in the earlier sections.
        last_chord: The step at which every part strikes the chord that closes the piece, if one does.
        given: The user's notes that sound with the new ones.
    """

    def __init__(self, layout: Layout, barring: Barring, new_bars: range) -> None:
        assert isinstance(layout.encoding, BarredEncoding)
        self.encoding, self.turns, self.barring, self.new_bars = (
            layout.encoding,
            layout.turns,
            barring,
            new_bars,
        )
        heads, head_bar = self.encoding.heads(*barring)
        self.heads: list[Ints] = np.split(heads, changes(head_bar).nonzero()[0][1:])
        self.edges: Ints = np.r_[0, barring.lengths.cumsum()]
        self.bars, self.chords = unknown(BAR, len(self.heads)), unknown(CHORD, 0)
        self.titles: dict[int, list[str]] = {}
        self.symbols: list[ChordSymbol] = []
        self.playing: dict[int, Records] = {}
        self.limits: dict[int, Limits] = {}
        self.voices: dict[int, str] = {}
        self.copies: dict[int, int] = {}
        self.contrasts: dict[int, list[int]] = {}
        self.last_chord: int | None = None
        self.given: NoteTable | None = None

    @property
    def start(self) -> int:
        return int(self.edges[self.new_bars.start])

    @property
    def end(self) -> int:
        return int(self.edges[self.new_bars.stop])

    @property
    def beats(self) -> np.ndarray:
        """The quarter notes in each bar."""
        return np.diff(self.edges) / self.encoding.steps_per_beat

    def is_drum(self, part: int) -> bool:
        return part // self.encoding.parts_per_sound == DRUMS

    def cells(self, part: int) -> Records:
        """What a part plays in each bar. A new part starts out silent."""
        if part not in self.playing:
            self.playing[part] = unknown(PART_BAR, len(self.heads))
            self.playing[part]["notes"] = 0
        return self.playing[part]

    def forget_chords(self, start: int) -> None:
        """Leave the chords to the model from a step on."""
        self.chords = with_chords(self.chords, unknown(CHORD, 0), start, int(self.edges[-1]))

    def chords_in(self, bar: int) -> Ints:
        """[steps, 2]: the root and the tones of the chord at each step of a bar."""
        chords = np.concatenate((unknown(CHORD, 1), self.chords))
        in_force = chords[self.chords["start"].searchsorted(np.arange(*self.edges[bar : bar + 2]), "right")]
        return np.c_[in_force["root"], in_force["tones"]]

    def plan(self) -> Plan:
        parts = sorted(self.playing, key=self.turns.item)
        playing = unknown(PART_BAR, len(self.heads), len(parts))
        for slot, part in enumerate(parts):
            playing[:, slot] = self.playing[part]
        for lane in ("register", "loudness"):
            playing[lane][playing["notes"] == 0] = NONE
        return Plan(self.bars, self.chords, np.array(parts, np.int64), playing)
