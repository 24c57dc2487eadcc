"""A passage of a score, as a score of its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from stavemill.score.bars import bar_edges
from stavemill.score.chords import ChordSymbol
from stavemill.score.pedal import join_pedals
from stavemill.score.score import Key, Meter, Pedal, Score, Tempo

Change = TypeVar("Change", Meter, Key, Tempo, ChordSymbol)


def excerpt(score: Score, start_tick: int, end_tick: int) -> Score:
    """The notes that begin in the passage, cut at its end, with its first tick as 0.

    It has all the score's tracks, and opens with the meter, key, tempo and chord that are in force there.

    Args:
        score: The score to cut from.
        start_tick: The passage's first tick, as from `score.barlines`.
        end_tick: The first tick after it.
    """

    def within(changes: Sequence[Change]) -> tuple[Change, ...]:
        in_force = [change for change in changes if change.tick <= start_tick][-1:]
        later = [change for change in changes if start_tick < change.tick < end_tick]
        return tuple(change._replace(tick=max(change.tick - start_tick, 0)) for change in in_force + later)

    notes = score.select((score.onset >= start_tick) & (score.onset < end_tick))
    bars = bar_edges(score)
    return replace(
        notes,
        onset=notes.onset - start_tick,
        duration=np.minimum(notes.duration, end_tick - notes.onset),
        barlines=np.append(0, bars[(bars > start_tick) & (bars < end_tick)] - start_tick),
        meters=within(score.meters),
        keys=within(score.keys),
        tempos=within(score.tempos),
        chords=within(score.chords),
        pedals=join_pedals(
            Pedal(track, max(down - start_tick, 0), min(up, end_tick) - start_tick)
            for track, down, up in score.pedals
        ),
    )
