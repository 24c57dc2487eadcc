"""A work lies in one split, and stays there."""

import hashlib
import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stavemill.common.folder import Folder
from stavemill.dataset import open_dataset
from stavemill.dataset.works.sketches import SKETCH_WIDTH
from stavemill.pipeline import verify
from stavemill.pipeline.building.catalog.fingerprint_table import FingerprintTable
from stavemill.pipeline.building.catalog.holdouts import UNPLACED, draw_lots
from stavemill.pipeline.building.catalog.placements import Placements
from stavemill.pipeline.building.catalog.splits import place
from tests.pipeline.building.corpora import (
    by_path,
    catalog,
    melody,
    piece,
    quick_build,
    save,
    tune,
    write_metadata,
)


def synthetic(copies_of_work, first_work=0):
    """Scores and their fingerprints, for works given as lists of their copies' tiers."""
    rows = []
    for work, tiers in enumerate(copies_of_work, first_work):
        print_ = np.random.default_rng(work).bytes(SKETCH_WIDTH)
        for copy, tier in enumerate(tiers):
            name = hashlib.sha256(f"{work} {copy}".encode()).hexdigest()
            rows.append((name, name[::-1], tier, True, print_, work))
    return pl.DataFrame(
        rows, ["sha256", "notes_hash", "tier", "is_song", "fingerprint", "truth"], orient="row"
    )


def placed(frame, earlier):
    blank = dict.fromkeys(("title", "composer", "given_split", "given_work", "by"), pl.lit(None, pl.String))
    scores = frame.drop("fingerprint", "truth").with_columns(**blank)
    return place(scores, FingerprintTable.of(frame), earlier).placements


works = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=4), min_size=1, max_size=40)


@settings(max_examples=10)
@given(works, works, st.integers(0, 99))
def test_works_stay_whole_holdouts_are_filled_and_growth_moves_nothing(first, later, seed):
    frame = synthetic(first)
    before = placed(frame, Placements.empty(seed))
    assert before.rows.sort("sha256").equals(
        placed(frame.reverse(), Placements.empty(seed)).rows.sort("sha256")
    )
    rows = frame.join(before.rows, "sha256")
    for tier in range(3):
        subset = rows.filter(pl.col("tier") >= tier)
        assert subset["split"].n_unique() == min(3, subset["truth"].n_unique())

    grown = synthetic([[*tiers, 1] for tiers in first] + later)
    after = placed(grown, before).rows
    assert set(before.rows.rows()) <= set(after.rows())
    per_work = grown.join(after, "sha256").group_by("truth").agg(pl.col("work", "split").n_unique())
    assert per_work["work"].max() == per_work["split"].max() == 1 and after["split"].null_count() == 0


def test_a_clear_match_across_splits_moves_the_held_out_score_on_a_rebuild():
    frame = synthetic([[0]] * 40)
    before = placed(frame, Placements.empty(0))
    splits = dict(before.rows.select("sha256", "split").rows())
    tested, trained = (next(name for name in splits if splits[name] == each) for each in ("test", "train"))
    # As when a better reader shows two placed files to be versions of one piece.
    version = frame.filter(sha256=trained)["fingerprint"].item()[:-8] + bytes(8)
    frame = frame.with_columns(
        fingerprint=pl.when(sha256=tested).then(pl.lit(version)).otherwise("fingerprint")
    )
    after = placed(frame, before).rows
    assert dict(after.select("sha256", "split").rows()) == splits | {tested: "train"}
    assert after.filter(pl.col("sha256").is_in([tested, trained]))["work"].n_unique() == 1


def test_each_subset_stays_near_90_5_5_as_it_grows():
    rng = np.random.default_rng(0)
    all_works = [rng.choice(3, rng.geometric(0.6), p=[0.4, 0.5, 0.1]).tolist() for _ in range(3000)]
    placements = Placements.empty(0)
    for n_works in (1000, 1001, 1500, 3000):
        frame = synthetic(all_works[:n_works])
        placements = placed(frame, placements)
        for tier in range(3):
            splits = frame.filter(pl.col("tier") >= tier).join(placements.rows, "sha256")["split"]
            assert [(splits == name).mean() for name in ("valid", "test")] == pytest.approx(
                [0.05] * 2, abs=0.005
            )


def test_splits_do_not_depend_on_names_or_order(shared_scores, tmp_path):
    splits = []
    for order in (1, -1):
        for number, seed in enumerate(range(40)[::order]):
            save(tune(seed), tmp_path / f"scores{order}/{number}.mid")
        quick_build(tmp_path / f"scores{order}", tmp_path / f"out{order}")
        splits.append(dict(catalog(tmp_path / f"out{order}").select("notes_hash", "split").rows()))
    assert splits[0] == splits[1]


