"""Real `dask scheduler` and `dask worker` processes, and an S3 server, all on loopback."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import fsspec
import psutil
import pytest

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import open_dataset
from stavemill.pipeline import BuildSettings, build
from stavemill.pipeline.building import locking
from tests.pipeline.building.corpora import file_hashes, quick_build, wait_for, write_hook


@pytest.fixture
def bucket(monkeypatch, tmp_path, caplog):
    """The URL of an empty bucket. The environment points this process and its children at the server."""
    s3fs = pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    caplog.set_level("ERROR", "werkzeug")
    server.start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    name = f"bucket-{server.get_host_and_port()[1]}"
    fsspec.filesystem("s3").mkdir(name)
    yield f"s3://{name}"
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


@contextmanager
def dask_cluster(folder, n_workers, hook=None):
    """Yields the scheduler's address."""
    path = os.pathsep.join(filter(None, [hook and str(hook), os.environ["PYTHONPATH"]]))
    scheduler_file = folder / "scheduler.json"

    def stop(process):
        with suppress(psutil.NoSuchProcess):
            for member in (*process.children(recursive=True), process):
                member.kill()
        process.wait()

    def start(*arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = ["dask", *arguments, *local, "--scheduler-file", scheduler_file]
        options = {"env": os.environ | {"PYTHONPATH": path}, "cwd": folder, "stderr": subprocess.DEVNULL}
        running.callback(stop, psutil.Popen(command, **options))

    with ExitStack() as running:
        start("scheduler", "--port", "0")
        for _ in range(n_workers):
            start("worker", "--nthreads", "1", "--no-nanny")
        wait_for(lambda: scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}"))
        yield json.loads(scheduler_file.read_text())["address"]


def test_a_cluster_that_loses_a_worker_builds_from_s3_to_s3(shared_scores, reference, bucket, tmp_path):
    fs = fsspec.filesystem("s3")
    fs.put(f"{shared_scores}/", f"{bucket}/scores/", recursive=True)
    fs.pipe({f"{bucket}/scores/empty.txt": b"", f"{bucket}/scores/.git/a.mid": b"?"})
    once = str(tmp_path / "killed once")
    kill_worker = f"os.mkdir({once!r}); os.kill(os.getppid(), signal.SIGKILL)"
    hook = write_hook(
        tmp_path / "hook", f"if 'tune030' in name and not os.path.exists({once!r}): {kill_worker}"
    )
    with dask_cluster(tmp_path, 2, hook) as address:
        settings = BuildSettings(f"{bucket}/scores", f"{bucket}/dataset", scheduler=address)
        assert build(settings).n_read == 60
        assert build(settings).notes == ["Nothing has changed."]

    assert os.path.exists(once)
    fs.get(f"{bucket}/dataset/", f"{tmp_path}/fetched/", recursive=True)
    assert file_hashes(tmp_path / "fetched") == file_hashes(reference)
    remote, local = open_dataset(f"{bucket}/dataset"), open_dataset(reference)
    score_id = local.songs("test")["id"][0].as_py()
    assert remote.tokens(score_id).tolist() == local.tokens(score_id).tolist()
    assert remote.muspy_json(score_id) == local.muspy_json(score_id)

    fs.rm(f"{bucket}/scores/part1/tune005.mid")
    summary = quick_build(f"{bucket}/scores", f"{bucket}/dataset")
    assert (summary.n_used, summary.n_read) == (59, 0)
    assert (summary.other_files, *summary.passed_over.values()) == ({".txt": 1}, 1)
    assert len(fs.find(f"{bucket}/dataset/shards")) == len(local.manifest["shards"])


def test_a_scheduler_without_stavemill_is_named(shared_scores, tmp_path, out):
    hook = tmp_path / "hook"
    hook.mkdir()
    offline = (Path(__file__).parents[2] / "offline/sitecustomize.py").read_text()
    (hook / "sitecustomize.py").write_text(f"{offline}\nimport sys\nsys.modules['stavemill'] = None\n")
    with (
        dask_cluster(tmp_path, 0, hook) as address,
        pytest.raises(StavemillError, match="scheduler cannot load"),
    ):
        build(BuildSettings(shared_scores, out, scheduler=address))


def test_an_archive_on_s3(shared_scores, reference, bucket, tmp_path):
    archive = shutil.make_archive(tmp_path / "scores", "gztar", shared_scores)
    fsspec.filesystem("s3").put(archive, f"{bucket}/scores.tar.gz")
    summary = quick_build(f"{bucket}/scores.tar.gz", f"{bucket}/dataset", subset="genre")
    assert summary.manifest_sha256 == open_dataset(reference, "genre").manifest_sha256


def test_the_lock_on_s3_stops_a_second_build_and_expires_with_a_dead_one(bucket, monkeypatch):
    monkeypatch.setattr(locking, "LEASE_SECONDS", 3)
    folder = Folder(f"{bucket}/dataset")
    with locking.lock_folder(folder) as check:
        with pytest.raises(StavemillError, match="Another build"), locking.lock_folder(folder):
            pass
        check()
    assert not folder.exists(locking.LOCK)

    folder.write(locking.LOCK, b"a build that was killed")
    with locking.lock_folder(folder) as check:
        check()
        folder.write(locking.LOCK, b"a build that took over")
        with pytest.raises(StavemillError, match="Another build"):
            check()


def test_a_missing_bucket_is_named(shared_scores, bucket):
    with pytest.raises(StavemillError, match="no-such-bucket"):
        quick_build(shared_scores, "s3://no-such-bucket/dataset")
    with pytest.raises(StavemillError, match="does not exist"):
        quick_build(f"{bucket}/nothing", f"{bucket}/dataset")


def test_an_absent_scheduler_is_named(shared_scores, out, monkeypatch, unused_port):
    monkeypatch.setattr("stavemill.pipeline.building.workers.cluster._CONNECT_SECONDS", 0.5)
    with pytest.raises(StavemillError, match="Cannot reach a Dask scheduler"):
        build(BuildSettings(shared_scores, out, scheduler=f"tcp://127.0.0.1:{unused_port}"))
