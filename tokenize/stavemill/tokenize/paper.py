"""The paper's encoding: a beat when it changes, then each note's position, instrument, pitch and duration."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from stavemill.score import PAPER_INSTRUMENTS, Score, Track
from stavemill.score.instruments import INSTRUMENT_OF_SOUND, SOUND_OF_INSTRUMENT
from stavemill.score.ticks import with_lead_in
from stavemill.tokenize.encoding import NO_PART, Encoding, Kind, Options, Song, Tokens, named, sound_of
from stavemill.tokenize.grid import (
    STEPS_PER_BEAT,
    Ints,
    changes,
)

BEAT_TOKENS = 1024
"""Beats are counted modulo this, so that a song of any length is stored whole."""


class PaperEncoding(Encoding):
    keeps_bars = False
    note_kinds = (Kind.POSITION, Kind.INSTRUMENT, Kind.PITCH, Kind.DURATION)
    last_of_note = (Kind.DURATION,)

    def __init__(self, name: str, options: Options) -> None:
        sounds = zip(PAPER_INSTRUMENTS, SOUND_OF_INSTRUMENT.tolist(), strict=False)
        super().__init__(
            name,
            options,
            {
                Kind.BEAT: named("beat", range(BEAT_TOKENS)),
                Kind.POSITION: named("position", range(STEPS_PER_BEAT)),
                Kind.INSTRUMENT: [(f"instrument_{each}", sound) for each, sound in sounds],
                Kind.PITCH: named("pitch", range(128)),
                Kind.DURATION: named("duration", options.duration_steps),
            },
        )

    def encode(self, score: Score) -> Song:
        score = with_lead_in(score)
        instrument = INSTRUMENT_OF_SOUND[score.sound]
        kept = (instrument < len(PAPER_INSTRUMENTS)) & (score.pitch >= 0) & (score.pitch < 128)
        step = self.to_steps(score.onset[kept], score.resolution)
        duration = self._nearest_durations(score.duration[kept], score.resolution)
        instrument, pitch = instrument[kept], score.pitch[kept]
        order = np.argsort(((step * 64 + instrument) * 128 + pitch) * 32 + duration)
        beat, position = np.divmod(step[order], STEPS_PER_BEAT)

        kinds = (Kind.BEAT, Kind.POSITION, Kind.INSTRUMENT, Kind.PITCH, Kind.DURATION)
        columns = (beat % BEAT_TOKENS, position, instrument[order], pitch[order], duration[order])
        table = np.stack(columns, axis=1) + [self.first[kind] for kind in kinds]
        written = np.ones(table.shape, np.bool_)
        written[:, 0] = changes(beat)
        body = self._bridge_silences(table[written], beat[written[:, 0]])
        offsets, steps = self._beat_times(body)
        return self._song(body, offsets, self._signatures_at(score, steps), len(step), score)

    def _bridge_silences(self, body: Ints, beats: Ints) -> Ints:
        """Add empty beats to any silence so long that the beat count would wrap round unseen."""
        previous = np.append(0, beats)[:-1]
        offsets = np.flatnonzero(body < self.first[Kind.POSITION])
        for index in np.flatnonzero(beats - previous >= BEAT_TOKENS)[::-1]:
            empty = np.arange(previous[index], beats[index], BEAT_TOKENS - 1)[1:]
            body = np.insert(body, offsets[index], self.first[Kind.BEAT] + empty % BEAT_TOKENS)
        return body

    def _beat_times(self, tokens: Tokens) -> tuple[Ints, Ints]:
        offsets = ((tokens < self.first[Kind.POSITION]) & (tokens >= self.first[Kind.BEAT])).nonzero()[0]
        gaps = self.numbers[tokens[offsets]]
        gaps[1:] -= gaps[:-1].copy()
        return offsets, (gaps % BEAT_TOKENS).cumsum() * STEPS_PER_BEAT

    def notes(self, tokens: ArrayLike) -> tuple[Score, Ints]:
        music = self._music(tokens)
        offsets, steps = self._beat_times(music)
        spans = np.arange(len(music) - 3)[:, None] + np.arange(4)
        whole = spans[(self.kinds[music][spans] == self.note_kinds).all(axis=1)]
        position, sound, pitch, duration = self.numbers[music[whole]].T
        onset = np.append(0, steps)[offsets.searchsorted(whole[:, 0])] + position
        return self._score(onset, duration, pitch, sound)

    def parts_of(self, tracks: Iterable[Track]) -> Ints:
        instrument = INSTRUMENT_OF_SOUND[[sound_of(track) for track in tracks]]
        return np.where(instrument < len(PAPER_INSTRUMENTS), SOUND_OF_INSTRUMENT[instrument], NO_PART)

    def cuts(self, tokens: Tokens) -> tuple[Ints, Ints]:
        offsets, steps = self._beat_times(tokens)
        return (
            np.concatenate((offsets, [self._end_of_music(tokens)])),
            np.concatenate((steps, steps[-1:] + STEPS_PER_BEAT)),
        )

    def excerpt(self, tokens: Tokens, start: int, stop: int) -> Ints:
        return self.delay(tokens[start:stop].astype(np.int64), -STEPS_PER_BEAT * self.numbers[tokens[start]])

    def without_notes(self, excerpt: Ints, n_notes: int) -> Ints:
        return np.concatenate((excerpt[:1], excerpt[1 + n_notes * len(self.note_kinds) :]))

    def delay(self, tokens: Ints, steps: int) -> Ints:
        first = self.first[Kind.BEAT]
        beats = ((tokens < first + BEAT_TOKENS) & (tokens >= first)).nonzero()[0]
        moved = tokens.copy()
        moved[beats] = (tokens[beats] + (steps // STEPS_PER_BEAT - first)) % BEAT_TOKENS + first
        return moved
