"""What sounds on each beat, by pitch class. Chords and keys are both read from it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.common.jit import vectorised

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]

NO_BASS = 128
_LOOSENESS = 0.15
"""A note that starts within this share of a beat is on that beat."""
_LONGEST_NOTE_BEATS = 256
"""A longer note is stuck. The limit also keeps the work in proportion to the number of notes."""


class Chroma(NamedTuple):
    """The first four are [pitch class, beat], and the rest have a value for each beat."""

    held: Floats
    """The share of the beat that the pitch class's longest note fills."""
    accompaniment: Floats
    """The same, with less weight for notes near the top of the texture, where passing notes are."""
    low: Floats
    """The shares of all its notes, added up with more weight for lower ones."""
    on_beat: Floats
    """1 if it sounds as the beat starts."""
    bass: Ints
    """The lowest pitch, or `NO_BASS`."""
    bass_beats: Floats
    """If the bass is struck on the beat, its length up to two beats. Otherwise 0."""
    first_beats: Ints
    """Each bar's first beat, and then the number of beats."""


@vectorised
def count_beats(bar_edges: Ints, beat_ticks: Ints) -> tuple[Ints, Ints]:
    """From each bar's length of beat: the edges of the beats, and `Chroma.first_beats`."""
    first_beats = np.zeros(len(beat_ticks) + 1, np.int64)
    for bar, ticks in enumerate(beat_ticks):
        first_beats[bar + 1] = first_beats[bar] + (bar_edges[bar + 1] - bar_edges[bar] + ticks - 1) // ticks
    edges = np.zeros(first_beats[-1] + 1, np.int64)
    for bar, ticks in enumerate(beat_ticks):
        for beat in range(first_beats[bar], first_beats[bar + 1]):
            edges[beat] = bar_edges[bar] + (beat - first_beats[bar]) * ticks
        edges[first_beats[bar + 1]] = bar_edges[bar + 1]
    return edges, first_beats


def chroma_of_notes(onset: Ints, duration: Ints, pitch: Ints, bar_edges: Ints, ticks_per_beat: int) -> Chroma:
    edges, first_beats = count_beats(bar_edges, np.full(max(len(bar_edges) - 1, 0), ticks_per_beat))
    return Chroma(*measure_beats(onset, duration, pitch, edges), first_beats)


@vectorised
def measure_beats(
    onset: Ints, duration: Ints, pitch: Ints, edges: Ints
) -> tuple[Floats, Floats, Floats, Floats, Ints, Floats]:
    """The fields of `Chroma` that come from the notes, which may be in any order."""
    n_beats = len(edges) - 1
    held, accompaniment = np.zeros((12, n_beats), np.float32), np.zeros((12, n_beats), np.float32)
    low, on_beat = np.zeros((12, n_beats), np.float32), np.zeros((12, n_beats), np.float32)
    bass, bass_beats = np.full(n_beats, NO_BASS), np.zeros(n_beats, np.float32)
    starts, stops, highest = _find_beats(onset, duration, pitch, edges)
    middle = pitch.sum() / max(len(pitch), 1)
    for note in range(len(onset)):
        if starts[note] == stops[note]:
            continue
        this, pitch_class, length = pitch[note], pitch[note] % 12, max(duration[note], 1)
        lowness = min(max(0.5 + (middle - this) / 24, 0.0), 1.0)
        top = max(highest[starts[note]], highest[starts[note] + 1], highest[starts[note] + 2])
        depth = min((top - this) / 10, 1.0)
        for beat in range(starts[note], stops[note]):
            per_tick = 1 / (edges[beat + 1] - edges[beat])
            start = (onset[note] - edges[beat]) * per_tick
            end = start + length * per_tick
            share = min(end, 1.0) - max(start, 0.0)
            held[pitch_class, beat] = max(held[pitch_class, beat], share)
            accompaniment[pitch_class, beat] = max(accompaniment[pitch_class, beat], share * depth)
            # Staccato notes count, but not the tail of an earlier note or the early start of a later one.
            is_struck = -_LOOSENESS < start < 1 - _LOOSENESS and end > 0
            low[pitch_class, beat] += lowness * (max(share, 0.25) if is_struck else share)
            if start < _LOOSENESS and (is_struck or end > 0.25):
                on_beat[pitch_class, beat] = 1
            if (is_struck or share > 0.5) and this <= bass[beat]:
                struck = min(end, 2.0) if abs(start) < _LOOSENESS else 0.0
                bass_beats[beat] = max(struck, bass_beats[beat] if this == bass[beat] else 0.0)
                bass[beat] = this
    return held, accompaniment, low, on_beat, bass, bass_beats


@vectorised
def _find_beats(onset: Ints, duration: Ints, pitch: Ints, edges: Ints) -> tuple[Ints, Ints, Ints]:
    """The range of beats in which each note sounds, and each beat's highest pitch, between two zeros."""
    n_beats, start = len(edges) - 1, 0
    starts, stops = np.zeros(len(onset), np.int64), np.zeros(len(onset), np.int64)
    highest = np.zeros(n_beats + 2, np.int64)
    for note in range(len(onset) if n_beats else 0):
        if onset[note] >= edges[-1]:
            continue
        # Notes mostly come in order, so the search starts from the last note's beat.
        while onset[note] >= edges[start + 1]:
            start += 1
        while start and onset[note] < edges[start]:
            start -= 1
        stop, end = start, onset[note] + max(duration[note], 1)
        while stop < min(n_beats, start + _LONGEST_NOTE_BEATS) and edges[stop] < end:
            stop += 1
            highest[stop] = max(highest[stop], pitch[note])
        starts[note], stops[note] = start, stop
    return starts, stops, highest
