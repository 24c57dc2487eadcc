import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from PIL import Image
from typer.testing import CliRunner

from stavemill.commands.generate import parse_bars, split_names
from stavemill.commands.main import app
from stavemill.common import StavemillError
from stavemill.formats import read, write
from stavemill.formats.audio import SOUNDFONT_VARIABLE, can_render_audio
from stavemill.generate import Sample
from stavemill.generate.output import choose_formats, save_samples
from tests.generate.bands import exact_notes, marks, played_duet
from tests.train.tiny_runs import make_dataset, make_run, tune

needs_fluidsynth = pytest.mark.skipif(not can_render_audio(), reason="needs FluidSynth and a SoundFont")


def notes(score):
    return sorted(zip(score.onset / score.resolution, score.pitch, score.sound, strict=True))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("output")
    rows = [f"{n}.mid,Anonymous,{['folk,calm; warm', 'jazz,dark'][n % 2]},{1900 + n}" for n in range(40)]
    (folder / "sheet.csv").write_text("\n".join(["path,composer,genres,mood,Year made", *rows]))
    data = make_dataset(folder, "ensemble", metadata=(folder / "sheet.csv",))
    make_run(
        data, folder / "run", controls="genre,instrument,composer,key,time_signature,tempo,mood,year_made"
    )
    return folder / "run"


