"""A release that has tokens opens as a dataset."""

import pickle
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.dataset.layout import SPLITS
from stavemill.pipeline import publish, query, stats, verify
from tests.pipeline.small_dataset import build_in_process
from tests.released.make import HERE


@pytest.fixture(scope="module")
def release(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("served") / "release"
    publish(data, out=out, allow_licenses=["all"])
    return out


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def served(release):
    handler = partial(SimpleHTTPRequestHandler, directory=release.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/release"
        server.shutdown()


def assert_same_songs(found, original):
    for split in SPLITS:
        songs, expected = found.songs(split), original.songs(split)
        assert songs.drop_columns(["shard", "row"]) == expected.drop_columns(["shard", "row"])
        width = original.fingerprints(split).shape[1]
        assert np.array_equal(found.fingerprints(split)[:, :width], original.fingerprints(split))
        for song, twin in zip(songs.to_pylist(), expected.to_pylist(), strict=True):
            arrays = found.song_arrays(song["shard"], song["row"])
            assert all(map(np.array_equal, arrays, original.song_arrays(twin["shard"], twin["row"])))
            assert found.muspy_json(song["id"]) == original.muspy_json(song["id"])


@pytest.mark.parametrize("subset", [None, "genre"])
def test_it_gives_the_datasets_songs_and_is_left_as_it_was(data, release, subset):
    before = set(release.rglob("*"))
    opened = pickle.loads(pickle.dumps(open_dataset(release, subset)))
    assert_same_songs(opened, open_dataset(data, subset))
    assert opened.path == release and set(release.rglob("*")) == before


def test_it_opens_verifies_and_rebuilds_from_a_web_server(data, release, served, explored_scores, tmp_path):
    pytest.importorskip("aiohttp")
    assert_same_songs(open_dataset(served), open_dataset(data))
    assert open_dataset(served).manifest_sha256 == open_dataset(release).manifest_sha256
    assert not verify(served).problems
    assert build_in_process(
        explored_scores, tmp_path / "out", manifest=f"{served}/full.json"
    ).comparison.matches


def test_it_opens_inside_a_zip_file(data, release, tmp_path):
    archive = shutil.make_archive(tmp_path / "release", "zip", release.parent)
    assert_same_songs(open_dataset(f"zip://release::{archive}"), open_dataset(data))


def test_withheld_songs_are_counted_as_left_out(data, release, tmp_path):
    publish(data, out=tmp_path / "open")
    opened = open_dataset(tmp_path / "open")
    assert sum(len(opened.songs(split)) for split in SPLITS) == opened.manifest["counts"]["songs"] == 16
    assert stats(tmp_path / "open").left_out.rows() == [("excluded", "withheld", 25)]
    assert query("SELECT count(*) FROM songs JOIN tokens USING (sha256)", tmp_path / "open").item() == 16
    assert opened.manifest_sha256 != open_dataset(release).manifest_sha256


@pytest.mark.parametrize("pattern", ["shards/*", "subsets/songs-*", "dataset.json"])
def test_a_pruned_cache_is_unpacked_again(data, release, pattern):
    next(Path(open_dataset(release).folder.root).glob(pattern)).unlink()
    assert_same_songs(open_dataset(release), open_dataset(data))


def test_a_release_of_version_1():
    example = HERE / "collection1-dataset1-run1"
    opened = open_dataset(example / "release")
    published = (example / "release/splits/full-train.txt").read_text().split()
    assert {*opened.songs("train")["id"].to_pylist()} <= {*published} and len(opened.songs("train"))
    stored = query("SELECT id, tokens FROM tokens", example / "dataset", "full").rows()
    for song in opened.songs("train")["id"].to_pylist():
        assert opened.tokens(song).tolist() == dict(stored)[song]


def test_what_cannot_be_opened_is_explained(data, release, tmp_path):
    publish(data, "genre", out=tmp_path / "lists", include_data=False)
    with pytest.raises(StavemillError, match=r"published release.*--manifest .*genre\.json"):
        open_dataset(tmp_path / "lists")
    with pytest.raises(StavemillError, match="Choose from: genre"):
        open_dataset(tmp_path / "lists", "full")
    damaged = shutil.copytree(release, tmp_path / "damaged")
    (damaged / "data/full/train-00000.parquet").write_bytes(b"PAR1")
    with pytest.raises(StavemillError, match=r"train-00000\.parquet is missing or damaged"):
        open_dataset(damaged)
    with pytest.raises(StavemillError, match="already a release"):
        publish(release, out=tmp_path / "again")
