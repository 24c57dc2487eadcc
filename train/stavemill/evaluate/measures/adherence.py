"""Whether samples are what was asked for, as far as that can be read off the notes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from stavemill.evaluate.conditions import Condition
from stavemill.evaluate.estimates import Estimate, estimate
from stavemill.evaluate.results import Adherence
from stavemill.score import Score
from stavemill.tokenize.controls import CONTROLS

_AGREES = {name: control.agrees for name, control in CONTROLS.items() if control.agrees}
UNMEASURED_CONTROLS = CONTROLS.keys() - {"genre", "instrument", *_AGREES}


def check(condition: Condition, score: Score) -> Iterator[tuple[str, float]]:
    """Each measure that the condition allows, and its value for the score. A score with no notes meets none."""
    if asked := set(condition.get("instrument", ())):
        heard = set(score.instruments)
        yield "instrument_precision", len(asked & heard) / len(heard) if heard else 0.0
        yield "instrument_recall", len(asked & heard) / len(asked)
    for control, agrees in _AGREES.items():
        for value in condition.get(control, ()):
            yield control, float(len(score) > 0 and agrees(value, score))


def _check_all(pairs: Iterable[tuple[Condition, Score]]) -> dict[str, Estimate]:
    values = defaultdict(list)
    for condition, score in pairs:
        for measure, value in check(condition, score):
            values[measure].append(value)
    return {measure: estimate(found) for measure, found in values.items()}


def measure_adherence(
    conditions: Sequence[Condition],
    samples: Sequence[Score],
    unasked: Sequence[Score],
    given: Collection[str],
) -> dict[str, Adherence]:
    """Check each condition against its own sample and, as a baseline, against an unconditional one.

    `given` names the controls that the run was given. Instruments get a baseline even without it, so that an
    unconditional run can be compared with the others.
    """

    def only(controls: Collection[str]) -> list[Condition]:
        return [{name: values for name, values in each.items() if name in controls} for each in conditions]

    asked = _check_all(zip(only(given), samples, strict=False))
    baselines = (unasked[index % len(unasked)] for index in range(len(conditions)))
    by_chance = _check_all(zip(only({*given, "instrument"}), baselines, strict=True))
    return {measure: Adherence(asked.get(measure), value) for measure, value in by_chance.items()}
