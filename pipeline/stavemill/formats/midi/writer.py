"""Write a Standard MIDI File.

The bytes are laid out here because symusic's writer cannot be told which channel to use: from the
sixteenth track on it gives one channel two programs, and overlapping equal pitches swap their ends.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from fractions import Fraction
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.midi import chunks
from stavemill.formats.midi.notes import LONG_NOTE_QUARTERS
from stavemill.score import Key, Meter, Score, Tempo
from stavemill.score.bars import bar_edges, bar_meters, full_bar_ticks
from stavemill.score.scales import inferred_key
from stavemill.score.ticks import at_resolution, exact_resolution

MAX_RESOLUTION = 0x7FFF
# FluidSynth strikes notes up to half a tick early, which can be heard when ticks are long.
MIN_RESOLUTION = 96
MAX_DELTA = 2**28 - 1
# When times must be rounded, this still holds 128th notes and tuplets of 3, 5, 7 and 9 exactly.
_ROUNDED_RESOLUTION = 2**5 * 3**3 * 5 * 7
_MELODIC_CHANNELS = [channel for channel in range(16) if channel != chunks.DRUM_CHANNEL]
_MOST_LAYERS = 16


class _Lane(NamedTuple):
    """Notes of one track that can share a channel. Nearly every track has only layer 0."""

    layer: int
    track: int


class _Channel(NamedTuple):
    port: int
    number: int


def to_midi(score: Score) -> bytes:
    """A format 1 file: a track of meters, keys and tempos, then the score's tracks that have notes.

    Args:
        score: Any score.
    """
    score = at_resolution(score, _resolution(score))
    # A synthesiser cuts a note short if another of its pitch ends on its channel. A drum hit rings on.
    notes = _lanes(score, may_overlap=score.is_drum)
    if sum(1 for lane in notes if not score.tracks[lane.track].is_drum) > len(_MELODIC_CHANNELS):
        notes = _lanes(score, may_overlap=np.ones(len(score), np.bool_))
    presses: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for index, down, up in score.pedals:
        presses[index].append((down, up))
    channels = _assign_channels(score, list(notes), presses)

    # A track's lanes go in one MIDI track, as far as they have channels of their own on one port.
    groups: dict[tuple[int, int, int], dict[int, NDArray[np.int64]]] = {}
    uses: Counter[tuple[int, _Channel]] = Counter()
    for lane, channel in channels.items():
        groups.setdefault((lane.track, uses[lane.track, channel], channel.port), {})[channel.number] = notes[
            lane
        ]
        uses[lane.track, channel] += 1
    has_ports = any(channel.port for channel in channels.values())
    end_tick = _file_end(score)
    tracks = [_conductor_track(score, end_tick)]
    last_index = None
    for (index, _, port), notes_by_channel in sorted(groups.items()):
        track = score.tracks[index]
        opening = meta_event(0, chunks.TRACK_NAME, track.name.encode(errors="replace")) if track.name else b""
        if index == last_index:
            opening += meta_event(0, chunks.SEQUENCER_DATA, chunks.SAME_PART)
        last_index = index
        if has_ports:
            opening += meta_event(0, chunks.PORT, bytes([port]))
        for number in notes_by_channel:
            opening += bytes([0, chunks.PROGRAM_CHANGE | number, track.program])
        tracks.append(opening + _track_events(score, notes_by_channel, presses[index], end_tick))
    return chunks.join_file(chunks.MidiFile(1, score.resolution, tracks))


def _file_end(score: Score) -> int:
    """The end of the last bar, so that a loop keeps its length. A performance ends with its last note."""
    if score.is_performance or not len(score):
        return score.end_tick
    edges = bar_edges(score).tolist()
    (first_meter,) = bar_meters(score, np.zeros(1, np.int64))
    pickup = edges[1] % full_bar_ticks(first_meter, score.resolution)
    rings_over = score.onset[-1] < edges[-2] < score.end_tick < edges[-2] + score.resolution // 4
    if rings_over:  # A note that is let go a little late does not add a bar.
        return score.end_tick
    # The last bar of a tune with a pickup leaves room for it.
    leaves_room = edges[-2] < edges[-1] - pickup >= score.end_tick
    return edges[-1] - pickup if leaves_room else edges[-1]


def _resolution(score: Score) -> int:
    ticks = (_file_end(score), int(score.barlines.max(initial=0)), *(press.up_tick for press in score.pedals))
    quarters = max(ticks) // score.resolution + 2
    limit = min(MAX_RESOLUTION, MAX_DELTA // quarters)
    exact = int(score.resolution) if score.resolution <= limit else exact_resolution(score)
    exact *= -(-MIN_RESOLUTION // exact)
    return exact if exact <= limit else min(_ROUNDED_RESOLUTION, limit)


def _lanes(score: Score, may_overlap: NDArray[np.bool_]) -> dict[_Lane, NDArray[np.int64]]:
    """The notes of each lane, with every track's first lane before any second."""
    lane_ids = _layers(score, may_overlap) * len(score.tracks) + score.track
    order = np.argsort(lane_ids, kind="stable")
    ids, starts = np.unique(lane_ids[order], return_index=True)
    lanes = (_Lane(*divmod(lane_id, len(score.tracks))) for lane_id in ids.tolist())
    return dict(zip(lanes, np.split(order, starts[1:]), strict=False))


