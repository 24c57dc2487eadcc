import math
import os
import re
import subprocess
import sys
import threading
from dataclasses import replace
from unittest.mock import Mock
from urllib.parse import unquote

import numpy as np
import pytest
import requests

from stavemill.common import StavemillError
from stavemill.formats import read_bytes, to_midi, to_muspy_json
from stavemill.generate import Generator, Request, save_samples
from stavemill.score import Meter, Pedal, Score, Tempo, Track
from tests.studio.served import KEY
from tests.train.tiny_runs import tune

pytest.importorskip("flask")
from stavemill.studio.guard import stored_key, volunteers_path
from stavemill.studio.making import passages
from stavemill.studio.models import Model
from stavemill.studio.playback import as_heard, note_rows, stretch
from stavemill.studio.server import create_app


@pytest.fixture
def client(runs, tmp_path):
    return create_app(runs[1:], tmp_path / "ratings.sqlite3", out=tmp_path / "pieces").test_client()


def make(client, **order):
    job = client.post("/api/pieces", json=order).json
    while job["is_running"]:
        job = client.get(f"/api/job?id={job['id']}").json
    return job


def upload(client, score):
    return client.post("/api/uploads?name=mine.mid", data=to_midi(score)).json["piece"]


def test_the_command_prints_two_addresses_and_nothing_answers_without_a_key(runs, tmp_path):
    command = [sys.executable, "-m", "stavemill.train", "studio", runs[0], "--port", "0", "--device", "cpu"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as process,
        requests.Session() as web,
    ):
        try:
            web.trust_env = False
            own, volunteers = (
                re.search(r"http://127\.0\.0\.1:\d+/\S+", process.stdout.readline())[0] for _ in range(2)
            )
            root = own.rsplit("/", 2)[0] + "/"
            assert web.post(own + "api/uploads?name=a.mid", to_midi(tune(0))).json() == {"piece": 1}
            assert "Listening test" in web.get(volunteers).text and "address" in web.get(root).text
            for path in ("api/studio", "api/results", "api/pieces", "api/pieces/1/files/midi"):
                assert [web.get(start + path).status_code for start in (own, volunteers, root)] == [
                    200,
                    404,
                    404,
                ]
        finally:
            process.kill()
    key_file = tmp_path / "runs/listening.sqlite3.key"
    assert own.endswith(f"/{stored_key(key_file)}/") and stored_key(key_file)[:6] not in volunteers
    assert os.name == "nt" or key_file.stat().st_mode & 0o077 == 0
    assert (tmp_path / "pieces/sample-0001.mid").exists()


def test_every_route_but_the_pages_own_files_is_behind_a_key(runs, tmp_path):
    rules = create_app(runs[:1], tmp_path / "ratings.sqlite3", key=KEY).url_map.iter_rules()
    assert [
        rule.endpoint for rule in rules if not rule.rule.startswith((f"/{KEY}/", volunteers_path(KEY)))
    ] == ["static"]


def test_a_file_in_the_keys_place_is_left_alone(tmp_path):
    (tmp_path / "ratings.key").write_text("mine")
    with pytest.raises(StavemillError, match="Move it away"):
        stored_key(tmp_path / "ratings.key")
    assert (tmp_path / "ratings.key").read_text() == "mine"


def test_an_unknown_device_is_refused(runs, tmp_path):
    with pytest.raises(StavemillError, match="abacus"):
        create_app(runs, tmp_path / "ratings.sqlite3", device="abacus")


@pytest.mark.parametrize(("parts_per_sound", "violins"), [(1, 1), (8, 2)])
def test_a_quartet_has_two_violins_only_where_the_encoding_keeps_them_apart(parts_per_sound, violins):
    run = Mock(encoding=Mock(parts_per_sound=parts_per_sound), vocabulary=Mock(controls={}))
    model = Model("id", run, Mock(choices={"instrument": ["cello", "viola", "violin"]}))
    assert model.describe()["bands"] == {"String quartet": ("violin",) * violins + ("viola", "cello")}


