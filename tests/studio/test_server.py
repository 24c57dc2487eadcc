import json
import math
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from typer.testing import CliRunner

from stavemill.commands.main import app as command
from stavemill.common import StavemillError
from stavemill.formats import read_bytes
from stavemill.generate import Generator
from stavemill.score import Score, Tempo
from stavemill.studio.bands import listening_conditions
from stavemill.studio.playback import timed_notes
from stavemill.studio.ratings import RatedRun, Ratings
from stavemill.studio.results import listening_results, table_3
from tests.train.tiny_runs import make_run

pytest.importorskip("flask")
from stavemill.studio import server


@pytest.fixture(scope="module")
def prepared(runs, tmp_path_factory):
    """A ratings file that has both runs' samples, and no ratings."""
    path = tmp_path_factory.mktemp("prepared") / "ratings.sqlite3"
    client = server.create_app(runs, path).test_client()
    assert [next_for(client, "a")["state"] for _ in range(3)] == ["preparing", "preparing", "listening"]
    return path


@pytest.fixture
def ratings(prepared, tmp_path):
    return shutil.copy(prepared, tmp_path / "ratings.sqlite3")


@pytest.fixture
def client(runs, ratings):
    return server.create_app(runs[::-1], ratings).test_client()


def next_for(client, listener):
    return client.post("/api/test/next", json={"listener": listener}).json


def rate(client, listener, piece, marks):
    return client.post("/api/test/ratings", json={"listener": listener, "piece": piece["id"], "marks": marks})


def take_test(client, listener, count=10):
    """Gives 4 to every sample with a condition and 2 to the others."""
    pieces = []
    for _ in range(count):
        pieces.append(piece := next_for(client, listener)["piece"])
        marks = dict.fromkeys(piece["criteria"], 4 if piece["condition"] else 2)
        assert rate(client, listener, piece, marks).status_code == 200
    return pieces


def test_the_downloads_are_the_piece_on_the_page(client):
    order = {"controls": {"genre": ["folk"], "instrument": ["violin"]}, "beats": 8, "seed": 3}
    piece = client.post("/api/pieces", json=order).json
    assert [part["name"] for part in piece["parts"]] == ["violin"]
    score = read_bytes(client.get(f"/api/pieces/{piece['id']}/muspy").data, "piece.json")
    assert score.pitch.tolist() == [note[2] for note in piece["notes"]]
    assert client.get(f"/api/pieces/{piece['id']}/record").json["controls"] == order["controls"]
    assert client.post("/api/pieces", json=order).json["notes"] == piece["notes"]


def test_seconds_follow_the_tempo():
    score = Score.from_notes(12, [0, 12, 24], 24, 60, tempos=(Tempo(12, 60), Tempo(36, 30)))
    assert [note[:2] for note in timed_notes(score)["notes"]] == [(0, 1.5), (0.5, 2), (1.5, 3)]


@pytest.mark.parametrize(
    "order",
    [
        {"beats": 129}, {"beats": 0}, {"beats": "8"}, {"beats": 8.5}, {"beats": True},
        {"n": 1000}, {"seed": -1},
        {"temperature": math.nan}, {"controls": ["genre"]}, {"controls": {"genre": "folk"}},
        {"controls": {"genre": [1]}}, {"controls": {"genre": ["polka"]}}, {"controls": {"mood": ["sad"]}},
        {"controls": {"instrument": ["violin"] * 17}}, [],
    ],
)  # fmt: skip
def test_unbounded_and_malformed_orders_are_refused(client, order):
    response = client.post("/api/pieces", json=order)
    assert response.status_code == 400
    assert response.json["error"]


def test_large_bodies_forms_and_unknown_names_are_refused(client):
    assert client.post("/api/pieces", json={"model": "x" * 20_000}).status_code == 413
    assert client.post("/api/pieces", data="{}", content_type="text/plain").status_code == 415
    assert client.post("/api/pieces", json={"model": "another"}).status_code == 404
    assert client.get("/api/pieces/unknown/midi").status_code == 404
    assert client.get("/api/test/unknown/wav").status_code == 404


def test_one_piece_is_made_at_a_time_and_old_ones_are_let_go(client, monkeypatch):
    started, may_finish, generate = threading.Event(), threading.Event(), Generator.generate

    def slowly(self, request):
        started.set()
        may_finish.wait(30)
        return generate(self, request)

    monkeypatch.setattr(Generator, "generate", slowly)
    monkeypatch.setattr(server, "MAX_KEPT_PIECES", 1)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(client.application.test_client().post, "/api/pieces", json={"beats": 1})
        started.wait(30)
        refused = client.post("/api/pieces", json={"beats": 1})
        may_finish.set()
    assert refused.status_code == 429
    pieces = [first.result().json, client.post("/api/pieces", json={"beats": 1}).json]
    assert [client.get(f"/api/pieces/{piece['id']}/midi").status_code for piece in pieces] == [404, 200]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "127.0.0.1:8765", "Origin": "http://127.0.0.1:8765"}, 200),
        ({"Host": "[::1]:8765"}, 200),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://localhost:81"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
    ],
)
def test_only_the_studios_own_page_is_answered(client, headers, status):
    assert client.get("/api/studio", headers=headers).status_code == status
    assert client.post("/api/pieces", json={"beats": 1}, headers=headers).status_code == status


