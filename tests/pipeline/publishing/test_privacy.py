"""A release names nothing that was left out, and no own column unless asked to."""

import json
import shutil

import polars as pl
import pytest

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.formats import to_midi
from stavemill.pipeline import export, publish, query, report, stats, verify
from tests.pipeline.building.corpora import quick_build, save, tune
from tests.pipeline.small_dataset import build_in_process, made_score, pipeline

PUBLIC = "path NOT LIKE 'secret/%' AND (client IS NULL OR client <> 'Secret Ltd')"


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled") / "home_of_someone"
    (folder / "secret").mkdir(parents=True)
    rows = ["path,title,genres,license,mood,client,fee"]
    for number in range(24):
        name = f"secret/{number}.mid" if number < 3 else f"{number}.mid"
        (folder / name).write_bytes(to_midi(made_score(number)))
        title, client = (
            ("Secret air", "Secret Ltd") if number == 3 else (f"Air {number}", f"Acme {number % 8}")
        )
        rows.append(f"{name},{title},folk,CC0,{'calm; sad' if number % 2 else 'calm'},{client},{number}.5")
    (folder / "metadata.csv").write_text("\n".join(rows))
    (folder / "secret/diary.json").write_text('{"secret": 1}')
    (folder / "secret/broken.mid").write_bytes(b"MThd")
    shutil.copy(folder / "5.mid", folder / "secret/copy.mid")
    return folder


@pytest.fixture(scope="module")
def labelled(scores):
    build_in_process(scores, scores.parent / "dataset", where=PUBLIC, split_by="client")
    return scores.parent / "dataset"


def all_text(folder):
    """With the footers of the Parquet files, which are not compressed."""
    files = [file for file in folder.rglob("*") if file.is_file()]
    tables = (pl.read_parquet(file) for file in files if file.suffix == ".parquet")
    texts = [*(table.write_json() for table in tables), *(file.read_text("latin-1") for file in files)]
    return " ".join([*texts, *(file.name for file in files)]).lower()


def test_nothing_left_out_and_no_own_column_is_in_any_file(labelled, tmp_path):
    publish(labelled, out=tmp_path)
    text = all_text(tmp_path)
    hidden = query("SELECT sha256 FROM catalog WHERE sha256 NOT IN (SELECT sha256 FROM songs)", labelled)
    assert hidden.height >= 5 and "air 23" in text
    words = ("secret", "diary", "home_of", "client", "acme", "mood", "calm", '"fee"')
    assert [word for word in (*words, *hidden["sha256"].str.head(16)) if word in text] == []


@pytest.mark.parametrize("how", ["--where", "removed"])
def test_a_work_is_not_published_under_the_name_of_a_score_that_was_left_out(tmp_path, how):
    scores, out = tmp_path / "scores", tmp_path / "dataset"
    for number in range(8):
        save(tune(number), scores / f"{number}.mid")
        save(tune(number, transposed=2), scores / f"secret{number}.mid")
    works = "path,work\nsecret0.mid,Secret commission\nsecret1.mid,Open air\n1.mid,Open air\n"
    (scores / "metadata.csv").write_text(works)
    build_in_process(scores, out, where="path NOT LIKE 'secret%'" if how == "--where" else None)
    hidden = query("SELECT notes_hash FROM catalog WHERE path LIKE 'secret%'", out)["notes_hash"]
    if how == "removed":
        quick_build(sorted(scores.glob("?.mid")), out, metadata=scores / "metadata.csv")

    publish(out, out=tmp_path / "release", allow_licenses=["all"])

    text = all_text(tmp_path / "release")
    assert [word for word in ("secret", *hidden.str.head(16)) if word in text] == [] and "open air" in text
    listed = pl.DataFrame(open_dataset(tmp_path / "release").listing(["id", "work"]))
    assert listed["work"].n_unique() == 8
    assert sorted(listed.rows()) == sorted(
        pl.read_parquet(tmp_path / "release/data/full")["id", "work"].rows()
    )


