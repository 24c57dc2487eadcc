"""Real processes that hang, crash, are killed, run out of disk or race."""

import errno
import resource
import shutil
from pathlib import Path

import psutil
import pytest

from stavemill import formats
from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import open_dataset
from tests.pipeline.building.corpora import (
    by_path,
    catalog,
    file_hashes,
    quick_build,
    run_command,
    save,
    start_command,
    tune,
    wait_for,
    write_hook,
)


def all_files(out):
    return sorted(str(file.relative_to(out)) for file in out.rglob("*") if file.is_file())


def assert_usable(out, manifest_sha256):
    dataset = open_dataset(out)
    assert dataset.manifest_sha256 == manifest_sha256
    dataset.map_shards()
    assert all(len(dataset.score(id_)) == 64 for id_ in dataset.songs("valid")["id"].to_pylist())


def test_many_workers_give_the_bytes_of_none(shared_scores, reference, out):
    status, output = run_command(shared_scores, "--out", out, "--workers", 3)
    assert status == 0 and "Converting scores" in output and "60 scores in, 60 used" in output
    assert file_hashes(out) == file_hashes(reference)
    assert file_hashes(out, "muspy") == file_hashes(reference, "muspy")
    assert catalog(out).equals(catalog(reference))


def test_files_that_hang_or_crash_are_rejected_alone(scores, tmp_path, out):
    for seed, name in enumerate(["hangs", "crashes", "unlucky"], 100):
        save(tune(seed), scores / f"{name}.mid")
    once = tmp_path / "killed once"
    hook = write_hook(
        tmp_path / "hook",
        "if 'hangs' in name: time.sleep(999)\n"
        "    if 'crashes' in name: os.kill(os.getpid(), signal.SIGKILL)\n"
        f"    if 'unlucky' in name and not os.path.exists({str(once)!r}): "
        f"os.mkdir({str(once)!r}); os._exit(1)",
    )
    status, output = run_command(scores, "--out", out, "--timeout", 2, "--workers", 1, hook=hook)
    assert status == 0, output
    left_out = {path: reason for path, reason in by_path(out, "reason").items() if reason}
    assert left_out == {"hangs.mid": "timeout", "crashes.mid": "crashed"} and once.exists()

    assert quick_build(scores, out, timeout_seconds=2).n_read == 2
    assert by_path(out, "status")["hangs.mid"] == "ok"


@pytest.mark.parametrize(("error", "reason"), [(MemoryError, "out_of_memory"), (OSError, "internal_error")])
def test_a_failure_of_the_machine_is_not_remembered(shared_scores, out, monkeypatch, error, reason):
    read_bytes = formats.read_bytes

    def fail_on_one(data, name):
        if "tune000" in name:
            raise error
        return read_bytes(data, name)

    with monkeypatch.context() as patch:
        patch.setattr(formats, "read_bytes", fail_on_one)
        assert quick_build(shared_scores, out).left_out["rejected"] == {reason: 1}
    summary = quick_build(shared_scores, out)
    assert (summary.n_read, summary.n_used) == (1, 60)


def test_a_killed_build_spoils_nothing_and_resumes(shared_scores, tmp_path, out):
    first = quick_build(shared_scores, out, subset="genre", encoding="paper")
    uninterrupted = shutil.copytree(out, tmp_path / "uninterrupted")
    quick_build(shared_scores, uninterrupted, encoding="compact")
    paused = tmp_path / "paused"
    hook = write_hook(tmp_path / "hook", f"if next(n_read) == 35: os.mkdir({str(paused)!r}); time.sleep(999)")
    process = start_command(shared_scores, "--out", out, "--workers", 1, "--encoding", "compact", hook=hook)
    family = []
    try:
        wait_for(paused.exists)
        family = psutil.Process(process.pid).children()
        sockets = [
            each for member in (psutil.Process(process.pid), *family) for each in member.net_connections()
        ]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == set()
        with pytest.raises(StavemillError, match="Another build is running"):
            quick_build(shared_scores, out)
    finally:
        for member in (process, *family):
            member.kill()
        process.communicate()

    assert_usable(out, first.manifest_sha256)
    assert 0 < quick_build(shared_scores, out, encoding="compact").n_read < 40
    assert file_hashes(out) == file_hashes(uninterrupted) and all_files(out) == all_files(uninterrupted)


def test_a_worker_that_cannot_write_stops_the_build_and_blames_no_score(shared_scores, reference, out):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    status, output = run_command(shared_scores, "--out", out, "--workers", 1, preexec_fn=limit_file_size)
    assert status == 1 and "File too large" in output and "run it again" in output
    quick_build(shared_scores, out)
    assert file_hashes(out) == file_hashes(reference) and all_files(out) == all_files(reference)


@pytest.fixture(scope="module")
def half_and_whole(shared_scores, tmp_path_factory):
    """The dataset of half the scores, and a copy of it that grew to them all."""
    half = tmp_path_factory.mktemp("growth") / "half"
    quick_build(shared_scores / "part0", half)
    whole = shutil.copytree(half, half.with_name("whole"))
    quick_build(shared_scores, whole)
    return half, whole


@pytest.mark.parametrize(
    "full_at", ["muspy/", "shards/", "receipts/", "subsets/full", "placements", "catalog", "manifests/genre"]
)
def test_a_full_disk_leaves_the_previous_dataset(shared_scores, half_and_whole, out, monkeypatch, full_at):
    half, uninterrupted = half_and_whole
    shutil.copytree(half, out)
    writing = Folder.writing

    def write_until_full(folder, name):
        if full_at in name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return writing(folder, name)

    with monkeypatch.context() as patch, pytest.raises(StavemillError, match="No space left"):
        patch.setattr(Folder, "writing", write_until_full)
        quick_build(shared_scores, out)
    assert_usable(out, open_dataset(half).manifest_sha256)
    assert len(catalog(out)) == 30
    quick_build(shared_scores, out)
    assert file_hashes(out) == file_hashes(uninterrupted) and all_files(out) == all_files(uninterrupted)


@pytest.mark.parametrize("stop_at", ["placements.parquet", "catalog.parquet", "full.json", "last-build.json"])
def test_a_stop_between_the_last_renames_is_finished_by_a_rerun(
    shared_scores, reference, out, monkeypatch, stop_at
):
    replace = Path.replace

    def rename_until(partial, path):
        if path.name == stop_at:
            raise KeyboardInterrupt
        return replace(partial, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", rename_until)
        quick_build(shared_scores, out)
    assert quick_build(shared_scores, out).n_read == 0
    assert file_hashes(out) == file_hashes(reference)
