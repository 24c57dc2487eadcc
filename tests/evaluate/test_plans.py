"""Adherence to a plan, on music whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest

from stavemill.evaluate import Options
from stavemill.evaluate.measures.classifier import fit_classifier, random_windows
from stavemill.evaluate.measures.features import N_EXPRESSION_FEATURES
from stavemill.evaluate.measures.harmony import chord_agreement, ends_on_tonic
from stavemill.evaluate.plans import follow_plans
from stavemill.generate import Generator
from stavemill.score import Score
from tests.train.tiny_runs import make_run, tune


def chords(*bars):
    notes = [(4 * bar, 4, pitch) for bar, chord in enumerate(bars) for pitch in chord]
    return Score.from_notes(1, *zip(*notes, strict=True))


def test_chords_agree_by_their_root_and_third():
    c_major, c_minor, f_major, a_minor_7 = (48, 64, 67), (48, 63, 67), (53, 60, 69), (45, 60, 64, 67)
    asked = chords(c_major, f_major)
    assert chord_agreement(asked, asked, 8) == (1, 1)
    assert chord_agreement(asked, chords(c_minor, f_major), 8) == (0.5, 0.5)
    assert chord_agreement(asked, chords(a_minor_7, f_major), 4) == (1, 0)
    assert ends_on_tonic(asked, 5) and not ends_on_tonic(asked, 0)


def test_the_constraints_carry_an_untrained_model_which_alone_follows_nothing(dataset, tmp_path):
    generator = Generator(make_run(dataset.path, tmp_path, steps=1, context=256))
    found = follow_plans(generator, dataset, dataset.songs("test"), Options(n_plans=3))
    for measure in ("instrument_precision", "ends_on_tonic"):
        assert found[measure].unaided.mean < 0.5 and found[measure].by_default.mean == 1
    assert found["density_class"].by_default.mean == 1


@pytest.mark.parametrize(("n_features", "is_heard"), [(None, True), (-N_EXPRESSION_FEATURES, False)])
def test_only_the_judge_with_expression_hears_loudness(n_features, is_heard):
    def played(number, velocity):
        return replace(tune(number), velocity=np.full(len(tune(number)), velocity))

    rng = np.random.default_rng(0)
    windows = {
        name: [each[:n_features] for n in range(8) for each in random_windows(played(n, velocity), 2, rng)]
        for name, velocity in (("calm", 30), ("wild", 110))
    }
    heard = fit_classifier(windows).predict([played(50, 30), played(50, 110)])
    assert (heard == ["calm", "wild"]) == is_heard
