"""New music, from nothing or after the user's own."""

from collections.abc import Iterable
from dataclasses import replace
from math import ceil

import numpy as np

from stavemill.generate.grammar import HEAD_KINDS, Timing
from stavemill.generate.piece import Piece
from stavemill.generate.request import Request
from stavemill.generate.tasks.merging import extend_marks
from stavemill.generate.tasks.parsed_controls import ParsedControls
from stavemill.generate.tasks.task import Players, Task
from stavemill.model.runs import Run
from stavemill.score import Score, Tempo
from stavemill.score.bars import bar_meters
from stavemill.tokenize import Kind
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.vocabulary import Controls
from stavemill.tokenize.windows import WINDOW_BEATS

_RECENT_BEATS = 16


class ComposingTask(Task):
    def __init__(self, run: Run, request: Request, asked: ParsedControls) -> None:
        super().__init__(run, request, asked)
        own = self.own
        track_of_part = self._parts_of_notes(own)
        # A part that has dropped out may stay out, unless it is asked for.
        latest = own.select(own.onset >= own.onset.max(initial=0) - _RECENT_BEATS * own.resolution)
        recent = self._parts_of_notes(own.select(np.isin(own.track, self._leading_tracks(latest))))
        new, must_play = list(asked.instruments), list(recent)
        for part in [*recent, *(track_of_part.keys() - recent.keys())]:
            (name,) = self._instruments([part])
            if name in new:
                new.remove(name)
                must_play.append(part)
        self.players = Players(track_of_part, must_play, new)
        self.opening, self.start_step = self._opening()

    def _opening(self) -> tuple[Ints, int]:
        """The user's tokens with the one that opens the first new bar or beat, and when that starts."""
        own, encoding, music = self.own, self.encoding, self.song.tokens[1:-1].astype(np.int64)
        if not len(own):
            return np.array([encoding.first[Kind.BAR if encoding.keeps_bars else Kind.BEAT]]), 0
        offsets, steps = encoding.cuts(music)
        if not encoding.keeps_bars:
            start = max(int(steps[-1]), ceil(own.end_tick / own.resolution) * encoding.steps_per_beat)
            return np.append(music, encoding.delay(np.array([encoding.first[Kind.BEAT]]), start)), start
        # A player who lets go a little late has not begun another bar.
        last_bar_tick = steps[-2] * own.resolution / encoding.steps_per_beat
        cut = -2 if last_bar_tick > max(own.onset.max(), own.end_tick - own.resolution / 4) else -1
        return np.append(music[: offsets[cut]], encoding.first[Kind.BAR]), int(steps[cut])

    def _heard_parts(self) -> Iterable[int]:
        return set(self.players.must_play)

    def piece(self, controls: Controls, random: np.random.Generator) -> Piece:
        return Piece(self.run, controls, self.opening, self._timing(), self._constraints(), random)

    def _timing(self) -> Timing:
        request, encoding, is_new = self.request, self.encoding, self.request.score is None
        timing = Timing(
            self.start_step,
            self.start_step + (request.beats or WINDOW_BEATS) * encoding.steps_per_beat,
            must_open_with_note=is_new,
            may_end_early=request.beats is None and not request.ending,
            is_bounded=request.ending,
            closes=request.ending,
        )
        if not isinstance(encoding, BarredEncoding):
            return timing
        forced = self.asked.head_tokens(encoding) if request.aids else {}
        everything = {kind: np.flatnonzero(encoding.kinds == kind) for kind in (Kind.METER, Kind.TEMPO)}
        # The user's own meter and tempo go on. Counting down to an ending needs bars of one length.
        fixed = set(forced if is_new or not request.aids else HEAD_KINDS)
        if Kind.METER in fixed or request.ending:
            fixed |= {Kind.METER, Kind.LENGTH}
        return replace(
            timing,
            first_head=(everything if is_new else {}) | forced,
            changing=tuple(kind for kind in HEAD_KINDS if kind not in fixed),
            may_have_pickup=is_new and not request.ending,
        )

    def _fit(self, score: Score, new: Score) -> tuple[Score, Score]:
        start = self.start_step * new.resolution // self.encoding.steps_per_beat
        if self.request.aids and self.asked.key:
            new = replace(new, keys=(self.asked.key._replace(tick=start),))
        if self.request.aids and self.asked.exact_tempo:
            new = replace(new, tempos=(Tempo(start, self.asked.exact_tempo),))
        theirs, ours = (bar_meters(each, np.array([start]))[0] for each in (score, new))
        if new.meters and theirs[1:] != ours[1:] and ours.tick < start:
            # The user's meter is one that the encoding lacks.
            new = replace(new, meters=(ours._replace(tick=start),))
        return extend_marks(score, new, start), new
