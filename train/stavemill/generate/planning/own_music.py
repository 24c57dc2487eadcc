"""The plan of notes that go with the user's own: after them, beside them, or in place of some."""

from collections.abc import Mapping, Sequence

import numpy as np

from stavemill.generate.constraints import CHORD_SIZE, Limits
from stavemill.generate.planning.arrangement import Arrangement, Barring
from stavemill.generate.planning.drawing import free_role, roles_in
from stavemill.generate.planning.harmonising import chords_for_tune
from stavemill.generate.planning.harmony import has_harmony, pitched_notes, symbols_in_steps
from stavemill.generate.planning.parts import play_role
from stavemill.generate.planning.planner import Planner
from stavemill.generate.players import Players
from stavemill.inputs.plan import NoteTable, commonest_key, read_plan, with_parts
from stavemill.inputs.sketches import SKETCH_BARS
from stavemill.score import Score
from stavemill.tokenize import Kind
from stavemill.tokenize.barred import Bars

_MOST_UNASKED_PARTS = 3
_LOWEST_CHORDS = 53
"""The lowest mean pitch at which chords are still clear."""


class OwnMusic:
    """The user's score on the model's grid, and the lanes that its notes have."""

    def __init__(
        self, planner: Planner, score: Score, table: Bars, barring: Barring, players: Players
    ) -> None:
        self.planner, self.encoding, self.score, self.barring, self.players = (
            planner,
            planner.encoding,
            score,
            barring,
            players,
        )
        self.notes = NoteTable.of(self.encoding, table)
        self.plan = read_plan(self.encoding, self.notes, planner.layout.turns)
        self.beats = np.diff(self.notes.edges) / self.encoding.steps_per_beat
        self.has_harmony = has_harmony(self.encoding, self.notes)
        self.instruments = self.encoding.instruments_of(self.plan.parts)
        first = int(self.notes.bar[0])
        has_pickup = barring.lengths[first] < self.encoding.meter_steps[barring.meters[first]]
        self.first_full_bar = first + int(has_pickup)

    def continued(self, random: np.random.Generator) -> Arrangement:
        """Its parts go on as they played in its last phrase."""
        planner, encoding, n_own = self.planner, self.encoding, len(self.barring.lengths)
        asked, heads = planner.asked, planner.asked.head_tokens(encoding)
        meter = int(
            heads[Kind.METER][0] - encoding.first[Kind.METER]
            if Kind.METER in heads
            else self.barring.meters[-1]
        )
        tempo = asked.tempo_near(encoding, encoding.first[Kind.TEMPO] + int(self.barring.tempos[-1]))
        lengths = asked.bar_lengths(
            planner.request.beats, int(encoding.meter_steps[meter]), encoding.steps_per_beat
        )
        barring = self.barring.then(Barring.even(lengths, meter, tempo))
        arrangement = self._arrangement(barring, range(n_own, n_own + len(lengths)), {})
        bars, closes = list(arrangement.new_bars), bool(planner.request.ending)
        planner.count_bars(arrangement, 1 - self.first_full_bar, bars[-1] if closes else None)

        phrase = np.unique(self.notes.bar)[-SKETCH_BARS:]
        recent = self.plan._replace(bars=self.plan.bars[phrase], playing=self.plan.playing[phrase])
        key = asked.key_near(commonest_key(recent)) if asked.key_number is None else asked.key_number
        arrangement.bars["key"][n_own:] = key
        arrangement.forget_chords(arrangement.start)
        planner.lay_typed_chords(arrangement, arrangement.new_bars)

        roles = roles_in(encoding, recent, self.beats[phrase])
        for slot, (part, (_, role)) in enumerate(zip(self.plan.parts.tolist(), roles, strict=True)):
            arrangement.cells(part)[:n_own] = self.plan.playing[:n_own, slot]
            if part in self.players.must_play:
                play_role(arrangement, part, role if len(role.cells) else free_role(role.sound), bars)
        self._add_new_parts(arrangement, bars, random)
        return planner.finish(arrangement, closes, keeps_chords=bool(asked.progression))

    def infilled(
        self,
        gap: range,
        given: Bars,
        missing: Bars,
        limits: Mapping[int, Limits],
        random: np.random.Generator,
    ) -> Arrangement:
        """New parts for the bars of a `gap`, or the `missing` notes again, as many, as high and as loud."""
        planner, request = self.planner, self.planner.request
        arrangement = self._arrangement(self.barring, gap, limits)
        arrangement.given, last_bar = NoteTable.of(self.encoding, given), int(self.notes.bar[-1])
        ends_here = request.task == "accompany" and gap[-1] >= last_bar
        closes = ends_here if request.ending is None else request.ending
        planner.count_bars(
            arrangement, 1 - self.first_full_bar, min(gap[-1], last_bar) if closes else last_bar
        )
        tune = pitched_notes(arrangement) if request.task == "accompany" and not self.has_harmony else None
        if tune is not None and len(tune.pitch):
            arrangement.chords = chords_for_tune(arrangement, tune, random)
        symbols = symbols_in_steps(self.encoding, self.score) if request.use_chords else []
        planner.enforce(arrangement, symbols, int(arrangement.edges[-1]))
        planner.lay_typed_chords(arrangement, range(max(gap.start, self.first_full_bar), gap.stop) or gap)

        if request.task == "rewrite":
            self._play_again(arrangement, missing)
        else:
            # A choir sings the pickup, and a band comes in after it.
            first = int(self.notes.bar[0]) if planner.asked.voices else self.first_full_bar
            self._add_new_parts(
                arrangement, list(range(max(gap.start, first), min(gap.stop, last_bar + 1)) or gap), random
            )
            self._sing_with_the_tune(arrangement)
        if tune is not None and len(tune.pitch):
            self._keep_under(arrangement, int(tune.pitch.mean()))
        return planner.finish(arrangement, closes, keeps_chords=bool(symbols or planner.asked.progression))

    def _arrangement(self, barring: Barring, new_bars: range, limits: Mapping[int, Limits]) -> Arrangement:
        arrangement = Arrangement(self.planner.layout, barring, new_bars)
        n_own = len(self.barring.lengths)
        arrangement.bars["key"][:n_own] = self.plan.bars["key"][:n_own]
        # The chord finder makes little of a tune alone.
        if self.has_harmony or new_bars.start == n_own:
            arrangement.chords = self.plan.chords
        arrangement.limits |= limits
        for part, track in self.players.track_of_part.items():
            arrangement.titles[part] = [self.score.tracks[track].name]
        return arrangement

    def _add_new_parts(
        self, arrangement: Arrangement, bars: Sequence[int], random: np.random.Generator
    ) -> None:
        planner, instruments = self.planner, list(self.players.new)
        meter = self.encoding.first[Kind.METER] + int(arrangement.barring.meters[bars[0]])
        band = [*self.instruments, *instruments]
        sketch = planner.sketchbook.draw(planner.genres, band, meter, None, None, random)
        if not planner.request.mask_instruments or (planner.request.fills and not instruments):
            others = planner.others_in(sketch, band, _MOST_UNASKED_PARTS)
            instruments += others if others or instruments else [planner.sketchbook.commonest_instrument]
        # Where an encoding merges parts, an accompaniment on the user's own program is still a track apart.
        taken = self.plan.parts.tolist() if self.encoding.parts_per_sound > 1 else ()
        planner.seat(arrangement, instruments, planner.sketchbook.roles[sketch], bars, taken, random)

    def _sing_with_the_tune(self, arrangement: Arrangement) -> None:
        """Each voice has about a note for each of the tune's."""
        onsets = np.unique(self.notes.onset)
        n_onsets = np.diff(onsets.searchsorted(arrangement.edges)).clip(1, np.ceil(1.25 * arrangement.beats))
        for part in arrangement.voices:
            counts = arrangement.playing[part]["notes"]
            counts[:] = np.where(counts, n_onsets, 0)

    def _keep_under(self, arrangement: Arrangement, tune_register: int) -> None:
        """Parts that play chords leave the tune on top."""
        for part, cells in arrangement.playing.items():
            if self.planner.limits_of(arrangement, part).at_once >= CHORD_SIZE and not arrangement.is_drum(
                part
            ):
                np.minimum(cells["register"], max(tune_register - 12, _LOWEST_CHORDS), out=cells["register"])

    def _play_again(self, arrangement: Arrangement, missing: Bars) -> None:
        before = with_parts(self.plan, NoteTable.of(self.encoding, missing), self.planner.layout.turns)
        for slot, part in enumerate(before.parts.tolist()):
            arrangement.cells(part)[arrangement.new_bars] = before.playing[arrangement.new_bars, slot]
        # A part that was resting comes in as it plays elsewhere.
        roles = dict(
            zip(self.plan.parts.tolist(), roles_in(self.encoding, self.plan, self.beats), strict=True)
        )
        for part in self.players.must_play:
            if not arrangement.cells(part)["notes"].any():
                role = roles[part][1] if part in roles else free_role(part // self.encoding.parts_per_sound)
                play_role(arrangement, part, role, list(arrangement.new_bars))
