import os
import shutil
import wave
from dataclasses import replace

import muspy
import pytest
from PIL import Image

from stavemill.common import StavemillError, parallel
from stavemill.dataset import open_dataset
from stavemill.dataset.works import notes_hash
from stavemill.formats import FORMAT_SUFFIX, read, to_midi
from stavemill.formats.audio import can_render_audio
from stavemill.pipeline import export, publish, query
from stavemill.score import Pedal
from tests.pipeline.small_dataset import build_in_process, made_score, pipeline


def id_of(path, data):
    return query(f"SELECT id FROM catalog WHERE path = '{path}'", data).item()


def stems(exported):
    return sorted(path.stem.rpartition("-")[2] for path in exported.paths)


@pytest.mark.parametrize("to", ["muspy", "midi", "musicxml"])
def test_exported_files_hold_the_original_notes(data, tmp_path, to):
    printed = pipeline("export", "--data", data, "--to", to, "--out", tmp_path, "--where", "path < '05'")
    assert "Wrote 5 scores" in printed and len(list(tmp_path.iterdir())) == 6
    for number in range(5):
        written = read(*tmp_path.glob("*" + id_of(f"{number:02}.mid", data) + FORMAT_SUFFIX[to]))
        assert notes_hash(written) == notes_hash(made_score(number))


def test_files_are_named_by_title_and_their_sheet_builds_the_same_labels(data, tmp_path):
    ids = [id_of(path, data) for path in ("00.mid", "03.mid", "06.mid", "transposed.mid")]
    export(tmp_path / "out", "midi", data, ids=ids[:2])
    export(tmp_path / "out", "midi", data, ids=ids[1:])
    names = ["script-alert-x-script", "Prélude-前奏曲", "Tune-6", "transposed"]
    expected = {f"{name}-{score_id}.mid" for name, score_id in zip(names, ids, strict=True)}
    assert {file.name for file in (tmp_path / "out").iterdir()} == {*expected, "metadata.csv"}
    build_in_process(tmp_path / "out", tmp_path / "again")
    labels = f"SELECT title, genres, license, split FROM catalog WHERE {{}} IN {tuple(ids)} ORDER BY title"
    assert query(labels.format("listed_id"), tmp_path / "again").equals(query(labels.format("id"), data))


def test_the_users_own_sheet_is_kept_and_ours_holds_no_formula(data, tmp_path):
    (tmp_path / "metadata.csv").write_text("mine")
    ids = [id_of("01.mid", data)]
    assert list(export(tmp_path, "midi", data, ids=ids).failures) == ["metadata.csv"]
    assert (tmp_path / "metadata.csv").read_text() == "mine"
    export(tmp_path, "midi", data, ids=ids, overwrite=True)
    assert "'=SUM" in (tmp_path / "metadata.csv").read_text()


def test_muspy_loads_the_json(data, tmp_path):
    (path,) = export(tmp_path, "muspy", data, ids=[id_of("03.mid", data)]).paths
    assert [note.pitch for note in muspy.load_json(path).tracks[0].notes] == made_score(3).pitch.tolist()


def test_choosing_by_subset_split_and_limit(data, tmp_path):
    held_out = open_dataset(data, "genre").songs("test")["id"].to_pylist()
    assert stems(export(tmp_path, "muspy", data, "genre", split="test")) == held_out
    assert len(export(tmp_path, "muspy", data).paths) == 41
    assert len(export(tmp_path, "muspy", data, limit=3).paths) == 3


def test_a_score_that_was_left_out_comes_only_when_asked_for(data, tmp_path):
    short, where = [id_of("short.mid", data)], "reason = 'nearly_empty'"
    with pytest.raises(StavemillError, match="--left-out"):
        export(tmp_path, "midi", data, where=where)
    assert stems(export(tmp_path, "midi", data, where=where, left_out=True)) == short
    assert stems(export(tmp_path, "midi", data, ids=short)) == short


def test_an_id_that_cannot_be_exported_gives_the_reason(data, tmp_path):
    for score_id, cause in (
        (id_of("broken.musicxml", data), "malformed_xml"),
        ("nothing", "no score 'nothing'"),
    ):
        with pytest.raises(StavemillError, match=cause):
            export(tmp_path, "midi", data, ids=[id_of("03.mid", data), score_id])
    assert not list(tmp_path.iterdir())


