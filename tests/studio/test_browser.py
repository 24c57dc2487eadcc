import pytest

from stavemill.formats import read
from stavemill.formats.audio import can_render_audio
from stavemill.studio.results import listening_results
from tests.browser import fits, needs_browser, open_chromium, set_width
from tests.studio.conftest import MARKUP
from tests.studio.served import studio

pytest.importorskip("flask")
pytest.importorskip("selenium")
from selenium.webdriver.support.ui import WebDriverWait

pytestmark = needs_browser

# Keeps whatever the page hands to the loudspeakers.
TAP = """
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (...when) {
    window.heard = this.buffer;
    start.apply(this, when);
};
"""
LOUDNESS = "return Math.sqrt(heard.getChannelData(0).reduce((sum, x) => sum + x * x) / heard.length)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("browser")


@pytest.fixture(scope="module")
def browser(folder):
    with open_chromium(folder) as browser:
        browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": TAP})
        yield browser


@pytest.fixture(scope="module")
def address(runs, folder):
    with studio(runs, folder / "ratings.sqlite3", fluidsynth=False) as address:
        yield address


@pytest.fixture
def page(browser, address):
    browser.get(address)
    yield browser
    assert browser.get_log("browser") == []


def until(page, condition):
    return WebDriverWait(page, 90, 0.05).until(lambda _: condition())


def find(page, selector):
    return until(page, lambda: page.find_element("css selector", selector))


def press(page, selector):
    target = find(page, selector)
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", target)
    target.click()


def make_and_play(page):
    press(page, "[name=genre][value=folk]")
    press(page, "[name=band][value='Solo piano']")
    press(page, "[name=beats][value='32']")
    press(page, "#compose")
    press(page, ".piece .play")
    until(page, lambda: float(find(page, ".piece [type=range]").get_property("value")) > 0.05)
    assert page.execute_script(LOUDNESS) > 0.002
    press(page, ".piece .play")


@pytest.mark.parametrize("width", [1280, 360])
def test_make_see_hear_and_download_without_fluidsynth(page, folder, width):
    set_width(page, width)
    make_and_play(page)
    assert find(page, ".piece h2").text == "Folk for piano"
    assert "WAV" not in find(page, ".downloads").text
    assert fits(page)
    press(page, ".downloads a[href$=midi]")
    path = until(page, lambda: next((path for path in folder.glob("*.mid") if path.stat().st_size), None))
    assert read(path).instruments == ["piano"]
    path.unlink()
    assert page.find_elements("css selector", ".roll rect")


@pytest.mark.skipif(not can_render_audio(), reason="needs FluidSynth and a SoundFont")
def test_fluidsynth_plays_where_it_is_installed(browser, runs, tmp_path):
    with studio(runs[1:], tmp_path / "ratings.sqlite3", fluidsynth=True) as address:
        browser.get(address)
        make_and_play(browser)
        assert browser.execute_script("return heard.numberOfChannels") == 2
        assert "WAV" in find(browser, ".downloads").text


def test_the_pages_synthesizer_is_in_tune_and_in_time(page):
    before, crossings = page.execute_script("""
        const { synthesize } = await import("/static/synth.js");
        const buffer = synthesize({ seconds: 2, notes: [[1, 1, 69, 0]], parts: [{ program: 73 }] });
        const [sound, rate] = [buffer.getChannelData(0), buffer.sampleRate];
        const rises = sound.slice(rate, 2 * rate).filter((x, at, all) => x > 0 && all[at - 1] <= 0);
        return [sound.slice(0, rate).some(Boolean), rises.length];
    """)
    assert not before
    assert crossings == pytest.approx(440, abs=1)


def test_names_are_shown_as_text(page):
    press(page, "[name=genre][value^='<']")
    press(page, "[name=beats][value='32']")
    press(page, "#compose")
    assert find(page, ".piece h2").text.startswith(MARKUP)
    assert "&lt;told&gt;" in find(page, ".piece .hint").text
    assert page.find_elements("css selector", "main img") == []


def test_a_listener_takes_the_test_on_a_phone_and_can_reload_halfway(page, folder):
    set_width(page, 360)
    press(page, "nav [href='#test']")
    press(page, "#test-start")
    for number in range(1, 11):
        if number == 4:
            until(page, lambda: find(page, "#test-heading").text == "Piece 4 of 10")
            page.refresh()
            until(page, lambda: find(page, "#test-start").is_displayed())
            press(page, "#test-start")
        until(page, lambda number=number: find(page, "#test-heading").text == f"Piece {number} of 10")
        assert not find(page, "#test-next").is_enabled()
        assert fits(page)
        press(page, "#test-player .play")
        mark = 4 if find(page, "#test-condition").text.startswith("Asked for") else 2
        page.execute_script(
            f"for (const box of document.querySelectorAll(\"#questions [value='{mark}']\")) box.click()"
        )
        until(page, lambda: find(page, "#test-next").is_enabled())
        press(page, "#test-next")
    until(page, lambda: find(page, "#test-end").is_displayed())
    press(page, "#test-end a")
    until(page, lambda: "&lt;told&gt;" in find(page, "#results-table").text)
    assert fits(page)
    results = listening_results(folder / "ratings.sqlite3")
    assert [(each.n_ratings, each.scores["overall"].mean) for each in results] == [(5, 2), (5, 4)]
