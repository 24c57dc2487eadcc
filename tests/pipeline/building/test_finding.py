"""Which files a build takes, and that it accounts for all the others."""

import os
import shutil
import zipfile

import pytest

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.formats.finding import find_scores
from tests.pipeline.building.corpora import by_path, catalog, quick_build, save, tune, write_metadata

BOOK = "X:1\nT:A\nL:1/8\nK:C\nCEGc BAGF|E2DC D3E|FAce dcBA|]\n\nX:2\nT:B\nL:1/8\nK:C\ng2fe dBGB|A3B cdec|dBAG FGAF|]\n"


def n_files_counted(summary):
    counts = summary.n_score_files, summary.n_metadata_files, *summary.other_files.values()
    return sum(counts) + sum(summary.passed_over.values())


@pytest.mark.parametrize("kind", ["folder", "zip"])
def test_every_file_is_a_score_or_is_counted(tmp_path, out, kind):
    source = folder = tmp_path / "mixed"
    music = [".38 Special/a.mid", "...And Justice for All/b.mid", ".moneen./c.mid", "plain.mid"]
    for seed, name in enumerate(
        [*music, ".git/old.mid", ".git/x/older.mid", "__MACOSX/d.mid", "._plain.mid"]
    ):
        save(tune(seed), folder / name)
    (folder / "cover.jpg").write_bytes(b"\xff\xd8")
    write_metadata(folder, [{"path": "plain.mid"}])
    if kind == "zip":
        source = shutil.make_archive(tmp_path / "packed", "zip", folder)
    summary = quick_build(source, out)
    assert sorted(by_path(out, "status")) == sorted(music)
    assert find_scores(folder) == sorted((folder / name for name in music), key=str)
    assert n_files_counted(summary) == 10 and sorted(summary.passed_over.values()) == [1, 2]
    assert "10 files: 4 of scores, 1 of metadata, 2 that are not scores, 3 passed over" in str(summary)


def test_a_wrong_suffix_or_none_is_found_by_its_contents(tmp_path, out):
    folder = tmp_path / "odd"
    for seed, (written, name) in enumerate([("a.mid", "a.dat"), ("b.musicxml", "b"), ("c.mid", ".c.mid,")]):
        save(tune(seed), folder / written).rename(folder / name)
    (folder / "book.txt").write_text(BOOK)
    (folder / "README.txt").write_text("Some tunes.")
    quick_build(folder, out)
    assert by_path(out, "status") == dict.fromkeys(["a.dat", "b", "book.txt#1", "book.txt#2"], "ok")
    assert [file.name for file in find_scores(folder)] == ["a.dat", "b", "book.txt"]


def test_folders_that_link_to_one_another_are_each_read_once(tmp_path, out):
    folders = [save(tune(seed), tmp_path / f"all/{seed}/tune.mid").parent for seed in range(7)]
    for folder in folders:
        for other in folders:
            (folder / f"see {other.name}").symlink_to(other)
    summary = quick_build(tmp_path / "all", out)
    assert list(by_path(out, "status")) == [f"{seed}/tune.mid" for seed in range(7)]
    assert len(summary.passed_over) == 49


def test_a_pipe_and_a_closed_folder_are_named_and_stop_nothing(scores, out, monkeypatch):
    os.mkfifo(scores / "p.mid")
    (scores / "lost+found").mkdir()
    scandir = os.scandir

    def refuse(path):  # The tests may run as root, whom no permission stops.
        if str(path).endswith("lost+found"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    assert list(quick_build(scores, out).passed_over) == [
        "scores/lost+found: no permission to open it",
        "scores/p.mid: a pipe or device",
    ]


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9"), "a::b"])
def test_any_working_folder_will_do(shared_scores, reference, tmp_path, monkeypatch, name):
    monkeypatch.chdir(shutil.copytree(shared_scores, tmp_path / name / name).parent)
    assert quick_build(name, "dataset").manifest_sha256 == open_dataset(reference).manifest_sha256
    assert quick_build(name, "dataset", metadata=f"{name}/metadata.csv").counts["genre"]["songs"] == 20


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
@pytest.mark.parametrize("name", ["Fauré - Après un rêve.mid", "Müller.mid", "Für Elise Schön.mid"])
def test_a_zip_that_does_not_flag_its_names(tmp_path, out, encoding, name):
    stand_in = b"#" * len(name.encode(encoding))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(save(tune(1), tmp_path / "a.mid"), stand_in.decode())
    (tmp_path / "a.zip").write_bytes(
        (tmp_path / "a.zip").read_bytes().replace(stand_in, name.encode(encoding))
    )
    quick_build(tmp_path / "a.zip", out)
    assert catalog(out)["path"].to_list() == [name]


def test_another_tools_dataset_json_is_refused(shared_scores, out):
    out.mkdir()
    (out / "dataset.json").write_text('{"format_version": 1, "name": "theirs"}')
    with pytest.raises(StavemillError, match=r"dataset\.json is not"):
        quick_build(shared_scores, out)
