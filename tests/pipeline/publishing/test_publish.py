import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import polars as pl
import pytest
import yaml

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.dataset.layout import SPLITS, SUBSETS
from stavemill.dataset.manifest import manifest_schema
from stavemill.formats import to_midi
from stavemill.pipeline import publish, verify
from stavemill.pipeline.publishing import song_files
from tests.pipeline.small_dataset import LICENCES, build_in_process, made_score, pipeline

COMMITTED = Path(__file__).parents[3] / "manifests"


@pytest.fixture(scope="module")
def published(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("published")
    publish(data, out=out, name='Airs: <b>"old"</b> | new', url="https://example.org/airs", creator="Example")
    return out


def data_rows(folder, subset="full"):
    return pl.read_parquet(folder / "data" / subset / "*.parquet")


def card_header(folder):
    return yaml.safe_load((folder / "README.md").read_text("utf-8").split("---\n")[1])


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_only_open_songs_are_included_and_the_rest_are_counted(data, tmp_path):
    printed = pipeline("publish", "--data", data, "--out", tmp_path)
    assert "full: 16 songs included, 25 withheld" in printed and "8 'all-rights-reserved'" in printed
    assert "16 songs are included, and 25 are withheld" in (tmp_path / "README.md").read_text("utf-8")
    assert sorted(data_rows(tmp_path)["license"]) == ["CC0-1.0"] * 8 + ["cc-by"] * 8
    others = [path for path in tmp_path.rglob("*.parquet") if path.parent.parent.name != "data"]
    assert others and not any(
        {"tokens", "muspy_json"} & pl.read_parquet_schema(path).keys() for path in others
    )


def test_more_licences_can_be_allowed_and_a_later_release_takes_them_back(data, published, tmp_path):
    publish(data, out=tmp_path, allow_licenses=["CC BY-NC"])
    assert set(data_rows(tmp_path)["license"]) == {*LICENCES[:2], "cc-by-nc"}
    publish(data, out=tmp_path, allow_licenses=["all"])
    assert data_rows(tmp_path).height == 41
    publish(data, out=tmp_path)
    assert files_in(tmp_path / "data") == files_in(published / "data")
    publish(data, out=tmp_path, include_data=False)
    assert not files_in(tmp_path / "data") and "configs" not in card_header(tmp_path)


def test_the_rows_are_the_datasets_even_over_many_files(data, tmp_path, monkeypatch):
    monkeypatch.setattr(song_files, "_GROUP_BYTES", 1)
    monkeypatch.setattr(song_files, "_NOTES_IN_A_RUN", 400)
    release, dataset = (
        publish(data, "genre", out=tmp_path, allow_licenses=["all"]),
        open_dataset(data, "genre"),
    )
    assert len(release.data["genre"].files["train"]) == 5
    for split, names in release.data["genre"].files.items():
        rows = pl.read_parquet([tmp_path / name for name in names])
        assert sorted(rows["id"]) == dataset.songs(split)["id"].to_pylist()
        for score_id, tokens, document in rows["id", "tokens", "muspy_json"].rows():
            assert tokens == dataset.tokens(score_id).tolist() and document.encode() == dataset.muspy_json(
                score_id
            )


def test_manifests_and_split_lists_are_the_datasets(data, published):
    for subset in SUBSETS:
        manifest, dataset = json.loads((published / f"{subset}.json").read_text()), open_dataset(data, subset)
        assert manifest["settings"] == dataset.manifest["settings"]
        assert manifest["counts"]["splits"] == dataset.manifest["counts"]["splits"]
        for split in SPLITS:
            listed = (published / f"splits/{subset}-{split}.txt").read_text().split()
            assert listed == open_dataset(data, subset).songs(split)["id"].to_pylist()


def test_no_local_path_is_published(data, published, tmp_path_factory):
    for name, content in files_in(published).items():
        text = str(pl.read_parquet(content).rows()) if name.endswith(".parquet") else content.decode()
        assert data.parent.name not in text and str(tmp_path_factory.getbasetemp()) not in text, name


def test_the_name_stays_text_in_the_card(published):
    assert card_header(published)["pretty_name"] == 'Airs: <b>"old"</b> | new'
    assert card_header(published)["license"] == ["cc0-1.0", "other"]
    assert r'# Airs: \<b\>"old"\</b\> \| new' in (published / "README.md").read_text("utf-8")


def test_hugging_face_loads_every_offered_subset(data, published, tmp_path):
    pytest.importorskip("datasets")
    script = (
        "import datasets, json, sys\n"
        "loaded = [datasets.load_dataset(sys.argv[1], name) for name in (None, 'metadata', 'genre')]\n"
        "print(json.dumps([{split: rows.to_list() for split, rows in each.items()} for each in loaded]))"
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script, published], env=offline, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for subset, splits in zip(SUBSETS, json.loads(done.stdout), strict=True):
        assert sum(map(len, splits.values())) == (12 if subset == "genre" else 16)
        for split, rows in splits.items():
            assert {row["id"] for row in rows} <= set(
                open_dataset(data, subset).songs(split)["id"].to_pylist()
            )
        song = splits["train"][0]
        assert song["tokens"] == open_dataset(data).tokens(song["id"]).tolist()


def test_mlcroissant_validates_it_and_reads_its_records(data, published):
    croissant = pytest.importorskip("mlcroissant").Dataset(published / "croissant.json")
    assert not croissant.metadata.ctx.issues.errors
    assert len(list(croissant.records("genre-list"))) == 30
    songs = list(croissant.records("full-train"))
    assert len(songs) == pl.read_parquet(published / "data/full/train-00000.parquet").height
    assert (
        list(songs[0]["full-train/tokens"])
        == open_dataset(data).tokens(songs[0]["full-train/id"].decode()).tolist()
    )


def test_what_croissant_and_the_hub_require_is_there_without_any_option(data, tmp_path):
    publish(data, out=tmp_path)
    described = json.loads((tmp_path / "croissant.json").read_text())
    assert all(described[name] for name in ("name", "description", "url", "creator", "datePublished"))
    assert described["license"] == [
        "https://creativecommons.org/licenses/by/",
        "https://creativecommons.org/publicdomain/zero/1.0/",
    ]
    assert card_header(tmp_path)["license_name"] and "PDMX" not in (tmp_path / "README.md").read_text("utf-8")


def test_pdmx_is_credited_only_for_songs_in_the_release(tmp_path):
    (tmp_path / "scores").mkdir()
    for number, name in enumerate(["0", "1", "Qm" + "a" * 44]):
        (tmp_path / f"scores/{name}.mid").write_bytes(to_midi(made_score(number)))
    sheet = 'path,license,gathered_from\n0.mid,CC0,\n1.mid,CC0,"PDMX, Zenodo record 15571083"\n'
    (tmp_path / "scores/metadata.csv").write_text(sheet)
    build_in_process(tmp_path / "scores", tmp_path / "dataset")
    publish(tmp_path / "dataset", out=tmp_path / "out")
    card = (tmp_path / "out/README.md").read_text("utf-8")
    assert "2 songs come from [PDMX](https://zenodo.org/records/15571083)" in card
    assert card_header(tmp_path / "out")["license"] == ["cc-by-4.0", "cc0-1.0"]
    build_in_process(tmp_path / "scores", tmp_path / "dataset", where="path = '0.mid'")
    assert not publish(tmp_path / "dataset", out=tmp_path / "out").credits


def test_a_dataset_with_no_open_song_still_gets_a_valid_description(explored_scores, tmp_path):
    build_in_process(explored_scores, tmp_path / "dataset", where="license = 'all-rights-reserved'")
    assert "full: 0 songs included, 8 withheld" in pipeline(
        "publish", "--data", tmp_path / "dataset", "--out", tmp_path
    )
    assert not (tmp_path / "data").exists()
    croissant = pytest.importorskip("mlcroissant").Dataset(tmp_path / "croissant.json")
    assert [each.name for each in croissant.metadata.record_sets] == [f"{subset}-list" for subset in SUBSETS]


def test_someone_elses_file_is_never_replaced_or_removed(data, tmp_path):
    (tmp_path / "README.md").write_text("my notes")
    with pytest.raises(StavemillError, match=r"README\.md exists, and stavemill did not write it"):
        publish(data, out=tmp_path)
    assert files_in(tmp_path) == {"README.md": b"my notes"}

    (tmp_path / "README.md").rename(tmp_path / "notes.md")
    publish(data, out=tmp_path)
    (tmp_path / "README.md").write_text("my own card")
    before = files_in(tmp_path)
    with pytest.raises(StavemillError, match="edited since"):
        publish(data, out=tmp_path, include_data=False)
    assert files_in(tmp_path) == before and before["notes.md"] == b"my notes"
    pipeline("publish", "--data", data, "--out", tmp_path, "--no-data", "--overwrite")
    assert not verify(tmp_path).problems and (tmp_path / "notes.md").exists()


def test_a_file_with_the_same_bytes_does_not_become_ours_to_delete(data, published, tmp_path):
    shutil.copy(published / "full.json", tmp_path)
    with pytest.raises(StavemillError, match=r"full\.json exists"):
        publish(data, out=tmp_path)


def test_a_release_that_has_moved_is_still_replaced(data, published, tmp_path):
    moved = shutil.copytree(published, tmp_path / "moved")
    publish(data, "genre", out=moved)
    assert not list(moved.rglob("full*.*")) and verify(moved).subsets == ("genre",)


@pytest.mark.parametrize("inside", ["", "manifests"])
def test_a_release_is_not_written_among_a_datasets_files(own_data, inside):
    before = files_in(own_data)
    with pytest.raises(StavemillError, match="dataset's own files"):
        publish(own_data, out=own_data / inside, overwrite=True)
    assert files_in(own_data) == before


def test_a_rerun_finishes_a_release_that_was_cut_short(data, tmp_path, monkeypatch):
    publish(data, out=tmp_path, allow_licenses=["all"])
    real_replace = Path.replace

    def fail_at_the_splits(path, target):
        if path.name == "full-test.txt":
            raise OSError("No space left on device")
        return real_replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "replace", fail_at_the_splits)
        publish(data, out=tmp_path, name="second")
    assert verify(tmp_path).problems
    publish(data, out=tmp_path, name="third")
    assert not verify(tmp_path).problems and data_rows(tmp_path).height == 16


