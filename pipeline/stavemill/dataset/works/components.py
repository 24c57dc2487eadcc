"""Connected components of a graph that is given as pairs of rows."""

import numpy as np

from stavemill.dataset.works.phrases import Ints


def connected_labels(n_rows: int, first: Ints, second: Ints) -> Ints:
    """For each row, the lowest row that the pairs connect it with."""
    labels = np.arange(n_rows)
    join_labels(labels, first, second)
    return labels


def join_labels(labels: Ints, first: Ints, second: Ints) -> None:
    """Merge the groups of each pair in place. Every label is, and stays, the lowest row of its group."""
    while (apart := labels[first] != labels[second]).any():
        first, second = first[apart], second[apart]
        ends = labels[first], labels[second]
        np.minimum.at(labels, np.maximum(*ends), np.minimum(*ends))
        while not np.array_equal(shortened := labels[labels], labels):
            labels[:] = shortened
