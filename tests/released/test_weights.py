"""Weights that released versions trained still mean what they meant."""

import shutil

import numpy as np
import pytest
import torch

from stavemill.generate import Generator, Request
from stavemill.generate.decoder import Decoder
from stavemill.inputs.layout import Example
from stavemill.inputs.packing import pack
from stavemill.model.attention import window_by_window
from stavemill.model.transformer import Rotary
from stavemill.train import open_run, run_training
from tests.generate.bands import played_duet
from tests.released.make import HERE
from tests.train.conftest import data, paper_data  # noqa: F401

WITH_STATE = HERE / "weights2/fast"


def logits_of(run, tokens):
    model = run.load_model(torch.device("cpu"), torch.float32)
    inputs = pack(model.reader, [Example([tokens[0]], np.append(tokens[1:], 0))]).inputs
    return model(inputs, window_by_window([len(tokens)]), torch.float32)


@pytest.mark.parametrize("window", ["plain", "infilling", "band", "pickup"])
def test_a_version_2_run_gives_its_stored_logits(window):
    """It has the state, recall, the clock and cues. The logits are every twentieth token's, from commit 05e312f."""
    stored = np.load(WITH_STATE / "logits.npz")
    logits = logits_of(open_run(WITH_STATE), stored[f"{window}_tokens"])
    np.testing.assert_allclose(logits[19::20], stored[f"{window}_logits"], atol=1e-4)


def test_a_version_2_run_of_any_width_keeps_its_clock():
    periods = Rotary(64, open_run(WITH_STATE).inputs.clock_beats).periods
    assert periods.tolist() == np.load(WITH_STATE / "logits.npz")["periods_at_head_width_64"].tolist()


def test_a_version_2_run_samples_with_its_stored_logits(monkeypatch):
    """The first steps of an accompaniment, for the window and for its twin without the given notes."""
    stored, steps, step = np.load(WITH_STATE / "logits.npz"), [], Decoder.step
    monkeypatch.setattr(Decoder, "step", lambda self: steps.append(step(self)) or steps[-1])
    request = Request({"instrument": ["bass"]}, seed=0, accompany=played_duet(6), guidance=2)
    Generator(WITH_STATE, "cpu", "fp32").generate(request)
    np.testing.assert_allclose(torch.stack(steps[:8]), stored["sampled_logits"], atol=1e-4)


@pytest.mark.parametrize("name", ["fast", "fast-gated", "paper"])
def test_a_stored_run_gives_its_stored_logits(name):
    """The logits are those after every fourth token, as commit 4bc2d06 gave them."""
    folder = HERE / "weights1" / name
    stored = np.load(folder / "logits.npz")
    logits = logits_of(open_run(folder), stored["tokens"])
    np.testing.assert_allclose(logits[3::4], stored["logits"], atol=1e-4)


@pytest.mark.parametrize("name", ["fast", "fast-gated", "paper"])
def test_a_stored_run_is_fine_tuned_as_the_model_that_it_was(name, request, tmp_path):
    base = open_run(HERE / "weights1" / name)
    dataset = request.getfixturevalue("paper_data" if name == "paper" else "data")
    tuned = run_training(
        tmp_path, quiet=True, data=dataset, init=base, steps=1, batch_size=2, learning_rate=1e-9
    )
    assert (tuned.settings.shape, tuned.settings.fill) == (base.settings.shape, 0)
    stored = np.load(base.path / "logits.npz")
    logits = logits_of(tuned, stored["tokens"])
    np.testing.assert_allclose(logits[3::4, : len(base.vocabulary.tokens)], stored["logits"], atol=1e-4)
    assert [each.n_songs for each in tuned.lineage] == [base.n_training_songs, tuned.n_training_songs]
    assert tuned.song_ids("train", 0) is None and len(tuned.song_ids("train")) == tuned.n_training_songs


def test_a_stored_run_traces_its_base_only_while_that_is_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    base, tuned = (shutil.copytree(HERE / "weights1/fast", tmp_path / name) for name in ("base", "tuned"))
    record = tuned / "run.json"
    record.write_text(record.read_text().replace('"init": ""', '"init": "base"'))
    np.save(tuned / "trained-works.npy", np.tile(np.load(base / "trained-works.npy"), (2, 1)))
    assert open_run(tuned).lineage[0] == open_run(base).lineage[0]
    shutil.rmtree(base)
    lost = open_run(tuned).lineage[0]
    assert (lost.run, lost.manifest_sha256, lost.n_songs) == ("base", "", 36)
