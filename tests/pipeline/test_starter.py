import csv
import shutil
from collections import Counter

import pytest

from stavemill.common import StavemillError
from stavemill.formats import read
from stavemill.pipeline.starter import write_starter_corpus

PIZZICATO = 45


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_starter_corpus(tmp_path_factory.mktemp("starter") / "scores")


def rows_of(folder):
    with (folder / "metadata.csv").open(encoding="utf-8") as table:
        return list(csv.DictReader(table))


def contents(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()
    }


def test_about_a_thousand_scores_in_three_genres_each_with_a_full_record(folder):
    rows = rows_of(folder)
    genres = Counter(row["genres"] for row in rows)
    assert 900 <= len(rows) <= 1100
    assert genres.keys() == {"classical", "religious music", "folk"} and min(genres.values()) >= 50
    assert all(all(row.values()) for row in rows)
    assert sorted(contents(folder)) == sorted(["metadata.csv", *(row["path"] for row in rows)])


def test_every_score_reads_and_has_the_right_instruments(folder):
    for row in rows_of(folder):
        score = read(folder / row["path"])
        assert len(score) >= 50, row["path"]
        if row["genres"] == "folk":
            assert score.instruments == ["violin"], row["path"]
        elif row["genres"] == "religious music":
            assert score.instruments == ["voices"], row["path"]
        elif "Quartet" in row["title"]:
            bowed = score.select(score.program != PIZZICATO)
            assert bowed.instruments == ["violin", "viola", "cello"], row["path"]


def test_a_whole_folder_is_left_alone_and_a_damaged_one_is_mended_to_the_same_bytes(folder):
    before, written_at = contents(folder), (folder / "metadata.csv").stat().st_mtime_ns
    write_starter_corpus(folder)
    assert (folder / "metadata.csv").stat().st_mtime_ns == written_at
    (folder / rows_of(folder)[0]["path"]).unlink()
    assert contents(write_starter_corpus(folder)) == before


def test_a_users_own_table_is_not_replaced(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "metadata.csv").write_text("path\nmine.mid\n")
    with pytest.raises(StavemillError, match=r"metadata\.csv exists"):
        write_starter_corpus(copy)
    assert (copy / "metadata.csv").read_text() == "path\nmine.mid\n"
