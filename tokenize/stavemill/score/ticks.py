"""A score's ticks at another resolution, from another start, and in seconds."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stavemill.score.pedal import join_pedals
from stavemill.score.score import Pedal, Score, Tempo

DEFAULT_TEMPO = 120.0
"""Quarter notes a minute until a score gives a tempo, as in MIDI."""
SHIFTED_BEAT = "shifted_beat"
"""The warning of a score whose beats do not fall on whole quarter notes from tick 0."""


def to_seconds(score: Score, ticks: ArrayLike) -> NDArray[np.float64]:
    """How long after the start each of `ticks` is played."""
    starts, rates = np.array([Tempo(0, DEFAULT_TEMPO), *score.tempos]).T
    seconds_a_tick = 60 / rates / score.resolution
    elapsed = np.append(0, np.cumsum(np.diff(starts) * seconds_a_tick[:-1]))
    in_force = starts[1:].searchsorted(np.asarray(ticks), "right")
    return elapsed[in_force] + (np.asarray(ticks) - starts[in_force]) * seconds_a_tick[in_force]


def to_ticks(score: Score, seconds: float) -> float:
    """How far the score has got after `seconds`."""
    tempos = [Tempo(0, DEFAULT_TEMPO), *score.tempos]
    starts = to_seconds(score, [tempo.tick for tempo in tempos])
    in_force = int(starts.searchsorted(seconds, "right")) - 1
    tick, rate = tempos[in_force]
    return tick + float(seconds - starts[in_force]) * rate / 60 * score.resolution


def at_resolution(score: Score, resolution: int) -> Score:
    """The score with every time moved to the nearest new tick. No note becomes shorter than one tick."""

    def moved(ticks: NDArray[np.int64]) -> NDArray[np.int64]:
        quarters, rest = np.divmod(ticks, score.resolution)
        return quarters * resolution + np.rint(rest * (resolution / score.resolution)).astype(np.int64)

    def move(tick: int) -> int:
        return int(moved(np.array(tick, np.int64)))

    if resolution == score.resolution and score.duration.all():
        return score
    onset = moved(score.onset)
    return replace(
        score,
        resolution=resolution,
        onset=onset,
        duration=np.maximum(moved(score.onset + score.duration) - onset, 1),
        barlines=np.unique(moved(score.barlines)),
        meters=tuple(meter._replace(tick=move(meter.tick)) for meter in score.meters),
        keys=tuple(key._replace(tick=move(key.tick)) for key in score.keys),
        tempos=tuple(tempo._replace(tick=move(tempo.tick)) for tempo in score.tempos),
        chords=tuple(symbol._replace(tick=move(symbol.tick)) for symbol in score.chords),
        pedals=join_pedals(Pedal(track, move(down), move(up)) for track, down, up in score.pedals),
    )


def lead_in_ticks(score: Score) -> int:
    """The silence to put before a score with a shifted beat, so that its first bar is whole beats."""
    if SHIFTED_BEAT not in score.warnings or len(score.barlines) < 2:
        return 0
    beats_to_a_whole_note = max(score.meters[0].denominator, 4) if score.meters else 4
    return int(-score.barlines[1] % max(4 * score.resolution // beats_to_a_whole_note, 1))


def with_lead_in(score: Score) -> Score:
    """The score with its beats counted from tick 0, as tokens and sheet music need them. Most scores are so already."""
    return delayed(score, lead_in_ticks(score))


def delayed(score: Score, ticks: int) -> Score:
    """The score with a first bar that is longer at its start, or shorter. Nothing moves before tick 0."""
    if not ticks:
        return score

    def move(tick: int) -> int:
        return max(tick + ticks, 0)

    def moved(changes: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(change._replace(tick=move(change.tick)) if change.tick else change for change in changes)

    onset = np.maximum(score.onset + ticks, 0)
    duration = np.where(
        score.onset + ticks < 0, (score.onset + score.duration + ticks).clip(1), score.duration
    )
    return replace(
        score,
        onset=onset,
        duration=duration,
        barlines=np.append(score.barlines[:1], score.barlines[1:] + ticks),
        meters=moved(score.meters),
        keys=moved(score.keys),
        tempos=moved(score.tempos),
        chords=moved(score.chords),
        pedals=join_pedals(Pedal(track, move(down), move(up)) for track, down, up in score.pedals),
    )


def exact_resolution(score: Score) -> int:
    """The lowest resolution at which every note and bar line is on a tick."""
    times = np.concatenate([[score.resolution], score.onset, score.duration, score.barlines])
    return int(score.resolution // np.gcd.reduce(times))
