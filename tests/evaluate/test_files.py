"""Scoring and embedding files that are in no dataset, and the Fréchet distance."""

import csv
import json
from dataclasses import replace
from math import log
from pkgutil import resolve_name

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.evaluate import (
    Options,
    embed_files,
    evaluate_folder,
    evaluate_runs,
    frechet_distance,
    score_files,
    to_markdown,
)
from stavemill.formats import write
from stavemill.inputs.layout import Example
from stavemill.score import Score, Track
from stavemill.score.bars import bar_edges
from stavemill.train import open_run
from stavemill.train.scoring import score_examples
from tests import shell
from tests.generate.bands import played_duet, quintet
from tests.released.make import HERE
from tests.train.tiny_runs import make_dataset, make_run, tune


@pytest.fixture(autouse=True)
def exact(monkeypatch):
    monkeypatch.setattr("stavemill.evaluate.song_model.pick_dtype", lambda _: torch.float32)


@pytest.fixture
def folder(tmp_path):
    for number in range(3):
        write(tune(number), tmp_path / f"scores/{number}.mid")
    (tmp_path / "scores/1-broken.mid").write_bytes(b"MThd")
    (tmp_path / "scores/book.abc").write_text("X:1\nK:C\nCDEF|\n\nX:2\nK:G\nGABc|dB|\n")
    return tmp_path / "scores"


def test_the_bits_are_the_models_loss_over_the_notes(builtin):
    run, score = open_run("builtin"), tune(0).select(tune(0).onset < 100)
    example = Example([0], run.layout.arranged(run.encoding.encode(score).tokens[1:].astype(np.int64)))
    model = run.load_model(torch.device("cpu"), torch.float32)
    nats = score_examples(model, torch.float32, run.encoding, [example]).window_nats.sum()
    (result,) = score_files(score, run)
    assert (result.n_notes, result.bits_per_note) == (len(score), pytest.approx(nats / log(2) / len(score)))


def test_nothing_of_later_bars_is_given_away(builtin):
    """A plan or a control that was read off the notes would tell the first bars the band and the key."""
    score = quintet(0)
    is_late = score.onset >= 16
    other = replace(score, pitch=score.pitch + is_late, tracks=(*score.tracks, Track(56)))
    other = replace(other, track=np.where(is_late & (score.track == 0), 5, score.track))
    one, two = (
        [bar.bits_per_note for bar in each.bars] for each in score_files([score, other], builtin, bars=True)
    )
    assert one[:2] == pytest.approx(two[:2], abs=1e-4) and one[2] != pytest.approx(two[2], abs=1e-2)


