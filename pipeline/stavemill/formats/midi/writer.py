"""Write a Standard MIDI File.

The bytes are laid out here because symusic's writer cannot be told which channel to use: from the
sixteenth track on it gives one channel two programs, and overlapping equal pitches swap their ends.
"""

import heapq
from fractions import Fraction
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.midi import chunks
from stavemill.score import Meter, Score
from stavemill.score.bars import bar_edges, bar_meters, full_bar_ticks
from stavemill.score.ticks import at_resolution, exact_resolution

_MAX_RESOLUTION = 0x7FFF
# FluidSynth strikes notes up to half a tick early, which can be heard when ticks are long.
_MIN_RESOLUTION = 96
_MAX_DELTA = 2**28 - 1
# When times must be rounded, this still holds 128th notes and tuplets of 3, 5, 7 and 9 exactly.
_ROUNDED_RESOLUTION = 2**5 * 3**3 * 5 * 7
_MELODIC_CHANNELS = [channel for channel in range(16) if channel != chunks.DRUM_CHANNEL]
_END = bytes([0, chunks.META, chunks.END_OF_TRACK, 0])


class _Lane(NamedTuple):
    """Notes of one track, no two of which sound the same pitch at once."""

    layer: int
    track: int


class _Channel(NamedTuple):
    port: int
    number: int


def to_midi(score: Score) -> bytes:
    """A format 1 file: a track of meters, keys and tempos, then the score's tracks that have notes."""
    score = at_resolution(score, _resolution(score))
    lane_ids = _layers(score) * len(score.tracks) + score.track
    order = np.argsort(lane_ids, kind="stable")
    ids, starts = np.unique(lane_ids[order], return_index=True)
    lanes = [_Lane(*divmod(lane_id, len(score.tracks))) for lane_id in ids.tolist()]
    notes = dict(zip(lanes, np.split(order, starts[1:]), strict=False))
    channels = _assign_channels(score, lanes)

    # A track's lanes go in one MIDI track, as far as they have channels of their own on one port.
    groups: dict[tuple[int, int, int], dict[int, NDArray[np.int64]]] = {}
    uses: dict[tuple[int, _Channel], int] = {}
    for lane in lanes:
        channel = channels[lane]
        use = uses[lane.track, channel] = uses.get((lane.track, channel), -1) + 1
        groups.setdefault((lane.track, use, channel.port), {})[channel.number] = notes[lane]
    has_ports = any(channel.port for channel in channels.values())
    tracks = [_conductor_track(score)]
    for (index, _, port), notes_by_channel in sorted(groups.items()):
        track = score.tracks[index]
        opening = _meta(0, chunks.TRACK_NAME, track.name.encode()) if track.name else b""
        if has_ports:
            opening += _meta(0, chunks.PORT, bytes([port]))
        for number in notes_by_channel:
            opening += bytes([0, chunks.PROGRAM_CHANGE | number, track.program])
        tracks.append(opening + _note_events(score, notes_by_channel) + _END)
    return chunks.join_file(chunks.MidiFile(1, score.resolution, tracks))


