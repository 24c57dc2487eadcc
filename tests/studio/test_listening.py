import json
import math
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from stavemill.commands.main import app as command
from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.generate import Generator
from stavemill.studio.listening.ratings import REAL_MUSIC, RatedRun, Ratings
from stavemill.studio.listening.samples import listening_conditions
from stavemill.studio.results import listening_results, table_3
from tests.released.make import HERE as RELEASED
from tests.train.tiny_runs import make_run

pytest.importorskip("flask")
from stavemill.studio.server import create_app


class Volunteer:
    def __init__(self, client, listener=None):
        self.client = client
        self.id = listener or client.post("/listen/api/listeners").json["listener"]

    def ask(self, route, **body):
        return self.client.post(f"/listen/api/{route}", json={"listener": self.id, **body})

    def rate(self, mark, count=None):
        """The pieces of this round that have no marks yet, or the first `count` of them."""
        current = self.ask("round").json
        for piece in [piece for piece in current["pieces"] if not piece["marks"]][:count]:
            assert (
                self.ask(
                    "marks", piece=piece["id"], marks=dict.fromkeys(current["criteria"], mark)
                ).status_code
                == 200
            )

    def finish(self, quality, adherence):
        self.rate(quality)
        self.ask("conditions")
        self.rate(adherence)


@pytest.fixture
def client(runs, ratings):
    return create_app(runs, ratings).test_client()


def records(path):
    with closing(sqlite3.connect(path)) as database:
        return [
            (run, json.loads(record)) for run, record in database.execute("SELECT run, record FROM samples")
        ]


def test_the_first_round_is_shuffled_and_says_nothing_of_where_a_piece_is_from(client):
    first, second = (Volunteer(client).ask("round").json["pieces"] for _ in range(2))
    assert first != second and sorted(map(json.dumps, first)) == sorted(map(json.dumps, second))
    assert len(first) == 15 and {key for piece in first for key in piece} == {"id", "seconds", "marks"}


def test_conditions_come_only_after_every_quality_mark_which_is_then_final(client):
    volunteer = Volunteer(client)
    volunteer.rate(3, 14)
    assert volunteer.ask("conditions").status_code == 400
    volunteer.rate(3)
    marks = volunteer.ask("round").json["pieces"][0]["marks"]
    piece = volunteer.ask("conditions").json["pieces"][0]
    assert piece["condition"]["Mood"] in (["calm"], ["wild"])
    assert (
        volunteer.ask("marks", piece=piece["id"], marks=marks | {"overall": 1}, replaces=marks).status_code
        == 409
    )


def test_samples_are_made_with_the_aids_off_and_real_music_is_held_out(runs, prepared):
    made = [record for run, record in records(prepared) if run != REAL_MUSIC]
    assert {(record["aids"], record["beats"]) for record in made} == {(False, 64)}
    real = {record["song"] for run, record in records(prepared) if run == REAL_MUSIC}
    assert len(real) == 5 and real <= set(
        open_dataset(runs[0].parent / "dataset").songs("test")["id"].to_pylist()
    )


def test_without_its_dataset_the_test_says_so_and_goes_on(tmp_path):
    moved = RELEASED / "weights1/paper"
    client = create_app(moved, tmp_path / "ratings.sqlite3").test_client()
    assert "no real music" in client.get("/api/listening").json["reference"]
    while not client.post("/listen/api/samples").json["are_ready"]:
        pass
    assert len(Volunteer(client).ask("round").json["pieces"]) == 5
    with pytest.raises(StavemillError, match="nowhere"):
        create_app(moved, tmp_path / "ratings.sqlite3", data=tmp_path / "nowhere")


def test_a_failure_names_the_run_in_the_terminal_only(runs, tmp_path, monkeypatch, capsys):
    def fail(self, *arguments):
        raise StavemillError(f"{self.run.name} failed.")

    monkeypatch.setattr(Generator, "generate_each", fail)
    client = create_app(runs[:1], tmp_path / "ratings.sqlite3").test_client()
    while (response := client.post("/listen/api/samples")).status_code == 200:
        assert not response.json["are_ready"]
    assert "plain" not in response.text and "plain failed" in capsys.readouterr().err


def test_a_listener_keeps_their_pieces_through_a_restart_with_other_runs(runs, client, ratings):
    volunteer = Volunteer(client)
    volunteer.rate(3, 4)
    restarted = create_app(runs[:1], ratings).test_client()
    assert Volunteer(restarted, volunteer.id).ask("round").json == volunteer.ask("round").json
    assert len(Volunteer(restarted).ask("round").json["pieces"]) == 10


