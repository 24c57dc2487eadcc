"""Edits spliced into a user's own MusicXML."""

import base64
import io
import zipfile
from pathlib import Path
from random import Random

import numpy as np
import pytest

from stavemill.formats import ScoreError, read_bytes, to_musicxml
from stavemill.formats.musicxml.splicing.splice import measure_numbers
from stavemill.formats.splicing import splice
from stavemill.score import Score, Track
from stavemill.score.edits import difference
from tests.formats.musicxml.splice_checks import TASKS, faults_of, random_edit, tree_of, with_notes
from tests.formats.notation.builders import meter, musicxml, note, notes_text, score_of, zipped

CASES = Path(__file__).parents[1] / "cases"
PARTWISE = [path for path in sorted(CASES.glob("*.m*x*l")) if path.stem != "timewise"]


@pytest.mark.parametrize("path", PARTWISE, ids=lambda path: path.stem)
def test_random_edits_change_what_they_say_and_nothing_else(path):
    """Each edit is made in the result of the last, as in the studio."""
    chance, data = Random(path.name), path.read_bytes()
    for task in (*TASKS, "rewrite"):
        before = score_of(data)
        edit = random_edit(data, before, task, chance, n_bars=chance.randint(1, 3))
        result = splice(data, path.name, before, edit)
        assert faults_of(data, before, edit, result) == []
        data = result


