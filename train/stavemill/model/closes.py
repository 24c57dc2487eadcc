"""How a run's training songs close, and how like theirs another close is."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from stavemill.score import Score
from stavemill.score.scales import pitch_counts, scale_fits

Closes = Mapping[str, Sequence[int]]
"""For each trait, how many songs have each of its values."""

_NO_PITCH = 12
"""The value of a trait that needs pitched notes where there are none. No value is higher."""
_LENGTHS_BEATS = (0.5, 1, 2)


def count_closes(scores: Iterable[Score]) -> dict[str, list[int]]:
    counts: dict[str, list[int]] = {}
    for score in scores:
        for name, value in close_traits(score).items():
            counts.setdefault(name, [0] * (_NO_PITCH + 1))[value] += 1
    return counts


def typicality(score: Score, closes: Closes) -> float:
    """The logarithm of how often the songs have each of this close's traits, taken one by one."""
    return float(sum(np.log(closes[name][value] + 0.5) for name, value in close_traits(score).items()))


def close_traits(score: Score) -> dict[str, int]:
    """Of the chord that sounds as the last pitched note starts. Pitches count in semitones above the tonic."""
    traits = {"fills_last_bar": int(score.end_tick > score.barlines.max(initial=0))}
    notes = score.select(~score.is_drum)
    if not len(notes):
        return traits | dict.fromkeys(("bass", "top", "clashes", "bass_step", "length"), _NO_PITCH)
    last = notes.onset.max()
    chord = notes.select(notes.onset + notes.duration > last)
    bass_tick = chord.onset[chord.pitch.argmin()]
    before = notes.pitch[(notes.onset < bass_tick) & (notes.onset + notes.duration >= bass_tick)]
    degrees = (chord.pitch - _tonic(notes)) % 12
    return traits | {
        "bass": int(degrees[chord.pitch.argmin()]),
        "top": int(degrees[chord.pitch.argmax()]),
        "clashes": len({*degrees.tolist()} - {0, 3, 4, 7}),
        "bass_step": int(chord.pitch.min() - before.min()) % 12 if len(before) else _NO_PITCH,
        "length": int(np.searchsorted(_LENGTHS_BEATS, (chord.end_tick - last) / score.resolution, "right")),
    }


def _tonic(score: Score) -> int:
    """Of the best-fitting signature's major or, where its tonic is commoner than the major's fifth, its minor."""
    counts = pitch_counts(score)
    major = int(scale_fits(counts).argmax())
    fifth, minor = (major + 7) % 12, (major + 9) % 12
    return minor if counts[minor::12].sum() > counts[fifth::12].sum() else major
