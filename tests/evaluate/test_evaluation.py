import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from stavemill.commands.main import app
from stavemill.common import StavemillError
from stavemill.evaluate import Options, evaluate_folder, evaluate_runs, to_json, to_markdown
from stavemill.evaluate.measures import two_sample
from stavemill.formats import write
from stavemill.generate import Generator, Sample
from stavemill.train import open_run
from tests.train.tiny_runs import make_dataset, make_run, tune

QUICK = Options(n_samples=4, n_per_genre=2, n_plans=0, max_songs=20)


@pytest.fixture(scope="module")
def runs(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    make_run(dataset.path, folder / "plain", subset="full", controls="none")
    make_run(
        dataset.path, folder / "told", subset="genre", controls="genre,instrument,key,time_signature,tempo"
    )
    return [folder / "plain", folder / "told"]


@pytest.fixture
def obedient(monkeypatch, dataset):
    """Swaps the sampler for one that plays a training song of the genre asked for, or else of jazz."""
    songs = dataset.songs("train")
    song_of = {
        genres[0]: song
        for genres, song in zip(songs["genres"].to_pylist(), dataset.decoded(songs), strict=True)
    }
    calls = []

    def generate_each(self, conditions, request):
        calls.append((conditions, request))
        return [Sample(song_of[each.get("genre", ["jazz"])[0]], None, {}) for each in conditions]

    monkeypatch.setattr(Generator, "generate_each", generate_each)
    return calls


def test_a_perfect_copier_gets_full_adherence_and_is_caught(runs, dataset, obedient):
    evaluation = evaluate_runs(runs, replace(QUICK, n_samples=12))
    plain, told = evaluation.runs
    folk_share = dataset.songs("test")["genres"].to_pylist().count(["folk"]) / len(dataset.songs("test"))

    assert {measure: each.asked.mean for measure, each in told.adherence.items()} == dict.fromkeys(
        [
            "instrument_precision",
            "instrument_recall",
            "key",
            "time_signature",
            "tempo",
            "genre",
            "genre_with_expression",
        ],
        1,
    )
    assert told.adherence["instrument_recall"].unasked.mean == pytest.approx(1 - folk_share)
    assert told.adherence["genre"].unasked.mean == evaluation.ground_truths[1].classifier.chance == 0.5
    assert evaluation.ground_truths[1].classifier.accuracy.n == len(dataset.songs("test"))
    assert {name: each.adherence["genre"].unasked.mean for name, each in told.by_genre.items()} == {
        "folk": 0,
        "jazz": 1,
    }
    assert all(each.asked is None for each in plain.adherence.values())
    assert plain.adherence["instrument_recall"].unasked == told.adherence["instrument_recall"].unasked
    assert told.copying.shares == [1] * 12
    assert [truth.copying.share.mean for truth in evaluation.ground_truths] == [0, 0]
    assert [(len(conditions), request.aids) for conditions, request in obedient] == [
        (12, False),
        (16, False),
        (12, False),
    ]


def test_options_reach_the_sampler(runs, dataset, obedient):
    arguments = [
        "--split",
        "valid",
        "--guidance",
        "2",
        "--controls",
        "genre",
        "-n",
        "3",
        "--plans=0",
        "--no-copying",
        "--json",
    ]
    printed = json.loads(CliRunner().invoke(app, ["evaluate", str(runs[1]), *arguments]).stdout)
    (conditions, request), (unasked, _) = obedient
    assert request.guidance == 2 and unasked == [{}] * 3
    assert {name for each in conditions for name in each} == {"genre"}
    assert printed["runs"][0]["copying"] is None
    assert printed["runs"][0]["adherence"]["instrument_recall"]["asked"] is None
    assert printed["ground_truths"][0]["quality"]["scale_consistency"]["n"] == len(dataset.songs("valid"))


def test_guidance_passes_over_a_run_without_controls(runs, obedient):
    evaluate_runs(runs, replace(QUICK, guidance=2, controls="Genre", split="Valid", copying=False))
    assert [request.guidance for _, request in obedient] == [None, 2, 2]


def test_runs_of_one_name_are_told_apart(runs, obedient, tmp_path):
    namesake = shutil.copytree(runs[0], tmp_path / "plain")
    evaluation = evaluate_runs([runs[0], namesake], replace(QUICK, copying=False))
    assert [run.name for run in evaluation.runs] == [str(runs[0]), str(namesake)]


def test_a_control_that_no_run_has_is_named(runs):
    with pytest.raises(StavemillError, match="'mood'"):
        evaluate_runs(runs, replace(QUICK, controls="mood"))


def test_another_dataset_in_the_place_of_a_runs_own_is_used_only_if_named(tmp_path, obedient):
    run = make_run(make_dataset(tmp_path), tmp_path / "run", steps=1)
    for folder in ("scores", "dataset"):
        shutil.rmtree(tmp_path / folder)
    data = make_dataset(tmp_path, numbers=range(100, 140))
    with pytest.raises(StavemillError, match=r"moved or changed\. Give --data"):
        evaluate_runs(run, QUICK)
    assert evaluate_runs(run, Options(data=data, n_samples=1, n_per_genre=0, n_plans=0)).runs[0].name == "run"


def test_real_runs_need_no_scores_and_only_the_training_libraries(runs, dataset, tmp_path):
    shutil.copytree(
        dataset.path, tmp_path / "moved", ignore=shutil.ignore_patterns("muspy", "catalog.parquet")
    )
    absent = ["polars", "dask", "orjson", "symusic", "muspy", "music21", "PIL", "flask", "fsspec", "scipy"]
    absent += ["pugixml", "deflate", "chardet"]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    program += "from stavemill.commands.main import main; main()"
    options = [
        "-n",
        "2",
        "--per-genre",
        "1",
        "--plans=1",
        "--max-songs=20",
        "--data",
        tmp_path / "moved",
        "--json",
    ]
    done = subprocess.run(
        [sys.executable, "-c", program, "evaluate", *runs, *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr

    here = evaluate_runs(runs, replace(QUICK, n_samples=2, n_per_genre=1, n_plans=1))
    assert json.loads(done.stdout)["runs"] == json.loads(to_json(here))["runs"]
    assert "NaN" not in done.stdout
    assert here.runs[1].by_genre["folk"].bits_per_note != here.runs[1].by_genre["jazz"].bits_per_note
    table_2 = to_markdown(here).split("\n\n")[1].splitlines()[2:]
    assert [row.split(" | ")[0] for row in table_2] == [
        "| plain",
        "| Ground truth (full)",
        "| told",
        "| Ground truth (genre)",
    ]


def test_the_papers_encoding_on_a_dataset_too_small_for_a_classifier(runs, tmp_path):
    data = make_dataset(tmp_path, "paper", numbers=range(19))
    make_run(data, tmp_path / "run", recipe="paper", subset="genre")
    evaluation = evaluate_runs([tmp_path / "run"], QUICK)
    assert evaluation.ground_truths[0].classifier is None
    assert evaluation.runs[0].quality.bar_groove_consistency.n_undefined == 4
    assert "too few songs with a genre" in to_markdown(evaluation)
    with pytest.raises(StavemillError, match=f"--encoding {open_run(runs[0]).encoding.name}"):
        evaluate_runs(runs, replace(QUICK, data=data))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "train"}, "valid or test"),
        ({"n_samples": 0}, "at least 1"),
        ({"context": 8}, "at least 256"),
        ({"device": "abacus"}, "abacus"),
        ({"controls": "composer"}, "composer cannot be measured"),
        ({"temperature": -1}, "temperature"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(StavemillError, match=message):
        evaluate_runs(["nowhere"], Options(**options))


def test_a_folder_counts_each_score_once_and_names_what_it_cannot_read(tmp_path):
    for name in ("a.mid", "a.musicxml", "a.json", "deep/b.MID"):
        write(tune(0), tmp_path / name)
    for take in ("take.1", "take.2"):
        shutil.copy(tmp_path / "a.mid", tmp_path / take)
    (tmp_path / "a.record.json").write_text('{"format_version": 1, "task": "new"}')
    (tmp_path / "broken.musicxml").write_text("<score-partwise")
    (tmp_path / "two.abc").write_text("X:1\nL:1/4\nK:C\nCDEF|GABc|\n\nX:2\nL:1/4\nK:G\nGABc|defg|\n")
    result = evaluate_folder(tmp_path)
    assert (result.quality.scale_consistency.n, result.quality.scale_consistency.mean) == (6, 1)
    assert result.unreadable == {"broken.musicxml": "malformed_xml"}

    printed = CliRunner().invoke(app, ["evaluate", "--scores", str(tmp_path)]).stdout
    assert "100.00 ± 0.00" in printed
    assert "broken.musicxml" in printed


def test_another_models_output_is_compared_with_the_dataset(dataset, tmp_path, monkeypatch):
    copied = next(dataset.decoded(dataset.songs("train").slice(5, 1)))
    write(replace(copied, pitch=np.where(copied.is_drum, 38, copied.pitch + 2)), tmp_path / "made/a.mid")
    for number in range(500, 511):
        write(tune(number), tmp_path / f"made/b{number}.mid")
    shutil.copytree(dataset.path, tmp_path / "dataset")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(two_sample, "MIN_PIECES", 5)
    (result,) = json.loads(CliRunner().invoke(app, ["evaluate", "--scores", "made", "--json"]).stdout)[
        "folders"
    ]
    assert result["copying"]["shares"] == [1] + [0] * 11
    assert result["copying"]["sources"][0] == dataset.songs("train")["id"][5].as_py()
    assert result["told_apart"]["n"] == 12 + len(dataset.songs("test"))
    printed = CliRunner().invoke(app, ["evaluate", "--scores", "made", "--latex"]).stdout
    assert r"made & 12 & " in printed and r"Copied (\%)" in printed


def test_a_folder_without_scores_is_refused(tmp_path):
    (tmp_path / "a.mid").touch()
    with pytest.raises(StavemillError, match=r"no score that can be read and measured\. a\.mid: empty_file"):
        evaluate_folder(tmp_path)
