"""Music that was played or sequenced, written so that a band could read it."""

import base64
from dataclasses import replace

import numpy as np
import pytest

from stavemill.formats import read_bytes, to_midi, to_musicxml
from stavemill.score import ChordSymbol, Key, Meter, Pedal, Score, Track, parse_chord
from tests.formats.engraving.test_document import back, needs_musescore, rhythm, through_musescore, tree
from tests.formats.made_scores import melody, notes_of

KIT = Track(0, True)


def played(onsets, durations, pitches=72, track=None, **details):
    """On the grid that models write, of twelve steps to a quarter note."""
    return Score.from_notes(12, onsets, durations, pitches, tracks=[track or Track(73)], **details)


@pytest.mark.parametrize(
    ("score", "written"),
    [
        (played([0, 12, 18, 24], [11, 5, 5, 22]), "quarter eighth eighth half"),
        (played([1, 11, 19, 24], [12, 8, 5, 13]), "quarter eighth eighth quarter r:quarter"),
        (played([0, 12, 24, 42], [2, 2, 17, 5]), "eighth r:eighth eighth r:eighth quarter. eighth"),
        (played([0, 4, 8, 12], [3, 3, 3, 35]), "eighth/3 eighth/3 eighth/3 half."),
        (played([0, 8, 12, 20, 24, 32, 36], [7] * 6 + [11]), "quarter/3 eighth/3 " * 3 + "quarter"),
        (played([0, 6, 12, 18, 24], [4, 20, 8, 13, 20], 42, KIT), "eighth " * 4 + "quarter r:quarter"),
        (played([0, 18], 1, 42, KIT, meters=(Meter(0, 6, 8),)), "quarter. quarter."),
        (played([0, 3], 1, 42, KIT, meters=(Meter(0, 3, 8),)), "16th 16th r:quarter"),
    ],
)
def test_played_notes_get_plain_lengths_and_read_back_exactly(score, written):
    assert rhythm(score) == written
    assert notes_of(back(score)) == notes_of(score)


def test_no_drum_hit_is_tied_or_takes_a_second_voice():
    chance = np.random.default_rng(0)
    root = tree(played(*chance.integers([0, 1, 35], [600, 30, 60], (300, 3)).T, KIT))
    assert root.find(".//tie") is None and {voice.text for voice in root.iter("voice")} == {"1"}


def test_a_short_note_that_is_written_longer_is_staccato():
    notes = tree(played([0, 6, 12], [2, 5, 35])).findall(".//note")
    assert [note.find(".//staccato") is not None for note in notes] == [True, False, False]


def test_a_ringing_arpeggio_is_one_line_over_its_bass():
    score = played(np.arange(8) * 6, 47 - np.arange(8) * 6, [40, 52, 55, 59, 64, 59, 55, 52], Track(25))
    assert rhythm(score) == "r:eighth " + "eighth " * 7 + "whole"


def test_an_organ_holds_its_notes_through_a_change_of_chord():
    score = played([0, 0, 0, 24], [47, 23, 47, 23], [60, 65, 67, 64], Track(16))
    assert [len(tree(score).findall(f".//tie[@type='{end}']")) for end in ("start", "stop")] == [1, 1]
    assert len(tree(score).findall(".//note[pitch]")) == 5


def test_a_line_around_middle_c_stays_in_one_hand():
    score = melody(1, [1] * 8, [36, 48, 72, 84, 57, 62, 59, 66])
    assert [note.findtext("staff") for note in tree(score).findall(".//measure[2]/note[pitch]")] == ["1"] * 4


def band(tracks, duration=12):
    return Score.from_notes(12, 0, duration, 60, range(len(tracks)), tracks)


def printed_names(score, tag="part-name"):
    return [name.text for name in tree(score).iter(tag)]


def test_staves_have_the_usual_names_and_tracks_keep_theirs():
    names = {"electric-bass": 33, "voices 1": 52, "voices 2": 52, "Track 7": 25, "Violino II": 40}
    score = band([Track(program, False, name) for name, program in names.items()])
    assert printed_names(score) == ["Electric Bass", "Voice 1", "Voice 2", "Acoustic Guitar", "Violino II"]
    assert printed_names(score, "part-abbreviation")[::3] == ["El. Bass", "Ac. Gtr."]
    assert back(score).tracks == score.tracks


def test_a_sequencers_codes_and_credits_are_not_printed():
    names = {"FINGERDBA": 33, "by Jim": 56, "MELODY": 65, "Rhythm Guitar": 27}
    score = band([Track(program, False, name) for name, program in names.items()], duration=11)
    assert printed_names(score) == ["Electric Bass", "Trumpet", "Melody", "Rhythm Guitar"]


