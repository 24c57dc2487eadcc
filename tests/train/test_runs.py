import json
import os
import signal
import socket
import time
from math import log

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

from stavemill.commands.main import app
from stavemill.common import StavemillError
from stavemill.common.locks import hold_lock
from stavemill.dataset import open_dataset
from stavemill.model.checkpoints import LAST, read_progress, read_weights
from stavemill.train import open_run, train_four_models
from stavemill.train.options import read_options
from stavemill.train.scoring import held_out
from stavemill.train.stepping.stepper import Stepper
from tests.train.processes import compile_on_rank_zero_only, start_train
from tests.train.tiny_runs import MICRO, make_dataset, make_run


def command(data, out, **settings):
    config = out.with_suffix(".toml")
    config.write_text(
        "".join(f"{name} = {json.dumps(value)}\n" for name, value in {**MICRO, **settings}.items())
    )
    return ["run", "--data", str(data), "--out", str(out), "--config", str(config)]


def test_a_run_learns_what_can_be_learnt_and_logs_it(data, tmp_path):
    run = make_run(data, tmp_path / "run", steps=100, learning_rate=0.02, context=256)
    last = run.metrics()[-1]
    assert last["step"] == 100 and last["valid_loss"] < 2.5 < 4 < run.metrics()[0]["train_loss"]
    # The tunes draw each of ten pitches at random, so a lower loss would mean seeing the answer.
    assert last["valid_loss_pitch"] > log(10)
    board = EventAccumulator(str(run.path / "tensorboard")).Reload()
    assert board.Scalars("valid_bits_per_note")[-1].value == pytest.approx(last["valid_bits_per_note"])


def test_interrupted_runs_reach_the_weights_of_an_unbroken_one(data, tmp_path):
    settings = {
        "steps": 100,
        "growth_steps": 30,
        "context": 256,
        "batch_size": 2,
        "dropout": 0.1,
        "log_every": 5,
        "valid_every": 20,
        "device": "cpu",
    }
    unbroken, out = make_run(data, tmp_path / "unbroken", **settings), tmp_path / "broken"
    for number in (signal.SIGINT, signal.SIGKILL, signal.SIGTERM):
        before = read_progress(out, LAST).step
        process = start_train(command(data, out, **settings), tmp_path / "log")
        while read_progress(out, LAST).step == before and process.is_alive():
            time.sleep(0.005)
        os.kill(process.pid, number)
        process.join()
        assert process.exitcode != 0 and before < read_progress(out, LAST).step < 100
        assert number == signal.SIGKILL or "same command to resume" in (tmp_path / "log").read_text()
    resumed = make_run(data, out, **settings)
    torch.testing.assert_close(read_weights(out, LAST), read_weights(unbroken.path, LAST), rtol=0, atol=0)
    torch.testing.assert_close(resumed.weights(), unbroken.weights(), rtol=0, atol=0)
    steps = [row["step"] for row in resumed.metrics()]
    assert steps == sorted(set(steps)) and set(range(5, 101, 5)) <= set(steps)


