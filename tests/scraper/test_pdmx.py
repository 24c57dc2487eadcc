import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stavemill.common import StavemillError
from stavemill.scraper.pdmx import gather_pdmx
from stavemill.scraper.unpacking import REFUSED
from tests import shell
from tests.scraper.musescore import PRIVATE, files_in, metadata_of, records_of, scores_of, write_files
from tests.scraper.server import Reply
from tests.scraper.zenodo import RECORD_PATH, pdmx_files, score_member, serve_record

SCORES = {number: random.Random(number).randbytes(60_000) for number in range(101, 109)}
FILES = pdmx_files(SCORES, genres={102: ["pop", "r&b, funk & soul"], 104: ["jazz"], 105: []})
ARCHIVE, ARCHIVE_PATH = FILES["mxl.tar.gz"], "/files/mxl.tar.gz"
OUT, GIVEN = Path("collections/pdmx"), Path("given")
PARTIAL = Path("downloads/pdmx-15571083/mxl.tar.gz.partial")


@pytest.fixture
def zenodo(server):
    serve_record(server, FILES)
    return server


def ranges(server):
    return [request.headers["Range"] for request in server.requests_for(ARCHIVE_PATH)]


def gather_given(files=FILES, **options):
    write_files(GIVEN, files)
    return gather_pdmx(from_folder=GIVEN, base_url="unused", **options)


def test_only_the_needed_files_are_fetched_and_only_once(zenodo):
    assert gather_pdmx(base_url=zenodo.url).n_added == len(SCORES)
    records = records_of(OUT, "site_id")
    assert gather_pdmx(base_url=zenodo.url).n_added == 0
    assert zenodo.paths() == [RECORD_PATH, *(f"/files/{name}" for name in FILES)]
    assert all(request.headers["User-Agent"].startswith("stavemill/") for request in zenodo.requests)
    assert scores_of(OUT) == SCORES
    assert records_of(OUT, "site_id") == records
    assert (records["102"]["title"], records["102"]["genres"]) == ("Tune 102", ["pop", "r&b, funk & soul"])
    assert records["102"]["gathered_from"] == "PDMX, Zenodo record 15571083"
    assert abs(records["102"]["gathered_at"].timestamp() - time.time()) < 3600
    assert PRIVATE not in repr(records)


def test_downloaded_files_need_no_server_and_an_edited_one_is_kept(zenodo):
    gather_pdmx(base_url=zenodo.url, limit=1)
    zenodo.routes[RECORD_PATH] = Reply(status=403)
    assert gather_pdmx(base_url=zenodo.url).n_added == len(SCORES) - 1
    table = PARTIAL.with_name("PDMX.csv")
    table.write_text("edited")
    with pytest.raises(StavemillError, match=r"PDMX\.csv does not match.*Move it away"):
        gather_pdmx(base_url=zenodo.url)
    assert table.read_text() == "edited"

    write_files(Path("by hand/pdmx-15571083"), FILES)
    assert gather_pdmx(Path("other"), downloads=Path("by hand"), base_url=zenodo.url).n_added == len(SCORES)


@pytest.mark.parametrize("blocked", [RECORD_PATH, ARCHIVE_PATH])
def test_a_block_points_to_the_ways_out(zenodo, monkeypatch, blocked):
    monkeypatch.setenv("STAVEMILL_CONTACT", "me@example.invalid\r\nX: é")
    zenodo.routes[blocked] = Reply(status=403)
    with pytest.raises(StavemillError, match=r"STAVEMILL_CONTACT.*--from"):
        gather_pdmx(base_url=zenodo.url)
    assert zenodo.requests[0].headers["User-Agent"].endswith("; me@example.invalid%0D%0AX: %C3%A9)")


def test_a_users_file_in_a_scores_place_is_not_replaced():
    write_files(OUT, {"scores/01/101.mxl": "mine"})
    with pytest.raises(StavemillError, match=r"101\.mxl is not part of the collection"):
        gather_given()
    assert (OUT / "scores/01/101.mxl").read_text() == "mine"


def test_dropped_connections_resume_for_as_long_as_they_make_progress(zenodo):
    zenodo.routes[ARCHIVE_PATH] = Reply(ARCHIVE, drop_after=2**16)
    gather_pdmx(base_url=zenodo.url)
    assert scores_of(OUT) == SCORES
    assert ranges(zenodo) == [None, *(f"bytes={start}-" for start in range(2**16, len(ARCHIVE), 2**16))]


