"""A dataset that grew leaks no more than one built afresh from the same files."""

import hashlib
from functools import cache

import numpy as np
import polars as pl
import pytest

from stavemill.dataset.works.grouping import find_works
from stavemill.dataset.works.sketches import SKETCH_WIDTH
from stavemill.pipeline.building.catalog.fingerprint_table import FingerprintTable
from stavemill.pipeline.building.catalog.placements import Placements
from stavemill.pipeline.building.catalog.splits import place
from tests.dataset.works.pieces import arranged, prints, song

N_SONGS = 120


def table(rows):
    """From a name, song, artist, title and fingerprint for each score."""
    frame = pl.DataFrame(
        rows, ["name", "song", "artist", "title", "fingerprint"], orient="row", infer_schema_length=None
    )
    hashes = pl.Series([hashlib.sha256(name.encode()).hexdigest() for name in frame["name"]])
    return frame.with_columns(pl.col("title").cast(pl.String), sha256=hashes, notes_hash=hashes.str.reverse())


@cache
def collection():
    """Each song has close versions, and some have a free arrangement, one that is missed, or a guest artist."""
    rng, rows = np.random.default_rng(0), []
    for number in range(N_SONGS):
        melody, artist = song(number, 150), f"Artist {number // 2}"
        first, arrangement, missed = prints([melody, arranged(melody, number), song(5000 + number, 150)])
        versions = [(artist, f"Song {number}", first)]
        for _ in range(rng.integers(4)):
            close = first.copy()
            close[rng.integers(SKETCH_WIDTH, size=50)] = 0
            versions.append((artist, None, close))
        if rng.random() < 0.5:
            versions.append((f"{artist}; Guest {number}", None, arrangement))
        if rng.random() < 0.4:
            versions.append((artist, f"Song {number}" if number % 2 else None, missed))
        rows += [(f"{number}.{n}", number, *each[:2], each[2].tobytes()) for n, each in enumerate(versions)]
    return table(rows)


def build(files, placements):
    """The placements, and the files that have a split. As in a folder, departed scores keep their fingerprints."""
    nothing = pl.lit(None, pl.String)
    scores = files.select(
        "sha256", "notes_hash", "title", composer="artist", tier=0, is_song=True, given_split=nothing,
        given_work=nothing, by="artist" if placements.split_by else nothing,
    )  # fmt: skip
    known = pl.concat([files, collection().join(placements.rows, "sha256", "semi")]).unique("sha256")
    placements = place(scores, FingerprintTable.of(known), placements).placements
    return placements, files.join(placements.rows.select("sha256", "work", "split"), "sha256")


def n_leaks(rows, column):
    """The held-out scores that share this column's value with a training score."""
    return rows.filter(pl.col("split") != "train").join(rows.filter(split="train"), column, "semi").height


def n_doubts_across_splits(rows):
    works = find_works(FingerprintTable.of(rows).matrix)
    splits = rows["split"].to_numpy()
    return np.count_nonzero(splits[works.matches.first] != splits[works.matches.second])


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("split_by", [None, "composer"])
def test_any_order_of_adding_and_removing_leaks_no_more_than_a_fresh_build(split_by, is_frozen):
    scores, n_missed = collection(), np.zeros(2, int)
    for seed in range(6):
        rng = np.random.default_rng(seed)
        empty = Placements(seed, Placements.empty(0).rows, split_by, is_frozen)
        # Half the histories start from one file a song, so that all they gain is versions.
        is_there = (
            scores["name"].str.ends_with(".0").to_numpy() if seed % 2 else rng.random(len(scores)) < 0.3
        )
        placements, trained = empty, set()
        for _ in range(3):
            placements, grown = build(scores.filter(is_there), placements)
            assert trained.isdisjoint(grown.filter(pl.col("split") != "train")["sha256"])
            trained |= set(grown.filter(split="train")["sha256"])
            files, lots = scores.filter(is_there), rng.random(len(scores))
            is_there = np.where(is_there, lots > 0.1, lots < 0.7)

        fresh = build(files, empty)[1]
        grown = grown.join(fresh.select("sha256", fresh_work="work"), "sha256")
        assert n_leaks(grown, "fresh_work") == 0 and grown["split"].n_unique() == 3
        if split_by:
            assert n_leaks(grown.with_columns(lead=pl.col("song") // 2), "lead") == 0
        else:
            assert n_doubts_across_splits(grown) <= n_doubts_across_splits(fresh)
        n_missed += [n_leaks(each.unique("work"), "song") for each in (grown, fresh)]
    # Versions that nothing finds leak by chance in both, so only the totals can be compared.
    assert n_missed[0] <= n_missed[1]


def test_the_holdouts_are_not_filled_with_the_versions_that_were_missed():
    scores = collection()
    for seed in range(4):
        placements, before = build(scores.filter(pl.col("name").str.ends_with(".0")), Placements.empty(seed))
        held_out = [
            set(
                build(scores, start)[1]
                .filter(pl.col("split") != "train")
                .join(before, "work", "anti")["work"]
            )
            for start in (placements, Placements.empty(seed))
        ]
        assert len(held_out[0] - held_out[1]) <= 1


@pytest.fixture(scope="module")
def first_files():
    files = collection().filter(pl.col("name").str.ends_with(".0"))
    placements, rows = build(files, Placements.empty(0))
    return files, placements, *(rows.filter(split=split).row(0, named=True) for split in ("train", "test"))


def splits_after_adding(first_files, *new):
    files, placements, trained, tested = first_files
    added = table([(f"new{number}", -1, "New", None, each.tobytes()) for number, each in enumerate(new)])
    splits = dict(
        build(pl.concat([files, added], how="vertical_relaxed"), placements)[1]["name", "split"].rows()
    )
    return [splits.get(name) for name in (trained["name"], tested["name"], *added["name"])]


def blend(*parts):
    """An unknown song's fingerprint, with stretches of bytes from others'."""
    blended = prints([song(9000, 150)])[0]
    for row, stretch in parts:
        blended[stretch] = np.frombuffer(row["fingerprint"], np.uint8)[stretch]
    return blended


def test_a_new_version_of_both_a_test_song_and_a_training_song_moves_the_test_song(first_files):
    *_, trained, tested = first_files
    version = blend((trained, slice(SKETCH_WIDTH)), (tested, slice(SKETCH_WIDTH, None)))
    assert splits_after_adding(first_files, version) == ["train"] * 3


def test_a_new_score_that_is_somewhat_like_a_test_song_stays_out_of_train(first_files):
    *_, trained, tested = first_files
    doubtful = blend((tested, slice(0, 66)))
    assert splits_after_adding(first_files, doubtful) == ["train", "test", "test"]
    like_both = blend((tested, slice(0, 66)), (trained, slice(SKETCH_WIDTH, None)))
    assert splits_after_adding(first_files, like_both) == ["train", "test", None]
