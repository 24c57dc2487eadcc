"""`pipeline analyze`, and the analysis in a catalog and a report."""

import csv
import io
import json
from dataclasses import replace

import polars as pl
import pytest

from stavemill.dataset import open_dataset
from stavemill.formats import read
from stavemill.pipeline import analyze, publish, query, report
from stavemill.score import ChordSymbol, parse_chord
from tests.analysis.songs import MELODY, MINOR, POP, arranged
from tests.formats.midi.songs import song_file
from tests.pipeline.building.corpora import by_path, quick_build, save
from tests.pipeline.building.test_bar_lines import as_published_earlier
from tests.pipeline.exploring.test_report import parsed, rows_under
from tests.shell import run_script


@pytest.fixture
def songs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(arranged(POP), tmp_path / "songs/pop.mid")
    save(arranged(POP, (3, 4), semitones=3), tmp_path / "songs/waltz.mid")
    save(arranged(MINOR), tmp_path / "songs/minor.mid")
    return tmp_path / "songs"


def test_json_has_the_key_chords_melody_and_beat(songs, capsys):
    (songs / "late.mid").write_bytes(song_file(120, 3, claimed=(1, 4)))
    assert run_script("pipeline analyze songs/minor.mid songs/late.mid --format json > out.json") == 0
    minor, late = json.loads((songs.parent / "out.json").read_text())
    assert (minor["path"], minor["key"], minor["grid_fit"]) == ("songs/minor.mid", "D minor", 1)
    assert read("songs/minor.mid").tracks[minor["melody_track"]].program == 73
    assert minor["keys"] == [{"bar": 1, "bars": 8, "beat": 0, "name": "D minor"}]
    assert minor["chords"][2] == {
        "bar": 3,
        "beat": 8,
        "beats": 4,
        "name": "A7",
        "pitch_classes": [9, 1, 4, 7],
    }
    assert (late["time_signature"], late["beat_shift"], minor["beat_shift"]) == ("3/4", 0.25, 0)


def test_a_bad_file_fails_alone_in_every_format(songs):
    (songs / "bad.mid").write_bytes(b"MThd")
    (songs / "settings.json").write_text("{}")
    assert ["error" in result for result in analyze(songs)] == [True, False, False, False]
    printed = {}
    for name in ("table", "csv", "json"):
        assert run_script(f"pipeline analyze songs --format {name} > out.txt") == 1
        printed[name] = (songs.parent / "out.txt").read_text("utf-8")
    assert "Dm | Gm | A7 | Dm" in printed["table"]
    for rows in (csv.DictReader(io.StringIO(printed["csv"])), json.loads(printed["json"])):
        assert [row["key"] for row in rows] == ["D minor", "C major", "Eb major"]


def test_each_tune_of_a_book_has_its_own_symbols_unless_they_are_passed_over(tmp_path):
    book = tmp_path / "book.abc"
    book.write_text('X:1\nL:1/4\nK:C\n"C6"[C,CEG]4|\n\nX:2\nL:1/4\nK:G\n[G,GBd]4|\n')
    for from_notes, first in ((False, "C6"), (True, "C")):
        found = {each["path"]: each["chords"][0]["name"] for each in analyze([book], from_notes)}
        assert found == {f"{book}#1": first, f"{book}#2": "G"}


def test_convert_names_the_chords_if_asked(songs):
    assert run_script("pipeline convert songs/minor.mid --to musicxml --chords") == 0
    assert [chord.name for _, chord in read("converted/minor.musicxml").chords] == MINOR.split()


def test_the_catalog_has_the_columns_and_a_key_in_a_sheet_wins(songs):
    sheet = replace(arranged(MINOR, (2, 4)), chords=(ChordSymbol(0, parse_chord("Dm9")),))
    save(sheet, songs / "sheet.json")
    quick_build(songs, "dataset", where="ARRAY_CONTAINS(chords, 'G7') OR estimated_key = 'D minor'")
    rows = query("SELECT estimated_key, chords, progression, melody_track, grid_fit FROM songs ORDER BY path")
    assert rows.row(1)[:3] == ("C major", ["C", "G", "Am", "F", "G7"], ["C", "G", "Am", "F"])
    assert rows.row(2) == ("D minor", ["Dm9"], [], MELODY, 1) and rows.height == 3

    (songs / "metadata.csv").write_text("path,key\npop.mid,a min\nwaltz.mid,B- major\nminor.mid,D dorian\n")
    summary = str(quick_build(songs, "dataset"))
    keys = {"pop.mid": "A minor", "waltz.mid": "Bb major", "minor.mid": "D minor", "sheet.json": "D minor"}
    assert by_path("dataset", "estimated_key") == keys
    assert "not one major or minor key: 1, such as 'D dorian'" in summary
    quick_build(songs, "rebuilt", manifest="dataset/manifests/full.json", metadata=False)
    assert by_path("rebuilt", "estimated_key") == keys


def test_the_report_counts_progressions_in_each_songs_key(songs):
    (songs / "metadata.csv").write_text("path,genre\npop.mid,pop\nwaltz.mid,pop\nminor.mid,folk\n")
    quick_build(songs, "dataset")
    page = parsed(report(n_samples=0))
    assert rows_under(page, "Progressions in pop") == [["I–V–vi–IV", "2", ""]]
    assert rows_under(page, "Keys by genre") == [
        ["", "C major", "Eb major", "D minor"],
        ["pop", "50", "50", ""],
        ["folk", "", "", "100"],
    ]


def test_an_older_dataset_keeps_its_own_column_of_that_name_to_itself(songs, tmp_path):
    (songs / "metadata.csv").write_text("path,secret\npop.mid,mine\n")
    quick_build(songs, "dataset")
    new = ["estimated_key", "chords", "progression", "melody_track", "grid_fit"]
    manifest = as_published_earlier(
        tmp_path / "dataset", lambda rows: rows.drop(new).rename({"secret": "chords"})
    )
    manifest.write_text(manifest.read_text().replace('"secret"', '"chords"'))

    assert open_dataset("dataset").listing(["chords"])["chords"].drop_null().to_pylist() == ["mine"]
    assert "next `pipeline build` finds them" in parsed(report(n_samples=0)).text
    publish(out="release")
    assert "chords" not in pl.read_parquet("release/subsets/full-*").columns
    quick_build(songs, "rebuilt", manifest=manifest)
    assert by_path("rebuilt", "listed_chords")["pop.mid"] == "mine"
    assert by_path("rebuilt", "estimated_key")["pop.mid"] == "C major"
