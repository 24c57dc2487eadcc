import os
import re
import shutil
import subprocess
from fractions import Fraction
from xml.etree import ElementTree

import music21
import numpy as np
import pytest
from hypothesis import given, settings

from stavemill.formats import read, read_bytes, to_musicxml, write
from stavemill.score import Key, Meter, Pedal, Score, Track
from tests.formats.made_scores import TRACKS, full_score, melody, notes_of, scores

TYPES = [
    "breve",
    "whole",
    "half",
    "quarter",
    "eighth",
    "16th",
    "32nd",
    "64th",
    "128th",
    "256th",
    "512th",
    "1024th",
]


def back(score):
    return read_bytes(to_musicxml(score), "a.musicxml")


needs_musescore = pytest.mark.skipif(not shutil.which("mscore3"), reason="needs MuseScore 3")


def through_musescore(score, folder):
    write(score, folder / "in.musicxml")
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "HOME": str(folder)}
    command = ["mscore3", "-o", "out.musicxml", "in.musicxml"]
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True, timeout=120)
    return read(folder / "out.musicxml")


def tree(score):
    return ElementTree.fromstring(to_musicxml(score))


def rhythm(score):
    """Such as "quarter. eighth~ r:half eighth/3", for dots, ties, rests and tuplets."""
    return " ".join(
        "r:" * (note.find("rest") is not None)
        + note.findtext("type", "bar")
        + "." * len(note.findall("dot"))
        + "".join(f"/{actual.text}" for actual in note.iter("actual-notes"))
        + "~" * (note.find("tie[@type='start']") is not None)
        for note in tree(score).iter("note")
    )


def names(score):
    return [
        pitch.findtext("step")
        + {"1": "#", "-1": "b", "0": ""}[pitch.findtext("alter", "0")]
        + pitch.findtext("octave")
        for pitch in tree(score).iter("pitch")
    ]


