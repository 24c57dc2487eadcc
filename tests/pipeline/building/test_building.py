"""What a build makes, and what it does again."""

import errno
import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from stavemill import formats
from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.dataset.columns import COLUMNS, LISTING_COLUMNS
from stavemill.pipeline import BuildSettings, build
from stavemill.pipeline.building.inputs.hashing import Place
from stavemill.tokenize import DEFAULT_ENCODING, get_encoding
from tests.pipeline.building.corpora import (
    by_path,
    catalog,
    file_hashes,
    piece,
    quick_build,
    save,
    tune,
    write_metadata,
)

SPLITS = ("train", "valid", "test")


def song_splits(out, subset):
    dataset = open_dataset(out, subset)
    return {id_: split for split in SPLITS for id_ in dataset.songs(split)["id"].to_pylist()}


def test_subsets_nest_and_each_is_split_90_5_5(reference):
    full, metadata, genre = (song_splits(reference, name) for name in ("full", "metadata", "genre"))
    assert genre.items() < metadata.items() < full.items()
    counts = [[list(subset.values()).count(split) for split in SPLITS] for subset in (full, metadata, genre)]
    assert counts == [[54, 3, 3], [36, 2, 2], [18, 1, 1]]
    shards = [open_dataset(reference, name).manifest["shards"] for name in ("full", "genre")]
    assert shards[0][: len(shards[1])] == shards[1]


def test_stored_tokens_and_json_are_those_of_the_files(shared_scores, reference):
    dataset = open_dataset(reference)
    places = {row["id"]: (row["shard"], row["row"]) for row in dataset.listing().to_pylist()}
    for row in catalog(reference).iter_rows(named=True):
        score = formats.read(shared_scores / row["path"])
        song = get_encoding(dataset.encoding).encode(score)
        tokens, signatures = dataset.song_arrays(*places[row["id"]])
        assert np.array_equal(tokens, song.tokens) and np.array_equal(signatures, song.signatures)
        assert (row["n_tokens"], row["n_notes"]) == (len(tokens), 64)
        assert dataset.muspy_json(row["id"]) == formats.to_muspy_json(score)


def test_every_bad_file_gets_a_row_with_its_reason(scores, out, monkeypatch):
    (scores / "empty.mid").write_bytes(b"")
    (scores / "cut.musicxml").write_bytes((scores / "part1/tune003.musicxml").read_bytes()[:900])
    (scores / "gone.mxl").symlink_to("nowhere")
    (scores / "notes.txt").write_text("not a score")
    save(tune(0).select(np.zeros(64, bool)), scores / "silent.json")
    save(tune(100), scores / "buggy.mid")
    read_bytes = formats.read_bytes
    monkeypatch.setattr(
        formats, "read_bytes", lambda data, name: 1 / 0 if "buggy" in name else read_bytes(data, name)
    )

    summary = quick_build(scores, out)

    assert dict(catalog(out).filter(status="rejected").select("path", "reason").rows()) == {
        "buggy.mid": "internal_error",
        "cut.musicxml": "malformed_xml",
        "empty.mid": "empty_file",
        "gone.mxl": "unreadable_file",
        "silent.json": "no_notes",
    }
    assert catalog(out).filter(status="rejected")["detail"].null_count() == 0
    assert (summary.n_scores, summary.n_used, summary.other_files) == (65, 60, {".txt": 1})
    assert "5 rejected: 1 empty_file" in str(summary)


def test_odd_names_and_links(tmp_path, out):
    folder = tmp_path / "my [scores] *"
    save(tune(1), folder / "UPPER.mid").rename(folder / "UPPER.MID")
    save(tune(2), folder / "a.mid").rename(folder / os.fsdecode(b"caf\xe9.mid"))
    save(tune(3), folder / ".git/old.mid")
    (folder / "._UPPER.MID").write_bytes(b"resource fork")
    (folder / "linked").symlink_to(save(tune(4), tmp_path / "elsewhere/x.mid").parent)
    (folder / "loop").symlink_to(folder)
    os.mkfifo(folder / "pipe.mid")
    quick_build(folder, out)
    assert by_path(out, "status") == {"UPPER.MID": "ok", "caf\\xe9.mid": "ok", "linked/x.mid": "ok"}


def test_each_tune_of_an_abc_file_is_a_score(tmp_path, out):
    bodies = ("CEGc BAGF|E2DC D3E|FAce dcBA|G2E2 C4|]", "g2fe dBGB|A3B cdec|dBAG FGAF|G4 G2z2|]")
    tunes = [f"X:{n}\nT:Reel {n}\nM:4/4\nL:1/8\nK:C\n{body}\n" for n, body in enumerate(bodies, 1)]
    (tmp_path / "book").mkdir()
    (tmp_path / "book/reels.abc").write_text("\n".join(tunes))
    write_metadata(tmp_path / "book", [{"path": "reels.abc", "title": "A book", "genres": "folk"}])
    quick_build(tmp_path / "book", out, subset="genre")
    assert catalog(out).select("path", "title", "n_notes", "status").rows() == [
        ("reels.abc#1", "Reel 1", 24, "ok"),
        ("reels.abc#2", "Reel 2", 23, "ok"),
    ]


