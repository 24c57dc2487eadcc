"""From written bars to what is played: line up the parts, unroll the repeats and join the ties."""

from fractions import Fraction
from itertools import accumulate, zip_longest
from math import lcm
from operator import sub
from typing import NamedTuple

import numpy as np

from stavemill.formats.limits import MAX_BARS, MAX_NOTES, MAX_QUARTERS, check_limit
from stavemill.formats.notation.harmony import shared_chords
from stavemill.formats.notation.parts import sounding_notes
from stavemill.formats.notation.tempos import spelled_tempos
from stavemill.formats.notation.ties import join_ties
from stavemill.formats.notation.timeline import Timeline, first_at_each_place
from stavemill.formats.notation.unroll import play_order
from stavemill.formats.notation.written import (
    EPSILON,
    EVERY_PASS,
    Floats,
    Ints,
    Notes,
    PlayOrder,
    WrittenScore,
)
from stavemill.score import Key, Meter, Pedal, Score, Tempo

MAX_RESOLUTION = 10_000_000
_INEXACT_RESOLUTION = 2**6 * 3**2 * 5 * 7 * 11 * 13


class Performance(NamedTuple):
    """A played score, and where it comes from in the written one."""

    score: Score
    order: list[int]
    """The written bar of each played bar."""
    bar_ticks: list[int]
    """The length of each written bar."""
    track_parts: list[int]
    """The written part of each track."""


def perform(written: WrittenScore) -> Score:
    """The score as a performer plays it, at the smallest resolution that makes every time exact."""
    return trace_performance(written).score


def trace_performance(written: WrittenScore) -> Performance:
    warnings = written.warnings
    lengths = _line_up(written)
    order = written.order or play_order(written, len(lengths))
    bar_starts = [0.0, *accumulate(lengths)]
    check_limit(max(bar_starts[-1], sum(map(lengths.__getitem__, order.bars))), MAX_QUARTERS, "quarter notes")
    notes, tracks, track_parts = sounding_notes(written, bar_starts)
    tempos = spelled_tempos(written, bar_starts)
    is_adjusted = np.count_nonzero(notes["attack"]) or np.count_nonzero(notes["release"])
    columns = ("offset", "duration", "attack", "release") if is_adjusted else ("offset", "duration")
    chords = shared_chords(written.parts)
    marks = [change.offset for change in tempos + written.keys + chords]
    pedal_lines = [line for part in written.parts for line in part.pedals]
    marks += [line.offset for line in pedal_lines] + [line.end[1] for line in pedal_lines if line.end]
    resolution = _resolution(
        np.concatenate([lengths + marks, *(notes[column] for column in columns)]), warnings
    )

    def ticks(quarters: Floats) -> Ints:
        return np.rint(quarters * resolution).astype(np.int64)

    bar_ticks = [round(length * resolution) or 1 for length in lengths]
    edges = [0, *accumulate(map(bar_ticks.__getitem__, order.bars))]
    barlines = np.array(edges, np.int64)
    notes, played_bar = _unroll(notes, order, len(lengths))
    bar_start = barlines[played_bar]
    onset = bar_start + ticks(notes["offset"])
    end = np.maximum(bar_start + ticks(notes["offset"] + notes["duration"]), onset + 1)
    struck, last = join_ties(notes, onset, end, played_bar, warnings)
    end = np.maximum(end, end[last])
    if is_adjusted:
        onset = np.maximum(onset + ticks(notes["attack"]), 0)
        end = np.maximum(end + ticks(notes["release"])[last], onset + 1)

    track = notes["sound"][struck]
    used = np.bincount(track).nonzero()[0]
    timeline = Timeline(order.bars, edges, resolution)
    pedals = [
        Pedal(number, *press)
        for number, index in enumerate(used.tolist())
        if track_parts[index].pedals and not tracks[index].is_drum
        for press in timeline.presses(track_parts[index].pedals, warnings)
    ]
    score = Score.from_notes(
        resolution,
        onset[struck],
        (end - onset)[struck],
        notes["pitch"][struck],
        used.searchsorted(track),
        [tracks[index] for index in used.tolist()],
        notes["velocity"][struck],
        barlines=barlines[:-1],
        meters=tuple(Meter(tick, *meter) for tick, meter in timeline.play(written.meters)),
        keys=tuple(Key(tick, *key) for tick, key in timeline.play(written.keys)),
        tempos=tuple(Tempo(tick, tempo) for tick, tempo in timeline.play(tempos)),
        pedals=tuple(pedals),
        chords=timeline.chord_symbols(chords) if chords else (),
        title=written.title,
        composer=written.composer,
        copyright=written.copyright,
        warnings=tuple(sorted(warnings)),
    )
    part_index = {id(part): index for index, part in enumerate(written.parts)}
    return Performance(score, order.bars, bar_ticks, [part_index[id(track_parts[i])] for i in used.tolist()])


