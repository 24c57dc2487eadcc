"""An encoding with bars, meter, tempo, drums and every program, which leaves out whatever has not changed.

    bar [meter] [length] [tempo]    then for each note:    [position] [instrument] [duration] pitch

Meter and tempo hold until they change. A length marks a bar that does not fill its meter, such as a pickup.
Each bar states its first position, instrument and duration afresh, so a window can open at any bar.
"""

import numpy as np
from numpy.typing import ArrayLike

from stavemill.score import DRUMS, Meter, Score, Tempo, regular_barlines
from stavemill.tokenize.encoding import Encoding, Kind, Options, Song, Tokens, named
from stavemill.tokenize.grid import (
    DURATIONS,
    METER_STEPS,
    METERS,
    STEPS_PER_BEAT,
    TEMPOS,
    UNKNOWN,
    Ints,
    changes,
    nearest,
    nearest_durations,
    signatures_at,
    to_steps,
)

_DEFAULT_METER = METERS.index((4, 4))
_DEFAULT_TEMPO = int(nearest(TEMPOS, 120))

_NEXT_BAR = {Kind.BAR: "bar", Kind.END: "bar"}
_BAR_BODY = {Kind.POSITION: "first position", **_NEXT_BAR}
_NEW_SOUND = {Kind.INSTRUMENT: "instrument", Kind.KIT: "kit"}
_PITCHED = {Kind.DURATION: "duration", Kind.PITCH: "note"}
_DRUMMED = {Kind.DURATION: "drum duration", Kind.DRUM: "drum note"}


