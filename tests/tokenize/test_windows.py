from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stavemill.score import DRUMS, INSTRUMENTS, Key, Meter, Score, Tempo, Track
from stavemill.tokenize import ENCODINGS, get_encoding
from stavemill.tokenize.controls import CONTROLS
from stavemill.tokenize.encoding import END_OF_SONG
from stavemill.tokenize.windows import cover_song, cut_span, cut_window, place_window
from tests.tokenize.strategies import note_rows, scores


def covering(encoding, song, max_tokens, overlap):
    spans = cover_song(encoding, song.tokens, max_tokens, 64, overlap)
    return [cut_span(encoding, song.tokens, song.signatures, span) for span in spans]


def window_of(encoding, song, where, shift=0, max_tokens=1000):
    start, stop = place_window(encoding, song.tokens, where, max_tokens)
    return cut_window(encoding, song.tokens, song.signatures, start, stop, shift), start, stop


@pytest.mark.parametrize("name", ENCODINGS)
@given(score=scores(), where=st.floats(0, 0.999), shift=st.integers(-5, 6), room=st.sampled_from([40, 1000]))
def test_a_window_is_a_transposed_stretch_of_its_song(name, score, where, shift, room):
    encoding = get_encoding(name)
    song = encoding.encode(score)
    window, start, stop = window_of(encoding, song, where, shift, room)
    notes = encoding.decode(window.tokens)
    assert len(notes) > 0 and len(window.tokens) <= room and notes.onset.max() < 64 * notes.resolution

    offsets, steps = encoding.cuts(song.tokens)
    origin = steps[offsets == start][0]
    until, before = (Counter(note_rows(encoding.decode(song.tokens[:end]))) for end in (stop, start))
    original = sorted((until - before).elements())
    pitches = [pitch for _, _, pitch, sound in original if sound != DRUMS]
    moved = min(max(shift, -min(pitches, default=0)), 127 - max(pitches, default=0))
    assert note_rows(notes) == sorted(
        (onset - origin, duration, pitch + moved * (sound != DRUMS), sound)
        for onset, duration, pitch, sound in original
    )
    parts = [track.name.split()[0] for track in notes.tracks]
    assert (END_OF_SONG in window.tokens) == (stop == len(song.tokens) - 1)
    assert CONTROLS["instrument"].of_window(encoding, window) == sorted(
        parts if encoding.parts_per_sound > 1 else set(parts), key=INSTRUMENTS.index
    )
    for control in ("key", "time_signature", "tempo") if encoding.keeps_bars else ("key",):
        assert all(
            CONTROLS[control].agrees(value, notes) for value in CONTROLS[control].of_window(encoding, window)
        )


@pytest.mark.parametrize("name", ENCODINGS)
def test_key_meter_and_tempo_follow_the_window_and_the_transposition(name):
    scale = np.resize([60, 62, 64, 65, 67, 69, 71], 100)
    score = Score.from_notes(
        1,
        np.arange(200),
        1,
        np.concatenate([scale, scale + 2]),
        keys=(Key(0, 0), Key(100, 2)),
        meters=(Meter(0, 4, 4), Meter(100, 2, 4)),
        tempos=(Tempo(0, 50), Tempo(100, 180)),
    )
    encoding = get_encoding(name)

    def labels(where):
        window = window_of(encoding, encoding.encode(score), where, shift=5)[0]
        assert len(encoding.decode(window.tokens)) == 64
        return [
            CONTROLS[control].of_window(encoding, window) for control in ("key", "time_signature", "tempo")
        ]

    assert labels(0) == [["F major / D minor"], ["4/4"], ["very-slow"]]
    assert labels(0.42) == [[], [], []]
    assert labels(0.999) == [["G major / E minor"], ["2/4"], ["very-fast"]]


def test_openings_and_endings_are_drawn_about_as_often_as_any_other_bar():
    encoding = get_encoding("compact")
    song = encoding.encode(Score.from_notes(1, np.arange(640), 1, 60))
    windows = [window_of(encoding, song, where) for where in np.arange(200) / 200]
    openings = np.mean([start == 1 for _, start, _ in windows])
    endings = np.mean([END_OF_SONG in window.tokens for window, _, _ in windows])
    # A window is a tenth of the song, and half of that falls off each end.
    assert 0.04 < openings < 0.07 and 0.04 < endings < 0.07


def test_a_key_signature_that_the_notes_belie_is_no_label():
    encoding = get_encoding("compact")
    in_e_major = Score.from_notes(1, np.arange(7), 1, [64, 66, 68, 69, 71, 73, 75], keys=(Key(0, 0),))
    assert CONTROLS["key"].of_window(encoding, window_of(encoding, encoding.encode(in_e_major), 0)[0]) == []


@pytest.mark.parametrize("name", ["ensemble", "performance"])
@given(score=scores(), where=st.floats(0, 0.999))
def test_a_window_keeps_the_velocities_that_were_stated_before_it(name, score, where):
    encoding = get_encoding(name)
    song = encoding.encode(score)
    window, start, stop = window_of(encoding, song, where, max_tokens=200)
    before = encoding.ends_note[song.tokens[:start]].sum()
    whole = encoding.read(song.tokens[1:stop].astype(np.int64)).notes
    assert (encoding.read(window.tokens).notes == whole[before:]).all()


def test_a_performance_has_no_meter_or_tempo_to_ask_for():
    encoding = get_encoding("performance")
    for is_performance, expected in ((False, [["4/4"], ["fast"]]), (True, [[], []])):
        details = {"meters": (Meter(0, 4, 4),), "tempos": (Tempo(0, 117),), "is_performance": is_performance}
        window = window_of(encoding, encoding.encode(Score.from_notes(1, [0], 1, 60, **details)), 0)[0]
        assert [
            CONTROLS[name].of_window(encoding, window) for name in ("time_signature", "tempo")
        ] == expected


@pytest.mark.parametrize("name", ENCODINGS)
@settings(max_examples=30)
@given(score=scores(), room=st.sampled_from([40, 1000]), overlap=st.sampled_from([0, 0.5]))
def test_covering_windows_hold_each_note_once(name, score, room, overlap):
    encoding = get_encoding(name)
    song, found = encoding.encode(score), Counter()

    def notes(tokens):
        score = encoding.decode(tokens)
        return Counter(zip(score.duration, score.pitch, score.sound, score.velocity, strict=True))

    windows = covering(encoding, song, room, overlap)
    for window, n_old in windows:
        assert n_old < len(window.tokens) <= room and (overlap or not n_old)
        assert encoding.decode(window.tokens).onset.max(initial=0) < 64 * encoding.steps_per_beat
        found += notes(window.tokens) - notes(window.tokens[:n_old])
    assert found == notes(song.tokens) and windows[-1][0].tokens[-1] == END_OF_SONG


def test_overlapping_windows_score_exactly_the_songs_tokens():
    encoding = get_encoding("ensemble")
    song = encoding.encode(
        Score.from_notes(1, np.arange(600) // 2, 1, 60, np.arange(600) % 2, [Track(52)] * 2)
    )
    windows = covering(encoding, song, 200, 0.5)
    assert (
        np.concatenate([window.tokens[n_old:] for window, n_old in windows]).tolist()
        == song.tokens[1:].tolist()
    )
    assert min(n_old for _, n_old in windows[1:]) > 50
