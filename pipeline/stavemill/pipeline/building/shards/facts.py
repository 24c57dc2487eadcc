"""What the catalog says about a score's music, and the measures that the quality filters use."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stavemill.score import Score
from stavemill.score.ticks import to_seconds

_TONICS = (
    "Cb",
    "Gb",
    "Db",
    "Ab",
    "Eb",
    "Bb",
    "F",
    "C",
    "G",
    "D",
    "A",
    "E",
    "B",
    "F#",
    "C#",
    "G#",
    "D#",
    "A#",
)
_LONGEST_FIGURE = 16
_FEWEST_STEPS = 15
_MOST_TEXT = 1_000

Value = TypeVar("Value", bound=Hashable)


def describe(score: Score) -> dict[str, Any]:
    """The catalog's `FACT_COLUMNS` that need no analysis, for a score that has notes."""
    end = score.end_tick
    key = _longest_held([(key.tick, (key.fifths, key.mode)) for key in score.keys], end)
    meter = tempo = None
    if not score.is_performance:
        meter = _longest_held([(meter.tick, meter[1:]) for meter in score.meters], end)
        tempo = _longest_held(score.tempos, end)
    n_empty_bars, n_empty_bars_at_end = _count_empty_bars(score)
    onsets, top_line = _top_line(score)
    return {
        "title": _short_text(score.title),
        "composer": _short_text(score.composer),
        "copyright": _short_text(score.copyright),
        "instruments": score.instruments,
        "key": key and _key_name(*key),
        "time_signature": meter and f"{meter[0]}/{meter[1]}",
        "tempo": tempo and round(tempo, 2),
        "is_performance": score.is_performance,
        "warnings": list(score.warnings),
        "n_notes": len(score),
        "n_tracks": np.count_nonzero(np.bincount(score.track)),
        "n_bars": len(score.barlines),
        "n_beats": round(end / score.resolution, 3),
        "seconds": round(float(to_seconds(score, end)), 2),
        "n_pitches": np.count_nonzero(np.bincount(score.pitch & 127)),
        "n_empty_bars": n_empty_bars,
        "n_empty_bars_at_end": n_empty_bars_at_end,
        "even_rhythm": round(_even_rhythm(onsets), 3),
        "repeated_figure": round(_repeated_figure(top_line), 3),
    }


def _short_text(text: str | None) -> str | None:
    return (text or "")[:_MOST_TEXT].encode(errors="replace").decode().strip() or None


def _longest_held(changes: Sequence[tuple[int, Value]], end_tick: int) -> Value | None:
    if len(changes) < 2:
        return changes[0][1] if changes else None
    held: Counter[Value] = Counter()
    for (tick, value), (stop, _) in zip(changes, [*changes[1:], (end_tick, None)], strict=True):
        held[value] += max(min(stop, end_tick) - tick, 0)
    return held.most_common(1)[0][0]


def _key_name(fifths: int, mode: str | None) -> str | None:
    """Without a mode that says minor, a signature is named by its major key."""
    if abs(fifths) > 7:
        return None
    return f"{_TONICS[fifths + 10]} minor" if mode == "minor" else f"{_TONICS[fifths + 7]} major"


def _count_empty_bars(score: Score) -> tuple[int, int]:
    """The bars in which nothing sounds, and how many of them come after the last note."""
    if not len(score.barlines):
        return 0, 0
    n_started = np.append(score.onset.searchsorted(score.barlines[1:]), len(score))
    sounds_until = np.append(0, np.maximum.accumulate(score.onset + score.duration))
    is_empty = sounds_until[n_started] <= score.barlines
    return int(np.count_nonzero(is_empty)), int(np.count_nonzero(score.barlines >= sounds_until[-1]))


def _top_line(score: Score) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each distinct onset of a pitched note, and the highest pitch that starts there. Drums play no line."""
    pitched = np.flatnonzero(~score.is_drum)
    onset = score.onset[pitched]
    firsts = np.flatnonzero(onset != np.append(-1, onset[:-1]))
    return onset[firsts], np.maximum.reduceat(score.pitch[pitched], firsts)


def _even_rhythm(onsets: NDArray[np.int64]) -> float:
    """The share of the gaps between onsets that equal the median gap."""
    gaps = np.sort(onsets[1:] - onsets[:-1])
    return np.count_nonzero(gaps == gaps[len(gaps) // 2]) / len(gaps) if len(gaps) else 0.0


def _repeated_figure(top_line: NDArray[np.int64]) -> float:
    """The share of steps that repeat the step a fixed distance before, at the distance that fits best.

    A step repeats another if it goes the same way and as far, give or take the semitone by which a figure
    changes as it climbs a scale. Scales, arpeggios and finger drills come near 1.
    """
    steps = (top_line[1:] - top_line[:-1]).astype(np.int16)
    if len(steps) < _FEWEST_STEPS:
        return 0.0
    # Pushing rises and falls apart leaves one comparison to do both checks.
    steps += 2 * np.sign(steps)
    longest = min(_LONGEST_FIGURE, len(steps) // 4)
    shifted = sliding_window_view(steps, len(steps) - longest)
    return int((np.abs(shifted[1:] - shifted[0]) <= 1).sum(axis=1).max()) / shifted.shape[1]
