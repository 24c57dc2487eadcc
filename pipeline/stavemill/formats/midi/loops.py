"""The compiled loops of the MIDI reader: over a track's bytes, and over each key's strikes and releases.

The numbers of MIDI are written out here, since Numba's cache would not notice a change in another file.
"""

import numpy as np
from numpy.typing import NDArray

from stavemill.common.jit import jit

Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]

_PROGRAM_CHANGE, _PITCH_BEND, _SYSEX, _ESCAPE, _META, _END_OF_TRACK = 0xC0, 0xE0, 0xF0, 0xF7, 0xFF, 0x2F
_TEXT, _AT_SIGN, _CAPITAL_T = b"\x01@T"
_NOTHING = 0xFE
"""The status of an event that is of no use. It keeps its place, so that indices count all of a track's events."""


@jit
def _quantity(data: Bytes, at: int) -> tuple[int, int]:
    """A variable-length number and the position after it, or -1 if it is cut short or too long."""
    value = 0
    for place in range(at, min(at + 4, len(data))):
        value = value << 7 | data[place] & 0x7F
        if data[place] < 0x80:
            return value, place + 1
    return -1, at


@jit
def scan_track(
    data: Bytes, is_kept_meta: NDArray[np.bool_], n: int, ticks: Ints, messages: Bytes, bodies: Ints
) -> tuple[int, int, int, bool, bool]:
    """Write a track's events from row `n` on. The last is always the end of the track.

    Args:
        data: The track.
        is_kept_meta: By type, the meta events whose bodies are wanted. So is that of a karaoke title.
        n: The first free row.
        ticks: Takes each event's time.
        messages: [3, events]: takes its status and two data bytes. A meta event's first is its type.
        bodies: [rows, 3]: takes the row, start and stop of each exclusive or wanted meta event.

    Returns:
        The next free row, the number of bodies, where the scan stopped, whether the track is damaged there, and
        whether it has an event that belongs only on a cable.
    """
    at = tick = running = n_bodies = 0
    is_damaged = has_illegal = False
    while at < len(data):
        is_damaged = True  # until the event has been read whole
        delta, at = _quantity(data, at)
        if delta < 0 or at == len(data):
            break
        # An event without a status has that of the last channel message, even across a meta or exclusive event.
        status, first, second = running, 0, 0
        if data[at] >= 0x80:
            status, at = data[at], at + 1
        if status < _SYSEX:
            running, size = status, 1 if _PROGRAM_CHANGE <= status < _PITCH_BEND else 2
            if not status or at + size > len(data):
                break
            # Many files in Lakh have data bytes over 127, which players clamp.
            first, second, at = min(data[at], 127), min(data[at + size - 1], 127), at + size
        elif status in (_SYSEX, _ESCAPE, _META):
            if status == _META and at < len(data):
                first, at = data[at], at + 1
                if first == _END_OF_TRACK:
                    tick, is_damaged = tick + delta, False
                    break
            size, start = _quantity(data, at)
            at = start + size
            if size < 0 or at > len(data):
                break
            is_title = (
                first == _TEXT and size > 1 and data[start] == _AT_SIGN and data[start + 1] == _CAPITAL_T
            )
            if status != _META or is_kept_meta[first] or is_title:
                status = _META if status == _META else _SYSEX
                bodies[n_bodies, 0], bodies[n_bodies, 1], bodies[n_bodies, 2] = n, start, at
                n_bodies += 1
            else:
                status, first = _NOTHING, 0
        else:
            at += 2 if status == 0xF2 else 1 if status in (0xF1, 0xF3) else 0
            status, has_illegal = _NOTHING, True
        tick, is_damaged = tick + delta, False
        ticks[n], messages[0, n], messages[1, n], messages[2, n] = tick, status, first, second
        n += 1
    ticks[n], messages[0, n], messages[1, n], messages[2, n] = tick, _META, _END_OF_TRACK, 0
    return n + 1, n_bodies, at, is_damaged, has_illegal


@jit
def pair_strokes(key: Ints, is_strike: NDArray[np.bool_], tick: Ints, end: Ints) -> None:
    """Write the tick of each strike's release into `end`, which has a place for each strike.

    The strokes are by key, then in time. A release has nothing to end if no strike is open, and a strike is left
    alone if the later releases only suffice for the later strikes. Of the rest, the nth go together.
    """
    is_paired = np.zeros(len(key), np.bool_)
    open_strikes, n_open = np.empty(len(key), np.int64), 0
    for stroke in range(len(key)):
        if stroke and key[stroke] != key[stroke - 1]:
            n_open = 0
        if is_strike[stroke]:
            open_strikes[n_open] = stroke
            n_open += 1
        elif n_open:
            n_open -= 1
            is_paired[stroke] = is_paired[open_strikes[n_open]] = True

    note = release = 0
    for stroke in range(len(key)):
        if is_strike[stroke]:
            if is_paired[stroke]:
                while is_strike[release] or not is_paired[release]:
                    release += 1
                end[note] = tick[release]
                release += 1
            note += 1
