import csv
import io
import json

import fsspec
import polars as pl
import pytest

from stavemill.common import StavemillError
from stavemill.pipeline import query, stats
from tests import shell
from tests.pipeline.small_dataset import AWKWARD_TITLES, pipeline

FIRST_FOUR = "SELECT title, genres, -rating AS minus FROM songs WHERE path < '04' ORDER BY path"


def test_the_tables_hold_all_inputs_the_subset_and_its_shards(data):
    assert query("SELECT count(*) FROM catalog", data).item() == 44
    assert query("SELECT count(*) FROM songs", data).item() == 41
    assert query("SELECT count(*) FROM songs", data, "genre").item() == 30
    joined = "SELECT count(*) FROM songs JOIN tokens USING (sha256) WHERE n_tokens = array_length(tokens)"
    assert query(joined, data).item() == 41


def test_duckdb_and_pandas_give_the_same_answer(data):
    duckdb, pandas = pytest.importorskip("duckdb"), pytest.importorskip("pandas")
    catalog = pandas.read_parquet(data / "catalog.parquet")
    sql = "SELECT license, count(*) AS n FROM catalog WHERE rating > 1 GROUP BY 1 ORDER BY 1 NULLS LAST"
    duckdb.register("catalog", duckdb.read_parquet(str(data / "catalog.parquet").replace("[", "[[]")))
    assert query(sql, data).rows() == duckdb.sql(sql).fetchall()
    assert sum(query(sql, data)["n"]) == (catalog.rating > 1).sum() == 32


def test_a_dataset_at_a_url(data):
    memory = fsspec.filesystem("memory")
    memory.pipe({f"/explored/{p.relative_to(data).as_posix()}": p.read_bytes() for p in data.rglob("*.*")})
    assert query(FIRST_FOUR, "memory://explored").equals(query(FIRST_FOUR, data))
    memory.rm("/explored", recursive=True)


def test_the_shards_obey_a_limit_and_a_condition(data):
    assert query("SELECT * FROM tokens LIMIT 35", data).shape == (35, 4)
    sha256 = query("SELECT sha256 FROM songs", data).item(5, 0)
    assert query(f"SELECT id FROM tokens WHERE sha256 = '{sha256}'", data).item() == sha256[:16]


@pytest.mark.parametrize(
    ("table", "pattern"), [("catalog", "catalog.*"), ("songs", "subsets/*"), ("tokens", "shards/*")]
)
def test_a_damaged_table_gives_no_answer(own_data, table, pattern):
    for file in own_data.glob(pattern):
        file.write_bytes(file.read_bytes()[:200] + bytes(8) + file.read_bytes()[208:])
    with pytest.raises(StavemillError, match=pattern[:6]):
        query(f"SELECT count(*) FROM {table}", own_data)


def test_json_is_exact(data):
    rows = json.loads(pipeline("query", FIRST_FOUR, "--data", data, "--format", "json"))
    assert [row["title"] for row in rows] == list(AWKWARD_TITLES)
    assert rows[1] == {"title": "=SUM(1,2)", "genres": ["folk"], "minus": -2}


def test_csv_holds_no_formula_and_leaves_numbers_alone(data):
    rows = list(csv.reader(io.StringIO(pipeline("query", FIRST_FOUR, "--data", data, "--format", "csv"))))
    assert rows[0] == ["title", "genres", "minus"]
    assert rows[2] == ["'=SUM(1,2)", "folk", "-2.0"]
    assert rows[4][0] == "Prélude 前奏曲"


def test_a_table_shows_markup_as_text(data):
    printed = pipeline("query", FIRST_FOUR, "--data", data)
    assert "[bold]Air[/red]" in printed and "\x1b" not in printed


@pytest.mark.parametrize("output", ["table", "csv", "json"])
def test_every_column_prints_and_so_do_no_rows(data, output):
    assert "broken.musicxml" in pipeline("query", "SELECT * FROM catalog", "--data", data, "--format", output)
    empty = pipeline("query", "SELECT id FROM catalog WHERE rating > 9", "--data", data, "--format", output)
    assert empty.strip("─\n ") == ("[]" if output == "json" else "id")


def test_long_results_are_cut_only_in_a_table(data):
    sql = "SELECT a.id FROM catalog a CROSS JOIN catalog b CROSS JOIN catalog c"
    assert "200 of 85,184 rows" in pipeline("query", sql, "--data", data)
    assert len(json.loads(pipeline("query", sql, "--data", data, "--format", "json"))) == 44**3
    assert pipeline("query", sql, "--data", data, "--format", "csv").count("\n") == 44**3 + 1


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT colour FROM songs", "colour"),
        ("SELECT * FROM tunes", "tunes"),
        ("SELEC 1", "SELEC"),
        ("", "SQL"),
        ("SELECT id FROM songs WHERE genres = 'folk'", "ARRAY_CONTAINS"),
    ],
)
def test_bad_sql_names_the_cause(data, sql, cause):
    with pytest.raises(StavemillError, match=cause):
        query(sql, data)


@pytest.mark.parametrize(
    "command", [["query", "SELECT 1"], ["stats"], ["report"], ["export"], ["publish"], ["verify"]]
)
def test_without_a_dataset_each_command_says_how_to_get_one(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = shell.run("pipeline", *command)
    assert done.exit_code == 1 and "pipeline build" in done.stderr
    assert not list(tmp_path.iterdir())


def test_stats_count_the_subset(data):
    counted = stats(data)
    assert counted.subsets["subset", "songs", "works"].rows() == [
        ("full", 41, 40),
        ("metadata", 40, 40),
        ("genre", 30, 30),
    ]
    assert counted.subsets.select(pl.sum_horizontal("train", "valid", "test")).to_series().to_list() == [
        41,
        40,
        30,
    ]
    assert counted.genres.rows() == [("folk", 20), ("rock", 10)]
    assert counted.instruments.rows() == [("piano", 21), ("violin", 20)]
    assert counted.licenses.row(0) == ("not stated", 9)
    assert set(counted.left_out["reason"]) == {"duplicate", "nearly_empty", "malformed_xml"}
    assert stats(data, "genre").instruments.rows() == [("piano", 15), ("violin", 15)]


def test_stats_print_as_tables_and_as_json(data):
    assert ["folk", "20"] in [line.split() for line in pipeline("stats", "--data", data).splitlines()]
    assert json.loads(pipeline("stats", "--data", data, "--json"))["genres"][0] == {
        "genre": "folk",
        "songs": 20,
    }
