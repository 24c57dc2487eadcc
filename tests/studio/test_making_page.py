"""Make music, in a real browser."""

import threading
import time
from urllib.parse import unquote

import numpy as np
import pytest

from stavemill.formats import read, write
from stavemill.formats.audio import can_render_audio
from stavemill.generate import Generator, Sample
from stavemill.score import Key, Meter, Score, Tempo, Track
from stavemill.studio.making.pieces import Pieces
from tests.browser import fits, needs_browser
from tests.studio.served import DOWN, ESCAPE, MARKUP, until

pytest.importorskip("flask")
pytestmark = needs_browser

LOUDNESS = """
const sound = heard.at(-1).sound.getChannelData(0);
return Math.sqrt(sound.reduce((sum, x) => sum + x * x, 0) / sound.length);
"""


def duet(n_bars=6, title="Our duet"):
    """A bar lasts two seconds. The flute is loud and the cello soft, and both are a little off the grid."""
    onset = np.arange(4 * n_bars) * 480
    return Score.from_notes(
        480,
        np.concatenate([onset + 7, onset + 3]),
        400,
        np.concatenate([72 + onset // 480 % 5, 48 + onset // 1920 % 7]),
        np.repeat([0, 1], len(onset)),
        [Track(73, False, "Anna"), Track(42, False, MARKUP)],
        np.repeat([111, 37], len(onset)),
        barlines=np.arange(n_bars) * 1920,
        meters=(Meter(0, 4, 4),),
        keys=(Key(0, 2),),
        tempos=(Tempo(0, 120),),
        title=title,
    )


def notes(score, keep=lambda beat, track: True):
    columns = (
        score.onset / score.resolution,
        score.duration / score.resolution,
        score.pitch,
        score.velocity,
        score.track,
    )
    return [row for row in zip(*(column.tolist() for column in columns), strict=True) if keep(row[0], row[4])]


def kept(served, number):
    return Pieces(served.out).open(number)


def keep(served, score):
    Pieces(served.out).add([Sample(score, np.zeros(0), {"opened_file": "duet.mid"})])


def visit(page, served):
    page.visit(served.address)
    page.find("#order")
    page.wait_until_idle()


def wait_for_piece(page, number):
    until(
        lambda: (
            page.texts(".notice.error")
            or any(text.startswith(f"{number}. ") for text in page.texts("#title"))
        )
    )
    page.wait_until_idle()
    assert page.texts(".notice.error") == []


def upload(page, path):
    page.browser.find_element("id", "upload").send_keys(str(path))


def open_duet(page, served, **details):
    keep(served, duet(**details))
    visit(page, served)


def drag(page, *places):
    """From the middle of one (part, bar) of six bars to that of another."""
    hands = page.hands()
    for at, (part, bar) in enumerate(places):
        lane = page.find(f".part:nth-of-type({part + 2}) .lane")
        hands.move_to_element_with_offset(lane, round(lane.size["width"] * ((bar - 0.5) / 6 - 0.5)), 0)
        hands.click_and_hold() if at == 0 else hands.release()
    hands.perform()


@pytest.mark.parametrize("size", [(1280, 800), (360, 640)])
def test_make_see_hear_and_download(page, served, size):
    page.resize(*size)
    visit(page, served)
    page.press("[name=control-genre][value=folk]")
    page.press("[name=control-mood][value=wild]")
    page.choose("#player-to-add", "Violin")
    for _ in range(2):
        page.press("#add-player")
    # A long, slow first bar could leave the whole passage silent.
    page.press("#more summary")
    page.choose("[name=control-time_signature]", "3/4")
    page.press("[name=beats][value='32']")
    page.press("#compose")
    wait_for_piece(page, 1)
    assert page.texts(".part label") == ["Violin 1", "Violin 2"] and page.find(".part .notes")
    asked, came_out, _ = page.texts("#piece-1 dd")
    assert all(words in asked for words in ("genre: folk", "mood: wild", "violin and violin", "32 beats"))
    assert f"{len(kept(served, 1).score):,} notes" in came_out
    page.play(0)
    # The next passage may have been queued already, and may start no note.
    assert page.run(LOUDNESS.replace("at(-1)", "at(0)")) > 0.001 and fits(page.browser)
    page.press("#downloads [value=midi]")
    path = page.downloads / f"1 {kept(served, 1).score.title}.mid"
    until(lambda: path.exists() and path.stat().st_size)
    assert len(read(path)) == len(kept(served, 1).score)
    path.unlink()


def test_an_own_score_is_rewritten_accompanied_and_continued_and_each_step_undone(page, served, tmp_path):
    write(duet(), tmp_path / "duet.mid")
    visit(page, served)
    upload(page, tmp_path / "duet.mid")
    wait_for_piece(page, 1)
    assert page.text("#title") == "1. Our duet" and page.texts(".part label") == ["Anna", MARKUP]

    drag(page, (1, 4), (1, 3))
    assert (page.value("#first-bar"), page.value("#last-bar"), page.text("#selected")) == (
        "3",
        "4",
        f"of {MARKUP}",
    )
    page.press("#rewrite")
    wait_for_piece(page, 2)
    assert f"rewrite {MARKUP} in bars 3–4 of piece 1" in page.text("#facts")

    def untouched(beat, track):
        return track == 0 or not 8 <= beat < 16

    rewritten = kept(served, 2).score
    assert notes(rewritten, untouched) == notes(duet(), untouched) and notes(rewritten) != notes(duet())

    page.press("#unselect")
    page.choose("#new-part", "Piano")
    page.press("#accompany")
    wait_for_piece(page, 3)
    accompanied = kept(served, 3).score
    assert page.texts(".part label") == ["Anna", MARKUP, "Piano"]
    assert notes(accompanied, lambda beat, track: track < 2) == notes(rewritten)

    assert page.text("#title") == "3. Our duet (piano added)" and page.text("#selected") == "of Piano"
    page.find("#last-bar").send_keys("2")
    assert page.text("#continue") == "Continue after bar 2"
    page.press("#continue")
    wait_for_piece(page, 4)
    continued = kept(served, 4).score
    assert notes(continued, lambda beat, track: beat < 8 and track < 2) == notes(duet(2))
    assert continued.end_tick > 24 * continued.resolution and continued.title == "Our duet"

    for button, number in (("undo", 3), ("undo", 2), ("undo", 1), ("redo", 2), ("redo", 3)):
        page.press(f"#{button}")
        wait_for_piece(page, number)
    assert page.run("return document.querySelectorAll('main img').length") == 0


def test_a_file_that_is_no_score_gets_the_readers_error(page, served, tmp_path):
    (tmp_path / "song.musicxml").write_text("<score-partwise><part")
    with pytest.raises(Exception, match="song") as error:
        read(tmp_path / "song.musicxml")
    with (tmp_path / "huge.mid").open("wb") as file:
        file.truncate(2**28 + 1)
    visit(page, served)
    upload(page, tmp_path / "song.musicxml")
    page.wait_for(".notice.error", f"song.musicxml: {error.value.detail}")
    upload(page, tmp_path / "huge.mid")
    page.wait_for(".notice.error", "huge.mid: the file has more than 268,435,456 bytes")
    assert Pieces(served.out).numbers() == []


@pytest.mark.parametrize(
    "fluidsynth",
    [False, pytest.param(True, marks=pytest.mark.skipif(not can_render_audio(), reason="needs FluidSynth"))],
)
def test_a_muted_part_is_not_heard(page, served, monkeypatch, fluidsynth):
    monkeypatch.setattr("stavemill.studio.playback.can_render_audio", lambda: fluidsynth)
    open_duet(page, served)
    page.play(3)
    both = page.run(LOUDNESS)
    until(lambda: page.text(".time") >= "0:03")
    page.press(".mute")
    until(lambda: page.run("return heard.length") == 2)
    assert 0 < page.run(LOUDNESS) < both / 2
    assert page.run("return heard[1].offset") >= 3
    assert page.run("return heard[1].sound.numberOfChannels") == (2 if fluidsynth else 1)


def test_the_pages_synthesizer_is_in_tune_and_in_time(page, served):
    visit(page, served)
    before, crossings = page.run("""
        const { synthesize } = await import("/static/synth.js");
        const buffer = synthesize({ seconds: 2, notes: [[1, 1, 69, 0, 64]], parts: [{ program: 73 }] });
        const [sound, rate] = [buffer.getChannelData(0), buffer.sampleRate];
        const rises = sound.slice(rate, 2 * rate).filter((x, at, all) => x > 0 && all[at - 1] <= 0);
        return [sound.slice(0, rate).some(Boolean), rises.length];
    """)
    assert not before and crossings == pytest.approx(440, abs=1)


def test_a_long_piece_is_played_engraved_and_drawn_a_passage_at_a_time(page, served):
    open_duet(page, served, n_bars=90, title="</svg><script>document.title = 'broken'</script>")
    assert page.text("#passage").splitlines() == ["Bars 1–30", "Bars 31–60", "Bars 61–90"]
    page.choose("#passage", "Bars 31–60")
    page.wait_for(".ruler", "60")
    page.find("#first-bar").send_keys("35\t")
    page.play(0)
    until(lambda: page.run("return heard.length") == 3)
    # Second 68 is 8 seconds into one stretch. The next is due 7 seconds later, and the one before still rings.
    (_, before), (now, offset), (later, _) = page.run("return heard.map(each => [each.when, each.offset])")
    assert (before, offset) == pytest.approx((23, 8), abs=0.5) and (
        now == 0 or later - now == pytest.approx(15)
    )
    page.press(".play")

    page.press("[name=picture][value=sheet]")
    image = page.find("#sheet img")
    until(lambda: image.get_property("naturalWidth"))
    svg = "".join(map(unquote, page.run("return [...sheet.children].map(image => image.src)")))
    assert svg.count('class="note"') >= 30 * 8 and "Flute" in svg
    assert page.browser.title == "stavemill studio" and not page.texts("#sheet svg")


def test_pieces_and_the_form_outlive_a_reload_and_a_restart(page, served):
    for _ in range(25):
        keep(served, duet())
    visit(page, served)
    page.press("[name=control-genre][value=folk]")
    page.press("[name=beats][value='32']")
    page.press("#compose")
    wait_for_piece(page, 26)
    page.press("#piece-20 .open")
    wait_for_piece(page, 20)
    served.stop()
    served.start()
    page.browser.refresh()
    wait_for_piece(page, 20)
    assert page.value("[name=control-genre]:checked") == "folk" and page.value("[name=beats]:checked") == "32"
    for count in (24, 26):
        page.press("#older")
        until(lambda count=count: len(page.texts(".piece")) == count)
    assert [int(title.split(".")[0]) for title in page.texts(".piece h3")] == list(range(26, 0, -1))
    assert not page.texts("#older")


def test_again_repeats_a_cards_settings_with_a_new_seed(page, served):
    visit(page, served)
    page.press("[name=control-genre][value^='<']")
    page.press("[name=beats][value='32']")
    page.press("#compose")
    wait_for_piece(page, 1)
    page.press("[name=control-genre][value=folk]")
    page.choose("#model", "plain")
    page.press("#piece-1 .again")
    wait_for_piece(page, 2)
    first, second = (kept(served, number).record for number in (1, 2))
    assert first["seed"] != second["seed"] and page.text("#piece-1 dl") != page.text("#piece-2 dl")
    assert (second["run"], second["controls"], second["beats"]) == ("&lt;told&gt;", {"genre": [MARKUP]}, 32)
    assert MARKUP in page.text("#piece-2") and "&lt;told&gt;" in page.text("#piece-2")
    assert page.value("[name=control-genre]:checked") == MARKUP


def test_the_form_survives_a_change_of_model_and_lists_values_in_their_order(page, served):
    visit(page, served)
    page.press("[name=control-genre][value=folk]")
    page.press("[name=band][value='Solo piano']")
    page.press("#more summary")
    options = page.run(
        "return [...document.querySelector('[name=control-tempo]').options].map(each => each.text)"
    )
    assert options == ["Any", "Moderate", "Very fast"]
    page.choose("[name=control-time_signature]", "3/4")
    page.choose("#model", "plain")
    assert not page.texts("#players-field")
    page.choose("#model", "&lt;told&gt;")
    selectors = ("[name=control-genre]:checked", "[name=band]:checked", "[name=control-time_signature]")
    assert [page.value(each) for each in selectors] == ["folk", "Solo piano", "3/4"]


def test_a_stopped_server_is_reported(page, served):
    open_duet(page, served)
    served.stop()
    for selector in ("#downloads [value=midi]", "#compose", ".play"):
        page.press(selector)
        page.wait_for(".notice.error", "not answering")
        assert page.is_uncovered(".notice.error span")
        page.press(".notice.error button")
    assert page.text(".play") == "Play"


def test_a_request_that_never_ends_can_be_cancelled_even_after_a_reload(page, served, monkeypatch):
    stopped, generate = threading.Event(), Generator.generate

    def forever(self, request, on_progress):
        try:
            while True:
                on_progress(0.4)
                time.sleep(0.02)
        finally:
            stopped.set()

    monkeypatch.setattr(Generator, "generate", forever)
    visit(page, served)
    page.press("[name=beats][value='32']")
    page.press("#compose")
    page.wait_for(".busy", "40%")
    page.browser.refresh()
    page.wait_for(".busy", "40%")
    until(lambda: len(page.texts(".busy")) == 1)
    page.hands().send_keys(ESCAPE).perform()
    assert stopped.wait(30)
    monkeypatch.setattr(Generator, "generate", generate)
    page.press("#compose")
    wait_for_piece(page, 1)


def test_a_bad_seed_behind_more_options_is_shown(page, served):
    visit(page, served)
    page.press("#more summary")
    page.find("#seed").send_keys("99999999999")
    page.press("#more summary")
    page.press("#compose")
    page.wait_for(".notice.error", "from 0 to 4294967295")
    assert page.is_uncovered("#seed")


def test_space_plays_and_pauses_without_scrolling(page, served):
    page.resize(1280, 500)
    open_duet(page, served)
    page.run("document.querySelector('.play').focus()")
    scrolled = page.run("return scrollY")
    page.hands().send_keys(" ").perform()
    until(lambda: page.run("return heard.length"))
    page.hands().send_keys(" ").perform()
    assert page.text(".play:focus") == "Play" and page.run("return scrollY") == scrolled


def test_no_field_is_covered_while_it_has_the_focus(page, served):
    visit(page, served)
    page.press("#more summary")
    page.run("scrollTo(0, 0); model.focus()")
    seen = []
    while (focused := page.browser.switch_to.active_element).get_attribute("id") != "open":
        assert page.is_uncovered(focused) and page.is_uncovered("#compose")
        seen.append(focused.get_attribute("name") or focused.get_attribute("id"))
        page.hands().send_keys("\t").perform()
    assert {"beats", "seed"} <= set(seen)


def test_undo_past_an_added_part_never_widens_the_selection_and_redo_outlives_a_reload(page, served):
    open_duet(page, served)
    page.find("#first-bar").send_keys("2")
    page.press("#accompany")
    wait_for_piece(page, 2)
    assert page.text("#selected") == "of Piano"
    page.press("#undo")
    wait_for_piece(page, 1)
    assert page.text("#selected").startswith("Drag over the roll")
    page.browser.refresh()
    wait_for_piece(page, 1)
    page.press("#redo")
    wait_for_piece(page, 2)
    assert (page.value("#first-bar"), page.text("#selected")) == ("2", "of Piano")
    page.press("#undo")
    wait_for_piece(page, 1)
    page.press("#rewrite")
    page.wait_for(".notice.error", "Select the bars")


def test_the_forms_seed_is_named_while_folded_and_is_not_an_edits(page, served):
    open_duet(page, served)
    page.press("#more summary")
    page.find("#seed").send_keys("7")
    page.press("#more summary")
    assert page.text("#more summary") == "More options (seed 7)"
    drag(page, (0, 2), (0, 2))
    page.press("#rewrite")
    wait_for_piece(page, 2)
    assert kept(served, 2).record["seed"] != 7


def test_bars_that_the_piece_lacks_are_refused(page, served):
    open_duet(page, served)
    page.find("#first-bar").send_keys("200\t204")
    page.press("#rewrite")
    page.wait_for(".notice.error", "This piece has bars 1 to 6.")
    assert Pieces(served.out).numbers() == [1]


def test_cancelling_leaves_no_other_pieces_sheet_on_view(page, served, monkeypatch):
    may_draw = threading.Event()
    svg = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 1"/>'
    monkeypatch.setattr("stavemill.studio.making.routes.sheet_music", lambda *_: may_draw.wait(30) and [svg])
    shown = "return document.querySelector('#sheet img').checkVisibility({ visibilityProperty: true })"
    keep(served, duet())
    open_duet(page, served)
    may_draw.set()
    page.press("[name=picture][value=sheet]")
    page.find("#sheet img")
    may_draw.clear()
    page.press("#piece-1 .open")
    page.wait_for("#title", "1. ")
    page.press(".busy button")
    page.find("#draw")
    assert not page.run(shown)
    may_draw.set()
    page.press("#draw")
    until(lambda: page.run(shown))


def test_a_continuation_opens_at_its_new_bars(page, served):
    open_duet(page, served, n_bars=40)
    page.choose("#continue-beats", "16 beats more")
    page.press("#continue")
    wait_for_piece(page, 2)
    assert page.text(".time").startswith("1:20 ") and page.value("#passage") == "Bars 23–44"
    page.run("picture.scrollIntoView()")
    assert page.is_uncovered("[aria-label='Chords of bar 41']")


def test_pieces_from_another_tab_leave_no_hole_in_the_list(page, served):
    open_duet(page, served)
    for _ in range(14):
        keep(served, duet())
    page.press("#piece-1 .open")
    until(lambda: len(page.texts(".piece")) == 15)


def test_again_leaves_the_form_alone_while_a_piece_is_being_made(page, served, monkeypatch):
    visit(page, served)
    page.press("[name=beats][value='32']")
    page.press("#compose")
    wait_for_piece(page, 1)
    may_finish = threading.Event()
    monkeypatch.setattr(Generator, "generate", lambda _, __, report: may_finish.wait(30) and report(1))
    page.press("[name=control-genre][value=folk]")
    page.press("#compose")
    page.press("#again")
    assert page.value("[name=control-genre]:checked") == "folk"
    page.press(".busy button")
    may_finish.set()


def test_arrow_keys_add_no_instrument_and_space_plays_after_a_click(page, served):
    open_duet(page, served)
    page.find("#player-to-add").send_keys(DOWN, DOWN)
    assert not page.texts("#players button")
    page.press("#add-player")
    page.hands().send_keys(" ").perform()
    page.wait_for(".play", "Pause")
    assert len(page.texts("#players button")) == 1
    page.run("document.getElementById('player-to-add').focus()")
    page.hands().send_keys("\t ").perform()
    assert len(page.texts("#players button")) == 2
