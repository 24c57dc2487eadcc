"""The events of a MIDI file's tracks, as columns in the order of play.

Nearly every event is a delta time, perhaps a status, and two data bytes. Exactly three of those bytes are under
128, so NumPy can take any number of such events apart at once. A regular expression passes over each run of
them, and Python rewrites the few others in the same form.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.limits import check_limit
from stavemill.formats.midi.chunks import (
    CONTROL,
    DEVICE_NAME,
    END_OF_TRACK,
    ESCAPE,
    META,
    NOTE_OFF,
    NOTE_ON,
    PITCH_BEND,
    PORT,
    PROGRAM_CHANGE,
    SYSEX,
)

Ints = NDArray[np.int64]

MAX_TICK = 2**31
"""Later events are put at this tick."""
MAX_OTHER_EVENTS = 2_000_000
INDEX_BITS = 25
"""An event takes at least two bytes of a file that has at most 2**26."""
# Before Python 3.11.5, a possessive repeat ends in the wrong place unless its body is atomic.
_USUAL_EVENTS = re.compile(rb"(?:(?>[\x80-\xff]{0,3}+[\0-\x7f][\x80-\xbf\xe0-\xef]?+[\0-\x7f][\0-\x7f]))*+")
_NOTE_ON_STATUS = re.compile(rb"[\x90-\x9f][\0-\x7f]{2}")
_QUANTITY = re.compile(rb"[\x80-\xff]{0,3}[\0-\x7f]")
# Messages of the cable that have no place in a file, by the number of their data bytes.
_CABLE_MESSAGES = {0xF1: 1, 0xF2: 2, 0xF3: 1}


class Events(NamedTuple):
    tick: Ints
    track: Ints
    channel: Ints
    """16 times the port, plus the channel from 0. For a system-exclusive event, its port's first channel."""
    kind: NDArray[np.uint8]
    """The status without its channel, or `SYSEX`. A note-on with velocity 0 is a `NOTE_OFF`."""
    first: NDArray[np.uint8]
    second: NDArray[np.uint8]


class MetaEvent(NamedTuple):
    track: int
    tick: int
    kind: int
    body: bytes


class Sequence(NamedTuple):
    events: Events
    """All but the meta events."""
    sysex: dict[int, bytes]
    """The data of each system-exclusive event, by its index in `events`."""
    metas: list[MetaEvent]
    """By track, then in time. Every track has one `END_OF_TRACK`."""


def read_sequence(tracks: list[bytes], warnings: set[str]) -> Sequence:
    pieces: list[bytes] = []
    bodies: list[bytes] = []
    for data in tracks:
        _rewrite(data, pieces, bodies, warnings)
    delta, status, first, second = _take_apart(b"".join(pieces))

    with_body = np.flatnonzero(status >= SYSEX)
    is_meta = status[with_body] == META
    meta_index = with_body[is_meta]
    track_ends = meta_index[first[meta_index] == END_OF_TRACK]
    lengths = np.diff(track_ends, prepend=-1)
    track = np.repeat(np.arange(len(tracks)), lengths)
    tick = delta.cumsum()
    tick = np.minimum(tick - np.repeat(np.append(0, tick[track_ends])[:-1], lengths), MAX_TICK)

    body_at = dict(zip(with_body.tolist(), bodies, strict=True))
    columns = (column[meta_index].tolist() for column in (track, tick, first))
    metas = list(map(MetaEvent, *columns, map(body_at.__getitem__, meta_index.tolist())))
    kind = status & np.uint8(0xF0)
    kind[(kind == NOTE_ON) & (second == 0)] = NOTE_OFF
    channel = 16 * _ports(metas, meta_index, track, kind) + (status & 0x0F)

    order = _play_order(tick, track, kind, np.flatnonzero((kind != PITCH_BEND) & (status != META)))
    events = Events(tick[order], track[order], channel[order], kind[order], first[order], second[order])
    sysex = {index: body_at[order[index]] for index in np.flatnonzero(events.kind == SYSEX).tolist()}
    return Sequence(events, sysex, metas)


def _rewrite(track: bytes, pieces: list[bytes], bodies: list[bytes], warnings: set[str]) -> None:
    """Add the track's events to `pieces` with two data bytes each, and any longer data to `bodies`."""
    at = running = 0
    last_delta = b"\0"
    try:
        while at < len(track) and len(pieces) <= 2 * MAX_OTHER_EVENTS:
            if running and not PROGRAM_CHANGE <= running < PITCH_BEND:
                start, at = at, _USUAL_EVENTS.match(track, at).end()  # type: ignore[union-attr]
                pieces.append(track[start:at])
                if at == len(track):
                    break
            delta, status, at = _head(track, at, running)
            if status < SYSEX:
                running, size = status, 1 if PROGRAM_CHANGE <= status < PITCH_BEND else 2
                # Many files in Lakh have data bytes over 127, which players clamp.
                pieces.append(delta + bytes((status, min(track[at], 127), min(track[at + size - 1], 127))))
                at += size
            elif status == META:
                kind = track[at] & 0x7F
                if kind == END_OF_TRACK:
                    last_delta = delta
                    if _NOTE_ON_STATUS.search(track, at):
                        warnings.add("unplayed_midi_data")
                    break
                body, at = _body(track, at + 1)
                pieces.append(delta + bytes((META, kind, 0)))
                bodies.append(body)
            else:
                if status in (SYSEX, ESCAPE):
                    body, at = _body(track, at)
                else:
                    warnings.add("illegal_midi_event")
                    body, at = b"", at + _CABLE_MESSAGES.get(status, 0)
                pieces.append(delta + bytes((SYSEX, 0, 0)))
                bodies.append(body.removeprefix(b"\xf0"))
    except (IndexError, ValueError):
        warnings.add("damaged_track")
    # Each such event makes a piece, and so does the run before it.
    check_limit(len(pieces) / 2, MAX_OTHER_EVENTS, "MIDI events that are not notes or controllers")
    pieces.append(last_delta + bytes((META, END_OF_TRACK, 0)))
    bodies.append(b"")


