"""Decoding constraints that hold a piece to its plan: who plays and how much, the chords, the voices and the ending.

Each is a preference. It narrows the tokens that the grammar allows unless that would leave none, so sampling can
never get stuck.
"""

from bisect import bisect_left, bisect_right

import numpy as np

from stavemill.generate.constraints import CHORD_SIZE, BandConstraints, Mask
from stavemill.generate.grammar import NOTE_TOKENS, Grammar
from stavemill.generate.planning.arrangement import Arrangement
from stavemill.inputs.plan import SOME_NOTES, Plan
from stavemill.tokenize import Kind
from stavemill.tokenize.encoding import END_OF_SONG, NO_TOKEN
from stavemill.tokenize.state import NONE

_SILENT, _NEVER = 128, 2**31
_PITCHES = np.arange(128)


def _prefer(mask: Mask, wanted: Mask) -> None:
    if (both := mask & wanted).any():
        mask[:] = both


def _in_classes(tones: int) -> Mask:
    return tones >> _PITCHES % 12 & 1 == 1


class PlanConstraints:
    def __init__(self, arrangement: Arrangement, plan: Plan, grammar: Grammar, band: BandConstraints) -> None:
        self.arrangement, self.plan, self.grammar, self.band = arrangement, plan, grammar, band
        self.encoding, self.tokens = arrangement.encoding, grammar.tokens
        self.starts: list[int] = plan.chords["start"].tolist()
        self.enforced_starts: list[int] = plan.chords["start"][plan.chords["is_enforced"] == 1].tolist()
        self.pitched = [part for part in plan.parts.tolist() if not arrangement.is_drum(part)]

        # Each has a value for every step. Part `NONE` stands for the user's notes.
        self.heard = np.zeros(arrangement.edges[-1] + 1, np.int16)
        """A bit for each pitch class that sounds."""
        self.lowest = {part: np.full(len(self.heard), _SILENT, np.uint8) for part in (NONE, *self.pitched)}
        self.tune = np.zeros(len(self.heard), np.uint8)
        """The highest of the user's notes."""
        if (given := arrangement.given) is not None:
            for part, pitch, onset, duration in np.c_[
                given.part, given.pitch, given.onset, given.duration
            ].tolist():
                if not arrangement.is_drum(part):
                    self._hear(NONE, pitch, onset, onset + duration)
                    np.maximum(
                        self.tune[onset : onset + duration], pitch, out=self.tune[onset : onset + duration]
                    )
        self.tune[self.tune == 0] = _SILENT
        copies = arrangement.copies
        self.seams = {bar - 1 for bar in copies} | {
            its for bar, its in copies.items() if copies.get(bar + 1) != its + 1
        }
        """The bars after which a repeated passage starts or stops."""
        self.open_bar(arrangement.new_bars.start)

    def open_bar(self, bar: int) -> None:
        cells, parts = self.plan.playing[bar], self.plan.parts.tolist()
        self.bar = bar
        self.bar_start, self.bar_end = self.arrangement.edges[bar : bar + 2].tolist()
        self.planned = {
            part: count for part, count in zip(parts, cells["notes"].tolist(), strict=True) if count
        }
        """By part, in writing order: its number of notes."""
        self.registers = dict(zip(parts, cells["register"].tolist(), strict=True))
        self.played, self.last_onset = dict.fromkeys(self.planned, 0), dict.fromkeys(self.planned, NONE)
        self.closing = dict.fromkeys(self.planned, 0)
        """By part: its notes in the last chord so far."""
        self.last_part = NONE
        self.bass = self._find_bass()

    def _find_bass(self) -> int:
        """The lowest part, unless the user's notes go lower, or it is a lone tune that has yet to end."""

        def register(part: int) -> float:
            limits = self.band.limits_of(part)
            return (
                (limits.lowest + limits.highest) / 2 if self.registers[part] == NONE else self.registers[part]
            )

        playing = [part for part in self.pitched if part in self.planned]
        if not playing:
            return NONE
        bass, given = min(playing, key=register), self.lowest[NONE][self.bar_start : self.bar_end]
        if (given != _SILENT).any():
            return bass if register(bass) < given[given != _SILENT].mean() else NONE
        is_tune = len(playing) == 1 and not self._plays_chords(bass) and register(bass) > 52
        return NONE if is_tune and self._last_chord() == _NEVER else bass

    def _plays_chords(self, part: int) -> bool:
        return self.band.limits_of(part).at_once >= CHORD_SIZE

    def _last_chord(self) -> int:
        """The step of the closing chord, if it is in this bar."""
        step = self.arrangement.last_chord
        return step if step is not None and step < self.bar_end else _NEVER

    def play(self, part: int, pitch: int, now: int, end: int) -> None:
        if part in self.played:
            self.played[part], self.last_onset[part], self.last_part = self.played[part] + 1, now, part
            self.closing[part] += now == self._last_chord()
        if part in self.lowest:
            self._hear(part, pitch, now, end)

    def _hear(self, part: int, pitch: int, now: int, end: int) -> None:
        self.heard[now:end] |= 1 << pitch % 12
        np.minimum(self.lowest[part][now:end], pitch, out=self.lowest[part][now:end])

    def _due(self, part: int) -> int:
        """When a part must next play in this bar: the bass at each change of chord, and all at the last chord."""
        after = max(
            self.last_onset[part] + 1, self.bar_start, 0 if self.grammar.by_part else self.grammar.now
        )
        is_chord = self._plays_chords(part) and part in self.lowest and self.planned[part] != SOME_NOTES
        is_owed = self.closing[part] < (min(self.planned[part], 3) if is_chord else 1)
        due = self._last_chord() if is_owed and self._last_chord() >= after - 1 else _NEVER
        if part == self.bass:
            due = min(due, self._next_change(after))
        return due if due < self.bar_end else _NEVER

    def _next_change(self, step: int) -> int:
        index = bisect_left(self.enforced_starts, step)
        return self.enforced_starts[index] if index < len(self.enforced_starts) else _NEVER

    def _notes_left(self, part: int) -> tuple[int, int]:
        """The fewest and the most. When the bar is about to outgrow the window, each part is owed just one."""
        planned, played = self.planned[part], self.played[part]
        n_waiting = list(self.played.values()).count(0)
        if self.grammar.state.bar_tokens + NOTE_TOKENS * (n_waiting + 2) >= self.grammar.max_bar_tokens:
            return (0, 0) if played else (1, 1)
        fewest, most = (
            (1, _NEVER) if planned == SOME_NOTES else (planned - planned // 8, planned + planned // 8)
        )
        return max(fewest - played, 0), max(most - played, 0)

    def narrow(self, mask: Mask) -> None:
        """Narrow the tokens that the grammar allows."""
        state = self.grammar.state
        if state.kind not in (Kind.VELOCITY, Kind.DURATION):
            self._narrow_players(mask)
        if state.part not in self.planned or not mask[self.tokens[Kind.DURATION].start :].any():
            return
        if state.kind != Kind.DURATION:
            self._narrow_durations(mask)
        if (pitches := mask[self.tokens[Kind.PITCH]]).any():
            self._narrow_pitches(pitches)
            self._contrast(pitches)

    def _narrow_players(self, mask: Mask) -> None:
        """Who plays next and when, and whether the bar may close."""
        grammar, tokens, state, per_sound = (
            self.grammar,
            self.tokens,
            self.grammar.state,
            self.encoding.parts_per_sound,
        )
        parts = [part for part in self.planned if self.band.can_play(part, self.bar_end - 1)]
        if grammar.by_part and self.last_part != NONE:
            parts = [part for part in parts if grammar.turns[part] >= grammar.turns[self.last_part]]
        left, due = (
            {part: self._notes_left(part) for part in parts},
            {part: self._due(part) for part in parts},
        )
        owed = [part for part in parts if left[part][0] or due[part] != _NEVER]
        may_play = [part for part in parts if left[part][1] or due[part] != _NEVER]

        if grammar.by_part:
            # No part's turn is passed over. The position, if one comes next, is that of the part in force.
            named = may_play[: may_play.index(owed[0]) + 1] if owed else may_play
            timed = [state.part] if state.part in named else []
        else:
            timed = may_play
            named = [part for part in parts if due[part] == grammar.now]
            named = [self.bass] if self.bass in named else named or [part for part in parts if left[part][1]]
        latest = min((due[part] for part in timed), default=NONE)
        earliest = 0 if any(left[part][1] for part in timed) else latest
        latest = min([latest, *(self.bar_end - self._steps_for(part, left[part][0]) for part in timed)])
        steps = self.bar_start + np.arange(self.encoding.max_bar_steps)

        wanted = np.zeros_like(mask)
        wanted[tokens[Kind.POSITION]] = (steps >= earliest) & (steps <= min(latest, self._last_chord()))
        for part in named:
            wanted[tokens[Kind.INSTRUMENT].start + part // per_sound] = True
            if per_sound > 1 and part // per_sound == state.part // per_sound:
                wanted[tokens[Kind.PART].start + part % per_sound] = True
        if state.part in named and (left[state.part][1] or due[state.part] == grammar.now):
            wanted[tokens[Kind.VELOCITY].start :] = True
        wanted[[END_OF_SONG, tokens[Kind.BAR].start]] = not owed
        _prefer(mask, wanted)

    def _steps_for(self, part: int, n_notes: int) -> int:
        """The least room that a part is to leave for some notes."""
        return -(-n_notes // min(self.band.limits_of(part).at_once, 2))

    def _latest_end(self, part: int) -> int:
        """A note leaves room for its part's next bar and the last chord, and is not tied across a section's seam."""
        arrangement, following = self.arrangement, self.bar + 1
        end = _NEVER
        if self.bar in self.seams:
            end = self.bar_end
        elif following < len(arrangement.bars) and arrangement.playing[part]["notes"][following]:
            end = int(arrangement.edges[following : following + 2].mean())
        last_chord = arrangement.last_chord
        return min(end, last_chord) if last_chord is not None and last_chord > self.grammar.now else end

    def _narrow_durations(self, mask: Mask) -> None:
        state, now, durations = self.grammar.state, self.grammar.now, self.encoding.durations
        if now == self._last_chord() and state.part in self.lowest:
            is_wanted = durations == durations[durations <= self.arrangement.end - now].max()
        else:
            longest = self._latest_end(state.part) - now
            if state.part in self.lowest:
                longest = min(longest, self._next_change(self._heard_at() + 1) - now)
            if self.band.n_sounding(state.part, now) + 1 >= self.band.limits_of(state.part).at_once:
                n_others = self._notes_left(state.part)[0] - 1
                if n_others > 0:
                    longest = min(longest, self.bar_end - now - self._steps_for(state.part, n_others))
            is_wanted = durations <= longest
        wanted = np.ones_like(mask)
        wanted[self.tokens[Kind.DURATION]] = is_wanted
        # With no duration token, a note takes the duration in force.
        wanted[self.tokens[Kind.PITCH].start :] = (
            state.duration != NO_TOKEN and is_wanted[state.duration - self.tokens[Kind.DURATION].start]
        )
        _prefer(mask, wanted)

    def _heard_at(self) -> int:
        """The step whose chord a note belongs to. One just before a change anticipates it, unless it is the bass's."""
        now = self.grammar.now
        change = self._next_change(now)
        is_early = change - now < self.encoding.steps_per_beat // 2 and self.grammar.state.part != self.bass
        return change if is_early and change != self.arrangement.last_chord else now

    def _narrow_pitches(self, pitches: Mask) -> None:
        part, now = self.grammar.state.part, self.grammar.now
        span, voices = slice(now, now + self.grammar.state.duration_steps), list(self.arrangement.voices)
        if part in voices:
            place = voices.index(part)
            is_descant = self.arrangement.voices[part] == "Soprano"
            self._keep_between(pitches, span, voices[place + 1 :], voices[:place])
            _prefer(pitches, (_SILENT if is_descant else self.tune[span].min()) >= _PITCHES)

        if now == self._last_chord() and self.registers[part] != NONE:
            # Every part must strike now, which the model may not have meant to, and it would leap anywhere.
            _prefer(
                pitches, np.abs(_PITCHES - self.registers[part]) <= (18 if self._plays_chords(part) else 9)
            )

        index = bisect_right(self.starts, self._heard_at()) - 1
        if index == NONE or self.plan.chords["is_enforced"][index] != 1:
            return
        start, _, bass, tones, _ = self.plan.chords[index].tolist()
        if part == self.bass and self.last_onset[part] < max(start, self.bar_start):
            _prefer(pitches, _in_classes(1 << bass))
            self._keep_between(pitches, span, [], [each for each in self.lowest if each != part])
            if self._plays_chords(part) and self.registers[part] != NONE:
                _prefer(
                    pitches, self.registers[part] > _PITCHES
                )  # The rest of its chord goes above this note.
            return
        if self.bass != NONE and (part != self.bass or self.last_onset[part] == now):
            self._keep_between(pitches, slice(now, now + 1), [self.bass], [])
        beat = self.encoding.steps_per_beat
        is_passing = (now - self.bar_start) % beat and span.stop - now < beat and self.last_onset[part] != now
        if is_passing and now != start:
            return
        _prefer(pitches, _in_classes(tones))
        _prefer(pitches, _in_classes(self._tones_owed(part, index)))

    def _tones_owed(self, part: int, index: int) -> int:
        """The last part to be written supplies a chord's third, and without a bass its root, if nobody has."""
        others = [each for each in self.pitched if each in self.planned and each != self.bass]
        if part != (others[-1] if others else self.bass) or not (others or self._plays_chords(part)):
            return 0
        start, root, _, tones, _ = self.plan.chords[index].tolist()
        stop = self.starts[index + 1] if index + 1 < len(self.starts) else self.bar_end
        start, stop = max(start, self.bar_start), min(stop, self.bar_end)
        owed = tones & (1 << (root + 3) % 12 | 1 << (root + 4) % 12)
        if self.bass == NONE:
            # A tune with no bass under it keeps its freedom until the chord is half over.
            owed = owed | 1 << root if 2 * self.grammar.now >= start + stop else 0
        return owed & ~int(np.bitwise_or.reduce(self.heard[start:stop]))

    def _contrast(self, pitches: Mask) -> None:
        """On its beats, a new section avoids the earlier ones' notes. A model would often play those again."""
        part, offset = self.grammar.state.part, self.grammar.now - self.bar_start
        if part != self.bass and offset % self.encoding.steps_per_beat == 0:
            for bar in self.arrangement.contrasts.get(self.bar, ()):
                _prefer(pitches, self.lowest[part][self.arrangement.edges[bar] + offset] != _PITCHES)

    def _keep_between(self, pitches: Mask, span: slice, below: list[int], above: list[int]) -> None:
        under = np.concatenate([[0], *(self.lowest[part][span] for part in below)])
        ceiling = min((self.lowest[part][span].min() for part in above), default=_SILENT)
        _prefer(pitches, (under[under != _SILENT].max() <= _PITCHES) & (ceiling >= _PITCHES))
