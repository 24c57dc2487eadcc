from pathlib import Path

import pytest

from stavemill.common import StavemillError
from stavemill.formats import FORMAT_SUFFIX, read, write
from stavemill.formats.audio import can_render_audio
from stavemill.pipeline.convert import convert
from tests import shell
from tests.formats.made_scores import full_score, melody, notes_of


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_tunes(*paths):
    """A different one-note score at each path: the first has pitch 60, the next 61."""
    for index, path in enumerate(paths):
        write(melody(1, [1], [60 + index]), path)


def pitches_in(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): read(file).pitch[0] for file in files}


@pytest.mark.parametrize("to", ["muspy", "midi", "musicxml"])
def test_each_format_keeps_the_notes_and_the_folders(to):
    write(full_score(), "in/deep/No. 1.JSON")
    (done,) = convert(["in"], to, "out")
    assert done.target == Path("out/deep/No. 1" + FORMAT_SUFFIX[to])
    assert notes_of(read(done.target)) == notes_of(full_score())


def test_equal_names_do_not_clash():
    write_tunes("a/song.mid", "a/song.musicxml", "b/Song.mid", "b/other.mid")
    convert(["a", "b", "a/song.mid"], "muspy", "out")
    assert pitches_in("out") == {
        "song.mid.json": 60, "song.musicxml.json": 61, "Song.mid-2.json": 62, "other.json": 63,
    }  # fmt: skip


def test_an_input_is_never_replaced():
    write_tunes("in/song.json", "in/song.mid")
    done = convert(["in/song.json", "in/song.mid"], "midi", "in/../in", overwrite=True)
    assert [one.status for one in done] == ["converted", "failed"]
    assert pitches_in("in") == {"song.json": 60, "song.mid": 61, "song.json.mid": 60}


def test_another_file_is_replaced_only_when_asked():
    write_tunes("song.json", "out/song.mid")
    (done,) = convert(["song.json"], "midi", "out")
    assert (done.status, pitches_in("out")) == ("failed", {"song.mid": 61})
    convert(["song.json"], "midi", "out", overwrite=True)
    assert pitches_in("out") == {"song.mid": 60}


def test_an_earlier_result_is_brought_up_to_date_unless_it_was_edited():
    write_tunes("a.json", "b.json")
    convert(["a.json", "b.json"], "midi", "out")
    write_tunes("b.json", "a.json", "out/b.mid")
    assert [done.status for done in convert(["a.json", "b.json"], "midi", "out")] == ["converted", "failed"]
    assert pitches_in("out") == {"a.mid": 61, "b.mid": 62}


def test_names_without_a_suffix_and_tune_books_under_another_are_converted():
    write_tunes("song.mid")
    Path("song.mid").rename("Op. 1")
    Path("book.txt").write_text("X:1\nK:C\nD\n\nX:2\nK:C\nE\n")
    convert(["Op. 1", "book.txt"], "midi", "out")
    assert pitches_in("out") == {"Op. 1.mid": 60, "book-1.mid": 62, "book-2.mid": 64}


def test_the_guesses_of_the_reader_are_passed_on():
    write(full_score(), "song.json")
    assert convert(["song.json"], "midi", "out")[0].warnings == ("overfull_bar",)


def test_running_again_changes_nothing_even_with_the_output_inside_the_input():
    write_tunes("song.json")
    for _ in range(2):
        assert [done.status for done in convert(["."], "midi", "out")] == ["converted"]
    assert pitches_in("out") == {"song.mid": 60}


def test_each_tune_of_a_book_gets_a_file():
    Path("book.abc").write_text("X:1\nK:C\nC\n\nX:2\nK:C\nD\n")
    convert(["book.abc"], "midi", "out")
    assert pitches_in("out") == {"book-1.mid": 60, "book-2.mid": 62}


def test_metadata_in_a_folder_is_no_failure():
    write_tunes("in/song.mid")
    Path("in/record.json").write_text('{"title": "Song"}')
    Path("in/._song.mid").write_bytes(b"\0\5")
    assert [done.status for done in convert(["in"], "png", "out")] == ["skipped", "converted"]
    assert Path("out/song.png").read_bytes().startswith(b"\x89PNG")


def test_mistakes_in_the_request_are_named():
    Path("file").touch()
    for arguments, message in [
        ((["."], "pdf", "out"), "Choose from muspy, midi, musicxml"),
        ((["."], "midi", "file"), "is a file"),
        ((["."], "midi", "out"), "no scores in"),
    ]:
        with pytest.raises(StavemillError, match=message):
            convert(*arguments)
    with pytest.raises(StavemillError, match=r"\.musicxml"):
        write(full_score(), "song.pdf")


def test_the_command_goes_on_past_bad_files_and_then_fails():
    write_tunes("good.json")
    Path("bad.mid").write_bytes(b"MThd")
    command = ["pipeline", "convert", "bad.mid", "absent.abc", "good.json", "--to", "midi", "--out", "out"]
    done = shell.run(*command)
    assert (done.exit_code, done.stdout) == (1, "1 converted to out, 2 failed\n")
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == ["bad.mid", "absent.abc"]
    assert pitches_in("out") == {"good.mid": 60}


def test_names_that_a_mac_takes_for_one_do_not_clash():
    write_tunes("a/Faur\u00e9.mid", "b/Faure\u0301.mid")
    assert [done.target.suffixes for done in convert(["a", "b"], "muspy", "out")] == [
        [".mid", ".json"], [".mid-2", ".json"],
    ]  # fmt: skip


def test_the_command_counts_every_file_and_names_the_guesses():
    write(full_score(), "in/song.json")
    Path("in/notes.txt").write_text("Not a score.")
    Path("in/.git").mkdir()
    done = shell.run("pipeline", "convert", "in", "--to", "png")
    assert (done.exit_code, done.stdout) == (0, "1 converted to converted\n")
    assert "2 other files or folders" in done.stderr and "overfull_bar (1)" in done.stderr


@pytest.mark.skipif(not can_render_audio(), reason="needs FluidSynth and a SoundFont")
def test_a_piece_too_long_for_audio_fails_alone():
    write_tunes("short.mid")
    write(melody(1, [100_000]), "long.mid")
    long, short = convert(["long.mid", "short.mid"], "wav", "out")
    assert long.status == "failed" and long.message.startswith("long.mid: The piece lasts")
    assert short.target.read_bytes().startswith(b"RIFF")


def test_audio_without_fluidsynth_is_refused_before_any_work(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(StavemillError, match="needs FluidSynth"):
        convert(["absent.mid"], "wav", "out")


def test_what_the_new_file_lacks_is_passed_on():
    Path("song.abc").write_text("X:1\nK:C\n(CD)\nw:la la\n")
    assert convert(["song.abc"], "midi", "out")[0].left_out == ("lyrics", "slurs")
    assert convert(["song.abc"], "png", "out")[0].left_out == ()
