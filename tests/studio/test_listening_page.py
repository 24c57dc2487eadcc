"""The listening test, in a real browser."""

import threading

import pytest

from stavemill.generate import Generator, Sample
from stavemill.studio.listening.ratings import QUALITY, Ratings
from stavemill.studio.results import listening_results
from tests.browser import fits, needs_browser
from tests.studio.served import ESCAPE, until
from tests.train.tiny_runs import tune

pytest.importorskip("flask")
pytestmark = needs_browser

CUT_OFF_CELLS = """
return [...document.querySelectorAll("td")].filter(td => td.getBoundingClientRect().right > innerWidth).length;
"""


def begin(page, served):
    page.visit(served.test_address)
    page.press("#begin")
    page.wait_for("#heading", "Piece 1 of 15")


def mark(page, value, skip=""):
    boxes = f"#questions [value='{value}']:not([name='{skip}'])"
    page.run("for (const box of document.querySelectorAll(arguments[0])) box.click()", boxes)


def listen(page):
    page.play(10)
    page.find("#save:enabled")


def save(page):
    heading = page.text("#heading")
    page.press("#save")
    until(lambda: page.texts("#heading") != [heading])
    page.run("document.querySelector('main').className = ''")  # Not to wait out a double click each time.


def rate(page, value):
    listen(page)
    mark(page, value)
    save(page)


def stored(served):
    """Each listener's overall marks."""
    listeners = Ratings(served.ratings).listeners().values()
    return [sorted(marks["overall"] for marks in each.marks.values()) for each in listeners]


def test_a_volunteer_on_a_phone_sees_no_condition_until_every_quality_mark_is_final(page, served):
    page.resize(360, 640)
    begin(page, served)
    for _ in range(15):
        assert page.texts("legend") == ["Coherence", "Harmony", "Arrangement", "Overall"]
        assert page.text("#condition") == "" and fits(page.browser)
        rate(page, 3)
    page.press("#reveal")
    page.wait_for("#heading", "Match 1 of 10")
    page.browser.refresh()
    assert "0 of 10 pieces rated in the second part" in page.text("#unfinished button")
    page.press("#unfinished button")
    page.wait_for("#heading", "Match 1 of 10")
    assert not page.texts("#back")
    for _ in range(10):
        assert page.texts("#condition dt") == ["Genre", "Instrument", "Mood"] and fits(page.browser)
        rate(page, 5)
    page.find("#end")
    assert page.run("return document.querySelectorAll('a, main img').length") == 0
    page.browser.refresh()
    assert "do not take it again" in page.text("#finished") and "somebody else" in page.text("#begin")

    page.visit(served.address + "#results")
    page.wait_for("#results-table", "&lt;told&gt;")
    assert fits(page.browser) and page.run(CUT_OFF_CELLS) == 0
    found = [
        (each.run.name, each.n_ratings, each.scores["adherence"].mean)
        for each in listening_results(served.ratings)
    ]
    assert found == [("plain", 5, None), ("&lt;told&gt;", 5, 5), ("Real music", 5, 5)]


def test_the_volunteers_address_leads_nowhere_else(page, served):
    page.visit(served.address + "#test")
    page.wait_for("#listening-address", served.test_address)
    assert "Real music" in page.text("#reference")
    for address in (
        served.test_address + "#results",
        served.test_address + "../..",
        served.test_address + "..",
    ):
        page.visit(address)
        until(lambda: page.text("body"))
        assert "Results" not in page.text("body") and "Make music" not in page.text("body")


def test_the_next_person_chooses_to_carry_on_or_begin_afresh(page, served):
    begin(page, served)
    rate(page, 1)
    rate(page, 1)
    page.browser.refresh()
    assert "2 of 15" in page.text("#unfinished button") and "afresh" in page.text("#begin")
    page.press("#begin")
    page.wait_for("#heading", "Piece 1 of 15")
    rate(page, 5)

    # Their unfinished tests lock nothing, in the same browser either.
    page.visit(served.address + "#results")
    page.wait_for("#results-table", "Unfinished")
    assert set(page.texts("#results-table td:last-child")) == {"2"}

    page.visit(served.test_address)
    page.press("#unfinished button")
    page.wait_for("#heading", "Piece 3 of 15")
    rate(page, 1)
    assert stored(served) == [[1, 1, 1], [5]]


def test_play_and_at_once_pause_is_not_listening_and_nor_is_seeking(page, served):
    begin(page, served)
    page.play(0)
    page.find("#questions:enabled")
    page.press(".play")
    page.run(
        "const slider = document.querySelector('[type=range]'); slider.value = slider.max * 0.9; slider.oninput()"
    )
    assert page.find("#save:disabled") and "Listen for" in page.text("#gate")


def test_a_double_click_on_save_answers_nothing_and_a_rating_can_be_corrected(page, served):
    begin(page, served)
    rate(page, 2)
    rate(page, 4)
    for number in (2, 1):
        page.press("#back")
        page.wait_for("#heading", f"Piece {number} of")
    assert [page.value(f"[name={name}]:checked") for name in QUALITY] == ["2"] * 4
    mark(page, 3)
    page.wait_until_idle()
    # What lies under the pointer as the next piece appears: the second click must find nothing to press.
    page.run("""
        new MutationObserver(() => {
            const { x, y } = document.querySelector("#coherence input").getBoundingClientRect();
            window.underPointer = document.elementFromPoint(x + 9, y + 9).tagName;
        }).observe(heading, { childList: true })
    """)
    page.hands().double_click(page.find("#save")).perform()
    page.wait_for("#heading", "Piece 2 of")
    page.wait_until_idle()
    assert page.run("return underPointer") == "BODY"
    assert page.text("#heading") == "Piece 2 of 15" and stored(served) == [[3, 4]]
    save(page)
    assert page.find("#questions:disabled") and not page.texts("#questions :checked")


