"""Chords from notes."""

import numpy as np

from stavemill.analysis.chroma import SILENT, Floats, Ints, beat_chroma, count_beats
from stavemill.common.jit import jit

QUALITIES = {
    "": (0, 4, 7),
    "m": (0, 3, 7),
    "dim": (0, 3, 6),
    "aug": (0, 4, 8),
    "sus2": (0, 2, 7),
    "sus4": (0, 5, 7),
    "7": (0, 4, 7, 10),
    "maj7": (0, 4, 7, 11),
    "m7": (0, 3, 7, 10),
    "m7b5": (0, 3, 6, 10),
    "dim7": (0, 3, 6, 9),
}
"""The chords that can be found: each name's suffix, and its semitones above the root."""

_TEMPLATES = np.array(
    [
        [
            ((pitch - root) % 12 in steps) / len(steps) ** 0.5
            for steps in QUALITIES.values()
            for root in range(12)
        ]
        for pitch in range(12)
    ],
    np.float32,
)


def chords_by_beat(onset: Ints, duration: Ints, pitch: Ints, bar_edges: Ints, ticks_per_beat: int) -> Ints:
    """A row for each beat: its root's pitch class, an index into `QUALITIES`, and its bass's pitch class.

    All three are -1 where nothing sounds. Beats are counted from each bar's start, so the last may be short.
    """
    edges, first_beats = count_beats(bar_edges, ticks_per_beat)
    return _decode(*beat_chroma(onset, duration, pitch, edges), first_beats, _TEMPLATES)


@jit
def _decode(chroma: Floats, lowest: Ints, first_beats: Ints, templates: Floats) -> Ints:
    n_beats, n_chords = len(chroma), templates.shape[1]
    change = np.full(n_beats + 1, 0.4, np.float32)
    change[(first_beats[:-1] + first_beats[1:]) // 2] = 0.14
    change[first_beats] = 0.02
    totals = np.zeros((n_beats + 1, n_chords), np.float32)
    for beat in range(n_beats):
        before, now = totals[beat], totals[beat + 1]
        floor = before.max() - change[beat]
        for chord in range(n_chords):
            now[chord] = max(before[chord], floor)
        if lowest[beat] != SILENT:
            now[24:] -= 0.08
            now[lowest[beat] % 12 :: 12] += 0.3
            total = chroma[beat].sum()
            for pitch in range(12):
                if chroma[beat, pitch] > 0:
                    weight = np.sqrt(chroma[beat, pitch] / total)
                    for chord in range(n_chords):
                        now[chord] += weight * templates[pitch, chord]
    rows = np.full((n_beats, 3), -1)
    chord = totals[n_beats].argmax()
    for beat in range(n_beats - 1, -1, -1):
        if lowest[beat] != SILENT:
            rows[beat, 0], rows[beat, 1], rows[beat, 2] = chord % 12, chord // 12, chord % 12
        if totals[beat, chord] < totals[beat].max() - change[beat]:
            chord = totals[beat].argmax()
    return rows
