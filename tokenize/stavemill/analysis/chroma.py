"""What sounds on each beat, by pitch class. Chords and keys are both read from it."""

import numpy as np
from numpy.typing import NDArray

from stavemill.common.jit import jit

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]

SILENT = 128
"""The lowest pitch of a beat on which nothing sounds."""


@jit
def count_beats(bar_edges: Ints, ticks_per_beat: int) -> tuple[Ints, Ints]:
    """The start of each beat and then the end of the last, and each bar's first beat and then their number."""
    first_beats = np.zeros(max(len(bar_edges), 1), np.int64)
    for bar in range(len(bar_edges) - 1):
        first_beats[bar + 1] = first_beats[bar] - (bar_edges[bar] - bar_edges[bar + 1]) // ticks_per_beat
    edges = np.zeros(first_beats[-1] + 1, np.int64)
    for bar in range(len(bar_edges) - 1):
        for beat in range(first_beats[bar], first_beats[bar + 1]):
            edges[beat] = bar_edges[bar] + (beat - first_beats[bar]) * ticks_per_beat
        edges[first_beats[bar + 1]] = bar_edges[bar + 1]
    return edges, first_beats


@jit
def beat_chroma(onset: Ints, duration: Ints, pitch: Ints, edges: Ints) -> tuple[Floats, Ints]:
    """For how much of each beat each pitch class sounds, and each beat's lowest pitch."""
    n_beats = len(edges) - 1
    chroma = np.zeros((n_beats, 12), np.float32)
    lowest = np.full(n_beats, SILENT)
    for note in range(len(onset)):
        start, end = onset[note], onset[note] + max(duration[note], 1)
        beat = max(np.searchsorted(edges, start, "right") - 1, 0)
        while beat < n_beats and edges[beat] < end:
            share = (min(end, edges[beat + 1]) - max(start, edges[beat])) / (edges[beat + 1] - edges[beat])
            chroma[beat, pitch[note] % 12] += share
            lowest[beat] = min(lowest[beat], pitch[note])
            beat += 1
    return chroma, lowest
