"""Running a build's tasks on Dask. The cluster starts with the first task, so an idle rerun has none."""

import logging
import pickle
import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from stavemill.common import StavemillError
from stavemill.pipeline.building.settings import BuildSettings
from stavemill.pipeline.building.versions import CodeVersions, code_versions
from stavemill.pipeline.building.workers.isolation import (
    run_isolated,
    start_children,
    stop_children,
)
from stavemill.pipeline.building.workers.watch import Task, Watch

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 10
_SPARE_TASKS = 128
"""Submitted beyond what the workers can run, so that an adaptive cluster sees a reason to grow."""
_EARLY_CHILDREN = 8
_LOCAL_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def _run_checked(versions: CodeVersions, build_id: str, call: bytes, timeout_seconds: float) -> Any:
    if versions != code_versions():
        raise StavemillError("A Dask worker has another version of stavemill. Install the same one on all.")
    return run_isolated(build_id, call, timeout_seconds)


class Cluster(ExitStack):
    def __init__(self, settings: BuildSettings) -> None:
        super().__init__()
        self._settings = settings
        self._build_id = secrets.token_hex(8)

    def run(self, task: Task, jobs: Iterable[Any]) -> Iterator[Any]:
        """Yield each job's result as it comes. Jobs are drawn only as the workers get near them."""
        if self._settings.workers == 0:
            yield from (task(job, Watch()) for job in jobs)
            return
        futures = (self._submit(task, job) for job in jobs)
        if (first := next(futures, None)) is None:
            return
        from distributed import KilledWorker, as_completed
        from distributed.client import FutureCancelledError

        n_threads = sum(self._client.nthreads().values())
        submitted = [first, *islice(futures, 2 * n_threads + _SPARE_TASKS)]
        running = as_completed(submitted, loop=self._client.loop)
        for future in running:
            running.update(list(islice(futures, 1)))
            try:
                yield future.result()
            except (KilledWorker, FutureCancelledError) as error:
                raise StavemillError(
                    f"The Dask cluster lost a task: {error} Run the build again: it goes on from here."
                ) from error

    def _submit(self, task: Task, job: Any) -> Any:
        # As a pickle the job is opaque to Dask, which would otherwise search all through it for futures.
        arguments = code_versions(), self._build_id, pickle.dumps((task, job)), self._settings.timeout_seconds
        return self._client.submit(_run_checked, *arguments, key=f"{task.__name__}-{secrets.token_hex(8)}")

    @cached_property
    def _client(self) -> "Client":
        return self._connect(self._settings.scheduler) if self._settings.scheduler else self._start()

    def _connect(self, address: str) -> "Client":
        from distributed import Client

        try:
            client = self.enter_context(Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise StavemillError(
                f"Cannot reach a Dask scheduler at {address}. Check the address, or leave out --scheduler."
            ) from error

        def stop_remote_children() -> None:
            if client.status == "running":
                with suppress(OSError):
                    client.run(stop_children, self._build_id, on_error="ignore")

        self.callback(stop_remote_children)
        return client

    def _start(self) -> "Client":
        import dask.config
        from dask.system import CPU_COUNT

        n_workers = self._settings.workers or CPU_COUNT
        # The first children load their code while this process loads and starts the cluster.
        start_children(self._build_id, min(n_workers, _EARLY_CHILDREN))
        self.callback(stop_children, self._build_id)
        from distributed import Client, LocalCluster

        self.enter_context(dask.config.set(_LOCAL_CONFIG))
        # Threads suffice: each only waits for its own child process, which does the work.
        cluster = LocalCluster(
            n_workers=1,
            threads_per_worker=n_workers,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
        client = self.enter_context(Client(self.enter_context(cluster), set_as_default=False))
        self.callback(stop_children, self._build_id)  # Again, so that no running task holds up the closing.
        return client
