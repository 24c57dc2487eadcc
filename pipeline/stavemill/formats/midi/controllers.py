"""What the volume controls and the pitch wheel do to whole notes: silence them, or move them by semitones.

A file may move these thousands of times, so they are followed as arrays, apart from the rest of `synthesiser`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.midi.chunks import CONTROL, EXPRESSION, PITCH_BEND, VOLUME
from stavemill.formats.midi.events import Events, Ints
from stavemill.formats.midi.notes import TICK_BITS, Notes
from stavemill.formats.midi.synthesiser import WHEEL_CENTRE, Control, History
from stavemill.score import DRUMS

_IN_TUNE_SEMITONES = 0.2
"""How far from a whole semitone a bend may be. The wheel's top falls a little short of its range."""


class Curve(NamedTuple):
    """A value of each channel over time. A moment is a channel and a tick, packed into one number."""

    moments: Ints
    values: Ints

    def at(self, moments: Ints) -> Ints:
        return self.values.take(self.moments.searchsorted(moments, "right") - 1)


def muted_notes(notes: Notes, events: Events, history: History) -> NDArray[np.bool_]:
    """Which notes have a volume, expression or master volume of 0 from their start to their end."""
    controls = np.flatnonzero(events.kind == CONTROL)
    controller = events.first.take(controls)
    sent = {
        Control.VOLUME: controls[controller == VOLUME],
        Control.EXPRESSION: controls[controller == EXPRESSION],
        Control.MASTER_VOLUME: controls[:0],
    }
    is_muted = np.zeros(len(notes.onset), np.bool_)
    for control, indices in sent.items():
        levels = events.second.take(indices)
        if not levels.all() or any(value == 0 for *_, value in history.controls[control]):
            curve = curve_of(control, history, events, indices, levels)
            is_muted |= (
                _held(Curve(curve.moments, curve.values == 0), notes.channel, notes.onset, notes.end) > 0
            )
    return is_muted


def held_bends(notes: Notes, events: Events, history: History) -> Ints:
    """The whole semitones by which the wheel holds each note bent. Slides, vibrato and drums give 0."""
    semitones = np.zeros(len(notes.onset), np.int64)
    sent = np.flatnonzero(events.kind == PITCH_BEND)
    if not len(sent):
        return semitones
    positions = events.second.take(sent).astype(np.int64) << 7 | events.first.take(sent)
    wheel = curve_of(Control.WHEEL, history, events, sent, positions)
    ranges = curve_of(Control.BEND_RANGE, history, events, sent[:0], positions[:0])
    moments = np.sort(np.concatenate((wheel.moments, ranges.moments)), kind="stable")
    bend = (wheel.at(moments) / WHEEL_CENTRE - 1) * ranges.at(moments)
    whole = np.where(np.abs(bend - np.rint(bend)) <= _IN_TUNE_SEMITONES, np.rint(bend), 0).astype(np.int64)
    is_bent_channel = np.bincount(
        moments[whole != 0] >> TICK_BITS, minlength=notes.channel.max(initial=0) + 1
    )
    chosen = np.flatnonzero((is_bent_channel.take(notes.channel) > 0) & (notes.sound != DRUMS))
    onset, end = notes.onset.take(chosen), notes.end.take(chosen)
    # Players let go of the wheel a moment before the key.
    until = end - (end - onset) // 10
    semitones[chosen] = _held(Curve(moments, whole), notes.channel.take(chosen), onset, until)
    return semitones


def curve_of(
    control: Control, history: History, events: Events, indices: Ints, values: NDArray[np.integer]
) -> Curve:
    """The `values` that the events at `indices` send, merged with those that the synthesiser has recorded."""
    recorded = np.array(history.controls[control], np.int64).reshape(-1, 4).T
    sent = np.array((events.channel.take(indices), events.tick.take(indices), indices, values), np.int64)
    channel, tick, index, value = np.concatenate((recorded, sent), axis=1)
    moments = channel << TICK_BITS | np.maximum(tick, 0)
    order = np.lexsort((np.where(tick < 0, -1, index), moments))
    return Curve(moments.take(order), value.take(order))


def _held(curve: Curve, channel: Ints, start: Ints, stop: Ints) -> Ints:
    """The curve's value from each `start` until its `stop`, or 0 if it changes in between."""
    is_last_at_moment = np.append(curve.moments[1:] != curve.moments[:-1], True)
    moments, values = curve.moments[is_last_at_moment], curve.values[is_last_at_moment]
    changes = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    next_change = np.append(moments.take(changes), np.iinfo(np.int64).max)
    after = next_change.searchsorted(channel << TICK_BITS | start, "right")
    is_held = next_change.take(after) >= (channel << TICK_BITS | stop)
    return np.where(is_held, values.take(changes).take(after - 1), 0)