def test_the_downloads_are_the_piece_on_the_page_and_a_seed_repeats_it(client):
    order = {"controls": {"genre": ["folk"], "instrument": ["violin"]}, "beats": 8, "seed": 3}
    assert [make(client, **order)["piece"] for _ in range(2)] == [1, 2]
    piece = client.get("/api/pieces/1").json
    bars = f"first={piece['first_bar']}&last={piece['first_bar'] + len(piece['bar_edges']) - 2}"
    first, second = (client.get(f"/api/pieces/{number}/notes?{bars}").json["notes"] for number in (1, 2))
    score = read_bytes(client.get("/api/pieces/1/files/muspy").data, "piece.json")
    assert first == second and score.pitch.tolist() == [note[2] for note in first]
    assert client.get("/api/pieces/1/files/record").get_json(force=True)["controls"] == order["controls"]


def test_the_folder_can_hold_samples_of_train_generate_and_other_files(runs, client, tmp_path):
    samples = Generator(runs[1]).generate(Request({"genre": ["folk"]}, n=2, beats=4))
    _, damaged = save_samples(samples, tmp_path / "pieces", ["midi"])
    damaged.record.write_text("{")
    (tmp_path / "pieces/sample-0003.mid").write_text("mine")
    assert upload(client, tune(0)) == 4 and (tmp_path / "pieces/sample-0003.mid").read_text() == "mine"
    own, unreadable, generated = client.get("/api/pieces").json["cards"]
    assert own["facts"]["Opened from"] == "mine.mid" and own["order"] is None
    assert "sample-0002.record.json" in unreadable["facts"]["Why"]
    assert make(client, **generated["order"])["piece"] == 5


def test_what_is_heard_follows_the_tempo_and_the_pedal():
    tempos, pedals = (Tempo(12, 60), Tempo(36, 30)), (Pedal(0, 24, 60),)
    heard = as_heard(
        Score.from_notes(12, [0, 12, 24], [12, 6, 24], [60, 62, 64], tempos=tempos, pedals=pedals)
    )
    assert [note[:2] for note in note_rows(heard)] == [(0, 0.5), (0.5, 0.5), (1.5, 5)]
    assert [note[:3] for note in note_rows(stretch(heard, 1, 2, ()))] == [(0.5, 5, 64)]


