"""Which scores are left out, and what the catalog says about their music."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.pipeline.building.shards.facts import describe
from stavemill.score import Key, Meter, Score, Tempo, Track
from tests.pipeline.building.corpora import (
    by_path,
    catalog,
    melody,
    piece,
    quick_build,
    save,
    tune,
    write_metadata,
)


def with_bass(score):
    onset, pitch = np.append(score.onset, score.onset[::4]), np.append(score.pitch, score.pitch[::4] - 24)
    return Score.from_notes(12, onset, 6, pitch, np.arange(len(onset)) >= len(score), [Track(30), Track(33)])


def with_stray_note(score):
    return replace(score, onset=np.append(score.onset[:-1], score.barlines[-1]))


SCALE = np.array([octave * 12 + step for octave in range(4, 8) for step in (0, 2, 4, 5, 7, 9, 11)])
FLAGGED = {
    "scale.json": (piece(np.tile([*SCALE[:15], *SCALE[13:0:-1]], 2), 6), "exercise"),
    "drill.json": (piece(SCALE[np.add.outer(range(14), [0, 2, 3, 4, 5, 4, 3, 2]).ravel()], 3), "exercise"),
    "dotted.json": (piece(np.add.outer(range(50, 62), [0, 4, 7]).ravel(), [9, 3, 12] * 12), "exercise"),
    "abandoned.json": (piece(*melody(1, 24), n_bars=32), "unfinished"),
    "few.json": (piece(*melody(2, 5)), "nearly_empty"),
    "stretched.json": (piece(melody(5)[0], [*[12] * 63, 12 * 3 * 3600]), "nearly_empty"),
    "riff.json": (piece(np.tile([40, 40, 43, 45, 40, 40, 46, 45], 40), 6), None),
    "band.json": (with_bass(piece(np.tile([*SCALE[:15], *SCALE[13:0:-1]], 3), 6)), None),
    "stray_note.json": (
        with_stray_note(piece(*melody(6, 1200), n_bars=3500, tempos=(Tempo(0, 300.0),))),
        None,
    ),
    "even.json": (piece(melody(3)[0], 6), None),
    "last_bar_empty.json": (piece(melody(4)[0], 12, n_bars=17), None),
}


def test_quality_filters_leave_out_only_what_they_flag(tmp_path, out):
    for name, (score, _) in FLAGGED.items():
        save(score, tmp_path / "scores" / name)
    flags = {name: flag for name, (_, flag) in FLAGGED.items()}
    quick_build(tmp_path / "scores", out)
    assert by_path(out, "reason") == flags
    assert quick_build(tmp_path / "scores", out, keep=["exercise"]).n_used == 8
    summary = quick_build(tmp_path / "scores", out, keep=["all"])
    assert (summary.n_used, summary.n_read, by_path(out, "quality_flag")) == (11, 0, flags)


def test_facts():
    score = Score.from_notes(
        1, [0, 1, 12], [1, 5, 2], [60, 64, 60],
        barlines=np.array([0, 4, 7, 10, 13, 16, 19]),
        meters=(Meter(0, 4, 4), Meter(4, 3, 4)),
        keys=(Key(0, 2, "major"), Key(2, -2, "minor")),
        tempos=(Tempo(2, 60.0), Tempo(12, 30.0)),
    )  # fmt: skip
    expected = {"key": "G minor", "time_signature": "3/4", "tempo": 60, "seconds": 1 + 10 + 4, "n_beats": 14}
    expected |= {"n_bars": 7, "n_empty_bars": 3, "n_empty_bars_at_end": 2, "n_pitches": 2}
    assert expected.items() <= describe(score).items()


def test_exact_copies_are_used_once_with_the_best_metadata(tmp_path, out):
    folder = tmp_path / "scores"
    for name in ("a.mid", "b.json", "c.musicxml"):
        save(tune(1), folder / name)
    shutil.copy(folder / "a.mid", folder / "d.mid")
    rows = [{"path": "b.json", "title": "Air", "license": "cc-zero"}, {"path": "d.mid", "genres": "folk"}]
    write_metadata(folder, rows)

    assert quick_build(folder, out).n_read == 3
    ids = by_path(out, "id")
    assert by_path(out, "duplicate_of") == dict.fromkeys(ids, ids["d.mid"]) | {"d.mid": None}
    assert len(set(ids.values())) == 4
    assert open_dataset(out).songs("train")["genres"].to_pylist() == [["folk"]]

    quick_build(folder, out, where="license = 'cc-zero'")
    assert by_path(out, "reason") == dict.fromkeys(ids, "where") | {"b.json": None}


@pytest.mark.parametrize(
    ("where", "n_songs"),
    [
        ("license = 'cc-zero'", 32),
        ("ARRAY_CONTAINS(genres, 'folk') AND n_notes > 10", 10),
        ("title ILIKE 'tune 1%' OR rating > 4", 8),
        ("split <> 'test' AND status = 'ok'", 57),
    ],
)
def test_where_selects_and_is_recorded(shared_scores, reference, built, where, n_songs):
    summary = quick_build(shared_scores, built, where=where)
    assert (summary.n_used, summary.n_read) == (n_songs, 0)
    assert catalog(built)["reason"].to_list().count("where") == 60 - n_songs
    assert open_dataset(built).manifest["settings"]["where"] == where
    assert by_path(built, "split") == by_path(reference, "split")


def test_the_holdouts_of_a_narrow_selection_are_filled(shared_scores, out):
    summary = quick_build(shared_scores, out, where="license = 'all-rights-reserved'")
    assert [split["songs"] for split in summary.counts["full"]["splits"].values()] == [6, 1, 1]


@pytest.mark.parametrize(
    "where",
    [
        "licence = 'x'",
        'license = "cc-zero"',
        "rating >",
        "title",
        "rating > 4; rating < 2",
        "",
        "title > 4",
        "genres = 'folk'",
    ],
)
def test_a_bad_condition_is_refused_before_any_work(shared_scores, out, where):
    with pytest.raises(StavemillError, match="--where"):
        quick_build(shared_scores, out, where=where)
    assert not (out / "shards").exists()


@pytest.mark.parametrize(("ratings", "used"), [((3, 5), "b.json"), ((5, 3), "a.mid")])
def test_of_two_copies_described_alike_the_better_rated_is_used(tmp_path, out, ratings, used):
    for name in ("a.mid", "b.json"):
        save(tune(1), tmp_path / "scores" / name)
    (tmp_path / "scores/metadata.csv").write_text("path,rating\na.mid,{}\nb.json,{}\n".format(*ratings))
    quick_build(tmp_path / "scores", out)
    assert by_path(out, "status")[used] == "ok"
