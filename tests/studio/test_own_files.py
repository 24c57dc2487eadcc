import re
from xml.etree import ElementTree

import pytest

from benchmarks.edits import events
from stavemill.formats import read_bytes, to_midi, to_muspy_json
from tests.formats.midi.files import NOTE, midi_file
from tests.formats.own_files import abc_tune, band, song
from tests.studio.test_server import client, make  # noqa: F401

pytest.importorskip("flask")

EDITS = [
    {"task": "accompany", "controls": {"instrument": ["piano"]}},
    {"task": "rewrite", "bars": (5, 5), "parts": [0]},
    {"task": "continue", "beats": 4},
]


@pytest.fixture
def studio(client):  # noqa: F811
    class Studio:
        def open(self, name, data):
            return client.post(f"/api/uploads?name={name}", data=data).json["piece"]

        def edit(self, piece, *orders):
            for order in orders:
                job = make(client, piece=piece, seed=1, **order)
                assert not job["error"]
                piece = job["piece"]
            return piece

        def get(self, piece, path=""):
            return client.get(f"/api/pieces/{piece}{path}")

    return Studio()


def lyric_ticks(data):
    return [tick for tick, message in events(data)[1][0] if message.startswith(b"\xff\x05")]


def test_a_midi_file_is_itself_through_every_version(studio):
    first = studio.open("band.mid", band())
    last = studio.edit(first, *EDITS)
    assert studio.get(first, "/files/midi").data == band()
    result = studio.get(last, "/files/midi").data
    assert lyric_ticks(result) == lyric_ticks(band()) and (0, b"\xb4\x07\x28") in events(result)[1][1]
    assert len(read_bytes(result, "").tracks) == 3 and len(studio.get(last).json["bar_edges"]) == 10
    assert "lyrics, mix and pitch bends, which the .mid keeps" in studio.get(last).json["facts"]["Your file"]
    assert studio.get(last).json["title"] == "band (continued)"


def test_sheet_music_is_itself_through_every_version_and_is_engraved_as_written(studio):
    first = studio.open("song.musicxml", song())
    last = studio.edit(first, *EDITS)
    assert studio.get(first, "/files/musicxml").data == song()
    result = ElementTree.fromstring(studio.get(last, "/files/musicxml").data)
    assert [len(part) for part in result.iter("part")] == [7, 7] and result.find(".//repeat") is not None
    assert studio.get(last).json["written_bars"] == list("121234567")
    pytest.importorskip("verovio")
    (page,) = studio.get(last, "/sheet?first=6&last=7&width=900").json["pages"]
    assert [f"word{number}" in page for number in (2, 4, 5, 6)] == [False, True, True, False]


def test_continuing_after_a_bar_keeps_the_file_up_to_there(studio):
    order = {"task": "continue", "beats": 4, "bars": (1, 5)}
    midi = studio.get(studio.edit(studio.open("band.mid", band()), order), "/files/midi").data
    assert lyric_ticks(midi) == lyric_ticks(band())[:20] and len(read_bytes(midi, "").barlines) == 6
    sheet = studio.get(studio.edit(studio.open("song.xml", song()), order), "/files/musicxml").data
    assert b"word3" in sheet and b"word4" not in sheet and len(read_bytes(sheet, "").barlines) == 6


def test_every_version_of_a_file_that_cannot_be_spliced_says_what_it_lacks(studio):
    first = studio.open("reel.abc", abc_tune())
    for piece in (first, studio.edit(first, EDITS[0], EDITS[2])):
        assert (
            "lyrics, slurs and grace notes. To keep them, save"
            in studio.get(piece).json["facts"]["Your file"]
        )


def test_marks_that_an_edit_wrote_are_not_called_the_users(studio, tmp_path):
    second = studio.edit(studio.open("song.musicxml", song()), EDITS[0])
    path = tmp_path / "pieces/sample-0002.musicxml"
    head, _, tail = path.read_text().rpartition("</note>")
    path.write_text(f"{head}<notations><articulations><staccato/></articulations></notations></note>{tail}")
    said = studio.get(studio.edit(second, EDITS[2])).json["facts"]["Your file"]
    assert "lyrics" in said and "articulations" not in said


def test_a_piece_that_was_stored_without_the_users_file_opens_and_can_be_edited(studio, tmp_path):
    score, folder = read_bytes(band(), "band.mid"), tmp_path / "pieces"
    folder.mkdir()
    (folder / "sample-0001.json").write_bytes(to_muspy_json(score))
    (folder / "sample-0001.mid").write_bytes(to_midi(score))
    (folder / "sample-0001.record.json").write_text(
        '{"format_version": 1, "opened_file": "band.mid", "warnings": []}'
    )
    assert studio.get(1, "/files/muspy").data == to_muspy_json(score)
    assert len(studio.get(studio.edit(1, EDITS[0])).json["parts"]) == 3


def test_chords_typed_over_a_lead_sheet_are_written_into_it(studio):
    order = EDITS[0] | {"typed_chords": {5: "F G7"}}
    last = studio.edit(studio.open("song.musicxml", song()), order)
    measures = ElementTree.fromstring(studio.get(last, "/files/musicxml").data).iterfind("part[1]/measure")
    roots = ["".join(root.text for root in measure.iter("root-step")) for measure in measures]
    assert roots == ["A", "", "FG", "A", "", ""]
    row = studio.get(last, "/notes?first=4&last=6").json["chords"]
    assert row == [{"text": text, "is_guess": False} for text in ("Am", "F G7", "Am")]


def test_guessed_chords_stay_out_of_the_users_file_and_typed_ones_last(studio):
    bare = re.sub(b"<harmony>.*</harmony>", b"", song())
    last = studio.edit(studio.open("song.musicxml", bare), EDITS[0] | {"typed_chords": {5: "Bb"}}, EDITS[2])
    assert b"<harmony" not in studio.get(last, "/files/musicxml").data
    row = studio.get(last, "/notes?first=4&last=6").json["chords"]
    assert [bar["is_guess"] for bar in row] == [True, False, True] and row[1]["text"] == "Bb"


def test_a_file_that_cannot_be_spliced_is_refused_without_a_word_of_the_command_line(studio, client):  # noqa: F811
    piece = studio.open("damaged.mid", midi_file(f"{NOTE} " * 16 + "00 ff057f"))
    assert make(client, piece=piece, **EDITS[2])["error"].endswith("in a sequencer and save it again.")
