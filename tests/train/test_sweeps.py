"""Many runs: setting, naming, comparing, tracking, prolonging and sharing them."""

import json
import os
import shutil
from functools import partial

import fsspec
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from typer.testing import CliRunner

from stavemill.commands.main import app
from stavemill.common import StavemillError
from stavemill.generate import Generator, Request
from stavemill.train import compare_runs, open_run
from stavemill.train.options import read_assignments
from tests.train.tiny_runs import MICRO, make_dataset, make_run, plan_for


def train(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_set_reads_values_as_people_type_them():
    typed = [
        "Learning-Rate = 1e-3",
        "steps=1_000",
        "smear=Off",
        "size='tiny'",
        "controls=key,Genre",
        "data=a=b",
    ]
    assert read_assignments(typed) == {
        "learning_rate": 0.001, "steps": 1000, "smear": False, "size": "tiny", "controls": ("genre", "key"),
        "data": "a=b",
    }  # fmt: skip
    for text, cause in (
        ("steps", "NAME=VALUE"),
        ("contxt=512", "context"),
        ("steps=many", "whole number"),
        ("smear=2", "true or false"),
        ("context=99999", "at most"),
    ):
        with pytest.raises(StavemillError, match=cause):
            read_assignments([text])


def test_a_sweeps_runs_are_named_and_compared_by_what_differs(tmp_path, monkeypatch):
    make_dataset(tmp_path)
    monkeypatch.chdir(tmp_path)
    for rate in ("0", "1e-2", "1e-2"):
        train(
            "run",
            "--steps",
            "3",
            "--set",
            "width=16",
            "--set",
            f"learning_rate={rate}",
            "--set",
            "log_every=2",
        )
    names = [f"full-tiny-fast-learning_rate={rate}-steps=3-width=16" for rate in (0.01, 0.0)]
    rows = json.loads(train("runs", "--json"))
    assert [row["path"] for row in rows] == [f"runs/{name}" for name in names]
    assert [row["differences"] for row in rows] == [{"learning_rate": 0.01}, {"learning_rate": 0}]
    assert rows[0]["valid_bits_per_note"] == open_run(names[0]).metrics()[-1]["valid_bits_per_note"]
    assert "same notes" not in train("runs")

    # A default that is spelt out is the same experiment.
    train("run", "--steps", "3", "--set", "width=16", "--set", "learning_rate=0", "--seed", "0")
    assert len(compare_runs()) == 2
    train("run", "--steps", "1", "--set", "width=16", "--set", "context=256", "--out", "runs/short")
    (tmp_path / "runs" / names[1] / "vocabulary.json").write_text("")
    table = train("runs", "--markdown")
    assert "| context |" in table and "same notes" in table and "vocabulary.json is damaged" in table


def test_trackers_get_every_row_and_tensorboard_the_settings(data, tmp_path):
    rows = []
    run = make_run(data, tmp_path / "run", callback=rows.append, learning_rate=0.01)
    assert rows == run.metrics() and "valid_loss" in rows[-1]
    stored = EventAccumulator(str(run.path / "tensorboard")).Reload().PluginTagToContent("hparams")
    settings = HParamsPluginData.FromString(stored["_hparams_/session_start_info"]).session_start_info.hparams
    assert (settings["learning_rate"].number_value, settings["recipe"].string_value) == (0.01, "fast")


def test_more_steps_train_a_finished_run_further(data, tmp_path):
    train_to = partial(make_run, data, tmp_path / "run", context=256)
    first, run = train_to(steps=10).metrics(), train_to(steps=50)
    rows = run.metrics()
    assert rows[:10] == first and [row["step"] for row in rows] == list(range(1, 51))
    peak = run.settings.learning_rate
    assert [rows[index]["learning_rate"] / peak for index in (10, 11, 49)] == pytest.approx([0.5, 1, 0.02])
    assert (
        rows[10]["train_loss"] < first[0]["train_loss"] and rows[-1]["valid_loss"] < first[-1]["valid_loss"]
    )
    assert train_to(steps=50).metrics() == rows
    for other in ({"steps": 20}, {"steps": 60, "seed": 1}):
        with pytest.raises(StavemillError, match="cannot be resumed"):
            train_to(**other)


def test_a_run_opens_from_a_url(data, tmp_path):
    run, url = make_run(data, tmp_path / "run"), f"memory://{tmp_path.name}/shared"
    fsspec.filesystem("memory").put(str(run.path), url, recursive=True)
    far = open_run(url)
    assert (far.name, far.path, far.metrics(), far.is_finished) == ("shared", url, run.metrics(), True)
    torch.testing.assert_close(far.weights(), run.weights(), rtol=0, atol=0)
    assert Generator(url).generate(Request(beats=1))[0].record["run"] == "shared"
    assert make_run(data, tmp_path / "tuned", init=url, steps=1).lineage[0].location == str(data)
    with pytest.raises(StavemillError, match="trains in a folder"):
        make_run(data, url)


def test_a_zipped_run_opens_by_a_chained_url(data, tmp_path):
    run = make_run(data, tmp_path / "runs/a", steps=1)
    archive = shutil.make_archive(tmp_path / "shared", "zip", tmp_path / "runs")
    torch.testing.assert_close(open_run(f"zip://a::{archive}").weights(), run.weights(), rtol=0, atol=0)
    assert [each.step for each in compare_runs([f"zip://a::{archive}", f"file://{tmp_path}/runs"])] == [1, 1]


def test_a_run_trains_in_a_folder_whose_name_is_not_utf_8(data, tmp_path):
    assert make_run(data, tmp_path / os.fsdecode(b"caf\xe9"), steps=1).weights()


def test_only_controls_and_own_columns_are_controls(data):
    with pytest.raises(StavemillError, match=r"no control called 'n_tokens'.*genre"):
        plan_for(data, controls="n_tokens")


def test_windows_double_from_short_to_the_context(data):
    batches = plan_for(
        data, growth_steps=10, context=300, context_beats=64, **{**MICRO, "batch_size": 30}
    ).growing_batches()
    longest = [max(each.n_inputs for each in batches(step).at(step)) for step in (1, 10, 11, 20, 21, 10**6)]
    assert max(longest[:2]) <= 128 < min(longest[2:]) and max(longest[2:4]) <= 256 < min(longest[4:]) <= 300
