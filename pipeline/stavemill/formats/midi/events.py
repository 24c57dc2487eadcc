"""The events of a MIDI file's tracks, as columns.

Nearly every event is a delta time, perhaps a status, and two data bytes. Exactly three of those bytes are under
128, so NumPy can take any number of such events apart at once. A regular expression passes over each run of
them, and Python rewrites the few others in the same form.
"""

import re
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.limits import check_limit
from stavemill.formats.midi import chunks
from stavemill.formats.midi.chunks import END_OF_TRACK, META, NOTE_ON, PITCH_BEND, PROGRAM_CHANGE, SYSEX

Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]

MAX_TICK = 2**31
"""Later events are put at this tick."""
MAX_OTHER_EVENTS = 2_000_000
MAX_PORTS = 256

_QUANTITY = rb"[\x80-\xff]{0,3}+[\0-\x7f]"
# Before Python 3.11.5, a possessive repeat ends in the wrong place unless its body is atomic.
_USUAL_EVENTS = rb"(?:(?>%s[\x80-\xbf\xe0-\xef]?+[\0-\x7f][\0-\x7f]))*+" % _QUANTITY
# Each gives the usual events, then the delta time and the status of the next event, as far as they are there.
_after_two_data_bytes = re.compile(rb"(%s)(%s|)([\x80-\xff]?)" % (_USUAL_EVENTS, _QUANTITY)).match
_after_any_other = re.compile(rb"()(%s|)([\x80-\xff]?)" % _QUANTITY).match
_length = re.compile(_QUANTITY).match
_ANY_NOTE_ON = re.compile(rb"[\x90-\x9f][\0-\x7f]{2}")

_KEPT_METAS = {
    chunks.COPYRIGHT,
    chunks.TRACK_NAME,
    chunks.DEVICE_NAME,
    chunks.PORT,
    chunks.TEMPO,
    chunks.METER,
    chunks.KEY,
    chunks.SEQUENCER_DATA,
}
_NOTHING = b"\xfe\0\0"
"""Stands for an event that is of no use, and keeps its delta time."""
CABLE_DATA_BYTES = {0xF1: 1, 0xF2: 2, 0xF3: 1}
"""Of the cable's own messages, which have no place in a file."""


class MetaEvent(NamedTuple):
    track: int
    tick: int
    kind: int
    body: bytes


class Events(NamedTuple):
    """By track, then in time."""

    tick: Ints
    track: NDArray[np.uint16]
    channel: NDArray[np.uint16]
    """16 times the port, plus the channel from 0. For a system-exclusive event, its port's first channel."""
    kind: Bytes
    """The status without its channel."""
    first: Bytes
    second: Bytes
    is_strike: NDArray[np.bool_]
    """A note-on with velocity 0 is a release."""
    sysex: dict[int, bytes]
    """The data of each system-exclusive event, by its index."""
    metas: list[MetaEvent]
    track_ends: Ints


def read_events(tracks: list[bytes], warnings: set[str]) -> Events:
    pieces: list[bytes] = []
    bodies: list[bytes] = []
    for data in tracks:
        _rewrite(data, pieces, bodies, warnings)
    delta, status, first, second = _take_apart(b"".join(pieces))

    with_body = np.flatnonzero((status == SYSEX) | (status == META))
    last_events = with_body[first[with_body] == END_OF_TRACK]
    edges = np.append(0, last_events + 1)
    track = np.repeat(np.arange(len(tracks), dtype=np.uint16), edges[1:] - edges[:-1])
    # Each track's first delta takes back the length of the track before, so that one sum serves them all.
    delta[edges[1:-1]] -= np.add.reduceat(delta, edges[:-1])[:-1]
    tick = np.minimum(delta.cumsum(out=delta), MAX_TICK, out=delta)

    sysex, metas, port_names = {}, [], defaultdict(list)
    columns = (column[with_body].tolist() for column in (status, track, tick, first))
    for index, body, its_status, number, its_tick, kind in zip(
        with_body.tolist(), bodies, *columns, strict=True
    ):
        if its_status == SYSEX:
            sysex[index] = body
        elif kind in (chunks.PORT, chunks.DEVICE_NAME):
            port_names[number, kind].append((index, body))
        elif kind != END_OF_TRACK:
            metas.append(MetaEvent(number, its_tick, kind, body))
    kinds, channel = status & np.uint8(0xF0), (status & 0x0F).astype(np.uint16)
    is_strike = (kinds == NOTE_ON) & (second > 0)
    if any(name != b"\0" for names in port_names.values() for _, name in names):
        channel += 16 * _ports(port_names, edges, is_strike)
    return Events(tick, track, channel, kinds, first, second, is_strike, sysex, metas, tick[last_events])


