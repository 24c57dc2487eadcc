import csv
import io
import unicodedata
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stavemill.common import StavemillError
from stavemill.scraper.collection.cells import best_typed, split_genres
from stavemill.scraper.collection.delimited import read_table
from tests.scraper.musescore import metadata_of, records_of, write_files

CLEAN = (
    "path,title,composer,genres,rating,n_views\n"
    'songs/Après.mxl,"Après un rêve, Op. 7",Fauré,classical,4.5,1200\n'
    'b.mid,Groove,,"r&b, funk & soul, sea shanty",,3\n'
)
SEMICOLONS = (
    "Path;TITLE; Composer ;Genre;Rating;Views\r\n"
    "songs\\Après.mxl;Après un rêve, Op. 7;Fauré;Classical;4,5;1.200\r\n"
    ";;;;;\r\n\r\n"
    '.\\B.MID;Groove;NA;"R&B, Funk & Soul; Sea  Shanty";0;3,0\r\n'
)


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path, {"songs/Après.mxl": "", "b.mid": ""})
    return tmp_path


def read(folder, content):
    write_files(folder, {"metadata.csv": content})
    return records_of(folder)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN + CLEAN,
        "My scores\n\nfile\n" + CLEAN,
        CLEAN.replace("songs/", "C:\\Users\\me\\Music\\songs\\").replace("b.mid", "/home/me/b.mid"),
        CLEAN.replace("songs/Après.mxl", "Après.mxl").replace("b.mid", "b"),
        unicodedata.normalize("NFD", CLEAN).replace("un r", "un\xa0r").replace("4.5", "４．５"),
        SEMICOLONS.encode("utf-8-sig"),
        SEMICOLONS.encode("cp1252"),
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace("Soul;", "Soul|").replace(";", "\t").encode("utf-16"),
    ],
    ids=range(12),
)
def test_every_way_of_saving_gives_the_same_records(folder, content):
    fields = ("title", "composer", "genres", "rating", "n_views", "tags")
    found = {path: [record[field] for field in fields] for path, record in read(folder, content).items()}
    assert found == {
        "songs/Après.mxl": ["Après un rêve, Op. 7", "Fauré", ["classical"], 4.5, 1200, []],
        "b.mid": ["Groove", None, ["r&b, funk & soul", "sea shanty"], None, 3, []],
    }
    assert metadata_of(folder).unmatched == []


@pytest.mark.parametrize(
    ("cell", "genres"),
    [
        ("pop-rbfunksoul", ["pop", "r&b, funk & soul"]),
        ("rb-funk-soul", ["r&b, funk & soul"]),
        ("Jazz, R&B, Funk and Soul", ["jazz", "r&b, funk & soul"]),
        ("['Hip-Hop', 'r&b, funk & soul']", ["hip hop", "r&b, funk & soul"]),
        ("Pop/Rock|pop", ["pop", "rock"]),
        ("post-rock; 演歌", ["post-rock", "演歌"]),
        ("[]", []),
    ],
)
def test_genres(cell, genres):
    assert split_genres(cell) == genres


def test_rows_that_match_no_file_or_several_are_reported(folder):
    write_files(folder, {"x/twin.mid": "", "y/twin.mid": ""})
    rows = "gone.mid,A\nb.mid,B\ntwin.mid,C\n,D\nother/Après.mxl,E\nC:\\old\\b.mid,F\n"
    assert {path: r["title"] for path, r in read(folder, "path,title\n" + rows).items()} == {"b.mid": "B"}
    assert metadata_of(folder).unmatched == [
        "metadata.csv line 2: gone.mid",
        "metadata.csv line 4: twin.mid",
        "metadata.csv line 5: no path",
        "metadata.csv line 6: other/Après.mxl",
        "metadata.csv line 7: C:\\old\\b.mid",
    ]


