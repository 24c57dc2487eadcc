from dataclasses import replace

import numpy as np
import pytest

from stavemill.analysis.beat import grid_fit
from stavemill.formats import (
    ScoreError,
    read_bytes,
    read_midi,
    read_muspy_json,
    to_midi,
    to_musicxml,
    to_muspy_json,
)
from stavemill.score import Meter, Score, Tempo, Track
from stavemill.score.excerpts import excerpt
from stavemill.score.ticks import lead_in_ticks
from stavemill.tokenize import ENCODINGS, get_encoding
from tests.formats.made_scores import notes_of
from tests.formats.midi.songs import shifted_song, song_file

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


@pytest.mark.parametrize(("tempo", "start"), [(90, 0), (150, 0), (137, 0), (120, 70)])
def test_a_steady_recording_is_a_performance_unless_it_keeps_to_the_click(tempo, start):
    ticks = np.cumsum(np.tile([2, 1, 1, 3, 1], 40)) * 120 * 120 / tempo
    assert through_midi(start + ticks + np.random.default_rng(0).normal(0, 5, len(ticks))).is_performance


def test_notes_that_gather_only_at_sevenths_of_the_stated_beat_fit_no_grid():
    assert through_midi(EIGHTHS * 2 / 7 + np.random.default_rng(0).normal(0, 6, 300), 100).is_performance


@pytest.mark.parametrize("start", [45, 120, 200, 250, 437, 600, 1111, 1860, 2000])
@pytest.mark.parametrize("meter", [(4, 4), (3, 4)])
def test_the_bar_lines_move_to_the_notes(start, meter):
    data = song_file(start, meter[0])
    score, as_saved = read_midi(data), read_midi(data, bar_lines="keep")
    assert notes_of(score) == notes_of(as_saved) and as_saved.barlines[1] == 480 * meter[0]
    assert (score.warnings, score.meters) == (("shifted_beat",), (Meter(0, *meter),))
    assert score.barlines.tolist() == [0, *range(start % (480 * meter[0]), score.end_tick, 480 * meter[0])]
    assert grid_fit(score) == pytest.approx(1)


@pytest.mark.parametrize("start", [0, 240, 437, 960])
@pytest.mark.parametrize("beats", [3, 4])
def test_a_file_in_one_four_gets_its_meter_and_downbeat(start, beats):
    score = shifted_song(start, beats=beats, claimed=(1, 4))
    assert score.meters == (Meter(0, beats, 4),)
    assert score.barlines.tolist() == sorted({0, *range(start, score.end_tick, 480 * beats)})
    assert score.warnings == ("guessed_meter", "shifted_beat")[: 2 if start % 480 else 1]


def test_later_meters_move_with_their_bar_lines():
    song = read_midi(song_file(100), bar_lines="keep")
    meters = (Meter(0, 4, 4), Meter(1920 * 10, 2, 4))
    score = read_midi(to_midi(replace(song, meters=meters, barlines=song.barlines[:11])))
    assert score.meters == (meters[0], Meter(1920 * 10 + 100, 2, 4))
    assert score.barlines[-5:].tolist() == [1920 * 9 + 100 + 960 * n for n in (0, 2, 3, 4, 5)]


RIGHT = {
    "on the beat": 480 * np.arange(100),
    "off beats alone": 480 * np.arange(100) + 240,
    "a little late": 480 * np.arange(100) + 12,
    "dragging": 480 * np.arange(100) + np.random.default_rng(0).normal(30, 14, 100),
    "tresillo": np.cumsum(np.tile([360, 360, 240], 40)),
    "swing": np.cumsum(np.tile([320, 160], 50)),
    "too few to tell": 480 * np.arange(12) + 100,
}


@pytest.mark.parametrize("onset", RIGHT.values(), ids=RIGHT)
def test_a_file_that_is_right_is_not_moved(onset):
    score = read_midi(to_midi(Score.from_notes(480, onset, 50, 38, 0, [Track(0, True)])))
    assert (score.warnings, score.is_performance) == ((), False) and not (score.barlines % 1920).any()


def test_a_downbeat_is_not_sought_in_a_file_that_has_its_beat_and_meter():
    assert shifted_song(480).barlines[1] == 1920


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize(("start", "pickup_beats"), [(300, 1), (437, 1), (1111, 3), (1860, 4)])
def test_the_tokens_are_those_of_the_song_on_the_grid(name, start, pickup_beats):
    encoding, score = get_encoding(name), shifted_song(start, pickup=True)
    on_grid = read_midi(song_file(480 * pickup_beats, pickup=True), bar_lines="4/4")
    assert on_grid.warnings == () and on_grid.barlines[1] == 480 * pickup_beats
    for each in (score, read_muspy_json(to_muspy_json(score))):
        assert encoding.encode(each).tokens.tolist() == encoding.encode(on_grid).tokens.tolist()


@pytest.mark.parametrize("start", [437, 735, 1860 + 7])
@pytest.mark.parametrize("beats", [3, 4])
def test_a_shifted_score_keeps_its_bars_through_midi(start, beats):
    score = shifted_song(start, beats=beats)
    back = read_midi(to_midi(score))
    assert (back.barlines.tolist(), back.meters) == (score.barlines.tolist(), score.meters)
    assert notes_of(back) == notes_of(score) and lead_in_ticks(back) == lead_in_ticks(score) > 0


def test_its_sheet_music_opens_with_a_plain_pickup():
    on_grid = read_midi(song_file(960, pickup=True), bar_lines="4/4")
    written = to_musicxml(shifted_song(733, pickup=True))
    assert written == to_musicxml(on_grid) and read_bytes(written, "a.musicxml").onset[0] > 0


def test_its_later_bars_need_no_lead_in():
    score = read_midi(song_file(437, 3), bar_lines="3/8")
    assert lead_in_ticks(score) and not lead_in_ticks(excerpt(score, *score.barlines[[2, 5]].tolist()))


def test_a_user_can_overrule_the_reader():
    late_downbeat, recording = song_file(480), to_midi(Score.from_notes(480, RUBATO, 50, 60))
    assert read_midi(late_downbeat, bar_lines=" Find").barlines[:3].tolist() == [0, 480, 2400]
    assert read_midi(late_downbeat, bar_lines="2 / 4").barlines[:3].tolist() == [0, 480, 1440]
    assert read_midi(late_downbeat, bar_lines="none").is_performance
    assert read_midi(recording).is_performance and not read_midi(recording, bar_lines="keep").is_performance
    with pytest.raises(ScoreError, match=r"a\.mid.*'yes'.*keep, find, none"):
        read_midi(recording, "a.mid", "yes")
