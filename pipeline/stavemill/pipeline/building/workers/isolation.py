"""Running a task in a child process, so that a file which hangs or crashes is rejected alone.

Dask can only retry a whole task, and cannot stop one that hangs. So each Dask thread hands its tasks to a child
of its own, which notes each item in shared memory and sets an alarm before touching it. If the child dies, the
note names the item, and the task runs again in a new child with that item marked as failed.
"""

import threading
import time
from collections import Counter
from concurrent.futures import BrokenExecutor, Executor
from multiprocessing.shared_memory import SharedMemory
from typing import Any

from stavemill.common import StavemillError
from stavemill.common.parallel import cause_of_death, new_pool
from stavemill.pipeline.building.workers.watch import NO_ITEM, NOTE, Failure, run_watched

_DEATHS_TO_BLAME_AN_ITEM = 2
"""One death may come from outside: an operator, or memory that another process took."""
_DEATHS_TO_GIVE_UP = 3
_IDLE_SECONDS = 60.0
"""A build that is killed cannot tell a shared Dask worker to stop its children, so idle ones expire."""

_lock = threading.Lock()
_pools: dict[tuple[str, int], Any] = {}
"""By build and thread. Each has one process, since a death fails every task in a pool."""
_stopped_builds: set[str] = set()


def stop_children(build_id: str) -> None:
    with _lock:
        _stopped_builds.add(build_id)
        for key in [key for key in list(_pools) if key[0] == build_id]:
            _pools.pop(key).shutdown(kill_workers=True)


def _pool_of_this_thread(build_id: str, is_retry: bool) -> Executor:
    key = build_id, threading.get_ident()
    with _lock:
        if build_id in _stopped_builds:
            raise StavemillError("The build was stopped.")
        if is_retry or key not in _pools:
            _pools[key] = new_pool(1, _IDLE_SECONDS)
        return _pools[key]


def run_isolated(build_id: str, call: bytes, timeout_seconds: float) -> Any:
    """The result of `task(job, watch)`, where `call` is the pickle of `(task, job)`."""
    failures: dict[int, Failure] = {}
    deaths: Counter[int] = Counter()
    while True:
        pool = _pool_of_this_thread(build_id, is_retry=bool(deaths))
        note = SharedMemory(create=True, size=NOTE.size)
        assert note.buf
        NOTE.pack_into(note.buf, 0, NO_ITEM, 0)
        try:
            return pool.submit(run_watched, call, failures, timeout_seconds, note).result()
        except BrokenExecutor as error:
            cause = cause_of_death(error)
            item, deadline = NOTE.unpack_from(note.buf)
        finally:
            note.unlink()
        deaths[item] += 1
        if item == NO_ITEM and deaths[item] == _DEATHS_TO_GIVE_UP:
            raise StavemillError(
                f"Workers keep dying between scores: {cause}. Check the free memory, or use fewer "
                "--workers, and run the build again: it goes on from where it stopped."
            )
        if item != NO_ITEM and deaths[item] == _DEATHS_TO_BLAME_AN_ITEM:
            too_slow = f"it took over {timeout_seconds:g} s, twice. If the file is sound, raise --timeout."
            crashed = f"it ended its worker twice: {cause}. The file is damaged, or too big for the memory."
            is_overdue = time.time() >= deadline
            failures[item] = Failure("timeout", too_slow) if is_overdue else Failure("crashed", crashed)
