"""Compiling plain loops with Numba. Importing it takes about half a second, so import such modules late."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def jit(function: Function, **options: Any) -> Function:
    """Compile a function on its first call. It runs without the interpreter's lock, so threads can share work.

    Numba caches the machine code beside the source or, where that folder is read-only, in the user's cache. It
    notices a change only to the function's own file, so a compiled function must not call one in another file.
    """
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True, **options))
    except RuntimeError:  # Neither folder can be written to, so each process compiles for itself.
        return cast(Function, numba.njit(function, nogil=True, **options))


def vectorised(function: Function) -> Function:
    """`jit` without the check for division by zero, which keeps a loop from using vector instructions."""
    return jit(function, error_model="numpy")


def inlined(function: Function) -> Function:
    """For a helper of a compiled loop in the same file. A real call would count references to each array."""
    return cast(Function, numba.njit(function, inline="always"))
