"""Today's code against an example of each stored format's every version."""

import json
import re
import shutil
from dataclasses import asdict

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import save_file

from stavemill.dataset import open_dataset
from stavemill.dataset.layout import SPLITS, SUBSETS
from stavemill.evaluate import Options, evaluate_runs
from stavemill.formats import read
from stavemill.generate import Generator, Request
from stavemill.pipeline import BuildSettings, build, query, verify
from stavemill.tokenize import get_encoding
from stavemill.train import open_run, run_training
from tests.released.make import HEADER_SUFFIX, HERE, TODAY

EXAMPLES = sorted(HERE.glob("collection*-dataset*-run*"))


def fill_checkpoint(header_file, **progress):
    """Write the checkpoint that a header describes, with seeded values in place of the weights."""
    header = json.loads(header_file.read_text())
    notes = header.pop("__metadata__")
    notes["progress"] = json.dumps(json.loads(notes["progress"]) | progress)
    notes.pop("checksum", None)
    random = np.random.default_rng(0)
    # All are positive, since the optimiser takes the roots of some.
    tensors = {
        name: random.uniform(0, 0.1, entry["shape"]).astype({"F32": np.float32}[entry["dtype"]])
        for name, entry in header.items()
    }
    save_file(tensors, str(header_file).replace(HEADER_SUFFIX, ".safetensors"), notes)


@pytest.fixture(params=EXAMPLES, ids=lambda path: path.name)
def example(request, tmp_path, monkeypatch):
    """A copy of the example, as the working directory."""
    folder = shutil.copytree(request.param, tmp_path / "example")
    monkeypatch.chdir(folder)
    for header in folder.rglob(f"*{HEADER_SUFFIX}"):
        fill_checkpoint(header)
    return folder


def notes(score):
    times = (score.onset / score.resolution, score.duration / score.resolution)
    return sorted(zip(*times, score.pitch, score.sound, strict=True))


def test_todays_versions_have_an_example():
    assert TODAY in EXAMPLES, "Run `python -m tests.released.make`."


def test_no_example_names_an_absolute_path():
    files = [file for folder in EXAMPLES for file in folder.rglob("*") if file.is_file()]
    for file in files:
        is_table = file.suffix == ".parquet"
        text = str(pq.read_table(file).to_pylist()) if is_table else file.read_text("latin-1")
        assert not re.search(r"""["' ]/\w+/\w""", text), file


def test_the_collection_builds_with_all_its_records(example):
    summary = build(BuildSettings("collection", "new", keep="all", workers=0))
    columns = [
        "path",
        "sha256",
        "status",
        "site_id",
        "title",
        "composer",
        "genres",
        "license",
        "rating",
        "n_views",
    ]
    assert summary.n_scores == len(list(example.glob("collection/scores/*/*"))) > 0
    assert open_dataset("new").catalog(columns) == open_dataset("dataset").catalog(columns)


@pytest.mark.parametrize("subset", SUBSETS)
def test_the_dataset_verifies_and_gives_back_every_song(example, subset):
    assert verify("dataset", subset).problems == ()
    dataset = open_dataset("dataset", subset)
    encoding = get_encoding(dataset.encoding)
    songs = query("SELECT id, path FROM songs", "dataset", subset).rows()
    assert (
        len(songs)
        == sum(len(dataset.songs(split)) for split in SPLITS)
        == dataset.manifest["counts"]["songs"]
    )
    for song, path in songs:
        original = read(example / "collection" / path)
        assert notes(dataset.score(song)) == notes(original)
        assert notes(encoding.decode(dataset.tokens(song))) == notes(
            encoding.decode(encoding.encode(original).tokens)
        )


def test_the_dataset_grows_and_no_score_moves(example):
    def splits():
        return set(query("SELECT sha256, split FROM songs", "dataset").rows())

    before = splits()
    build(
        BuildSettings(
            ["collection", HERE.parent / "formats/cases/volta_list.musicxml"], keep="all", workers=0
        )
    )
    assert before < splits()


def test_the_manifest_rebuilds_the_same_tokens_and_splits(example):
    assert verify("release").problems == ()
    summary = build(BuildSettings("collection/scores", "rebuilt", manifest="release/full.json", workers=0))
    assert summary.comparison.matches
    for split in SPLITS:
        published = (example / f"release/splits/full-{split}.txt").read_text().split()
        assert open_dataset("rebuilt").songs(split)["id"].to_pylist() == published != []


@pytest.mark.parametrize("name", ["fast", "paper"])
def test_a_run_generates_without_its_dataset(example, name):
    shutil.rmtree("dataset")
    run = open_run(name)
    (sample,) = Generator(run).generate(
        Request({"genre": ["folk"], "instrument": ["violin"]}, beats=4, seed=0)
    )
    assert sample.score.instruments == ["violin"]
    assert run.is_finished and run.metrics()[-1]["step"] == run.settings.steps


def test_a_run_resumes_and_is_fine_tuned_and_evaluated(example):
    fill_checkpoint(example / f"runs/fast/last{HEADER_SUFFIX}", step=1)
    run = open_run("fast")
    assert not run.is_finished
    assert run_training(run, quiet=True, **asdict(run.settings)).is_finished
    tuned = run_training("tuned", quiet=True, init=run, subset="full", steps=1, batch_size=1)
    assert tuned.vocabulary.tokens[: len(run.vocabulary.tokens)] == run.vocabulary.tokens
    (result,) = evaluate_runs(run, Options(n_samples=1, n_per_genre=0)).runs
    assert result.n_held_out_songs == len(open_dataset("dataset", "genre").songs("test"))
