import hashlib
import json
import shutil
import subprocess

import polars as pl
import pyarrow.parquet as pq
import pytest

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.pipeline import publish, verify
from tests.pipeline.small_dataset import build_in_process, pipeline


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-9])


def rewrite_list(data, subset, change):
    """Change a split list, and make its manifest agree, so that no hash or count gives it away."""
    manifest_file = data / f"manifests/{subset}.json"
    manifest = json.loads(manifest_file.read_text())
    path = data / manifest["songs"]["path"]
    rows = change(pl.read_parquet(path))
    pq.write_table(rows.to_arrow().cast(pq.read_schema(path)), path)
    manifest["songs"] |= {
        "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "bytes": path.stat().st_size,
    }
    for split, counts in manifest["counts"]["splits"].items():
        counts["songs"] = rows.filter(status="ok", split=split).height
    manifest_file.write_text(json.dumps(manifest))


def changed(path, **values):
    def change(rows):
        chosen = pl.col("path") == path
        return rows.with_columns(
            **{name: pl.when(chosen).then(value).otherwise(name) for name, value in values.items()}
        )

    return change


OTHER_SPLIT = pl.col("split").replace({"train": "test", "valid": "train", "test": "train"})


@pytest.mark.parametrize("mode", ["--quick", "--full"])
def test_a_sound_dataset_passes(data, mode):
    said = pipeline("verify", "--data", data, mode)
    assert (
        "41 songs (subsets: full, metadata, genre).\nNo exact copy and no recorded work lies in two" in said
    )
    assert ("No song clearly matches" in said) == (mode == "--full") and "Not checked" in said


@pytest.mark.parametrize("pattern", ["shards/*", "subsets/full-*", "subsets/fingerprints-*"])
@pytest.mark.parametrize(
    ("damage", "word", "quick"),
    [
        (lambda path: path.unlink(), "missing", True),
        (truncate, "truncated", True),
        (flip_a_byte, "altered", False),
    ],
)
def test_a_damaged_file_is_named(own_data, pattern, damage, word, quick):
    damage(path := next(own_data.glob(pattern)))
    for mode in {quick, False}:
        (problem,) = verify(own_data, quick=mode).problems
        assert problem.startswith(f"{path.relative_to(own_data).as_posix()} is {word}")


@pytest.mark.parametrize("pattern", ["muspy/*", "cache/*"])
@pytest.mark.parametrize("damage", [truncate, flip_a_byte])
def test_the_full_mode_checks_the_files_that_no_manifest_lists(own_data, pattern, damage):
    open_dataset(own_data).map_shards()
    damage(path := max(own_data.glob(pattern), key=lambda path: path.stat().st_size))
    (problem,) = verify(own_data).problems
    assert path.name in problem


def test_a_copy_for_training_may_lack_all_muspy_files_but_not_some(own_data):
    next((own_data / "muspy").iterdir()).unlink()
    assert "missing" in verify(own_data, quick=True).problems[0]
    shutil.rmtree(own_data / "muspy")
    assert not verify(own_data).problems


def test_a_copy_for_training_may_lack_the_catalog_and_a_whole_dataset_may_not(own_data):
    (own_data / "catalog.parquet").unlink()
    assert verify(own_data).problems == ("catalog.parquet is missing or damaged.",)
    for name in ("muspy", "build-state", "cache"):
        shutil.rmtree(own_data / name)
    (own_data / "placements.parquet").unlink()
    found = verify(own_data)
    assert not found.problems and found.n_songs == 41 and "the catalog" in found.checked[-1]


def test_a_damaged_catalog(own_data):
    truncate(own_data / "catalog.parquet")
    assert verify(own_data).problems == ("catalog.parquet is missing or damaged.",)


def test_a_work_in_two_splits(own_data):
    rewrite_list(own_data, "full", changed("transposed.mid", split=OTHER_SPLIT))
    assert any(
        "Leak" in problem and "one work" in problem for problem in verify(own_data, quick=True).problems
    )


