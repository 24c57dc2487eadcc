"""The encodings with bars, meter, tempo, drums and every program. They leave out whatever has not changed.

    bar [meter] [length] [tempo]    then each note:    [position] [instrument] [part] [velocity] [duration] pitch

Meter and tempo hold until they change, and so does each part's velocity. A length marks a bar that does not fill
its meter, such as a pickup. An instrument means its first part, unless another follows. Each bar states its first
position, instrument and duration afresh, so a window can open at any bar.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stavemill.score import DRUMS, Meter, Score, Tempo, Track, regular_barlines
from stavemill.score.pedal import sustained
from stavemill.score.score import DEFAULT_VELOCITY
from stavemill.score.ticks import DEFAULT_TEMPO, with_lead_in
from stavemill.tokenize.encoding import NO_TOKEN, Encoding, Kind, Options, Song, Tokens, named, sound_of
from stavemill.tokenize.grid import (
    METER_NAMES,
    METERS,
    UNKNOWN,
    Ints,
    changes,
    nearest,
    order_by,
)

_DEFAULT_METER = METERS.index((4, 4))
_MOST_RESTATED_VELOCITIES = 32

_POSITION, _INSTRUMENT, _PART, _VELOCITY, _DURATION, _PITCH = range(6)
PART_FIRST = [_INSTRUMENT, _PART, _POSITION, _VELOCITY, _DURATION, _PITCH]
"""The order of a note's columns in a bar that is written part by part."""
_NOTE_FIELDS = ("position", "instrument", "place", "velocity", "duration", "note")
"""The fields of `State` that hold those columns."""


class Bars(NamedTuple):
    """Music as a table in which every note has all its tokens, so that notes can be removed. Bars count from 0."""

    heads: Ints
    """The tokens that open the bars: each bar line, and any meter, length and tempo after it."""
    head_bar: Ints
    """The bar of each of those."""
    notes: Tokens
    """[notes, 6]: each note's token of each of the `note_kinds`, or 0 where it has none."""
    note_bar: Ints

    def select(self, notes: NDArray[np.bool_]) -> "Bars":
        rows = notes.nonzero()[0]
        return Bars(self.heads, self.head_bar, self.notes.take(rows, axis=0), self.note_bar[rows])

    def heads_by_bar(self) -> list[Ints]:
        return np.split(self.heads, changes(self.head_bar).nonzero()[0][1:])

    def before(self, bar: int) -> "Bars":
        n_heads, n_notes = self.head_bar.searchsorted(bar), self.note_bar.searchsorted(bar)
        return Bars(
            self.heads[:n_heads], self.head_bar[:n_heads], self.notes[:n_notes], self.note_bar[:n_notes]
        )


