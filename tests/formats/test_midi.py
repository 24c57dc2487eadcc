import io
import struct

import mido
import pretty_midi
import pytest
from hypothesis import given

from stavemill.formats import ScoreError, read_midi, to_midi
from stavemill.formats.midi.chunks import MidiFile, overflows
from stavemill.score import Key, Meter, Score, Tempo, Track
from stavemill.score.ticks import at_resolution
from tests.formats.made_scores import full_score, melody, mutations, notes_of, scores

NOTE = "00 903c40 60 803c00"
LONGEST_WAIT = "ffffff7f b00000"


def midi_file(*tracks, division=96, midi_format=1, n_tracks=None):
    bodies = [bytes.fromhex(track + "00 ff2f00") for track in tracks]
    header = b"MThd" + struct.pack(">IHHH", 6, midi_format, n_tracks or len(tracks), division)
    return header + b"".join(b"MTrk" + struct.pack(">I", len(body)) + body for body in bodies)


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
    for field in ("meters", "keys", "tempos", "title", "copyright"):
        assert getattr(back, field) == getattr(score, field)


@given(scores())
def test_any_score_reads_back_here_and_in_another_library(score):
    data = to_midi(score)
    assert notes_of(read_midi(data)) == notes_of(score)
    other = pretty_midi.PrettyMIDI(io.BytesIO(data))
    theirs = [
        (
            other.time_to_tick(note.start),
            other.time_to_tick(note.end),
            note.pitch,
            note.velocity,
            part.program,
        )
        for part in other.instruments
        for note in part.notes
    ]
    scale = other.resolution // score.resolution
    assert other.resolution >= 96
    columns = (
        scale * score.onset,
        scale * (score.onset + score.duration),
        score.pitch,
        score.velocity,
        score.program,
    )
    assert sorted(theirs) == sorted(zip(*columns, strict=True))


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


@pytest.mark.parametrize(
    ("data", "notes", "warnings"),
    [
        (b"RIFF\0\0\0\0RMIDdata\0\0\0\0" + midi_file(NOTE) + b"junk", [(0, 1, 60, 0)], ()),
        (midi_file("00 c028", NOTE), [(0, 1, 60, 40)], ()),
        (midi_file("00 c028" + NOTE, "00 c029" + NOTE), [(0, 1, 60, 40), (0, 1, 60, 41)], ()),
        (midi_file(NOTE + "00 c028" + NOTE), [(0, 1, 60, 0), (1, 1, 60, 40)], ()),
        (midi_file("00 c910 00 992640 60 892600"), [(0, 1, 38, 128)], ()),
        (midi_file("00 b007ff 00 903cff 60 3c00"), [(0, 1, 60, 0)], ()),
        (midi_file("00 992640 00 892600", division=1), [(0, 1, 38, 128)], ("zero_length_note",)),
        (midi_file("00 ff5103000000 00 ff580400091808" + NOTE), [(0, 1, 60, 0)], ("invalid_signature",)),
        (midi_file(NOTE, division=0xE804), [(0, 2, 60, 0)], ("smpte_time",)),
        (midi_file(NOTE + LONGEST_WAIT * 20), [(0, 1, 60, 0)], ()),
    ],
    ids=[
        "wrapped", "program in a set-up track", "own program wins", "program change", "drum kit",
        "bytes over 127", "drum hit", "zero tempo and meter", "smpte", "absurd time after the music",
    ],
)  # fmt: skip
def test_what_real_files_do(data, notes, warnings):
    score = read_midi(data)
    assert (notes_of(score), score.warnings) == (notes, warnings)


def test_signatures_repeated_in_each_track_count_once():
    signatures = "00 ff580403021808 00 ff5902fe01 00 ff51030a2c2b"
    score = read_midi(midi_file(signatures + NOTE * 4, signatures + NOTE))
    assert (score.meters, score.keys) == ((Meter(0, 3, 4),), (Key(0, -2, "minor"),))
    assert (score.tempos, score.barlines.tolist()) == ((Tempo(0, 90),), [0, 288])


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"<html>Not found</html>", "not_a_score"),
        (b"MThd\0", "malformed_midi"),
        (midi_file(NOTE)[:-6], "malformed_midi"),
        (midi_file(NOTE, n_tracks=2), "malformed_midi"),
        (midi_file(NOTE, division=0), "malformed_midi"),
        (midi_file("00 ff01ffffff7f" + NOTE), "malformed_midi"),
        (midi_file(NOTE, NOTE, midi_format=2), "unsupported_format"),
        (midi_file(LONGEST_WAIT + NOTE), "too_large"),
        (midi_file(LONGEST_WAIT * 9 + NOTE), "malformed_midi"),
        (
            midi_file(LONGEST_WAIT * 16 + "10 b00000" + NOTE),
            "malformed_midi",
        ),  # 2**32 ticks, which wraps to 0
        (midi_file("00 ff580401071808 82808000 b00000" + NOTE), "too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_get_a_typed_error_with_their_name(data, reason):
    with pytest.raises(ScoreError, match=r"^a\.mid: ") as raised:
        read_midi(data, "a.mid")
    assert raised.value.reason == reason


def test_mutated_files_give_that_error_or_a_score_that_reads_back():
    outcomes = set()
    for data in mutations(to_midi(full_score()), 3000):
        try:
            score = read_midi(data)
        except ScoreError as error:
            outcomes.add(error.reason)
        else:
            outcomes.add("read")
            assert notes_of(read_midi(to_midi(score))) == notes_of(score)
    assert {"read", "malformed_midi", "not_a_score"} <= outcomes


def test_an_overflow_is_found_whatever_the_sizes_of_the_delta_times():
    for delta in (2**14 - 1, 2**21 - 1, 2**21, 2**28 - 1):
        event = bytes(
            [*(delta >> shift & 0x7F | 0x80 for shift in (21, 14, 7) if delta >> shift), delta & 0x7F, 60, 1]
        )
        tracks = [bytes([0, 0x90, 60, 1]) + event * (ticks // delta + 1) for ticks in (2**32, 2**24)]
        assert overflows(MidiFile(1, 480, tracks)) and not overflows(MidiFile(1, 480, tracks[1:]))


def test_a_note_of_velocity_0_is_still_struck():
    assert read_midi(to_midi(melody(1, [1], velocity=0))).velocity.tolist() == [1]