def test_a_wider_subset_reuses_the_narrower_and_leaves_its_manifest(shared_scores, reference, out):
    narrow = quick_build(shared_scores, out, subset="genre")
    assert (narrow.n_read, narrow.left_out["skipped"]) == (20, {"not_in_subset": 40})
    before = file_hashes(out)
    assert quick_build(shared_scores, out).n_read == 40
    assert before.items() < file_hashes(out).items()
    assert file_hashes(out) == file_hashes(reference)
    assert open_dataset(out).subset == "full"

    assert quick_build(shared_scores, out, subset="genre").n_read == 0
    assert file_hashes(out) == file_hashes(reference)
    assert open_dataset(out).subset == "genre"


def test_a_subset_built_with_its_own_settings_survives_a_wider_build(shared_scores, out):
    quick_build(shared_scores, out, subset="genre", encoding="paper")
    before = file_hashes(out)
    quick_build(shared_scores, out, encoding="compact")
    assert before.items() < file_hashes(out).items()
    assert [open_dataset(out, name).encoding for name in ("genre", "metadata")] == ["paper", "compact"]


def test_a_rerun_does_only_what_changed(scores, out):
    def shard_times():
        return {file.name: file.stat().st_mtime_ns for file in (out / "shards").iterdir()}

    first, before = quick_build(scores, out), shard_times()
    again = quick_build(scores, out)
    assert (again.n_read, again.manifest_sha256, again.notes) == (
        0,
        first.manifest_sha256,
        ["Nothing has changed."],
    )

    (scores / "part1/tune005.mid").rename(scores / "renamed.mid")
    assert (quick_build(scores, out).n_read, shard_times()) == (0, before)

    save(tune(500), scores / "new.mid")
    assert quick_build(scores, out).n_read == 1
    assert len(shard_times().items() - before.items()) == 1

    write_metadata(scores, [{"path": "new.mid", "genres": "rock"}])
    assert quick_build(scores, out).n_read == 0
    assert len(song_splits(out, "genre")) == 1


def test_an_edit_that_keeps_the_size_and_time_is_seen(scores, built):
    file = save(tune(500), scores / "new.mid")
    before, status = quick_build(scores, built), file.stat()
    save(tune(500, transposed=1), scores.parent / "edited.mid")
    file.write_bytes((scores.parent / "edited.mid").read_bytes())
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = quick_build(scores, built)
    assert (file.stat().st_size, after.n_read) == (status.st_size, 1)
    assert after.manifest_sha256 != before.manifest_sha256


def test_a_file_that_changes_during_the_build_is_not_stored_under_its_old_hash(scores, out):
    def edit_once_hashed(stage, n_done, n_total):
        if stage == "Converting scores":
            save(tune(500), scores / "part0/tune000.mid")

    with pytest.raises(StavemillError, match=r"tune000\.mid changed while"):
        build(BuildSettings(scores, out, workers=0), edit_once_hashed)


def test_a_file_that_could_not_be_opened_is_tried_again(scores, out, monkeypatch):
    read = Place.read

    def fail_on_one(place):
        if b"tune000" in place.file:
            raise OSError(errno.EIO, "Input/output error")
        return read(place)

    with monkeypatch.context() as patch:
        patch.setattr(Place, "read", fail_on_one)
        assert quick_build(scores, out).left_out["rejected"] == {"unreadable_file": 1}
    assert quick_build(scores, out).n_used == 60


def test_a_rejection_does_not_outlive_the_name_that_caused_it(scores, built):
    (scores / "x.xml").write_text("L:1/8\nK:C\nCEGc BAGF|E2DC D3E|FAce dcBA|]\n")
    save(tune(500), scores / "y.mid").rename(scores / "y.xml")
    shutil.copy(scores / "y.xml", scores / "z.mid")
    quick_build(scores, built)
    assert by_path(built, "status")["z.mid"] != "rejected"
    (scores / "x.xml").rename(scores / "x.abc")
    assert quick_build(scores, built).left_out["rejected"] == {}


def test_songs_that_a_build_drops_are_counted_and_come_back(shared_scores, out):
    both = [shared_scores / "part0", shared_scores / "part1"]
    first = quick_build(both, out)
    assert "Dropped 30 of the dataset's 60 songs" in (printed := str(quick_build(both[1], out)))
    assert "30 from part0" in printed
    again = quick_build(both, out)
    assert again.manifest_sha256 == first.manifest_sha256 and "Dropped" not in str(again)


