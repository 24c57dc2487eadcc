"""Chords, densities, ranges, takes and "like this piece"."""

from dataclasses import replace

import numpy as np
import pytest

from stavemill.common import StavemillError
from stavemill.score import ChordSymbol, Score, Track, parse_chord
from tests.browser import fits, needs_browser
from tests.studio.served import ENTER, ESCAPE, until
from tests.studio.test_making_page import drag, duet, keep, kept, notes, open_duet, visit, wait_for_piece
from tests.studio.test_server import client, upload  # noqa: F401

pytest.importorskip("flask")
from stavemill.studio.making.chords import chord_row, typed_over
from stavemill.studio.making.orders import Order, to_request
from stavemill.studio.making.pieces import StoredPiece

ROW = "return [...document.querySelectorAll('.chords input')].map(field => field.value)"


def lead_sheet(*chords):
    """Each chord is a beat and a name."""
    return replace(
        duet(), chords=tuple(ChordSymbol(int(480 * beat), parse_chord(name)) for beat, name in chords)
    )


def chord_field(page, bar):
    return page.find(f"[aria-label='Chords of bar {bar}']")


def test_the_row_shows_each_bar_as_it_would_be_typed():
    score = lead_sheet((0, "D"), (4, "G"), (6, "A7"), (11, "Bm"), (15.75, "Em"), (20, "N.C."))
    row = [bar["text"] for bar in chord_row(StoredPiece(1, score, {}), 1, 6)]
    assert row == ["D", "G A7", "A7 / / Bm", "Bm", "Em", ""]
    retyped = replace(score, chords=typed_over(score, score.chords, dict(enumerate(row[:5], 1))))
    assert [bar["text"] for bar in chord_row(StoredPiece(1, retyped, {}), 1, 6)] == row


def test_a_guessed_chord_lasts_through_rests_but_not_through_a_silent_bar():
    onset = np.repeat([0, 1, 4, 7, 12, 15], 3)
    score = Score.from_notes(1, onset, 1, np.tile([48, 64, 67], 6), barlines=np.arange(0, 16, 4))
    assert [bar["text"] for bar in chord_row(StoredPiece(1, score, {}), 1, 4)] == ["C", "C", "", "C"]


def test_a_typed_chord_lasts_for_its_own_bar():
    score = lead_sheet((0, "D"))
    assert typed_over(score, score.chords, {2: "Gm"}) == lead_sheet((0, "D"), (4, "Gm"), (8, "D")).chords


def test_guesses_are_asked_for_only_where_a_chord_was_typed():
    piece = StoredPiece(1, duet(), {"typed_chords": {"2": "Gm"}})
    near, far = (to_request(Order(task="accompany", piece=1, bars=bars), piece) for bars in ((1, 3), (4, 6)))
    assert ChordSymbol(1920, parse_chord("Gm")) in near.accompany.chords and not far.accompany.chords


def test_parts_that_go_by_one_name_cannot_be_asked_for_different_things():
    piece = StoredPiece(1, replace(duet(), tracks=(Track(40), Track(40))), {})
    order = {"task": "rewrite", "piece": 1, "bars": (1, 2), "density": {"Violin (2)": "low"}}
    assert to_request(Order(**order, parts=[1]), piece).density == {"": "low"}
    with pytest.raises(StavemillError, match="one at a time"):
        to_request(Order(**order, parts=[0, 1]), piece)


def test_the_row_is_heard_with_what_was_typed(client, monkeypatch):  # noqa: F811
    monkeypatch.setattr("stavemill.studio.playback.can_render_audio", lambda: False)
    upload(client, duet())
    heard = client.get("/api/pieces/1/sound?start=2&stop=4&mute=0&mute=1&chords=&typed=2:Eb/G").json["notes"]
    assert {note[:2] for note in map(tuple, heard)} == {(0, 2)}
    assert sorted(note[2] for note in heard) == [43, 55, 58, 63]


