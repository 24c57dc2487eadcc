from pathlib import Path

import pytest

from stavemill.common import StavemillError
from stavemill.scraper.openscore import gather_openscore
from tests import shell
from tests.scraper.musescore import records_of, scores_of, write_files
from tests.scraper.server import Reply
from tests.scraper.zenodo import tarred

OUT = Path("collections/openscore")
LIEDER_PATH = "/OpenScore/Lieder/tar.gz/refs/heads/main"
SONGS = "Lieder-main/scores/Fauré,_Gabriel"
LIEDER = tarred(
    {
        "Lieder-main/data/scores.tsv": b'id\tpath\tname\tlink\n11\tx\t"Lydia" I\thttps://scores.invalid/11\n',
        f"{SONGS}/_/Lydia/lc11.mscz": b"11 mscz",
        f"{SONGS}/_/Lydia/lc11.mxl": b"11 mxl",
        f"{SONGS}/_/Lydia/lc11.mscx": b"11 mscx",
        f"{SONGS}/_/Lydia/lc11.pdf": b"11 pdf",
        f"{SONGS}/3_Songs,_Op.7/1_Après_un_rêve/lc12.mscx": b"12 mscx",
        f"{SONGS}/../../../../x/lc13.mxl": b"outside",
    }
)
QUARTETS = tarred({"StringQuartets-main/scores/Haydn,_Joseph/Quartet,_Op.1/sq21.mxl": b"21 mxl"})
SCORES = {11: b"11 mxl", 12: b"12 mscx", 21: b"21 mxl"}


@pytest.fixture
def github(server):
    server.routes = {LIEDER_PATH: LIEDER, LIEDER_PATH.replace("Lieder", "StringQuartets"): QUARTETS}
    return server


def test_one_copy_of_each_score(github):
    output = shell.output("scraper", "openscore", "--base-url", github.url)
    assert "3 of them new" in output
    assert "pointing outside" in output
    assert gather_openscore(base_url=github.url).n_added == 0
    assert scores_of(OUT) == SCORES
    records = records_of(OUT).values()
    assert [(r["title"], r["composer"], r["url"]) for r in records] == [
        ('"Lydia" I', "Fauré, Gabriel", "https://scores.invalid/11"),
        ("Après un rêve", "Fauré, Gabriel", None),
        ("Quartet, Op.1", "Haydn, Joseph", None),
    ]
    assert {(r["license"], *r["genres"]) for r in records} == {("cc-zero", "classical")}


def test_the_size_is_announced_and_only_our_own_downloads_are_deleted(github, caplog):
    caplog.set_level("INFO")
    write_files(Path("downloads/openscore"), {"Lieder.tar.gz": LIEDER})
    gather_openscore(base_url=github.url)
    assert "400 MB" in caplog.messages[0] and "cannot resume" in caplog.messages[0]
    assert scores_of(OUT) == SCORES and not github.requests_for(LIEDER_PATH)
    assert [file.name for file in Path("downloads/openscore").glob("*.gz")] == ["Lieder.tar.gz"]


def test_with_no_checksum_a_dropped_download_starts_again(github):
    github.routes[LIEDER_PATH] = [Reply(LIEDER, drop_after=100), LIEDER]
    gather_openscore(base_url=github.url)
    assert [request.headers["Range"] for request in github.requests_for(LIEDER_PATH)] == [None, None]
    assert scores_of(OUT) == SCORES


def test_an_archive_cut_short_in_silence_is_refused_and_fetched_again(github):
    github.routes[LIEDER_PATH] = [Reply(LIEDER, headers={"Content-Length": None}, drop_after=-4), LIEDER]
    with pytest.raises(StavemillError, match="incomplete"):
        gather_openscore(base_url=github.url)
    assert not OUT.exists()
    gather_openscore(base_url=github.url)
    assert scores_of(OUT) == SCORES