def test_another_seed_splits_again_and_leaves_no_subset_of_the_old_one(shared_scores, reference, built):
    summary = quick_build(shared_scores, built, subset="metadata", seed=1)
    assert summary.n_read == 0 and by_path(built, "split") != by_path(reference, "split")
    assert sorted(file.stem for file in (built / "manifests").iterdir()) == ["genre", "metadata"]
    splits = by_path(built, "split")
    quick_build(shared_scores, built)
    assert by_path(built, "split") == splits and open_dataset(built).manifest["settings"]["seed"] == 1


@pytest.fixture(scope="module")
def grown(shared_scores, tmp_path_factory):
    """A dataset that a fresh build would split otherwise."""
    out = tmp_path_factory.mktemp("grown")
    quick_build(shared_scores / "part1", out, seed=5)
    quick_build(shared_scores, out)
    return out


@pytest.mark.parametrize(
    "lost",
    [
        ["placements.parquet"],
        ["build-state"],
        ["placements.parquet", "build-state", "catalog.parquet", "muspy"],
    ],
    ids=["placements", "state", "a copy for training"],
)
def test_splits_survive_lost_files(scores, grown, out, lost):
    shutil.copytree(grown, out)
    before = dict(catalog(out).select("sha256", "split").rows())
    gone = seeds_in(out, "test")[0]
    next(scores.rglob(f"tune{gone:03}.*")).unlink()
    for name in lost:
        shutil.rmtree(out / name) if (out / name).is_dir() else (out / name).unlink()
    save(tune(gone, transposed=3), scores / "version.mid")
    for seed in range(100, 120):
        save(tune(seed), scores / f"{seed}.mid")

    quick_build(scores, out)
    after = dict(catalog(out).select("sha256", "split").rows())
    assert sum(after.get(sha256) == split for sha256, split in before.items()) == len(before) - 1
    assert by_path(out, "split")["version.mid"] == "test"
    assert open_dataset(out).manifest["settings"]["seed"] == 5


@pytest.mark.parametrize("lost", ["placements.parquet", "build-state/placements.parquet"])
def test_a_score_that_left_long_ago_is_remembered_by_either_file(scores, built, lost):
    gone = seeds_in(built, "valid")[0]
    next(scores.rglob(f"tune{gone:03}.*")).unlink()
    quick_build(scores, built)
    (built / lost).write_bytes(b"damaged")
    (built / "build-state/conversions.parquet").unlink()
    save(tune(gone, transposed=3), scores / "version.mid")
    quick_build(scores, built)
    assert by_path(built, "split")["version.mid"] == "valid"


def test_placements_with_a_flipped_bit_give_way_to_their_spare(reference, out):
    file = shutil.copytree(reference, out) / "placements.parquet"
    sound, data = Placements.load(Folder(out)).rows, file.read_bytes()
    for at in range(100, len(data) // 2, 97):
        file.write_bytes(data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :])
        assert Placements.load(Folder(out)).rows.equals(sound)


def seeds_in(out, split):
    return [int(path.split("tune")[1][:3]) for path, each in by_path(out, "split").items() if each == split]


def test_a_later_copy_joins_its_work_even_after_the_original_has_gone(scores, built):
    seed = seeds_in(built, "test")[0]
    (original,) = scores.rglob(f"tune{seed:03}.*")
    work = by_path(built, "work")[original.relative_to(scores).as_posix()]
    original.unlink()
    quick_build(scores, built)
    save(tune(seed, transposed=3, program=56), scores / "other name.mid")
    quick_build(scores, built)
    assert catalog(built).filter(path="other name.mid").select("work", "split").row(0) == (work, "test")


def test_a_narrow_build_that_lost_its_state_still_knows_the_wider_works(scores, built):
    bare = catalog(built).filter(split="test", has_metadata=False).row(0, named=True)
    shutil.rmtree(built / "build-state")
    seed = int(bare["path"].partition("tune")[2][:3])
    save(tune(seed, transposed=3), scores / "new/copy.mid")
    write_metadata(scores / "new", [{"path": "copy.mid", "genres": "folk"}])
    quick_build(scores, built, subset="genre")
    assert catalog(built).filter(path="new/copy.mid").select("work", "split").row(0) == (bare["work"], "test")


