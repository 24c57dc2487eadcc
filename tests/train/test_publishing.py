"""A published run is the same model, says nothing of its owner, and is what `builtin` is."""

import shutil
from hashlib import sha256

import numpy as np
import pytest
import torch

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.dataset.works import fingerprint, shares_work
from stavemill.evaluate import Options, evaluate_runs
from stavemill.generate import Generator, Request
from stavemill.model import runs
from stavemill.model.checkpoints import BEST, TrainingProgress, write_checkpoint
from stavemill.model.short_fingerprints import restore, shorten
from stavemill.train import open_run, publish_run
from stavemill.train.scoring import held_out
from tests import shell
from tests.released.make import HERE
from tests.train.test_fine_tuning import labelled_dataset
from tests.train.tiny_runs import make_dataset, make_run, tune


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """A fine-tune in which every name, path and unused label has the word "secret"."""
    home = tmp_path_factory.mktemp("secret-home")
    data = labelled_dataset(
        home / "secret-data", 42, genres=lambda _: "secretcore", client=lambda _: "secret"
    )
    base = make_run(data, home / "secret-base", controls="instrument,client", steps=1)
    return make_run(data, home / "secret-run", init=base, controls="instrument", steps=2)


def test_no_private_name_or_path_is_published(private, tmp_path):
    assert all(b"secret" in (private.path / name).read_bytes() for name in ("run.json", "vocabulary.json"))
    published = publish_run(private, tmp_path / "shared")
    assert [file.name for file in published.path.iterdir() if b"secret" in file.read_bytes()] == []
    assert [each.run for each in published.lineage] == ["base-1", "shared"]


def test_the_published_run_is_the_same_model_in_16_bits(private, tmp_path):
    published = open_run(shutil.move(publish_run(private, tmp_path / "shared").path, tmp_path / "moved"))
    for name, weight in private.weights().items():
        assert torch.equal(published.weights()[name], weight.half())
    request = Request({"instrument": "cello"}, beats=8, seed=0)
    ours, theirs = (Generator(run, "cpu", "fp32").generate(request)[0].score for run in (private, published))
    assert len(ours) and ours.pitch.tolist() == theirs.pitch.tolist()
    assert published.is_finished and published.checkpoint == private.checkpoint | {"file": BEST}


@pytest.mark.parametrize("old", ["weights1/paper", "weights2/fast"])
def test_a_released_run_can_be_published(old, tmp_path):
    published = publish_run(HERE / old, tmp_path / "shared")
    assert len(Generator(published).generate(Request(beats=4, seed=0))[0].score)


def test_the_card_has_the_owners_text_or_says_that_it_lacks_one(private, tmp_path):
    card = tmp_path / "shared/README.md"
    assert "--card" in shell.output("train", "publish", private.path, "--out", card.parent)
    assert "has not said" in card.read_text() and "| instrument | cello |" in card.read_text()
    (tmp_path / "own.md").write_text("## Licence\n\nCC0, by Zoë.\n", encoding="utf-8")
    shell.output("train", "publish", private.path, "--out", card.parent, "--card", tmp_path / "own.md")
    text = card.read_text(encoding="utf-8")
    assert "CC0, by Zoë." in text and "has not said" not in text and private.manifest_sha256 in text