def test_table_3_counts_the_unfinished_and_heeds_the_runs_named(runs, client, ratings):
    Volunteer(client).finish(quality=2, adherence=4)
    Volunteer(client).rate(2)
    Volunteer(client)
    plain, told, real = (row[5:] for row in client.get("/api/results").json["rows"])
    two = "2.00 ± 0.00"
    assert plain == [two, two, two, "-", two, "2", "10", "1"]
    assert told == real == [two, two, two, "4.00 ± 0.00", two, "2", "10", "1"]

    def printed(*named):
        done = CliRunner().invoke(
            command, ["studio", *map(str, named), "--json", "--ratings", str(ratings)], catch_exceptions=False
        )
        return [each["run"]["name"] for each in json.loads(done.stdout)]

    assert printed() == ["plain", "&lt;told&gt;", "Real music"]
    assert printed(runs[0]) == printed("since/deleted/plain") == ["plain", "Real music"]
    assert len(create_app(runs[:1], ratings).test_client().get("/api/results").json["rows"]) == 2
    with pytest.raises(StavemillError, match="plain, &lt;told"):
        printed("unknown")
    with pytest.raises(StavemillError, match="Choose one of --json"):
        printed("--latex")


@pytest.mark.parametrize("mark", [0, 6, 2.5, "3", True, None])
def test_a_mark_is_a_whole_number_from_1_to_5(client, ratings, mark):
    volunteer = Volunteer(client)
    current = volunteer.ask("round").json
    piece, marks = current["pieces"][0]["id"], dict.fromkeys(current["criteria"], 3)
    for wrong in (marks | {"overall": mark}, {"overall": 3}, marks | {"adherence": 3}, mark):
        assert volunteer.ask("marks", piece=piece, marks=wrong).status_code == 400
    assert volunteer.ask("marks", piece=str(mark), marks=marks).status_code == 404
    assert volunteer.ask("marks", listener=str(mark), piece=piece, marks=marks).status_code == 404
    assert listening_results(ratings) == []


def test_marks_replace_only_those_that_the_page_had_seen(client, ratings):
    volunteer = Volunteer(client)
    current = volunteer.ask("round").json

    def send(mark, replaces):
        marks, seen = (each and dict.fromkeys(current["criteria"], each) for each in (mark, replaces))
        return volunteer.ask(
            "marks", piece=current["pieces"][0]["id"], marks=marks, replaces=seen
        ).status_code

    assert [send(1, None), send(1, None), send(2, None), send(5, 1), send(2, 1)] == [200, 200, 409, 200, 409]
    (opinions,) = listening_results(ratings)
    assert (opinions.n_ratings, opinions.scores["overall"].mean) == (1, 5)


def test_a_retrained_run_does_not_inherit_samples_or_ratings(runs, ratings, tmp_path):
    retrained = make_run(runs[0].parent / "dataset", tmp_path / "plain", controls="none", seed=1)
    assert create_app([retrained], ratings).test_client().post("/listen/api/listeners").status_code == 409
    with pytest.raises(StavemillError, match="weights that it has now"):
        listening_results(ratings, [retrained])


def test_listeners_who_disagree_widen_the_interval(tmp_path):
    store = Ratings(tmp_path / "ratings.sqlite3")
    store.add_run(RatedRun("id", "run", (), "compact", 1, 1), [({}, [], {})] * 5)
    harsh, kind = (store.add_listener(list(store.samples())) for _ in range(2))
    for number, sample in enumerate(store.samples()):
        store.rate(harsh, sample, {"overall": 1, "harmony": number + 1})
        store.rate(kind, sample, {"overall": 5, "harmony": 5 - number})
    (row,) = table_3(listening_results(store.path)).rows
    assert row[9] == f"3.00 ± {1.96 * 2:.2f}"
    assert row[6] == f"3.00 ± {1.96 * math.sqrt(20 / 9 / 10):.2f}"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("PRAGMA user_version = 3", "Upgrade"),
        ("CREATE TABLE a (b)", "another program"),
        ("CREATE TABLE runs (b); PRAGMA user_version = 1", "another program"),
    ],
)
def test_newer_and_foreign_databases_are_left_alone(tmp_path, script, message):
    with closing(sqlite3.connect(tmp_path / "file")) as database:
        database.executescript(script)
    before = (tmp_path / "file").read_bytes()
    with pytest.raises(StavemillError, match=message):
        Ratings(tmp_path / "file").add_listener([])
    assert (tmp_path / "file").read_bytes() == before


def test_runs_with_different_controls_are_asked_for_the_same_things():
    genres = {"genre": ["classical", "pop", "polka"]}
    instruments = {"instrument": ["piano", "violin", "viola", "cello", "voices"]}
    both = listening_conditions(genres | instruments, 5)
    assert [{"instrument": each["instrument"]} for each in both] == listening_conditions(instruments, 5)
    assert both[1] == {"genre": ("classical",), "instrument": ("violin", "violin", "viola", "cello")}
    assert {each["genre"][0] for each in listening_conditions(genres, 5)} == set(genres["genre"])
    assert listening_conditions({"instrument": ["koto"]}, 2) == [{"instrument": ("koto",)}] * 2
    assert listening_conditions({"mood": ["calm", "wild"], "tempo": ["slow"]}, 2) == [
        {"mood": ("calm",)},
        {"mood": ("wild",)},
    ]
