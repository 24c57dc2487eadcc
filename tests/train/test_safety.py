"""A run's results are never lost, and its stored bytes are checked."""

import json
import shutil
from dataclasses import replace

import pytest
import torch

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.model.checkpoints import BEST, LAST, read_progress, read_weights
from stavemill.train import loop, open_run, presets
from stavemill.train.scoring import held_out
from stavemill.train.stepping.process_group import ProcessGroup
from stavemill.train.stepping.stepper import Stepper
from tests.pipeline.building import corpora
from tests.train.tiny_runs import CPU, MICRO, make_dataset, make_run, plan_for


class Killed(Exception):
    pass


def stopped_run(data, out, at=5, **settings):
    def kill(row):
        if row["step"] == at:
            raise Killed

    with pytest.raises(Killed):
        make_run(data, out, callback=kill, **settings)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_without_its_last_checkpoint_a_run_never_starts_again(data, tmp_path):
    stopped_run(data, tmp_path / "stopped", valid_every=2)
    make_run(data, tmp_path / "finished", valid_every=2)
    for name in ("stopped", "finished"):
        (tmp_path / name / LAST).unlink()
    before = contents(tmp_path)
    assert make_run(data, tmp_path / "finished", valid_every=2).is_finished
    for name, steps in (("stopped", 6), ("finished", 9)):
        with pytest.raises(StavemillError, match=f"cannot go on without its {LAST}.*--init"):
            make_run(data, tmp_path / name, valid_every=2, steps=steps)
    assert contents(tmp_path) == before


def test_an_older_last_checkpoint_does_not_replace_better_best_weights(data, tmp_path, monkeypatch):
    out = tmp_path / "run"
    stopped_run(data, out, at=3, valid_every=2)
    older = (out / LAST).read_bytes()
    best = (make_run(data, out, valid_every=2).path / BEST).read_bytes()
    (out / LAST).write_bytes(older)
    stopped_run(data, out, at=5, valid_every=2)
    assert (out / BEST).read_bytes() == best and read_progress(out, LAST).step == 4


@pytest.mark.parametrize(
    "name", ["vocabulary.json", "trained-works.npy", "songs.parquet", "metrics.jsonl", "run.json", BEST, LAST]
)
def test_a_users_own_file_is_never_replaced(data, tmp_path, name):
    (tmp_path / name).write_text('{"mine": true}')
    with pytest.raises(StavemillError, match=r"holds other files|is not a stavemill run"):
        make_run(data, tmp_path)
    assert {file.name: content for file, content in contents(tmp_path).items()} == {name: b'{"mine": true}'}


def test_a_start_that_was_killed_is_taken_up_but_a_run_without_its_record_is_not(data, tmp_path):
    stopped_run(data, tmp_path / "run", at=1)
    for name in ("run.json", "metrics.jsonl"):
        (tmp_path / "run" / name).unlink()
    shutil.rmtree(tmp_path / "run/tensorboard")
    (make_run(data, tmp_path / "run", seed=1).path / "run.json").unlink()
    with pytest.raises(StavemillError, match="holds other files"):
        make_run(data, tmp_path / "run", seed=1)


