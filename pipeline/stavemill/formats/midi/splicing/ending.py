"""The end of a MIDI file: cutting it short, and making room there for more bars."""

import numpy as np

from stavemill.formats.midi import chunks
from stavemill.formats.midi.chunks import KEY, METER, SUSTAIN, SYSEX, TEMPO
from stavemill.formats.midi.notes import Notes
from stavemill.formats.midi.splicing.patch import Side, control, meta
from stavemill.formats.midi.splicing.song import CONTROLLERS, Song
from stavemill.formats.midi.synthesiser import Control

_FADED_SHARE = 0.75
_MASTER_VOLUME = b"\xf0\x07\x7f\x7f\x04\x01\x00%c\xf7"


def cut(song: Song, tick: int) -> None:
    """Drop all that happens from `tick` on, and let go there of the keys and pedals that are down."""
    events, notes = song.events, song.notes
    is_release = (events.kind <= chunks.NOTE_ON) & ~events.is_strike
    song.patch.drop(np.flatnonzero((events.tick > tick) | (events.tick == tick) & ~is_release))
    for note in np.flatnonzero((notes.onset < tick) & (notes.end > tick)).tolist():
        song.release(note, tick)
    for channel, down, up in song.history.presses:
        if down < tick and (up is None or up >= tick):
            _lift_pedal(song, channel, tick)
    song.retime(np.minimum(events.tick, tick))


def make_room(song: Song, start: int, stop: int) -> None:
    """Prepare for new bars from `start` to `stop`.

    Files close with resets, fades and changes of tempo, which would spoil them. Those now close the new bars.
    """
    events, notes = song.events, song.notes
    music_end = int(notes.end[song.in_score].max())
    is_global = (events.kind == SYSEX) & np.isin(events.first, (TEMPO, METER, KEY))
    is_global[list(events.sysex)] = True
    is_late = (events.kind < SYSEX) & (events.tick > start) | is_global & (
        events.tick >= min(music_end, start + 1)
    )

    # What began in the old bars still ends when it did.
    is_release = (events.kind <= chunks.NOTE_ON) & ~events.is_strike
    is_late[is_release & (events.tick <= notes.end[notes.onset <= start].max(initial=0))] = False
    lifts = song.sent(chunks.CONTROL, SUSTAIN)
    for channel, down, up in song.history.presses:
        if down <= start < (up or 0):
            is_late[lifts[(events.channel[lifts] == channel) & (events.tick[lifts] == up)]] = False
    silences = [tick for _, tick in song.history.silences if tick >= min(start, music_end)]
    for note in np.flatnonzero((song.is_unended | np.isin(notes.end, silences)) & (song.part >= 0)).tolist():
        song.release(note, int(notes.end[note]))

    # A note that has faded to nothing would be heard once the volume is back.
    is_faded = (song.part < 0) & np.where(song.is_unended, notes.onset < start, notes.end > start)
    for note in np.flatnonzero(is_faded & (notes.onset < start)).tolist():
        song.release(note, start)
    is_late[notes.strike[is_faded & (notes.onset == start)]] = True

    song.retime(np.where(is_late, np.maximum(events.tick, start) + stop - start, events.tick))
    for channel, down, up in song.history.presses:
        if down <= start and (up is None or up >= stop):
            _lift_pedal(song, channel, start)
    _undo_fades(song, start, stop, set(notes.channel[is_faded & (notes.onset >= start)].tolist()))


def _lift_pedal(song: Song, channel: int, tick: int) -> None:
    for track in song.notes.track[song.notes.channel == channel][:1].tolist():
        song.patch.insert(track, tick, [control(channel, SUSTAIN, 0)])


def _undo_fades(song: Song, start: int, stop: int, with_later_notes: set[int]) -> None:
    """Bring each volume that has faded back to its usual level. It fades again for notes after the new bars."""
    heard = Notes(*(column[song.in_score] for column in song.notes))
    restored_ports = set()
    for channel in np.unique(heard.channel).tolist():
        is_its, port = heard.channel == channel, channel // 16
        for name in (*CONTROLLERS, Control.MASTER_VOLUME):
            usual = int(np.median(song.value(name, channel, heard.onset[is_its])))
            faded, track = int(song.value(name, channel, start)), int(heard.track[is_its].max())
            if faded >= _FADED_SHARE * usual:
                continue
            if name in CONTROLLERS:
                up, down = (control(channel, CONTROLLERS[name], level) for level in (usual, faded))
                fades_again = channel in with_later_notes
            elif port not in restored_ports:
                restored_ports.add(port)
                up, down = _MASTER_VOLUME % usual, _MASTER_VOLUME % faded
                fades_again = any(other // 16 == port for other in with_later_notes)
            else:
                continue
            song.patch.insert(track, start, [up])
            song.patch.insert(track, stop, [down] * fades_again, Side.BEFORE)


def add_signatures(song: Song, signatures: list[tuple[int, int, bytes]]) -> None:
    """Put each in the last track that has one of its kind, where it overrides any at its tick."""
    track_of = {kind: track for track, _, kind, _ in song.events.metas}
    for tick, kind, body in signatures:
        song.patch.insert(track_of.get(kind, 0), tick, [meta(kind, body)])