def random_score(resolution, meter):
    """Overlapping notes on a grid of sixteenths, with a run of triplets, and a drum on every eighth note."""
    chance, n, step = np.random.default_rng(0), 60, resolution // 4
    onset, duration = chance.integers(0, 96, n) * step, chance.integers(1, 12, n) * step
    pitch, track = chance.integers(40, 80, n), chance.integers(0, 2, n)
    notes = list(zip(onset, duration, pitch, track, strict=True))
    notes += [(index * resolution // 3, resolution // 3, 40 + index, 3) for index in range(12)]
    notes += [(2 * step * index, 2 * step, 36 + index % 9, 2) for index in range(48)]
    details = {"meters": (Meter(0, *meter),), "pedals": (Pedal(0, 7, 30), Pedal(0, 30, 100))}
    columns = np.array(notes).T
    return Score.from_notes(resolution, *columns, TRACKS, 30 + columns[0] // 4, **details)


def test_details_read_back():
    score, again = full_score(), back(full_score())
    assert notes_of(again) == notes_of(score)
    assert again.tracks == score.tracks[:3]
    assert again.velocity.tolist() == score.velocity.tolist()
    assert (again.title, again.composer, again.copyright) == (score.title, score.composer, score.copyright)
    assert (again.barlines / again.resolution).tolist() == [0, 1, 4]
    for field in ("meters", "keys", "tempos", "chords"):
        mine, theirs = (
            [(item.tick / s.resolution, *item[1:]) for item in getattr(s, field)] for s in (score, again)
        )
        assert mine == theirs


@settings(max_examples=300)
@given(scores())
def test_any_score_reads_back_exactly(score):
    assert notes_of(back(score)) == notes_of(score)


@settings(max_examples=300)
@given(scores())
def test_every_voice_fills_its_bar_with_true_note_values_and_whole_tuplets(score):
    root = tree(score)
    divisions = int(root.findtext(".//divisions"))
    for measure in root.iter("measure"):
        lengths, in_tuplet = {}, False
        for note in measure.iter("note"):
            if note.find("chord") is not None:
                continue
            duration, voice = int(note.findtext("duration")), int(note.findtext("voice"))
            lengths[voice] = lengths.get(voice, 0) + duration
            assert (voice - 1) // 4 + 1 == int(note.findtext("staff", "1"))
            in_tuplet |= note.find(".//tuplet[@type='start']") is not None
            assert in_tuplet == (note.find("time-modification") is not None)
            in_tuplet &= note.find(".//tuplet[@type='stop']") is None
            if value := note.findtext("type"):
                printed = Fraction(8, 2 ** TYPES.index(value)) * (
                    2 - Fraction(1, 2 ** len(note.findall("dot")))
                )
                ratio = Fraction(
                    *(int(note.findtext(f".//{kind}-notes", "1")) for kind in ("normal", "actual"))
                )
                assert printed * ratio == Fraction(duration, divisions)
        assert len(set(lengths.values())) == 1 and not in_tuplet


def test_notated_music_is_written_at_its_exact_times():
    durations = [24, 8, 8, 8, 21, 3, 12, 6, 6, 4, 4, 4, 12, *[2] * 12, 36, 12]
    score = melody(24, durations)
    score = score.select(np.arange(len(score)) != 2)  # a rest inside a triplet
    assert not {"attack", "release"} & {name for note in tree(score).iter("note") for name in note.attrib}


@pytest.mark.parametrize(
    ("meter", "durations", "written"),
    [
        ((4, 4), [18, 6, 24], "quarter. eighth half"),
        ((4, 4), [12, 24, 12], "quarter half quarter"),
        ((4, 4), [18, 12, 18], "quarter. eighth~ eighth quarter."),
        ((4, 4), [36, 24], "half. quarter~ quarter r:quarter r:half"),
        ((4, 4), [4, 4, 4, 12, 8, 8, 8], "eighth/3 eighth/3 eighth/3 quarter quarter/3 quarter/3 quarter/3"),
        ((3, 4), [24, 12, 36], "half quarter half."),
        ((6, 8), [24, 12], "quarter.~ eighth quarter"),
        ((6, 8), [9, 3, 6, 18], "eighth. 16th eighth quarter."),
        ((5, 4), [60], "half.~ half"),
    ],
)
def test_rhythms_show_the_beat(meter, durations, written):
    assert rhythm(melody(12, durations, meters=(Meter(0, *meter),))) == written


@pytest.mark.parametrize("length", [1, 3, 4, 5])
def test_an_empty_bar_keeps_its_length_in_any_meter(length):
    score = Score.from_notes(1, [length], 1, 60, barlines=np.array([0, length]), meters=(Meter(0, 7, 8),))
    assert notes_of(back(score)) == notes_of(score)


def test_drum_hits_are_written_up_to_the_next():
    score = Score.from_notes(12, [0, 6, 12, 24, 30, 36, 39, 42], 1, 42, tracks=[Track(0, True)])
    assert rhythm(score) == "eighth eighth quarter eighth eighth 16th 16th eighth"
    assert notes_of(back(score)) == notes_of(score)


def test_quintuplets():
    assert rhythm(melody(5, [1] * 5 + [15])) == "16th/5 " * 5 + "half."


def test_a_performance_is_written_in_plain_values():
    score = Score.from_notes(480, [7, 471, 729, 951], [440, 215, 236, 931], [72, 74, 76, 77])
    assert rhythm(score) == "quarter eighth eighth half"
    assert notes_of(back(score)) == notes_of(score)


def test_spelling_and_accidentals_follow_the_key():
    assert names(melody(1, [1] * 4, [61, 66, 70, 71], keys=(Key(0, -6),))) == ["Db4", "Gb4", "Bb4", "Cb5"]
    score = melody(1, [1] * 5, [73, 73, 72, 70, 72], keys=(Key(0, -1, "minor"),))
    assert names(score) == ["C#5", "C#5", "C5", "Bb4", "C5"]
    assert [note.findtext("accidental") for note in tree(score).iter("note")][:5] == [
        "sharp", None, "natural", None, None,
    ]  # fmt: skip


def test_a_missing_key_is_inferred():
    assert tree(melody(1, [1] * 7, [63, 65, 67, 68, 70, 72, 74])).findtext(".//fifths") == "-3"


@pytest.mark.parametrize(
    ("track", "pitches", "clefs"),
    [
        (Track(0), [40, 48, 72, 79], ["G", "F"]),
        (Track(40), [55, 62, 76, 88], ["G"]),
        (Track(41), [48, 60, 62, 72], ["C"]),
        (Track(42), [36, 48, 50, 62], ["F"]),
        (Track(0, True), [36, 38, 42, 49], ["percussion"]),
    ],
)
def test_clefs(track, pitches, clefs):
    assert [sign.text for sign in tree(melody(1, [1] * 4, pitches, tracks=[track])).iter("sign")] == clefs


def test_the_upper_line_is_the_first_voice():
    notes = tree(Score.from_notes(1, [0, 1], [4, 1], [64, 76], tracks=[Track(40)])).findall(".//note[pitch]")
    assert [(note.findtext("voice"), note.findtext("pitch/octave")) for note in notes] == [
        ("1", "5"),
        ("2", "4"),
    ]


def test_text_that_xml_cannot_hold_is_left_out():
    assert back(melody(1, [1], title="a\x00b\x1b")).title == "ab"


def test_a_score_without_notes():
    assert len(back(Score.from_notes(4, [], [], [], tracks=()))) == 0


def test_music21_reads_the_same_notes():
    score = melody(
        12, [4, 4, 4, 18, 30, 3, 9, 48], [60, 61, 63, 66, 68, 70, 71, 72], meters=(Meter(0, 3, 4),)
    )
    theirs = music21.converter.parseData(to_musicxml(score).decode()).stripTies().flatten().notes
    assert [(n.offset, n.quarterLength, n.pitch.midi, 0) for n in theirs] == notes_of(score)


@needs_musescore
@pytest.mark.parametrize("meter", [(4, 4), (6, 8)])
def test_musescore_opens_it_and_finds_the_same_notes(tmp_path, meter):
    score = random_score(12, meter)
    assert notes_of(through_musescore(score, tmp_path)) == notes_of(score)


def marks(score, tag):
    return [mark for direction in tree(score).iter("direction-type") for mark in direction.iterfind(tag)]


@pytest.mark.parametrize("durations", [[12] * 600, list(range(1, 601))], ids=["one length", "many lengths"])
def test_a_heap_of_unisons_stays_on_its_staff(durations):
    score = Score.from_notes(12, 0, durations, 60, tracks=[Track(40)])
    assert len(tree(score).findall("part")) == 1
    assert notes_of(back(score)) == notes_of(score)


def test_held_notes_take_room_in_step_with_their_number():
    def size(n):
        return len(to_musicxml(Score.from_notes(12, np.arange(n), n, 40 + np.arange(n) % 50)))

    assert size(800) < 2.2 * size(400)


@pytest.mark.parametrize("fifths", [-7, 0, 7])
def test_every_pitch_is_in_an_octave_that_musicxml_has(fifths):
    score = melody(1, [1] * 128, list(range(128)), keys=(Key(0, fifths, "minor"),))
    assert {int(octave.text) for octave in tree(score).iter("octave")} == set(range(10))
    assert notes_of(back(score)) == notes_of(score)


def test_there_is_always_a_title():
    assert tree(melody(1, [1])).findtext("work/work-title") == "Untitled"
    assert back(melody(1, [1])).title is None


def test_a_large_band_gets_smaller_staves():
    def millimetres(n):
        return float(
            tree(Score.from_notes(1, 0, 1, 72, range(n), [Track(40)] * n)).findtext(".//millimeters")
        )

    assert millimetres(2) == 7 and 30 * 3 * millimetres(30) < 297


@pytest.mark.parametrize(
    ("velocities", "names"),
    [
        ([64] * 8, []),
        ([49] * 6 + [96] * 10, ["p", "f"]),
        ([100, 70, 85, 66] * 8, ["mf"]),
        ([49] * 9 + [112] + [49] * 10, ["p"]),
        ([80] * 12 + [96] * 4 + [80] * 12, ["mf"]),
    ],
)
def test_dynamics_follow_the_level_and_not_each_note(velocities, names):
    score = melody(1, [1] * len(velocities), velocity=velocities)
    assert [mark.tag for mark in marks(score, "dynamics/*")] == names
    assert back(score).velocity.tolist() == velocities


def test_a_dynamic_stands_at_the_note_where_the_level_changes():
    velocities = [49] * 6 + [96] * 10
    marks_only = re.sub(rb' dynamics="[^"]*"', b"", to_musicxml(melody(1, [1] * 16, velocity=velocities)))
    assert read_bytes(marks_only, "a.musicxml").velocity.tolist() == velocities


def test_the_pedal_is_marked_at_the_nearest_notes():
    again = back(melody(12, [12] * 8, pedals=(Pedal(0, 2, 25), Pedal(0, 27, 96))))
    assert (np.array(again.pedals) / again.resolution).tolist() == [[0, 0, 2], [0, 2, 8]]


@pytest.mark.parametrize(("programs", "words"), [((42, 45), ["pizz.", "arco"]), ((73, 72), [])])
def test_a_players_sounds_share_a_staff(programs, words):
    score = melody(1, [1] * 4, track=[0, 1, 1, 0], tracks=[Track(each, False, "Solo") for each in programs])
    assert len(tree(score).findall("part")) == 1
    assert [mark.text for mark in marks(score, "words")] == words
    assert (back(score).tracks, notes_of(back(score))) == (score.tracks, notes_of(score))


@pytest.mark.parametrize(
    ("meter", "durations", "beams"),
    [((4, 4), [6, 3, 3, 12, 6, 6, 4, 4, 4], "bce-bebce"), ((6, 8), [6, 6, 6, 12, 6], "bce--")],
)
def test_short_notes_are_beamed_by_the_beat(meter, durations, beams):
    notes = tree(melody(12, durations, meters=(Meter(0, *meter),))).findall(".//note[pitch]")
    assert "".join(note.findtext("beam", "-")[0] for note in notes) == beams
