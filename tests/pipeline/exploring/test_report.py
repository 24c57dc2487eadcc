import base64
import io
import shutil
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup
from PIL import Image

from benchmarks.copies import accompanied
from stavemill.common import StavemillError
from stavemill.formats import to_midi
from stavemill.pipeline import report
from stavemill.score import Track
from tests.dataset.works.pieces import tune
from tests.pipeline.small_dataset import AWKWARD_TITLES, build_in_process, pipeline


@pytest.fixture(scope="module")
def page_file(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    pipeline("report", "--data", data, "--out", path, "--samples", 41)
    return path


def parsed(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def rows_under(page, heading):
    table = page.find(["h2", "h3"], string=heading).find_next("table")
    return [[cell.text for cell in row.find_all(["th", "td"])] for row in table.find_all("tr")]


def test_the_figures_are_the_datasets(page_file):
    page = parsed(page_file)
    assert rows_under(page, "Most common genres") == [["folk", "20", ""], ["rock", "10", ""]]
    assert rows_under(page, "Genre against instrument") == [
        ["", "piano", "violin"],
        ["folk", "50", "50"],
        ["rock", "50", "50"],
    ]
    assert ["from 64", "41", ""] in rows_under(page, "Notes")
    assert ["cc-by", "8", ""] in rows_under(page, "Songs by stated licence")
    assert rows_under(page, "Works by size") == [["1 score", "38", ""], ["2 scores", "2", ""]]


def test_the_page_is_self_contained_and_titles_stay_text(page_file):
    page = parsed(page_file)
    assert not page.find_all(["script", "link", "a", "iframe"])
    assert page.find("h3", string=AWKWARD_TITLES[0])
    sources = [image["src"].removeprefix("data:image/png;base64,") for image in page.find_all("img")]
    assert len(set(sources)) == 41
    assert Image.open(io.BytesIO(base64.b64decode(sources[0]))).width > 500


def test_samples_take_turns_among_the_genres(data, tmp_path):
    page = parsed(report(tmp_path / "report.html", data, "genre", n_samples=12))
    facts = [image.find_previous("p").text for image in page.find_all("img")]
    assert sorted(each.split(" · ")[0] for each in facts) == ["folk"] * 6 + ["rock"] * 6


def test_lost_drums_are_counted_in_a_dataset_of_one_song_without_metadata(tmp_path):
    score = replace(accompanied(tune(1), "oom-pah"), tracks=(Track(), Track(0, True)))
    (tmp_path / "scores").mkdir()
    (tmp_path / "scores/drums.mid").write_bytes(to_midi(score))
    build_in_process(tmp_path / "scores", tmp_path / "dataset", encoding="paper")
    page = parsed(report(tmp_path / "report.html", tmp_path / "dataset"))
    assert rows_under(page, "Songs that lost most")[1:] == [
        ["drums.mid", str(len(score) - 64), str(len(score))]
    ]


def test_a_report_is_not_written_over_other_kinds_of_file(own_data):
    with pytest.raises(StavemillError, match="HTML file"):
        report(own_data / "catalog.parquet", own_data)


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium")
@pytest.mark.parametrize("width", [1280, 400])
def test_a_browser_draws_it_without_errors_or_overflow(page_file, width):
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    for argument in (
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--window-size={width},900",
    ):
        options.add_argument(argument)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.get(page_file.as_uri())
        assert (
            browser.execute_script("return [...document.images].filter(each => each.naturalWidth).length")
            == 41
        )
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
        assert browser.get_log("browser") == []
