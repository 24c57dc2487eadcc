import json
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.edits import events
from stavemill.commands.main import app
from stavemill.formats import ScoreError, read, write
from stavemill.generate import Request, Sample, save_samples
from tests.formats.midi.files import NOTE, midi_file, note_on
from tests.formats.own_files import abc_tune, band, song
from tests.generate.bands import exact_notes


@pytest.fixture
def generate(ensemble, tmp_path, monkeypatch):
    """Runs `train generate` on a file, and checks that the file is left as it was."""
    monkeypatch.chdir(tmp_path)

    def run(task, name, data, *options):
        (tmp_path / name).write_bytes(data)
        command = ["generate", str(ensemble.run.path), task, name, "--seed", "1", "--out", ".", *options]
        try:
            return CliRunner().invoke(app, command, catch_exceptions=False).stdout
        finally:
            assert (tmp_path / name).read_bytes() == data

    return run


def other_events(data):
    return [[row for row in track if row[1][0] >= 0xA0] for track in events(data)[1][:2]]


def lyrics(path):
    return [each.text for each in ElementTree.parse(path).iterfind("part[1]/measure/note/lyric/text")]


@pytest.mark.parametrize(
    "options",
    [
        ("--rewrite", "--bars", "3-4"),
        ("--accompany", "--instrument", "cello"),
        ("--continue", "--beats", "8"),
    ],
)
def test_a_midi_file_keeps_its_other_events_and_the_rest_say_what_they_lack(generate, tmp_path, options):
    printed = generate(options[0], "band.mid", band(), *options[1:], "--format", "midi,musicxml,png")
    own, made = other_events(band()), other_events((tmp_path / "sample-0001.mid").read_bytes())
    assert all(set(mine) <= set(theirs) for mine, theirs in zip(own, made, strict=True))
    assert exact_notes(read("sample-0001.mid")) != exact_notes(read("band.mid"))
    assert "The .musicxml lacks your file's lyrics, mix and pitch bends, which the .mid keeps." in printed
    assert read("sample-0001.mid").title is read("sample-0001.musicxml").title is None


def test_sheet_music_keeps_its_lyrics_and_every_format_follows_its_repeat(generate):
    printed = generate("--rewrite", "song.xml", song(), "--bars", "3", "--format", "musicxml,midi")
    assert lyrics("sample-0001.musicxml")[-10:] == lyrics("song.xml")[2:]
    sheet, midi = read("sample-0001.musicxml"), read("sample-0001.mid")
    assert exact_notes(midi) == exact_notes(sheet) != exact_notes(read("song.xml"))
    first, third = (sheet.pitch[sheet.onset // (4 * sheet.resolution) == bar].tolist() for bar in (0, 2))
    assert first == third
    assert "3 here is 1 in your score" in printed and "one new passage serves every pass" in printed


def test_a_zipped_score_comes_back_with_its_pictures(generate, tmp_path):
    with zipfile.ZipFile(tmp_path / "zipped", "w") as archive:
        archive.writestr("song.xml", song())
        archive.writestr("cover.png", b"picture")
    generate("--accompany", "song.mxl", (tmp_path / "zipped").read_bytes(), "--format", "musicxml")
    with zipfile.ZipFile("sample-0001.mxl") as archive:
        assert archive.read("cover.png") == b"picture"
        assert archive.read("song.xml") == (tmp_path / "sample-0001.musicxml").read_bytes() != song()


def test_another_format_carries_chords_title_and_names_and_says_how_to_keep_the_rest(generate, tmp_path):
    printed = generate(
        "--accompany", "reel.abc", abc_tune(), "--instrument", "cello", "--format", "musicxml,midi"
    )
    sheet = read("sample-0001.musicxml")
    assert (sheet.title, sheet.tracks[0].name) == ("Reel", "Fiddle")
    markers = [
        row[3:].decode()
        for _, row in events((tmp_path / "sample-0001.mid").read_bytes())[1][0]
        if row[1] == 6
    ]
    assert [chord.name for _, chord in sheet.chords] == markers == ["Am", "G", "C", "Am"]
    assert (
        "lack your file's lyrics, slurs and grace notes. To keep them, save your file as MusicXML first"
        in printed
    )


def test_leaving_out_the_files_own_format_says_how_to_keep_it(generate):
    assert "To keep them, ask for --format midi." in generate(
        "--accompany", "band.mid", band(), "--format", "musicxml"
    )


def test_a_further_port_is_announced(generate):
    full = midi_file(*(f"00 c{n:x}{n:02x} {note_on(n)}" for n in range(16)))
    assert "further port" in generate(
        "--accompany", "full.mid", full, "--instrument", "cello", "--format", "midi"
    )


@pytest.mark.parametrize(
    "options", [("--accompany", "--instrument", "cello"), ("--continue", "--beats", "8")]
)
def test_only_new_gives_the_new_notes_where_they_are_in_the_whole(generate, tmp_path, options):
    for more in ((), ("--only-new",)):
        generate(options[0], "band.mid", band(), *options[1:], "--format", "midi", *more)
    own, whole, new = (
        {note[:4] for note in exact_notes(read(name))}
        for name in ("band.mid", "sample-0001.mid", "sample-0002.mid")
    )
    assert new and new == whole - own
    assert json.loads((tmp_path / "sample-0002.record.json").read_text())["only_new"]


def test_only_new_includes_a_note_that_was_rewritten_as_it_had_been(tmp_path):
    (tmp_path / "band.mid").write_bytes(band())
    own = read(tmp_path / "band.mid")
    sample = Sample(own, None, {"task": "rewrite", "bars": [2, 2], "parts": [1]}, own)
    (saved,) = save_samples([sample], tmp_path, ["midi"], only_new=True)
    assert [note[:3] for note in exact_notes(read(saved.files["midi"]))] == [(4, 4, 48)]


def test_python_gives_the_commands_file_through_any_number_of_edits(generate, ensemble, tmp_path):
    generate("--accompany", "band.mid", band(), "--instrument", "cello", "--format", "midi")
    (first,) = ensemble.generate(Request({"instrument": ["cello"]}, seed=1, accompany=read("band.mid")))
    (saved,) = save_samples([first], tmp_path, ["midi"])
    write(first.score, "written.mid")
    assert (
        len(
            {
                (tmp_path / name).read_bytes()
                for name in ("sample-0001.mid", saved.files["midi"], "written.mid")
            }
        )
        == 1
    )
    (second,) = ensemble.generate(Request(seed=1, rewrite=first.score, bars=(2, 3), parts=[1, 2]))
    write(second.score, "twice.mid")
    assert other_events((tmp_path / "twice.mid").read_bytes()) == other_events(band())
    assert exact_notes(read("twice.mid")) == exact_notes(second.score)


def test_a_score_that_was_changed_by_hand_is_no_longer_its_file(tmp_path):
    (tmp_path / "band.mid").write_bytes(band())
    own = read(tmp_path / "band.mid")
    assert own.source.data == band() and own.select(np.arange(len(own)) > 0).source is None


def test_a_file_that_cannot_be_spliced_is_refused_and_nothing_is_written(generate, tmp_path):
    damaged = midi_file(f"{NOTE} " * 16 + "00 ff057f")
    with pytest.raises(ScoreError, match=r"damaged\.mid: its track 1 is damaged.*--only-new"):
        generate("--continue", "damaged.mid", damaged, "--beats", "8", "--format", "midi")
    assert not list(tmp_path.glob("sample*"))
    generate("--continue", "damaged.mid", damaged, "--beats", "8", "--format", "midi", "--only-new")
    assert len(read("sample-0001.mid"))