@needs_browser
def test_chords_are_typed_over_the_row_and_go_with_a_new_parts_range_and_density(page, served):
    page.resize(390, 700)
    keep(served, lead_sheet((0, "D")))
    visit(page, served)
    chord_field(page, 1).click()
    page.hands().send_keys("H9z", ENTER).perform()
    page.wait_for(".notice.error", "Bar 1: ")
    page.hands().send_keys("Eb | Ab Bb7", ENTER).perform()
    until(lambda: page.run(ROW) == ["H9z", "Eb", "Ab Bb7", "D", "D", "D"])
    page.hands().send_keys("oops", ESCAPE, ESCAPE).perform()
    page.browser.refresh()
    until(lambda: page.run(ROW) == ["D", "Eb", "Ab Bb7", "D", "D", "D"])

    page.find("#new-part-wishes .range").send_keys("C3-C4")
    page.choose("#new-part-wishes .density", "Many notes")
    page.press("#accompany")
    wait_for_piece(page, 2)
    piece = kept(served, 2)
    added = piece.score.select(piece.score.track == 2)
    assert 48 <= added.pitch.min() <= added.pitch.max() <= 60
    assert piece.record["plan"] == {"density": {"piano": "high"}, "ranges": {"piano": "C3-C4"}}
    assert [symbol.chord.name for symbol in piece.score.chords] == ["D", "Eb", "Ab", "Bb7", "D"]
    assert page.run(ROW)[1:3] == ["Eb", "Ab Bb7"] and not page.texts("#typed") and fits(page.browser)


@needs_browser
def test_takes_of_a_rewrite_are_switched_between_and_each_undoes_to_the_original(page, served):
    open_duet(page, served)
    drag(page, (0, 3), (0, 4))
    page.find("#rewrite-wishes .range").send_keys("C4-G4")
    page.choose("#n-takes", "3 takes")
    page.press("#rewrite")
    wait_for_piece(page, 2)
    assert page.texts("#takes span") == ["Take 1", "Take 2", "Take 3"]
    takes = [
        notes(kept(served, n).score, lambda beat, track: track == 0 and 8 <= beat < 16) for n in (2, 3, 4)
    ]
    assert len(set(map(tuple, takes))) == 3 and all(60 <= note[2] <= 67 for take in takes for note in take)
    page.play(0)
    page.press("#takes [value='4']")
    wait_for_piece(page, 4)
    assert page.text("#title") == "4. Our duet (Anna rewritten in bars 3–4, take 3)"
    assert page.text(".play") == "Pause" and page.text("#selected") == "of Anna"
    page.press("#undo")
    wait_for_piece(page, 1)


@needs_browser
def test_like_these_bars_is_a_new_piece_of_their_length(page, served):
    open_duet(page, served)
    page.find("#first-bar").send_keys("2\t5")
    assert page.text("#like") == "Like these bars"
    page.press("#like")
    wait_for_piece(page, 2)
    assert "like bars 2–5 of piece 1" in page.text("#facts") and len(page.run(ROW)) == 4
    assert kept(served, 2).score.instruments == duet().instruments and not page.value("#first-bar")


@needs_browser
def test_a_new_piece_takes_chords_and_a_form_and_again_repeats_them(page, served):
    visit(page, served)
    assert not page.texts("#chords, #edits")
    page.press("[name=band][value='Solo piano']")
    page.press("[name=beats][value='32']")
    page.press("#more summary")
    page.choose("[name=control-time_signature]", "4/4")
    page.choose("[name=control-key]", "D minor")
    page.find("#chords").send_keys("Dm | A7")
    page.find("#form").send_keys("ABAB")
    page.find("#player-wishes .range").send_keys("C4-C5")
    page.press("#compose")
    wait_for_piece(page, 1)
    page.press("#again")
    wait_for_piece(page, 2)
    assert page.run(ROW) == ["Dm", "A7"] * 4 and "form: ABAB" in page.text("#facts")
    assert "D minor" in page.texts("#facts dd")[1]
    assert set(kept(served, 2).score.pitch) <= set(range(60, 73))
