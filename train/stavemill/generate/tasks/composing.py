"""New music, from nothing or after the user's own."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import ceil

import numpy as np

from stavemill.generate.grammar import HEAD_KINDS, Timing
from stavemill.generate.parsed_controls import ParsedControls
from stavemill.generate.piece import Piece
from stavemill.generate.planning.arrangement import Arrangement, Barring
from stavemill.generate.planning.drawing import Sketchbook
from stavemill.generate.planning.new_piece import plan_like, plan_new_piece
from stavemill.generate.planning.own_music import OwnMusic
from stavemill.generate.planning.planner import Planner
from stavemill.generate.players import Players
from stavemill.generate.request import Request
from stavemill.generate.tasks.merging import extend_marks
from stavemill.generate.tasks.task import Task
from stavemill.inputs.plan import commonest_key
from stavemill.model.runs import Run
from stavemill.score import Score, Tempo
from stavemill.score.bars import bar_meters
from stavemill.score.ticks import DEFAULT_TEMPO
from stavemill.tokenize import Kind
from stavemill.tokenize.barred import BarredEncoding, Bars
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.keys import REAL_KEYS, key_name, key_signature
from stavemill.tokenize.vocabulary import Controls
from stavemill.tokenize.windows import WINDOW_BEATS

_RECENT_BEATS = 16
_STEADY_BEATS = 8
"""A tempo that has held this long is the piece's, and no part of a ritardando."""


class ComposingTask(Task):
    def __init__(
        self, run: Run, request: Request, asked: ParsedControls, sketchbook: Sketchbook | None
    ) -> None:
        super().__init__(run, request, asked, sketchbook)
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
        self.own_music: OwnMusic | None = None
        self.before, self.start_step = self._music_before()

    def _settled(self, asked: ParsedControls) -> ParsedControls:
        if "tempo" in asked.controls or not self.own.tempos:
            return asked
        tempo = _prevailing_tempo(self.own)
        return (
            asked if tempo == self.own.tempos[-1].quarters_per_minute else replace(asked, exact_tempo=tempo)
        )

    def _music_before(self) -> tuple[Ints, int]:
        """The user's tokens, and the step at which the new ones start."""
        own, encoding, music = self.own, self.encoding, self.song.tokens[1:-1].astype(np.int64)
        if not len(own):
            return music[:0], 0
        if not isinstance(encoding, BarredEncoding):
            last_beat = int(encoding.cuts(music)[1][-1])
            return music, max(last_beat, ceil(own.end_tick / own.resolution) * encoding.steps_per_beat)
        table, _, signatures = encoding.tabulate(own)
        barring = Barring.of(encoding, table, signatures)
        last_start = int(barring.lengths[:-1].sum())
        # A player who lets go a little late has not begun another bar.
        last_bar_tick = last_start * own.resolution / encoding.steps_per_beat
        if (
            last_bar_tick > max(own.onset.max(), own.end_tick - own.resolution / 4)
            and table.note_bar[-1] < len(signatures) - 1
        ):
            barring = barring.take(range(len(signatures) - 1))
        elif own.is_performance:  # Its bar lines mean nothing, so there is none to wait for.
            end, last_onset = encoding.to_steps([own.end_tick, own.onset.max()], own.resolution).tolist()
            barring.lengths[-1] = np.clip(max(end, last_onset + 1) - last_start, 1, barring.lengths[-1])
        table = Bars(*encoding.heads(*barring), table.notes, table.note_bar)
        if self.planner:
            self.own_music = OwnMusic(self.planner, own, table, barring, self.players)
        return encoding.write(table), int(barring.lengths.sum())

    def _heard_parts(self) -> Iterable[int]:
        return set(self.players.must_play)

    def piece(self, controls: Controls, random: np.random.Generator) -> Piece:
        if self.planner is None:
            opener = np.array([self.encoding.first[Kind.BAR if self.encoding.keeps_bars else Kind.BEAT]])
            opening = np.append(self.before, self.encoding.delay(opener, self.start_step))
            return Piece(self.run, controls, opening, self._timing(), self._constraints(None, {}), random)
        arrangement = self._arrange(self.planner, random)
        opening = np.append(self.before, arrangement.heads[arrangement.new_bars.start])
        timing = Timing(
            arrangement.start, arrangement.end, must_open_with_note=not len(self.own), is_bounded=True
        )
        return Piece(
            self.run, controls, opening, timing, self._constraints(arrangement, {}), random, arrangement
        )

    def _arrange(self, planner: Planner, random: np.random.Generator) -> Arrangement:
        if self.own_music:
            return self.own_music.continued(random)
        like = self.request.like
        return plan_new_piece(planner, random) if like is None else plan_like(planner, like, random)

    def _timing(self) -> Timing:
        """For a run without lanes, which chooses each bar's head itself."""
        request, encoding, is_new = self.request, self.encoding, self.request.score is None
        timing = Timing(
            self.start_step,
            self.start_step + (request.beats or WINDOW_BEATS) * encoding.steps_per_beat,
            must_open_with_note=is_new,
            may_end_early=request.beats is None and not request.ending,
            is_bounded=bool(request.ending),
            closes=bool(request.ending),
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

    def _fit(
        self, score: Score, new: Score, own_track: Mapping[int, int], piece: Piece
    ) -> tuple[Score, Score]:
        start = self.start_step * new.resolution // self.encoding.steps_per_beat
        key, is_settled = self.asked.key, self.request.aids or piece.arrangement is not None
        if piece.arrangement and not (key and key.mode) and (key or not len(score)):
            plan = piece.plan.from_bar(piece.arrangement.new_bars.start, 0)
            name = REAL_KEYS[max(commonest_key(plan), 0)]
            key = key_signature(name, key_name(name))
        if is_settled and key:
            new = replace(new, keys=(key._replace(tick=start),))
        if is_settled and self.asked.exact_tempo:
            new = replace(new, tempos=(Tempo(start, self.asked.exact_tempo),))
        theirs, ours = (bar_meters(each, np.array([start]))[0] for each in (score, new))
        if new.meters and theirs[1:] != ours[1:] and ours.tick < start:
            # The user's meter is one that the encoding lacks.
            new = replace(new, meters=(ours._replace(tick=start),))
        return extend_marks(score, new, start), new


def _prevailing_tempo(score: Score) -> float:
    """The last tempo if it has held for a while, and otherwise the median over the last bars."""
    ticks, rates = np.array([Tempo(0, DEFAULT_TEMPO), *score.tempos]).T
    beats = np.arange(score.onset.max(), -1, -score.resolution / 2)[: 8 * _STEADY_BEATS]
    recent = rates[ticks.searchsorted(beats, "right") - 1]
    is_steady = (recent[: 2 * _STEADY_BEATS] == recent[0]).all()
    return float(recent[0] if is_steady else np.sort(recent)[len(recent) // 2])