def test_the_card_lists_the_leaks_that_verify_reports_and_no_private_column(tmp_path):
    rows = ["path,split,work,client"]
    for number, (seed, split) in enumerate([(0, "train"), (0, "test"), (1, "train"), (2, "valid")]):
        save(tune(seed, transposed=number), tmp_path / f"scores/{number}.mid")
        rows.append(f"{number}.mid,{split},w{number},Acme {min(number, 2)}")
    (tmp_path / "scores/metadata.csv").write_text("\n".join(rows))
    build_in_process(tmp_path / "scores", tmp_path / "dataset", split_by="client")
    assert len(verify(tmp_path / "dataset").given_leaks) == 2
    publish(tmp_path / "dataset", out=tmp_path / "release")
    card = (tmp_path / "release/README.md").read_text("utf-8")
    assert "Known leaks between the splits: 2." in card and "lie in one split" not in card
    assert "test and train hold versions of one piece: 0.mid, 1.mid" in card and "2.mid, 3.mid" in card
    assert "client" not in all_text(tmp_path / "release")


def test_it_rebuilds_without_the_scores_that_were_left_out(labelled, scores, tmp_path):
    publish(labelled, out=tmp_path / "release", include_data=False)
    theirs = shutil.copytree(
        scores, tmp_path / "theirs", ignore=shutil.ignore_patterns("secret", "3.mid", "*.csv")
    )
    summary = build_in_process(theirs, tmp_path / "dataset", manifest=tmp_path / "release/full.json")
    assert summary.comparison.matches and summary.n_used == 20


def test_a_named_column_is_published_alone_and_taken_back_by_the_next_release(labelled, tmp_path):
    pipeline("publish", "--data", labelled, "--out", tmp_path, "--column", "mood", "--column", "fee")
    assert "acme" not in all_text(tmp_path) and not verify(tmp_path).problems
    rows = pl.read_parquet(tmp_path / "data/full/*.parquet").filter(title="Air 5")
    assert rows["mood", "fee"].rows() == [(["calm", "sad"], 5.5)]
    assert list(open_dataset(tmp_path).own_columns) == ["mood", "fee"]
    fields = json.loads((tmp_path / "croissant.json").read_text())["recordSet"][0]["field"]
    assert {field["name"]: field["dataType"] for field in fields}["fee"] == "sc:Float"
    publish(labelled, out=tmp_path)
    assert "calm" not in all_text(tmp_path)


def test_equal_subsets_each_have_their_data(labelled, tmp_path):
    files = publish(labelled, out=tmp_path).data["genre"].files["train"]
    assert files == ["data/genre/train-00000.parquet"] and not verify(tmp_path).problems
    assert open_dataset(tmp_path, "genre").tokens_sha256() == open_dataset(labelled, "genre").tokens_sha256()


def test_a_misspelt_column_is_refused(labelled, tmp_path):
    with pytest.raises(StavemillError, match=r"no own column 'moods'\. Choose from: .*mood"):
        publish(labelled, out=tmp_path / "out", columns=["moods"])


def test_a_subset_from_an_earlier_build_does_not_bring_back_what_was_left_out(scores, tmp_path):
    own = shutil.copytree(scores, tmp_path / "scores")
    build_in_process(own, tmp_path / "dataset")
    build_in_process(own, tmp_path / "dataset", subset="genre", where=PUBLIC)
    with pytest.raises(StavemillError, match="different --where"):
        publish(tmp_path / "dataset", out=tmp_path / "out", include_data=False)
    publish(tmp_path / "dataset", "genre", out=tmp_path / "out")
    assert "secret" not in all_text(tmp_path / "out")

    (own / "secret/0.mid").unlink()
    build_in_process(own, tmp_path / "dataset", subset="genre")
    with pytest.raises(StavemillError, match="1 songs that were not inputs of the last build"):
        publish(tmp_path / "dataset", out=tmp_path / "out", include_data=False)


def test_the_owner_sees_own_columns_everywhere(labelled, tmp_path):
    assert query("SELECT count(*) FROM songs WHERE ARRAY_CONTAINS(mood, 'sad')", labelled).item() == 10
    assert len(export(tmp_path, "muspy", labelled, where="fee > 21").paths) == 3
    counted = stats(labelled).own_columns
    assert counted["mood"].rows() == [("calm", 20), ("sad", 10)]
    assert counted["fee"].row(0) == ("4.5 to 6.5", 3) and counted["fee"]["songs"].sum() == 20
    assert ["sad", "10"] in [line.split() for line in pipeline("stats", "--data", labelled).splitlines()]
    assert "4.5 to 6.5" in report(tmp_path / "report.html", labelled, n_samples=0).read_text("utf-8")
