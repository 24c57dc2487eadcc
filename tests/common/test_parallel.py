import os
import time
from itertools import count, islice
from pathlib import Path

import psutil
import pytest

from stavemill.common import StavemillError, parallel
from stavemill.common.parallel import map_on_cores


@pytest.fixture(autouse=True)
def children_that_start_at_once(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    monkeypatch.setattr(parallel, "_SECONDS_ALONE", 0)
    before = psutil.Process().children()
    yield
    assert set(psutil.Process().children()) <= set(before)


def square(number):
    time.sleep(0.002 * (number % 3))
    if number == -1:
        raise StavemillError("no squares of that")
    if number == -2:
        os._exit(3)
    return number * number, os.getpid()


def test_results_come_in_order_from_several_processes():
    squares, pids = zip(*map_on_cores(square, range(300), workers=2), strict=True)
    assert squares == tuple(number * number for number in range(300)) and len(set(pids)) == 3


def test_a_short_job_starts_no_child(monkeypatch):
    monkeypatch.setattr(parallel, "_SECONDS_ALONE", 60)
    assert {pid for _, pid in map_on_cores(square, range(5), workers=2)} == {os.getpid()}


def test_items_are_drawn_only_as_needed():
    assert len(list(islice(map_on_cores(square, count(), workers=2), 9))) == 9


@pytest.mark.parametrize(("item", "message"), [(-1, "no squares"), (-2, "exit status 3")])
def test_a_childs_error_or_death_reaches_the_caller(item, message):
    with pytest.raises(StavemillError, match=message):
        list(map_on_cores(square, [1, item, *range(200)], workers=2))
