"""A listening test's file of version 1 still opens.

Nobody listened: a script gave 4 to each sample of weights1/fast and 2 to each of weights1/paper, all ten as
"fixture-finished" and three as "fixture-unfinished".
"""

import shutil

import pytest

from stavemill.studio.results import listening_results
from tests.released.make import HERE


@pytest.fixture
def ratings(tmp_path):
    return shutil.copy(HERE / "ratings1/listening.sqlite3", tmp_path / "listening.sqlite3")


def test_every_stored_mark_counts(ratings):
    found = [
        (each.run.name, each.n_listeners, each.n_ratings, {score.mean for score in each.scores.values()})
        for each in listening_results(ratings)
    ]
    assert found == [("fast", 1, 5, {4}), ("paper", 2, 8, {2})]


def test_a_stored_listener_carries_on_with_the_same_samples(ratings):
    server = pytest.importorskip("stavemill.studio.server")
    client = server.create_app([HERE / "weights1/fast", HERE / "weights1/paper"], ratings).test_client()
    step = client.post("/api/test/next", json={"listener": "fixture-unfinished"}).json
    assert (step["state"], step["done"], step["total"]) == ("listening", 3, 10)
    assert step["piece"]["notes"]
