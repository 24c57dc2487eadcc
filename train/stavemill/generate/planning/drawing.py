"""Drawing what a request leaves open from the run's sketches of its training songs."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from stavemill.inputs.plan import PART_BAR, SOME_NOTES, Plan, unknown
from stavemill.inputs.sketches import Sketch
from stavemill.model.runs import Run
from stavemill.score import INSTRUMENTS
from stavemill.score.instruments import SOUND_OF_INSTRUMENT
from stavemill.tokenize import Encoding, Kind
from stavemill.tokenize.state import NONE, Records

Choice = TypeVar("Choice")

_FEWEST_ROOTS, _COMMON_SHARE, _NOISES = 3, 0.03, ("sound-effects", "synth-effects")
_FEWEST_CHOICES = 4
_USUAL_NOTES_A_BEAT = 1.5
"""For an instrument that no sketch has."""


class Role(NamedTuple):
    """How one part plays, over the bars in which it does."""

    sound: int
    cells: Records
    beats: np.ndarray
    """The length of each of those bars."""


def roles_in(encoding: Encoding, plan: Plan, beats: np.ndarray) -> list[tuple[str, Role]]:
    """Each of a plan's parts, with its instrument. `beats` holds the length of each of the plan's bars."""
    plays = plan.playing["notes"] > 0
    return [
        (
            encoding.instruments_of(part[None])[0],
            Role(
                int(part) // encoding.parts_per_sound,
                plan.playing[plays[:, slot], slot],
                beats[plays[:, slot]],
            ),
        )
        for slot, part in enumerate(plan.parts)
    ]


def free_role(sound: int) -> Role:
    """A part that plays, in whatever way the model likes."""
    cells = unknown(PART_BAR, 1)
    cells["notes"] = SOME_NOTES
    return Role(sound, cells, np.ones(1))


def the_best(choices: Sequence[Choice], merit: Callable[[Choice], tuple], fewest: int = 1) -> list[Choice]:
    """Those with the most merit, and the next best until there are `fewest`."""
    merits = [merit(each) for each in choices]
    least = sorted(merits)[-min(fewest, len(merits))]
    return [each for each, its_merit in zip(choices, merits, strict=True) if its_merit >= least]


def pick(choices: Sequence[Choice], random: np.random.Generator) -> Choice:
    return choices[int(random.integers(len(choices)))]


class Sketchbook:
    """A run's sketches, with each part's instrument and role."""

    def __init__(self, run: Run) -> None:
        self.encoding, self.sketches = run.encoding, run.sketches or [_plain_sketch(run)]
        self.roles: dict[Sketch, list[tuple[str, Role]]] = {}
        for sketch in self.sketches:
            plan, bar_beats = sketch.plan, run.encoding.numbers[sketch.meter] / run.encoding.steps_per_beat
            roles = roles_in(run.encoding, plan, np.full(len(plan.playing), bar_beats))
            self.roles[sketch] = [
                (name, role if len(role.cells) else free_role(role.sound)) for name, role in roles
            ]

    def draw(
        self,
        genres: Sequence[str],
        instruments: Sequence[str],
        meter: int | None,
        key: int | None,
        beats: int | None,
        random: np.random.Generator,
    ) -> Sketch:
        """One of the genre, mode and meter, as far as any has them, from among those that suit the band best."""
        wanted, encoding = Counter(instruments), self.encoding

        def fits(sketch: Sketch) -> tuple[bool, ...]:
            fills_beats = (beats or 0) * encoding.steps_per_beat % encoding.numbers[sketch.meter] == 0
            return (
                not set(genres).isdisjoint(sketch.genres),
                key is None or sketch.key // 12 == key // 12,
                meter == sketch.meter if meter else fills_beats,
            )

        def suits(sketch: Sketch) -> tuple[bool, ...]:
            band = Counter(name for name, _ in self.roles[sketch])
            return (
                sketch.is_typical or bool(genres or wanted),  # A fine-tune's own songs go before its base's.
                sketch in self._ordinary,
                2 * (wanted & band).total() >= wanted.total(),
                # A part of a big band would be thin in a small one.
                band.total() <= 2 * wanted.total() + 1 if wanted else bool(genres) or band.total() > 1,
                sketch.is_typical or bool(genres),
            )

        return pick(the_best(the_best(self.sketches, fits), suits, _FEWEST_CHOICES), random)

    def cast(
        self,
        own_roles: Sequence[tuple[str, Role]],
        genres: Sequence[str],
        instruments: Sequence[str],
        random: np.random.Generator,
    ) -> list[Role]:
        """A role for each instrument: the busiest of `own_roles` with that name, or else one from any sketch."""
        free = sorted(own_roles, key=lambda each: (-len(each[1].cells), -each[1].cells["notes"].sum()))
        roles = []
        for instrument in instruments:
            if (
                own := next((index for index, (name, _) in enumerate(free) if name == instrument), None)
            ) is not None:
                roles.append(free.pop(own)[1])
            elif others := self._by_instrument.get(instrument):
                alike = the_best(
                    others, lambda each: (len(each[1].cells) >= 4, not set(genres).isdisjoint(each[0].genres))
                )
                roles.append(pick(alike, random)[1])
            else:
                roles.append(free_role(int(SOUND_OF_INSTRUMENT[INSTRUMENTS.index(instrument)])))
        return roles

    @cached_property
    def _ordinary(self) -> set[Sketch]:
        """Those whose chords move, and whose instruments are all in common use."""
        typical = [roles for sketch, roles in self.roles.items() if sketch.is_typical]
        uses = Counter(name for roles in typical for name in {name for name, _ in roles})
        return {
            sketch
            for sketch, roles in self.roles.items()
            if len(set(sketch.plan.chords["root"].tolist()) - {NONE}) >= _FEWEST_ROOTS
            and all(uses[name] >= _COMMON_SHARE * len(typical) and name not in _NOISES for name, _ in roles)
        }

    @property
    def commonest_instrument(self) -> str:
        """Among the run's own songs, whatever its base had."""
        found = self._by_instrument
        return max(
            found, key=lambda name: (sum(each.is_typical for each, _ in found[name]), len(found[name]))
        )

    def usual_density(self, instrument: str) -> float:
        """The median of an instrument's notes a beat, over the bars in which it plays."""
        roles = [role for _, role in self._by_instrument.get(instrument, ())]
        rates = np.concatenate([[], *(role.cells["notes"] / role.beats for role in roles)])
        return float(np.median(rates[rates > 0])) if (rates > 0).any() else _USUAL_NOTES_A_BEAT

    @cached_property
    def _by_instrument(self) -> dict[str, list[tuple[Sketch, Role]]]:
        found: dict[str, list[tuple[Sketch, Role]]] = {}
        for sketch, roles in self.roles.items():
            for name, role in roles:
                found.setdefault(name, []).append((sketch, role))
        return found


def _plain_sketch(run: Run) -> Sketch:
    """For a run whose songs were all too short to sketch."""
    encoding = run.encoding
    sound = SOUND_OF_INSTRUMENT[INSTRUMENTS.index(next(iter(run.limits), "piano"))]
    tempo = encoding.first[Kind.TEMPO] + int(encoding.tempos.searchsorted(120))
    return Sketch(
        (),
        encoding.vocabulary.index("meter_4/4"),
        tempo,
        0,
        Plan.blank(1, [sound * encoding.parts_per_sound]),
    )
