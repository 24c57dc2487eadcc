"""Read a Standard MIDI File through symusic."""

from typing import Any

import numpy as np
import symusic
from numpy.typing import NDArray

from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import MAX_NOTES, MAX_PARTS, MAX_QUARTERS, check_bar_count, check_limit
from stavemill.formats.midi import chunks
from stavemill.score import Key, Meter, Score, Tempo, Track, regular_barlines

MAX_MIDI_BYTES = 64 * 2**20
"""Twice what `MAX_NOTES` take."""
_FIELDS = ("time", "duration", "pitch", "velocity")
_SMPTE_BIT = 0x8000
_SMPTE_TEMPO = Tempo(0, 120.0)


def read_midi(data: bytes, name: str = "") -> Score:
    """Read a MIDI file. Times are kept as they are; nothing is quantised."""
    try:
        check_limit(len(data), MAX_MIDI_BYTES, "bytes of MIDI")
        return _score(chunks.split_file(data))
    except ScoreError as error:
        raise ScoreError(error.reason, error.detail, name) from None


def _score(midi: chunks.MidiFile) -> Score:
    check_limit(len(midi.tracks), MAX_PARTS + 1, "tracks")
    if midi.format == 2 and len(midi.tracks) > 1:
        detail = "MIDI format 2 holds separate pieces in one file. Save each of them as format 0 or 1."
        raise ScoreError("unsupported_format", detail)
    warnings: set[str] = set()
    resolution, scale = _time_base(midi.division, warnings)
    openings = [chunks.read_opening(track) for track in midi.tracks]
    parsed = [_parse(track) for track in _share_programs(midi.tracks, openings)]
    tracks, track, (onset, duration, pitch, velocity) = _notes(parsed, openings)
    if chunks.overflows(midi) or min(onset.min(initial=0), duration.min(initial=0)) < 0:
        raise chunks.damaged("its notes lie at absurd times")
    if not duration.all():
        # Sequencers write drum hits like this, and they do sound.
        warnings.add("zero_length_note")
        duration = np.maximum(duration, 1)
    onset, duration = onset * scale, duration * scale
    end_tick = int((onset + duration).max(initial=0))
    check_limit(end_tick / resolution, MAX_QUARTERS, "quarter notes")

    meters, keys, tempos = _signatures(parsed, end_tick, warnings)
    if "smpte_time" in warnings:
        meters, keys, tempos = [], [key._replace(tick=key.tick * scale) for key in keys], [_SMPTE_TEMPO]
    check_bar_count(meters, end_tick, resolution)
    first = openings[0] if openings else chunks.Opening()
    # The first track's name is that of the piece, unless it is one instrument among several.
    names_piece = first.note_channel is None or midi.format == 0
    return Score.from_notes(
        resolution,
        onset,
        duration,
        pitch,
        track,
        tracks,
        velocity,
        barlines=regular_barlines(meters, end_tick, resolution),
        meters=tuple(_without_pickup(meters, resolution)),
        keys=tuple(keys),
        tempos=tuple(tempos),
        title=(first.texts.get(chunks.TRACK_NAME) or None) if names_piece else None,
        copyright=first.texts.get(chunks.COPYRIGHT) or None,
        warnings=tuple(sorted(warnings)),
    )


def _time_base(division: int, warnings: set[str]) -> tuple[int, int]:
    """The score's resolution, and how many of its ticks make one of the file's."""
    scale = 1
    if division & _SMPTE_BIT:
        # Frames a second (negated) times ticks a frame. There are no beats, so take two a second.
        warnings.add("smpte_time")
        frames = 256 - (division >> 8)
        division, scale = (30 if frames == 29 else frames) * (division & 0xFF), 2
    if division == 0:
        raise chunks.damaged("it has no ticks to a quarter note")
    return division, scale


def _share_programs(tracks: list[bytes], openings: list[chunks.Opening]) -> list[bytes]:
    """A program belongs to a channel, whichever track sets it; symusic looks only in the notes' own track."""
    programs = {channel: program for opening in openings for channel, program in opening.programs.items()}
    shared = []
    for track, opening in zip(tracks, openings, strict=True):
        missing = {
            channel: program for channel, program in programs.items() if channel not in opening.programs
        }
        changes = (
            bytes([0, chunks.PROGRAM_CHANGE | channel, program]) for channel, program in missing.items()
        )
        shared.append(b"".join([*changes, track]))
    return shared