def test_publishing_destroys_nothing(private, tmp_path):
    with pytest.raises(StavemillError, match="would destroy"):
        publish_run(private, private.path, overwrite=True)
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(StavemillError, match="did not write it"):
        publish_run(private, tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["README.md"]


def test_weights_beyond_16_bits_are_refused(private, tmp_path):
    run = shutil.copytree(private.path, tmp_path / "run")
    huge = {f"model.{name}": 1e6 * weight for name, weight in private.weights().items()}
    write_checkpoint(run / BEST, huge, TrainingProgress(step=1))
    with pytest.raises(StavemillError, match="too large for 16 bits"):
        publish_run(run, tmp_path / "shared")


def test_short_fingerprints_know_long_and_short_songs_and_no_others():
    def songs(numbers, shift=0):
        whole = [tune(number, shift) for number in numbers]
        return np.stack(
            [fingerprint(each) for song in whole for each in (song, song.select(song.onset < 40))]
        )

    known = songs(range(20))
    short = shorten(known)
    assert len(short) < known.nbytes / 2
    assert shares_work(songs(range(20), shift=3), restore(short)).all()
    assert not shares_work(songs(range(100, 120)), restore(short)).any()
    assert np.array_equal(restore(shorten(restore(short))), restore(short))


def test_a_fine_tune_of_builtin_is_not_measured_on_versions_of_its_songs(builtin, tmp_path):
    data = make_dataset(tmp_path, "ensemble", range(984, 1024), shift=2)
    tuned, dataset = make_run(data, tmp_path / "tuned", init="builtin", steps=1), open_dataset(data)
    original = open_dataset(builtin.parent / "dataset")
    learnt = set(original.songs("train")["id"].to_pylist())
    titles = {each["title"] for each in original.listing(["id", "title"]).to_pylist() if each["id"] in learnt}
    title_of = {each["id"]: each["title"] for each in dataset.listing(["id", "title"]).to_pylist()}
    # Without the table of songs, whose titles would give them away, only the notes are left to go by.
    by_notes = open_run("builtin")
    del by_notes.checksums[runs.SONGS_FILE]
    kept = {title_of[each] for each in held_out(by_notes, dataset, "train")["id"].to_pylist()}
    assert kept == {title_of[each] for each in dataset.songs("train")["id"].to_pylist()} - titles
    assert len(kept) < len(dataset.songs("train"))
    assert np.array_equal(tuned.trained_works()[: len(learnt)], by_notes.trained_works())
    assert tuned.settings.init == tuned.lineage[0].run == "builtin"
    assert str(builtin) not in (tuned.path / runs.RUN_FILE).read_text()
    assert publish_run(tuned, tmp_path / "shared").lineage[0].run == "builtin"


def test_builtin_is_the_default_until_there_is_a_run_and_says_so(builtin, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "builtin").mkdir()
    arguments = "--beats", 4, "--format", "midi"
    first, named = (shell.run("train", "generate", *name, *arguments) for name in ([], ["builtin"]))
    assert "pretrained one, builtin" in first.stderr and "pretrained" not in named.stderr
    assert "(run builtin," in first.stdout and "(run builtin," in named.stdout
    make_run(data, "runs/mine", steps=1)
    assert (open_run().name, open_run("builtin").path) == ("mine", builtin)


@pytest.mark.parametrize(("count", "threads"), [(1, 1), (9, 2)])
def test_a_few_pieces_take_one_thread_and_give_the_others_back(builtin, count, threads):
    seen, before = [], torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        Generator(builtin).generate_each(
            [{}] * count, Request(beats=1, seed=0), lambda _: seen.append(torch.get_num_threads())
        )
        assert (seen[0], torch.get_num_threads()) == (threads, 2)
    finally:
        torch.set_num_threads(before)


def test_builtin_is_measured_on_a_dataset_that_is_named(builtin, ensemble_data):
    with pytest.raises(StavemillError, match="published without its dataset"):
        evaluate_runs("builtin")
    (result,) = evaluate_runs("builtin", Options(data=ensemble_data, n_samples=1)).runs
    assert result.bits_per_note > 0 and result.copying.n_songs_missing == result.n_training_songs


def test_an_installation_without_builtin_says_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runs, "BUILTIN_FOLDER", tmp_path / "nothing")
    for path in (None, "builtin"):
        with pytest.raises(StavemillError, match="lacks the pretrained run"):
            open_run(path)


def test_the_shipped_run_is_small_whole_and_plays():
    run = runs.open_builtin()
    assert sum(file.stat().st_size for file in run.path.rglob("*")) <= 15e6
    assert run.is_published and run.is_finished and len(run.trained_works()) == run.n_training_songs
    assert "CC BY 4.0" in (run.path / "README.md").read_text(encoding="utf-8")
    manifest = HERE.parents[1] / "benchmarks/builtin/manifest.json"
    assert sha256(manifest.read_bytes()).hexdigest() == run.manifest_sha256
    assert len(Generator(run).generate(Request({"instrument": "bass"}, beats=4, seed=0))[0].score)