class BarredEncoding(Encoding):
    keeps_bars = True
    note_kinds = (Kind.POSITION, Kind.INSTRUMENT, Kind.PART, Kind.VELOCITY, Kind.DURATION, Kind.PITCH)
    last_of_note = (Kind.PITCH, Kind.DRUM)

    def __init__(self, name: str, options: Options) -> None:
        self.max_bar_steps, self.sustains = options.max_bar_beats * options.steps_per_beat, options.sustains
        self.meter_steps = np.array([4 * options.steps_per_beat * top // bottom for top, bottom in METERS])
        levels = options.velocity_levels
        self.velocities: Ints = np.minimum(np.arange(1, levels + 1) * 128 // max(levels, 1), 127)
        places = range(options.parts_per_sound) if options.parts_per_sound > 1 else ()
        meters = zip(METER_NAMES, self.meter_steps.tolist(), strict=True)
        # Kinds are in the order in which they are written, so that one comparison finds, say, all of a bar's head.
        groups = {
            Kind.BAR: [("bar", 0)],
            Kind.METER: [(f"meter_{meter}", steps) for meter, steps in meters],
            Kind.LENGTH: named("length", range(1, self.max_bar_steps + 1)),
            Kind.TEMPO: named("tempo", options.tempos),
            Kind.POSITION: named("position", range(self.max_bar_steps)),
            Kind.INSTRUMENT: named("instrument", range(DRUMS)),
            Kind.KIT: [("instrument_drums", DRUMS)],
            Kind.PART: [(f"part_{place + 1}", place) for place in places],
            Kind.VELOCITY: named("velocity", self.velocities),
            Kind.DURATION: named("duration", options.duration_steps),
            Kind.PITCH: named("pitch", range(128)),
            Kind.DRUM: named("drum", range(128)),
        }
        super().__init__(name, options, groups)
        self._first_of_column = np.array([self.first[kind] for kind in self.note_kinds])
        self._columns_in_use = [column for column, kind in enumerate(self.note_kinds) if groups[kind]]
        self._levels = nearest(self.velocities, np.arange(128))

    def parts_of(self, tracks: Iterable[Track]) -> Ints:
        earlier, parts = Counter[int](), []
        for sound in map(sound_of, tracks):
            parts.append(sound * self.parts_per_sound + min(earlier[sound], self.parts_per_sound - 1))
            earlier[sound] += 1
        return np.array(parts, np.int64)

    def encode(self, score: Score) -> Song:
        bars, _, signatures = self.tabulate(score)
        if score.is_performance:
            signatures[:, 1:] = UNKNOWN
        body = self.write(bars)
        return self._song(
            body, np.flatnonzero(body == self.first[Kind.BAR]), signatures, len(bars.notes), score
        )

    def tabulate(self, score: Score) -> tuple[Bars, Ints, Ints]:
        """A score on the grid, where in the score each of those notes is, and each bar's `signatures_at`."""
        score = with_lead_in(score)
        step = self.to_steps(score.onset, score.resolution)
        ticks = sustained(score).duration if self.sustains else score.duration
        duration, level = (
            self._nearest_durations(ticks, score.resolution),
            self._levels.take(score.velocity, mode="clip"),
        )
        part = self.parts_of(score.tracks)
        # Equal durations sit together within a chord, which saves their tokens.
        # One number sorts by step, part, duration, pitch and velocity, and much faster than `lexsort` does.
        rows = np.argsort(
            step << 32 | (part << 20)[score.track] | duration << 13 | (score.pitch & 127) << 6 | level
        )
        if not 0 <= score.pitch.min(initial=0) <= score.pitch.max(initial=0) < 128:
            rows = rows[(score.pitch[rows] >= 0) & (score.pitch[rows] < 128)]
        step, track = step[rows], score.track[rows]

        edges = self._bar_edges(score, int(step.max(initial=0)))
        bar = np.repeat(np.arange(len(edges) - 1), np.diff(step.searchsorted(edges)))
        sound, place = np.divmod(part, self.parts_per_sound)
        pitch = score.pitch[rows] + np.where(sound == DRUMS, 128, 0)[track]
        notes = np.zeros((len(rows), len(self.note_kinds)), np.int16)
        columns = (step - edges[bar], sound[track], place[track], level[rows], duration[rows], pitch)
        for column in self._columns_in_use:
            notes[:, column] = columns[column] + self._first_of_column[column]
        signatures = self._signatures_at(score, edges[:-1])
        return (
            Bars(*self.heads(np.diff(edges), *self.meters_and_tempos(signatures)), notes, bar),
            rows,
            signatures,
        )

    def _bar_edges(self, score: Score, last_onset_step: int) -> Ints:
        """The step at which each bar starts, then where the last ends. They cover every note; none is too long."""
        end = max(last_onset_step + 1, int(self.to_steps(score.end_tick, score.resolution)))
        barlines = score.barlines
        if not len(barlines):
            barlines = regular_barlines(
                score.meters, score.end_tick + 12 * score.resolution, score.resolution
            )
        starts = np.sort(np.append(0, self.to_steps(barlines, score.resolution)))
        starts = starts[changes(starts) & (starts < end)]
        meter = self._signatures_at(score, starts[-1:])[0, 1]
        full = self.meter_steps[_DEFAULT_METER if meter == UNKNOWN else meter]
        edges = np.append(starts, np.arange(starts[-1] + full, end + full, full))
        overlong = np.flatnonzero(np.diff(edges) > self.max_bar_steps)
        splits = [
            np.arange(edges[bar] + self.max_bar_steps, edges[bar + 1], self.max_bar_steps) for bar in overlong
        ]
        return np.sort(np.concatenate((edges, *splits)))

    def meters_and_tempos(self, signatures: Ints) -> tuple[Ints, Ints]:
        """Each bar's, as indices, with the defaults where the score gives none."""
        meter, tempo = signatures[:, 1], signatures[:, 2]
        usual_tempo = self.tempos.searchsorted(DEFAULT_TEMPO)
        return np.where(meter == UNKNOWN, _DEFAULT_METER, meter), np.where(
            tempo == UNKNOWN, usual_tempo, tempo
        )

    def heads(self, lengths: Ints, meter: Ints, tempo: Ints) -> tuple[Ints, Ints]:
        """The `heads` and `head_bar` of bars with these steps, and these indices of a meter and a tempo."""
        heads = np.stack((np.zeros_like(meter), meter, lengths - 1, tempo), axis=1)
        written = changes(heads)
        written[:, 0] = True
        written[:, 2] = lengths != self.meter_steps[meter]
        heads += [self.first[kind] for kind in (Kind.BAR, Kind.METER, Kind.LENGTH, Kind.TEMPO)]
        return heads[written], written.nonzero()[0]

    def part_of_notes(self, notes: Tokens) -> Ints:
        sound, place = self.numbers.take(notes[:, _INSTRUMENT]), self.numbers.take(notes[:, _PART])
        return sound * self.parts_per_sound + place

    def write(self, bars: Bars, by_part: bool = False) -> Ints:
        """The tokens of some bars, without those that repeat what is already in force.

        With `by_part`, a note names its part before its position, and each part of a bar states its first position.
        """
        notes, opens_bar = bars.notes, changes(bars.note_bar)
        written = changes(notes)
        written[opens_bar.nonzero()] = written[:, _PITCH] = True
        if by_part:
            written[:, _POSITION] |= written[:, _INSTRUMENT] | written[:, _PART]
        is_later_part = notes[:, _PART] > self.first[Kind.PART]
        written[:, _PART] = np.where(written[:, _INSTRUMENT], is_later_part, written[:, _PART])
        if len(self.velocities):
            part = self.part_of_notes(notes)
            order = order_by(part)
            written[:, _VELOCITY][order] = changes(part[order]) | changes(notes[:, _VELOCITY][order])
        if by_part:
            notes, written = notes.take(PART_FIRST, axis=1), written.take(PART_FIRST, axis=1)
        at = (written & (notes != NO_TOKEN)).ravel().nonzero()[0]

        # A bar's head goes before its notes.
        first_notes = bars.note_bar.searchsorted(bars.head_bar)
        head_at = at.searchsorted(first_notes * notes.shape[1]) + np.arange(len(bars.heads))
        tokens, is_note = (
            np.empty(len(at) + len(head_at), np.int64),
            np.ones(len(at) + len(head_at), np.bool_),
        )
        is_note[head_at] = False
        tokens[head_at], tokens[is_note] = bars.heads, notes.take(at)
        return tokens

    def read(self, music: Ints) -> Bars:
        """The reverse of `write`, for tokens that open with a bar."""
        states = self.states(music)
        bar, ends = states["bar"], self.ends_note.take(music).nonzero()[0]
        heads = (music < self.first[Kind.POSITION]).nonzero()[0]
        notes = np.column_stack([states[field].take(ends) for field in _NOTE_FIELDS])
        if self.parts_per_sound > 1:  # An instrument alone means its first part.
            np.maximum(notes[:, _PART], self.first[Kind.PART], out=notes[:, _PART])
        return Bars(music[heads], bar.take(heads), notes, bar.take(ends))

    def notes(self, tokens: ArrayLike) -> tuple[Score, Ints]:
        music = self._music(tokens)
        if not len(music) or music[0] != self.first[Kind.BAR]:
            music = np.append(self.first[Kind.BAR], music)
        bars, edges = self.read(music), self.cuts(music)[1]
        bars = bars.select(bars.notes[:, [_POSITION, _INSTRUMENT, _DURATION]].min(axis=1) != NO_TOKEN)
        values = self.numbers[bars.notes]

        def stated(kind: Kind) -> dict[int, int]:
            chosen = self.kinds[bars.heads] == kind
            ticks, indices = edges[bars.head_bar[chosen]], bars.heads[chosen] - self.first[kind]
            return dict(zip(ticks.tolist(), indices.tolist(), strict=True))

        return self._score(
            edges[bars.note_bar] + values[:, _POSITION],
            values[:, _DURATION],
            values[:, _PITCH],
            self.part_of_notes(bars.notes),
            velocity=np.where(values[:, _VELOCITY], values[:, _VELOCITY], DEFAULT_VELOCITY),
            barlines=edges[:-1],
            meters=tuple(Meter(tick, *METERS[index]) for tick, index in stated(Kind.METER).items()),
            tempos=tuple(
                Tempo(tick, float(self.tempos[index])) for tick, index in stated(Kind.TEMPO).items()
            ),
        )

    def cuts(self, tokens: Tokens) -> tuple[Ints, Ints]:
        offsets = (tokens < self.first[Kind.TEMPO]).nonzero()[0]
        heads = tokens[offsets]
        is_bar = heads == self.first[Kind.BAR]
        is_length = heads >= self.first[Kind.LENGTH]
        bar_count = is_bar.cumsum()
        steps = self.numbers[heads]

        # lengths[n] is bar n's, counted from 1: its meter's, unless it states its own.
        lengths = np.zeros(bar_count[-1] + 1, np.int64)
        lengths[1:] = self.meter_steps[_DEFAULT_METER]
        for meter in ((steps > 0) & ~is_length).nonzero()[0].tolist():
            lengths[bar_count[meter] :] = steps[meter]
        lengths[bar_count[is_length]] = steps[is_length]
        return np.concatenate((offsets[is_bar], [self._end_of_music(tokens)])), lengths.cumsum()

    def excerpt(self, tokens: Tokens, start: int, stop: int) -> Ints:
        from stavemill.tokenize.state import restate

        return restate(self.table, tokens[:stop], int(start), _MOST_RESTATED_VELOCITIES)

    def without_notes(self, excerpt: Ints, n_notes: int) -> Ints:
        bars = self.read(excerpt[: self._end_of_music(excerpt)])
        rest = self.write(bars.select(np.arange(len(bars.notes)) >= n_notes))
        return np.concatenate((rest, excerpt[self._end_of_music(excerpt) :]))

    def room_to_restate(self, max_tokens: int) -> int:
        # A part takes at least two tokens, so a third of the room is enough for all their velocities.
        velocities = min(_MOST_RESTATED_VELOCITIES, max_tokens // 3) if len(self.velocities) else 0
        return super().room_to_restate(max_tokens) + velocities
