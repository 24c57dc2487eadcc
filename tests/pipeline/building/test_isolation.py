"""A task's child process. It imports this module, which is therefore kept light."""

import os
import pickle
import re
import signal
import time

import psutil
import pytest

from stavemill.pipeline.building.workers import isolation


def process_id(job, watch):
    return os.getpid()


def hang_in_c_code(is_windows, watch):
    if is_windows:
        vars(signal).pop("setitimer", None)
    if not watch.failures:
        with watch.over(7):
            re.match("(a*)*b", "a" * 99)
    return watch.failures


@pytest.mark.parametrize("is_windows", [False, True])
def test_a_hang_in_c_code_is_caught_with_or_without_an_alarm_signal(is_windows):
    failures = isolation.run_isolated(f"hang {is_windows}", pickle.dumps((hang_in_c_code, is_windows)), 0.1)
    isolation.stop_children(f"hang {is_windows}")
    assert {item: failure.reason for item, failure in failures.items()} == {7: "timeout"}


def test_the_children_of_a_build_that_never_stops_them_expire(monkeypatch):
    monkeypatch.setattr(isolation, "_IDLE_SECONDS", 0.05)
    call = pickle.dumps((process_id, None))
    child = isolation.run_isolated("abandoned", call, 60)
    deadline = time.monotonic() + 60
    while psutil.pid_exists(child) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert isolation.run_isolated("abandoned", call, 60) != child
    isolation.stop_children("abandoned")
