"""Several small numbers packed into one int64, which NumPy sorts far faster than it sorts records."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


class BitFields:
    """Named fields and their widths in bits, highest first. Packed values sort by the fields in that order."""

    def __init__(self, **widths: int) -> None:
        self.n_bits = sum(widths.values())
        assert self.n_bits < 64, "The fields must leave the sign bit free."
        self._widths = widths
        self._shifts: dict[str, int] = {}
        shift = self.n_bits
        for name, width in widths.items():
            self._shifts[name] = shift = shift - width

    def pack(self, **values: Ints) -> Ints:
        """Fields that are not given are 0."""
        first, *others = (value << self._shifts[name] for name, value in values.items())
        for other in others:
            first |= other
        return first

    def get(self, packed: Ints, name: str) -> Ints:
        return packed >> self._shifts[name] & (1 << self._widths[name]) - 1

    def down_to(self, packed: Ints, name: str) -> Ints:
        """`packed` with the fields below `name` cleared."""
        return packed & -1 << self._shifts[name]