def _parse(track: bytes) -> Any:
    """One track on its own, so that its channels can be told from those of the others."""
    try:
        # Many files in Lakh have data bytes over 127, which players clamp.
        return symusic.Score.from_midi(chunks.join_file(chunks.MidiFile(1, 480, [track])), sanitize_data=True)
    except (RuntimeError, ValueError, IndexError, OverflowError) as error:
        raise chunks.damaged(str(error).removeprefix("MiniMidi: ").partition("!")[0]) from None


def _notes(
    parsed: list[Any], openings: list[chunks.Opening]
) -> tuple[list[Track], NDArray[np.int64], list[NDArray[np.int64]]]:
    """The tracks, each note's track, and the columns `_FIELDS`."""
    sounding = [[channel for channel in part.tracks if channel.note_num()] for part in parsed]
    check_limit(sum(part.note_num() for part in parsed), MAX_NOTES, "notes")
    tracks: list[Track] = []
    indices, arrays = [], []
    for channels, opening in zip(sounding, openings, strict=True):
        # A file with one track keeps its parts apart by channel. Otherwise a track's channels are one part.
        by_channel = len(parsed) == 1
        name = "" if by_channel and len(channels) > 1 else opening.texts.get(chunks.TRACK_NAME, "")
        index_of: dict[Track, int] = {}
        for channel in channels:
            track = Track(0 if channel.is_drum else channel.program, channel.is_drum, name)
            if by_channel or track not in index_of:
                index_of[track] = len(tracks)
                tracks.append(track)
            indices.append(index_of[track])
            arrays.append(channel.notes.numpy())
    check_limit(len(tracks), MAX_PARTS, "parts")
    nothing = np.zeros(0, np.int64)
    columns = [np.concatenate([nothing, *(notes[field] for notes in arrays)]) for field in _FIELDS]
    counts = np.array([len(notes["time"]) for notes in arrays], np.int64)
    return tracks, np.repeat(np.array(indices, np.int64), counts), columns


def _signatures(
    parsed: list[Any], end_tick: int, warnings: set[str]
) -> tuple[list[Meter], list[Key], list[Tempo]]:
    meters = [(m.time, m.numerator, m.denominator) for part in parsed for m in part.time_signatures]
    keys = [(k.time, k.key, k.tonality) for part in parsed for k in part.key_signatures]
    tempos = [(t.time, t.mspq) for part in parsed for t in part.tempos]
    good_meters = [Meter(*meter) for meter in meters if min(meter[1:]) > 0]
    good_keys = [
        Key(tick, fifths, "minor" if minor else "major")
        for tick, fifths, minor in keys
        if abs(fifths) <= 7 and minor in (0, 1)
    ]
    # A tempo is stored as whole microseconds; rounding gives 90 back, and not 89.99995.
    good_tempos = [
        Tempo(tick, round(60e6 / microseconds, 3)) for tick, microseconds in tempos if microseconds > 0
    ]
    if len(good_meters) + len(good_keys) + len(good_tempos) < len(meters) + len(keys) + len(tempos):
        warnings.add("invalid_signature")
    return _changes(good_meters, end_tick), _changes(good_keys, end_tick), _changes(good_tempos, end_tick)


def _changes(events: list[Any], end_tick: int) -> list[Any]:
    """The last event at each tick of the music, if it changes anything."""
    latest = {event.tick: event for event in events if 0 <= event.tick < max(end_tick, 1)}
    changes: list[Any] = []
    for tick in sorted(latest):
        if not changes or latest[tick][1:] != changes[-1][1:]:
            changes.append(latest[tick])
    return changes


def _without_pickup(meters: list[Meter], resolution: int) -> list[Meter]:
    """MIDI has no pickups, so notation programs give a short first bar a meter of its own."""
    if len(meters) < 2 or meters[0].tick > 0:
        return meters
    first, second = (4 * resolution * meter.numerator / meter.denominator for meter in meters[:2])
    if meters[1].tick == first < second:
        return [meters[1]._replace(tick=0), *meters[2:]]
    return meters
