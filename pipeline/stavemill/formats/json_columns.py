"""Columns of whole numbers as JSON objects, without making an object for each row.

Numbers are padded with spaces, so that every object is as long as the next and NumPy can fill in a field of them
all at once. Such text is a twentieth longer, but takes a third of the time to print and to compress.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

_DIGITS_AT_ONCE = 4
_GROUP = 10**_DIGITS_AT_ONCE


def print_objects(columns: dict[str, NDArray[np.int64]]) -> bytearray:
    """An object for each row, with a comma after each."""
    blank, places = b"{", []
    for name, values in columns.items():
        if values.min(initial=0) < 0:
            raise ValueError(f"a {name} is negative")
        n_digits = len(str(values.max(initial=0)))
        blank += b'"%s":%s,' % (name.encode(), b" " * n_digits)
        places.append((values, len(blank) - 1, n_digits))
    blank = blank[:-1] + b"},"
    n_rows = len(places[0][0])
    text = bytearray(blank) * n_rows
    for values, end, n_digits in places if n_rows else ():
        for n_done in range(0, n_digits, _DIGITS_AT_ONCE):
            numerals = _numerals(min(n_digits - n_done, _DIGITS_AT_ONCE))
            index = np.where(values > 0, values, -1) if n_done else values
            if n_digits - n_done > _DIGITS_AT_ONCE:
                values = values // _GROUP
                index = index - _GROUP * np.maximum(values - 1, 0)
            start = end - n_done - numerals.itemsize
            np.ndarray(n_rows, numerals.dtype, text, start, (len(blank),))[:] = numerals.take(index)
    return text


@cache
def _numerals(n_digits: int) -> NDArray[np.bytes_]:
    """Each number of that many digits with leading spaces, then each with leading zeros, and last only spaces."""
    numbers = range(10**n_digits)
    padded = [form % (n_digits, number) for form in (b"%*d", b"%0*d") for number in numbers]
    return np.array([*padded, b" " * n_digits])