def test_a_link_may_open_the_page_which_loads_nothing_from_elsewhere(client):
    with client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}) as page:
        assert page.status_code == 200
        assert "default-src 'self'" in page.headers["Content-Security-Policy"]


def test_the_test_is_blind_and_shuffled_with_five_samples_a_run(client):
    first, second = take_test(client, "a"), take_test(client, "b")
    assert next_for(client, "a")["state"] == "finished"
    assert sorted((bool(piece["condition"]), "adherence" in piece["criteria"]) for piece in first) == (
        [(False, False)] * 5 + [(True, True)] * 5
    )
    assert first != second
    assert sorted(map(json.dumps, first)) == sorted(map(json.dumps, second))
    for model in client.get("/api/studio").json["models"]:
        assert model["name"] not in json.dumps(first)
        assert model["id"] not in json.dumps(first)


def test_ratings_survive_a_restart_and_become_table_3(runs, client, ratings):
    before = take_test(client, "a", 4)
    upcoming = next_for(client, "a")
    assert client.get("/api/test/results?listener=a").json["rows"] == []
    restarted = server.create_app(runs, ratings).test_client()
    assert next_for(restarted, "a") == upcoming
    assert len({piece["id"] for piece in before + take_test(restarted, "a", 6)}) == 10

    plain, told = (row[5:] for row in restarted.get("/api/test/results?listener=a").json["rows"])
    assert plain == ["2.00 ± 0.00"] * 3 + ["-", "2.00 ± 0.00", "1", "5"]
    assert told == ["4.00 ± 0.00"] * 5 + ["1", "5"]
    printed = CliRunner().invoke(command, ["studio", "--json", "--ratings", str(ratings)]).stdout
    assert [each["scores"]["overall"]["mean"] for each in json.loads(printed)] == [2, 4]


@pytest.mark.parametrize("mark", [0, 6, 2.5, "3", True, None])
def test_a_mark_is_a_whole_number_from_1_to_5(client, ratings, mark):
    piece = next_for(client, "a")["piece"]
    assert (
        rate(client, "a", piece, dict.fromkeys(piece["criteria"], 3) | {"overall": mark}).status_code == 400
    )
    assert rate(client, "a", piece, {"overall": 3}).status_code == 400
    assert rate(client, mark and [mark], piece, dict.fromkeys(piece["criteria"], 3)).status_code == 400
    assert listening_results(ratings) == []


def test_rating_again_replaces_the_rating(client, ratings):
    piece = next_for(client, "a")["piece"]
    for mark in (1, 5):
        rate(client, "a", piece, dict.fromkeys(piece["criteria"], mark))
    (opinions,) = listening_results(ratings)
    assert (opinions.n_ratings, opinions.scores["overall"].mean) == (1, 5)


def test_a_retrained_run_does_not_inherit_ratings(runs, ratings, tmp_path):
    retrained = tmp_path / runs[0].name
    make_run(runs[0].parent / "dataset", retrained, controls="none", seed=1)
    assert next_for(server.create_app([retrained], ratings).test_client(), "a")["state"] == "preparing"


def test_listeners_who_disagree_widen_the_interval(tmp_path):
    store = Ratings(tmp_path / "ratings.sqlite3")
    store.add_run(RatedRun("id", "run", (), "compact", 1, 1), [({}, [], {})] * 5)
    for number, sample in enumerate(store.samples()):
        store.rate("harsh", sample, {"overall": 1, "harmony": number + 1})
        store.rate("kind", sample, {"overall": 5, "harmony": 5 - number})
    (row,) = table_3(listening_results(store.path)).rows
    assert row[9] == f"3.00 ± {1.96 * 2:.2f}"
    assert row[6] == f"3.00 ± {1.96 * math.sqrt(20 / 9 / 10):.2f}"


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 2", "Upgrade"), ("CREATE TABLE a (b)", "another program")],
)
def test_newer_and_foreign_databases_are_left_alone(tmp_path, statement, message):
    with closing(sqlite3.connect(tmp_path / "file")) as database:
        database.execute(statement)
    before = (tmp_path / "file").read_bytes()
    with pytest.raises(StavemillError, match=message):
        Ratings(tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == before


def test_runs_with_different_controls_are_asked_for_the_same_things():
    genres = {"genre": ["classical", "pop", "polka"]}
    instruments = {"instrument": ["piano", "violin", "viola", "cello", "voices"]}
    both = listening_conditions(genres | instruments, 5)
    assert [{"instrument": each["instrument"]} for each in both] == listening_conditions(instruments, 5)
    assert both[1] == {"genre": ("classical",), "instrument": ("violin", "viola", "cello")}
    assert {each["genre"][0] for each in listening_conditions(genres, 5)} == set(genres["genre"])
    assert listening_conditions({"instrument": ["koto"]}, 2) == [{"instrument": ("koto",)}] * 2


def test_samples_are_made_with_the_instrument_mask_off(prepared):
    with closing(sqlite3.connect(prepared)) as database:
        records = [json.loads(row[0]) for row in database.execute("SELECT record FROM samples")]
    assert {(record["mask_instruments"], record["beats"]) for record in records} == {(False, 64)}


def test_a_listener_is_not_told_the_instruments_that_play(client):
    assert {key for part in next_for(client, "a")["piece"]["parts"] for key in part} == {"program", "drums"}


def test_only_the_runs_named_are_heard(runs, ratings):
    assert next_for(server.create_app(runs[:1], ratings).test_client(), "a")["total"] == 5
