"""What training does to the weights, seen from outside."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.generate import Generator, Request
from stavemill.model.checkpoints import BEST, LAST, read_progress
from stavemill.train import open_run
from stavemill.train.batches import Windows
from stavemill.train.scoring import score_examples
from stavemill.train.stepping.process_group import ProcessGroup
from stavemill.train.stepping.stepper import Stepper
from stavemill.train.stepping.threads import open_threads
from tests.train.tiny_runs import CPU, MICRO, make_dataset, make_run, plan_for


def test_a_model_learns_to_follow_a_control_with_the_mask_off(data, tmp_path):
    run = make_run(
        data, tmp_path / "run", controls="genre", steps=150, context=256, drop_controls=False, fill=0
    )
    for genre, instruments in (("folk", {"violin"}), ("jazz", {"piano", "drums"})):
        request = Request({"genre": [genre]}, n=12, seed=0, beats=2, guidance=1, mask_instruments=False)
        heard = [set(sample.score.instruments) for sample in Generator(run).generate(request)]
        assert sum(each <= instruments for each in heard) >= 10


def test_best_holds_the_weights_with_the_lowest_validation_loss(data, tmp_path, monkeypatch):
    step = Stepper.step

    def worsen(self, number, examples):
        if number == 5:
            self.model.head.weight.data *= -50
        return step(self, number, examples)

    monkeypatch.setattr(Stepper, "step", worsen)
    run = make_run(data, tmp_path / "run", valid_every=2, dropout=0.2)
    assert (read_progress(run.path, BEST).step, read_progress(run.path, LAST).step) == (4, 6)
    dataset = open_dataset(data)
    windows = Windows(dataset, dataset.songs("valid"), run.layout).fixed(run.settings.valid_windows)
    losses = score_examples(run.load_model(CPU, torch.float32), torch.float32, run.encoding, windows)
    assert losses.loss == pytest.approx(min(row.get("valid_loss", np.inf) for row in run.metrics()))
    assert losses.window_nats.sum() / losses.window_notes.sum() / np.log(2) == pytest.approx(
        losses.bits_per_note
    )


def test_length_weight_draws_long_songs_more_often(data):
    def mean_song_tokens(length_weight):
        plan = plan_for(data, length_weight=length_weight, context=256)
        drawn = np.diff(plan.batches().cumulative, prepend=0)
        return np.average(plan.songs["n_tokens"].to_numpy(), weights=drawn)

    assert mean_song_tokens(1) > mean_song_tokens(0) * 1.02


def test_balance_evens_out_the_genres_that_are_drawn(tmp_path):
    data = make_dataset(tmp_path, numbers=[*range(0, 24, 2), 1, 3, 5])

    def share_of_jazz(balance):
        plan = plan_for(data, balance=balance, batch_size=300, drop_controls=False, controls="genre")
        jazz = plan.run.vocabulary.tokens.index("tag_jazz")
        return np.mean([jazz in example.plan.controls for example in plan.batches().at(1)])

    assert share_of_jazz(0) < 0.3 < 0.4 < share_of_jazz(1)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_every_weight_moves_at_the_scheduled_rate(data, optimizer):
    def change(step):
        schedule = {"steps": 100, "warmup_steps": 10, "decay_start": 50}
        plan = plan_for(data, optimizer=optimizer, **schedule, **MICRO)
        before = [weight.detach().clone() for weight in plan.model.parameters()]
        stepper = Stepper(plan.model, plan.run.settings, CPU, ProcessGroup())
        stepper.step(step, stepper.load(plan.batches().at(1)))
        moved = zip(plan.model.parameters(), before, strict=True)
        return torch.stack([(weight.detach() - old).norm() for weight, old in moved])

    assert change(10).all()
    torch.testing.assert_close(change(1), change(10) / 10, rtol=0.01, atol=0)


def test_the_window_and_transposition_settings_reach_the_batches(data):
    def batch(**settings):
        plan = plan_for(data, batch_size=64, fill=0, **settings)
        examples = plan.batches().at(1)
        scores = [plan.run.encoding.decode(example.music) for example in examples]
        pitches = np.concatenate([score.pitch[~score.is_drum] for score in scores])
        beats = max(score.onset.max() / score.resolution for score in scores)
        return max(example.n_inputs for example in examples), beats, (pitches.min(), pitches.max())

    tokens, beats, pitches = batch()
    assert tokens > 256 and beats > 32 and pitches == (60 - 5, 76 + 6)
    assert batch(context=256, context_beats=64)[0] <= 256
    assert batch(context_beats=16)[1] < 16
    assert batch(transpose=1)[2] == (59, 77)


def test_a_run_that_lacks_a_setting_opens_with_the_value_that_it_was_trained_under(data, tmp_path):
    path = make_run(data, tmp_path / "run", steps=1, context=512).path / "run.json"
    record = json.loads(path.read_text())
    del record["settings"]["context"]
    path.write_text(json.dumps(record))
    assert open_run(path.parent).settings.context == 1024
    path.write_text(json.dumps(record | {"settings": record["settings"] | {"future_knob": 1}}))
    with pytest.raises(StavemillError, match=r"future_knob.*Upgrade"):
        open_run(path.parent)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_dropout_differs_between_steps_ranks_and_seeds_and_repeats_otherwise(data, n_threads):
    plan = plan_for(data, dropout=0.3, learning_rate=0, context=256, **MICRO)
    examples = plan.batches().at(1)

    def loss(step, rank=0, seed=0):
        with open_threads(n_threads) as threads:
            settings = replace(plan.run.settings, seed=seed)
            stepper = Stepper(plan.model, settings, CPU, ProcessGroup(rank), threads)
            return stepper.step(step, stepper.load(examples))[0]

    assert loss(2) != loss(1) == loss(1) != loss(1, seed=1)
    assert n_threads > 1 or loss(1, rank=1) != loss(1)
