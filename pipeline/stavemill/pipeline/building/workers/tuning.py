"""Settings that speed up the processes which do nothing but build."""

import gc
import sys
from typing import Any

CHILD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Each score takes and frees megabytes. Keep glibc from handing them back and faulting them in again.
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


class _HidePandas:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def tune_own_process() -> None:
    """Savings for a process that does nothing but build, and so has no one else's code to upset."""
    # Where pandas is installed, pyarrow and Dask import it only to ask its version or a value's type.
    sys.meta_path.insert(0, _HidePandas())
    gc.set_threshold(50_000)
