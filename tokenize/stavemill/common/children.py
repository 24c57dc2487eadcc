"""A child process that runs functions for its parent.

multiprocessing would either fork, which is unsafe beside the threads of Polars and torch, or run the user's
script again in each child.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stavemill.common.errors import StavemillError

_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Each score takes and frees megabytes. Keep glibc from handing them back and faulting them in again.
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


class ChildDiedError(StavemillError):
    """It ended without an answer."""


class Child:
    def __init__(self, prepare: Callable[[], None] | None = None) -> None:
        """`prepare` runs at once, to load code ahead of the first call."""
        # -P keeps a user's random.py in the working directory from hiding Python's own.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT,
        )
        with suppress(OSError):
            self._send(prepare)

    def call(self, function: Callable[[], Any]) -> Any:
        """The result of a function that can be pickled, or its error."""
        assert self._process.stdout
        try:
            self._send(function)
            has_succeeded, result = pickle.load(self._process.stdout)
        except (OSError, ValueError, EOFError, pickle.UnpicklingError):
            raise ChildDiedError(f"A worker ended ({self.end()}). Check the free memory.") from None
        if not has_succeeded:
            raise result
        return result

    def _send(self, message: Any) -> None:
        assert self._process.stdin
        # Pickled twice, so that a message which the child cannot load does not leave it astray in the stream.
        pickle.dump(pickle.dumps(message), self._process.stdin)
        self._process.stdin.flush()

    def kill(self) -> None:
        """Any thread may do this. The one in `call` then gets a `ChildDiedError`."""
        self._process.kill()

    def end(self) -> str:
        """Stop the child, and say how it ended."""
        self.kill()
        with suppress(OSError), self._process:
            pass
        status = self._process.wait()
        return str(signal.strsignal(-status)) if status < 0 else f"exit status {status}"


def _serve() -> None:
    """The child's life: answer calls until the parent closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with suppress(EOFError, BrokenPipeError), answers:
        gc.disable()
        with suppress(ImportError):  # A call will meet it again, and can say so.
            if prepare := pickle.loads(pickle.load(sys.stdin.buffer)):
                prepare()
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()
        while True:
            message = pickle.load(sys.stdin.buffer)
            try:
                answer = True, pickle.loads(message)()
            except (StavemillError, OSError, MemoryError) as error:
                answer = False, error
            except Exception:
                answer = False, RuntimeError(f"A worker failed:\n{traceback.format_exc()}")
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
