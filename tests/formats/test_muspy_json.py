import dataclasses
import io
import json
import tracemalloc

import muspy
import numpy as np
import pytest
from hypothesis import given

from stavemill.formats import ScoreError, read_muspy_json, to_midi, to_musicxml, to_muspy_json
from stavemill.score import Key, Meter, Score, Tempo, Track
from tests.formats.made_scores import full_score, mutations, notes_of, scores


def assert_same(score, other):
    for field in dataclasses.fields(Score):
        mine, theirs = getattr(score, field.name), getattr(other, field.name)
        assert np.array_equal(mine, theirs) if isinstance(mine, np.ndarray) else mine == theirs, field.name


@pytest.mark.parametrize("is_performance", [False, True])
def test_nothing_is_lost(is_performance):
    score = dataclasses.replace(full_score(), is_performance=is_performance)
    assert_same(read_muspy_json(to_muspy_json(score)), score)


@given(scores())
def test_any_score_reads_back_whole(score):
    assert_same(read_muspy_json(to_muspy_json(score)), score)


@pytest.mark.parametrize("tracks", [(), (Track(),)])
def test_a_score_without_notes_reads_back(tracks):
    score = Score.from_notes(4, [], [], [], tracks=tracks)
    assert_same(read_muspy_json(to_muspy_json(score)), score)


def test_muspy_loads_a_valid_and_equal_music():
    music = muspy.load_json(io.StringIO(to_muspy_json(full_score()).decode()))
    music.validate()
    assert music == full_score().to_muspy()
    violin = music.tracks[1]
    assert violin.program == 40
    assert [(n.time, n.duration, n.pitch, n.velocity) for n in violin.notes] == [
        (0, 12, 62, 1), (12, 36, 66, 64), (48, 24, 69, 30),
    ]  # fmt: skip
    assert [(key.root, key.mode) for key in music.key_signatures] == [(2, "major"), (0, "minor")]


def test_what_muspy_saves_is_read(tmp_path):
    full_score().to_muspy().save_json(tmp_path / "a.json")
    assert_same(read_muspy_json(b"\xef\xbb\xbf" + (tmp_path / "a.json").read_bytes()), full_score())


def pdmx(**changes):
    def note(time, pitch, **more):
        fields = {"time": time, "pitch": pitch, "duration": 480, "velocity": 80, "is_grace": False}
        return {"__class__.__name__": "Note", "measure": 1, "pitch_str": "C", **fields, **more}

    notes = [note(0, 59, is_grace=True), note(0, 60), note(480.0, 62, velocity=None)]
    chords = [{"time": 0, "pitches": [60], "duration": 480, "velocity": 80}]
    music = {
        "metadata": {"schema_version": "0.2", "title": "T", "subtitle": None, "creators": ["C", "L"]},
        "resolution": 480,
        "tempos": [{"time": 0, "qpm": 100.0, "text": None, "measure": None}],
        "key_signatures": [{"time": 0, "root": 2, "mode": "minor", "fifths": None, "root_str": None}],
        "time_signatures": [{"time": 0, "numerator": 2, "denominator": 4, "measure": 1}],
        "beats": [{"time": 480 * beat, "is_downbeat": beat % 2 == 0} for beat in range(4)],
        "barlines": [{"time": 1920, "subtype": "end"}],
        "annotations": [{"time": 0, "group": None, "annotation": {"__class__.__name__": "Fermata"}}],
        "tracks": [
            {"program": 40, "is_drum": False, "name": None, "notes": notes, "chords": chords},
            {"program": 8, "is_drum": True, "name": "Kit", "notes": [], "chords": None},
        ],
        "song_length": 961,
        "absolute_time": False,
    }
    return json.dumps(music | changes).encode()


def test_pdmx_dialect():
    score = read_muspy_json(pdmx())
    assert notes_of(score) == [(0, 1, 60, 40), (1, 1, 62, 40)]
    assert score.velocity.tolist() == [80, 64]
    assert score.tracks == (Track(40), Track(0, True, "Kit"))
    assert score.barlines.tolist() == [0, 960]
    assert (score.meters, score.keys) == ((Meter(0, 2, 4),), (Key(0, -1, "minor"),))
    assert (score.tempos, score.title, score.composer, score.warnings) == ((Tempo(0, 100),), "T", "C", ())


def test_chords_sound_when_a_track_has_no_notes():
    tracks = [{"chords": [{"time": 0, "pitches": [60, 64], "duration": 960}]}]
    assert notes_of(read_muspy_json(pdmx(tracks=tracks))) == [(0, 2, 60, 0), (0, 2, 64, 0)]


def one_note(**changes):
    return pdmx(tracks=[{"notes": [{"time": 0, "pitch": 60, "duration": 1} | changes]}])


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (pdmx()[:-9], "malformed_json"),
        (b"[" * 100_000, "malformed_json"),
        (b'{"data": {"score": {"id": 1}}}', "not_a_score"),
        (b"[1]", "not_a_score"),
        (pdmx(absolute_time=True), "unsupported_format"),
        (pdmx(metadata={"schema_version": "0.10"}), "unsupported_format"),
        (pdmx(resolution=0), "malformed_score"),
        (pdmx(tracks=[{"program": 128}]), "malformed_score"),
        (one_note(pitch=None), "malformed_score"),
        (one_note(pitch=128), "malformed_score"),
        (one_note(time=-5), "malformed_score"),
        (one_note(time=1e300), "too_large"),
        (pdmx(time_signatures=[{"time": 0, "numerator": 1, "denominator": 2**30}]), "malformed_score"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_get_a_typed_error_with_their_name(data, reason):
    with pytest.raises(ScoreError, match=r"^a\.json: ") as raised:
        read_muspy_json(data, "a.json")
    assert raised.value.reason == reason


def test_a_value_that_is_no_number_is_named():
    with pytest.raises(ScoreError, match="qpm is 'fast', not a number"):
        read_muspy_json(pdmx(tempos=[{"time": 0, "qpm": "fast"}]))


def test_mutated_files_give_that_error_or_a_score_that_can_be_written():
    outcomes = set()
    for data in mutations(to_muspy_json(full_score()), 1500, b'0123456789-.e"[]{},:n'):
        try:
            score = read_muspy_json(data)
        except ScoreError as error:
            outcomes.add(error.reason)
        else:
            outcomes.add("read")
            assert to_midi(score).startswith(b"MThd") and to_musicxml(score).startswith(b"<?xml")
    assert {"read", "malformed_json", "malformed_score"} <= outcomes


def test_velocities_are_held_to_midis_range():
    assert [read_muspy_json(one_note(velocity=value)).velocity[0] for value in (-3, 300)] == [0, 127]


def test_the_notes_of_a_long_score_are_not_made_into_objects():
    score = Score.from_notes(4, np.arange(20_000), 1, 60)
    data = to_muspy_json(score)
    tracemalloc.start()
    back = read_muspy_json(data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_same(back, score)
    assert peak < 4 * len(data)


@pytest.mark.parametrize("notes", [0, 1, "0", False, {}])
def test_a_track_whose_notes_are_no_list_borrows_no_others(notes):
    sound = {"notes": [{"time": 0, "pitch": 60, "duration": 1, "velocity": 64}]}
    with pytest.raises(ScoreError, match="notes is not a list"):
        read_muspy_json(json.dumps({"resolution": 1, "tracks": [sound, {"notes": notes}]}).encode())
