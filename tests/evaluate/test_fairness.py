"""Runs in one table are measured on the same notes, and copies are sought in all that a run learnt from."""

import csv
import shutil
from dataclasses import replace

import pytest

from stavemill.dataset import open_dataset
from stavemill.evaluate import Options, evaluate_runs, to_markdown
from stavemill.evaluate.held_out import held_out_songs
from stavemill.evaluate.losses import Span, common_span, same_windows
from stavemill.evaluate.training_songs import measure_copying, training_songs_of
from stavemill.generate import Generator, Sample
from stavemill.pipeline import BuildSettings, build
from tests.train.tiny_runs import make_dataset, make_run, tune

QUICK = Options(n_samples=2, n_per_genre=0, n_plans=0)


@pytest.fixture
def play(monkeypatch):
    """Swaps the sampler for one that answers each condition with `choose(condition)`."""

    def swap(choose):
        def generate_each(self, conditions, request):
            return [Sample(choose(condition), None, {}) for condition in conditions]

        monkeypatch.setattr(Generator, "generate_each", generate_each)

    swap(lambda condition: tune(999))
    return swap


def test_copies_are_sought_in_the_whole_lineage_and_nowhere_else(tmp_path, play):
    first = make_dataset(tmp_path / "first", numbers=range(20))
    second = make_dataset(tmp_path / "second", numbers=range(100, 120))
    base = make_run(first, tmp_path / "base", steps=1)
    tuned = make_run(second, tmp_path / "tuned", steps=1, init=base)
    fresh = make_run(second, tmp_path / "fresh", steps=1)
    memorised = next(open_dataset(first).decoded(open_dataset(first).songs("train")))
    play(lambda condition: memorised)

    evaluation = evaluate_runs([base, tuned, fresh], replace(QUICK, data=second))
    assert [run.copying.share.mean for run in evaluation.runs] == [1, 1, 0]
    assert [run.copying.n_songs_searched for run in evaluation.runs] == [18, 36, 18]
    assert "at least" not in to_markdown(evaluation)

    shutil.rmtree(first)
    evaluation = evaluate_runs([base, tuned], replace(QUICK, data=second))
    assert [run.copying.n_songs_missing for run in evaluation.runs] == [18, 18]
    assert evaluation.runs[0].copying.share.mean is None
    printed = to_markdown(evaluation)
    assert "| not measured | not measured | 0 of 18 |" in printed
    assert "| at least 0.00 ± 0.00 | at least 0 | 18 of 36 |" in printed


def test_a_song_that_one_run_has_seen_is_left_out_for_all(dataset, tmp_path, play):
    held_out = dataset.songs("test")["id"].to_pylist()
    paths = dataset.catalog(["id", "path"]).to_pylist()
    seen = [int(row["path"].removesuffix(".mid")) for row in paths if row["id"] in held_out[:2]]
    other = make_dataset(tmp_path, numbers=seen)
    runs = [
        make_run(dataset.path, tmp_path / "plain", steps=1, controls="none"),
        make_run(dataset.path, tmp_path / "told", steps=1, controls="genre,instrument", context=2048),
        make_run(
            dataset.path, tmp_path / "knowing", steps=1, init=make_run(other, tmp_path / "base", steps=1)
        ),
    ]
    evaluation = evaluate_runs(runs, replace(QUICK, copying=False))
    n_left = len(held_out) - len(open_dataset(other).songs("train"))
    assert n_left < len(held_out)
    assert {run.n_held_out_songs for run in evaluation.runs} == {n_left}
    assert len({run.n_held_out_notes for run in evaluation.runs}) == 1
    assert f"| told | {n_left} | " in to_markdown(evaluation)
    assert all(0 < run.bits_per_note_margin < run.bits_per_note for run in evaluation.runs)


def test_a_figure_stands_when_the_dataset_grows(tmp_path, play):
    run = make_run(make_dataset(tmp_path), tmp_path / "run", steps=1)
    before = evaluate_runs(run, QUICK)
    data = make_dataset(tmp_path, numbers=range(80))
    assert evaluate_runs(run, QUICK) == before
    (grown,) = evaluate_runs(run, replace(QUICK, data=data)).runs
    assert grown.n_held_out_songs > before.runs[0].n_held_out_songs


def test_runs_of_different_encodings_get_the_same_notes(paper_data, ensemble_data, data, tmp_path):
    runs = [
        make_run(each, tmp_path / each.parent.name, steps=1) for each in (paper_data, ensemble_data, data)
    ]
    held = held_out_songs(runs)
    windows = same_windows(runs, held.datasets, held.common, Span(1024, 64), 8)

    def notes(run):
        scores = [run.encoding.decode(example.music) for example in windows.by_run[run.path]]
        return [sorted(zip(score.onset, score.pitch, strict=True)) for score in scores]

    assert len(notes(runs[0])) == 8
    assert notes(runs[0]) == notes(runs[1]) == notes(runs[2])


def test_each_run_is_searched_for_in_its_own_encoding(paper_data, data, tmp_path):
    runs = [make_run(each, tmp_path / each.parent.name, steps=1) for each in (paper_data, data)]
    other = make_dataset(tmp_path / "other", "compact", numbers=range(100, 120))
    available = [open_dataset(paper_data), open_dataset(other)]
    copying = measure_copying([[], []], [training_songs_of(run, available) for run in runs], available)
    assert [(each.n_songs_searched, each.n_songs_missing) for each in copying] == [(36, 0), (0, 36)]


def test_a_window_fits_the_shortest_context(dataset, tmp_path):
    short = make_run(dataset.path, tmp_path / "short", steps=1, context=512, context_beats=32)
    long = make_run(dataset.path, tmp_path / "long", steps=1, context=2048, context_beats=128)
    assert common_span([long], None) == Span(1024, 64)
    assert common_span([long], 2048) == Span(2048, 128)
    assert common_span([long, short], 2048) == Span(512, 32)


def test_runs_with_no_song_in_common_get_no_loss(dataset, tmp_path, play):
    apart = make_run(make_dataset(tmp_path, numbers=range(200, 220)), tmp_path / "apart", steps=1)
    evaluation = evaluate_runs([apart, make_run(dataset.path, tmp_path / "run", steps=1)], QUICK)
    assert [run.bits_per_note for run in evaluation.runs] == [None, None]
    assert "no held-out song in common" in to_markdown(evaluation)


def test_an_own_column_has_its_adherence(dataset, tmp_path, play):
    scores = shutil.copytree(dataset.path.parent / "scores", tmp_path / "scores")
    rows = [(f"{number}.mid", "restless" if number % 2 else "calm") for number in range(120)]
    with (scores / "metadata.csv").open("w") as sheet:
        csv.writer(sheet).writerows([("path", "mood"), *rows])
    build(BuildSettings(scores, tmp_path / "dataset", subset="full", keep="all", workers=0))
    run = make_run(tmp_path / "dataset", tmp_path / "run", steps=1, controls="mood")
    play(lambda condition: tune(1000 if condition.get("mood") == ("calm",) else 1001))
    (result,) = evaluate_runs(run, replace(QUICK, n_per_genre=2, copying=False)).runs
    mood = result.adherence["mood"]
    assert (mood.asked.mean, mood.unasked.mean, mood.real.mean) == (1, 0.5, 1)
