"""Sketches: the plans of a few bars of some training songs, which a run keeps to draw new pieces' plans from.

A sketch has a band, a meter, a tempo, a key, chords, and how much, how high and how loud each part plays. It has
no notes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from stavemill.inputs.plan import BAR, CHORD, PART_BAR, NoteTable, Plan, commonest_key, read_plan, unknown
from stavemill.tokenize import Kind
from stavemill.tokenize.barred import BarredEncoding, Bars
from stavemill.tokenize.grid import Ints

SKETCH_BARS = 8


@dataclass(frozen=True, eq=False)
class Sketch:
    genres: Sequence[str]
    meter: int
    """This and the tempo are tokens."""
    tempo: int
    key: int
    plan: Plan
    is_typical: bool = True
    """False if it was kept only for a rare genre or instrument, or comes from a base run."""

    def to_json(self) -> dict[str, Any]:
        lanes = {name: getattr(self.plan, name).tolist() for name in ("chords", "parts", "playing")}
        return {name: value for name, value in vars(self).items() if name != "plan"} | lanes

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Sketch:
        chords, playing = (
            unstructured_to_structured(np.array(stored[name], np.int32), kind)
            for name, kind in (("chords", CHORD), ("playing", PART_BAR))
        )
        plan = Plan(unknown(BAR, len(playing)), chords, np.array(stored["parts"], np.int64), playing)
        return cls(
            stored["genres"], stored["meter"], stored["tempo"], stored["key"], plan, stored["is_typical"]
        )


def sketch_of(encoding: BarredEncoding, song: Ints, genres: Sequence[str], turns: Ints) -> Sketch | None:
    """Of the first phrase in which most of the song's band plays. None if it has no two full bars in a row."""
    bars = encoding.read(song[1:-1])
    notes, kinds = NoteTable.of(encoding, bars), encoding.kinds[bars.heads]
    n_bars = int(notes.bar[-1]) + 1
    irregular = bars.head_bar[kinds == Kind.LENGTH]
    changes = bars.head_bar[kinds == Kind.METER]
    first = int(notes.bar[0]) + (notes.bar[0] in irregular)
    phrases = []
    for start in range(first, n_bars, SKETCH_BARS // 2):
        breaks = np.r_[irregular[irregular >= start], changes[changes > start], n_bars, start + SKETCH_BARS]
        stop = int(breaks.min())
        low, high = notes.bar.searchsorted((start, stop))
        if stop - start >= 2 and high > low:
            # A whole phrase counts for more than a full band.
            n_playing = len(np.unique(notes.bar[low:high] * len(turns) + notes.part[low:high]))
            phrases.append((n_playing * (stop - start), start, stop))
    if not phrases:
        return None
    most = max(phrases)[0]
    _, start, stop = next(phrase for phrase in phrases if phrase[0] >= 0.7 * most)
    meter, tempo = (
        int(bars.heads[(kinds == kind) & (bars.head_bar <= start)][-1]) for kind in (Kind.METER, Kind.TEMPO)
    )
    chosen = bars.select((bars.note_bar >= start) & (bars.note_bar < stop))
    heads = np.insert(np.full(stop - start, encoding.first[Kind.BAR]), 1, meter)
    phrase = Bars(heads, np.r_[0, : stop - start], chosen.notes, chosen.note_bar - start)
    plan = read_plan(encoding, NoteTable.of(encoding, phrase), turns)
    return Sketch(list(genres), meter, tempo, commonest_key(plan), plan)