def _line_up(written: WrittenScore) -> list[float]:
    """Each bar's length: that of its longest part, or that of the meter if it is empty."""
    by_part = [part.bar_lengths for part in written.parts]
    n_bars = max(map(len, by_part), default=0)
    check_limit(n_bars, MAX_BARS, "bars")
    if any(len(own) < n_bars for own in by_part):
        written.warnings.add("missing_bars")
    filled = by_part[0] if len(by_part) == 1 else list(map(max, zip_longest(*by_part, fillvalue=0.0)))

    nominal = [4.0] * n_bars
    meters = first_at_each_place(written.meters)
    for meter, stop in zip(meters, [*(meter.bar for meter in meters[1:]), n_bars], strict=False):
        nominal[meter.bar : stop] = [4 * meter.value[0] / meter.value[1]] * (min(stop, n_bars) - meter.bar)
    for bar, length in written.stated_lengths.items():
        nominal[bar] = length
    if meters and max(map(sub, filled, nominal), default=0) > EPSILON:
        written.warnings.add("overfull_bar")

    lengths = [full if own < EPSILON else own for own, full in zip(filled, nominal, strict=True)]
    for bar, rest in written.rest_lengths.items():
        if filled[bar] >= EPSILON:
            if bar:  # beside a pickup, the rest may be that of a full bar
                lengths[bar] = max(lengths[bar], min(rest, nominal[bar]))
        elif rest != 4:  # a whole rest fills a bar of any meter
            lengths[bar] = rest
    return lengths


def _resolution(quarters: Floats, warnings: set[str]) -> int:
    resolution = 1
    quarters.sort()  # np.unique takes several times as long
    distinct = quarters[:1].tolist() + quarters[1:][quarters[1:] != quarters[:-1]].tolist()
    check_limit(max(map(abs, distinct), default=0), MAX_QUARTERS, "quarter notes")
    for value in {time % 1 for time in distinct}:
        scaled = value * resolution
        if abs(scaled - round(scaled)) > 1e-10 * resolution:
            denominator = next(
                (d for d in (2, 3, 4, 6, 8, 12, 16, 24) if abs(value * d - round(value * d)) < 1e-10), 0
            )
            resolution = lcm(resolution, denominator or Fraction(value).limit_denominator(10**5).denominator)
            if resolution > MAX_RESOLUTION or abs(value - round(value * resolution) / resolution) > 1e-10:
                warnings.add("rounded_times")
                return _INEXACT_RESOLUTION
    return resolution


def _unroll(notes: Notes, order: PlayOrder, n_bars: int) -> tuple[Notes, Ints]:
    """A copy of each note for every time that it is played, and the index of that played bar."""
    if order.bars == list(range(n_bars)):
        check_limit(len(notes), MAX_NOTES, "notes")
        played_bar = notes["bar"].astype(np.int64)
    else:
        bars = np.array(order.bars, np.int64)
        per_bar = np.bincount(notes["bar"], minlength=n_bars)
        counts = per_bar[bars]
        check_limit(int(counts.sum()), MAX_NOTES, "notes")
        played_bar = np.repeat(np.arange(len(bars)), counts)
        shift = per_bar.cumsum()[bars] - counts.cumsum()
        notes = notes.take(
            notes["bar"].argsort(kind="stable")[np.arange(len(played_bar)) + shift[played_bar]]
        )

    if np.count_nonzero(notes["passes"] != EVERY_PASS) or np.count_nonzero(notes["tie_start"] > 0):
        this_pass = (1 << np.minimum(order.passes, 31))[played_bar]
        notes["tie_start"] = (notes["tie_start"] & this_pass) != 0
        sounds = (notes["passes"] & this_pass) != 0
        return notes[sounds], played_bar[sounds]
    return notes, played_bar
