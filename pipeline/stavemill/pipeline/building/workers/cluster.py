"""Running a build's tasks on Dask: its local scheduler, which opens no port, or a cluster's."""

import pickle
import secrets
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from stavemill.common import StavemillError
from stavemill.pipeline.building.settings import BuildSettings
from stavemill.pipeline.building.versions import CodeVersions, code_versions
from stavemill.pipeline.building.workers.isolation import run_isolated, stop_children
from stavemill.pipeline.building.workers.watch import Task, Watch

if TYPE_CHECKING:
    from distributed import Client

Jobs = Sequence[Callable[[], Any]]
"""Each job is made only as a worker gets near it, since all of them together are as large as the catalog."""

_CONNECT_SECONDS = 10
_SPARE_TASKS = 128
"""Submitted beyond what the workers can run, so that an adaptive cluster sees a reason to grow."""


def _run_checked(versions: CodeVersions, build_id: str, call: bytes, timeout_seconds: float) -> Any:
    if versions != code_versions():
        raise StavemillError("A Dask worker has another version of stavemill. Install the same one on all.")
    return run_isolated(build_id, call, timeout_seconds)


class Cluster(ExitStack):
    def __init__(self, settings: BuildSettings) -> None:
        super().__init__()
        self._settings = settings
        self._build_id = secrets.token_hex(8)

    def run(self, task: Task, jobs: Jobs, take: Callable[[Any], None]) -> None:
        """Give `take` each job's result as it comes, one at a time. Nothing starts until there is a job."""
        if self._settings.workers == 0 or not jobs:
            for job in jobs:
                take(task(job(), Watch()))
        elif self._settings.scheduler:
            self._run_on_cluster(task, jobs, take)
        else:
            self._run_here(task, jobs, take)

    def _call(self, task: Task, job: Any) -> Callable[[], Any]:
        # As a pickle the job is opaque to Dask, which would otherwise search all through it for futures.
        call = pickle.dumps((task, job))
        return partial(_run_checked, code_versions(), self._build_id, call, self._settings.timeout_seconds)

    def _run_here(self, task: Task, jobs: Jobs, take: Callable[[Any], None]) -> None:
        import dask.threaded

        def run_one(job: Callable[[], Any]) -> None:
            result = self._call(task, job())()
            with taking:
                take(result)

        taking = threading.Lock()
        graph = {(task.__name__, number): (partial(run_one, job),) for number, job in enumerate(jobs)}
        dask.threaded.get(graph, list(graph), pool=self._threads)

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        """Threads suffice: each only waits for its own child process, which does the work."""
        from dask.system import CPU_COUNT

        n_workers = self._settings.workers or CPU_COUNT
        threads = self.enter_context(ThreadPoolExecutor(n_workers))
        # On the way out the children are killed first, which frees the threads.
        self.callback(stop_children, self._build_id)
        return threads

    def _run_on_cluster(self, task: Task, jobs: Jobs, take: Callable[[Any], None]) -> None:
        from distributed import KilledWorker, as_completed
        from distributed.client import FutureCancelledError

        client = self._client
        keys = (f"{task.__name__}-{secrets.token_hex(8)}" for _ in jobs)
        futures = (
            client.submit(self._call(task, job()), key=key) for job, key in zip(jobs, keys, strict=True)
        )
        n_threads = sum(client.nthreads().values())
        running = as_completed(list(islice(futures, 2 * n_threads + _SPARE_TASKS)), loop=client.loop)
        for future in running:
            running.update(list(islice(futures, 1)))
            try:
                result = future.result()
            except (KilledWorker, FutureCancelledError) as error:
                raise StavemillError(
                    f"The Dask cluster lost a task: {error} Run the build again: it goes on from here."
                ) from error
            except ImportError as error:
                raise _lacks_stavemill("A Dask worker", error) from error
            take(result)

    @cached_property
    def _client(self) -> "Client":
        from distributed import Client

        address = self._settings.scheduler
        try:
            client = self.enter_context(Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise StavemillError(
                f"Cannot reach a Dask scheduler at {address}. Check the address, or leave out --scheduler."
            ) from error
        # The scheduler unpickles each task on its way to a worker, so it needs the code too.
        for machine, run in (("The Dask scheduler", client.run_on_scheduler), ("A Dask worker", client.run)):
            try:
                run(_is_installed)
            except (ImportError, AttributeError) as error:
                raise _lacks_stavemill(machine, error) from error

        def stop_remote_children() -> None:
            if client.status == "running":
                with suppress(OSError):
                    client.run(stop_children, self._build_id, on_error="ignore")

        self.callback(stop_remote_children)
        return client


def _is_installed() -> bool:
    """A process can call this only if it has this module."""
    return True


def _lacks_stavemill(machine: str, error: Exception) -> StavemillError:
    return StavemillError(
        f"{machine} cannot load stavemill ({error}). Install the same version on the scheduler and on every worker."
    )
