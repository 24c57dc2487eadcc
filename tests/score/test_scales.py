import pytest

from stavemill.score import Key, Score, Track
from stavemill.score.scales import best_key, pitch_counts, scale_fits


@pytest.mark.parametrize("fifths", range(-5, 7))
def test_a_scale_gives_its_own_key_whatever_the_drums_play(fifths):
    scale = [60 + 7 * fifths % 12 + step for step in (0, 2, 4, 5, 7, 9, 11)]
    drums = [scale[0] + 1] * 20
    score = Score.from_notes(1, 0, 1, scale + drums, [0] * 7 + [1] * 20, [Track(), Track(0, True)])
    assert best_key(score) == Key(0, fifths)
    fits = scale_fits(pitch_counts(score))
    assert (fits.argmax(), sorted(fits)[-3:]) == (scale[0] % 12, [6, 6, 7])


def test_among_keys_that_fit_equally_the_one_with_the_fewest_signs_wins():
    assert best_key(Score.from_notes(1, 0, 1, [62, 66, 69])).fifths == 1
    assert best_key(Score.from_notes(1, [], [], [])).fifths == 0
