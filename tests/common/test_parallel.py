import os
import subprocess
import sys
import time

import joblib
import psutil
import pytest

from stavemill.common import StavemillError, parallel
from stavemill.common.parallel import in_processes

needs_two_cores = pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(parallel, "_TRIAL_SECONDS", 0)
    monkeypatch.setattr(parallel, "_WORTH_WORKERS_SECONDS", 0)


def test_little_work_stays_in_this_process():
    assert set(in_processes(lambda _: os.getpid(), range(100))) == {os.getpid()}


@needs_two_cores
def test_more_work_moves_to_workers_and_keeps_its_order(eager):
    numbers, processes = zip(*in_processes(lambda number: (number, os.getpid()), range(50)), strict=True)
    assert numbers == tuple(range(50)) and os.getpid() not in processes[1:]


@needs_two_cores
def test_a_worker_that_dies_is_one_clear_error(eager):
    with pytest.raises(StavemillError, match="lack of memory"):
        list(in_processes(lambda number: number and os._exit(1), range(4)))


@needs_two_cores
def test_a_script_needs_no_guard_and_its_workers_end_with_it(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, time\n"
        "from stavemill.common.parallel import in_processes\n"
        "for worker in in_processes(lambda _: time.sleep(0.25) or os.getpid(), range(99)):\n"
        "    print(worker, flush=True)\n"
    )
    command = [sys.executable, tmp_path / "script.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as script:
        worker = psutil.Process(next(pid for pid in map(int, script.stdout) if pid != script.pid))
        script.kill()
    deadline = time.monotonic() + 20
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if worker.status() == psutil.STATUS_ZOMBIE:
                raise psutil.ZombieProcess(worker.pid)
            time.sleep(0.05)
