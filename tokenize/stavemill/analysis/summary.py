"""A score's analysis in the few values that a catalog can hold for millions of scores."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from stavemill.analysis.beat import grid_fit
from stavemill.analysis.harmony import Harmony, find_harmony
from stavemill.analysis.melody import melody_track
from stavemill.analysis.naming import triad_suffix
from stavemill.score import Chord, Score, parse_chord
from stavemill.score.chords import NO_CHORD, note_name

MOST_CHORDS = 16
PROGRESSION_LENGTH = 4


def summarise(score: Score, harmony: Harmony | None = None) -> dict[str, Any]:
    """The catalog's columns that come from analysis. Chords are the file's own symbols, if it has any.

    An unaccompanied line has no chords here, since most of those that its notes suggest are wrong.
    """
    harmony = harmony or find_harmony(score)
    ticks, chords = zip(*score.chords, strict=True) if score.chords else harmony.chord_changes()
    names = [] if harmony.is_single_line and not score.chords else [chord.name for chord in chords]
    return {
        "estimated_key": harmony.key,
        "chords": main_chords(names, [*ticks, int(harmony.beat_edges[-1])]),
        "progression": commonest_progression(names),
        "melody_track": melody_track(score),
        "grid_fit": round(grid_fit(score), 3),
    }


def main_chords(names: Sequence[str], edges: Sequence[int]) -> list[str]:
    """The different chords that are held longest, in the order that they first come."""
    held = dict.fromkeys(names, 0)
    for name, start, end in zip(names, edges, edges[1:], strict=False):
        held[name] += end - start
    held.pop(NO_CHORD.name, None)
    longest = set(sorted(held, key=held.__getitem__, reverse=True)[:MOST_CHORDS])
    return [name for name in held if name in longest]


def commonest_progression(names: Sequence[str]) -> list[str]:
    """The run of four triads that comes most often, and the earliest of equals. Empty if none comes twice."""
    triads = [triad for triad, _ in groupby(filter(None, map(_triad, names)))]
    runs = Counter(zip(*(triads[skipped:] for skipped in range(PROGRESSION_LENGTH)), strict=False))
    return [triad for run, count in runs.most_common(1) if count > 1 for triad in run]


@lru_cache(4096)
def _triad(name: str) -> str | None:
    chord: Chord = parse_chord(name)
    return None if chord.root_fifths is None else note_name(chord.root_fifths) + triad_suffix(chord)