def _layers(score: Score, may_overlap: NDArray[np.bool_]) -> NDArray[np.int64]:
    """For each note, the first layer in which its track is not already sounding its pitch.

    The next note may begin during one that `may_overlap`, if a reader will still give each its own end.
    """
    key = score.track * 128 + score.pitch
    order = np.argsort(key, kind="stable")
    key, onset, end = key[order], score.onset[order], (score.onset + score.duration)[order]
    is_short = end - onset <= LONG_NOTE_QUARTERS * score.resolution
    busy_until = np.where(may_overlap[order] & is_short, onset, end)
    clashing = np.flatnonzero(np.isin(key, key[1:][(key[1:] == key[:-1]) & (onset[1:] < end[:-1])]))
    layers = np.zeros(len(score), np.int64)
    last_notes: dict[int, list[tuple[int, int]]] = {}
    columns = (column[clashing].tolist() for column in (order, key, onset, end, busy_until))
    for note, its_key, its_onset, its_end, until in zip(*columns, strict=True):
        if its_key not in last_notes:
            last_notes = {its_key: [(0, 0)] * _MOST_LAYERS}
        last, layer = last_notes[its_key], 0
        while layer < _MOST_LAYERS - 1 and (its_onset < last[layer][0] or its_end < last[layer][1]):
            layer += 1
        layers[note], last[layer] = layer, (until, its_end)
    return layers


def _assign_channels(
    score: Score, lanes: list[_Lane], presses: dict[int, list[tuple[int, int]]]
) -> dict[_Lane, _Channel]:
    """A channel for each lane. When they run out, lanes with the same program and pedal share.

    Further ports are opened only when that is not enough, because simple players ignore them.
    """
    unused = (_Channel(port, number) for port in count() for number in _MELODIC_CHANNELS)
    setting_of = {
        lane: (score.tracks[lane.track].program, tuple(presses[lane.track]))
        for lane in lanes
        if not score.tracks[lane.track].is_drum
    }
    spare = len(_MELODIC_CHANNELS) - len(set(setting_of.values()))
    channels = dict.fromkeys(lanes, _Channel(0, chunks.DRUM_CHANNEL))
    first_with: dict[object, _Channel] = {}
    for lane, setting in setting_of.items():
        if setting not in first_with:
            channels[lane] = first_with[setting] = next(unused)
        elif spare > 0:
            channels[lane], spare = next(unused), spare - 1
        else:
            channels[lane] = first_with[setting]
    return channels


