"""The user's word on splits and works, and their own columns."""

import json
import shutil

import polars as pl
import pytest

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.dataset.works.titles import value_keys
from stavemill.pipeline import publish, verify
from tests.pipeline.building.corpora import by_path, catalog, file_hashes, piece, quick_build, save, tune


def describe(folder, **columns):
    """Each column is a dict by file name."""
    paths = sorted(file.name for file in folder.glob("*.mid"))
    cells = {name: [values.get(path) for path in paths] for name, values in columns.items()}
    pl.DataFrame({"path": paths, **cells}).write_csv(folder / "metadata.csv")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    for seed in range(40):
        save(tune(seed), folder / f"tunes/{seed:02}.mid")
    quick_build(folder / "tunes", folder / "dataset")
    return folder


@pytest.fixture
def tunes(shared, tmp_path):
    return shutil.copytree(shared / "tunes", tmp_path / "tunes")


@pytest.fixture
def built_tunes(shared, tmp_path):
    return shutil.copytree(shared / "dataset", tmp_path / "built")


def add(folder, seeds):
    for seed in seeds:
        save(tune(seed), folder / f"new{seed}.mid")


def held_out(out):
    return {path: split for path, split in by_path(out, "split").items() if split in ("valid", "test")}


@pytest.fixture
def benchmark_splits(tunes):
    """With a version, a copy and the very same file across splits, and a score that a filter would drop."""
    save(tune(0, transposed=2), tunes / "version.mid")
    shutil.copy(tunes / "01.mid", tunes / "same.mid")
    save(piece([60, 62]), tunes / "short.mid")
    splits = {file.name: "train" for file in tunes.iterdir()} | {"02.mid": "valid"}
    splits |= dict.fromkeys(("03.mid", "version.mid", "same.mid", "short.mid"), "test")
    describe(tunes, split=splits)
    return splits


def test_a_given_split_is_kept_whole_and_its_leaks_are_reported(tunes, benchmark_splits, out):
    summary = quick_build(tunes, out)
    assert by_path(out, "split") == benchmark_splits and summary.n_used == len(benchmark_splits)
    assert "2 of the 4 songs in test have a version in train: same.mid, version.mid." in str(summary)
    found = verify(out)
    assert found.problems == () and len(found.given_leaks) == 2
    assert len(open_dataset(out).songs("test")) == 4


def test_what_a_given_split_lacks_is_said(tunes, benchmark_splits, out):
    (tunes / "03.mid").write_bytes(b"MThd broken")
    summary = quick_build(tunes, out, where="n_notes > 2")
    assert "The given splits lack 2 scores" in str(summary) and "03.mid, short.mid" in str(summary)


def test_scores_without_a_given_split_stay_out_of_given_holdouts(tunes, benchmark_splits, out):
    add(tunes, range(100, 160))
    save(tune(3, transposed=1), tunes / "like test.mid")
    save(tune(4, transposed=1), tunes / "like train.mid")
    quick_build(tunes, out)
    assert held_out(out) == {path: split for path, split in benchmark_splits.items() if split != "train"}
    assert by_path(out, "reason")["like test.mid"] == "held_out_work"
    assert by_path(out, "work")["like train.mid"] == by_path(out, "work")["04.mid"]


def test_a_split_given_later_overrides_the_folders_own(tunes, built_tunes):
    before = by_path(built_tunes, "split")
    trained = next(path for path, split in before.items() if split == "train")
    describe(tunes, split={trained: "test"})
    assert "1 of them out of train" in str(quick_build(tunes, built_tunes))
    assert by_path(built_tunes, "split") == before | {trained: "test"}


@pytest.mark.parametrize("manifest", ["dataset/manifests/full.json", "release/full.json"])
def test_given_splits_and_works_are_rebuilt(tunes, benchmark_splits, out, tmp_path, manifest):
    describe(tunes, split=benchmark_splits, work={"05.mid": "a", "06.mid": "a"}, mood={"07.mid": "calm"})
    quick_build(tunes, out)
    publish(out, out=tmp_path / "release")
    (tunes / "metadata.csv").unlink()
    assert quick_build(tunes, tmp_path / "again", manifest=tmp_path / manifest).comparison.matches
    for column in ("split", "work", "status", "given_split", "work_is_given"):
        assert by_path(tmp_path / "again", column) == by_path(out, column)
    if manifest.startswith("dataset"):
        assert file_hashes(tmp_path / "again") == file_hashes(out)


