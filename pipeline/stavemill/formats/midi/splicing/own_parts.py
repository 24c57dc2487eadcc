"""Taking notes out of the file's own parts, and putting new ones on their channels."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.midi import chunks
from stavemill.formats.midi.events import Ints
from stavemill.formats.midi.splicing.patch import Side, program, wheel
from stavemill.formats.midi.splicing.song import NewNotes, Song, commonest, playable
from stavemill.formats.midi.synthesiser import WHEEL_CENTRE, Control
from stavemill.score import DRUMS

Mask = NDArray[np.bool_]

_NEARBY_NOTES = 16
_STEADY_SHARE = 0.9


def edit_own_parts(song: Song, is_removed: Mask, new: NewNotes) -> None:
    """`is_removed` is for each of `song.notes`."""
    notes = song.notes
    track, channel = np.zeros((2, len(new.onset)), np.int64)
    for part in np.unique(new.part).tolist():
        is_its = new.part == part
        track[is_its], channel[is_its] = _home(song, part, new.select(is_its))
    for number in np.union1d(channel, notes.channel[is_removed]).tolist():
        on_channel, is_its = notes.channel == number, channel == number
        _edit_channel(
            song, number, on_channel & is_removed, on_channel & ~is_removed, new.select(is_its), track[is_its]
        )


def _home(song: Song, part: int, new: NewNotes) -> tuple[int, int]:
    """The track and channel that a part uses most where its new notes are, or nearest to there."""
    own = np.flatnonzero(song.part == part)
    onset = song.notes.onset[own]
    distance = np.abs(onset - onset.clip(new.onset.min(), new.end.max()))
    near = own[distance.argsort(kind="stable")[: max(np.count_nonzero(distance == 0), _NEARBY_NOTES)]]
    return divmod(commonest(song.notes.track[near] << 16 | song.notes.channel[near]), 2**16)


def _edit_channel(song: Song, channel: int, removed: Mask, kept: Mask, new: NewNotes, track: Ints) -> None:
    notes = song.notes
    start = int(np.append(notes.onset[removed], new.onset).min())
    stop = int(np.append(notes.end[removed], new.end).max())
    rest, held_bend = _resting_wheel(song, channel, removed | kept)
    _unbend(
        song, channel, rest, _silences(notes.onset[kept], notes.end[kept], start, stop), new, track, removed
    )
    shift = np.where(new.sound == DRUMS, 0, song.value("tuning", channel, new.onset) + held_bend)
    key = playable(new.pitch - shift)
    held = _remove(song, channel, removed, kept & (notes.onset <= stop) & (notes.end >= start), stop)
    _play(song, channel, kept, song.around(held, new._replace(pitch=key), track), track)


def _remove(song: Song, channel: int, removed: Mask, nearby: Mask, stop: int) -> Mask:
    """Drop the strikes and releases of notes. Returns the `nearby` notes that have a release of their own."""
    notes, events, patch = song.notes, song.events, song.patch
    patch.drop(notes.strike[removed])
    releases = np.flatnonzero(
        (events.kind <= chunks.NOTE_ON) & ~events.is_strike & (events.channel == channel)
    )
    unclaimed = defaultdict(list)
    columns = (column[releases].tolist() for column in (events.track, events.first, events.tick))
    for index, *place in zip(releases.tolist(), *columns, strict=True):
        unclaimed[tuple(place)].append(index)
    first_removed: dict[tuple[int, int], int] = {}
    removed_strikes = set()
    has_release = np.zeros_like(nearby)
    for note in np.flatnonzero(removed | nearby).tolist():
        track, key, strike = int(notes.track[note]), int(song.key[note]), int(notes.strike[note])
        if removed[note]:
            first_removed.setdefault((track, key), strike)
            removed_strikes.add((key, int(notes.onset[note])))
        elif later := [index for index in unclaimed[track, key, int(notes.end[note])] if index > strike]:
            # Of several at one tick, a removed note that began earlier would have taken the first.
            unclaimed[track, key, int(notes.end[note])].remove(later[0])
            has_release[note] = True
    # This also drops a second release of a removed note, which could cut a new one short.
    for (track, key, tick), indices in unclaimed.items():
        if tick <= stop and (track, key) in first_removed:
            patch.drop(np.array([index for index in indices if index > first_removed[track, key]], np.int64))
    for note in np.flatnonzero(nearby & ~has_release).tolist():
        # Only the strike of a removed note ended this one.
        if (int(song.key[note]), int(notes.end[note])) in removed_strikes:
            song.release(note, int(notes.end[note]))
    return has_release


def _resting_wheel(song: Song, channel: int, on_channel: Mask) -> tuple[int, int]:
    """The wheel's centre, unless the channel is tuned by holding it elsewhere; and the semitones that it gives."""
    at_strikes = song.value(Control.WHEEL, channel, song.notes.onset[on_channel])
    position = commonest(at_strikes)
    if position == WHEEL_CENTRE or np.mean(at_strikes == position) < _STEADY_SHARE:
        return WHEEL_CENTRE, 0
    bends = song.bend[on_channel][at_strikes == position]
    # Notes that all slide up from one position are not tuned by it.
    last_ticks = song.notes.end[on_channel] - 1
    is_steady = np.mean(song.value(Control.WHEEL, channel, last_ticks) == position) >= _STEADY_SHARE
    return (position, commonest(bends)) if is_steady else (WHEEL_CENTRE, 0)


