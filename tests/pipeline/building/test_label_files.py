"""Label files in the layouts of public datasets, and as people's own programs write them."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.formats import to_midi
from stavemill.pipeline import BuildSettings
from stavemill.pipeline.building.inputs.contents import Contents
from stavemill.pipeline.building.inputs.describing import describe_scores
from stavemill.pipeline.building.inputs.sources import list_sources
from tests import shell
from tests.pipeline.building.corpora import by_path, tune
from tests.scraper.musescore import write_files


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labels(paths, sheet, *columns, name="labels.json", **settings):
    """The values that a build takes from the sheet for each of `paths`, which lie in scores/."""
    write_files(Path(), {name: sheet, **{f"scores/{path}": "" for path in paths}})
    out = Folder("dataset")
    contents = [Contents.of(source, out) for source in list_sources(["scores"], out)]
    found = describe_scores(contents, BuildSettings(**{"metadata": name} | settings))
    rows = {key: values for key, *values in found.records.select("record_key", *columns).rows()}
    return [rows.get(f"scores/{path}") for path in paths]


MAESTRO = pd.DataFrame(
    {
        "canonical_composer": ["Ann Able", "Bo Baker", "Ann Able"],
        "canonical_title": ["Study, Op. 1", "Waltz", "Étude; Nocturne"],
        "split": ["train", "validation", "test"],
        "year": [2004, 2006, 2006],
        "midi_filename": ["2004/a.midi", "2006/b.midi", "2006/c.midi"],
        "audio_filename": ["2004/a.wav", "2006/b.wav", "2006/c.wav"],
        "duration": [14.4, float("nan"), 9.0],
    }
)
BY_FILE = MAESTRO.set_index("midi_filename")
SAVED_AS = {
    "csv": MAESTRO.to_csv(index=False),
    **{
        orient: MAESTRO.to_json(orient=orient) for orient in ("columns", "records", "index", "split", "table")
    },
    "columns by file": BY_FILE.to_json(),
    "records by file": BY_FILE.to_json(orient="index", indent=2),
    "lines": MAESTRO.to_json(orient="records", lines=True),
    "lines from Windows": MAESTRO.to_json(orient="records", lines=True)
    .replace("\n", "\r\n\r\n")
    .encode("utf-16"),
    "indented objects": "\n".join(json.dumps(row, indent=1) for row in MAESTRO.to_dict("records")),
    "lists with NaN": json.dumps(MAESTRO.to_dict("list")),
    "wrapped": json.dumps({"version": 1, "songs": MAESTRO.to_dict("records")}).encode("utf-8-sig"),
    "rows": json.dumps([list(MAESTRO), *MAESTRO.values.tolist()]),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_maestro_in_every_form(form):
    columns = "composer", "title", "given_split", "own:year", "own:duration"
    assert labels(list(MAESTRO.midi_filename), SAVED_AS[form], *columns) == [
        ["Ann Able", "Study, Op. 1", "train", 2004, 14.4],
        ["Bo Baker", "Waltz", "valid", 2006, None],
        ["Ann Able", "Étude; Nocturne", "test", 2006, 9.0],
    ]


def test_midicaps():
    rows = [
        {"location": "scores/1/1f.mid", "caption": "Slow, in C; a piano leads.", "genre": ["pop", "rock"]},
        {"location": "scores/2/2e.mid", "caption": "Short, and bright.", "genre": ["jazz"]},
    ]
    rows[0] |= {"mood": ["dark"], "key": "C major", "test_set": True}
    rows[1] |= {"mood": ["happy"], "key": "A minor", "test_set": False}
    paths, columns = (
        ["1/1f.mid", "2/2e.mid"],
        ("genres", "own:caption", "own:mood", "listed_key", "given_split"),
    )
    expected = [
        [["pop", "rock"], "Slow, in C; a piano leads.", ["dark"], "C major", "test"],
        [["jazz"], "Short, and bright.", ["happy"], "A minor", None],
    ]
    assert labels(paths, "\n".join(map(json.dumps, rows)), *columns) == expected
    assert labels(paths, json.dumps(rows[0]), *columns) == [expected[0], None]


def test_arias_metadata_json_is_found_and_describes_each_segment():
    sheet = {
        "2": {
            "metadata": {"composer": "strauss", "genre": "classical"},
            "audio_scores": {"0": 0.99, "1": 0.9},
        },
        "20": {"metadata": {"genre": "pop", "form": "song"}, "audio_scores": {"0": 0.97}},
    }
    paths = ["data/aa/000002_0.mid", "data/aa/000002_1.mid", "data/ab/000020_0.mid", "data/ab/000200_0.mid"]
    found = labels(paths, json.dumps(sheet), "composer", "genres", name="scores/metadata.json", metadata=None)
    assert found == [["strauss", ["classical"]]] * 2 + [[None, ["pop"]], None]


LAKH = [
    "A/A/A/TRAAAXX128F0000001/07ab.mid",
    "A/A/A/TRAAAXX128F0000001/9c1d.mid",
    "A/A/B/TRAABXX128F0000002/55ee.mid",
]


@pytest.mark.parametrize("top", ["track_id\tgenre\n", "# A genre list\n#\n# Format, with tabs\n", ""])
def test_lakhs_folders_take_their_genres_with_or_without_a_header(top):
    absent = "".join(f"TRZZZXX128F000000{number}\tPop\n" for number in range(9))
    sheet = f"{top}TRAAAXX128F0000001\tRock\nTRAABXX128F0000002\tJazz\n{absent}"
    assert labels(LAKH, sheet, "genres", name="genres.cls") == [[["rock"]], [["rock"]], [["jazz"]]]


def test_lakhs_original_names_by_checksum():
    sheet = json.dumps({"07ab": ["Abba/SOS.mid", "x/sos.mid"], "55ee": ["Help, live.mid"]})
    found = labels(LAKH, sheet, "own:names", columns={"value": "names"})
    assert found == [[["Abba/SOS.mid", "x/sos.mid"]], None, [["Help, live.mid"]]]


def test_lakhs_match_scores_with_a_file_that_matches_two_tracks():
    one, two = "07ab" * 8, "9c1d" * 8
    sheet = {"TRAAAXX128F0000001": {one: 0.7, two: 0.6}, "TRAABXX128F0000002": {one: 0.5}}
    paths = [f"A/A/{track[4]}/{track}/{md5}.mid" for track, scores in sheet.items() for md5 in scores]
    assert labels(paths, json.dumps(sheet), "own:match_score") == [[0.7], [0.6], [0.5]]


EMOPIA = ["midis/Q1_a_bc_0.mid", "midis/Q3_a_bc_1.mid", "midis/Q2__x-y_0.mid"]


def test_emopia_by_clip_by_song_and_by_name():
    by_clip = "ID,4Q,annotator\nQ1_a_bc_0,1,D\nQ3_a_bc_1,3,D\nQ2__x-y_0,2,A\n"
    assert labels(EMOPIA, by_clip, "own:emotion", columns={"4q": "emotion"}) == [[1], [3], [2]]
    assert labels(EMOPIA, "songID,DominantQ\na_bc,1\n_x-y,2\n", "own:dominantq") == [[1], [1], [2]]
    found = labels(EMOPIA, "", "own:mood", "given_work", metadata=None, labels_from="{mood}_{work+}_*")
    assert found == [["Q1", "a_bc"], ["Q3", "a_bc"], ["Q2", "_x-y"]]


@pytest.mark.parametrize(
    ("sheet", "columns", "field", "values"),
    [
        ('{"train": ["a.mid"], "test": ["b.mid"]}', {}, "given_split", ["train", "test"]),
        ('{"a.mid": "Pop", "b.mid": "Jazz"}', {"value": "genre"}, "genres", [["pop"], ["jazz"]]),
        (
            '{"a.mid": ["pop", "folk"], "b.mid": ["jazz"]}',
            {"value": "genre"},
            "genres",
            [["pop", "folk"], ["jazz"]],
        ),
        ('{"pop": ["a.mid"], "jazz": ["b.mid"]}', {"name": "genre"}, "genres", [["pop"], ["jazz"]]),
        ('[["a.mid", "pop"], ["b.mid", "jazz"]]', {"column 2": "genre"}, "genres", [["pop"], ["jazz"]]),
        ("a.mid,pop\nb.mid,jazz\n", {"column 2": "genre"}, "genres", [["pop"], ["jazz"]]),
        ("path,composer,Player\na.mid,A,P\nb.mid,B,Q\n", {"player": "artist"}, "composer", ["P", "Q"]),
        (
            "path,composer,Player\na.mid,A,P\nb.mid,B,Q\n",
            {"player": "artist"},
            "own:listed_composer",
            ["A", "B"],
        ),
    ],
)
def test_short_forms(sheet, columns, field, values):
    assert labels(["a.mid", "b.mid"], sheet, field, columns=columns) == [[value] for value in values]


def test_the_narrowest_row_counts_and_only_a_folders_whole_path_gives_a_licence():
    paths = ["a/live/1.mid", "a/live/2.mid", "a/3.mid", "b/solo/4.mid", "b/twin/5.mid", "c/twin/6.mid"]
    sheet = "path,composer,license\na,A,CC0\na\\live\\,Live,\na/live/1.mid,One,\nSolo,S,CC0\ntwin,T,CC0\n"
    assert labels(paths, sheet, "composer", "license", name="scores/sheet.csv") == [
        ["One", "CC0"], ["Live", "CC0"], ["A", "CC0"], ["S", None], None, None,
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("sheet", "settings", "message"),
    [
        ('{"path": "2004/a.mid"}\n{"path": ', {}, "labels.json is not valid JSON.*line 2"),
        ("[" * 100_000, {}, "not valid JSON"),
        ("path,genre\n2004/a.mid,pop\n", {"columns": {"style": "genre"}}, "no spreadsheet has that header"),
        ("audio,year\nx.wav,2004\ny.wav,2004\n", {}, "no other that names these scores"),
        (gzip.compress(b'{"path": "2004/a.mid"}'), {}, "is compressed. Unpack it"),
        ('// Mine\n{"path": "2004/a.mid", "by": "Bo"}', {}, "not valid JSON.*line 1"),
    ],
    ids=range(6),
)
def test_a_sheet_that_cannot_be_used_names_the_cause(sheet, settings, message):
    with pytest.raises(StavemillError, match=message):
        labels(["2004/a.mid"], sheet, **settings)


def test_the_command_maps_a_column_and_sees_a_change_of_it():
    write_files(
        Path(), {"scores/a.mid": to_midi(tune(0)), "scores/metadata.jsonl": '{"file": "a.mid", "by": "Bo"}'}
    )
    for field in ("composer", "title"):
        assert "1 scores in" in shell.output(
            "pipeline", "build", "scores", "--workers", 0, "--column", f"by={field}"
        )
        assert by_path("dataset", field) == {"a.mid": "Bo"}
    assert "needs a new name" in shell.run("pipeline", "build", "scores", "--column", "by").stderr
