"""Spell out gradual changes of tempo, as a new tempo on each quarter note."""

import math
from bisect import bisect_right

from stavemill.formats.notation.places import place_of, spans_of, times_of, values_by_time
from stavemill.formats.notation.written import A_TEMPO, TEMPO_PRIMO, Change, Ramp, WrittenScore

_REACH_QUARTERS = 16
"""A "rit." holds until a tempo mark, or the end of the movement, that is no further off than this."""
_WORDS_QUARTERS = 8
"""How long it lasts otherwise, if no line says."""
_STEP_QUARTERS = 4
"""Marks this close together may be the steps of one "rit."."""
_WIDEST_FACTOR = 2
"""Bounds what a row of "rit." or "accel." adds up to."""


def spelled_tempos(score: WrittenScore, bar_starts: list[float]) -> list[Change]:
    """The score's tempos with its ramps and returns. Before the first tempo, those have nothing to change."""
    if not score.tempos or not (score.ramps or score.tempo_returns):
        return score.tempos
    stated = values_by_time(score.tempos[::-1], bar_starts)  # the top part's mark counts
    new_starts = [Change(bar, 0.0, A_TEMPO) for bar, signs in score.signs.items() if signs.starts_movement]
    movements = values_by_time(new_starts, bar_starts)
    returns = movements | values_by_time(score.tempo_returns, bar_starts)
    ramps = {start: (end, ramp) for start, end, ramp in spans_of(score.ramps, bar_starts)}
    stops = sorted({*stated, *returns, *times_of([(len(bar_starts), 0.0)], bar_starts)})

    walk = _TempoWalk(score.warnings)
    for time in sorted({*stated, *returns, *ramps}):
        if time in movements:
            walk.first = 0.0
        if time in stated:
            walk.state(time, stated[time])
        elif time in returns:
            walk.go_back(time, returns[time])
        if time in ramps and time < stops[-1]:
            stop = stops[bisect_right(stops, time)]
            walk.start_ramp(time, *ramps[time], stop, stated.get(stop, 0.0))
    return [Change(*place_of(time, bar_starts), round(tempo, 2)) for time, tempo in walk.tempos]


class _TempoWalk:
    """Takes the marks in order of time. A ramp lays its tempos ahead, and a later mark cuts them off."""

    def __init__(self, warnings: set[str]) -> None:
        self.warnings = warnings
        self.tempos: list[tuple[float, float]] = []
        self.first = 0.0  # of the movement
        self.before_ramp = 0.0  # what "a tempo" returns to
        self.before_steps = 0.0  # the same for a while, after marks that went the ramp's way
        self.ramp_end = self.last_step = -math.inf
        self.is_slowing = False

    def _cut(self, time: float) -> float:
        """Drop what is laid after `time`, and give the tempo then in force, or 0."""
        while self.tempos and self.tempos[-1][0] > time:
            self.tempos.pop()
        return self.tempos[-1][1] if self.tempos else 0.0

    def _set(self, time: float, tempo: float) -> None:
        if self._cut(time) and self.tempos[-1][0] == time:
            self.tempos.pop()
        self.tempos.append((time, tempo))

    def state(self, time: float, tempo: float) -> None:
        # Editors spell out a "rit." as hidden marks, and those are not what "a tempo" means.
        before = self.before_ramp or self.before_steps
        is_near = time <= max(self.ramp_end, self.last_step) + _STEP_QUARTERS
        is_step = is_near and tempo != before and (tempo < before) == self.is_slowing
        self.before_ramp = 0.0
        if is_step:
            self.before_steps, self.last_step = before, time
        else:
            self.before_steps, self.ramp_end = 0.0, -math.inf
        self.first = self.first or tempo
        self._set(time, tempo)

    def go_back(self, time: float, kind: str) -> None:
        before = self.before_ramp or (self.before_steps if time <= self.last_step + _REACH_QUARTERS else 0.0)
        if tempo := (self.first if kind == TEMPO_PRIMO else 0.0) or before:
            self._set(time, tempo)
        self.before_ramp = self.before_steps = 0.0
        self.ramp_end = -math.inf

    def start_ramp(self, start: float, end: float, ramp: Ramp, stop: float, next_tempo: float) -> None:
        """`end` is 0 for mere words. `stop` is the time of the next mark, and `next_tempo` what it states, or 0."""
        is_slowing = ramp.factor < 1
        if start < self.ramp_end and is_slowing == self.is_slowing and not ramp.is_stated:
            return  # another part's copy of the same words
        tempo = self._cut(start)
        if not tempo:
            return
        holds = ramp.is_stated or stop - (end or start) <= _REACH_QUARTERS
        end = end or (stop if holds else start + _WORDS_QUARTERS)
        self.ramp_end, self.is_slowing = end, is_slowing
        earlier = self.tempos[-2][1] if len(self.tempos) > 1 and self.tempos[-1][0] == start else tempo
        if (
            not ramp.is_stated
            and not self.before_ramp
            and tempo != earlier
            and (tempo < earlier) == is_slowing
        ):
            self.before_ramp = earlier  # the words come with a tempo of their own
            return
        base = self.before_ramp = self.before_ramp or tempo
        aim = max(tempo * ramp.factor, 1.0)
        if not ramp.is_stated:
            self.warnings.add("guessed_tempo_change")
            leads_to_next = (
                holds and next_tempo and next_tempo != tempo and (next_tempo < tempo) == is_slowing
            )
            aim = next_tempo if leads_to_next else max(base / _WIDEST_FACTOR, min(aim, base * _WIDEST_FACTOR))
        n_steps = math.ceil(min(end, stop) - start)
        for step in range(n_steps):
            self._set(start + step, tempo + (aim - tempo) * (step / (n_steps - 1) if n_steps > 1 else 1))
        if not holds:
            self._set(end, base)