def test_a_stale_tab_does_not_overwrite_a_rating(page, served):
    begin(page, served)
    rate(page, 3)
    listen(page)
    stale = page.browser.current_window_handle
    page.browser.switch_to.new_window("tab")
    page.hook_tab()
    page.visit(served.test_address)
    page.press("#unfinished button")
    page.wait_for("#heading", "Piece 2 of")
    rate(page, 5)
    page.browser.close()
    page.browser.switch_to.window(stale)
    mark(page, 1)
    page.press("#save")
    page.wait_for(".notice.error", "another tab")
    assert page.text("#heading") == "Piece 3 of 15" and stored(served) == [[3, 5]]


def test_a_skipped_question_and_a_failed_save_show_on_a_phones_screen(page, served):
    page.resize(360, 560)
    begin(page, served)
    listen(page)
    mark(page, 4, skip="coherence")
    page.press("#save")
    assert page.is_uncovered("#coherence legend") and page.is_uncovered("#coherence .reminder")
    mark(page, 4)
    served.stop()
    page.press("#save")
    page.wait_for(".notice.error", "not answering")
    assert page.is_uncovered(".notice.error span")
    served.start()
    save(page)
    assert stored(served) == [[4]]


def test_a_second_volunteer_waits_while_the_samples_are_made(page, served, monkeypatch):
    served.ratings.unlink()
    may_finish = threading.Event()

    def slowly(self, conditions, request, on_progress):
        on_progress(0.5)
        may_finish.wait(60)
        return [Sample(tune(0), self.run.encoding.encode(tune(0)).tokens, {})] * len(conditions)

    monkeypatch.setattr(Generator, "generate_each", slowly)
    first = served.server.app.test_client()
    assert not first.post(served.test_address + "api/samples").json["are_ready"]
    page.visit(served.test_address)
    page.press("#begin")
    page.wait_for(".notice", "being composed: 25%")
    may_finish.set()
    page.wait_for("#heading", "Piece 1 of 15")


def test_the_welcome_gives_the_length_and_the_second_part_even_before_the_pieces_are_made(page, served):
    for _ in range(2):
        page.visit(served.test_address)
        assert page.text("#minutes") == "19" and page.texts("#second-part") and not page.texts("#finished")
        served.ratings.unlink(missing_ok=True)


def test_back_keeps_the_marks_and_the_listening_of_a_piece_that_is_not_yet_saved(page, served):
    begin(page, served)
    rate(page, 2)
    listen(page)
    mark(page, 4, skip="overall")
    page.press("#back")
    page.wait_for("#heading", "Piece 1 of")
    save(page)
    assert page.run("return [...questions.querySelectorAll(':checked')].map(box => box.value)") == ["4"] * 3
    assert page.find("#save:enabled") and stored(served) == [[2]]


def test_marks_can_be_changed_after_a_reply_was_lost(page, served):
    begin(page, served)
    listen(page)
    mark(page, 2)
    page.run("""
        const real = fetch;
        window.fetch = (...given) => real(...given).then(() => { window.fetch = real; throw new TypeError(); });
    """)
    page.press("#save")
    page.wait_for(".notice.error", "not answering")
    assert stored(served) == [[2]]
    page.hands().send_keys(ESCAPE).perform()
    mark(page, 5)
    save(page)
    assert stored(served) == [[5]] and not page.texts(".notice.error")


def test_loudness_is_that_of_the_standard_and_leaves_out_silence(page, served):
    page.visit(served.test_address)
    found = page.run("""
        const { loudness } = await import("/static/listen/loudness.js");
        const tone = (sampleRate, numberOfChannels, level, seconds) => {
            const sound = new AudioBuffer({ length: 20 * sampleRate, sampleRate, numberOfChannels });
            const wave = (_, at) => level * Math.sin((2 * Math.PI * 997 * at) / sampleRate);
            sound.copyToChannel(Float32Array.from({ length: seconds * sampleRate }, wave), 0);
            return loudness(sound);
        };
        return [tone(48000, 2, 1, 20), tone(22050, 1, 0.1, 20), tone(44100, 2, 1, 10), tone(44100, 2, 0, 1)];
    """)
    # BS.1770 gives -3.01 for a full-scale tone of 997 Hz in one channel. One of mono sounds in two.
    assert found[:3] == pytest.approx([-3.01, -20, -3.01], abs=0.1) and found[3] is None


def test_pieces_are_played_at_one_loudness(page, served):
    begin(page, served)
    page.run("""
        const Real = GainNode;
        window.GainNode = function (context, given) { window.gain = given.gain; return new Real(context, given); };
    """)
    for _ in range(3):
        rate(page, 3)
        assert page.run("""
            const { loudness } = await import("/static/listen/loudness.js");
            return loudness(heard.at(-1).sound) + 20 * Math.log10(gain);
        """) == pytest.approx(-23)


def test_results_come_in_while_the_page_is_open(page, served):
    page.visit(served.address + "#results")
    page.wait_for("#results-note", "Nobody has rated")
    store = Ratings(served.ratings)
    samples = list(store.samples())
    store.rate(store.add_listener(samples), samples[0], dict.fromkeys(QUALITY, 4))
    page.wait_for("#results-table", "4.00")
