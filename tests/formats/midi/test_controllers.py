"""Volume and the pitch wheel. Each note is middle C, a beat long."""

import pytest

from stavemill.formats import read_midi
from tests.formats.midi.files import GM_ON, NOTE, gs, midi_file, note_on, sysex

HEARD = note_on(1)
MUTE, STRIKE = "00 b00700", "00 903c40"
BEATS_HEARD = {
    "volume": ([MUTE + NOTE + NOTE], []),
    "expression": (["00 b00b00" + NOTE], []),
    "from another track": ([NOTE + NOTE, "60 b00700"], [0]),
    "until it is raised": ([MUTE + NOTE + "00 b00764" + NOTE], [1]),
    "a fade in": ([MUTE + STRIKE + "10 b00710 50 803c00"], [0]),
    "a fade out": ([STRIKE + "10 b00700 50 803c00" + NOTE], [0]),
    "the last value at a tick": ([MUTE + "00 b00764" + NOTE], [0]),
    "raised and lowered at one tick": ([MUTE + STRIKE + "10 b00764" + MUTE + "50 803c00"], []),
    "quiet": (["00 b00701" + NOTE], [0]),
    "another port": (["00 ff210101" + MUTE + note_on(1), NOTE], [0]),
    "a reset": ([MUTE + NOTE + sysex(GM_ON) + NOTE], [1]),
    "reset controllers restores expression": (["00 b00b00" + NOTE + "00 b07900" + NOTE], [1]),
    "reset controllers leaves volume": ([MUTE + "00 b07900" + NOTE], []),
    "GS part level": ([gs("40111900") + NOTE + "00 b00764" + NOTE], [1]),
    "XG part volume": ([MUTE + NOTE + sysex("43104c08000b64") + NOTE], [1]),
    "master volume": ([NOTE + sysex("7f7f04010000") + NOTE + sysex("7f7f0401007f") + NOTE], [0, 2]),
}


@pytest.mark.parametrize(("tracks", "beats"), BEATS_HEARD.values(), ids=BEATS_HEARD)
def test_notes_at_no_volume_are_left_out(tracks, beats):
    tracks = [track.replace("3c", "30") if "913c" in track else track for track in tracks]
    score = read_midi(midi_file(*tracks, HEARD.replace("3c", "30")))
    assert (score.onset[score.pitch == 60] // 96).tolist() == beats
    assert ("muted_notes" in score.warnings) == (len(beats) < "".join(tracks).count("903c40"))


def test_a_muted_track_is_no_part_and_does_not_name_the_piece():
    score = read_midi(midi_file("00 ff0301 41 00 c049" + MUTE + NOTE, HEARD))
    assert (score.instruments, len(score.tracks), score.title) == (["piano"], 1, None)


def test_a_file_that_is_muted_throughout_keeps_its_notes():
    assert len(read_midi(midi_file(MUTE + NOTE))) == 1


DOWN, UP, CENTRE = "00 e00000", "00 e07f7f", "00 e00040"
OCTAVE_RANGE = "00 b06500 00 b06400 00 b0060c"
PITCHES = {
    "the default range": ([DOWN + NOTE + UP + NOTE + CENTRE + NOTE], [58, 62, 60]),
    "half way": (["00 e00060" + NOTE], [61]),
    "a stated range": ([OCTAVE_RANGE + DOWN + NOTE], [48]),
    "the range after the wheel": ([DOWN + NOTE + OCTAVE_RANGE + NOTE], [58, 48]),
    "a maker's parameter is no range": ([OCTAVE_RANGE + "00 b06301 00 b06208 00 b00640" + DOWN + NOTE], [48]),
    "GS range": ([gs("40211045") + UP + NOTE], [65]),
    "XG range": ([sysex("43104c08002345") + UP + NOTE], [65]),
    "from another track": ([NOTE + NOTE, "60 e00000"], [60, 58]),
    "another channel": (["00 e10000" + NOTE], [60]),
    "a quarter tone": (["00 e00050" + NOTE], [60]),
    "a slide up": ([STRIKE + "10 e07f7f 50 803c00"], [60]),
    "a scoop": ([DOWN + STRIKE + "10 e00040 50 803c00"], [60]),
    "let go just before the key": ([DOWN + STRIKE + "5c e00040 04 803c00"], [58]),
    "a slight vibrato": ([DOWN + STRIKE + "10 e00002 10 e00000 40 803c00"], [58]),
    "with coarse tuning": (["00 b06500 00 b06402 00 b00643" + UP + NOTE], [65]),
    "reset controllers": ([DOWN + NOTE + "00 b07900" + NOTE], [58, 60]),
    "a reset": ([OCTAVE_RANGE + DOWN + NOTE + sysex(GM_ON) + NOTE + DOWN + NOTE], [48, 60, 58]),
    "drums": (["00 e90000" + note_on(9)], [60]),
}


@pytest.mark.parametrize(("tracks", "pitches"), PITCHES.values(), ids=PITCHES)
def test_a_bend_of_whole_semitones_that_is_held_moves_the_note(tracks, pitches):
    score = read_midi(midi_file(*tracks))
    assert score.pitch.tolist() == pitches
    assert score.warnings == (() if pitches == [60] else ("held_bend",))