def test_a_folder_keeps_its_encoding(tmp_path, out):
    scores = save(tune(1), tmp_path / "scores/a.mid").parent
    write_metadata(scores, [{"path": "a.mid", "genres": "folk"}])
    quick_build(scores, out, subset="genre", encoding="paper")
    quick_build(scores, out)
    assert open_dataset(out).encoding == "paper"


def test_a_dataset_of_performances_says_which_encoding_to_use(tmp_path, out):
    for seed in range(3):
        save(replace(tune(seed), is_performance=seed > 0), tmp_path / f"played/{seed}.json")
    assert "2 of the 3 songs are recorded performances" in str(quick_build(tmp_path / "played", out))
    assert "--encoding" not in str(quick_build(tmp_path / "played", out, encoding="performance"))


def test_shards_do_not_depend_on_what_was_built_before(scores, reference, out):
    save(tune(500), scores / "passing.mid")
    quick_build([scores / "part0", scores / "passing.mid"], out, encoding="paper")
    (scores / "passing.mid").unlink()
    quick_build(scores, out, encoding=DEFAULT_ENCODING)
    assert file_hashes(out, "shards", "cache") == file_hashes(reference, "shards", "cache")


def test_a_change_of_encoding_reads_no_score(shared_scores, tmp_path, built, monkeypatch):
    quick_build(shared_scores, tmp_path / "direct", encoding="paper")
    monkeypatch.setattr(formats, "read_bytes", None)
    assert quick_build(shared_scores, built, encoding="paper").n_read == 0
    assert file_hashes(built) == file_hashes(tmp_path / "direct")


def test_notes_that_the_encoding_cannot_hold_are_counted(tmp_path, out):
    scores = save(tune(1), tmp_path / "scores/a.mid").parent
    save(tune(500, program=120), scores / "effects.mid")
    quick_build(scores, out, encoding="paper")
    row = catalog(out).filter(path="effects.mid").select("n_dropped_notes", "reason", "instruments").row(0)
    assert row == (64, "no_encodable_notes", ["sound-effects"])


@pytest.mark.parametrize("folder", ["shards", "muspy", "subsets", "manifests", "build-state"])
@pytest.mark.parametrize("damage", ["delete", "cut"])
def test_a_rerun_repairs_damaged_files(shared_scores, reference, built, folder, damage):
    for file in sorted((built / folder).iterdir())[:3]:
        file.unlink() if damage == "delete" else file.write_bytes(file.read_bytes()[:200])
    quick_build(shared_scores, built)
    assert file_hashes(built) == file_hashes(reference)
    assert file_hashes(built, "muspy") == file_hashes(reference, "muspy")


@pytest.mark.parametrize("name", ["conversions.parquet", "hashes.parquet", "last-build.json"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.97])
def test_zeros_in_the_builds_state_change_no_result(shared_scores, reference, built, name, share):
    file = built / "build-state" / name
    data = bytearray(file.read_bytes())
    start = int(share * len(data))
    data[start : start + 16] = b"0" * 16
    file.write_bytes(data)
    quick_build(shared_scores, built)
    assert file_hashes(built) == file_hashes(reference) and catalog(built).equals(catalog(reference))


def test_a_rerun_replaces_a_catalog_whose_pages_are_damaged(shared_scores, reference, built):
    file = built / "catalog.parquet"
    data = file.read_bytes()
    file.write_bytes(data[:4] + b"\xff" * 4000 + data[4004:])
    quick_build(shared_scores, built)
    assert catalog(built).equals(catalog(reference))


def test_a_build_deletes_only_its_own_files(scores, built):
    names = [
        "notes.txt",
        "shards/tokens-mine.parquet",
        "manifests/mine.json",
        "cache/x.arrow",
        "muspy/a/b.json",
    ]
    for name in names:
        (built / name).parent.mkdir(exist_ok=True)
        (built / name).write_text("mine")
    quick_build(scores / "part0", built, encoding="paper")
    assert all((built / name).read_text() == "mine" for name in names)
    assert len(list((built / "shards").iterdir())) == len(open_dataset(built).manifest["shards"]) + 1