def test_a_damaged_dataset_is_not_published(own_data, tmp_path):
    next((own_data / "shards").iterdir()).unlink()
    with pytest.raises(StavemillError, match=r"not fit to publish: shards/.* is missing"):
        publish(own_data, out=tmp_path / "out")


def renamed_copy(scores, folder):
    """Someone else's copy: the same files in other folders, and no metadata."""
    shutil.copytree(scores, folder / "their" / "music", ignore=shutil.ignore_patterns("metadata.csv"))
    return folder


@pytest.mark.parametrize("subset", ["full", "genre"])
def test_someone_else_rebuilds_the_same_splits_and_tokens(data, explored_scores, published, tmp_path, subset):
    theirs = renamed_copy(explored_scores, tmp_path / "scores")
    summary = build_in_process(theirs, tmp_path / "dataset", manifest=published / f"{subset}.json")
    rebuilt, original = open_dataset(tmp_path / "dataset"), open_dataset(data, subset)
    assert summary.comparison.matches and "identical" in str(summary)
    for split in SPLITS:
        songs = rebuilt.songs(split).drop_columns(["shard", "row"])
        assert songs == original.songs(split).drop_columns(["shard", "row"])
        assert all((rebuilt.tokens(id_) == original.tokens(id_)).all() for id_ in songs["id"].to_pylist())
    assert not verify(tmp_path / "dataset").problems