@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        ("ARERÊ_Ê_Ê", "utf-8"),
        ("Dvořák", "cp1250"),
        ("Für Elise Schön", "cp437"),
        ("Щелкунчик, вальс цветов", "cp1251"),
    ],
)
def test_text_is_not_garbled(folder, title, encoding):
    assert read(folder, f'path,title\nb.mid,"{title}"\n'.encode(encoding))["b.mid"]["title"] == title


@pytest.mark.parametrize("n_plain_rows", [0, 50])
@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        ("Så lunka vi", "cp1252"),
        ("L’été", "cp1252"),
        ("Święta", "cp1250"),
        ("Для Элизы", "cp1251"),
        ("さくら", "cp932"),
    ],
)
def test_an_old_encoding_is_read_right_or_refused(folder, title, encoding, n_plain_rows):
    sheet = f"path,title\nb.mid,{title}\n" + "".join(f"{n}.mid,Plain song\n" for n in range(n_plain_rows))
    try:
        assert read(folder, sheet.encode(encoding))["b.mid"]["title"] == title
    except StavemillError as error:
        assert str(error).startswith("metadata.csv is not UTF-8") and "CSV UTF-8" in str(error)


@pytest.mark.parametrize("written", ["01.mid", "01", "PURCHASED/01.mid", "/elsewhere/purchased/01.mid"])
def test_a_guessed_file_takes_no_licence_and_is_reported(tmp_path, written):
    write_files(tmp_path, {"purchased/01.mid": ""})
    record = read(tmp_path, f"path,title,license\n{written},One,CC0\n")["purchased/01.mid"]
    assert (record["title"], record["license"]) == ("One", None)
    assert metadata_of(tmp_path).guesses == [
        f"metadata.csv line 2: {written} taken for purchased/01.mid, without its licence"
    ]


@pytest.mark.parametrize(
    "written",
    [
        ".\\songs\\Après.mxl",
        "songs/Apre\u0300s.mxl",
        "{}/songs/Après.mxl",
        "x/../songs/Après.mxl",
    ],
)
def test_another_spelling_of_the_same_path_is_no_guess(folder, written):
    assert (
        read(folder, f"path,license\n{written.format(folder)},CC0\n")["songs/Après.mxl"]["license"] == "CC0"
    )
    assert metadata_of(folder).guesses == []


def test_a_sheet_in_another_layout_is_read_by_the_columns_that_name_files(tmp_path):
    write_files(tmp_path, dict.fromkeys(["f/score.mid", "f/one.mid", "f/two.mid"], ""))
    records = read(
        tmp_path,
        "Performances;;;;;\ncomposer;midi_score;midi_performance;start;licence;rating\n"
        "Bach;f/score.mid;f/one.mid;1,5;CC0;fine\nBach;f/score.mid;f/two.mid;2;CC0;poor\n",
    )
    assert {path: (record["composer"], record["license"]) for path, record in records.items()} == {
        "f/one.mid": ("Bach", "CC0"),
        "f/score.mid": ("Bach", None),
        "f/two.mid": ("Bach", "CC0"),
    }
    metadata = metadata_of(tmp_path)
    assert metadata.labels.select("extra:start", "extra:rating").rows() == [
        ("1,5", "fine"),
        (None, None),
        ("2", "poor"),
    ]
    assert len(metadata.guesses) == 3 and "midi_performance taken for the paths" in metadata.guesses[0]