@pytest.mark.parametrize("overlap", [0, 0.5])
@pytest.mark.parametrize(
    "run", ["builtin", HERE / "weights2/fast", HERE / "weights1/paper"], ids=["lanes", "2", "paper"]
)
def test_each_note_counts_once_in_its_own_bar_across_windows(builtin, run, overlap):
    score = played_duet(60)
    score = replace(score, onset=score.onset // 500 * 500)
    (result,) = score_files(score, run, bars=True, overlap=overlap)
    counts = np.histogram(score.onset, bar_edges(score))[0].tolist()
    assert [(bar.bar, bar.n_notes) for bar in result.bars] == list(enumerate(counts))  # It has a pickup.
    total = sum(bar.bits_per_note * bar.n_notes for bar in result.bars)
    assert total == pytest.approx(result.bits_per_note * len(score))


def test_a_bar_that_outgrows_a_window_counts_whole(builtin):
    step = np.arange(1500)
    dense = Score.from_notes(12, step % 48, 1 + step % 5, 40 + step // 48, 0, [Track(0)])
    ((bar,),) = (each.bars for each in score_files(dense, builtin, bars=True))
    assert bar.n_notes == 1500


def test_a_wrong_note_raises_its_own_bar_and_no_earlier_one(builtin):
    score, note = tune(0), 50
    wrong = replace(score, pitch=np.where(np.arange(len(score)) == note, 61, score.pitch))
    before, after = (
        np.array([bar.worst_pitch_bits for bar in each.bars])
        for each in score_files([score, wrong], builtin, bars=True)
    )
    bar = score.onset[note] // 12
    assert after[:bar] == pytest.approx(before[:bar], abs=1e-4) and after[bar] > before[bar] + 1


def test_bad_files_are_named_and_stop_nothing(builtin, folder, tmp_path):
    (tmp_path / "empty").mkdir()
    files = folder, tmp_path / "missing.mid", tmp_path / "empty"
    good = [str(folder / name) for name in ("0.mid", "1.mid", "2.mid", "book.abc#1", "book.abc#2")]
    scored = shell.run("train", "score", *files, "--run", "builtin", "--format", "json")
    embedded = shell.run("train", "embed", *files, "--run", "builtin", "--out", tmp_path / "vectors.parquet")
    for result in (scored, embedded):
        assert result.exit_code == 1 and result.stderr.count("error: ") == 3
        assert all(name in result.stderr for name in ("1-broken.mid", "missing.mid", "holds no score"))
    rows = json.loads(scored.stdout)
    assert [row["path"] for row in rows] == good and list(rows[0]) == ["path", "bits_per_note", "n_notes"]
    table = pq.read_table(tmp_path / "vectors.parquet")
    assert table["path"].to_pylist() == good
    assert table["embedding"][2].as_py() == embed_files(folder / "2.mid", builtin).vectors[0].tolist()
    assert score_files(tune(0).select(tune(0).onset < 0), builtin)[0].error == "it has no notes."


@pytest.mark.parametrize("stage", ["files.encoded.first_bar_number", "song_model.cover_song"])
def test_a_fault_of_our_own_costs_only_its_score(builtin, monkeypatch, stage):
    works, errors = resolve_name(f"stavemill.evaluate.{stage}"), [IndexError("slip"), MemoryError()]

    def fails_twice(*arguments):
        if errors:
            raise errors.pop(0)
        return works(*arguments)

    monkeypatch.setattr(f"stavemill.evaluate.{stage}", fails_twice)
    slipped, too_large, good = score_files([tune(0)] * 3, builtin)
    assert "IndexError: slip" in slipped.error and "memory" in too_large.error and good.bits_per_note > 0


def test_the_bars_print_as_a_table_and_as_csv(builtin, folder):
    command = "train", "score", folder / "book.abc", "--bars", "--run", "builtin"
    rows = list(csv.DictReader(shell.output(*command, "--format", "csv").splitlines()))
    assert sum(int(row["n_notes"]) for row in rows) == 10
    assert rows[0]["worst_pitch_bits"] in shell.output(*command)


def test_embedding_replaces_no_file_of_the_users(builtin, folder):
    before = (folder / "1.mid").read_bytes()
    result = shell.run("train", "embed", folder / "0.mid", "--run", "builtin", "--out", folder / "1.mid")
    assert "did not write it" in result.stderr and (folder / "1.mid").read_bytes() == before


def test_vectors_tell_the_styles_apart_and_are_the_same_on_several_cores(builtin):
    scores = [tune(number) for number in range(12)]
    vectors = embed_files(scores, builtin).vectors
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2) + np.diag(np.full(12, np.inf))
    assert (distances.argmin(1) % 2).tolist() == [0, 1] * 6
    torch.set_num_threads(2)
    try:
        np.testing.assert_allclose(embed_files(scores, builtin).vectors, vectors, atol=1e-5)
    finally:
        torch.set_num_threads(1)


@pytest.mark.parametrize("n_vectors", [5, 60])
def test_the_frechet_distance_is_the_textbooks(n_vectors):
    random = np.random.default_rng(0)
    one, other = (
        random.normal(size=(n_vectors, 8)),
        1 + random.normal(size=(40, 8)) @ random.normal(size=(8, 8)),
    )
    first, second = np.cov(one.T), np.cov(other.T)
    roots = np.sqrt(np.linalg.eigvals(first @ second).real.clip(0))
    expected = ((one.mean(0) - other.mean(0)) ** 2).sum() + np.trace(first + second) - 2 * roots.sum()
    assert frechet_distance(one, other) == pytest.approx(expected)
    assert frechet_distance(one, one) == pytest.approx(0, abs=1e-9)
    with pytest.raises(StavemillError, match="two or more rows"):
        frechet_distance(one[:1], other)


def test_an_untrained_run_and_spoilt_music_lie_further_from_held_out_songs(builtin, tmp_path):
    data = make_dataset(tmp_path, numbers=range(220))
    assert len(open_dataset(data).songs("test")) >= 10
    options = Options(data=data, n_samples=10, n_per_genre=0, copying=False)
    run = make_run(data, tmp_path / "run", steps=1, controls="none", lanes=False)
    evaluation = evaluate_runs(run, options)
    assert evaluation.runs[0].frechet_distance > 2 * evaluation.ground_truths[0].frechet_distance > 0
    assert "not with published FMD" in to_markdown(evaluation)

    for name, shift in (("real", 0), ("spoilt", 25)):
        for number in range(500, 510):
            write(tune(number, shift), tmp_path / name / f"{number}.mid")
    real, spoilt = (evaluate_folder(tmp_path / name, options).frechet_distance for name in ("real", "spoilt"))
    assert spoilt > real
