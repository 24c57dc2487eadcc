"""Means with 95% intervals."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Z_95 = 1.96
"""The paper takes its means to be Gaussian."""


@dataclass(frozen=True)
class Estimate:
    mean: float | None
    margin: float | None
    """Half the width of the 95% interval. None with fewer than two values."""
    n: int
    n_undefined: int = 0


def estimate(values: Iterable[float]) -> Estimate:
    """The mean of the values that are not NaN, and a count of those that are."""
    every = np.fromiter(values, float)
    defined = every[~np.isnan(every)]
    n = len(defined)
    return Estimate(
        mean=float(defined.mean()) if n else None,
        margin=Z_95 * float(defined.std(ddof=1)) / math.sqrt(n) if n > 1 else None,
        n=n,
        n_undefined=len(every) - n,
    )


def balanced(groups: Sequence[Estimate]) -> Estimate:
    """The mean of the groups' means, so that a large group counts no more than a small one."""
    means = [group.mean for group in groups if group.mean is not None]
    margins = [group.margin for group in groups if group.margin is not None]
    return Estimate(
        mean=sum(means) / len(means) if means else None,
        # A group of one has no spread of its own, and is given the mean variance of the others.
        margin=math.hypot(*margins) / math.sqrt(len(margins) * len(means)) if margins else None,
        n=sum(group.n for group in groups),
        n_undefined=sum(group.n_undefined for group in groups),
    )


def ratio_margin(totals: NDArray[np.float64], counts: NDArray[np.number]) -> float | None:
    """Half the interval of `totals.sum() / counts.sum()`, if each pair is one independent draw."""
    margin = estimate(totals - counts * totals.sum() / counts.sum()).margin
    return None if margin is None else margin / float(counts.mean())


def format_estimate(value: Estimate | None, scale: float = 1, digits: int = 2) -> str:
    """Such as "2.70 ± 0.08", or "-" where there is no value."""
    if value is None or value.mean is None:
        return "-"
    numbers = [value.mean] if value.margin is None else [value.mean, value.margin]
    return " ± ".join(f"{scale * number:.{digits}f}" for number in numbers)