def test_a_new_score_that_joins_two_splits_is_set_aside(scores, tmp_path, built):
    before = by_path(built, "split")
    seeds = seeds_in(built, "train")[0], seeds_in(built, "test")[0]
    save(piece(*np.concatenate([melody(seed) for seed in seeds], axis=1)), scores / "medley.mid")

    quick_build(scores, built)
    assert by_path(built, "split") == before | {"medley.mid": None}
    assert catalog(built).filter(path="medley.mid").select("status", "reason").row(0) == (
        "excluded",
        "joins_splits",
    )

    quick_build(scores, tmp_path / "fresh")
    works = by_path(tmp_path / "fresh", "work")
    assert list(works.values()).count(works["medley.mid"]) == 3


def test_a_medley_takes_no_other_new_score_with_it(scores, built):
    before = by_path(built, "split")
    trained, tested = seeds_in(built, "train")[0], seeds_in(built, "test")[0]
    medley = np.concatenate([melody(seed) for seed in (trained, tested, 700)], axis=1)
    save(piece(*medley), scores / "medley.mid")
    save(piece(*medley, program=40), scores / "medley for violin.mid")
    for name, seed in (("trained", trained), ("tested", tested), ("third", 700)):
        save(piece(*(column[:-2] for column in melody(seed))), scores / f"{name}.mid")

    for _ in range(2):
        quick_build(scores, built)
        splits = by_path(built, "split")
        new = {
            "medley.mid": None,
            "medley for violin.mid": None,
            "trained.mid": "train",
            "tested.mid": "test",
        }
        assert splits.pop("third.mid") is not None and splits == before | new
        assert not verify(built).problems
        (scores / "touch.txt").write_text("again")


def write_tunes(folder, titles):
    """Different tunes, each with a title and a composer."""
    for seed in range(len(titles)):
        save(tune(seed), folder / f"{seed:02}.mid")
    rows = [
        {"path": f"{seed:02}.mid", "title": title, "composer": by} for seed, (title, by) in enumerate(titles)
    ]
    write_metadata(folder, rows)
    return folder


def test_an_equal_title_and_composer_make_one_work(tmp_path, out):
    same = [("Für Elise", "L. Beethoven"), ("fur elise.2", "Beethoven, L."), ("FÜR ELISE (1)", "l beethoven")]
    others = [
        ("Für Elise", "Another"),
        ("Air", ""),
        ("Air", ""),
        ("Étude No.1", "Chopin"),
        ("Étude No.2", "Chopin"),
    ]
    others += [("Untitled score", "Composer / arranger")] * 2 + [("Prelude", "Bach")] * 9
    quick_build(write_tunes(tmp_path / "scores", same + others), out)
    works = list(by_path(out, "work").values())
    assert len(set(works[:3])) == 1 and len(set(works)) == 1 + len(others)


def test_titles_do_not_chain_a_collection(tmp_path, out):
    """Each tune comes twice, and bears its neighbour's title the second time."""
    rows = []
    for number in range(80):
        save(tune(number // 2, transposed=number % 2), tmp_path / f"scores/{number}.mid")
        rows.append({"path": f"{number}.mid", "title": f"Reel {(number + 1) // 2}", "composer": "Gow"})
    write_metadata(tmp_path / "scores", rows)
    assert quick_build(tmp_path / "scores", out).counts["full"]["works"] == 40


def test_a_held_out_song_that_proves_to_be_a_training_work_leaves(tmp_path, out):
    titles = [(f"Reel {number}", "Gow") for number in range(40)]
    quick_build(write_tunes(tmp_path / "scores", titles), out)
    before = by_path(out, "split")
    tested, trained = (next(path for path in before if before[path] == split) for split in ("test", "train"))
    titles[int(tested[:2])] = titles[int(trained[:2])]

    summary = quick_build(write_tunes(tmp_path / "scores", titles), out, subset="metadata")

    assert by_path(out, "split") == before | {tested: "train"}
    assert by_path(out, "work")[tested] == by_path(out, "work")[trained]
    assert f"1 song left test for train, where the same work lies: {tested}." in str(summary)
    assert "Removed the full subset" in str(summary) and not verify(out).problems


def test_the_holdouts_stay_short_rather_than_take_works_that_are_somewhat_like_another():
    scores = pl.DataFrame({"unit": range(100), "work": map(str, range(100))}).with_columns(
        split=pl.lit(UNPLACED, pl.Int64),
        given=pl.lit(UNPLACED, pl.Int64),
        tier=0,
        is_song=True,
        is_doubtful=pl.col("unit") >= 6,
    )
    held_out = draw_lots(scores, 0, ()).filter(pl.col("drawn") > 0)
    assert sorted(held_out["unit"]) == list(range(6)) and held_out["drawn"].n_unique() == 2
