"""From played time back to the written bars. A bar that is repeated takes its notes from one of its passes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stavemill.formats.engraving.quantise import Bars, lay_bars
from stavemill.formats.notation.written import Ints
from stavemill.score import Key, Meter, Score
from stavemill.score.bars import bar_meters

_SHORTEST = 32
"""128th notes to a quarter. Engraved bars are a whole number of them."""


class Folded(NamedTuple):
    """A part's notes in some of its written bars."""

    notes: Score
    """Timed by `WrittenBars.engraved`."""
    played_onset: dict[int, int]
    """For each of those bars, the tick at which the pass that it is taken from starts."""
    held_in: defaultdict[int, set[int]]
    """For a bar at which a passage starts, the pitches that sound on from before it."""
    held_out: defaultdict[int, set[int]]
    """Likewise past the end of a passage's last bar."""


@dataclass(frozen=True, eq=False)
class WrittenBars:
    """The bars of a document, counted from 0, beside the score that they play."""

    score: Score
    order: list[int]
    """The written bar of each played bar."""
    lengths: list[int]
    """Of each written bar, in the score's ticks."""

    @cached_property
    def played_edges(self) -> Ints:
        return np.cumsum([0, *(self.lengths[bar] for bar in self.order)])

    @cached_property
    def first_onsets(self) -> Ints:
        """When each written bar is first played. One that never is takes the time of the bar before."""
        onsets = np.full(len(self.lengths), -1)
        onsets[self.order[::-1]] = self.played_edges[-2::-1]
        was_played = np.where(onsets >= 0, np.arange(len(onsets)), 0)
        return np.maximum(onsets[np.maximum.accumulate(was_played)], 0)

    @cached_property
    def keys(self) -> list[Key]:
        """The concert key at the start of each written bar."""
        keys = [Key(0, 0), *self.score.keys]
        in_force = np.searchsorted([key.tick for key in keys[1:]], self.first_onsets, "right")
        return [keys[index] for index in in_force.tolist()]

    @cached_property
    def engraved(self) -> Bars:
        """The written bars in a row, each cut to a length that note values add up to."""
        step = self.score.resolution // _SHORTEST
        edges = np.cumsum([0, *(max(length // step, 1) * step for length in self.lengths)])
        meters = zip(edges.tolist(), bar_meters(self.score, self.first_onsets), strict=False)
        row = Score.from_notes(
            self.score.resolution,
            *[[]] * 3,
            barlines=edges,
            meters=tuple(Meter(tick, *meter[1:]) for tick, meter in meters),
        )
        laid = lay_bars(row)
        return replace(laid, played=edges, written=edges, meters=laid.meters[: len(self.lengths)])

    @cached_property
    def neighbours(self) -> tuple[defaultdict[int, set[int]], defaultdict[int, set[int]]]:
        """The bars that are played just before each written bar, and just after. The start of the piece is -1."""
        before, after = defaultdict(set), defaultdict(set)
        for bar, following in pairwise([-1, *self.order]):
            before[following].add(bar)
            after[bar].add(following)
        return before, after

    def played_bars(self, onset: Ints, end: Ints) -> list[int]:
        """Those in which any of these notes sounds."""
        n_bars = len(self.order)
        first = np.minimum(self.played_edges.searchsorted(onset, "right") - 1, n_bars)
        stop = np.minimum(self.played_edges.searchsorted(end), n_bars)
        change = np.bincount(first, minlength=n_bars + 1) - np.bincount(stop, minlength=n_bars + 1)
        return np.flatnonzero(change.cumsum()[:n_bars] > 0).tolist()

    def passes(self, changed: Sequence[int], chosen: range | None) -> dict[int, int]:
        """For the written bar of each changed played bar, its first pass among those chosen, or else changed."""
        wanted = {self.order[played] for played in changed}
        passes: dict[int, int] = {}
        for played in (*(chosen or ()), *changed):
            if played < len(self.order) and self.order[played] in wanted:
                passes.setdefault(self.order[played], played)
        return dict(sorted(passes.items()))

    def fold(self, notes: Score, passes: Mapping[int, int]) -> Folded:
        """The notes that sound in the played bars of `passes`, cut to fit their written bars.

        A pass beyond the last played bar stands for silence.
        """
        edges, ends = self.engraved.written, notes.onset + notes.duration
        held_in, held_out = defaultdict(set), defaultdict(set)
        pieces = [np.zeros((3, 0), np.int64)]
        for first, last in self._passages({bar: at for bar, at in passes.items() if at < len(self.order)}):
            start = self.played_edges[passes[first]]
            stop = start + edges[last + 1] - edges[first]
            inside = np.flatnonzero((notes.onset < stop) & (ends > start))
            pitch, onset, end = notes.pitch[inside], notes.onset[inside], ends[inside]
            held_in[first].update(pitch[onset < start].tolist())
            held_out[last].update(pitch[end > self.played_edges[passes[last] + 1]].tolist())
            onset, end = np.maximum(onset, start), np.minimum(end, stop)
            pieces.append(np.array([onset - start + edges[first], end - onset, inside]))
        onset, duration, index = np.concatenate(pieces, axis=1)
        folded = Score.from_notes(
            notes.resolution,
            onset,
            duration,
            notes.pitch[index],
            notes.track[index],
            notes.tracks,
            notes.velocity[index],
        )
        played_onset = {bar: int(self.played_edges[played]) for bar, played in passes.items()}
        return Folded(folded, played_onset, held_in, held_out)

    def _passages(self, passes: Mapping[int, int]) -> Iterator[tuple[int, int]]:
        """The first and last of each run of bars that follow one another both as written and as played."""
        is_whole = (np.diff(self.engraved.written) == self.lengths).tolist()
        first = None
        for bar in sorted(passes):
            first = bar if first is None else first
            if passes.get(bar + 1) != passes[bar] + 1 or not is_whole[bar]:
                yield first, bar
                first = None
