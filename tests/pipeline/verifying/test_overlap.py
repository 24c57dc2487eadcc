import io
import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks import copies
from stavemill.common import StavemillError
from stavemill.formats import to_midi
from stavemill.pipeline import overlap, publish
from stavemill.pipeline.verifying.pairing import MOST_PARTNERS, pair_scores
from tests.dataset.works.pieces import arranged, prints, song, tune
from tests.pipeline.building.corpora import save, write_metadata
from tests.pipeline.small_dataset import build_in_process, pipeline


@pytest.fixture
def mine(explored_scores, tmp_path):
    folder = tmp_path / "mine"
    save(replace(tune(4), pitch=tune(4).pitch + 1), folder / "deep/higher.mid")
    save(tune(900), folder / "new.mid")
    shutil.copy(explored_scores / "05.mid", folder / "=copy.mid")
    (folder / "broken.mid").write_bytes(to_midi(tune(1))[:9])
    return folder


def pairs(found):
    return sorted(found.matches.select("a_path", "b_path", "match").rows())


def test_a_folder_against_a_folder_a_dataset_and_a_release(mine, explored_scores, data, tmp_path):
    publish(data, out=tmp_path / "release", allow_licenses=["all"])
    for other in (explored_scores, data, tmp_path / "release"):
        found = overlap(mine, other)
        assert pairs(found) == [("=copy.mid", "05.mid", "same notes"), ("deep/higher.mid", "04.mid", "clear")]
        assert found.n_scores[0] == 3 and found.n_matched == (2, 2) and "broken.mid" in found.notes[0]
        assert ("b_split" in found.matches.columns) == (other != explored_scores)


def test_every_pair_is_listed_with_its_strength(tmp_path):
    for seed in range(4):
        save(arranged(song(1), seed), tmp_path / "ab"[seed // 2] / f"{seed}.mid")
    save(arranged(song(2), 9), tmp_path / "b/other.mid")
    found = overlap(tmp_path / "a", tmp_path / "b")
    assert [row[:2] for row in pairs(found)] == [(f"{a}.mid", f"{b}.mid") for a in (0, 1) for b in (2, 3)]
    assert found.matches["strength"].is_between(1, 15).all()
    assert overlap(tmp_path / "a/0.mid", tmp_path / "b/other.mid").matches.is_empty()


def test_every_one_of_many_edited_copies_is_listed(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(150):
        save(copies.edited(tune(1, 200), rng), tmp_path / f"copies/{number}.mid")
    original = save(tune(1, 200), tmp_path / "original.mid")
    for sides in ((tmp_path / "copies", original), (original, tmp_path / "copies")):
        found = overlap(*sides)
        assert sorted(found.n_matched) == [1, 150] and found.matches["strength"].min() >= 4


def test_the_pairs_of_many_equal_scores_grow_with_their_number_and_not_its_square():
    scores = pl.DataFrame({"notes_hash": ["a"] * 4000}).with_columns(
        title=pl.lit("Air"), composer=pl.lit("Gow")
    )
    found, is_cut = pair_scores(scores, 2000, prints([tune(1, 3)]).repeat(4000, 0))
    assert is_cut and len(found) < MOST_PARTNERS * 4000
    assert found["a_row"].n_unique() == found["b_row"].n_unique() == 2000


def test_a_title_and_composer_match_unless_the_title_is_generic(tmp_path):
    out = tmp_path / "dataset"
    rows = [
        {"path": f"{seed}.mid", "title": "Prelude" if seed else "Help!", "composer": "The Beatles"}
        for seed in range(10)
    ]
    for seed in range(10):
        save(tune(seed), tmp_path / f"a/{seed}.mid")
    write_metadata(tmp_path / "a", rows)
    for seed, title in ((20, "help"), (21, "Prelude")):
        save(replace(tune(seed), title=title, composer="Beatles; Guest"), tmp_path / f"b/{seed}.musicxml")
    build_in_process(tmp_path / "a", out)
    for side in (tmp_path / "a", out):
        assert pairs(overlap(side, tmp_path / "b")) == [("0.mid", "20.musicxml", "same title")]


def test_the_command_prints_each_format(mine, data):
    assert "Scores with a match: 2 of 3 in" in pipeline("overlap", mine, data)
    assert len(json.loads(pipeline("overlap", mine, data, "--format", "json"))) == 2
    rows = pl.read_csv(io.StringIO(pipeline("overlap", mine, data, "--format", "csv")))
    assert rows["a_path"].to_list() == ["'=copy.mid", "deep/higher.mid"]


def test_a_side_without_scores_is_named(mine, tmp_path):
    (tmp_path / "empty").mkdir()
    for name, cause in (("empty", "no readable score in .*empty"), ("absent", "absent does not exist")):
        with pytest.raises(StavemillError, match=cause):
            overlap(mine, tmp_path / name)
