"""Packages that import their names on first use, since torch and Dask take seconds and `--help` must not.

lazy_loader does this job, but a training host does not have it.
"""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any


def lazy_exports(package: str) -> tuple[list[str], Callable[[str], Any]]:
    """A package's `__all__` and `__getattr__`, which give the names that it imports as `name as name`.

    The package writes those imports under `if TYPE_CHECKING:`, so one list serves Python and type checkers.
    """
    source = Path(str(sys.modules[package].__file__)).read_bytes()
    module_of = {
        alias.name: str(node.module)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname == alias.name
    }

    def load(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(module_of[name]), name)

    return list(module_of), load
