"""The program of a child process: run tasks until the parent closes the pipe."""

import gc
import mmap
import os
import pickle
import signal
import sys
import traceback
from contextlib import suppress

# Loaded before the first task comes, while the parent starts its cluster.
import stavemill.formats.reading
import stavemill.pipeline.building.shards.task  # noqa: F401
from stavemill.common import StavemillError
from stavemill.pipeline.building.workers.watch import NOTE, Watch


def serve(note_path: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
    gc.freeze()
    gc.set_threshold(50_000)
    with open(note_path, "r+b") as file:
        note = mmap.mmap(file.fileno(), NOTE.size)
    with suppress(OSError):  # Both sides have it open now, and a killed build leaves nothing behind.
        os.unlink(note_path)
    parent_pid = os.getppid()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with suppress(EOFError, BrokenPipeError), answers:
        while True:
            call, failures, timeout_seconds = pickle.load(sys.stdin.buffer)
            try:
                task, job = pickle.loads(call)
                answer = True, task(job, Watch(failures, timeout_seconds, note, parent_pid))
            except (StavemillError, OSError) as error:
                answer = False, error
            except Exception:
                answer = False, RuntimeError(f"A worker failed:\n{traceback.format_exc()}")
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
