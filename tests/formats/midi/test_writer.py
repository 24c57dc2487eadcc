import io
from dataclasses import replace

import mido
import numpy as np
import pretty_midi
import pytest
from hypothesis import given

from stavemill.formats import read_midi, read_muspy_json, to_midi, to_muspy_json
from stavemill.score import Meter, Pedal, Score, Track
from stavemill.score.ticks import at_resolution
from tests.formats.made_scores import full_score, melody, notes_of, scores


def channel_programs(data):
    """The programs given to each (port, channel), as another library sees them."""
    programs = {}
    for track in mido.MidiFile(file=io.BytesIO(data)).tracks:
        port = next((message.port for message in track if message.type == "midi_port"), 0)
        for message in track:
            if message.type == "program_change":
                programs.setdefault((port, message.channel), set()).add(message.program)
    return programs


def test_everything_that_midi_can_hold_reads_back():
    score, back = at_resolution(full_score(), 96), read_midi(to_midi(full_score()))
    assert notes_of(back) == notes_of(score)
    assert back.velocity.tolist() == score.velocity.tolist()
    assert back.barlines.tolist() == score.barlines.tolist() == [0, 96, 384]
    assert back.tracks == score.tracks[:3]
    for field in ("meters", "keys", "tempos", "title", "copyright", "pedals"):
        assert getattr(back, field) == getattr(score, field)


@given(scores())
def test_any_score_reads_back_here_and_in_another_library(score):
    data = to_midi(score)
    back = read_midi(data)
    assert notes_of(back) == notes_of(score)
    assert back.tracks == tuple(score.tracks[track] for track in sorted(set(score.track)))
    other = pretty_midi.PrettyMIDI(io.BytesIO(data))
    theirs = [
        (other.time_to_tick(note.start), note.pitch, note.velocity, part.program)
        for part in other.instruments
        for note in part.notes
    ]
    assert other.resolution >= 96
    onset = score.onset * (other.resolution // score.resolution)
    assert sorted(theirs) == sorted(zip(onset, score.pitch, score.velocity, score.program, strict=True))


def test_another_library_finds_the_ends_of_overlapping_notes():
    score = Score.from_notes(96, [0, 48, 96], [192, 48, 192], 60)
    other = pretty_midi.PrettyMIDI(io.BytesIO(to_midi(score)))
    times = [(note.start, note.end) for part in other.instruments for note in part.notes]
    assert sorted(times) == [(0, 1), (0.25, 0.5), (0.5, 1.5)]


def test_the_pedal_passes_through_muspy_json_and_is_lifted_before_it_is_pressed_again():
    score = melody(96, [96] * 3, pedals=(Pedal(0, 0, 96), Pedal(0, 96, 400)))
    data = to_midi(read_muspy_json(to_muspy_json(read_midi(to_midi(score)))))
    now, pedal = 0, []
    for message in mido.MidiFile(file=io.BytesIO(data)).tracks[1]:
        now += message.time
        if message.type == "control_change":
            pedal.append((now, message.control, message.value))
    assert pedal == [(0, 64, 127), (96, 64, 0), (96, 64, 127), (400, 64, 0)]
    assert notes_of(read_midi(data)) == notes_of(score)


def test_tracks_that_pedal_differently_never_share_a_channel():
    score = Score.from_notes(
        96, 0, 96, range(40, 60), range(20), [Track(0, False, str(n)) for n in range(20)]
    )
    score = replace(score, pedals=(Pedal(0, 0, 50), Pedal(19, 10, 20)))
    back = read_midi(to_midi(score))
    assert (back.tracks, back.pedals) == (score.tracks, score.pedals)


@pytest.mark.parametrize("tracks", [[Track(0, True, "Kit")], [Track(program) for program in range(15)]])
def test_doubled_notes_do_not_split_a_part_that_has_no_spare_channel(tracks):
    track = list(range(len(tracks))) * 3
    score = Score.from_notes(4, sorted([0, 0, 1] * len(tracks)), 2, 38, track, tracks)
    back = read_midi(to_midi(score))
    assert (notes_of(back), back.tracks) == (notes_of(score), score.tracks)


def test_a_note_inside_another_of_its_pitch_stays_in_its_track():
    score = Score.from_notes(4, [0, 2], [16, 4], 60, tracks=[Track(0, False, "Piano")])
    back = read_midi(to_midi(score))
    assert (notes_of(back), back.tracks) == (notes_of(score), score.tracks)


@pytest.mark.parametrize(("n_programs", "n_ports"), [(15, 1), (40, 3)])
def test_no_channel_has_two_programs_however_many_tracks(n_programs, n_ports):
    tracks = [Track(index % n_programs) for index in range(40)] + [Track(0, True)]
    score = Score.from_notes(4, 0, range(1, 42), 60, range(41), tracks)
    data = to_midi(score)
    programs = channel_programs(data)
    assert all(len(given) == 1 for given in programs.values())
    assert len({port for port, _ in programs}) == n_ports
    assert (notes_of(read_midi(data)), read_midi(data).tracks) == (notes_of(score), score.tracks)


def test_a_resolution_past_the_limit_is_lowered_exactly_if_it_can_be():
    score = melody(7 * 11 * 100_000, [700_000, 1_100_000, 7_700_000])
    assert notes_of(read_midi(to_midi(score))) == notes_of(score)


def test_times_that_midi_cannot_hold_go_to_the_nearest_tick():
    score = melody(1_000_003, [1, 333_333, 1_000_003], [60, 61, 62])
    for back, note in zip(notes_of(read_midi(to_midi(score))), notes_of(score), strict=True):
        assert back[2] == note[2] and abs(back[0] - note[0]) < 1e-4 and abs(back[1] - note[1]) < 1e-4


def test_a_score_without_notes():
    assert len(read_midi(to_midi(Score.from_notes(4, [], [], [], tracks=())))) == 0


def test_a_note_of_velocity_0_is_still_struck():
    assert read_midi(to_midi(melody(1, [1], velocity=0))).velocity.tolist() == [1]


@pytest.mark.parametrize(
    ("last_onset", "length", "details", "end"),
    [
        (288, 24, {}, 384),
        (384, 24, {}, 768),
        (96, 24, {"meters": (Meter(0, 3, 4),)}, 288),
        (288, 24, {"barlines": np.array([0, 384])}, 768),
        (288, 100, {"barlines": np.array([0, 384])}, 388),
        (192, 96, {"barlines": np.array([0, 96])}, 384),
        (384, 24, {"barlines": np.array([0, 96])}, 480),
        (288, 24, {"is_performance": True}, 312),
    ],
    ids=["a bar", "two", "3/4", "a silent bar", "let go late", "a pickup", "no room for it", "a performance"],
)
def test_each_track_lasts_to_the_end_of_the_last_bar(last_onset, length, details, end):
    score = Score.from_notes(96, [0, last_onset], [24, length], 60, [0, 1], [Track(), Track(33)], **details)
    tracks = mido.MidiFile(file=io.BytesIO(to_midi(score))).tracks
    assert [sum(message.time for message in track) for track in tracks] == [end] * 3
