from dataclasses import replace

import numpy as np

from stavemill.pipeline.building.shards.facts import describe
from stavemill.score import Meter, Score, Tempo, Track

RIDE = 51


def test_drums_are_no_part_of_the_line_that_marks_an_exercise():
    bass = np.random.default_rng(0).integers(28, 48, 64)
    onset = np.arange(64)
    alone = Score.from_notes(1, onset, 1, bass)
    tracks = [Track(32), Track(0, True)]
    under_a_ride = Score.from_notes(
        1, [*onset, *onset], 1, [*bass, *[RIDE] * 64], [0] * 64 + [1] * 64, tracks
    )
    assert describe(under_a_ride)["repeated_figure"] == describe(alone)["repeated_figure"] < 0.5
    drums_alone = describe(under_a_ride.select(under_a_ride.is_drum))
    assert (drums_alone["repeated_figure"], drums_alone["even_rhythm"]) == (0, 0)


def test_a_performance_has_a_length_in_seconds_but_no_meter_or_tempo():
    score = Score.from_notes(1, [0], 4, 60, meters=(Meter(0, 4, 4),), tempos=(Tempo(0, 60),))
    names = ("is_performance", "time_signature", "tempo", "seconds")
    assert [describe(score)[name] for name in names] == [False, "4/4", 60, 4]
    assert [describe(replace(score, is_performance=True))[name] for name in names] == [True, None, None, 4]
