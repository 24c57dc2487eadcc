"""The Fréchet distance between two sets of vectors, each taken as a Gaussian."""

import numpy as np
from numpy.typing import ArrayLike

from stavemill.common import StavemillError


def frechet_distance(first: ArrayLike, second: ArrayLike) -> float:
    """|m1 - m2|² + trace(C1 + C2 - 2 sqrt(C1 C2)).

    With C = R'R, the trace of the root is the sum of the singular values of R1 R2'. That needs no matrix root, which
    is unstable when there are fewer vectors than dimensions.

    Args:
        first, second: Matrices with a vector in each of two or more rows, such as those of `embed_files`.
    """
    sets = [np.asarray(each, np.float64) for each in (first, second)]
    if any(each.ndim != 2 or len(each) < 2 for each in sets) or sets[0].shape[1] != sets[1].shape[1]:
        raise StavemillError(
            "The Fréchet distance needs two matrices of the same width, each with two or more rows, "
            f"not the shapes {sets[0].shape} and {sets[1].shape}."
        )
    one, other = (np.linalg.qr((each - each.mean(0)) / np.sqrt(len(each) - 1)).R for each in sets)
    shift = sets[0].mean(0) - sets[1].mean(0)
    spread = (one**2).sum() + (other**2).sum() - 2 * np.linalg.norm(one @ other.T, "nuc")
    return float(shift @ shift + max(spread, 0))