@pytest.mark.parametrize("damage", ["zeros", "cut", "empty"])
def test_damaged_files_are_named(data, tmp_path, damage):
    stopped_run(data, tmp_path / "run", valid_every=2)
    readers = {
        BEST: lambda: open_run(tmp_path / "run").weights(),
        LAST: lambda: make_run(data, tmp_path / "run", valid_every=2),
        "trained-works.npy": lambda: open_run(tmp_path / "run").trained_works(),
        "songs.parquet": lambda: open_run(tmp_path / "run").song_ids("test"),
        "vocabulary.json": lambda: open_run(tmp_path / "run"),
    }
    for name, read in readers.items():
        file = tmp_path / "run" / name
        whole = file.read_bytes()
        half = whole[: len(whole) // 2]
        file.write_bytes({"zeros": half.ljust(len(whole), b"\0"), "cut": half, "empty": b""}[damage])
        with pytest.raises(StavemillError, match=f"{name} is damaged"):
            read()
        file.write_bytes(whole)


def test_a_fine_tuned_run_resumes_without_its_base(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    base = make_run(data, "runs/base")
    unbroken = make_run(data, "unbroken", init="base", valid_every=2)
    for out, at in ((None, 5), ("before-any-validation", 1)):
        stopped_run(data, out, at, init="base", valid_every=2)
    shutil.rmtree(base.path)
    for out in (None, "before-any-validation"):
        resumed = make_run(data, out, init="base", valid_every=2)
        torch.testing.assert_close(read_weights(resumed, LAST), read_weights(unbroken, LAST), rtol=0, atol=0)


def test_a_run_resumes_with_its_own_settings_when_the_defaults_have_changed(data, tmp_path, monkeypatch):
    stopped_run(data, tmp_path / "run", valid_every=2)
    before, resolve = open_run(tmp_path / "run").settings, presets.resolve_settings
    monkeypatch.setattr(
        "stavemill.train.setup.resolve_settings", lambda *each: replace(resolve(*each), clip=3.0)
    )
    assert make_run(data, tmp_path / "run", valid_every=2).settings == before


def test_the_lineage_finds_every_dataset_after_the_project_moves(tmp_path, monkeypatch):
    first, second = (make_dataset(tmp_path / "here" / str(n), numbers=range(n, n + 20)) for n in (0, 10))
    monkeypatch.chdir(tmp_path / "here")
    base = make_run(first.relative_to(tmp_path / "here"), "base", steps=1)
    make_run(second.relative_to(tmp_path / "here"), "deeper/tuned", init=base, steps=1)
    shutil.rmtree("base")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").rename("there")
    run = open_run("there/deeper/tuned")
    assert [each.run for each in run.lineage] == ["base", "tuned"]
    for generation, each in enumerate(run.lineage):
        dataset = open_dataset(each.location, each.subset)
        assert dataset.manifest_sha256 == each.manifest_sha256
        for split in ("train", "valid", "test"):
            assert run.song_ids(split, generation).to_pylist() == dataset.songs(split)["id"].to_pylist()
    assert len(run.trained_works()) == sum(each.n_songs for each in run.lineage)
    assert str(tmp_path) not in json.dumps(json.loads((run.path / "run.json").read_text()))


def test_the_subsets_of_one_build_keep_their_holdouts_whole(data, tmp_path, monkeypatch):
    tuned = make_run(data, tmp_path / "tuned", init=make_run(data, tmp_path / "base"), subset="genre")
    monkeypatch.setattr("stavemill.train.scoring.shares_work", lambda *_: pytest.fail("guarded"))
    dataset = open_dataset(data, "genre")
    assert held_out(tuned, dataset, "valid") == dataset.songs("valid")


def test_a_song_that_a_run_trained_on_is_never_held_out_whatever_its_fingerprint(data, tmp_path, monkeypatch):
    run, other = make_run(data, tmp_path / "run", steps=1), open_dataset(make_dataset(tmp_path, seed=5))
    monkeypatch.setattr("stavemill.train.scoring.shares_work", lambda *_: False)
    trained = set(run.song_ids("train").to_pylist())
    assert trained & set(other.songs("test")["id"].to_pylist())
    assert not trained & set(held_out(run, other, "test")["id"].to_pylist())


def test_a_song_with_the_title_and_composer_of_a_training_song_is_not_held_out(tmp_path):
    def dataset(name, songs):
        rows = ["path,split,title,composer"]
        for seed, cells in songs.items():
            corpora.save(corpora.tune(seed), tmp_path / name / f"{seed}.mid")
            rows.append(f"{seed}.mid,{cells}")
        (tmp_path / name / "metadata.csv").write_text("\n".join(rows))
        corpora.quick_build(tmp_path / name, tmp_path / f"{name}-built")
        return tmp_path / f"{name}-built"

    preludes = dict.fromkeys(range(10, 19), "train,Prelude,Gow")
    run = make_run(
        dataset("a", {0: "train,Air,N. Gow", 1: "valid,Reel,Gow"} | preludes), tmp_path / "run", steps=1
    )
    tested = {2: "test,AIR (2),Gow N.", 3: "test,Air,Bach", 4: "test,Reel,Gow", 5: "test,Prelude,Gow"}
    other = open_dataset(dataset("b", tested))
    paths = dict(zip(*other.listing(["id", "path"]).to_pydict().values(), strict=True))
    assert sorted(map(paths.get, held_out(run, other, "test")["id"].to_pylist())) == [
        "3.mid",
        "4.mid",
        "5.mid",
    ]


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_an_fp16_overflow_in_one_gradient_skips_the_whole_step(data, optimizer):
    plan = plan_for(data, optimizer=optimizer, context=256, **{**MICRO, "precision": "fp16"})
    stepper = Stepper(plan.model, plan.run.settings, CPU, ProcessGroup())
    before = [weight.detach().clone() for weight in plan.model.parameters()]
    overflow = plan.model.embedding.weight.register_hook(lambda gradient: gradient + torch.inf)
    stepper.step(1, stepper.load(plan.batches().at(1)))
    torch.testing.assert_close(list(plan.model.parameters()), before, rtol=0, atol=0)
    assert stepper.loss_scale.scale == 2**15
    overflow.remove()
    stepper.step(2, stepper.load(plan.batches().at(2)))
    assert all(
        now.isfinite().all() and not now.equal(old)
        for now, old in zip(plan.model.parameters(), before, strict=True)
    )


def test_data_parallel_threads_train_like_one_and_repeat_exactly(data, tmp_path, monkeypatch):
    def weights(name, count, **settings):
        monkeypatch.setattr(loop, "count_threads", lambda *_: count)
        return make_run(data, tmp_path / name, micro_batch_tokens=300, device="cpu", **settings).weights()

    threads = torch.get_num_threads()
    torch.testing.assert_close(weights("two", 2), weights("one", 1), rtol=0, atol=2e-4)
    torch.testing.assert_close(weights("a", 3, dropout=0.2), weights("b", 3, dropout=0.2), rtol=0, atol=0)
    assert not torch.allclose(
        weights("a", 3, dropout=0.2)["head.weight"], weights("two", 2)["head.weight"], atol=2e-4
    )
    assert torch.get_num_threads() == threads
