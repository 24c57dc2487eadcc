"""What a fine-tuned run keeps from its base besides the weights, so that it can still be asked for the same things."""

from collections.abc import Collection, Mapping, Sequence

from stavemill.tokenize.controls import as_number, is_own_column
from stavemill.tokenize.vocabulary import Controls, Vocabulary

Limits = Mapping[str, dict[str, int]]


def merged_choices(choices: Controls, own_columns: Collection[str], base: Vocabulary) -> Controls:
    """Each control's values in the new songs, together with those that the base knows."""
    merged = dict(choices)
    for name, values in choices.items():
        is_own = is_own_column(name, own_columns)
        if name in base.choices and is_own == (name in base.own):
            known = base.choices[name]
            new = [value for value in values if not (is_own and _overlaps(value, known))]
            merged[name] = sorted({*known, *new})
    return merged


def _overlaps(value: str, others: Sequence[str]) -> bool:
    """For a column of numbers, whether a class such as `60 to 90` shares a number with another."""

    def ends(name: str) -> list[float]:
        return [number for end in name.split(" to ") if (number := as_number(end)) is not None]

    own = ends(value)
    return any(own and other and own[0] <= other[-1] and other[0] <= own[-1] for other in map(ends, others))


def merged_limits(limits: Limits, base: Limits) -> dict[str, dict[str, int]]:
    """Each instrument's limits, widened to take in what it played for the base."""
    merged = {**base, **limits}
    for name in limits.keys() & base.keys():
        both = limits[name], base[name]
        merged[name] = {
            kind: (min if kind == "lowest" else max)(each[kind] for each in both) for kind in limits[name]
        }
    return merged