def _rewrite(track: bytes, pieces: list[bytes], bodies: list[bytes], warnings: set[str]) -> None:
    """Add the track's events to `pieces` with two data bytes each, and any longer data to `bodies`."""
    # Within a run of usual events `running` falls behind, but still says how many data bytes follow.
    at, running, scan = 0, b"", _after_any_other
    last_delta = b"\0"
    try:
        for _ in range(MAX_OTHER_EVENTS):
            found = scan(track, at)
            assert found, "each part of the pattern may be empty"
            usual, delta, written = found.groups()
            pieces.append(usual)
            at = found.end()
            if not delta:
                if written:
                    raise ValueError("a delta time is cut short or too long")
                break
            status = (written or running)[0]
            if status == META:
                kind = track[at]
                if kind == END_OF_TRACK:
                    last_delta = delta
                    if _ANY_NOTE_ON.search(track, at):
                        warnings.add("unplayed_midi_data")
                    break
                body, at = read_body(track, at + 1)
                if kind in _KEPT_METAS or (kind == chunks.TEXT and body.startswith(chunks.KARAOKE_TITLE)):
                    pieces.append(delta + bytes((META, kind, 0)))
                    bodies.append(body)
                else:
                    pieces.append(delta + _NOTHING)
            elif status < SYSEX:
                running = written or running
                size = 1 if PROGRAM_CHANGE <= status < PITCH_BEND else 2
                scan = _after_two_data_bytes if size == 2 else _after_any_other
                # Many files in Lakh have data bytes over 127, which players clamp.
                pieces.append(delta + written + bytes((min(track[at], 127), min(track[at + size - 1], 127))))
                at += size
            elif status in (SYSEX, chunks.ESCAPE):
                body, at = read_body(track, at)
                pieces.append(delta + bytes((SYSEX, 0, 0)))
                bodies.append(body.removeprefix(b"\xf0"))
            else:
                warnings.add("illegal_midi_event")
                pieces.append(delta + _NOTHING)
                at += CABLE_DATA_BYTES.get(status, 0)
    except (IndexError, ValueError):
        warnings.add("damaged_track")
    pieces.append(last_delta + bytes((META, END_OF_TRACK, 0)))
    bodies.append(b"")
    # Each such event makes a piece, and so does the run before it.
    check_limit(len(pieces) / 2, MAX_OTHER_EVENTS, "MIDI events that are not notes or controllers")


def read_body(track: bytes, at: int) -> tuple[bytes, int]:
    """The data that follows its length at `at`, and the position after it."""
    start, size = at + 1, track[at]
    if size >= 0x80:
        if not (found := _length(track, at)):
            raise ValueError("a length is cut short or too long")
        start, size = found.end(), 0
        for byte in found[0]:
            size = size << 7 | byte & 0x7F
    if start + size > len(track):
        raise ValueError("an event runs past the end of its track")
    return track[start : start + size], start + size


def _take_apart(rewritten: bytes) -> tuple[Ints, Bytes, Bytes, Bytes]:
    """Each event's delta time, status and two data bytes."""
    data = np.frombuffer(rewritten, np.uint8)
    low = np.flatnonzero(data < 0x80)
    low_delta, first, second = data.take(low).reshape(-1, 3).T.copy()
    delta, delta_end = low_delta.astype(np.int64), low[::3].copy()
    longer = np.flatnonzero(data.take(delta_end - 1) >= 0x80)
    for place in (1, 2, 3):
        if len(longer):
            at = delta_end[longer] - place
            delta[longer] |= (data[at] & 0x7F).astype(np.int64) << 7 * place
            longer = longer[data[at - 1] >= 0x80]

    # An event without a status has that of the last channel message, even across a meta or exclusive event.
    written = data[1:].take(delta_end)
    last_set = np.arange(len(written), dtype=np.int32)
    last_set[(written < 0x80) | (written >= SYSEX)] = 0
    running = written.take(np.maximum.accumulate(last_set))
    return delta, np.where(written < 0x80, running, written), first, second


def _ports(
    names: dict[tuple[int, int], list[tuple[int, bytes]]], edges: Ints, is_strike: NDArray[np.bool_]
) -> NDArray[np.uint16]:
    """Each event's port, from the index and data of each track's `PORT` events, or else its `DEVICE_NAME`s."""
    numbers = {b"\0": 0}
    port = np.zeros(len(is_strike), np.uint16)
    set_up_tracks = []
    for track, (start, stop) in enumerate(pairwise(edges.tolist())):
        if named := names.get((track, chunks.PORT)) or names.get((track, chunks.DEVICE_NAME)):
            # The first holds from the track's start.
            spans = pairwise([start, *(index for index, _ in named[1:]), stop])
            for (since, until), (_, name) in zip(spans, named, strict=True):
                check_limit(numbers.setdefault(name, len(numbers)) + 1, MAX_PORTS, "MIDI ports")
                port[since:until] = numbers[name]
        elif not is_strike[start:stop].any():
            set_up_tracks.append(slice(start, stop))
    # A track with no notes that names no port means the one that the music is on.
    first_port = port.min(where=is_strike, initial=MAX_PORTS - 1)
    for events in set_up_tracks:
        port[events] = first_port
    return port
