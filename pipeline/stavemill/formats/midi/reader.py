"""Read a Standard MIDI File as a synthesiser plays it."""

from collections import defaultdict

import numpy as np

from stavemill.common.text import decode_text
from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import MAX_NOTES, MAX_PARTS, MAX_QUARTERS, check_bar_count, check_limit
from stavemill.formats.midi import chunks
from stavemill.formats.midi.beat import with_beat
from stavemill.formats.midi.controllers import held_bends, muted_notes
from stavemill.formats.midi.events import MAX_TICK, Events, Ints, MetaEvent, read_events
from stavemill.formats.midi.notes import NEVER, Notes, play_notes
from stavemill.formats.midi.signatures import read_signatures, without_pickup
from stavemill.formats.midi.synthesiser import History, follow
from stavemill.score import DRUMS, Pedal, Score, Tempo, Track, regular_barlines
from stavemill.score.pedal import join_pedals
from stavemill.score.ticks import DEFAULT_TEMPO

MAX_MIDI_BYTES = 64 * 2**20
"""Twice what `MAX_NOTES` take."""
_SMPTE_BIT = 0x8000
_KARAOKE_TRACK_NAMES = ("soft karaoke", "words")
_LONGEST_TAIL_QUARTERS = 16
"""How long a note that never ends may outlast the others. Some tracks end days after their music."""


def read_midi(data: bytes, name: str = "", bar_lines: str | None = None) -> Score:
    """Read a MIDI file. Times are kept as they are; nothing is quantised.

    Args:
        data: The file's contents.
        name: Its name, which errors quote.
        bar_lines: Overrules what the reader makes of the beat: "keep" the file's own bar lines, "find" them from
            the notes, find them in a meter such as "3/4", or "none" for a performance.
    """
    try:
        check_limit(len(data), MAX_MIDI_BYTES, "bytes of MIDI")
        return read_notes(data, bar_lines)[0]
    except ScoreError as error:
        raise ScoreError(error.reason, error.detail, name) from None


def read_notes(data: bytes, bar_lines: str | None = None) -> tuple[Score, Notes]:
    """The score, and the same notes in the file's order and ticks, with the score's track numbers."""
    warnings: set[str] = set()
    midi = chunks.split_file(data, warnings)
    check_limit(len(midi.tracks), MAX_PARTS + 1, "tracks")
    if midi.format == 2 and len(midi.tracks) > 1:
        detail = "MIDI format 2 holds separate pieces in one file. Save each of them as format 0 or 1."
        raise ScoreError("unsupported_format", detail)
    resolution, scale = _time_base(midi.division, warnings)
    events = read_events(midi.tracks, warnings)
    history = follow(events, warnings)
    notes = play_notes(events, history, resolution, warnings)
    notes = _sounding(_mended(notes, events.track_ends, resolution, warnings), events, history, warnings)
    end_tick = int(notes.end.max(initial=0))
    if end_tick >= MAX_TICK:
        raise chunks.damaged("its notes lie at absurd times")
    if not end_tick and "damaged_track" in warnings:
        raise chunks.damaged("a track breaks off before any note")
    check_limit(end_tick * scale / resolution, MAX_QUARTERS, "quarter notes")

    meters, keys, tempos = read_signatures(events.metas, end_tick, warnings)
    if "smpte_time" in warnings:
        meters, tempos = [], [Tempo(0, DEFAULT_TEMPO)]
    check_bar_count(meters, end_tick * scale, resolution)
    names, karaoke_title, copyright = _texts(events.metas)
    notes = _rejoined(notes, events.metas)
    tracks, track, on_channel = _parts(notes, names, by_channel=len(midi.tracks) == 1)
    # The first track's name is that of the piece, unless it is one instrument among several.
    names_piece = midi.format == 0 or not events.is_strike[: events.track.searchsorted(1)].any()
    own_title = names.get(0, "") if names_piece else ""
    file_end = min(int(events.track_ends.max(initial=0)), end_tick + _LONGEST_TAIL_QUARTERS * resolution)
    score = Score.from_notes(
        resolution,
        notes.onset * scale,
        (notes.end - notes.onset) * scale,
        notes.pitch,
        track,
        tracks,
        notes.velocity,
        barlines=regular_barlines(meters, end_tick * scale, resolution),
        meters=tuple(without_pickup(meters, resolution)),
        keys=tuple(key._replace(tick=key.tick * scale) for key in keys),
        tempos=tuple(tempos),
        title=karaoke_title or (None if own_title.lower() in _KARAOKE_TRACK_NAMES else own_title or None),
        copyright=copyright or None,
        warnings=tuple(sorted(warnings)),
        pedals=_pedals(history, on_channel, file_end, scale),
    )
    return with_beat(score, bar_lines), notes._replace(track=track)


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