@pytest.mark.parametrize(
    "second",
    [
        Reply(ARCHIVE, honour_range=False),
        Reply(ARCHIVE[7:], 206, {"Content-Range": f"bytes 7-{len(ARCHIVE) - 1}/{len(ARCHIVE)}"}),
        Reply(status=416),
    ],
    ids=["ignored", "another range", "refused"],
)
def test_a_server_that_mishandles_range(zenodo, second):
    zenodo.routes[ARCHIVE_PATH] = [Reply(ARCHIVE, drop_after=200_000), second, ARCHIVE]
    gather_pdmx(base_url=zenodo.url)
    assert ranges(zenodo)[1] is not None
    assert scores_of(OUT) == SCORES


def test_a_short_reply_with_no_length_is_not_taken_as_whole(zenodo):
    zenodo.routes[ARCHIVE_PATH] = [Reply(ARCHIVE, headers={"Content-Length": None}, drop_after=999), ARCHIVE]
    gather_pdmx(base_url=zenodo.url)
    assert ranges(zenodo) == [None, "bytes=999-"]
    assert scores_of(OUT) == SCORES


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(ARCHIVE[::-1]), "mxl.tar.gz does not match its published checksum"),
        (Reply(ARCHIVE, drop_after=200_000, honour_range=False), "keeps breaking off"),
        (Reply(status=500), "status 500"),
        (Reply(status=503, headers={"cf-mitigated": "challenge"}), "challenge"),
        (Reply(status=429, headers={"Retry-After": 7200}), "120 minutes"),
    ],
)
def test_a_failed_download_makes_no_collection_and_a_rerun_recovers(zenodo, reply, message):
    zenodo.routes[ARCHIVE_PATH] = reply
    with pytest.raises(StavemillError, match=message):
        gather_pdmx(base_url=zenodo.url)
    assert not OUT.exists()
    assert not PARTIAL.with_suffix("").exists()
    zenodo.routes[ARCHIVE_PATH] = ARCHIVE
    gather_pdmx(base_url=zenodo.url)
    assert scores_of(OUT) == SCORES


def test_429_waits_as_asked_and_retry_after_on_a_success_is_ignored(zenodo):
    success = Reply(zenodo.routes[RECORD_PATH], headers={"Retry-After": 3600})
    zenodo.routes[RECORD_PATH] = [Reply(status=429, headers={"Retry-After": 1}), success]
    gather_pdmx(base_url=zenodo.url)
    refused, answered = zenodo.requests_for(RECORD_PATH)
    assert answered.seconds - refused.seconds >= 1
    assert scores_of(OUT) == SCORES


@pytest.mark.parametrize("reply", [b"<html>", b'{"files": []}', b"[]"])
def test_a_record_that_is_not_pdmx(server, reply):
    server.routes[RECORD_PATH] = reply
    with pytest.raises(StavemillError, match="does not list"):
        gather_pdmx(base_url=server.url)


def test_a_kill_during_the_download(zenodo):
    zenodo.routes[ARCHIVE_PATH] = [Reply(ARCHIVE, drop_after=200_000, stall=True), ARCHIVE]
    command = ["scraper", "pdmx", "--base-url", zenodo.url]
    with subprocess.Popen(command) as process:
        assert zenodo.stalled.wait(60)
        while PARTIAL.stat().st_size < 2**16 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    n_bytes = PARTIAL.stat().st_size
    assert "holds 8 scores" in shell.output(*command)
    assert ranges(zenodo) == [None, f"bytes={n_bytes}-"]
    assert scores_of(OUT) == SCORES


KILLED_IN_THE_FIFTH_SCORE = """
import os, pathlib, signal
from stavemill.scraper.pdmx import gather_pdmx

write = pathlib.Path.write_bytes
def write_half(path, data):
    write(path, data[:100] if path.name == "105.mxl" else data)
    if path.name == "105.mxl":
        os.kill(os.getpid(), signal.SIGKILL)
pathlib.Path.write_bytes = write_half
gather_pdmx(from_folder=pathlib.Path("given"), base_url="unused")
"""