def test_a_pickup_is_bar_0_on_the_roll_and_in_the_sheet_music(client):
    meters, beats = (Meter(0, 4, 4),), range(81)
    score = Score.from_notes(1, beats, 1, [40 + beat // 2 for beat in beats], meters=meters)
    score = replace(score, barlines=np.array([0, *range(1, 81, 4)]))
    client.post("/api/uploads?name=a.json", data=to_muspy_json(score))
    assert client.get("/api/pieces/1").json["first_bar"] == 0
    assert [note[0] for note in client.get("/api/pieces/1/notes?first=1&last=1").json["notes"]] == [
        0.5,
        1,
        1.5,
        2,
    ]
    (svg,) = client.get("/api/pieces/1/sheet?first=11&last=20&width=300").json["pages"]
    numbers = [int(number) for number in re.findall(r">(\d+)</tspan>", svg)]
    assert numbers and all(11 <= number <= 20 for number in numbers)
    assert "bars 0 to 20" in client.get("/api/pieces/1/notes?first=1&last=21").json["error"]


def test_a_part_with_two_sounds_is_one_lane_and_is_rewritten_with_those_that_it_used(client):
    tracks = [Track(40, False, "Solo"), Track(0, False, "Solo"), Track(0, False, "Piano")]
    score = Score.from_notes(1, [*range(16)] * 2, 1, 60, [0] * 12 + [1] * 4 + [2] * 16, tracks)
    client.post("/api/uploads?name=a.json", data=to_muspy_json(score))
    assert [part["name"] for part in client.get("/api/pieces/1").json["parts"]] == ["Solo", "Piano"]
    assert {note[3] for note in client.get("/api/pieces/1/notes?first=4&last=4").json["notes"]} == {0, 1}
    assert client.get("/api/pieces/1/sound?start=0&stop=15&mute=0&mute=1").json["notes"] == []
    assert make(client, task="rewrite", piece=1, bars=[2, 2], parts=[0])["piece"] == 2
    assert client.get("/api/pieces/2/files/record").get_json(force=True)["parts"] == [0]
    assert make(client, task="rewrite", piece=1, bars=[2, 2], parts=[1])["piece"] == 3
    assert client.get("/api/pieces/3").json["order"]["parts"] == [1]


def test_a_crash_of_the_engraver_is_an_error_of_that_request(client, tmp_path, monkeypatch):
    (tmp_path / "crash.py").write_text("raise SystemExit(139)")
    monkeypatch.setattr(passages, "_ENGRAVER", tmp_path / "crash.py")
    response = client.get(f"/api/pieces/{upload(client, tune(0))}/sheet?first=1&last=2&width=800")
    assert "Download the MusicXML" in response.json["error"]


def test_unbounded_and_malformed_orders_are_refused(client):
    upload(client, tune(0))
    edit = {"task": "rewrite", "piece": 1}
    orders = [
        {"beats": 129}, {"beats": 0}, {"beats": "8"}, {"beats": 8.5}, {"beats": True}, {"n": 1000}, {"seed": -1},
        {"temperature": math.nan}, {"controls": ["genre"]}, {"controls": {"genre": "folk"}},
        {"controls": {"genre": [1]}}, {"controls": {"genre": ["polka"]}}, {"controls": {"colour": ["red"]}},
        {"controls": {"instrument": ["violin"] * 17}}, {"task": "rewrite"}, {"task": ["new"]}, {"piece": 1},
        edit | {"piece": 2}, edit | {"bars": [1]}, edit | {"bars": "1-2"}, edit | {"bars": [3, 2]},
        edit | {"bars": [1, 999]}, edit | {"parts": [7]}, edit | {"parts": [-1]}, edit | {"parts": ["violin"]},
    ]  # fmt: skip
    for order in orders:
        job = client.post("/api/pieces", json=order).json
        while job.get("is_running"):
            job = client.get(f"/api/job?id={job['id']}").json
        assert job["error"] and "terminal" not in job["error"], order
    assert client.get("/api/pieces").json["n_pieces"] == 1


def test_large_bodies_forms_and_unknown_names_are_refused(client):
    assert client.post("/api/pieces", json={"model": "x" * 20_000}).status_code == 413
    assert client.post("/api/pieces", data="{}", content_type="text/plain").status_code == 415
    assert client.post("/api/pieces", data="[" * 16_000, content_type="application/json").status_code == 400
    assert client.post("/api/pieces", json={"model": "another"}).status_code == 404
    assert client.get("/listen/api/sounds/unknown").status_code == 404
    assert client.get(f"/api/pieces/{upload(client, tune(0))}/files/pdf").status_code == 404
    assert client.get("/api/pieces/1/sound?start=0&stop=999").status_code == 400


def test_one_piece_is_made_at_a_time(client, monkeypatch):
    may_finish, generate = threading.Event(), Generator.generate
    monkeypatch.setattr(Generator, "generate", lambda *given: may_finish.wait(30) and generate(*given))
    first, second = (client.post("/api/pieces", json={"beats": 1}) for _ in range(2))
    may_finish.set()
    assert first.json["is_running"] and second.status_code == 429
    while client.get(f"/api/job?id={first.json['id']}").json["is_running"]:
        pass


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
def test_only_the_studios_own_pages_are_answered(client, headers, status):
    assert client.get("/api/studio", headers=headers).status_code == status
    assert client.post("/listen/api/unfinished", json={}, headers=headers).status_code == status


@pytest.mark.parametrize("path", ["/", "/listen/"])
def test_a_link_may_open_a_page_which_loads_nothing_from_elsewhere(client, path):
    with client.get(path, headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}) as page:
        assert page.status_code == 200
        assert "default-src 'self'" in page.headers["Content-Security-Policy"]


def test_a_record_that_does_not_fit_its_score_is_named(client, tmp_path):
    upload(client, tune(0))
    (tmp_path / "pieces/sample-0001.record.json").write_text(
        '{"format_version": 1, "run": "a", "controls": 3}'
    )
    response = client.get("/api/pieces/1")
    assert response.status_code == 400 and "sample-0001.record.json does not fit" in response.json["error"]


def test_a_download_is_named_after_its_piece(client):
    piece = upload(client, replace(tune(0), title='Så lunka vi: "1/2"'))
    disposition = client.get(f"/api/pieces/{piece}/files/midi").headers["Content-Disposition"]
    assert unquote(disposition).endswith("1 Så lunka vi 1 2.mid")


def test_a_note_that_is_tied_into_a_passage_is_engraved():
    score = Score.from_notes(8, [0, 0, 48], [48, 33, 16], [60, 64, 62], meters=(Meter(0, 4, 4),))
    passage = read_bytes(passages._musicxml(score, 2, 2), "")
    assert passage.pitch.tolist() == [60, 62] and passage.onset[0] == 0
