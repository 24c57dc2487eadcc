"""A MIDI file while it is edited: its events, its notes, and the state of each channel over time."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stavemill.formats.midi import chunks
from stavemill.formats.midi.controllers import Curve, curve_of, held_bends
from stavemill.formats.midi.events import Ints, read_events
from stavemill.formats.midi.notes import NEVER, TICK_BITS, Notes, play_notes
from stavemill.formats.midi.reader import read_notes
from stavemill.formats.midi.splicing.patch import Patch
from stavemill.formats.midi.synthesiser import Control, follow

CONTROLLERS = {Control.VOLUME: chunks.VOLUME, Control.EXPRESSION: chunks.EXPRESSION}


class NewNotes(NamedTuple):
    """In order of time, and in the file's ticks."""

    onset: Ints
    end: Ints
    pitch: Ints
    velocity: Ints
    part: Ints
    """A track of the score."""
    sound: Ints

    def select(self, keep: ArrayLike) -> "NewNotes":
        return NewNotes(*(column[np.asarray(keep)] for column in self))


class Song:
    """`finer` multiplies the file's resolution.

    Attributes:
        notes: All that are struck, even on a muted channel, each with the track of the file that holds it.
        part: Each one's track in the score, or -1 if it is not heard.
        in_score: The index in `notes` of each of the score's notes.
        key: Each one's key, which is its pitch before any tuning.
        is_unended: Whether only the end of its track ends it.
        bend: The whole semitones by which the wheel holds each one bent.
    """

    def __init__(self, data: bytes, finer: int = 1) -> None:
        self.score, heard = read_notes(data)
        midi = chunks.split_file(data, set())
        self.events = events = read_events(midi.tracks, set())
        self.patch = Patch(data, midi, events)
        self.division, self.resolution = midi.division * finer, self.score.resolution * finer
        self.ports: list[int] = np.unique(heard.channel // 16).tolist() or [0]
        self.unused_port = int(events.channel.max(initial=0)) // 16 + 1
        self.retime(events.tick)
        notes = play_notes(events, self.history, self.score.resolution, set())
        by_strike = notes.strike.argsort()
        found = by_strike[notes.strike.searchsorted(heard.strike, sorter=by_strike)]
        self.in_score = found[np.lexsort((heard.end, heard.pitch, heard.track, heard.onset))]
        self.part = np.full(len(notes.onset), -1)
        self.part[found] = heard.track
        self.is_unended = notes.end == NEVER
        end = np.where(self.is_unended, notes.onset, notes.end)
        end[found] = np.where(self.is_unended[found], heard.end, end[found])
        self.bend = held_bends(notes._replace(end=np.maximum(end, notes.onset + 1)), events, self.history)
        self.notes: Notes = notes._replace(onset=notes.onset * finer, end=end * finer)
        self.key = events.first[notes.strike].astype(np.int64)
        if finer > 1:
            self.retime(events.tick * finer)

    def retime(self, ticks: Ints) -> None:
        """Move the events, and follow the channels again."""
        self.events = self.events._replace(tick=ticks)
        channels = [16 * port + number for port in (*self.ports, self.unused_port) for number in range(16)]
        self.history = follow(self.events, set(), channels)
        self.__dict__.pop("_curves", None)

    def sent(self, kind: int, first: int | None = None) -> Ints:
        """The indices of the events of a kind, such as those of one controller."""
        is_kind = self.events.kind == kind
        return np.flatnonzero(is_kind if first is None else is_kind & (self.events.first == first))

    def value(self, name: Control | str, channel: ArrayLike, tick: ArrayLike) -> Ints:
        """A control's value, or the "sound" or "tuning", after all the events of a tick."""
        return self._curves[name].at(np.asarray(channel, np.int64) << TICK_BITS | np.maximum(tick, 0))

    def level(self, channel: ArrayLike, tick: ArrayLike) -> Ints:
        """Volume and expression as one volume."""
        return (
            self.value(Control.VOLUME, channel, tick) * self.value(Control.EXPRESSION, channel, tick) // 127
        )

    @cached_property
    def _curves(self) -> dict[Control | str, Curve]:
        events, bends = self.events, self.sent(chunks.PITCH_BEND)
        sent = {control: self.sent(chunks.CONTROL, number) for control, number in CONTROLLERS.items()}
        values = {control: events.second[indices].astype(np.int64) for control, indices in sent.items()}
        sent |= {Control.WHEEL: bends, Control.MASTER_VOLUME: bends[:0]}
        values[Control.WHEEL] = events.second[bends].astype(np.int64) << 7 | events.first[bends]
        values[Control.MASTER_VOLUME] = bends[:0]
        curves: dict[Control | str, Curve] = {
            control: curve_of(control, self.history, events, sent[control], values[control])
            for control in sent
        }
        channel, tick, _, _, sound, tuning = np.array(self.history.settings, np.int64).T
        moments = channel << TICK_BITS | np.maximum(tick, 0)
        order = moments.argsort(kind="stable")
        return curves | {
            "sound": Curve(moments[order], sound[order]),
            "tuning": Curve(moments[order], tuning[order]),
        }

    def release(self, note: int, tick: int) -> None:
        self.patch.release(
            int(self.notes.track[note]), int(self.notes.channel[note]), tick, int(self.key[note])
        )

    def around(self, held: NDArray[np.bool_], new: NewNotes, track: ArrayLike) -> NewNotes:
        """The new notes, with ends that leave the `held` notes of their channel and track as long as they are.

        A release ends the oldest note of its key, so one note cannot lie wholly inside another.
        """
        notes, end = self.notes, new.end.copy()
        for note in np.flatnonzero(held & np.isin(self.key, new.pitch)).tolist():
            same = (new.pitch == self.key[note]) & (track == notes.track[note])
            end[same & (new.onset < notes.onset[note]) & (end > notes.end[note])] = notes.onset[note]
            end[same & (new.onset >= notes.onset[note]) & (end < notes.end[note])] = notes.end[note]
        return new._replace(end=end)

    def to_bytes(self, end_tick: int = 0) -> bytes:
        return self.patch.to_bytes(self.events.tick, self.division, end_tick)


def commonest(values: Ints) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def playable(keys: Ints) -> Ints:
    """A channel's tuning can put a pitch beyond the keyboard. It then moves by octaves."""
    return np.where(keys < 0, keys % 12, np.where(keys > 127, 116 + (keys - 116) % 12, keys))
