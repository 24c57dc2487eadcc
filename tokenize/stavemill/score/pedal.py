"""The sustain pedal, and what it does to the lengths of notes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from stavemill.score.score import Pedal, Score


def join_pedals(presses: Iterable[Pedal]) -> tuple[Pedal, ...]:
    """The presses as a score keeps them: in order, none empty, and those that overlap on a track as one.

    A press that begins as another ends stays apart, since lifting the pedal for an instant damps the strings.
    """
    joined: list[Pedal] = []
    for press in sorted(presses):
        if joined and joined[-1].track == press.track and press.down_tick < joined[-1].up_tick:
            joined[-1] = joined[-1]._replace(up_tick=max(joined[-1].up_tick, press.up_tick))
        elif press.down_tick < press.up_tick:
            joined.append(press)
    return tuple(joined)


def sustained(score: Score) -> Score:
    """The score without its pedal, and with each note as long as the pedal lets it sound.

    A key released under the pedal sounds until the pedal lifts, or until its track strikes that pitch again.
    Drums are not held.
    """
    if not score.pedals:
        return score
    track, down, up = np.array(score.pedals).T
    end = score.onset + score.duration
    # Offset each track's ticks by `span`, so that one sorted search finds the last press on every track.
    span = max(score.end_tick, int(up.max())) + 1
    press = np.searchsorted(track * span + down, score.track * span + end) - 1
    is_held = (press >= 0) & (track[press] == score.track) & ~score.is_drum

    key = score.track * 128 + score.pitch
    order = np.argsort(key, kind="stable")
    is_repeated = key[order[1:]] == key[order[:-1]]
    next_strike = np.full(len(score), span)
    next_strike[order[:-1][is_repeated]] = score.onset[order[1:][is_repeated]]

    end = np.where(is_held, np.maximum(end, np.minimum(up[press], next_strike)), end)
    return replace(score, duration=end - score.onset, pedals=())