@pytest.mark.parametrize("name", ["catalog.parquet", "manifests/full.json", "dataset.json"])
def test_a_folder_with_a_stranger_file_of_a_dataset_name_is_refused(shared_scores, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text('{"mine": 1}')
    with pytest.raises(StavemillError, match=re.escape(name)):
        quick_build(shared_scores, out)
    assert [file.read_text() for file in out.rglob("*") if file.is_file()] == ['{"mine": 1}']


def test_an_output_inside_the_source_is_not_read(scores, built):
    built.rename(scores / "dataset")
    assert quick_build(scores, scores / "dataset").n_scores == 60


def test_with_nothing_usable_the_previous_dataset_stays(reference, tmp_path, out, built):
    bad = save(piece([60, 62]), tmp_path / "bad/short.mid").parent
    with pytest.raises(StavemillError, match=r"1 nearly_empty.*--keep all"):
        quick_build(bad, out)
    assert by_path(out, "reason") == {"short.mid": "nearly_empty"}
    with pytest.raises(StavemillError, match=r"metadata\.csv.*stays as it was"):
        quick_build(bad, built, subset="genre")
    assert file_hashes(built) == file_hashes(reference) and len(catalog(built)) == 60


def test_with_no_source_it_takes_the_collections(shared_scores, tmp_path, monkeypatch):
    for name in ("part0", "part1"):
        shutil.copytree(shared_scores / name, tmp_path / "collections" / name)
    monkeypatch.chdir(tmp_path)
    summary = quick_build((), "dataset")
    assert (summary.sources, summary.n_used) == ("collections/part0, collections/part1", 60)


def test_a_forgotten_source_does_not_replace_the_dataset(shared_scores, reference, tmp_path, monkeypatch):
    starter = save(tune(500), tmp_path / "starter/a.mid").parent
    monkeypatch.setattr("stavemill.pipeline.starter.write_starter_corpus", lambda folder: starter)
    monkeypatch.chdir(tmp_path)
    own = shutil.copytree(reference, tmp_path / "own")
    with pytest.raises(StavemillError, match="built from scores, and this command names no source"):
        quick_build((), own)
    assert file_hashes(own) == file_hashes(reference)

    assert quick_build((), "dataset").n_used == 1
    shutil.copytree(shared_scores, tmp_path / "collections/first")
    assert quick_build((), "dataset").n_used == 60


def test_with_no_collections_it_takes_the_starter_corpus(shared_scores, tmp_path, monkeypatch):
    monkeypatch.setattr("stavemill.pipeline.starter.write_starter_corpus", lambda folder: shared_scores)
    monkeypatch.chdir(tmp_path)
    summary = quick_build((), "dataset", subset="genre")
    assert "starter corpus" in summary.sources and summary.n_used == 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"subset": "genres"}, "full, metadata, genre"),
        ({"encoding": "remi"}, "compact, paper"),
        ({"keep": ["short"]}, "nearly_empty"),
        ({"workers": -1}, "0 or more"),
        ({"timeout_seconds": float("nan")}, "--timeout"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(StavemillError, match=message):
        BuildSettings(**settings)


def test_bad_sources_are_named(tmp_path, out):
    with pytest.raises(StavemillError, match="nowhere does not exist"):
        quick_build(tmp_path / "nowhere", out)
    assert not out.exists()
    (tmp_path / "empty").mkdir()
    with pytest.raises(StavemillError, match=r"no scores in .*empty"):
        quick_build(tmp_path / "empty", out)
    save(tune(1), tmp_path / "a.mid")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(StavemillError, match=r"no scores in .*notes\.txt"):
        quick_build(tmp_path / "notes.txt", out)


def test_files_named_one_by_one_keep_their_metadata(tmp_path, out):
    files = [save(tune(seed), tmp_path / f"own/{seed}.mid") for seed in range(8)]
    write_metadata(tmp_path / "own", [{"path": file.name, "genres": "folk"} for file in files])
    summary = quick_build([*files[1:], tmp_path / "own/metadata.csv"], out, subset="genre")
    assert summary.n_used == 7 and summary.unmatched_metadata == ["metadata.csv line 2: 0.mid"]
    assert summary.sources.endswith("5.mid and 3 more") and set(catalog(out)["source"]) == {"own"}


def test_a_spreadsheet_under_another_name_is_pointed_out(scores, built):
    (scores / "genres.xlsx").touch()
    assert "genres.xlsx" not in str(quick_build(scores, built))
    (scores / "metadata.csv").unlink()
    advice = r"Not read: genres\.xlsx.*name it with --metadata"
    with pytest.raises(StavemillError, match=advice):
        quick_build(scores, built, subset="genre")
    assert re.search(advice, str(quick_build(scores, built)))


def test_nothing_published_holds_a_local_path(shared_scores, reference):
    dataset = open_dataset(reference)
    assert shared_scores.parent.name not in json.dumps(dataset.manifest) + str(dataset.listing().to_pylist())


def test_the_manual_describes_every_column(reference):
    manual = (Path(__file__).parents[3] / "docs/tables.md").read_text()
    assert pq.read_schema(reference / "catalog.parquet").names == list(COLUMNS)
    assert open_dataset(reference).listing().column_names == list(LISTING_COLUMNS)
    for name, column in (COLUMNS | LISTING_COLUMNS).items():
        assert re.search(rf"\| `{name}` \|.*\| {re.escape(column.meaning)} \|", manual), name
