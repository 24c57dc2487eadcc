import math
from pathlib import Path

import muspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stavemill.evaluate import (
    bar_groove_consistency,
    groove_consistency,
    pitch_class_entropy,
    scale_consistency,
)
from stavemill.evaluate.estimates import Estimate, balanced, estimate
from stavemill.evaluate.excerpts import opening
from stavemill.evaluate.pieces import mean_quality, metrics_of
from stavemill.formats import read
from stavemill.score import Meter, Score, Track

CASES = Path(__file__).parents[1] / "formats" / "cases"
NOTE = st.tuples(st.integers(0, 1200), st.integers(1, 200), st.integers(0, 127), st.integers(0, 2))


def assert_equal_to_muspy(score, music):
    ours = [pitch_class_entropy(score), scale_consistency(score), groove_consistency(score)]
    theirs = [
        muspy.pitch_class_entropy(music),
        muspy.scale_consistency(music),
        muspy.groove_consistency(music, 48),
    ]
    assert ours == pytest.approx(theirs, abs=1e-12, nan_ok=True)


def from_rows(notes, resolution):
    return Score.from_notes(resolution, *np.reshape(notes, (-1, 4)).T, [Track(0), Track(40), Track(0, True)])


@given(st.lists(NOTE, max_size=40), st.sampled_from([1, 5, 12, 24, 96, 480]))
def test_equal_to_muspy_at_any_resolution(notes, resolution):
    score = from_rows(notes, resolution)
    assert_equal_to_muspy(score, score.to_muspy().adjust_resolution(12))


@given(st.lists(NOTE, max_size=40))
def test_the_opening_is_what_muspy_trims_to(notes):
    score = from_rows(notes, 12)
    assert_equal_to_muspy(opening(score), score.to_muspy().trim(64 * 12))


def test_equal_to_muspy_on_score_files():
    scores = [read(path) for path in CASES.glob("*.musicxml")]
    assert len(scores) > 30
    for score in scores:
        assert_equal_to_muspy(score, score.to_muspy().adjust_resolution(12))


def waltz(n_bars=9, pickup=0, **details):
    onset = (pickup + 36 * np.arange(n_bars)[:, None] + [0, 18, 24]).ravel()
    return Score.from_notes(12, onset, 6, 60, **details)


def test_a_steady_waltz_is_steady_only_in_its_own_bars():
    score = waltz(meters=(Meter(0, 3, 4),))
    assert bar_groove_consistency(score) == 1
    assert groove_consistency(score) < 0.95


def test_a_pickup_is_not_compared_and_a_changed_bar_is():
    score = waltz(5, pickup=12, barlines=np.array([0, 12, 48, 84, 120, 156]))
    assert bar_groove_consistency(score) == 1
    # One note is missing from the second of the four closed bars, so two of three pairs differ at a step.
    assert bar_groove_consistency(score.select(score.onset != 66)) == pytest.approx(1 - 2 / (3 * 36))


@pytest.mark.parametrize(
    "score", [waltz(), waltz(1, meters=(Meter(0, 3, 4),)), waltz(0, meters=(Meter(0, 3, 4),))]
)
def test_groove_by_bars_needs_two_known_bars(score):
    assert math.isnan(bar_groove_consistency(score))


def test_undefined_values_are_counted_and_not_averaged():
    drums = Score.from_notes(12, [0, 48], 6, 38, tracks=[Track(0, True)])
    fifth = Score.from_notes(12, 0, 6, [60, 67])
    quality = mean_quality([metrics_of(score) for score in [drums, fifth]])
    assert quality.pitch_class_entropy == Estimate(1.0, None, n=1, n_undefined=1)
    assert quality.groove_consistency == Estimate(1.0, None, n=1, n_undefined=1)


def test_intervals():
    assert estimate([1, 2, 3, 4]).margin == pytest.approx(1.96 * math.sqrt(5 / 3) / 2)
    assert estimate([]) == Estimate(None, None, 0)
    assert balanced([Estimate(1.0, 0.3, 900), Estimate(0.0, 0.4, 3)]) == Estimate(
        0.5, pytest.approx(0.25), 903
    )