def test_two_processes_train_like_one_though_only_one_can_compile(data, tmp_path):
    settings = {"steps": 6, "growth_steps": 0, "batch_size": 5, "micro_batch_tokens": 600, "device": "cpu"}
    one = make_run(data, tmp_path / "one", **settings)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    torchrun["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)
    arguments = command(data, tmp_path / "two", compile=True, **settings)
    ranks = [
        start_train(arguments, tmp_path / f"log{rank}", compile_on_rank_zero_only, RANK=str(rank), **torchrun)
        for rank in (0, 1)
    ]
    for rank, process in enumerate(ranks):
        process.join(180)
        assert process.exitcode == 0, (tmp_path / f"log{rank}").read_text()
    first, second = ((tmp_path / f"log{rank}").read_text() for rank in (0, 1))
    assert "compile failed" not in first and "Warning" not in first
    assert second.startswith("torch.compile failed (no C compiler)") and second.count("\n") == 1
    two = open_run(tmp_path / "two")
    torch.testing.assert_close(two.weights(), one.weights(), rtol=0, atol=2e-4)
    assert two.metrics()[-1]["train_loss"] == pytest.approx(one.metrics()[-1]["train_loss"], rel=1e-4)
    # Were each rank to take the whole batch, the mean gradient would be the same, but not the count of tokens.
    one_tokens, two_tokens = (
        run.metrics()[0]["tokens_per_second"] * run.metrics()[0]["seconds"] for run in (one, two)
    )
    assert two_tokens == pytest.approx(one_tokens)


def test_a_run_never_overwrites_another(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = make_run(data, None), make_run(data, None, seed=1)
    saved = (first.path / LAST).read_bytes()
    assert first.name != second.name == open_run().name
    assert make_run(data, None).path == first.path
    with pytest.raises(StavemillError, match="its seed is 0, not 1"):
        make_run(data, first.path, seed=1)
    with pytest.raises(StavemillError, match="holds other files"):
        make_run(data, "runs")
    with pytest.raises(StavemillError, match="a file is in the way"):
        make_run(data, first.path / LAST)
    with hold_lock(first.path / ".lock", ""), pytest.raises(StavemillError, match="Another process"):
        make_run(data, first.path)
    assert (first.path / LAST).read_bytes() == saved


def test_a_run_stands_for_its_path_and_is_found_one_folder_down(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    base = make_run(data, "runs/study/base", steps=np.int64(1))
    assert open_run().path == base.path
    assert make_run(data, "tuned", init=base, steps=1).settings.init == "runs/study/base"
    with pytest.raises(StavemillError, match="choose from: runs/study/base, builtin"):
        open_run("runs/study")


def test_the_command_keeps_a_datasets_url_whole(data, tmp_path):
    arguments = command(f"file://{data}", tmp_path / "run", steps=1)
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert open_run(tmp_path / "run").settings.data == f"file://{data}"


def test_a_changed_dataset_vocabulary_or_checkpoint_is_refused(paper_data, tmp_path):
    run = make_run(make_dataset(tmp_path), tmp_path / "run")
    with pytest.raises(StavemillError, match="manifest has the hash"):
        make_run(make_dataset(tmp_path, numbers=range(41)), run.path)
    with pytest.raises(StavemillError, match="--encoding compact"):
        make_run(paper_data, tmp_path / "tuned", init=run.path)
    (run.path / "best.safetensors").write_bytes(b"\x80\x04not a checkpoint")
    with pytest.raises(StavemillError, match="is damaged"):
        run.weights()
    vocabulary = run.path / "vocabulary.json"
    vocabulary.write_text(vocabulary.read_text().replace('"pitch_60"', '"pitch_x"'))
    with pytest.raises(StavemillError, match=r"vocabulary\.json is damaged"):
        open_run(run.path)


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(data, tmp_path, monkeypatch):
    step = Stepper.step

    def diverge(self, number, examples):
        if number == 5:
            self.model.head.weight.data[0] = torch.nan
        return step(self, number, examples)

    monkeypatch.setattr(Stepper, "step", diverge)
    with pytest.raises(StavemillError, match="stopped being finite by step 5"):
        make_run(data, tmp_path / "run", valid_every=2)
    assert read_progress(tmp_path / "run", LAST).step == 4
    assert all(weight.isfinite().all() for weight in read_weights(tmp_path / "run", LAST).values())


def test_works_that_the_base_trained_on_stay_out_of_validation(data, tmp_path):
    base = make_run(data, tmp_path / "base")
    # Transposed copies of the base's tunes, split another way, among as many new ones.
    other = open_dataset(make_dataset(tmp_path, numbers=range(80), shift=3, seed=5))
    tuned = make_run(other.path, tmp_path / "tuned", init=base.path)
    trained = {row["path"] for row in open_dataset(data).listing().to_pylist() if row["split"] == "train"}
    path_of = {row["id"]: row["path"] for row in other.listing().to_pylist()}
    everything, kept = (
        {path_of[song] for split in ("valid", "test") for song in songs(split)["id"].to_pylist()}
        for songs in (other.songs, lambda split: held_out(tuned, other, split))
    )
    assert kept == everything - trained and kept and kept != everything


def test_the_four_models_train_in_order_and_resume(paper_data, tmp_path):
    def train():
        return train_four_models(tmp_path, quiet=True, data=paper_data, steps=10, **MICRO)

    runs = train()
    assert [(run.name, run.settings.subset, run.settings.controls, run.settings.steps) for run in runs] == [
        ("pretrained", "full", (), 10),
        ("mmt-i", "metadata", ("instrument",), 2),
        ("mmt-g", "genre", ("genre",), 2),
        ("mmt-gi", "genre", ("genre", "instrument"), 2),
    ]
    for mistake in ({"finetune_steps": 0}, {"controls": "key"}):
        with pytest.raises(StavemillError, match=r"at least 1|its own controls"):
            train_four_models(tmp_path / "other", data=paper_data, **mistake)
    assert not (tmp_path / "other").exists()
    written = (runs[0].path / LAST).stat().st_mtime_ns
    (runs[3].path / LAST).unlink()
    assert all(run.is_finished for run in train()) and (runs[0].path / LAST).stat().st_mtime_ns == written


def test_settings_files_are_read_as_people_write_them(tmp_path):
    config = tmp_path / "my.toml"
    config.write_text(
        'Batch-Size = 4\r\nsteps = 1e3\r\nsize = "Tiny"\r\ncontrols = ["instrument", "Genre"]', "utf-8-sig"
    )
    options = {"batch_size": 4, "steps": 7, "size": "tiny", "controls": ("genre", "instrument")}
    assert read_options(config, {"steps": 7, "seed": None}) == options
    for text, cause in (
        ("lerning_rate = 1", "learning_rate"),
        ("steps = 0", "at least 1"),
        ("steps: 3", "not TOML"),
        ('steps = "3"', "a whole number without quotes"),
        ("learning_rate = inf", "at most"),
        ("clip = nan", "at least"),
    ):
        config.write_text(text)
        with pytest.raises(StavemillError, match=f"my.toml.*{cause}"):
            read_options(config, {})
