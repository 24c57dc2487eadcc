import base64
import io
import re
from dataclasses import replace
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from PIL import Image

from benchmarks.copies import accompanied
from stavemill import formats
from stavemill.common import StavemillError
from stavemill.dataset.columns import EXCLUDED_REASONS, SKIPPED_REASONS
from stavemill.formats import to_midi
from stavemill.pipeline import report, stats
from stavemill.pipeline.exploring.meanings import reason_meaning
from stavemill.score import Track
from tests.browser import fits, needs_browser, open_chromium, set_width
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


def test_a_page_that_someone_else_wrote_is_kept(data, tmp_path):
    path = report(tmp_path / "report.html", data, n_samples=0)
    report(path, data, "genre", n_samples=0)
    path.write_text("my own page")
    with pytest.raises(StavemillError, match="--overwrite"):
        report(path, data, n_samples=0)
    assert path.read_text() == "my own page"
    assert parsed(report(path, data, n_samples=0, overwrite=True)).h1.text == "The full subset"


def intake(page):
    section = page.find("h2", string="What came in").parent
    reasons = {term.text: term.find_next_siblings("dd", limit=2) for term in section.select(".glossary dt")}
    return [tile.dd.text for tile in section.select(".tiles div")], reasons


def test_every_input_is_counted_and_each_reason_is_explained(page_file):
    page = parsed(page_file)
    totals, reasons = intake(page)
    assert totals == ["44", "41", "3"] and sum(int(term.split()[0]) for term in reasons) == 3
    meaning, example = reasons["1 rejected: malformed_xml"]
    assert "XML is damaged" in meaning.text and example.text.startswith("broken.musicxml: ")
    assert reasons["1 excluded: duplicate"][1].text == "copy.mid: a copy of 07.mid"
    assert "Exact copies left out: 1." in page.text
    assert page.find("h3", string="metadata").find_next("p").text.endswith("record describes.")


def test_a_subset_does_not_count_the_duplicates_of_a_wider_one(data, tmp_path):
    page = parsed(report(tmp_path / "report.html", data, "genre", n_samples=0))
    totals, reasons = intake(page)
    assert totals == ["44", "30", "14"] and list(reasons) == ["14 skipped: not_in_subset"]
    assert reasons["14 skipped: not_in_subset"][0].text == "It has no genre."
    assert "Songs. 14 more were left out of this subset for having no genre." in page.text
    assert "Exact copies left out: 0." in page.text


def test_every_reason_in_the_source_has_a_meaning():
    sources = (file.read_text("utf-8") for file in Path(formats.__file__).parents[1].rglob("*.py"))
    raised = {code for source in sources for code in re.findall(r'ScoreError\(\s*"(\w+)"', source)}
    raised -= {"cannot_splice", "invalid_bar_lines"}  # They stop a command, and never reach a catalog.
    assert len(raised) > 10
    assert [
        code for code in (*raised, *EXCLUDED_REASONS, *SKIPPED_REASONS) if not reason_meaning(code, "full")
    ] == []


@pytest.fixture(scope="module")
def band_page(tmp_path_factory):
    """Thirty instruments, which is more than a phone's width or the bar chart holds."""
    folder = tmp_path_factory.mktemp("band")
    for number in range(30):
        (folder / f"{number}.mid").write_bytes(to_midi(replace(tune(number), tracks=(Track(4 * number),))))
    rows = "".join(
        f"{number}.mid,{'a very long name for a genre ' * (number % 2)}x,take{number}\n"
        for number in range(30)
    )
    (folder / "metadata.csv").write_text(f"path,genres,take\n{rows}")
    (folder / f"{'long' * 40}.xml").write_text("<score-partwise>")
    build_in_process(folder, folder / "dataset")
    return report(folder / "report.html", folder / "dataset", n_samples=2), stats(folder / "dataset")


def test_an_own_column_of_ids_gets_no_chart(band_page):
    panel = parsed(band_page[0]).find("h3", string="take").parent
    assert "30 values, such as take0" in panel.text and not panel.table


@needs_browser
def test_a_phone_and_a_desktop_can_read_it(band_page, tmp_path):
    page, counted = band_page
    with open_chromium(tmp_path) as browser:
        for width in (390, 1280):
            set_width(browser, width)
            browser.get(page.as_uri())
            assert fits(browser) and browser.get_log("browser") == []
            # The rolls' lettering is 14 pixels high as drawn.
            scales = browser.execute_script(
                "return [...document.images].map(it => it.width / it.naturalWidth)"
            )
            assert len(scales) == 2 and min(scales) * 14 >= 10
            words = browser.execute_script("return document.body.innerText")
            assert counted.instruments.height > 20
            assert all(
                re.search(rf"{name}\s+{n_songs}", words) for name, n_songs in counted.instruments.rows()
            )

        set_width(browser, 390)
        scrolled, topmost = browser.execute_script(
            """
            const label = document.querySelector(".heat tbody th"), scroller = label.closest(".scroll");
            scroller.scrollIntoView();
            scroller.scrollLeft = 10000;
            const box = label.getBoundingClientRect();
            return [scroller.scrollLeft, document.elementFromPoint(box.x + 5, box.y + 5)?.textContent];
            """
        )
        assert scrolled > 300 and topmost == counted.genres["genre"][0]
        assert "Scroll it sideways" in browser.execute_script("return document.body.innerText")

        n_cut = browser.execute_script(
            """
            const cells = [...document.querySelectorAll("td.number")];
            cells.forEach(cell => cell.textContent = "1,137,455,863");
            const right = it => it.getBoundingClientRect().right;
            return cells.filter(cell => right(cell) > right(cell.closest(".panel"))).length;
            """
        )
        assert n_cut == 0
