"""Plain web servers, and Windows' refusal to touch a file that is in use."""

import io
import shutil
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch

from stavemill.common import StavemillError, atomic_write, files
from stavemill.common.cli import run_app
from stavemill.common.folder import Folder
from stavemill.dataset import open_dataset
from stavemill.model.checkpoints import BEST, TrainingProgress, read_progress, write_checkpoint
from stavemill.model.runs import open_run
from tests.pipeline.building.corpora import quick_build, write_corpus

RELEASED = Path(__file__).parents[1] / "released/collection1-dataset1-run1"


class Handler(SimpleHTTPRequestHandler):
    """That of `python -m http.server`, which ignores Range, and under /ranges/ one that obeys it."""

    def send_head(self):
        if self.path.startswith("/broken"):
            return self.send_error(503)
        obeys, self.path = self.path.startswith("/ranges/"), self.path.removeprefix("/ranges")
        if not (obeys and self.headers["Range"]):
            return super().send_head()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        data = Path(self.translate_path(self.path)).read_bytes()[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        return io.BytesIO(data)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    write_checkpoint(folder / "run" / BEST, {"model.weight": torch.ones(99)}, TrainingProgress(step=7))
    shutil.copytree(RELEASED / "dataset", folder / "dataset")
    return folder


@pytest.fixture(scope="module")
def url(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("way", ["", "/ranges"])
def test_a_web_server_gives_the_same_bytes_whether_or_not_it_obeys_range(site, url, way):
    remote, local = Folder(f"{url}{way}/run"), Folder(site / "run")
    for start, limit in [(0, 8), (8, 100), (8, None), (8, 10**9), (5, 0)]:
        assert remote.read(BEST, start, limit) == local.read(BEST, start, limit)
    assert read_progress(remote.root, BEST) == TrainingProgress(step=7)
    there, here = open_dataset(f"{url}{way}/dataset"), open_dataset(site / "dataset")
    score_id = here.songs("train")["id"][0].as_py()
    assert there.muspy_json(score_id) == here.muspy_json(score_id)


def test_a_server_that_is_down_is_not_taken_for_an_empty_folder(url):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        for place in (f"http://127.0.0.1:{held.getsockname()[1]}/run", f"{url}/broken"):
            for opener in (open_run, open_dataset):
                with pytest.raises(StavemillError, match="Cannot reach"):
                    opener(place)
    with pytest.raises(StavemillError, match="not a run"):
        open_run(f"{url}/absent")


def in_use(path):
    error = PermissionError(13, "Access is denied", str(path))
    error.winerror = 5
    return error


def test_a_write_waits_for_a_reader_on_windows_and_then_names_it(tmp_path, monkeypatch, capsys):
    replace, refusals = Path.replace, [in_use("last")] * 2

    def replace_when_closed(finished, path):
        if refusals:
            raise refusals.pop()
        return replace(finished, path)

    def write(text):
        with atomic_write(tmp_path / "last") as temporary:
            temporary.write_text(text)

    monkeypatch.setattr(Path, "replace", replace_when_closed)
    write("first")
    refusals += [in_use("last")] * 99
    monkeypatch.setattr(files, "_IN_USE_SECONDS", 0.01)
    with pytest.raises(SystemExit):
        run_app(lambda: write("second"))
    assert "Close any program" in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["first"]


def test_a_build_on_windows_goes_on_beside_a_trainer_that_has_mapped_its_shards(tmp_path, monkeypatch):
    scores, out = write_corpus(tmp_path / "scores", 6), tmp_path / "dataset"
    quick_build(scores, out)
    mapped, replace, unlink = set(out.glob("cache/*.arrow")), Path.replace, Path.unlink

    def unless_mapped(path):
        if path in mapped:
            raise in_use(path)
        return path

    with monkeypatch.context() as windows:
        windows.setattr(files, "_IN_USE_SECONDS", 0)
        windows.setattr(Path, "replace", lambda finished, path: replace(finished, unless_mapped(path)))
        windows.setattr(Path, "unlink", lambda path, **options: unlink(unless_mapped(path), **options))
        for shard in out.glob("shards/*"):
            shard.unlink()
        assert quick_build(scores, out).n_used == quick_build(scores, out, encoding="paper").n_used == 6
    assert mapped and all(file.exists() for file in mapped)
    quick_build(scores, out, encoding="compact")
    assert not any(file.exists() for file in mapped)
