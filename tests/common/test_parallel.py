import multiprocessing
import os
import subprocess
import sys
import time
from itertools import count, islice

import psutil
import pytest

from stavemill.common import StavemillError, parallel
from stavemill.common.parallel import map_on_cores


@pytest.fixture(autouse=True)
def children_that_start_at_once(monkeypatch):
    monkeypatch.setattr(parallel, "_SERIAL_SECONDS", 0)
    before = multiprocessing.active_children()
    yield
    assert set(multiprocessing.active_children()) <= set(before)


def square(number):
    time.sleep(0.002 * (number % 3))
    if number == -1:
        raise StavemillError("no squares of that")
    if number == -2:
        os._exit(3)
    return number * number, os.getpid()


def test_results_come_in_order_from_several_processes(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)  # As in a Dask worker.
    squares, pids = zip(*map_on_cores(square, range(300), workers=2), strict=True)
    assert squares == tuple(number * number for number in range(300)) and len(set(pids)) == 3


def test_a_short_job_starts_no_child(monkeypatch):
    monkeypatch.setattr(parallel, "_SERIAL_SECONDS", 60)
    assert {pid for _, pid in map_on_cores(square, range(5), workers=2)} == {os.getpid()}


def test_items_are_drawn_only_as_needed():
    assert len(list(islice(map_on_cores(square, count(), workers=2), 9))) == 9


@pytest.mark.parametrize(("item", "message"), [(-1, "no squares"), (-2, "EXIT\\(3\\)")])
def test_a_childs_error_or_death_reaches_the_caller(item, message):
    with pytest.raises(StavemillError, match=message):
        list(map_on_cores(square, [1, item, *range(200)], workers=2))


def test_workers_run_none_of_the_users_code_and_end_with_a_killed_parent(tmp_path):
    (tmp_path / "random.py").write_text("open('imported', 'w')")
    script = tmp_path / "bin/unguarded.py"
    script.parent.mkdir()
    script.write_text(
        "import os, time\nfrom stavemill.common.parallel import new_pool\n"
        "open('runs', 'a').write('once')\npool = new_pool(1)\n"
        "print(pool.submit(os.getpid).result(), flush=True)\npool.submit(time.sleep, 999).result()"
    )
    with subprocess.Popen([sys.executable, script], cwd=tmp_path, stdout=subprocess.PIPE) as parent:
        try:
            worker = psutil.Process(int(parent.stdout.readline()))
        finally:
            parent.kill()

    def has_ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    deadline = time.monotonic() + 20
    while not has_ended():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert (tmp_path / "runs").read_text() == "once" and not (tmp_path / "imported").exists()