@pytest.fixture
def generate(run, tmp_path, monkeypatch):
    """Runs `train generate` in an empty folder, on a computer without FluidSynth."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    return lambda *options: (
        CliRunner().invoke(app, ["generate", str(run), *options], catch_exceptions=False).stdout
    )


def test_every_format_holds_the_sample(tmp_path):
    (saved,) = save_samples([Sample(tune(1), None, {"seed": 7})], tmp_path, ["MIDI, musicxml", "json", "png"])
    for name in ("midi", "musicxml", "muspy"):
        assert notes(read(saved.files[name])) == notes(tune(1))
    with Image.open(saved.files["png"]) as picture:
        assert picture.format == "PNG"
    assert json.loads(saved.record.read_text()) == {"format_version": 1, "seed": 7}


def test_a_file_that_has_lost_its_record_is_not_overwritten(tmp_path):
    (tmp_path / "sample-0001.mid").write_text("mine")
    (saved,) = save_samples([Sample(tune(0), None, {})], tmp_path, ["midi"])
    assert saved.files["midi"].name == "sample-0002.mid"
    assert (tmp_path / "sample-0001.mid").read_text() == "mine"


SAVER = """
import sys
from stavemill.formats import to_midi
from stavemill.generate import Sample
from stavemill.generate.output import save_samples
from stavemill.score import Score
pitch = int(sys.argv[2])
print(flush=True)
input()
save_samples([Sample(Score.from_notes(4, [0], 4, pitch), None, {"pitch": pitch})] * 40, sys.argv[1], ["midi"])
"""


def test_two_processes_share_a_folder(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        subprocess.Popen([sys.executable, "-c", SAVER, tmp_path, "60"], **pipes) as first,
        subprocess.Popen([sys.executable, "-c", SAVER, tmp_path, "61"], **pipes) as second,
    ):
        for saver in (first, second):
            saver.stdout.readline()
        for saver in (first, second):
            saver.stdin.write(b"\n")
    pitches = [read(path).pitch[0] for path in sorted(tmp_path.glob("*.mid"))]
    assert sorted(pitches) == [60] * 40 + [61] * 40
    assert pitches == [
        json.loads(path.read_text())["pitch"] for path in sorted(tmp_path.glob("*.record.json"))
    ]


@needs_fluidsynth
@pytest.mark.parametrize("content", [b"not a font", b"RIFF\x10\0\0\0sfbkLIST\0\0\0\0INFO"])
def test_a_bad_soundfont_gives_no_silent_file_and_loses_no_sample(tmp_path, monkeypatch, content):
    (tmp_path / "bad.sf2").write_bytes(content)
    monkeypatch.setenv(SOUNDFONT_VARIABLE, str(tmp_path / "bad.sf2"))
    with pytest.raises(StavemillError, match=r"bad\.sf2"):
        save_samples([Sample(tune(0), None, {})] * 2, tmp_path / "out", ["wav", "midi"])
    assert sorted(path.suffix for path in (tmp_path / "out").iterdir()) == [".json", ".json", ".mid", ".mid"]


def test_without_fluidsynth_the_rest_is_written_and_the_remedy_given(generate, tmp_path):
    printed = generate("--beats", "4")
    assert f"The music is in {tmp_path / 'samples'}" in printed
    assert "apt install fluidsynth" in printed
    assert {path.name.partition(".")[2] for path in tmp_path.glob("samples/*")} == {
        "mid", "musicxml", "json", "png", "record.json",
    }  # fmt: skip
    with pytest.raises(StavemillError, match="apt install fluidsynth"):
        generate("--format", "wav")


def test_an_unknown_format_is_refused():
    with pytest.raises(StavemillError, match=r"'mp3'.*midi"):
        choose_formats(["mp3"])


def test_a_lone_format_may_be_written_as_a_suffix():
    assert choose_formats(".MID") == ["midi"]


def test_out_must_be_able_to_be_a_folder(generate, tmp_path):
    (tmp_path / "notes").touch()
    for out, cause in (("notes", "in the way"), ("notes/a", "in the way"), ("song.mid", "a file's name")):
        with pytest.raises(StavemillError, match=cause):
            generate("--out", out)
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_names_may_be_joined_by_commas(generate, tmp_path):
    generate("--genre", "Folk; jazz", "--instrument", "piano, drums,", "--beats", "1", "--format", "midi")
    record = json.loads((tmp_path / "samples/sample-0001.record.json").read_text())
    assert record["controls"] == {"genre": ["folk", "jazz"], "instrument": ["piano", "drums"]}
    assert split_names(["pop, R&B, Funk & Soul"], ["r&b, funk & soul"]) == ("pop", "R&B, Funk & Soul")


def test_the_record_has_every_option_and_its_seed_gives_the_same_music(generate, tmp_path):
    options = [
        "--genre", "Jazz", "--instrument", "piano", "--instrument", "drums", "--composer", "Anonymous",
        "--key", "D minor", "--time-signature", "3/4", "--tempo", "100", "--beats", "6",
        "--temperature", "0.9", "--top-k", "200", "--top-p", "0.95", "--guidance", "1.5",
        "--format", "midi", "-n", "2", "--out", "music",
    ]  # fmt: skip
    generate(*options)
    record = json.loads((tmp_path / "music/sample-0002.record.json").read_text())
    assert record["controls"] == {
        "genre": ["jazz"],
        "instrument": ["piano", "drums"],
        "composer": ["Anonymous"],
        "key": ["F major / D minor"],
        "time_signature": ["3/4"],
        "tempo": ["moderate"],
    }
    assert [record[name] for name in ("beats", "temperature", "top_k", "top_p", "guidance")] == [
        6,
        0.9,
        200,
        0.95,
        1.5,
    ]
    generate(*options, "--seed", str(record["seed"]))
    first, second, third, fourth = (path.read_bytes() for path in sorted(tmp_path.glob("music/*.mid")))
    assert first == third != second == fourth


def test_the_instrument_mask_can_be_turned_off(generate, tmp_path):
    options = ["--instrument", "violin", "--seed", "0", "--beats", "64", "--format", "muspy"]
    generate(*options)
    generate(*options, "--no-instrument-mask")
    assert read(tmp_path / "samples/sample-0001.json").instruments == ["violin"]
    assert read(tmp_path / "samples/sample-0002.json").instruments != ["violin"]


def test_continuing_a_file_keeps_its_notes(generate, tmp_path):
    write(tune(0), tmp_path / "mine.musicxml")
    generate("--continue", "mine.musicxml", "--beats", "32", "--seed", "0", "--format", "muspy")
    longer = notes(read(tmp_path / "samples/sample-0001.json"))
    assert longer[: len(tune(0))] == notes(tune(0)) != longer
    assert (
        json.loads((tmp_path / "samples/sample-0001.record.json").read_text())["continued_file"]
        == "mine.musicxml"
    )


def test_choices_are_listed(generate):
    assert "--genre: folk; jazz" in generate("--choices").splitlines()
    assert "--control mood: calm; dark; warm" in generate("--choices").splitlines()


def test_any_control_can_be_given_by_name(generate, tmp_path):
    controls = ["--control", "Mood=Calm, dark", "--control", "year-made=1901", "--control", "genre=jazz"]
    generate(*controls, "--beats", "1", "--format", "midi", "--device", "cpu")
    record = json.loads((tmp_path / "samples/sample-0001.record.json").read_text())
    assert record["controls"].pop("year_made")[0].startswith("190")
    assert record["controls"] == {"mood": ["calm", "dark"], "genre": ["jazz"]}
    for options, message in ((["--control", "mood"], "NAME=VALUE"), (["--device", "abacus"], "abacus")):
        with pytest.raises(StavemillError, match=message):
            generate(*options)


@pytest.mark.parametrize(
    "options",
    [["--accompany", "mine.mid", "--instrument", "violin,violin"], ["--rewrite", "mine.mid", "--bars", "12"]],
)
def test_a_midi_file_comes_back_in_its_own_words(generate, tmp_path, options):
    write(played_duet(), tmp_path / "mine.mid")
    generate(*options, "--format", "midi")
    own, made = read(tmp_path / "mine.mid"), read(tmp_path / "samples/sample-0001.mid")
    assert exact_notes(own.select(own.onset < 36 * own.resolution)) < exact_notes(made)
    assert marks(made) == marks(own) and made.tracks[:2] == own.tracks
    assert len(made.tracks) == (4 if "--accompany" in options else 2)


def test_the_sheet_music_has_a_title_and_a_part_for_each_instrument(generate, tmp_path):
    generate(
        "--instrument", "violin,violin,piano", "--key", "F# minor", "--beats", "12", "--format", "musicxml"
    )
    sheet = ElementTree.parse(tmp_path / "samples/sample-0001.musicxml")
    assert [name.text for name in sheet.iter("part-name")] == ["Violin 1", "Violin 2", "Piano"]
    assert "Piece for 2 violins and piano" in sheet.getroot().itertext()
    assert {each.text for each in sheet.iter("fifths")} == {"3"}
    assert all(int(each.text) <= 2 for each in sheet.iter("staves"))


def test_bars_are_typed_in_any_usual_way():
    assert {parse_bars(typed) for typed in ("5-8", " 5 – 8", "5:8", "5..8", "5 to 8")} == {(5, 8)}
    with pytest.raises(StavemillError, match="such as 5-8"):
        parse_bars("5,8")