def test_given_works_are_obeyed_against_the_notes(tmp_path, out):
    """Sixty versions of three tunes, in twenty works that ignore the notes."""
    for number in range(60):
        save(tune(number % 3, transposed=number // 3 - 10), tmp_path / f"scores/{number:02}.mid")
    works = {f"{number:02}.mid": f"w{number // 3}" for number in range(60)}
    describe(tmp_path / "scores", work=works)
    summary = quick_build(tmp_path / "scores", out)
    assert by_path(out, "work") == works
    assert catalog(out).select("work", "split").n_unique() == 20 and len(held_out(out)) == 6
    assert "3 of the 3 songs in test have a version in train" in str(summary)
    assert verify(out).problems == () and len(verify(out).given_leaks) == 3


def test_a_version_without_a_given_work_joins_the_given_one(tunes, out):
    save(tune(0, transposed=2), tunes / "version.mid")
    describe(tunes, work={"00.mid": "air"})
    quick_build(tunes, out)
    assert by_path(out, "work")["version.mid"] == "air"


def test_split_by_keeps_each_value_in_one_split_as_the_dataset_grows(tunes, out):
    albums = {f"{seed:02}.mid": f"Album {seed // 2}" for seed in range(40)}
    describe(tunes, album=albums | {"01.mid": "ALBUM 0"})
    quick_build(tunes, out)
    assert "split afresh, by album" in str(quick_build(tunes, out, split_by="album"))
    before = by_path(out, "split")
    assert len(held_out(out)) == 4 and len({(albums[path], before[path]) for path in albums}) == 20
    assert catalog(out)["work"].n_unique() == 40

    tested, trained = (next(path for path in before if before[path] == split) for split in ("test", "train"))
    add(tunes, [100])
    save(tune(int(trained[:2]), transposed=2), tunes / "cover.mid")
    describe(tunes, album=albums | dict.fromkeys(("new100.mid", "cover.mid"), albums[tested]))
    quick_build(tunes, out)
    assert by_path(out, "split") == before | {"new100.mid": "test", "cover.mid": None}
    assert "No album lies in two splits." in verify(out).checked and not verify(out).problems


def test_a_new_artist_who_covers_songs_of_two_splits_stays_in_one(tunes, out):
    describe(tunes, composer={"00.mid": "Old"})
    quick_build(tunes, out, split_by="composer")
    before = by_path(out, "split")
    for split in ("train", "test"):
        save(tune(next(int(path[:2]) for path in before if before[path] == split), 2), tunes / f"{split}.mid")
    add(tunes, [100])
    describe(tunes, composer=dict.fromkeys(("train.mid", "test.mid", "new100.mid"), "New"))
    quick_build(tunes, out)
    assert by_path(out, "split") == before | {"train.mid": "train", "new100.mid": "train", "test.mid": None}


def test_a_name_is_one_value_in_any_order(tunes, out):
    spellings = ("The Beatles", "Beatles, The", "J. S. Bach", "bach, j.s.", "Take 1 of 2", "Take 2 of 1")
    describe(tunes, composer={f"{seed:02}.mid": spellings[seed % 6] for seed in range(40)})
    assert "each of its 4 values lies in one split" in str(quick_build(tunes, out, split_by="composer"))


@pytest.mark.parametrize(
    "credit",
    [
        "Lay; Guest",
        "Guest;lay",
        "Lay feat. Guest",
        "Guest (ft. Lay)",
        "Lay & Guest",
        "Guest, Lay",
        "Guest/Lay",
        "Lay_feat_Guest",
    ],
)
def test_a_joint_credit_counts_for_each_of_its_names(credit):
    keys = value_keys(["Lay", credit, "Lay Low", "Daft Punk", "Simon & Garfunkel", "Simon & Schuster"])
    assert [cell for cell in keys if set(keys[cell]) & set(keys["Lay"])] == ["Lay", credit]
    assert set(keys["Simon & Garfunkel"]).isdisjoint(keys["Simon & Schuster"]) and len(keys["Daft Punk"]) == 1


@pytest.mark.parametrize("lost", [(), ("placements.parquet", "build-state/placements.parquet")])
def test_an_artist_keeps_their_split_after_their_files_have_left(tunes, out, lost):
    artists = {f"{seed:02}.mid": f"Artist {seed}" for seed in range(40)}
    describe(tunes, composer=artists)
    quick_build(tunes, out, split_by="composer")
    gone = held_out(out)
    for path in gone:
        (tunes / path).unlink()
    for name in lost:
        (out / name).unlink()
    describe(tunes, composer=artists)
    quick_build(tunes, out)
    add(tunes, range(100, 104))
    new = {f"new{seed}.mid": path for seed, path in enumerate(gone, 100)}
    describe(tunes, composer=artists | {name: f"{artists[path]}; Guest {path}" for name, path in new.items()})
    quick_build(tunes, out)
    assert held_out(out) == {name: gone[path] for name, path in new.items()}


def test_split_by_a_column_without_values_is_refused(tunes, built_tunes):
    before = file_hashes(built_tunes)
    with pytest.raises(StavemillError, match="No score has a composer"):
        quick_build(tunes, built_tunes, split_by="composer")
    assert file_hashes(built_tunes) == before
    describe(tunes, composer={"00.mid": "Gow"})
    assert "no composer, and are split by their works alone: 39." in str(
        quick_build(tunes, built_tunes, split_by="composer")
    )


@pytest.mark.parametrize("change", [{"seed": 1}, {"split_by": "path"}])
def test_frozen_holdouts_are_replaced_only_when_the_command_says_so(tunes, built_tunes, change):
    quick_build(tunes, built_tunes, freeze_holdouts=True)
    before = held_out(built_tunes)
    with pytest.raises(StavemillError, match=r"are frozen.*--no-freeze-holdouts"):
        quick_build(tunes, built_tunes, **change)
    assert held_out(built_tunes) == before
    said = str(quick_build(tunes, built_tunes, freeze_holdouts=True, **change))
    assert "split afresh" in said and "are frozen" in said


def test_given_splits_come_before_split_by(tunes, benchmark_splits, out):
    describe(tunes, split=benchmark_splits, fold=dict.fromkeys(benchmark_splits, "a") | {"02.mid": "b"})
    said = str(quick_build(tunes, out, split_by="fold"))
    assert "1 of the 2 values of fold lie in two splits" in said and "Too few" not in said
    assert by_path(out, "split") == benchmark_splits and not verify(out).problems


def test_split_by_an_unknown_column_is_refused(tunes, out):
    with pytest.raises(StavemillError, match="--split-by"):
        quick_build(tunes, out, split_by="album")


def test_frozen_holdouts_stay_as_they_are_until_unfrozen(tunes, out):
    quick_build(tunes, out, freeze_holdouts=True)
    before = held_out(out)
    assert len(before) == 4
    add(tunes, range(100, 160))
    save(tune(int(next(iter(before))[:2]), transposed=2), tunes / "version.mid")
    quick_build(tunes, out)
    assert held_out(out) == before and by_path(out, "reason")["version.mid"] == "held_out_work"

    quick_build(tunes, out, freeze_holdouts=False)
    assert held_out(out) == before | {"version.mid": next(iter(before.values()))}


def test_own_columns_reach_the_catalog_the_manifest_and_where(tunes, out):
    numbers = {f"{seed:02}.mid": seed for seed in range(40)}
    describe(tunes, start=numbers, tier={"00.mid": "a; b"}, id={"01.mid": "x"}, popularity={"01.mid": "y"})
    quick_build(tunes, out, where="start < 30")
    described = {
        each["name"]: (each["type"], each["is_list"]) for each in open_dataset(out).manifest["own_columns"]
    }
    assert described == {
        "start": ("integer", False),
        "tier": ("text", True),
        "listed_id": ("text", False),
        "listed_popularity": ("text", False),
    }
    assert by_path(out, "start") == numbers and by_path(out, "tier")["00.mid"] == ["a", "b"]
    assert sorted(catalog(out).filter(status="ok")["start"]) == list(range(30))


@pytest.mark.parametrize("marker", [[], {"name": "mine"}, {"format_version": 1}, {"format_version": "1.0"}])
def test_another_tools_dataset_json_is_refused_and_kept(tunes, out, marker):
    out.mkdir()
    (out / "dataset.json").write_text(json.dumps(marker))
    with pytest.raises(StavemillError, match=r"dataset\.json is not a stavemill"):
        quick_build(tunes, out)
    assert json.loads((out / "dataset.json").read_text()) == marker
