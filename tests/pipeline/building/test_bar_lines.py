"""MIDI files whose bar lines are off their notes: the summary, the sheet's column and rebuilds."""

import hashlib
import io
import json

import polars as pl
import pytest

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.formats import read
from stavemill.tokenize import get_encoding
from tests.formats.midi.songs import song_file
from tests.pipeline.building.corpora import by_path, catalog, quick_build, save, tune


@pytest.fixture
def songs(tmp_path):
    folder = save(tune(1), tmp_path / "songs/written.musicxml").parent
    (folder / "late.mid").write_bytes(song_file(437, n_bars=16))
    (folder / "unbarred.mid").write_bytes(song_file(1100, 3, claimed=(1, 4), n_bars=17))
    (folder / "right.mid").write_bytes(song_file(0, n_bars=18))
    return folder


def test_the_summary_counts_them_and_a_sheet_overrules_the_reader(songs, out):
    summary = str(quick_build(songs, out, keep="all"))
    assert "2 moved to the notes' beat (shifted_beat), 1 given a meter" in summary
    assert by_path(out, "time_signature")["unbarred.mid"] == "3/4"
    tokens = open_dataset(out).tokens(by_path(out, "id")["late.mid"])
    assert tokens.tolist() == get_encoding("ensemble").encode(read(songs / "late.mid")).tokens.tolist()

    rows = "late.mid;Keep\nunbarred.mid;6/8\nright.mid;none\nwritten.musicxml;find\n"
    (songs / "metadata.csv").write_text(f"path;Bar lines\n{rows}")
    assert "1 moved to the notes' beat (shifted_beat). " in str(quick_build(songs, out, keep="all"))
    assert catalog(out).select("bar_lines", "warnings", "time_signature", "is_performance").rows()[:3] == [
        ("keep", [], "4/4", False),
        ("none", [], None, True),
        ("6/8", ["shifted_beat"], "6/8", False),
    ]

    (songs / "metadata.csv").rename(songs.parent / "elsewhere.csv")
    rebuilt = quick_build(songs, songs.parent / "rebuilt", manifest=f"{out}/manifests/full.json")
    assert rebuilt.comparison.is_same_manifest


def test_a_wrong_word_stops_the_build_before_it_reads(songs, out):
    (songs / "metadata.csv").write_text("path,bar_lines\nlate.mid,04-Mar\n")
    with pytest.raises(StavemillError, match=r"late\.mid.*'04-Mar'.*keep, find, none"):
        quick_build(songs, out)


def as_published_earlier(out, change):
    """Rewrite a manifest's split list."""
    path = out / "manifests/full.json"
    manifest, buffer = json.loads(path.read_text()), io.BytesIO()
    entry = manifest["songs"]
    change(pl.read_parquet(out / entry["path"])).write_parquet(buffer)
    (out / entry["path"]).write_bytes(data := buffer.getvalue())
    entry |= {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}
    path.write_text(json.dumps(manifest))
    return path


def test_a_manifest_from_before_bar_lines_moved_rebuilds_the_same_tokens(songs, tmp_path):
    (songs / "metadata.csv").write_text("path,bar_lines\nlate.mid,keep\nunbarred.mid,keep\nright.mid,none\n")
    quick_build(songs, tmp_path / "old", keep="all")
    manifest = as_published_earlier(tmp_path / "old", lambda rows: rows.drop("bar_lines"))
    assert quick_build(songs, tmp_path / "new", manifest=manifest).comparison.matches


def test_a_rebuild_names_the_songs_that_are_now_read_otherwise(songs, tmp_path):
    (songs / "metadata.csv").write_text("path,bar_lines\nlate.mid,keep\n")
    quick_build(songs, tmp_path / "old", keep="all")
    unasked = pl.lit(None, pl.String)
    manifest = as_published_earlier(tmp_path / "old", lambda rows: rows.with_columns(bar_lines=unasked))
    summary = quick_build(songs, tmp_path / "new", manifest=manifest)
    assert not summary.comparison.matches
    assert "reads by newer rules (see their warnings): 1\n  late.mid: shifted_beat" in str(summary)
