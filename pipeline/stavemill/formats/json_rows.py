"""Print a table of whole numbers as JSON objects, without making a Python object of each row."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from stavemill.common.jit import jit

Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]

_MINUS, _ZERO, _CLOSING_BRACE, _COMMA = b"-0},"


def json_rows(fields: Sequence[str], columns: Sequence[Ints], counts: Sequence[int]) -> list[memoryview]:
    """For each run of `counts` rows, its objects with commas between them."""
    labels = [f'{"," if index else "{"}"{field}":'.encode() for index, field in enumerate(fields)]
    joined = np.frombuffer(b"".join(labels), np.uint8)
    label_edges = np.array([0, *accumulate(map(len, labels))])
    table = np.array(columns, np.int64)
    widest = max(len(str(table.min(initial=0))), len(str(table.max(initial=0))))
    text = np.empty(sum(counts) * (len(joined) + len(fields) * widest + 2), np.uint8)
    edges = [0]
    for first, stop in pairwise([0, *accumulate(counts)]):
        edges.append(_print_rows(table, first, stop, joined, label_edges, text, edges[-1]))
    return [text.data[start:stop] for start, stop in pairwise(edges)]


@jit
def _print_rows(
    table: Ints, first: int, stop: int, labels: Bytes, label_edges: Ints, text: Bytes, at: int
) -> int:
    # Unsigned numbers spare Numba a check for a negative index, and divide faster.
    ten = np.uint64(10)
    for row in range(first, stop):
        if row > first:
            text[at] = _COMMA
            at += 1
        for column in range(len(table)):
            for place in range(label_edges[column], label_edges[column + 1]):
                text[np.uint64(at)] = labels[np.uint64(place)]
                at += 1
            if table[column, row] < 0:
                text[at] = _MINUS
                at += 1
            value = np.uint64(abs(table[column, row]))
            n_digits, higher = 1, value // ten
            while higher:
                n_digits, higher = n_digits + 1, higher // ten
            at += n_digits
            for digit in range(1, n_digits + 1):
                text[np.uint64(at - digit)] = _ZERO + np.uint8(value % ten)
                value //= ten
        text[at] = _CLOSING_BRACE
        at += 1
    return at