def _head(track: bytes, at: int, running: int) -> tuple[bytes, int, int]:
    """The bytes of an event's delta time, its status, and the position of its data."""
    end = at + 1 if track[at] < 0x80 else _quantity_end(track, at)
    if track[end] >= 0x80:
        return track[at:end], track[end], end + 1
    if not running:
        raise ValueError("the first event has no status")
    return track[at:end], running, end


def _quantity_end(track: bytes, at: int) -> int:
    if found := _QUANTITY.match(track, at):
        return found.end()
    raise ValueError("a number is cut short or too long")


def _body(track: bytes, at: int) -> tuple[bytes, int]:
    """The data that follows its length at `at`, and the position after it."""
    start, size = at + 1, track[at]
    if size >= 0x80:
        start, size = _quantity_end(track, at), 0
        for byte in track[at:start]:
            size = size << 7 | byte & 0x7F
    if start + size > len(track):
        raise ValueError("an event runs past the end of its track")
    return track[start : start + size], start + size


def _take_apart(rewritten: bytes) -> tuple[Ints, NDArray[np.uint8], NDArray[np.uint8], NDArray[np.uint8]]:
    """Each event's delta time, status and two data bytes."""
    data = np.frombuffer(rewritten, np.uint8)
    delta_end, first, second = np.flatnonzero(data < 0x80).reshape(-1, 3).T
    delta = data[delta_end].astype(np.int64)
    longer = np.flatnonzero(data[delta_end - 1] >= 0x80)
    for place in (1, 2, 3):
        delta[longer] |= (data[delta_end[longer] - place] & 0x7F).astype(np.int64) << 7 * place
        longer = longer[data[delta_end[longer] - place - 1] >= 0x80]

    # An event without a status has that of the last channel message, even across a meta or exclusive event.
    written = data[delta_end + 1]
    sets_status = np.flatnonzero((written >= 0x80) & (written < SYSEX))
    n_events = np.diff(sets_status, prepend=0, append=len(written))
    running = np.repeat(np.append(np.uint8(0), written[sets_status]), n_events)
    return delta, np.where(written >= SYSEX, written, running), data[first], data[second]


def _ports(metas: list[MetaEvent], meta_index: Ints, track: Ints, kind: NDArray[np.uint8]) -> Ints:
    """Each event's port. A track names one by number or by device, and is on port 0 if it names none."""
    numbered = {meta.track for meta in metas if meta.kind == PORT and meta.body}
    numbers: dict[bytes, int] = {b"\0": 0}
    port = np.zeros(len(track), np.int64)
    changes: dict[int, list[tuple[int, int]]] = {}
    for index, meta in zip(meta_index.tolist(), metas, strict=True):
        if meta.body and meta.kind == (PORT if meta.track in numbered else DEVICE_NAME):
            changes.setdefault(meta.track, []).append((index, numbers.setdefault(meta.body, len(numbers))))
    check_limit(len(numbers), 256, "MIDI ports")
    if len(numbers) == 1:
        return port
    edges = track.searchsorted(np.arange(track[-1] + 2)).tolist()
    for number, named in changes.items():
        starts, ports = zip(*named, strict=True)
        start, stop = edges[number : number + 2]
        port[start:stop] = np.repeat(ports, np.diff([start, *starts[1:], stop]))
    # A set-up track that names no port means the one that the music is on.
    is_strike = kind == NOTE_ON
    is_placed = np.bincount(track[is_strike], minlength=len(edges)) > 0
    is_placed[list(changes)] = True
    if is_strike.any():
        port[~is_placed[track]] = port[is_strike].min()
    return port


def _play_order(tick: Ints, track: Ints, kind: NDArray[np.uint8], wanted: Ints) -> Ints:
    """`wanted` by tick, then by track. At one tick, the tracks that change a setting go before the others."""
    tick, track = tick[wanted], track[wanted]
    moment = np.append(0, (tick[1:] != tick[:-1]) | (track[1:] != track[:-1])).cumsum()[: len(wanted)]
    turn = np.ones(len(wanted), np.int64)
    turn[moment[kind[wanted] >= CONTROL]] = 0
    return np.sort((2 * tick + turn[moment]) << INDEX_BITS | wanted) & (2**INDEX_BITS - 1)