@pytest.mark.parametrize("limit", [None, 3])
def test_a_kill_during_the_import(limit):
    gather_given(limit=2)
    assert subprocess.run([sys.executable, "-c", KILLED_IN_THE_FIFTH_SCORE]).returncode == -9
    with pytest.raises(StavemillError, match="`scraper pdmx` has not finished"):
        metadata_of(OUT)
    gather_given(limit=limit)
    assert scores_of(OUT) == dict(list(SCORES.items())[:limit])


def test_limit_and_genre_grow_a_collection():
    gather_given(genres=["RB-Funk-Soul", "Jazz"])
    assert set(scores_of(OUT)) == {102, 104}
    for _ in range(2):
        gather_given(genres=["folk"], limit=2)
        assert set(scores_of(OUT)) == {101, 102, 103, 104}
    assert gather_given().n_added == 4


@pytest.mark.parametrize(("genre", "message"), [("polka", "Choose from: r&b"), ("metal", "No score")])
def test_a_genre_that_gives_nothing(genre, message):
    with pytest.raises(StavemillError, match=message):
        gather_given(genres=[genre])


def test_every_score_left_out_has_a_reason():
    files = pdmx_files(
        SCORES,
        rows={101: {"license_conflict": "True"}, 102: {"mxl": "NA"}, 104: {"metadata": "./m/3/105.json"}},
        members={score_member(102): None, score_member(103): None, "mxl/stray.mxl": b"?"},
    )
    assert gather_given(files).left_out == {
        "licence conflict": ["101"],
        "no score file in PDMX": ["102"],
        "listed twice": ["105"],
        "not in the table": ["mxl/stray.mxl"],
        "missing from the archive": ["103"],
    }
    assert set(scores_of(OUT)) == {105, 106, 107, 108}
    gather_given(files, include_license_conflicts=True)
    assert records_of(OUT, "site_id")["101"]["license"] == "license-conflict"


@pytest.mark.parametrize("stored", [b'{"data": {"score": null}}', b'{"data": {"score"', b""])
def test_the_table_stands_in_for_an_unusable_record(stored):
    row = {"genres": "pop-rbfunksoul", "rating": "4.25", "n_views": "9", "tags": "a-b"}
    gather_given(pdmx_files({101: b"x"}, rows={101: row}, records={"metadata/3/101.json": stored}))
    record = records_of(OUT, "site_id")["101"]
    assert [record[name] for name in (*row, "license")] == [
        ["pop", "r&b, funk & soul"], 4.25, 9, ["a", "b"], "publicdomain",
    ]  # fmt: skip


def test_members_that_point_outside_are_never_written(tmp_path):
    outside = {"../../escaped.mxl": b"x", f"{tmp_path}/absolute.mxl": b"x", score_member(102): "../PDMX.csv"}
    files = pdmx_files(SCORES, rows={101: {"mxl": "../../escaped.mxl"}}, members=outside)
    assert set(gather_given(files).left_out[REFUSED]) == set(outside)
    assert set(scores_of(OUT)) == set(SCORES) - {101, 102}
    assert [path for path in files_in(tmp_path) if not path.startswith(f"{OUT}/")] == sorted(
        f"given/{name}" for name in FILES
    )


@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize(
    ("name", "damaged"),
    [
        ("mxl.tar.gz", ARCHIVE[:200_000]),
        ("mxl.tar.gz", ARCHIVE[:9000] + b"flipped" + ARCHIVE[9007:]),
        ("mxl.tar.gz", b"<html>"),
        ("metadata.tar.gz", FILES["metadata.tar.gz"][:-20]),
        ("PDMX.csv", FILES["PDMX.csv"][:-20]),
    ],
    ids=range(5),
)
def test_a_damaged_file_never_passes_as_whole(name, damaged, limit):
    with pytest.raises(StavemillError, match=f"{name} .*is damaged"):
        gather_given(FILES | {name: damaged}, limit=limit)
    if list(OUT.glob("scores/*/*")):
        with pytest.raises(StavemillError, match="has not finished"):
            metadata_of(OUT)
    gather_given()
    assert scores_of(OUT) == SCORES


def test_a_missing_file_is_named():
    with pytest.raises(StavemillError, match=r"lacks metadata.tar.gz, mxl.tar.gz"):
        gather_given({"PDMX.csv": ""})
