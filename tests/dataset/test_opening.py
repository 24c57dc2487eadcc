"""stavemill.dataset, as a trainer and a user see it."""

import json
import pickle
import shutil
import subprocess
import sys

import muspy
import numpy as np
import pyarrow.parquet as pq
import pytest

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset, shares_work
from stavemill.dataset.layout import SPLITS
from stavemill.dataset.works import fingerprint
from stavemill.dataset.works.fingerprints import FINGERPRINT_WIDTH
from tests.pipeline.building.corpora import by_path, quick_build, tune


@pytest.fixture
def copied(reference, out):
    """What a GPU host is sent."""
    for folder in ("manifests", "subsets", "shards"):
        shutil.copytree(reference / folder, out / folder)
    return out


def test_one_score_and_its_tokens(reference, tmp_path):
    dataset, score_id = open_dataset(reference), by_path(reference, "id")["part0/tune004.mid"]
    assert dataset.score(score_id).pitch.tolist() == tune(4).pitch.tolist()
    assert dataset.vocabulary[dataset.tokens(score_id)[-1]] == "end-of-song"
    (tmp_path / "score.json").write_bytes(dataset.muspy_json(score_id))
    assert len(muspy.load_json(tmp_path / "score.json").tracks[0].notes) == 64
    with pytest.raises(StavemillError, match="no score 'zzz'"):
        dataset.tokens("zzz")


def test_fingerprints_are_in_the_order_of_the_songs(reference):
    dataset = open_dataset(reference)
    expected = [fingerprint(dataset.score(id_)) for id_ in dataset.songs("valid")["id"].to_pylist()]
    assert np.array_equal(dataset.fingerprints("valid"), expected)
    assert not shares_work(dataset.fingerprints("valid"), dataset.fingerprints("train")).any()


def test_an_empty_split(shared_scores, out):
    quick_build(shared_scores / "part0/tune000.mid", out)
    dataset = open_dataset(out)
    assert (len(dataset.songs("test")), dataset.fingerprints("test").shape) == (0, (0, FINGERPRINT_WIDTH))


def test_a_bare_copy_opens_with_numpy_and_pyarrow_alone(copied):
    script = """
import sys
class Absent:
    def find_spec(self, name, path=None, target=None):
        if name in "polars dask distributed orjson symusic muspy fsspec pandas torch".split():
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
from stavemill.dataset import open_dataset, shares_work
dataset = open_dataset(sys.argv[1])
songs = dataset.songs("train").to_pylist()
assert all(len(dataset.song_arrays(song["shard"], song["row"])[0]) == song["n_tokens"] for song in songs)
print(len(songs), len(dataset.fingerprints("train")))
"""
    result = subprocess.run([sys.executable, "-c", script, copied], capture_output=True, text=True)
    assert result.stdout == "54 54\n", result.stderr


def test_opening_touches_no_shard_and_mapped_shards_outlive_their_files(copied):
    dataset = pickle.loads(pickle.dumps(open_dataset(copied)))
    dataset.songs("train")
    assert not (copied / "cache").exists()
    dataset.map_shards()
    shutil.rmtree(copied / "cache")
    shutil.rmtree(copied / "shards")
    tokens, signatures = dataset.song_arrays(3, 0)
    assert tokens[0] == 0 and signatures.shape[1] == 4
    assert not tokens.flags.owndata and not tokens.flags.writeable
    assert len(pickle.dumps(dataset)) == len(pickle.dumps(open_dataset(copied)))


def test_damage_is_named(copied):
    dataset = open_dataset(copied)
    altered, missing = (copied / shard["path"] for shard in dataset.manifest["shards"][:2])
    altered.write_bytes(altered.read_bytes() + b"!")
    missing.unlink()
    with pytest.raises(StavemillError, match=f"{altered.name} does not match"):
        dataset.song_arrays(0, 0)
    with pytest.raises(StavemillError, match=f"{missing.name} is missing"):
        dataset.song_arrays(1, 0)


def all_tokens(dataset):
    songs = (song for split in SPLITS for song in dataset.songs(split).to_pylist())
    return [[part.tolist() for part in dataset.song_arrays(song["shard"], song["row"])] for song in songs]


def test_no_damage_to_an_arrow_copy_reaches_the_reader(copied):
    expected = all_tokens(open_dataset(copied))
    copy, other = sorted((copied / "cache").iterdir(), key=lambda path: -path.stat().st_size)[:2]
    whole = copy.read_bytes()
    zeroed = (whole[:at] + bytes(64) + whole[at + 64 :] for at in range(0, len(whole) - 64, len(whole) // 60))
    for damaged in (*zeroed, whole[:-100], b"", other.read_bytes()):
        copy.write_bytes(damaged)
        assert all_tokens(open_dataset(copied)) == expected
    assert copy.read_bytes() == whole


def test_a_sound_copy_is_used_without_its_shard(copied):
    expected = all_tokens(open_dataset(copied))
    shutil.rmtree(copied / "shards")
    assert all_tokens(open_dataset(copied)) == expected


@pytest.mark.parametrize("pattern", ["catalog.parquet", "muspy/*"])
def test_a_changed_byte_in_the_catalog_or_a_muspy_file_is_named(reference, out, pattern):
    shutil.copytree(reference, out, dirs_exist_ok=True)
    for file in out.glob(pattern):
        data = bytearray(file.read_bytes())
        data[len(data) // 2] ^= 1
        file.write_bytes(data)
    dataset = open_dataset(out)
    with pytest.raises(StavemillError, match=pattern.rstrip("*")):
        dataset.score(dataset.songs("train")["id"][0].as_py())


def test_what_cannot_be_opened_is_explained(copied, tmp_path):
    with pytest.raises(StavemillError, match="Run `pipeline build`"):
        open_dataset(tmp_path / "nothing")
    (copied / "manifests/genre.json").unlink()
    with pytest.raises(StavemillError, match=r"--subset genre.*full, metadata"):
        open_dataset(copied, "genre")
    (copied / "manifests/full.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(StavemillError, match="Upgrade stavemill"):
        open_dataset(copied)


def test_scores_come_back_from_a_file_of_many_row_groups(shared_scores, reference, out, monkeypatch):
    monkeypatch.setattr("stavemill.pipeline.building.shards.files._MUSPY_GROUP_BYTES", 8000)
    quick_build(shared_scores, out)
    assert max(pq.read_metadata(file).num_row_groups for file in (out / "muspy").iterdir()) > 2
    many, one = open_dataset(out), open_dataset(reference)
    assert all(many.muspy_json(id_) == one.muspy_json(id_) for id_ in by_path(out, "id").values())
