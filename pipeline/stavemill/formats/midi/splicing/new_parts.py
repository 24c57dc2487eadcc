"""A track and a channel for each new part, set up to sit in the file's mix."""

import numpy as np

from stavemill.formats.errors import ScoreError
from stavemill.formats.midi import chunks
from stavemill.formats.midi.chunks import DRUM_CHANNEL, EXPRESSION, META, PORT, SUSTAIN, VOLUME
from stavemill.formats.midi.events import Ints
from stavemill.formats.midi.splicing.patch import control, meta, program, wheel
from stavemill.formats.midi.splicing.song import NewNotes, Song, playable
from stavemill.formats.midi.synthesiser import WHEEL_CENTRE
from stavemill.score import DRUMS

_MODULATION, _BANK, _PAN, _BANK_LOW, _REVERB = 1, 0, 10, 32, 91
_FADE_QUARTERS = 2
_FADED_SHARE = 0.9
_MAX_PORT = 127


class NewParts:
    """`follows_fades_until` is the tick after which the file's own fade-out no longer applies."""

    def __init__(self, song: Song, follows_fades_until: int) -> None:
        self.song, self.follows_fades_until = song, follows_fades_until
        notes = song.notes
        self.onset, self.channel = notes.onset[song.in_score], notes.channel[song.in_score]
        self.levels = song.level(self.channel, self.onset)
        self.usual_level = {
            number: float(np.median(self.levels[self.channel == number]))
            for number in np.unique(self.channel).tolist()
        }
        self.n_notes = dict(
            zip(*(each.tolist() for each in np.unique(notes.channel, return_counts=True)), strict=True)
        )
        self.sounds = {number: set(notes.sound[notes.channel == number].tolist()) for number in self.n_notes}

    def add(self, name: str, new: NewNotes) -> None:
        song, sound = self.song, int(new.sound[0])
        channel = self._choose_channel(new)
        track = self._track_for(name, channel // 16)
        if channel not in self.n_notes:
            self._set_up(track, channel, new)
        self.n_notes[channel] = self.n_notes.get(channel, 0) + len(new.onset)
        self.sounds.setdefault(channel, set()).add(sound)
        key = playable(new.pitch - song.value("tuning", channel, new.onset))
        new = song.around(song.notes.channel == channel, new._replace(pitch=key), track)
        for note in zip(
            *(column.tolist() for column in (new.onset, new.end, key, new.velocity)), strict=True
        ):
            song.patch.add_note(track, channel, *note)

    def _choose_channel(self, new: NewNotes) -> int:
        """A free one, on a further port if need be. Drums join those of channel 10."""
        song, sound = self.song, int(new.sound[0])
        candidates = []
        for channel in (
            16 * port + number for port in (*song.ports, song.unused_port) for number in range(16)
        ):
            are_drums = song.value("sound", channel, new.onset) == DRUMS
            if sound == DRUMS:
                is_heard = channel not in self.n_notes or song.level(channel, new.onset).all()
                fits = channel % 16 == DRUM_CHANNEL and are_drums.all() and is_heard
            else:
                fits = channel % 16 != DRUM_CHANNEL and not are_drums.any() and channel not in self.n_notes
            if fits:
                # A player that ignores ports plays all the channels of one number as one.
                sharing = [other for other in self.n_notes if other % 16 == channel % 16]
                n_spoilt = sum(self.n_notes[other] for other in sharing if self.sounds[other] != {sound})
                ticks = self._disturbances(channel)
                n_during = np.count_nonzero((ticks > new.onset[0]) & (ticks < new.end.max()))
                # In a file of one track, parts are in the order of their channels.
                is_out_of_order = len(song.patch.midi.tracks) == 1 and channel < max(self.n_notes, default=0)
                cost = (n_spoilt, len(sharing) * (sound != DRUMS), channel // 16, n_during, is_out_of_order)
                candidates.append((*cost, len(ticks), channel))
        if not candidates:
            raise ScoreError(
                "cannot_splice", "it has no MIDI channel left for so many parts. Add fewer at a time."
            )
        return min(candidates)[-1]

    def _disturbances(self, channel: int) -> Ints:
        """The ticks at which the file itself changes a channel, or resets it."""
        events = self.song.events
        sent = events.tick[
            (events.channel == channel) & (events.kind > chunks.NOTE_ON) & (events.kind < chunks.SYSEX)
        ]
        changes = [tick for number, tick, *_ in self.song.history.settings if number == channel and tick >= 0]
        return np.unique(np.append(sent, np.array(changes, np.int64)))

    def _track_for(self, name: str, port: int) -> int:
        song, patch = self.song, self.song.patch
        is_one_track = len(patch.midi.tracks) == 1 and (patch.midi.format == 0 or len(self.usual_level) > 1)
        if is_one_track and port == song.ports[0]:
            return 0
        track = patch.add_track()
        patch.insert(
            track, 0, [meta(chunks.TRACK_NAME, name.encode(errors="replace")), *self._port_events(port)]
        )
        return track

    def _port_events(self, port: int) -> list[bytes]:
        """The events with which the file's own tracks choose a port, or one that names another."""
        song, kinds = self.song, (bytes([META, PORT]), bytes([META, chunks.DEVICE_NAME]))
        if port != song.unused_port:
            track = int(song.notes.track[song.notes.channel // 16 == port][0])
            messages = song.patch.messages(track)
            return [found for kind in kinds for found in [each for each in messages if each[:2] == kind][:1]]
        data = song.patch.data
        number = next((n for n in range(1, _MAX_PORT) if meta(PORT, bytes([n])) not in data), _MAX_PORT)
        return [meta(PORT, bytes([number]))]

    def _set_up(self, track: int, channel: int, new: NewNotes) -> None:
        """At the start, and again before a note whenever the file has changed the channel since."""
        song, sound = self.song, int(new.sound[0])
        volume = round(float(np.median(list(self.usual_level.values())))) or 100
        messages = [program(channel, sound % DRUMS), control(channel, VOLUME, volume), *self._reverb(channel)]
        disturbances = self._disturbances(channel)
        if len(disturbances):
            plain = {_MODULATION: 0, _PAN: 64, EXPRESSION: 127, SUSTAIN: 0}
            banks = {} if sound == DRUMS else {_BANK: 0, _BANK_LOW: 0}
            messages = [*(control(channel, *pair) for pair in (banks | plain).items()), *messages]
            messages.append(wheel(channel, WHEEL_CENTRE))
        song.patch.insert(track, 0, messages)
        onsets = np.unique(new.onset)
        n_before = disturbances[disturbances > 0].searchsorted(onsets, "right")
        expression = 127
        columns = (onsets, np.diff(n_before, prepend=0), self._fade(onsets))
        for tick, is_disturbed, wanted in zip(*(column.tolist() for column in columns), strict=True):
            if is_disturbed:
                song.patch.insert(track, tick, messages)
                expression = 127
            if wanted != expression:
                song.patch.insert(track, tick, [control(channel, EXPRESSION, wanted)])
                expression = wanted

    def _reverb(self, channel: int) -> list[bytes]:
        """The middle one of the reverb levels with which the file's parts end, if it sets any."""
        events, sent = self.song.events, self.song.sent(chunks.CONTROL, _REVERB)
        level_of = dict(zip(events.channel[sent].tolist(), events.second[sent].tolist(), strict=True))
        levels = [level for number, level in level_of.items() if number in self.usual_level]
        return [control(channel, _REVERB, int(np.median(levels)))] if levels else []

    def _fade(self, ticks: Ints) -> Ints:
        """The expression at each tick: full, unless all who play near there are under their usual level."""
        usual = np.array([max(self.usual_level[number], 1) for number in self.channel.tolist()])
        shares, reach = self.levels / usual, _FADE_QUARTERS * self.song.resolution
        spans = zip(
            self.onset.searchsorted(ticks - reach), self.onset.searchsorted(ticks + reach), strict=True
        )
        share = np.array([shares[first:stop].max() if first < stop else 1 for first, stop in spans])
        is_faded = (share < _FADED_SHARE) & (ticks < self.follows_fades_until)
        return np.where(is_faded, np.maximum(share * 127, 1), 127).astype(np.int64)