def _track_events(
    score: Score,
    notes_by_channel: dict[int, NDArray[np.int64]],
    presses: list[tuple[int, int]],
    end_tick: int,
) -> bytes:
    notes = np.concatenate(list(notes_by_channel.values()))
    channel = np.repeat(list(notes_by_channel), [len(lane) for lane in notes_by_channel.values()])
    onset, pitch = score.onset[notes], score.pitch[notes]
    down, up = np.array(presses, np.int64).reshape(-1, 2).T
    # At one tick they come in this order, so that the pedal catches none of the notes that have just ended.
    kinds = [
        (onset + score.duration[notes], chunks.NOTE_OFF | channel, pitch, 0),
        *((up, chunks.CONTROL | number, chunks.SUSTAIN, 0) for number in notes_by_channel),
        *((down, chunks.CONTROL | number, chunks.SUSTAIN, 127) for number in notes_by_channel),
        # A note-on with velocity 0 would mean note-off.
        (onset, chunks.NOTE_ON | channel, pitch, score.velocity[notes].clip(1, 127)),
    ]
    ticks = np.concatenate([kind[0] for kind in kinds])
    # A row for each event: four bytes of delta time, less any leading zeros, then the message.
    rows = np.empty((len(ticks), 7), np.uint8)
    at = 0
    for its_ticks, *message in kinds:
        for column, value in enumerate(message, 4):
            rows[at : at + len(its_ticks), column] = value
        at += len(its_ticks)
    order = np.argsort(ticks, kind="stable")
    rows, delta = rows.take(order, axis=0), np.diff(ticks[order], prepend=0)
    keep = np.ones(rows.shape, np.bool_)
    for column, shift in enumerate((21, 14, 7)):
        rows[:, column] = (delta >> shift) & 0x7F | 0x80
        keep[:, column] = delta >> shift > 0
    rows[:, 3] = delta & 0x7F
    return rows[keep].tobytes() + meta_event(max(end_tick - int(ticks.max()), 0), chunks.END_OF_TRACK, b"")


def _conductor_track(score: Score, end_tick: int) -> bytes:
    texts = ((chunks.TRACK_NAME, score.title), (chunks.COPYRIGHT, score.copyright))
    events = [(0, kind, text.encode(errors="replace")) for kind, text in texts if text]
    keys = score.keys or ([] if score.is_drum.all() else [inferred_key(score)])
    events += signature_events(played_meters(score), keys, score.tempos)
    events += [(tick, chunks.MARKER, chord.name.encode()) for tick, chord in score.chords]
    pieces, now = [], 0
    for tick, kind, body in sorted(events, key=lambda event: event[0]):
        if tick <= end_tick:
            pieces.append(meta_event(tick - now, kind, body))
            now = tick
    return b"".join([*pieces, meta_event(end_tick - now, chunks.END_OF_TRACK, b"")])


def signature_events(
    meters: Iterable[Meter], keys: Iterable[Key], tempos: Iterable[Tempo]
) -> list[tuple[int, int, bytes]]:
    """The tick, kind and data of a meta event for each."""
    events = []
    for tick, numerator, denominator in meters:
        events.append((tick, chunks.METER, bytes([numerator, denominator.bit_length() - 1, 24, 8])))
    for tick, fifths, mode in keys:
        fifths = fifths if abs(fifths) <= 7 else (fifths + 5) % 12 - 5
        events.append((tick, chunks.KEY, bytes([fifths & 0xFF, 1 if mode in ("minor", "aeolian") else 0])))
    for tick, quarters_per_minute in tempos:
        microseconds = round(min(max(60e6 / quarters_per_minute, 1), 0xFFFFFF))
        events.append((tick, chunks.TEMPO, microseconds.to_bytes(3)))
    return events


def played_meters(score: Score) -> list[Meter]:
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
            if not start and (numerator > 255 or denominator > 128):
                # No meter has this length. The next bar's meter cuts a slightly longer one short.
                numerator, denominator = math.ceil(32 * wholes), 32
        fits = numerator <= 255 and denominator <= 128 and denominator.bit_count() == 1
        if fits and (not meters or meters[-1][1:] != (numerator, denominator)):
            meters.append(Meter(start, numerator, denominator))
    return meters


def meta_event(delta: int, kind: int, body: bytes) -> bytes:
    return quantity(delta) + bytes([chunks.META, kind]) + quantity(len(body)) + body


def quantity(value: int) -> bytes:
    return bytes([*(value >> shift & 0x7F | 0x80 for shift in (21, 14, 7) if value >> shift), value & 0x7F])
