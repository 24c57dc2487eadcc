"""The user's own word on their scores: sheets anywhere, labels from paths, and columns of their own."""

import shutil

import pytest

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.pipeline.building.inputs.describing import column_meant
from stavemill.scraper.collection.path_labels import Template, read_path_labels
from tests.pipeline.building.corpora import by_path, catalog, quick_build, run_command, save, tune

PATHS = ["a/rock/Abba/Help.mid", "a/rock/Abba/Help.1.mid", "a/pop/Queen/Op.2.mid", "b/jazz/Monk/Blue.mid"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for seed, path in enumerate(PATHS):
        save(tune(seed), tmp_path / path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def column(out, name):
    """By the order of `PATHS`."""
    values = by_path(out, name)
    return [values[path[2:]] for path in PATHS if path[2:] in values]


def test_a_metadata_csv_named_as_a_source_describes_the_other_sources(home, out):
    (home / "metadata.csv").write_text(f"path,license\n{PATHS[0]},CC0\n{PATHS[3]},CC-BY\nOp.2.mid,CC0\n")
    summary = quick_build(["a", "b", "metadata.csv"], out)
    assert column(out, "license") == ["CC0", None, None, "CC-BY"]
    assert column(out, "has_metadata") == [True, False, True, True]
    assert (len(summary.guessed_metadata), summary.n_metadata_files, summary.other_files) == (1, 1, {})


@pytest.mark.parametrize("start", ["", "a/", "../a/", "{}/a/"])
def test_a_sheet_may_lie_anywhere_and_start_its_paths_in_any_usual_place(home, out, start):
    (home / "sheets").mkdir()
    (home / "sheets/mine.txt").write_text(f"file,licence\n{start.format(home)}pop/Queen/Op.2.mid,CC0\n")
    assert quick_build("a", out, metadata="sheets/mine.txt").guessed_metadata == []
    assert column(out, "license") == [None, None, "CC0"]


def test_a_row_that_names_a_file_beside_the_sheet_gives_its_namesake_no_licence(home, out):
    save(tune(8), home / "01.mid")
    save(tune(9), home / "purchased/01.mid")
    (home / "free.csv").write_text("path,license\n01.mid,CC0\n")
    assert quick_build("purchased", out, metadata="free.csv").guessed_metadata
    assert by_path(out, "license") == {"01.mid": None}


def test_a_benchmarks_own_sheet_gives_its_split_and_columns(home, out):
    (home / "a/info.csv").write_text(
        "Drummer,id,bpm,Mood,midi_filename,audio_filename,split,work\n"
        "d1,1,138,calm; sad,rock/Abba/Help.mid,x.wav,test,help\n"
        "d1,2,90,,rock/Abba/Help.1.mid,y.wav,Validation,\n"
        "d2,3,,sad,pop/Queen/Op.2.mid,z.wav,train,\n"
    )
    assert "Not read: info.csv" in str(quick_build("a", out))
    archive = shutil.make_archive(home / "packed", "zip", home, "a")
    for source, sheet in (("a", "a/info.csv"), (archive, "info.csv")):
        summary = quick_build(source, out, metadata=sheet)
        assert column(out, "split") == ["test", "valid", "train"] and column(out, "work")[0] == "help"
        assert catalog(out).sort("listed_id").select("drummer", "bpm", "mood").rows() == [
            ("d1", 138, ["calm", "sad"]),
            ("d1", 90, []),
            ("d2", None, ["sad"]),
        ]
        assert (summary.n_metadata_files, summary.own_columns["mood"]) == (1, "lists")
    assert quick_build("a", out, metadata="a/info.csv", where="bpm > 100").n_used == 1


def test_an_edit_to_a_sheet_outside_the_sources_is_seen_and_so_is_its_absence(home, out):
    for genre in ("folk", "jazz"):
        (home / "labels.csv").write_text(f"path,genre\npop/Queen/Op.2.mid,{genre}\n")
        quick_build("a", out, metadata="labels.csv")
        assert column(out, "genres")[2] == [genre]
    assert "lost their metadata: 1" in str(quick_build("a", out))
    with pytest.raises(StavemillError, match=r"nowhere\.csv is not a file"):
        quick_build("a", out, metadata="nowhere.csv")


def test_one_column_has_one_type_over_all_the_sheets(home, out):
    (home / "a/metadata.csv").write_text("path,Year\npop/Queen/Op.2.mid,1975\n")
    (home / "b/metadata.csv").write_text("path,year\njazz/Monk/Blue.mid,c. 1954\n")
    quick_build(["a", "b"], out)
    assert column(out, "year") == [None, None, "1975", "c. 1954"]


def test_the_options_through_the_command(home, out):
    (home / "a/metadata.csv").write_text("path,rating\npop/Queen/Op.2.mid,superb\n")
    with pytest.raises(StavemillError, match=r"'superb' is unclear.*--no-metadata"):
        quick_build("a", out)
    options = ["--no-metadata", "--labels-from", "{genre}/{artist}/{title}", "--split-by", "artist"]
    status, output = run_command("a", "b", "--out", out, "--workers", 0, *options, "--freeze-holdouts")
    assert status == 0, output
    assert open_dataset(out).manifest["splitting"] == {"split_by": "composer", "freeze_holdouts": True}
    assert "4 scores. a/pop/Queen/Op.2.mid has genres ['pop'], composer 'Queen', title 'Op.2'." in output
    assert column(out, "genres") == [["rock"], ["rock"], ["pop"], ["jazz"]]
    assert column(out, "composer") == ["Abba", "Abba", "Queen", "Monk"]
    assert column(out, "title") == ["Help", "Help", "Op.2", "Blue"]


def labels(template, *paths):
    found = read_path_labels(Template(template), paths, "top", paths)
    return found.records.select(Template(template).columns).rows(), len(found.guesses)


@pytest.mark.parametrize(
    ("template", "paths", "rows", "n_guesses"),
    [
        ("{artist} - {title}", ["Abba - Help - live.mid", "Solo.mid"], [("Abba", "Help - live")], 0),
        ("*/{title}.mid", ["x/A.mid"], [("A",)], 0),
        ("{mood}/", ["calm/A.mid"], [("calm",)], 0),
        ("{album}/{title}", ["A.mid"], [("top", "A")], 0),
        ("{mood}/{title}", ["data/midi/calm/A.mid", "data/midi/sad/B.mid"], [("calm", "A"), ("sad", "B")], 0),
        ("{mood}/{title}", ["calm/live/A.mid", "sad/B.mid", "C.mid"], [("calm", "A"), ("sad", "B")], 1),
        ("{split}/({n}) *", ["Val/(1) A.mid"], [("valid", "1")], 0),
    ],
)
def test_templates(template, paths, rows, n_guesses):
    assert labels(template, *paths) == (rows, n_guesses)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("genre/title", "names in braces"),
        ("{title}/{title}", "different names"),
        ("{genre/{title}", "names in braces"),
        ("{a}/{b}/{c}/{d}/{e}", "fits no score, such as a/pop/Queen"),
        ("{split}/*/*", "at pop/Queen/Op.2.mid: 'pop' is unclear as split"),
    ],
)
def test_a_template_that_cannot_be_meant_is_refused(out, template, message):
    with pytest.raises(StavemillError, match=message):
        quick_build("a", out, labels_from=template)