def _mended(notes: Notes, track_ends: Ints, resolution: int, warnings: set[str]) -> Notes:
    """The notes, each with an end after its onset."""
    if NEVER in notes.end:
        warnings.add("unended_note")
        latest = np.where(notes.end == NEVER, notes.onset, notes.end).max()
        ends = np.minimum(track_ends, latest + _LONGEST_TAIL_QUARTERS * resolution)
        last = np.where(ends[notes.track] > notes.onset, ends[notes.track], ends.max())
        notes = notes._replace(end=np.where(notes.end == NEVER, last, notes.end))
    if (notes.end == notes.onset).any():
        # Sequencers write drum hits like this, and they do sound.
        warnings.add("zero_length_note")
        notes = notes._replace(end=np.maximum(notes.end, notes.onset + 1))
    return notes


def _sounding(notes: Notes, events: Events, history: History, warnings: set[str]) -> Notes:
    """The notes that are heard, at the pitch that is heard."""
    bends = held_bends(notes, events, history)
    if bends.any():
        warnings.add("held_bend")
        notes = notes._replace(pitch=notes.pitch + bends)
    is_kept = (notes.pitch >= 0) & (notes.pitch <= 127)
    if not is_kept.all():
        warnings.add("pitch_out_of_range")
    is_muted = muted_notes(notes, events, history)
    # A file in which nothing at all would be heard was saved for its notes.
    if is_muted.any() and not is_muted.all():
        warnings.add("muted_notes")
        is_kept &= ~is_muted
    return notes if is_kept.all() else Notes(*(column[is_kept] for column in notes))


def _texts(metas: list[MetaEvent]) -> tuple[dict[int, str], str, str]:
    """The first name of each track that has one, the karaoke title, and the first track's copyright."""
    bodies: dict[tuple[int, int], bytes] = {}
    for track, _, kind, body in metas:
        if kind in (chunks.TRACK_NAME, chunks.COPYRIGHT):
            bodies.setdefault((kind, track), body.replace(b"\0", b"").replace(b"\n", b" "))
        elif kind == chunks.TEXT:
            title = body.removeprefix(chunks.KARAOKE_TITLE)
            bodies.setdefault((kind, 0), title.replace(b"\0", b"").replace(b"\n", b" "))
    lines = decode_text(b"\n".join(bodies.values())).split("\n")
    found = {place: line.strip() for place, line in zip(bodies, lines, strict=False)}
    names = {track: text for (kind, track), text in found.items() if kind == chunks.TRACK_NAME}
    return names, found.get((chunks.TEXT, 0), ""), found.get((chunks.COPYRIGHT, 0), "")


def _rejoined(notes: Notes, metas: list[MetaEvent]) -> Notes:
    """The writer gives a part further tracks for notes that its channels cannot hold, and marks them."""
    for number in sorted({meta.track for meta in metas if meta.body == chunks.SAME_PART} - {0}, reverse=True):
        notes.track[notes.track == number] = number - 1
    return notes


def _parts(
    notes: Notes, names: dict[int, str], by_channel: bool
) -> tuple[list[Track], Ints, dict[int, set[int]]]:
    """The score's tracks, each note's track, and the tracks that play on each channel.

    A file with one track keeps its parts apart by channel. Otherwise a track's channels are one part.
    """
    packed = (notes.track << 16 | notes.channel) << 8 | notes.sound
    sources = sorted({*packed[:1].tolist(), *packed[1:][packed[1:] != packed[:-1]].tolist()})
    index_of: dict[tuple[int, int], int] = {}
    on_channel = defaultdict(set)
    indices = []
    for source in sources:
        midi_track, channel, sound = source >> 24, source >> 8 & 0xFFFF, source & 0xFF
        indices.append(index_of.setdefault((channel if by_channel else midi_track, sound), len(index_of)))
        on_channel[channel].add(indices[-1])
    check_limit(len(index_of), MAX_PARTS, "parts")
    if by_channel:
        names = dict.fromkeys(on_channel, names.get(0, "")) if len(index_of) == 1 else {}
    tracks = [
        Track(0 if sound == DRUMS else sound, sound == DRUMS, names.get(part, "")) for part, sound in index_of
    ]
    return tracks, np.array(indices, np.int64).take(np.searchsorted(sources, packed)), on_channel


def _pedals(
    history: History, on_channel: dict[int, set[int]], file_end: int, scale: int
) -> tuple[Pedal, ...]:
    """A channel's pedal is that of every track on it. The end of the file lifts it."""
    n_presses = sum(len(on_channel[channel]) for channel, _, _ in history.presses)
    check_limit(n_presses, MAX_NOTES, "presses of the pedal")
    return join_pedals(
        Pedal(track, down * scale, (file_end if up is None else min(up, file_end)) * scale)
        for channel, down, up in history.presses
        for track in on_channel[channel]
    )
