import numpy as np
import pytest

from stavemill.score import Key, Meter, Score, Tempo
from stavemill.score.bars import bar_edges
from stavemill.score.ticks import at_resolution, exact_resolution, to_seconds, to_ticks


def test_seconds_follow_each_tempo_and_120_before_the_first():
    score = Score.from_notes(4, 0, [40], 60, tempos=(Tempo(8, 60), Tempo(16, 240)))
    assert to_seconds(score, [0, 4, 8, 10, 16, 40]) == pytest.approx([0, 0.5, 1, 1.5, 3, 4.5])
    assert [to_ticks(score, seconds) for seconds in (0, 0.5, 1.5, 4.5)] == pytest.approx([0, 4, 10, 40])
    assert to_seconds(Score.from_notes(4, 0, [4], 60, tempos=(Tempo(0, 30),)), 4) == 2


def test_another_resolution_moves_every_time_to_the_nearest_tick():
    changes = {"meters": (Meter(17, 3, 4),), "keys": (Key(17, 1),), "tempos": (Tempo(17, 90),)}
    moved = at_resolution(Score.from_notes(10, [0, 17], [1, 10], 60, **changes), 4)
    assert (moved.onset.tolist(), moved.duration.tolist()) == ([0, 7], [1, 4])
    assert [moved.meters[0].tick, moved.keys[0].tick, moved.tempos[0].tick] == [7, 7, 7]


def test_a_meter_halfway_between_two_ticks_stays_on_its_bar_line():
    score = Score.from_notes(4, [0, 5], 4, 60, barlines=np.array([0, 5]), meters=(Meter(5, 3, 4),))
    moved = at_resolution(score, 2)
    assert moved.meters[0].tick == moved.barlines[1] == moved.onset[1] == 2


def test_the_exact_resolution_holds_onsets_and_lengths():
    assert exact_resolution(Score.from_notes(480, [0, 240], [160, 480], 60)) == 6


def test_bars_are_added_in_the_meter_in_force_up_to_the_last_note():
    score = Score.from_notes(2, [0], 15, 60, meters=(Meter(0, 3, 4), Meter(12, 2, 4)))
    assert bar_edges(score).tolist() == [0, 6, 12, 16]
