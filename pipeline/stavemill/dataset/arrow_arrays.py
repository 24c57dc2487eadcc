"""Arrow arrays to and from buffers.

`pyarrow.array` and `to_numpy` import pandas wherever it is installed, and make no use of it. That costs each of a
build's processes a fifth of a second and 40 MB.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def number_array(values: NDArray[Any]) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def numbers_of(array: pa.Array) -> NDArray[Any]:
    """A read-only view of an array of numbers that has no nulls."""
    return np.from_dlpack(array)


def array_of(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Of text, bytes, booleans, 64-bit numbers or lists of these. None is null, and text may be given as UTF-8."""
    children = []
    if pa.types.is_list(kind):
        buffers = [_offsets([value or () for value in values])]
        children = [array_of([item for value in values for item in value or ()], kind.value_type)]
    elif kind in (pa.string(), pa.binary()):
        texts = [value.encode() if isinstance(value, str) else value or b"" for value in values]
        buffers = [_offsets(texts), pa.py_buffer(b"".join(texts))]
    elif kind == pa.bool_():
        buffers = [_bits([bool(value) for value in values])]
    else:
        dtype = {pa.int64(): np.int64, pa.float64(): np.float64}[kind]
        buffers = [pa.py_buffer(np.array([0 if value is None else value for value in values], dtype))]
    validity = _bits([value is not None for value in values])
    return pa.Array.from_buffers(kind, len(values), [validity, *buffers], children=children)


def table_of(rows: Sequence[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    columns = [array_of([row.get(field.name) for row in rows], field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def _offsets(values: Sequence[Sequence[Any]]) -> pa.Buffer:
    return pa.py_buffer(np.cumsum([0, *map(len, values)], dtype=np.int32))


def _bits(flags: list[bool]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.array(flags, bool), bitorder="little"))
