"""The outside of a MIDI file: its header and tracks, and the numbers that name its events."""

import struct
from typing import NamedTuple

from stavemill.formats.errors import ScoreError

NOTE_OFF, NOTE_ON, CONTROL, PROGRAM_CHANGE, PITCH_BEND = 0x80, 0x90, 0xB0, 0xC0, 0xE0
SYSEX, ESCAPE, META = 0xF0, 0xF7, 0xFF
TEXT, COPYRIGHT, TRACK_NAME, DEVICE_NAME, PORT, END_OF_TRACK = 0x01, 0x02, 0x03, 0x09, 0x21, 0x2F
MARKER, TEMPO, METER, KEY, SEQUENCER_DATA = 0x06, 0x51, 0x58, 0x59, 0x7F
SAME_PART = b"\x7dsame part"
"""Sequencer data, under the id that is free for all: this track holds more notes of the one before."""
KARAOKE_TITLE = b"@T"
"""It opens the text events that give a karaoke file's title, and then its artist and other credits."""
VOLUME, EXPRESSION, SUSTAIN = 7, 11, 64
DRUM_CHANNEL = 9
TRACK_END = bytes([META, END_OF_TRACK, 0])
# MacBinary puts a short header of its own first. That of RIFF (.rmi) may be of any length.
_WRAPPER_BYTES = 512


class MidiFile(NamedTuple):
    format: int
    division: int
    tracks: list[bytes]


def damaged(cause: str) -> ScoreError:
    return ScoreError("malformed_midi", f"the MIDI data is damaged ({cause}). Export or download it again.")


def is_riff_midi(data: bytes) -> bool:
    return data.startswith(b"RIFF") and data.startswith(b"RMID", 8)


def find_header(data: bytes) -> int:
    """Where the MIDI data starts, or -1."""
    return data.find(b"MThd\0", 0, len(data) if is_riff_midi(data) else _WRAPPER_BYTES)


def split_file(data: bytes, warnings: set[str]) -> MidiFile:
    """The header and the tracks that it counts. A file that has lost any of them is refused."""
    at = find_header(data)
    if at < 0:
        raise ScoreError("not_a_score", "this is not a MIDI file. Check that it was downloaded properly.")
    try:
        size, midi_format, n_tracks, division = struct.unpack_from(">4xIHHH", data, at)
        at += 8 + size
        tracks: list[bytes] = []
        while len(tracks) < n_tracks:
            kind, size = struct.unpack_from(">4sI", data, at)
            if not kind.isascii():
                raise damaged(f"no track starts at byte {at}")
            start, at = at + 8, at + 8 + size
            if kind == b"MTrk":
                tracks.append(data[start:at])
    except struct.error:
        raise damaged("the file is cut short") from None
    if tracks and at > len(data):
        if TRACK_END not in tracks[-1]:
            raise damaged("the file is cut short")
        warnings.add("wrong_track_length")
    if data.startswith(b"MTrk", at):
        warnings.add("unplayed_midi_data")
    return MidiFile(midi_format, division, tracks)


def join_file(midi: MidiFile) -> bytes:
    header = struct.pack(">4sIHHH", b"MThd", 6, midi.format, len(midi.tracks), midi.division)
    return b"".join([header, *(struct.pack(">4sI", b"MTrk", len(track)) + track for track in midi.tracks)])
