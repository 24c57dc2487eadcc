from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from stavemill.common import StavemillError
from stavemill.score import Meter, Score, Tempo, Track
from stavemill.score.edits import difference


def rows(score, scale=1):
    columns = (score.onset * scale, score.duration * scale, score.pitch, score.velocity, score.track)
    return Counter(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_the_difference_is_the_least_that_turns_one_score_into_the_other(seed):
    random = np.random.default_rng(seed)

    def some_notes(resolution, n_tracks):
        onset, duration, pitch = random.integers(1, 3, (3, random.integers(40)))
        track = random.integers(n_tracks, size=len(onset))
        return Score.from_notes(
            resolution, onset * resolution, duration * resolution, pitch, track, [Track()] * n_tracks
        )

    before, after = some_notes(2, 2), some_notes(6, 3)
    edit = difference(before, after)
    assert (edit.scale, edit.new_tracks) == (3, range(2, 3))
    assert rows(before.select(edit.removed), 3) == rows(before, 3) - rows(after)
    assert rows(edit.added) == rows(after) - rows(before, 3)


def test_a_continuation_has_new_bars_and_only_the_marks_that_change_something():
    before = Score.from_notes(1, [0, 4], 4, 60, meters=(Meter(0, 4, 4),), tempos=(Tempo(0, 90),))
    meters, tempos = (Meter(0, 4, 4), Meter(16, 3, 4)), (Tempo(0, 90), Tempo(16, 90), Tempo(22, 60))
    after = Score.from_notes(2, [0, 8, 16, 22], [8, 8, 2, 2], 60, meters=meters, tempos=tempos)
    edit = difference(before, after)
    assert edit.new_bars.tolist() == [16, 22, 28]
    assert (edit.meters, edit.tempos) == (meters[1:], tempos[2:])
    assert not len(difference(before, before).new_bars)


def test_other_tracks_are_no_edit():
    score = Score.from_notes(1, [0], 1, 60)
    with pytest.raises(StavemillError, match="keeps a score's tracks"):
        difference(score, replace(score, tracks=(Track(40),)))
