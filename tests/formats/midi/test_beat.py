import numpy as np
import pytest

from stavemill.formats import read_midi, to_midi
from stavemill.score import Meter, Score, Tempo

RANDOM = np.random.default_rng(0)
EIGHTHS = 240 * np.arange(1, 301)
RUBATO = np.cumsum(RANDOM.normal(290, 40, 300))


def through_midi(onset, tempo=120):
    return read_midi(to_midi(Score.from_notes(480, onset, 50, 60, tempos=(Tempo(0, tempo),))))


@pytest.mark.parametrize("n_notes", [60, 300])
def test_a_recording_is_marked_and_loses_the_default_meter_and_tempo(n_notes):
    score = through_midi(RUBATO[:n_notes])
    assert (score.is_performance, score.meters, score.tempos) == (True, (), ())
    assert score.onset.tolist() == RUBATO[:n_notes].astype(int).tolist()


def test_a_recording_keeps_any_other_tempo_since_that_gives_its_speed():
    score = through_midi(RUBATO, 117)
    assert (score.is_performance, score.tempos) == (True, (Tempo(0, 117),))


@pytest.mark.parametrize(
    "onset",
    [
        EIGHTHS,
        EIGHTHS + 37,
        EIGHTHS + RANDOM.normal(0, 25, 300),
        EIGHTHS * 2 / 5,
        EIGHTHS * 2 / 7,
        RUBATO[:9],
    ],
    ids=["exact", "late", "played to a click", "quintuplets", "septuplets", "too few to tell"],
)
def test_music_that_follows_its_beat_is_not(onset):
    score = through_midi(onset)
    assert (score.is_performance, score.meters, score.tempos) == (False, (Meter(0, 4, 4),), (Tempo(0, 120),))
