import io
import json
import shutil
from dataclasses import replace

import polars as pl
import pytest

from stavemill.common import StavemillError
from stavemill.formats import to_midi
from stavemill.pipeline import overlap, publish
from tests.dataset.works.pieces import arranged, song, tune
from tests.pipeline.building.corpora import save
from tests.pipeline.small_dataset import pipeline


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