def _resolution(score: Score) -> int:
    quarters = max(score.end_tick, int(score.barlines.max(initial=0))) // score.resolution + 2
    limit = min(_MAX_RESOLUTION, _MAX_DELTA // quarters)
    exact = int(score.resolution) if score.resolution <= limit else exact_resolution(score)
    exact *= -(-_MIN_RESOLUTION // exact)
    return exact if exact <= limit else min(_ROUNDED_RESOLUTION, limit)


def _layers(score: Score) -> NDArray[np.int64]:
    """For each note, a layer in which its track is not already sounding its pitch; nearly always 0."""
    key = score.track * 128 + score.pitch
    order = np.argsort(key, kind="stable")
    key, onset, end = key[order], score.onset[order], (score.onset + score.duration)[order]
    layers = np.zeros(len(score), np.int64)
    clashes = (key[1:] == key[:-1]) & (onset[1:] < end[:-1])
    done = 0
    for first in np.flatnonzero(clashes).tolist():
        if first < done:
            continue
        # Follow this run of overlaps until the pitch falls silent.
        sounding: list[tuple[int, int]] = []
        free: list[int] = []
        done = first
        while done < len(key) and key[done] == key[first]:
            while sounding and sounding[0][0] <= onset[done]:
                heapq.heappush(free, heapq.heappop(sounding)[1])
            if done > first and not sounding:
                break
            layer = layers[order[done]] = heapq.heappop(free) if free else len(sounding)
            heapq.heappush(sounding, (int(end[done]), layer))
            done += 1
    return layers


def _assign_channels(score: Score, lanes: list[_Lane]) -> dict[_Lane, _Channel]:
    """A channel for each lane. When they run out, lanes with the same program share.

    Further ports are opened only for a sixteenth program, because simple players ignore them.
    """
    unused = (_Channel(port, number) for port in count() for number in _MELODIC_CHANNELS)
    melodic = [lane for lane in lanes if not score.tracks[lane.track].is_drum]
    spare = len(_MELODIC_CHANNELS) - len({score.tracks[lane.track].program for lane in melodic})
    channels = dict.fromkeys(lanes, _Channel(0, chunks.DRUM_CHANNEL))
    of_program: dict[int, _Channel] = {}
    for lane in melodic:
        program = score.tracks[lane.track].program
        if program not in of_program:
            channels[lane] = of_program[program] = next(unused)
        elif spare > 0:
            channels[lane], spare = next(unused), spare - 1
        else:
            channels[lane] = of_program[program]
    return channels


def _note_events(score: Score, notes_by_channel: dict[int, NDArray[np.int64]]) -> bytes:
    notes = np.concatenate(list(notes_by_channel.values()))
    channel = np.repeat(list(notes_by_channel), [len(lane) for lane in notes_by_channel.values()])
    onset, pitch = score.onset[notes], score.pitch[notes]
    # Ends come first, so a stable sort stops a note before the next one at that tick starts.
    ticks = np.concatenate([onset + score.duration[notes], onset])
    order = np.argsort(ticks, kind="stable")
    delta = np.diff(ticks[order], prepend=0)
    # A row for each event: four bytes of delta time, less any leading zeros, then the message.
    rows = np.empty((len(ticks), 7), np.uint8)
    keep = np.ones(rows.shape, np.bool_)
    for column, shift in enumerate((21, 14, 7)):
        rows[:, column] = (delta >> shift) & 0x7F | 0x80
        keep[:, column] = delta >> shift > 0
    rows[:, 3] = delta & 0x7F
    rows[:, 4] = np.concatenate([chunks.NOTE_OFF | channel, chunks.NOTE_ON | channel])[order]
    rows[:, 5] = np.concatenate([pitch, pitch])[order]
    # A note-on with velocity 0 would mean note-off.
    rows[:, 6] = np.concatenate([np.zeros_like(pitch), score.velocity[notes].clip(1, 127)])[order]
    return rows[keep].tobytes()


def _conductor_track(score: Score) -> bytes:
    texts = ((chunks.TRACK_NAME, score.title), (chunks.COPYRIGHT, score.copyright))
    events = [(0, kind, text.encode()) for kind, text in texts if text]
    for tick, numerator, denominator in _played_meters(score):
        events.append((tick, chunks.METER, bytes([numerator, denominator.bit_length() - 1, 24, 8])))
    for tick, fifths, mode in score.keys:
        fifths = fifths if abs(fifths) <= 7 else (fifths + 5) % 12 - 5
        events.append((tick, chunks.KEY, bytes([fifths & 0xFF, 1 if mode in ("minor", "aeolian") else 0])))
    for tick, quarters_per_minute in score.tempos:
        microseconds = round(min(max(60e6 / quarters_per_minute, 1), 0xFFFFFF))
        events.append((tick, chunks.TEMPO, microseconds.to_bytes(3)))
    end_tick = score.end_tick
    pieces, now = [], 0
    for tick, kind, body in sorted(events, key=lambda event: event[0]):
        if tick <= end_tick:
            pieces.append(_meta(tick - now, kind, body))
            now = tick
    return b"".join([*pieces, _END])


def _played_meters(score: Score) -> list[Meter]:
    """The meters that put MIDI's bar lines on the score's: a pickup or other odd bar gets its own."""
    edges = bar_edges(score)
    meters: list[Meter] = []
    bars = zip(edges.tolist(), np.diff(edges).tolist(), bar_meters(score, edges[:-1]), strict=False)
    for start, length, meter in bars:
        numerator, denominator = int(meter.numerator), int(meter.denominator)
        if length != full_bar_ticks(meter, score.resolution) or denominator.bit_count() > 1:
            wholes = Fraction(length, 4 * score.resolution)
            denominator = max(wholes.denominator, denominator if denominator.bit_count() == 1 else 4)
            numerator = int(wholes * denominator)
        fits = numerator <= 255 and denominator <= 128 and denominator.bit_count() == 1
        if fits and (not meters or meters[-1][1:] != (numerator, denominator)):
            meters.append(Meter(start, numerator, denominator))
    return meters


def _meta(delta: int, kind: int, body: bytes) -> bytes:
    return _quantity(delta) + bytes([chunks.META, kind]) + _quantity(len(body)) + body


def _quantity(value: int) -> bytes:
    return bytes([*(value >> shift & 0x7F | 0x80 for shift in (21, 14, 7) if value >> shift), value & 0x7F])