def rewritten(data, bar, pitches):
    """With equal notes in one played bar of 4/4, counted from 0."""
    before = score_of(data)
    start, length = 4 * bar * before.resolution, 4 * before.resolution // len(pitches)
    rows = [(start + index * length, length, pitch, 64, 0) for index, pitch in enumerate(pitches)]
    after = with_notes(before, before.onset // (4 * before.resolution) != bar, rows)
    return splice(data, "song.musicxml", before, difference(before, after, range(bar, bar + 1), [0]))


def accompanied(data, track, pitches):
    """With a new part in quarter notes."""
    before = score_of(data)
    beat, new = before.resolution, len(before.tracks)
    rows = [(index * beat, beat, pitch, 64, new) for index, pitch in enumerate(pitches)]
    after = with_notes(before, np.ones(len(before), bool), rows, (*before.tracks, track))
    return splice(data, "song.musicxml", before, difference(before, after))


def written_pitches(element):
    signs = {"-1": "b", "0": "", "1": "#"}
    return " ".join(
        pitch.findtext("step") + signs[pitch.findtext("alter", "0")] + pitch.findtext("octave")
        for pitch in element.iter("pitch")
    )


def sung(name, duration, syllabic, text):
    return note(name, duration, f"<lyric><syllabic>{syllabic}</syllabic><text>{text}</text></lyric>")


def test_the_bytes_outside_a_rewritten_bar_are_the_same():
    header = "<!-- draft -->\n<work><work-title>Caf&#233; &amp; Bar</work-title></work>"
    data = musicxml([note("C#4"), note("D4"), note("Db4")], name="Tune", header=header)
    result = rewritten(data, 1, [64])
    assert result.startswith(data[: data.index(b'<measure number="2">')])
    assert result.rstrip().endswith(data[data.index(b'<measure number="3">') :])
    assert notes_text(score_of(result)) == "0+4:61 4+4:64 8+4:61"


@pytest.mark.parametrize(
    ("root", "spelt"),
    [("A</root-step>", "C#5"), ("D</root-step><root-alter>-1</root-alter>", "Db5")],
)
def test_a_new_note_is_spelt_as_in_the_chord_symbol(root, spelt):
    symbol = f"<harmony><root><root-step>{root}</root><kind>major</kind></harmony>"
    assert written_pitches(tree_of(rewritten(musicxml([symbol + note("C4")]), 0, [73]))) == spelt


def test_a_transposing_part_is_written_as_its_player_reads():
    in_f = musicxml([note("F4")], setup=f"<key><fifths>-1</fifths></key>{meter()}")
    result = accompanied(in_f, Track(71, False, "clarinet"), [65, 70, 72, 76])
    clarinet = tree_of(result).findall("part")[1]
    assert (clarinet.findtext(".//fifths"), written_pitches(clarinet)) == ("1", "G4 C5 D5 F#5")
    assert notes_text(score_of(result)) == "0+1:65 0+4:65 1+1:70 2+1:72 3+1:76"

    in_b_flat = f"{meter()}<transpose><diatonic>-1</diatonic><chromatic>-2</chromatic></transpose>"
    assert written_pitches(tree_of(rewritten(musicxml([note("D4")], setup=in_b_flat), 0, [70]))) == "C5"


def test_one_new_passage_serves_every_pass_of_a_repeat():
    data = musicxml(
        [note("C4"), note("D4") + '<barline><repeat direction="backward"/></barline>', note("E4")]
    )
    assert measure_numbers(data) == ["1", "2", "1", "2", "3"]
    result = rewritten(data, 3, [67])
    assert written_pitches(tree_of(result)) == "C4 G4 E4"
    assert score_of(result).pitch.tolist() == [60, 67, 60, 67, 64]


@pytest.mark.parametrize(
    ("pitches", "syllables"), [([60, 62, 64, 65], ["Dai", None, "sy", None]), ([60], ["Daisy"])]
)
def test_the_words_of_a_rewritten_bar_move_to_its_new_notes(pitches, syllables):
    data = musicxml([sung("G4", 2, "begin", "Dai") + sung("A4", 2, "end", "sy")])
    notes = tree_of(rewritten(data, 0, pitches)).iter("note")
    assert [each.findtext("lyric/text") for each in notes] == syllables


def test_a_new_part_is_named_apart_from_the_others():
    short = "<part-abbreviation>Vln.</part-abbreviation>"
    root = tree_of(accompanied(musicxml([note("C5")], name="Violin", instrument=short), Track(40), [67]))
    names = [
        (part.findtext("part-name"), part.findtext("part-abbreviation")) for part in root.iter("score-part")
    ]
    assert names == [("Violin", "Vln."), ("Violin 2", "Vln. 2")]


def test_verovio_plays_a_part_that_is_added_after_the_drums_on_its_own_instrument():
    toolkit = pytest.importorskip("verovio").toolkit()
    kit = accompanied((CASES / "baseline.musicxml").read_bytes(), Track(0, True), [38])
    result = accompanied(kit, Track(42), [48])
    assert toolkit.loadData(result.decode())
    heard = read_bytes(base64.b64decode(toolkit.renderToMIDI()), "a.mid")
    assert sorted(heard.sound.tolist()) == sorted(score_of(result).sound.tolist())


def test_a_zip_container_keeps_its_other_files():
    members = {"mimetype": b"application/vnd.recordare.musicxml", "cover.png": b"picture"}
    result = rewritten(zipped(members | {"score.xml": musicxml([note("C4")])}), 0, [62])
    with zipfile.ZipFile(io.BytesIO(result)) as archive:
        assert archive.namelist() == [*members, "score.xml"]
        assert {name: archive.read(name) for name in members} == members
    assert notes_text(score_of(result)) == "0+4:62"


def test_a_timewise_score_comes_back_partwise():
    data = (CASES / "timewise.musicxml").read_bytes()
    result = accompanied(data, Track(42), [36])
    assert tree_of(result).tag == "score-partwise"
    assert notes_text(score_of(result)) == "0+1:36 " + notes_text(score_of(data))


def test_our_engraving_of_a_performance_keeps_its_exact_times():
    data = to_musicxml(Score.from_notes(12, [1, 13, 25, 49], 10, [60, 62, 64, 65]))
    assert notes_text(score_of(rewritten(data, 1, [72]))) == "1/12+5/6:60 13/12+5/6:62 25/12+5/6:64 4+4:72"


def test_a_file_that_cannot_be_spliced_is_named_with_the_cause_and_a_remedy():
    uneven = musicxml([note("C4")], [note("E4"), note("F4")], name="Flute")
    with pytest.raises(ScoreError, match=r"song\.musicxml.*'Flute' leaves out some .* export it again"):
        rewritten(uneven, 0, [62])

    before = score_of(musicxml([note("C4"), note("D4")]))
    edit = difference(before, before.select(before.pitch == 60))
    with pytest.raises(ScoreError, match=r"other\.musicxml.*not the one that the edit was made for"):
        splice(musicxml([note("C4")]), "other.musicxml", before, edit)
