import shutil

import muspy
import pytest

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.dataset.works.grouping import notes_hash
from stavemill.formats import FORMAT_SUFFIX, read
from stavemill.pipeline import export, query
from tests.pipeline.small_dataset import build_in_process, made_score, pipeline


def id_of(path, data):
    return query(f"SELECT id FROM catalog WHERE path = '{path}'", data).item()


def stems(exported):
    return sorted(path.stem for path in exported.paths)


@pytest.mark.parametrize("to", FORMAT_SUFFIX)
def test_exported_files_hold_the_original_notes(data, tmp_path, to):
    printed = pipeline("export", "--data", data, "--to", to, "--out", tmp_path, "--where", "path < '05'")
    assert "Wrote 5 scores" in printed and len(list(tmp_path.iterdir())) == 5
    for number in range(5):
        written = read(tmp_path / (id_of(f"{number:02}.mid", data) + FORMAT_SUFFIX[to]))
        assert notes_hash(written) == notes_hash(made_score(number))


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
