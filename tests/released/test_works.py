"""A dataset of version 1 against today's way of finding works."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stavemill.dataset import open_dataset, shares_work
from stavemill.formats import read, write
from stavemill.pipeline import BuildSettings, build, overlap, verify

EXAMPLE = Path(__file__).parent / "collection1-dataset1-run1"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "example"))


def songs(split):
    return [row for row in open_dataset("dataset", "full").listing().to_pylist() if row["split"] == split]


def test_verify_says_what_version_1_does_not_find(example):
    assert "format version 1 does not find" in verify("dataset").checked[-1]


def test_its_run_guards_its_songs_in_a_new_dataset(example):
    build(BuildSettings("collection", "new", keep="all", seed=3, workers=0))
    trained = set(open_dataset("dataset", "genre").songs("train")["id"].to_pylist())
    new = open_dataset("new")
    is_known = shares_work(new.fingerprints("train"), np.load("runs/fast/trained-works.npy"))
    assert is_known.tolist() == [each in trained for each in new.songs("train")["id"].to_pylist()]


def test_a_song_that_leaves_the_sources_still_draws_its_versions(example):
    tested = songs("test")[0]
    score = read(Path("collection", tested["path"]))
    write(replace(score, pitch=score.pitch + 2), Path("version.mid"))
    kept = [Path("collection", row["path"]) for row in songs("train")]
    build(BuildSettings([*kept, "version.mid"], keep="all", workers=0))
    assert [(row["path"], row["work"]) for row in songs("test")] == [("version.mid", tested["work"])]


def test_it_can_be_compared_with_its_scores(example):
    found = overlap("dataset", "collection")
    assert found.n_matched == found.n_scores == (12, 12) and not found.notes
