"""The events of a MIDI file's tracks, as columns."""

import re
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.limits import check_limit
from stavemill.formats.midi import chunks
from stavemill.formats.midi.chunks import NOTE_ON, PITCH_BEND, PROGRAM_CHANGE, SYSEX

Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]

MAX_TICK = 2**31
"""Later events are put at this tick."""
MAX_OTHER_EVENTS = 2_000_000
MAX_PORTS = 256

_ANY_NOTE_ON = re.compile(rb"[\x90-\x9f][\0-\x7f]{2}")

_KEPT_METAS = (
    chunks.COPYRIGHT,
    chunks.TRACK_NAME,
    chunks.DEVICE_NAME,
    chunks.PORT,
    chunks.TEMPO,
    chunks.METER,
    chunks.KEY,
    chunks.SEQUENCER_DATA,
)
_IS_KEPT_META = np.isin(np.arange(256), _KEPT_METAS)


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
    from stavemill.formats.midi.loops import scan_track

    # An event takes at least two bytes, and one with a body three.
    most_events = sum(len(data) // 2 + 1 for data in tracks)
    tick, messages = np.empty(most_events, np.int64), np.empty((3, most_events), np.uint8)
    bodies = np.empty((max(map(len, tracks), default=0) // 3, 3), np.int64)
    bounds, sysex, metas, port_names = [0], {}, [], defaultdict(list)
    n_others = 0
    for number, data in enumerate(tracks):
        stop, n_bodies, at, is_damaged, has_illegal = scan_track(
            np.frombuffer(data, np.uint8), _IS_KEPT_META, bounds[-1], tick, messages, bodies
        )
        if most_events > MAX_OTHER_EVENTS:
            status = messages[0, bounds[-1] : stop]
            n_others += int(np.count_nonzero((status >= PROGRAM_CHANGE) & (status >> 4 != PITCH_BEND >> 4)))
            check_limit(n_others, MAX_OTHER_EVENTS, "MIDI events that are not notes or controllers")
        bounds.append(stop)
        if has_illegal:
            warnings.add("illegal_midi_event")
        if is_damaged:
            warnings.add("damaged_track")
        elif _ANY_NOTE_ON.search(data, at):
            warnings.add("unplayed_midi_data")
        for index, start, end in bodies[:n_bodies].tolist():
            kind, body = messages.item(1, index), data[start:end]
            if messages.item(0, index) == SYSEX:
                sysex[index] = body.removeprefix(b"\xf0")
            elif kind in (chunks.PORT, chunks.DEVICE_NAME):
                port_names[number, kind].append((index, body))
            else:
                metas.append(MetaEvent(number, min(tick.item(index), MAX_TICK), kind, body))

    edges = np.array(bounds)
    tick, (status, first, second) = np.minimum(tick[: bounds[-1]], MAX_TICK), messages[:, : bounds[-1]]
    track = np.repeat(np.arange(len(tracks), dtype=np.uint16), edges[1:] - edges[:-1])
    kinds, channel = status & np.uint8(0xF0), (status & 0x0F).astype(np.uint16)
    is_strike = (kinds == NOTE_ON) & (second > 0)
    if any(name != b"\0" for names in port_names.values() for _, name in names):
        channel += 16 * _ports(port_names, edges, is_strike)
    return Events(tick, track, channel, kinds, first, second, is_strike, sysex, metas, tick[edges[1:] - 1])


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