class BarredEncoding(Encoding):
    keeps_bars = True
    last_of_note = (Kind.PITCH, Kind.DRUM)
    grammar = {  # noqa: RUF012
        "start": {Kind.BAR: "opening bar"},
        "opening bar": {Kind.METER: "opening meter"},
        "opening meter": {Kind.LENGTH: "opening length", Kind.TEMPO: "opening tempo"},
        "opening length": {Kind.TEMPO: "opening tempo"},
        "opening tempo": {Kind.POSITION: "first position"},
        "bar": {Kind.METER: "meter", Kind.LENGTH: "length", Kind.TEMPO: "tempo", **_BAR_BODY},
        "meter": {Kind.LENGTH: "length", Kind.TEMPO: "tempo", **_BAR_BODY},
        "length": {Kind.TEMPO: "tempo", **_BAR_BODY},
        "tempo": _BAR_BODY,
        "first position": {Kind.INSTRUMENT: "first instrument", Kind.KIT: "first kit"},
        "first instrument": {Kind.DURATION: "duration"},
        "first kit": {Kind.DURATION: "drum duration"},
        "position": {**_NEW_SOUND, **_PITCHED},
        "instrument": _PITCHED,
        "duration": {Kind.PITCH: "note"},
        "note": {Kind.POSITION: "position", **_NEW_SOUND, **_PITCHED, **_NEXT_BAR},
        "drum position": {**_NEW_SOUND, **_DRUMMED},
        "kit": _DRUMMED,
        "drum duration": {Kind.DRUM: "drum note"},
        "drum note": {Kind.POSITION: "drum position", **_NEW_SOUND, **_DRUMMED, **_NEXT_BAR},
    }

    def __init__(self, name: str, options: Options) -> None:
        self.max_bar_steps = options.max_bar_beats * STEPS_PER_BEAT
        meters = zip(METERS, METER_STEPS.tolist(), strict=True)
        # The tokens that head a bar come first, so that one comparison finds them all.
        super().__init__(
            name,
            options,
            {
                Kind.BAR: [("bar", 0)],
                Kind.METER: [(f"meter_{top}/{bottom}", steps) for (top, bottom), steps in meters],
                Kind.LENGTH: named("length", range(1, self.max_bar_steps + 1)),
                Kind.TEMPO: named("tempo", TEMPOS),
                Kind.POSITION: named("position", range(self.max_bar_steps)),
                Kind.INSTRUMENT: named("instrument", range(DRUMS)),
                Kind.KIT: [("instrument_drums", DRUMS)],
                Kind.DURATION: named("duration", DURATIONS),
                Kind.PITCH: named("pitch", range(128)),
                Kind.DRUM: named("drum", range(128)),
            },
        )

    def encode(self, score: Score) -> Song:
        kept = (score.pitch >= 0) & (score.pitch < 128)
        step = to_steps(score.onset[kept], score.resolution)
        duration = nearest_durations(score.duration[kept], score.resolution)
        sound, pitch = score.sound[kept], score.pitch[kept]
        # Equal durations sit together within a chord, which saves their tokens.
        order = np.argsort(((step * 256 + sound) * 32 + duration) * 128 + pitch)
        step, sound, duration, pitch = step[order], sound[order], duration[order], pitch[order]

        edges = _bar_edges(score, int(step.max(initial=0)), self.max_bar_steps)
        bar = np.searchsorted(edges, step, side="right") - 1
        kinds = (Kind.POSITION, Kind.INSTRUMENT, Kind.DURATION, Kind.PITCH)
        notes = np.stack(
            (step - edges[bar], sound, duration, np.where(sound == DRUMS, pitch + 128, pitch)), axis=1
        )
        note_written = changes(notes) | changes(bar)[:, None]
        note_written[:, -1] = True
        notes += [self.first[kind] for kind in kinds]

        signatures = signatures_at(score, edges[:-1])
        heads, head_written = self._bar_heads(np.diff(edges), signatures)
        # A bar's head goes before its notes.
        order = np.concatenate((np.arange(len(heads)), bar)).argsort(kind="stable")
        table = np.concatenate((heads, notes)).take(order, axis=0)
        body = table[np.concatenate((head_written, note_written)).take(order, axis=0)]
        return self._song(body, np.flatnonzero(body == self.first[Kind.BAR]), signatures, len(step), score)

    def _bar_heads(self, lengths: Ints, signatures: Ints) -> tuple[Ints, np.ndarray]:
        """Each bar's four possible opening tokens, and which of them are written."""
        meter = np.where(signatures[:, 1] == UNKNOWN, _DEFAULT_METER, signatures[:, 1])
        tempo = np.where(signatures[:, 2] == UNKNOWN, _DEFAULT_TEMPO, signatures[:, 2])
        heads = np.stack((np.zeros_like(meter), meter, lengths - 1, tempo), axis=1)
        written = changes(heads)
        written[:, 0] = True
        written[:, 2] = lengths != METER_STEPS[meter]
        heads += [self.first[kind] for kind in (Kind.BAR, Kind.METER, Kind.LENGTH, Kind.TEMPO)]
        return heads, written

    def cuts(self, tokens: Tokens) -> tuple[Ints, Ints]:
        offsets = (tokens < self.first[Kind.TEMPO]).nonzero()[0]
        heads = tokens[offsets]
        is_bar = heads == self.first[Kind.BAR]
        is_length = heads >= self.first[Kind.LENGTH]
        bar_count = is_bar.cumsum()
        steps = self.numbers[heads]

        # lengths[n] is bar n's, counted from 1: its meter's, unless it states its own.
        lengths = np.zeros(bar_count[-1] + 1, np.int64)
        for meter in ((steps > 0) & ~is_length).nonzero()[0].tolist():
            lengths[bar_count[meter] :] = steps[meter]
        lengths[bar_count[is_length]] = steps[is_length]
        return np.concatenate((offsets[is_bar], [self._end_of_music(tokens)])), lengths.cumsum()

    def excerpt(self, tokens: Tokens, start: int, stop: int) -> Ints:
        first = self.first
        head = tokens[start : start + 4].tolist()
        body = 1
        while body < len(head) and first[Kind.METER] <= head[body] < first[Kind.POSITION]:
            body += 1
        so_far = tokens[: start + body]
        stated = so_far[so_far < first[Kind.POSITION]]
        meter = stated[(stated >= first[Kind.METER]) & (stated < first[Kind.LENGTH])][-1:]
        length = [token for token in head[:body] if first[Kind.LENGTH] <= token < first[Kind.TEMPO]]
        opening = [head[0], *meter.tolist(), *length, *stated[stated >= first[Kind.TEMPO]][-1:].tolist()]
        return np.concatenate((opening, tokens[start + body : stop]), dtype=np.int64)

    def decode(self, tokens: ArrayLike) -> Score:
        ids, kinds = self._events(tokens)
        if not len(ids):
            return self._score(ids, ids, ids, ids)
        edges = self.cuts(ids)[1]
        bar_start = edges[np.cumsum(kinds == Kind.BAR) - 1]
        at = np.flatnonzero(self.ends_note[ids])
        meters = (
            Meter(int(bar_start[index]), *METERS[ids[index] - self.first[Kind.METER]])
            for index in np.flatnonzero(kinds == Kind.METER)
        )
        tempos = (
            Tempo(int(bar_start[index]), float(self.numbers[ids[index]]))
            for index in np.flatnonzero(kinds == Kind.TEMPO)
        )
        return self._score(
            bar_start[at] + self._latest(ids, kinds == Kind.POSITION, at),
            self._latest(ids, kinds == Kind.DURATION, at),
            self.numbers[ids[at]],
            self._latest(ids, (kinds == Kind.INSTRUMENT) | (kinds == Kind.KIT), at),
            barlines=edges[:-1],
            meters=tuple(meters),
            tempos=tuple(tempos),
        )


def _bar_edges(score: Score, last_onset_step: int, max_bar_steps: int) -> Ints:
    """The step at which each bar starts, then where the last ends. They cover every note, and none is too long."""
    end = max(last_onset_step + 1, int(to_steps(score.end_tick, score.resolution)))
    barlines = score.barlines
    if not len(barlines):
        barlines = regular_barlines(
            score.meters, score.end_tick + STEPS_PER_BEAT * score.resolution, score.resolution
        )
    starts = np.unique(np.append(0, to_steps(barlines, score.resolution)))
    starts = starts[starts < end]
    meter = signatures_at(score, starts[-1:])[0, 1]
    full = METER_STEPS[_DEFAULT_METER if meter == UNKNOWN else meter]
    edges = np.append(starts, np.arange(starts[-1] + full, end + full, full))
    overlong = np.flatnonzero(np.diff(edges) > max_bar_steps)
    splits = [np.arange(edges[bar], edges[bar + 1], max_bar_steps) for bar in overlong]
    return np.unique(np.concatenate((edges, *splits)))
