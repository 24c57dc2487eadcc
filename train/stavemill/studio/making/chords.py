"""The row of chords above the roll: a piece's own symbols or the analysed ones, and what the user typed over them."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.planning.harmony import lay_over_bars
from stavemill.generate.planning.options import parse_progression
from stavemill.generate.request import bar_ticks
from stavemill.score import Score
from stavemill.score.bars import bar_edges, bar_meters, first_bar_number
from stavemill.score.chords import NO_CHORD, Chord, ChordSymbol
from stavemill.studio.making.pieces import StoredPiece

Typed = Mapping[int, str]
"""The chords of some bars, by their numbers."""

_BASS_C, _LOWEST_CHORD_NOTE, _VELOCITY = 36, 53, 60


def bar_chords(text: str) -> list[Chord]:
    chords, *more = parse_progression(f"|{text}|")
    if more:
        raise StavemillError(f"{text!r} is more than one bar of chords.")
    return chords


def _in_force(symbols: Sequence[ChordSymbol], tick: int) -> Chord:
    index = bisect_right(symbols, tick, key=lambda symbol: symbol.tick)
    return symbols[index - 1].chord if index else NO_CHORD


def typed_over(score: Score, symbols: Sequence[ChordSymbol], typed: Typed) -> tuple[ChordSymbol, ...]:
    """The symbols with those of some bars replaced. The bars after them keep the chord that they had."""
    result, end = list(symbols), int(bar_edges(score)[-1])
    for number, text in sorted(typed.items()):
        edges = bar_ticks(score, (number, number))
        start, stop = edges.tolist()
        new = lay_over_bars([bar_chords(text)], edges, range(1), score.resolution)
        first, after = (bisect_left(result, tick, key=lambda symbol: symbol.tick) for tick in (start, stop))
        is_restated = stop == end or (after < len(result) and result[after].tick == stop)
        if not is_restated and _in_force(result, stop) != new[-1].chord:
            new.append(ChordSymbol(stop, _in_force(result, stop)))
        result[first:after] = new
    return tuple(result)


def shown_chords(piece: StoredPiece, typed: Typed) -> tuple[ChordSymbol, ...]:
    """The piece's own symbols, and the analysed ones as far as the first of those."""
    own = piece.score.chords
    guessed = [symbol for symbol in piece.guessed_chords if not own or symbol.tick < own[0].tick]
    return typed_over(piece.score, [*guessed, *own], {**piece.typed_chords, **typed})


def chord_row(piece: StoredPiece, first: int, last: int) -> list[dict[str, Any]]:
    """Each bar's chords as one would type them, and whether they were guessed from the notes."""
    score, symbols = piece.score, shown_chords(piece, {})
    lowest, ticks = first_bar_number(score), np.array([symbol.tick for symbol in symbols], np.int64)
    edges = bar_edges(score)[first - lowest : last - lowest + 2]
    own_from = score.chords[0].tick if score.chords else edges[-1]
    row = []
    for number, (start, stop), meter in zip(
        range(first, last + 1),
        np.c_[edges[:-1], edges[1:]].tolist(),
        bar_meters(score, edges[:-1]),
        strict=True,
    ):
        n_beats = max(round((stop - start) * meter.denominator / (4 * score.resolution)), 1)
        beats = np.rint((ticks[(ticks > start) & (ticks < stop)] - start) * n_beats / (stop - start))
        n_shares = n_beats // int(np.gcd.reduce([n_beats, *beats.astype(np.int64)]))
        middles = (
            start + (stop - start) * (share * n_beats / n_shares + 0.49) / n_beats
            for share in range(n_shares)
        )
        chords = [_in_force(symbols, int(tick)) for tick in middles]
        words = ["/" if at and chord == chords[at - 1] else chord.name for at, chord in enumerate(chords)]
        is_guess = bool(stop <= own_from) and number not in piece.typed_chords
        row.append({"text": " ".join(words) if set(chords) != {NO_CHORD} else "", "is_guess": is_guess})
    return row


def with_typed_chords(piece: StoredPiece, typed: Typed, bars: tuple[int, int] | None) -> Score:
    """The piece as an edit of some bars takes it. Guesses become symbols only beside a chord that was typed."""
    score = piece.score
    if score.chords:
        symbols = typed_over(score, score.chords, {**piece.typed_chords, **typed})
    elif any(not bars or bars[0] <= number <= bars[1] for number in {*piece.typed_chords, *typed}):
        symbols = shown_chords(piece, typed)
    else:
        return score
    return replace(score, chords=symbols).with_source(score.source)


def comping(score: Score, symbols: Sequence[ChordSymbol]) -> Score:
    """A piano that strikes the chord at each change and each bar line, in the score's time."""
    ticks = np.union1d(bar_edges(score), [symbol.tick for symbol in symbols]).astype(np.int64).tolist()
    notes = [
        (tick, end - tick, pitch)
        for tick, end in pairwise(ticks)
        if (chord := _in_force(symbols, tick)).bass is not None
        for pitch in (
            _BASS_C + chord.bass,
            *(_LOWEST_CHORD_NOTE + (each - _LOWEST_CHORD_NOTE) % 12 for each in chord.pitch_classes),
        )
    ]
    onset, duration, pitch = np.array(notes, np.int64).reshape(-1, 3).T
    return Score.from_notes(score.resolution, onset, duration, pitch, velocity=_VELOCITY, tempos=score.tempos)
