import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from stavemill.common import StavemillError
from stavemill.formats import piano_roll_png
from stavemill.score import Meter, Score, Track

BLUE, ORANGE = (0x2F, 0x6F, 0xDE), (0xE8, 0x79, 0x2B)
DUET = Score.from_notes(1, [0, 4], 4, [48, 72], [0, 1], [Track(0), Track(40)])


def pixels(score, beats=None):
    return np.asarray(Image.open(io.BytesIO(piano_roll_png(score, beats))))


def places(picture, colour):
    """The rows and columns of a colour, below the legend."""
    return np.nonzero((picture[36:] == colour).all(axis=2))


def test_each_instrument_has_a_colour_with_time_across_and_pitch_up():
    picture = pixels(DUET)
    (piano_rows, piano_columns), (violin_rows, violin_columns) = (
        places(picture, BLUE),
        places(picture, ORANGE),
    )
    assert piano_columns.max() < violin_columns.min() and violin_rows.max() < piano_rows.min()
    assert all((picture[:36] == colour).all(axis=2).any() for colour in (BLUE, ORANGE))


def test_beats_cut_the_picture_short():
    picture = pixels(DUET, beats=4)
    assert np.ptp(places(picture, BLUE)[1]) > 0.9 * picture.shape[1]
    assert not (picture == ORANGE).all(axis=2).any()


@pytest.mark.parametrize(
    "score",
    [
        Score.from_notes(4, [], [], [], tracks=()),
        Score.from_notes(1, np.arange(128) * 1000, 1, range(128), range(128), [Track(n) for n in range(128)]),
    ],
)
def test_the_size_stays_sensible(score):
    height, width, _ = pixels(score).shape
    assert width == 1400 and 300 < height < 900


def test_beats_must_be_positive():
    with pytest.raises(StavemillError, match="positive"):
        piano_roll_png(DUET, 0)


def test_a_narrow_picture_is_filled_too():
    picture = np.asarray(Image.open(io.BytesIO(piano_roll_png(DUET, width=640))))
    assert picture.shape[1] == 640 and places(picture, ORANGE)[1].max() > 600


@pytest.fixture
def texts(monkeypatch):
    """Each text that is drawn, with the box that it covers."""
    drawn, draw_text = [], ImageDraw.ImageDraw.text

    def record(draw, place, text, colour, font, anchor):
        drawn.append((text, draw.textbbox(place, text, font, anchor)))
        draw_text(draw, place, text, colour, font, anchor)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", record)
    return drawn


def overprinted(texts):
    return [
        (one, other)
        for index, (one, a) in enumerate(texts)
        for other, b in texts[:index]
        if a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
    ]


@pytest.mark.parametrize(
    ("barlines", "numbers"),
    [
        ([0, 16, 32], "1 2 3"),
        ([0, 4, 20, 36], "0 1 2 3"),
        ([0, *range(1, 321, 16)], "1 2 3 4"),
        ([0, 16, 17, 18, *range(34, 300, 16)], "1 2 5 6"),
    ],
)
def test_bars_are_numbered_as_in_sheet_music_and_no_number_overprints(texts, barlines, numbers):
    details = {"barlines": np.array(barlines), "meters": (Meter(0, 4, 4),)}
    piano_roll_png(Score.from_notes(4, barlines, 1, 38, tracks=[Track(0, True)], **details))
    assert [text for text, _ in texts if text.isdigit()][:4] == numbers.split()
    assert not overprinted(texts)
