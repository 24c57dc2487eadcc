import base64
import io
import wave

import numpy as np
import pytest
from bs4 import BeautifulSoup

from stavemill.formats import piano_roll_png
from stavemill.score import Score
from tests.formats.made_scores import full_score, melody


@pytest.fixture
def no_fluidsynth(monkeypatch):
    monkeypatch.setenv("PATH", "")


def shown(score):
    return BeautifulSoup(score._repr_html_(), "html.parser")


def contents(element):
    return base64.b64decode(element["src"].partition(",")[2])


def sound_of(page):
    with wave.open(io.BytesIO(contents(page.audio))) as file:
        return np.frombuffer(file.readframes(-1), np.int16), file.getframerate()


def test_a_score_shows_its_roll_and_its_title_as_text():
    page = shown(full_score())
    assert contents(page.img) == piano_roll_png(full_score())
    assert page.p.string == f"{full_score().title} · Dvořák · 6 notes · 0:03"


@pytest.mark.parametrize("plain", [False, True])
def test_the_player_has_the_notes_with_or_without_fluidsynth(plain, request):
    if plain:
        request.getfixturevalue("no_fluidsynth")
    samples, rate = sound_of(shown(melody(1, [2, 2], [69, 64])))
    hertz = [np.abs(np.fft.rfft(samples[second * rate :][:rate])).argmax() for second in (0, 1)]
    assert hertz == pytest.approx([440, 330], abs=3)


def test_a_long_score_plays_its_opening_and_says_so(no_fluidsynth):
    page = shown(melody(1, [10] * 11 + [100_000, 1]))
    samples, rate = sound_of(page)
    assert 55 < len(samples) / rate < 70 and "opening" in page.p.string


def test_a_score_without_notes_has_no_player():
    page = shown(Score.from_notes(4, [], [], []))
    assert page.img and not page.audio
