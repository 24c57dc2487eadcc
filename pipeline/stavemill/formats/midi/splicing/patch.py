"""Changes to a MIDI file's events. A track that has none is copied byte for byte."""

import struct
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from operator import itemgetter

import numpy as np

from stavemill.formats.errors import ScoreError
from stavemill.formats.midi import chunks
from stavemill.formats.midi.chunks import CONTROL, END_OF_TRACK, META, PITCH_BEND, PROGRAM_CHANGE, SYSEX
from stavemill.formats.midi.events import Events, Ints
from stavemill.formats.midi.writer import MAX_DELTA, meta_event, quantity

_CABLE_DATA_BYTES = {0xF1: 1, 0xF2: 2, 0xF3: 1}
"""Of the cable's own messages, which have no place in a file."""


class Side(IntEnum):
    """Where a new event goes among those at its tick."""

    BEFORE = -1
    OWN = 0
    AFTER = 1


def meta(kind: int, body: bytes) -> bytes:
    return meta_event(0, kind, body)[1:]


def control(channel: int, controller: int, value: int) -> bytes:
    return bytes([CONTROL | channel % 16, controller, value])


def program(channel: int, number: int) -> bytes:
    return bytes([PROGRAM_CHANGE | channel % 16, number])


def wheel(channel: int, position: int) -> bytes:
    return bytes([PITCH_BEND | channel % 16, position & 0x7F, position >> 7])


class Patch:
    """Events are named by their index in `events`."""

    def __init__(self, data: bytes, midi: chunks.MidiFile, events: Events) -> None:
        self.data, self.midi = data, midi
        self._own_ticks = events.tick
        self._edges = np.append(0, np.bincount(events.track).cumsum()).tolist()
        self._is_dropped = np.zeros(len(events.tick), np.bool_)
        self._inserted: dict[int, list[tuple[int, Side, bytes]]] = defaultdict(list)
        self._n_tracks = len(midi.tracks)

    def drop(self, indices: Ints) -> None:
        self._is_dropped[indices] = True

    def insert(self, track: int, tick: int, messages: Iterable[bytes], side: Side = Side.AFTER) -> None:
        self._inserted[track] += [(tick, side, message) for message in messages]

    def add_note(self, track: int, channel: int, onset: int, end: int, key: int, velocity: int) -> None:
        self.insert(track, onset, [bytes([chunks.NOTE_ON | channel % 16, key, min(max(velocity, 1), 127)])])
        self.release(track, channel, end, key)

    def release(self, track: int, channel: int, tick: int, key: int) -> None:
        self.insert(track, tick, [bytes([chunks.NOTE_OFF | channel % 16, key, 0])], Side.BEFORE)

    def add_track(self) -> int:
        self._n_tracks += 1
        return self._n_tracks - 1

    def messages(self, track: int) -> list[bytes]:
        """Each of a track's events with its status and without its time, as far as they can be read."""
        return _split(self.midi.tracks[track], self._edges[track + 1] - self._edges[track] - 1)[0]

    def to_bytes(self, ticks: Ints, division: int, end_tick: int = 0) -> bytes:
        """The file with its events at `ticks`. A track that gains events lasts at least until `end_tick`."""
        tracks = [self._track(number, ticks, end_tick) for number in range(self._n_tracks)]
        data, n_own = _unwrapped(self.data), len(self.midi.tracks)
        (at,) = struct.unpack_from(">4xI", data)
        midi_format = 1 if len(tracks) > n_own else self.midi.format
        pieces = [data[:8], struct.pack(">HHH", midi_format, len(tracks), division), data[14 : at + 8]]
        at += 8
        # Chunks of other kinds, such as Yamaha's lyrics, stay where they are.
        for track in tracks[:n_own]:
            while data[at : at + 4] != b"MTrk":
                start, at = at, at + 8 + int.from_bytes(data[at + 4 : at + 8])
                pieces.append(data[start:at])
            at += 8 + int.from_bytes(data[at + 4 : at + 8])
            pieces.append(_chunk(track))
        return b"".join([*pieces, *map(_chunk, tracks[n_own:]), data[at:]])

    def _track(self, number: int, ticks: Ints, end_tick: int) -> bytes:
        rows, rest = self._inserted[number], b""
        end = end_tick if rows else 0
        if number < len(self.midi.tracks):
            own = slice(*self._edges[number : number + 2])
            is_dropped, its_ticks = self._is_dropped[own], ticks[own]
            if not rows and not is_dropped.any() and np.array_equal(its_ticks, self._own_ticks[own]):
                return self.midi.tracks[number]
            messages, rest = _split(self.midi.tracks[number], len(its_ticks) - 1)
            rest = _after_end_of_track(rest, number)
            kept = zip(its_ticks.tolist(), messages, is_dropped.tolist(), strict=False)
            rows = rows + [(tick, Side.OWN, message) for tick, message, dropped in kept if not dropped]
            end = max(end, int(its_ticks[-1]))
        rows = sorted(rows, key=itemgetter(0, 1))
        rows.append((max(end, rows[-1][0] if rows else 0), Side.OWN, chunks.TRACK_END))
        pieces: list[bytes] = []
        now = 0
        for tick, _, message in rows:
            pieces += quantity(min(tick - now, MAX_DELTA)), message
            now = tick
        return b"".join([*pieces, rest])


def _chunk(track: bytes) -> bytes:
    return struct.pack(">4sI", b"MTrk", len(track)) + track


def _unwrapped(data: bytes) -> bytes:
    """The MIDI file inside any RIFF or MacBinary wrapper."""
    start = chunks.find_header(data)
    if chunks.is_riff_midi(data) and data[start - 8 : start - 4] == b"data":
        size = int.from_bytes(data[start - 4 : start], "little")
        if data[start : start + size].endswith(chunks.TRACK_END):
            return data[start : start + size]
    return data[start:]


def _split(track: bytes, n_events: int) -> tuple[list[bytes], bytes]:
    """The first messages of a track, counted as the reader counts them, and the bytes that follow."""
    messages, at, running = [], 0, 0
    for _ in range(n_events):
        while track[at] >= 0x80:
            at += 1
        status = track[at + 1] if track[at + 1] >= 0x80 else running
        start = at = at + 1 + (track[at + 1] >= 0x80)
        if status < SYSEX:
            running = status
            at += 1 if PROGRAM_CHANGE <= status < PITCH_BEND else 2
        elif status in (META, SYSEX, chunks.ESCAPE):
            at = _after_body(track, at + (status == META))
        else:
            at += _CABLE_DATA_BYTES.get(status, 0)
        messages.append(bytes([status]) + track[start:at])
    return messages, track[at:]


def _after_body(track: bytes, at: int) -> int:
    """The position after the data whose length starts at `at`."""
    size = 0
    while track[at] >= 0x80:
        size, at = (size | track[at] & 0x7F) << 7, at + 1
    return at + 1 + size + track[at]


def _after_end_of_track(rest: bytes, number: int) -> bytes:
    """`rest` follows the last event that can be read. It is empty if the track lacks its closing event."""
    event = rest.lstrip(bytes(range(0x80, 0x100)))[1:]
    if event and not event.startswith(bytes([META, END_OF_TRACK])):
        raise ScoreError(
            "cannot_splice",
            f"its track {number + 1} is damaged, and changing it would lose the events after the damage. "
            "Open the file in a sequencer and save it again.",
        )
    return event[3:]
