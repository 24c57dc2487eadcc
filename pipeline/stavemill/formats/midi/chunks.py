"""What symusic does not report of a MIDI file: its chunks, the opening events of each, and true times."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from stavemill.formats.errors import ScoreError

NOTE_OFF, NOTE_ON, PROGRAM_CHANGE, META = 0x80, 0x90, 0xC0, 0xFF
COPYRIGHT, TRACK_NAME, PORT, END_OF_TRACK, TEMPO, METER, KEY = 0x02, 0x03, 0x21, 0x2F, 0x51, 0x58, 0x59
DRUM_CHANNEL = 9
# RIFF (.rmi) and MacBinary put a short header of their own first.
_WRAPPER_BYTES = 512
_OPENING_EVENTS = 256


class MidiFile(NamedTuple):
    format: int
    division: int
    tracks: list[bytes]


@dataclass
class Opening:
    """What a track says before its first note."""

    texts: dict[int, str] = field(default_factory=dict)
    programs: dict[int, int] = field(default_factory=dict)
    note_channel: int | None = None


def damaged(cause: str) -> ScoreError:
    return ScoreError("malformed_midi", f"the MIDI data is damaged ({cause}). Export or download it again.")


def split_file(data: bytes) -> MidiFile:
    at = data.find(b"MThd", 0, _WRAPPER_BYTES)
    if at < 0:
        raise ScoreError("not_a_score", "this is not a MIDI file. Check that it was downloaded properly.")
    try:
        size, midi_format, n_tracks, division = struct.unpack_from(">4xIHHH", data, at)
        tracks: list[bytes] = []
        while len(tracks) < n_tracks:
            at += 8 + size
            kind, size = struct.unpack_from(">4sI", data, at)
            if at + 8 + size > len(data):
                raise damaged("the file is cut short")
            if kind == b"MTrk":
                tracks.append(data[at + 8 : at + 8 + size])
            elif not kind.isalnum():
                raise damaged(f"no track starts at byte {at}")
    except struct.error:
        raise damaged("the file is cut short") from None
    return MidiFile(midi_format, division, tracks)


def join_file(midi: MidiFile) -> bytes:
    header = struct.pack(">4sIHHH", b"MThd", 6, midi.format, len(midi.tracks), midi.division)
    return b"".join([header, *(struct.pack(">4sI", b"MTrk", len(track)) + track for track in midi.tracks)])


def read_opening(track: bytes) -> Opening:
    opening = Opening()
    for _, status, body in islice(_events(track), _OPENING_EVENTS):
        if status & 0xF0 == NOTE_ON:
            opening.note_channel = status & 0x0F
            break
        if status & 0xF0 == PROGRAM_CHANGE:
            opening.programs[status & 0x0F] = body[0] & 0x7F
        elif status == META and body[0] in (COPYRIGHT, TRACK_NAME):
            opening.texts.setdefault(body[0], body[1:].decode(errors="replace").replace("\0", "").strip())
    return opening


def overflows(midi: MidiFile) -> bool:
    """Whether a note lies past tick 2**31, where symusic's times wrap round and may look sane again."""
    if _most_ticks(b"".join(midi.tracks)) < 2**32:
        return False
    return any(
        tick >= 2**31 and status & 0xF0 in (NOTE_ON, NOTE_OFF)
        for track in midi.tracks
        if _most_ticks(track) >= 2**32
        for tick, status, _ in _events(track)
    )


def _most_ticks(events: bytes) -> int:
    """A bound on their length that needs no walk through them: every byte is taken as part of a delta time."""
    # A delta has 7 bits a byte, and the top bit is set on all its bytes but the last.
    data = np.frombuffer(events, np.uint8)
    digits, high = data & 0x7F, data >= 0x80
    pairs = high[:-1] & high[1:]
    runs = (high, pairs, pairs[:-1] & pairs[1:])
    return 2**7 * len(data) + sum(
        int((digits[: len(run)] * run).sum()) << 7 * place for place, run in enumerate(runs, 1)
    )


def _events(track: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each event's tick, status and data. A meta event's data starts with its type.

    It stops at damage, which is symusic's to report.
    """
    at = tick = running = 0
    try:
        while True:
            delta, at = _quantity(track, at)
            tick += delta
            status = running
            if track[at] >= 0x80:
                status, at = track[at], at + 1
            kind = b""
            if status == META:
                kind, at = bytes([track[at]]), at + 1
            if status >= 0xF0:
                size, at = _quantity(track, at)
            else:
                running, size = status, 1 if 0xC0 <= status < 0xE0 else 2
            if at + size > len(track) or kind == bytes([END_OF_TRACK]):
                return
            yield tick, status, kind + track[at : at + size]
            at += size
    except IndexError:
        return


def _quantity(track: bytes, at: int) -> tuple[int, int]:
    """A variable-length number of up to four bytes, and the position after it."""
    value = 0
    for position in range(at, at + 4):
        value = value << 7 | track[position] & 0x7F
        if track[position] < 0x80:
            break
    return value, position + 1
