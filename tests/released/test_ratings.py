"""A listening test's file of each version still opens.

Nobody listened: a script gave 4 to each sample of weights1/fast and 2 to each of weights1/paper, all ten as
"fixture-finished" and three as "fixture-unfinished". Version 2 is that file upgraded, with a listener who
rated nothing.
"""

import shutil

import pytest

from stavemill.studio.listening.ratings import FORMAT_VERSION
from stavemill.studio.results import listening_results
from tests.released.make import HERE


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def ratings(request, tmp_path):
    return shutil.copy(HERE / f"ratings{request.param}/listening.sqlite3", tmp_path / "listening.sqlite3")


def summary(ratings):
    return [
        (
            each.run.name,
            each.n_listeners,
            each.n_ratings,
            each.n_unfinished,
            {score.mean for score in each.scores.values()},
        )
        for each in listening_results(ratings)
    ]


def test_every_stored_mark_counts_and_reading_changes_nothing(ratings):
    before = ratings.read_bytes()
    assert summary(ratings) == [("fast", 1, 5, 1, {4}), ("paper", 2, 8, 1, {2})]
    assert ratings.read_bytes() == before


def test_a_stored_listener_carries_on_with_the_same_samples(ratings):
    server = pytest.importorskip("stavemill.studio.server")
    client = server.create_app([HERE / "weights1/fast", HERE / "weights1/paper"], ratings).test_client()

    def ask(route, **body):
        return client.post(f"/listen/api/{route}", json={"listener": "fixture-unfinished", **body}).json

    assert ask("samples")["are_ready"]
    (found,) = ask("unfinished", listeners=["fixture-finished", "fixture-unfinished"])["unfinished"]
    assert (found["listener"], found["n_rated"], found["n_pieces"]) == ("fixture-unfinished", 3, 10)
    for route in ("round", "conditions"):
        current = ask(route)
        assert [bool(piece["marks"]) for piece in current["pieces"]] == [True] * 3 + [False] * 7
        for piece in current["pieces"][3:]:
            assert piece["seconds"] > 0
            ask("marks", piece=piece["id"], marks=dict.fromkeys(current["criteria"], 2))
    assert summary(ratings) == [("fast", 2, 10, 0, {3}), ("paper", 2, 10, 0, {2})]