def test_other_tokens_than_the_published_ones_do_not_match(explored_scores, published, tmp_path):
    edited = shutil.copytree(published, tmp_path / "release") / "full.json"
    edited.write_text(json.dumps(json.loads(edited.read_text()) | {"tokens_sha256": "0" * 64}))
    summary = build_in_process(explored_scores, tmp_path / "dataset", manifest=edited)
    assert not summary.comparison.matches and "tokens differ" in str(summary)


def test_they_are_told_which_scores_are_missing_or_differ(explored_scores, published, tmp_path):
    theirs = renamed_copy(explored_scores, tmp_path / "scores")
    (theirs / "their/music/11.mid").unlink()
    (theirs / "their/music/12.mid").write_bytes(to_midi(made_score(99)))
    found = build_in_process(theirs, tmp_path / "dataset", manifest=published / "full.json").comparison
    assert (list(found.missing), list(found.differing)) == (["11.mid"], ["12.mid"])


def test_manifests_fit_the_schema_and_a_wrong_one_does_not(published):
    schema = json.loads((published / "manifest.schema.json").read_text())
    for subset in SUBSETS:
        jsonschema.validate(manifest := json.loads((published / f"{subset}.json").read_text()), schema)
    manifest["songs"]["path"] = "/home/someone/tokens-0.parquet"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(manifest, schema)


def test_the_committed_schema_and_starter_manifests_are_whole():
    assert json.loads((COMMITTED / "manifest.schema.json").read_text()) == manifest_schema()
    found = verify(COMMITTED)
    assert found.subsets == SUBSETS and not found.problems
    for subset in SUBSETS:
        jsonschema.validate(json.loads((COMMITTED / f"{subset}.json").read_text()), manifest_schema())


def test_what_a_killed_run_had_staged_is_not_published(data, tmp_path):
    withheld = tmp_path / ".stavemill-publishing/data/full/train-00007.parquet"
    withheld.parent.mkdir(parents=True)
    withheld.write_bytes(b"withheld songs")
    publish(data, out=tmp_path)
    assert b"withheld songs" not in files_in(tmp_path).values()


def test_a_record_cannot_name_a_file_outside_its_folder(data, tmp_path):
    (tmp_path / "mine.txt").write_bytes(b"")
    (tmp_path / "out").mkdir()
    entry = {"path": "../mine.txt", "sha256": hashlib.sha256().hexdigest(), "bytes": 0}
    (tmp_path / "out/release.json").write_text(json.dumps({"format_version": 1, "files": [entry]}))
    with pytest.raises(StavemillError, match=r"release\.json is damaged"):
        publish(data, out=tmp_path / "out")
    assert (tmp_path / "mine.txt").exists()