def test_a_score_whose_split_differs_between_subsets(own_data):
    rewrite_list(own_data, "genre", changed("03.mid", split=OTHER_SPLIT))
    (problem,) = verify(own_data, quick=True).problems
    assert "Leak" in problem and "the same score" in problem


def test_a_leak_that_only_the_notes_show(own_data):
    hide = changed("transposed.mid", split=OTHER_SPLIT, work=pl.lit("another"))
    rewrite_list(own_data, "full", hide)
    hide(pl.read_parquet(own_data / "catalog.parquet")).write_parquet(own_data / "catalog.parquet")
    (own_data / "dataset.json").unlink()  # It has the catalog's hash.
    assert not verify(own_data, quick=True).problems
    (problem,) = verify(own_data).problems
    assert "versions of one piece: 06.mid, transposed.mid." in problem


@pytest.mark.parametrize("row", [(pl.col("row") + 1) % 5, pl.lit(999)])
def test_a_list_that_points_at_another_songs_tokens(own_data, row):
    rewrite_list(own_data, "full", changed("03.mid", row=row))
    (problem,) = verify(own_data).problems
    assert "does not hold the songs" in problem


def test_a_dataset_that_grew_and_changed_encoding_passes(explored_scores, tmp_path):
    some = shutil.copytree(explored_scores, tmp_path / "scores", ignore=shutil.ignore_patterns("0*"))
    build_in_process(some, tmp_path / "dataset")
    build_in_process(explored_scores, tmp_path / "dataset", subset="genre", encoding="paper")
    assert not verify(tmp_path / "dataset").problems


def test_a_published_folder_is_checked_too(data, tmp_path):
    publish(data, out=tmp_path)
    assert not verify(tmp_path).problems
    flip_a_byte(tmp_path / "data/full/train-00000.parquet")
    (tmp_path / "genre.json").unlink()
    assert [problem.split()[2] for problem in verify(tmp_path).problems] == ["altered:", "missing."]
    found = verify(tmp_path, "metadata")
    assert found.subsets == ("metadata",) and not found.problems
    assert verify(tmp_path, "genre").problems == ("genre.json is missing.",)
    with pytest.raises(StavemillError, match="no subset 'genres'"):
        verify(tmp_path, "genres")


@pytest.mark.parametrize("field", ["shards", "counts", "songs", "settings"])
def test_a_manifest_of_the_wrong_shape_gets_a_message(own_data, field):
    path = own_data / "manifests/full.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {field: {"a": 1}}))
    with pytest.raises(StavemillError, match=r"full\.json"):
        verify(own_data)


@pytest.mark.parametrize("change", [{"bytes": None}, {"bytes": "NA"}, {"path": "../elsewhere.txt"}])
def test_a_damaged_record_of_a_release_gets_a_message(data, tmp_path, change):
    entry = {"path": "full.json", "sha256": "0" * 64, "bytes": 1} | change
    (tmp_path / "release.json").write_text(json.dumps({"format_version": 1, "files": [entry]}))
    for command in (lambda: verify(tmp_path), lambda: publish(data, out=tmp_path)):
        with pytest.raises(StavemillError, match=r"release\.json is damaged"):
            command()


def test_the_command_fails_and_names_the_file(own_data):
    truncate(shard := next((own_data / "shards").iterdir()))
    done = subprocess.run(["pipeline", "verify", "--data", own_data], capture_output=True, text=True)
    assert done.returncode == 1 and shard.name in done.stderr and "Traceback" not in done.stderr


def rewrite_manifest(data, change):
    path = data / "manifests/full.json"
    change(manifest := json.loads(path.read_text()))
    path.write_text(json.dumps(manifest))


def test_tokens_that_the_vocabulary_lacks(own_data):
    rewrite_manifest(own_data, lambda manifest: manifest.update(vocabulary=manifest["vocabulary"][:9]))
    problems = verify(own_data).problems
    assert problems and all("outside the vocabulary of full" in problem for problem in problems)


def test_a_manifest_that_miscounts_its_songs(own_data):
    rewrite_manifest(own_data, lambda manifest: manifest["counts"]["splits"]["test"].update(songs=77))
    (problem,) = verify(own_data, quick=True).problems
    assert "its manifest counts 77" in problem