@pytest.mark.parametrize("n_staves", range(1, 41))
def test_whole_lines_fill_most_of_the_page(n_staves):
    root = tree(band([Track(73)] * n_staves))
    page, margin, staff_gap, line_gap = (
        float(root.findtext(f".//{tag}"))
        for tag in ("page-height", "top-margin", "staff-distance", "system-distance")
    )
    room, line = page - 2 * margin + line_gap, n_staves * (40 + staff_gap) - staff_gap + line_gap
    assert room // line * line > 0.75 * room


@pytest.mark.parametrize("n_parts", [4, 12, 24])
def test_verovio_plays_each_part_on_its_own_instrument(n_parts):
    verovio = pytest.importorskip("verovio")
    tracks = [Track(73), KIT, *(Track(24 + index % 12) for index in range(n_parts - 2))]
    score = Score.from_notes(1, 0, 4, 40 + np.arange(n_parts), range(n_parts), tracks)
    toolkit = verovio.toolkit()
    assert toolkit.loadData(to_musicxml(score).decode())
    heard = read_bytes(base64.b64decode(toolkit.renderToMIDI()), "a.mid")
    assert sorted(heard.sound.tolist()) == sorted(score.sound.tolist())
    assert heard.pitch[~heard.is_drum].tolist() == score.pitch[~score.is_drum].tolist()


@needs_musescore
def test_musescore_keeps_pedal_marks_under_a_held_or_empty_staff_and_chords_within_a_note(tmp_path):
    score = Score.from_notes(
        3,
        [0, 0, 3, 6, 9, 12, 13, 14, 15, 18, 24],
        [12, 3, 3, 3, 3, 1, 1, 1, 3, 6, 12],
        [36, *range(72, 82)],
        pedals=(Pedal(0, 0, 6), Pedal(0, 6, 12), Pedal(0, 13, 18)),
        chords=(ChordSymbol(0, parse_chord("C7b9")), ChordSymbol(30, parse_chord("Dm7/F"))),
    )
    again = through_musescore(score, tmp_path)
    assert [(3 * down / again.resolution, 3 * up / again.resolution) for _, down, up in again.pedals] == [
        (0, 6), (6, 12), (13, 18),
    ]  # fmt: skip
    assert [(3 * tick / again.resolution, chord) for tick, chord in again.chords] == list(score.chords)


def test_the_c_major_that_a_sequencer_starts_with_gives_way_to_the_notes():
    in_e = melody(1, [1] * 56, [64, 66, 68, 69, 71, 73, 75] * 8, keys=(Key(0, 0, "major"),))
    assert tree(in_e).findtext(".//fifths") == "4"
    assert tree(replace(in_e, keys=(Key(0, 1, "major"),))).findtext(".//fifths") == "1"


@pytest.mark.parametrize(
    ("pitches", "keys"),
    [
        ([62, 64, 66, 67, 69, 71, 73, 69, 62], (Key(0, 2, "major"),)),
        ([62, 64, 65, 67, 69, 70, 72, 61, 62], (Key(0, -1, "minor"),)),
    ],
)
def test_new_midi_has_a_key_signature(pitches, keys):
    assert read_bytes(to_midi(melody(1, [1] * len(pitches), pitches)), "a.mid").keys == keys
    assert read_bytes(to_midi(melody(1, [1] * len(pitches), pitches, tracks=[KIT])), "a.mid").keys == ()


def test_rests_show_the_beats():
    assert rhythm(played([0], [11])) == "quarter r:quarter r:half"
    assert rhythm(played([0, 42], [5, 5])) == "eighth r:eighth r:quarter r:quarter r:eighth eighth"


def test_a_strum_stays_one_chord_though_its_lowest_string_rings_on():
    score = played([0, 0, 0, 12, 12, 24, 24], [47, 11, 11, 11, 11, 23, 23], [45, *[57, 61] * 3], Track(25))
    assert {voice.text for voice in tree(score).iter("voice")} == {"1"}


def clefs_by_bar(score):
    return {
        int(measure.get("number")): (clef.findtext("sign"), int(clef.findtext("clef-octave-change", "0")))
        for measure in tree(score).iter("measure")
        for clef in measure.iter("clef")
    }


def test_a_part_has_its_players_clef_and_changes_it_for_a_bar_far_off_the_staff():
    assert clefs_by_bar(melody(1, [4] * 3, [33, 45, 45], tracks=[Track(32)])) == {1: ("F", -1)}
    assert clefs_by_bar(melody(1, [4] * 3, [58, 62, 65], tracks=[Track(57)])) == {1: ("F", 0)}
    trumpet = melody(1, [4] * 5, [72, 41, 43, 72, 74], tracks=[Track(56)])
    assert clefs_by_bar(trumpet) == {1: ("G", 0), 2: ("F", 0), 4: ("G", 0)}
    assert notes_of(back(trumpet)) == notes_of(trumpet)
