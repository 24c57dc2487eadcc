"""What every task's plan needs: parts for the instruments asked for, then chords, densities, ranges and an ending."""

from collections.abc import Iterable, Sequence

import numpy as np

from stavemill.generate.constraints import Limits, in_range, limits_by_sound
from stavemill.generate.parsed_controls import ParsedControls
from stavemill.generate.planning.arrangement import Arrangement
from stavemill.generate.planning.drawing import Role, Sketchbook
from stavemill.generate.planning.harmony import add_cadence, enforced, lay_over_bars
from stavemill.generate.planning.options import VOICES
from stavemill.generate.planning.parts import (
    keep_in_range,
    new_part,
    parts_named,
    play_last_chord,
    play_role,
    set_density,
    sing,
)
from stavemill.generate.request import Request
from stavemill.inputs.plan import with_chords
from stavemill.inputs.sketches import Sketch
from stavemill.model.runs import Run
from stavemill.score.chords import ChordSymbol
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.state import NONE

_CHOIR = 52
_FAR_FROM_THE_END = 9


class Planner:
    """The steps that one request's plans share. Each changes an arrangement in place."""

    def __init__(self, run: Run, request: Request, asked: ParsedControls, sketchbook: Sketchbook) -> None:
        assert isinstance(run.encoding, BarredEncoding)
        self.encoding, self.layout, self.limits = run.encoding, run.layout, limits_by_sound(run.limits)
        self.request, self.asked, self.sketchbook = request, asked, sketchbook
        self.genres = asked.controls.get("genre", [])

    def limits_of(self, arrangement: Arrangement, part: int) -> Limits:
        return arrangement.limits.get(part) or self.limits[part // self.encoding.parts_per_sound]

    def seat(
        self,
        arrangement: Arrangement,
        instruments: Sequence[str],
        own_roles: Sequence[tuple[str, Role]],
        bars: Sequence[int],
        taken: Iterable[int],
        random: np.random.Generator,
    ) -> None:
        """Add a part for each instrument, which plays in all of some bars, as its like in `own_roles` does."""
        voices = [VOICES[name] for name in VOICES for each in self.asked.voices if each == name]
        roles = self.sketchbook.cast(own_roles, self.genres, instruments, random)
        for instrument, role in zip(instruments, roles, strict=True):
            is_voice = instrument == "voices" and bool(voices)
            part = new_part(arrangement, _CHOIR if is_voice else role.sound, taken)
            play_role(arrangement, part, role, bars)
            if is_voice:
                sing(arrangement, part, voices.pop(0))

    def others_in(self, sketch: Sketch, present: Sequence[str], most: int) -> list[str]:
        """The instruments of a sketch's busiest parts, beside those that are there already."""
        by_bars = sorted(self.sketchbook.roles[sketch], key=lambda each: -len(each[1].cells))
        return list(dict.fromkeys(name for name, _ in by_bars if name not in present))[:most]

    def count_bars(self, arrangement: Arrangement, first_number: int, last_bar: int | None) -> None:
        """`first_number` is that of the piece's first bar. With no `last_bar`, the end is not in sight."""
        bars = np.arange(len(arrangement.bars))
        arrangement.bars["from_start"] = np.maximum(bars + first_number, 0)
        arrangement.bars["to_end"] = (
            _FAR_FROM_THE_END if last_bar is None else np.maximum(last_bar + 1 - bars, 0)
        )

    def lay_typed_chords(self, arrangement: Arrangement, bars: range) -> None:
        if self.asked.progression and bars:
            edges = arrangement.edges
            symbols = lay_over_bars(self.asked.progression, edges, bars, self.encoding.steps_per_beat)
            arrangement.symbols += symbols
            self.enforce(arrangement, symbols, int(edges[bars.stop]))

    def enforce(self, arrangement: Arrangement, symbols: Sequence[ChordSymbol], stop: int) -> None:
        if symbols:
            arrangement.chords = with_chords(arrangement.chords, enforced(symbols), symbols[0].tick, stop)

    def finish(self, arrangement: Arrangement, closes: bool, keeps_chords: bool) -> Arrangement:
        """Apply the densities and ranges, and the ending if it `closes`.

        With `keeps_chords`, the user chose them, so only an ending that was asked for may change the last.
        """
        titles = {
            part: [*self.encoding.instruments_of(np.array([part])), *arrangement.titles.get(part, ())]
            for part, cells in arrangement.playing.items()
            if cells["notes"][arrangement.new_bars].any()
        }
        # A wish for all the parts has the empty name, so it sorts first, and one for a part overrides it.
        for name, density in sorted(self.asked.densities.items()):
            for part in parts_named(name, titles, "a density"):
                set_density(arrangement, part, density, self.sketchbook)
        for name, (lowest, highest) in sorted(self.asked.ranges.items()):
            for part in parts_named(name, titles, "a range"):
                if name or not arrangement.is_drum(part):
                    arrangement.limits[part] = in_range(self.limits_of(arrangement, part), lowest, highest)
        for part in titles:
            keep_in_range(arrangement, part, self.limits_of(arrangement, part))
        if closes and arrangement.bars["key"][arrangement.new_bars[-1]] != NONE:
            n_chords = 2 if not keeps_chords else 1 if self.request.ending else 0
            add_cadence(arrangement, n_chords)
            for part in titles:
                play_last_chord(arrangement, part, self.limits_of(arrangement, part))
        return arrangement