def test_each_score_takes_the_first_template_that_fits(out):
    summary = quick_build("a", out, labels_from=["rock/{album}/*", "*/*/Op.{album}"])
    assert column(out, "album") == ["Abba", "Abba", "2"] and "does not fit" not in str(summary)
    assert "does not fit: 1" in str(quick_build("a", out, labels_from="rock/{album}/*"))


def test_a_template_can_be_tied_to_one_source(out):
    with pytest.raises(StavemillError, match="no score left"):
        quick_build(["a", "b"], out, labels_from=["{genre}/*/*", "{mood}/*/*"])
    quick_build(["a", "b"], out, labels_from=["a/{genre}/*/*", "b/{mood}/*/*"])
    assert column(out, "mood") == [None, None, None, "jazz"] and column(out, "genres")[2:] == [["pop"], []]


def test_a_named_sheet_that_describes_nothing_is_refused(home, out):
    (home / "other.csv").write_text("path,split\nelse.mid,test\n")
    with pytest.raises(StavemillError, match=r"none of the scores \(other.csv line 2: else.mid"):
        quick_build("a", out, metadata="other.csv")


def test_a_column_goes_by_the_header_that_the_user_gave_it():
    names = ["Artist", "Beat Type", "key", "genre", "nothing"]
    assert [column_meant(name, ["own:beat_type"]) for name in names] == [
        "composer",
        "beat_type",
        "key",
        "genres",
        "nothing",
    ]
    assert column_meant("artist", ["own:artist"]) == "artist"