def _silences(onset: Ints, end: Ints, start: int, stop: int) -> list[tuple[int, int]]:
    """The spans from `start` to `stop` in which none of these notes sounds."""
    order = onset.argsort()
    since = np.append(start, np.maximum.accumulate(np.maximum(end, onset + 1)[order])).clip(start, stop)
    until = np.append(onset[order], stop).clip(start, stop)
    return list(zip(since[since < until].tolist(), until[since < until].tolist(), strict=True))


def _unbend(
    song: Song,
    channel: int,
    rest: int,
    spans: list[tuple[int, int]],
    new: NewNotes,
    track: Ints,
    removed: Mask,
) -> None:
    """Put the wheel at rest in the spans that no kept note hears, and back where it was at the end of each."""
    events, bends = song.events, song.sent(chunks.PITCH_BEND)
    bends = bends[events.channel[bends] == channel]
    if not len(bends):
        return
    its_track = int(np.append(track, song.notes.track[removed])[0])
    for since, until in spans:
        song.patch.drop(bends[(events.tick[bends] >= since) & (events.tick[bends] < until)])
        position, at_end = song.value(Control.WHEEL, channel, [since - 1, until - 1]).tolist()
        position = position if since else WHEEL_CENTRE
        sounding = new.onset[(new.onset < until) & (new.end > since)]
        if len(sounding) and position != rest:
            song.patch.insert(its_track, max(since, int(sounding.min())), [wheel(channel, rest)])
            position = rest
        if position != at_end and until not in events.tick[bends]:
            song.patch.insert(its_track, until, [wheel(channel, at_end)], Side.BEFORE)


def _play(song: Song, channel: int, kept: Mask, new: NewNotes, track: Ints) -> None:
    """Add the notes. Where the channel has another program, it is changed for them, and changed back."""
    changes = [tick for number, tick, *_ in song.history.settings if number == channel]
    # Between two new notes of one stretch, the file neither strikes a note nor changes the program.
    stretch = np.sort(np.append(song.notes.onset[kept], changes)).searchsorted(new.onset, "right")
    is_last = np.diff(stretch, append=-1) != 0
    own_sound = song.value("sound", channel, new.onset)
    columns = (track, new.onset, new.end, new.pitch, new.velocity, new.sound, own_sound, is_last)
    borrowed = None
    for its_track, onset, end, key, velocity, sound, own, ends_stretch in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        if sound != (own if borrowed is None else borrowed) and DRUMS not in (sound, own):
            song.patch.insert(its_track, onset, [program(channel, sound)])
            borrowed = sound
        song.patch.add_note(its_track, channel, onset, end, key, velocity)
        if ends_stretch and borrowed is not None:
            song.patch.insert(its_track, onset, [program(channel, own)])
            borrowed = None
