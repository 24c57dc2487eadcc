from email.message import EmailMessage
from pathlib import Path

import pytest

from stavemill.common import StavemillError
from stavemill.scraper.collection.records import parse_record, stored_page_data
from stavemill.scraper.page import parse_page
from stavemill.scraper.pdmx import gather_pdmx
from stavemill.scraper.saved_pages import gather_pages
from stavemill.scraper.score_files import is_whole
from tests import shell
from tests.scraper.musescore import (
    PRIVATE,
    page,
    page_data,
    records_of,
    score_file,
    scores_of,
    stored_record,
    write_files,
)
from tests.scraper.zenodo import pdmx_files

OUT, SAVED = Path("collections/pages"), Path("saved")


def gather(files):
    write_files(SAVED, files)
    return gather_pages([SAVED])


def sourced(score_id):
    return score_file(score_id, f"<source>http://scores.invalid/user/7/scores/{score_id}</source>")


@pytest.mark.parametrize("attribute", ["data-content", "data-9f3c01ab77"])
def test_both_layouts_give_the_stored_record(attribute):
    fields = {"score": {"title": 'Rêve &amp; "Écho" <3'}, "genres": ["R&B, Funk & Soul"]}
    record = parse_page(page(page_data(5, **fields), attribute)).record
    assert record == parse_record(stored_page_data(stored_record(5, **fields)))
    assert (record["title"], record["genres"]) == ('Rêve &amp; "Écho" <3', ["r&b, funk & soul"])
    assert PRIVATE not in repr(record)


def test_each_way_of_pairing():
    scores = {
        "download.mscz": sourced(1),
        "two.MXL": score_file(2),
        "score_30003.mxl": score_file(30003),
        "deja-vu.mxl": score_file(4),
    }
    pages = {
        "one.html": page(page_data(1)),
        "Two.htm": page(page_data(2)),
        "three.html": page(page_data(30003)),
        "four.html": page(page_data(4, score={"title": "Déjà Vu!"})),
        "alone.html": page(page_data(5)),
    }
    write_files(SAVED, scores | pages | {"two.mscx": "<museScore>", "unrelated.mxl": score_file(9)})
    command = ["scraper", "pages", *(SAVED / name for name in pages)]
    output = shell.output(*command)
    assert scores_of(OUT) == dict(zip((1, 2, 30003, 4), scores.values(), strict=True))
    assert "alone.html" in output
    assert "not a whole score file" in output
    assert "unrelated" not in output
    assert gather({"alone.mxl": score_file(5)}).n_added == 1


def test_a_title_alone_gives_no_licence_until_the_file_is_named_for_its_page():
    def licence():
        return records_of(OUT, "site_id")["4"]["license"]

    gather({"four.html": page(page_data(4, score={"title": "Air"}))})
    assert list(gather({"Air.mxl": score_file(4)}).guessed.values()) == [["saved/Air.mxl"]]
    assert licence() == "license-unconfirmed"
    gather({"four.mxl": score_file(99)})
    assert licence() == "license-unconfirmed"
    gather({"four.mxl": score_file(4)})
    assert licence() == "cc-zero"


def test_a_score_that_names_another_page_takes_no_record_by_its_file_name():
    gather({"waltz.html": page(page_data(1)), "waltz.mxl": sourced(77)})
    assert scores_of(OUT) == {}


def test_doubt_pairs_nothing():
    titled = {"a": (1, "Prelude"), "b": (2, "Prelude"), "c": (3, "Waltz"), "d": (4, "Air")}
    pages = {f"{name}.html": page(page_data(n, score={"title": t})) for name, (n, t) in titled.items()}
    scores = {"Prelude.mxl": score_file(1), "Waltz.mxl": sourced(77)}
    summary = gather(pages | scores | {"Air.mxl": score_file(4), "Air_.mxl": score_file(5)})
    assert scores_of(OUT) == {}
    assert summary.n_without_score == 4
    reported = {Path(name).name for names in summary.left_out.values() for name in names}
    assert reported == {*pages, *scores, "Air.mxl", "Air_.mxl"}


def test_a_page_with_no_state_gives_its_meta_tags_and_says_so():
    stateless = (
        '<meta property="og:url" content="https://scores.invalid/a/scores/8">'
        '<meta property="og:title" content="Air"><meta property="musescore:composer" content="Bach">'
    )
    summary = gather(
        {"a.html": stateless, "a.mxl": score_file(8), "b.html": "<title>Just a moment...</title>"}
    )
    record = records_of(OUT, "site_id")["8"]
    assert (record["title"], record["composer"], record["license"]) == ("Air", "Bach", None)
    assert list(summary.left_out.values()) == [["saved/a.html"], ["saved/b.html"]]


@pytest.mark.parametrize(
    "content", [b"", b"\x89PNG\xff\x00<![x", page({"scores": []}), page(page_data("../1"))]
)
def test_no_score_page_at_all_is_an_error(content):
    with pytest.raises(StavemillError, match=r"No score page was found. saved/a.html"):
        gather({"a.html": content})


def test_a_page_saved_as_a_single_file():
    message = EmailMessage()
    message.add_related(page(page_data(6)), "text", "html", cte="quoted-printable")
    gather({"a.mhtml": message.as_bytes(), "a.mxl": score_file(6)})
    assert scores_of(OUT) == {6: score_file(6)}


def test_a_page_updates_a_record_but_not_a_known_licence_conflict():
    write_files(Path("given"), pdmx_files({1: b"first"}, rows={1: {"license_conflict": "True"}}))
    gather_pdmx(OUT, from_folder=Path("given"), base_url="unused", include_license_conflicts=True)
    gather({"a.html": page(page_data(1, count_views=999)), "a.mxl": score_file(1)})
    record = records_of(OUT, "site_id")["1"]
    assert (record["n_views"], record["license"]) == (999, "license-conflict")
    assert scores_of(OUT) == {1: b"first"}


@pytest.mark.parametrize(
    ("suffix", "data"),
    [
        (".mscz", score_file(1)),
        (".mscx", b"<museScore></museScore>"),
        (".musicxml", b"<score-partwise></score-partwise>"),
        (".mid", b"MThd\0\0\0\6\0\1\0\2\0\x60" + b"MTrk\0\0\0\4\0\xff\x2f\0" * 2),
    ],
)
def test_no_prefix_of_a_score_is_whole(suffix, data):
    assert [size for size in range(len(data) + 1) if is_whole(data[:size], suffix)] == [len(data)]
