"""Putting new notes into a score, whose own notes, tracks and marks stay exactly as they were."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import lcm
from typing import Any

import numpy as np

from stavemill.score import Score
from stavemill.score.bars import bar_edges
from stavemill.score.chords import ChordSymbol
from stavemill.score.score import NOTE_COLUMNS
from stavemill.score.ticks import at_resolution
from stavemill.tokenize.encoding import name_tracks, sound_of


def on_one_grid(score: Score, new: Score) -> tuple[Score, Score]:
    resolution = lcm(score.resolution, new.resolution)
    return at_resolution(score, resolution), at_resolution(new, resolution)


def add_notes(
    score: Score, new: Score, own_track: Mapping[int, int], order: Sequence[str], titles: Mapping[int, str]
) -> Score:
    """`own_track` says where a track of `new` goes. Others are appended, in the `order` of their instruments.

    Those without one of the `titles` are named after their instruments.
    """

    def place(track: int) -> int:
        name = new.tracks[track].instrument
        return order.index(name) if name in order else len(order)

    added = sorted(set(new.track.tolist()) - own_track.keys(), key=lambda track: (place(track), track))
    destination = np.zeros(len(new.tracks), np.int64)
    destination[[*own_track, *added]] = [
        *own_track.values(),
        *range(len(score.tracks), len(score.tracks) + len(added)),
    ]
    new = replace(new, track=destination[new.track])
    named = name_tracks([sound_of(new.tracks[track]) for track in added], score.tracks)
    tracks = [
        *score.tracks,
        *(each._replace(name=titles.get(track, each.name)) for track, each in zip(added, named, strict=True)),
    ]
    notes = {name: np.concatenate((getattr(score, name), getattr(new, name))) for name in NOTE_COLUMNS}
    merged = Score.from_notes(score.resolution, tracks=tracks, **notes)
    return replace(score, tracks=merged.tracks, **{name: getattr(merged, name) for name in NOTE_COLUMNS})


def within(new: Score, start_tick: int, end_tick: int) -> Score:
    """The notes, moved and shortened so that none lies outside these times."""
    onset = new.onset.clip(start_tick, end_tick - 1)
    return replace(new, onset=onset, duration=(new.onset + new.duration).clip(onset + 1, end_tick) - onset)


def extend_marks(score: Score, new: Score, start_tick: int) -> Score:
    """The score with the bar lines, meters, keys and tempos of `new` from `start_tick` to its last note's end."""
    stop = max(new.end_tick, start_tick)

    def joined(own: tuple[Any, ...], others: tuple[Any, ...]) -> tuple[Any, ...]:
        later = [mark for mark in others if start_tick <= mark.tick < stop]
        return (*(mark for mark in own if mark.tick < start_tick), *later)

    barlines = score.barlines
    if len(new.barlines):
        own = bar_edges(score)
        barlines = np.append(
            own[own < start_tick], new.barlines[(new.barlines >= start_tick) & (new.barlines < stop)]
        )
    return replace(
        score,
        barlines=barlines,
        meters=joined(score.meters, new.meters),
        keys=joined(score.keys, new.keys),
        tempos=joined(score.tempos, new.tempos),
    )


def with_symbols(score: Score, symbols: Sequence[ChordSymbol], end: int, beat_steps: int) -> Score:
    """The score with other chord symbols, whose ticks are steps, in place of its own up to the step `end`."""
    new = [symbol._replace(tick=symbol.tick * score.resolution // beat_steps) for symbol in symbols]
    end_tick = end * score.resolution // beat_steps
    earlier = [symbol for symbol in score.chords if symbol.tick < new[0].tick]
    in_force = [symbol._replace(tick=end_tick) for symbol in score.chords if symbol.tick <= end_tick][-1:]
    later = [*in_force, *(symbol for symbol in score.chords if symbol.tick > end_tick)]
    return replace(score, chords=(*earlier, *new, *(later if end_tick < score.end_tick else ())))


def title_for(score: Score, genres: Sequence[str]) -> str:
    """Such as "Jazz for piano, 2 trumpets and drums"."""
    names = [score.tracks[track].instrument.replace("-", " ") for track in np.unique(score.track)]
    counted = [
        name
        if names.count(name) == 1
        else f"{names.count(name)} {name if name.endswith('s') else name + 's'}"
        for name in dict.fromkeys(names)
    ]
    players = " and ".join(filter(None, (", ".join(counted[:-1]), *counted[-1:])))
    return (
        f"{' and '.join(genres).capitalize() or 'Piece'} for {players if len(counted) <= 4 else 'ensemble'}"
    )
