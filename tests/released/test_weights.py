"""Weights that version 1 trained still mean what they meant."""

import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from stavemill.train import open_run, run_training
from tests.released.make import HERE
from tests.train.conftest import data, paper_data  # noqa: F401


def attend(layer, *query_key_value):
    heads_first = (tensor.transpose(0, 1) for tensor in query_key_value)
    return F.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(0, 1)


@pytest.mark.parametrize("name", ["fast", "fast-gated", "paper"])
def test_a_stored_run_gives_its_stored_logits(name):
    """The logits are those after every fourth token, as commit 4bc2d06 gave them."""
    folder = HERE / "weights1" / name
    stored = np.load(folder / "logits.npz")
    model = open_run(folder).load_model(torch.device("cpu"), torch.float32)
    tokens = torch.from_numpy(stored["tokens"])
    logits = model(tokens, torch.arange(len(tokens)), attend, torch.float32)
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
    tokens = torch.from_numpy(stored["tokens"])
    logits = tuned.load_model(torch.device("cpu"), torch.float32)(
        tokens, torch.arange(len(tokens)), attend, torch.float32
    )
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