def test_a_wider_subset_exports_whole_after_a_narrower_build(own_data, explored_scores, tmp_path):
    build_in_process(explored_scores, own_data, subset="genre")
    assert len(export(tmp_path / "out", "muspy", own_data, "full").paths) == 41


def test_songs_that_the_catalog_has_lost_are_not_skipped_in_silence(own_data, explored_scores, tmp_path):
    fewer = shutil.copytree(explored_scores, tmp_path / "scores")
    (fewer / "transposed.mid").unlink()
    build_in_process(fewer, own_data, subset="genre")
    with pytest.raises(StavemillError, match="--subset full"):
        export(tmp_path / "out", "muspy", own_data, "full")


def test_a_copy_without_the_muspy_files_says_so(own_data, tmp_path):
    shutil.rmtree(own_data / "muspy")
    with pytest.raises(StavemillError, match="muspy/scores-"):
        export(tmp_path / "out", "midi", own_data)


def test_piano_rolls(data, tmp_path):
    paths = export(tmp_path, "png", data, limit=2).paths
    assert [Image.open(path).format for path in paths] == ["PNG", "PNG"]


@pytest.mark.skipif(not can_render_audio(), reason="needs FluidSynth")
def test_audio_is_as_long_as_its_score(data, tmp_path):
    (path,) = export(tmp_path, "wav", data, ids=[id_of("short.mid", data)]).paths
    seconds = query("SELECT seconds FROM catalog WHERE path = 'short.mid'", data).item()
    with wave.open(str(path)) as audio:
        assert seconds <= audio.getnframes() / audio.getframerate() < seconds + 6


def test_an_edited_file_is_kept_and_the_rest_are_written(data, tmp_path):
    edited, deleted, _ = export(tmp_path, "midi", data, limit=3).paths
    original = edited.read_bytes()
    edited.write_bytes(b"my arrangement")
    deleted.unlink()
    again = export(tmp_path, "midi", data, limit=3)
    ((score_id, cause),) = again.failures.items()
    assert edited.stem.endswith(score_id) and "--overwrite" in cause
    assert edited.read_bytes() == b"my arrangement" and deleted.exists()
    pipeline("export", "--data", data, "--out", tmp_path, "--limit", 3, "--overwrite")
    assert edited.read_bytes() == original


def test_a_rerun_clears_what_a_killed_export_left(data, tmp_path):
    export(tmp_path, "muspy", data, limit=1)
    (left := tmp_path / ".0123456789ab-00000000-1.partial").write_bytes(b"half")
    os.utime(left, (0, 0))
    assert export(tmp_path, "muspy", data, limit=1).paths == list(tmp_path.glob("*.json"))
    assert not left.exists()


def test_workers_write_the_same_files(data, tmp_path, monkeypatch):
    alone = export(tmp_path / "alone", "midi", data).paths
    monkeypatch.setattr(parallel, "_SERIAL_SECONDS", 0)
    monkeypatch.chdir(tmp_path)
    shared = export("shared", "midi", data).paths
    assert [path.read_bytes() for path in shared] == [path.read_bytes() for path in alone]


def test_the_pedal_and_the_encoding_survive_publishing_and_export(tmp_path):
    played = made_score(0)
    played = replace(played, pedals=(Pedal(0, 0, 4 * played.resolution),))
    (tmp_path / "played.mid").write_bytes(to_midi(played))
    build_in_process(tmp_path / "played.mid", tmp_path / "dataset", encoding="performance")
    publish(tmp_path / "dataset", out=tmp_path / "release", allow_licenses=["all"])
    assert open_dataset(tmp_path / "release").tokenizer is open_dataset(tmp_path / "dataset").tokenizer
    for to in ("muspy", "midi"):
        score = read(*export(tmp_path / "out", to, tmp_path / "release").paths)
        assert [(pedal.down_tick, pedal.up_tick / score.resolution) for pedal in score.pedals] == [(0, 4)]


@pytest.mark.parametrize("name", ["caf\udce9", "a::b"])
def test_a_working_folder_with_an_odd_name(data, tmp_path, monkeypatch, name):
    try:
        shutil.copytree(data, tmp_path / name / "dataset", ignore=shutil.ignore_patterns("cache"))
    except OSError:
        pytest.skip("this file system refuses the name")
    monkeypatch.chdir(tmp_path / name)
    assert "41" in pipeline("query", "SELECT count(*) FROM songs JOIN tokens USING (sha256)")
    for command in ("stats", "report --samples 1", "export --limit 1", "publish", "verify --data manifests"):
        assert pipeline(*command.split())