@pytest.mark.parametrize(
    "content", ["x" * 2000, "title,genres\nA,jazz\n", "a note\nto self", b"PK\3\4\x14\0\0\0"]
)
def test_a_sheet_about_something_else_is_left_and_said_so(folder, content):
    assert read(folder, content) == {}
    (why,) = metadata_of(folder).unread
    assert why.startswith("metadata.csv") and "Save it as CSV" in why


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1999", None, "-3"], [1999, None, -3]),
        (["1,200", "15"], [1200, 15]),
        (["4,5", "3"], [4.5, 3.0]),
        (["1.300,25", "2 000", "２７,５"], [1300.25, 2000.0, 27.5]),
        (["0.25", "1e-3"], [0.25, 0.001]),
        (["007", "12"], ["007", "12"]),
        (["123456789012345678901234"], ["123456789012345678901234"]),
        (["4-4", "3-4"], ["4-4", "3-4"]),
        (["calm", "Calm", "calm"], ["calm"] * 3),
        (["calm; Sad", "sad", "sad", None], [["calm", "sad"], ["sad"], ["sad"], []]),
        (["calm, sad", "sad"], [["calm", "sad"], ["sad"]]),
        (["['a', 'b']"], [["a", "b"]]),
        (["1.1", "1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        (["12e3", "12000"], ["12e3", "12000"]),
        (["3", "3.0", "4.50"], [3.0, 3.0, 4.5]),
        (["Study, Op. 1", "Etude; Nocturne"], ["Study, Op. 1", "Etude; Nocturne"]),
        (["Bach, J.; Lully", "Lully"], [["Bach, J.", "Lully"], ["Lully"]]),
        (["[untitled]", "Air", "Waltz"], ["[untitled]", "Air", "Waltz"]),
        (["Hello, Dolly", "Help"], ["Hello, Dolly", "Help"]),
        (["Bach, Johann", "Bach, Carl"], ["Bach, Johann", "Bach, Carl"]),
    ],
)
def test_an_own_column_takes_the_type_that_fits(cells, values):
    assert repr(best_typed(pl.Series("own", cells)).to_list()) == repr(values)


def test_a_row_for_each_genre_is_pooled(folder):
    record = read(folder, "path,genre,title\nb.mid,jazz,\nb.mid,blues,Groove\nb.mid\n")["b.mid"]
    assert (record["genres"], record["title"]) == (["jazz", "blues"], "Groove")


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-02-01", "2024-02-13T00:00:00Z"),
        ("2024-02-01 01:00:00+01:00", "1707782400"),
        ("45323", '"45335,0"'),
        ("1706745600000", "1707782400000"),
        ("01.02.2024", "13.02.2024"),
        ("2/1/2024 12:00 AM", "2/13/2024"),
        ("1 Feb 2024", '"February 13, 2024"'),
    ],
)
def test_dates(folder, dates):
    records = read(folder, "path,created\nb.mid,{}\nsongs/Après.mxl,{}\n".format(*dates))
    assert [r["created"] for r in records.values()] == [datetime(2024, 2, day, tzinfo=UTC) for day in (1, 13)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,split\nb.mid,fold1\n", "'fold1' is unclear as split"),
        ("path,genres\nb.mid,r&b, funk & soul\n", "line 2 has 3 cells"),
        ('path,title\nb.mid,"Open\nc.mid,Shut\n', "line 2 is not valid CSV"),
        ("path,rating\n\nb.mid,great\n", "line 3: 'great' is unclear as rating"),
        ("path,views\nb.mid,1.5\n", "'1.5' is unclear"),
        ("path,created\nb.mid,01/02/2024\n", "'01/02/2024' is unclear"),
        ("path,created\nb.mid,13/02/24\n", "'13/02/24' is unclear"),
        ("path,license\nb.mid,CC0\nb.mid,all-rights-reserved\n", "lines 2, 3 .* differ in license"),
    ],
)
def test_an_ambiguous_file_names_the_cause(folder, content, message):
    with pytest.raises(StavemillError, match=f"metadata.csv .*{message}"):
        read(folder, content)


@pytest.mark.parametrize("content", ["", "\n", "path,title,genres,rating,created\n"])
def test_a_spreadsheet_with_no_rows(folder, content):
    assert read(folder, content) == {}


CELL = st.text(st.characters(exclude_categories=["C", "Z"]) | st.sampled_from(' ,;"\n'), min_size=1)


@given(st.lists(st.tuples(CELL, CELL), max_size=5), st.sampled_from(",;\t"))
def test_any_text_survives(rows, delimiter):
    rows = [(f"a{path}z", f"a{title}z") for path, title in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("path", "title"), *rows])
    table = read_table(text.getvalue().encode(), "t.csv", {"path": ("path",), "title": ("title",)})
    assert table.drop("line").rows() == rows
