from fractions import Fraction
from math import floor

import numpy as np
import pytest
from hypothesis import given

from stavemill.common import StavemillError
from stavemill.score import DRUMS, PAPER_INSTRUMENTS, Meter, Pedal, Score, Tempo, Track
from stavemill.score.instruments import INSTRUMENT_OF_SOUND, SOUND_OF_INSTRUMENT
from stavemill.score.ticks import to_seconds
from stavemill.tokenize import ENCODINGS, get_encoding
from stavemill.tokenize.grid import DURATIONS
from stavemill.tokenize.vocabulary import Vocabulary
from tests.tokenize.strategies import note_rows, scores

PAPER, COMPACT = get_encoding("paper"), get_encoding("compact")


def quantised(score):
    """The grid's rules again, a note at a time and in exact arithmetic."""
    for onset, duration, pitch, sound in note_rows(score):
        step = floor(Fraction(12 * onset, score.resolution) + Fraction(1, 2))
        nearest = min(
            DURATIONS["paper"].tolist(), key=lambda steps: abs(steps * score.resolution - 12 * duration)
        )
        yield step, nearest, pitch, sound


@given(scores())
def test_compact_gives_back_every_quantised_note(score):
    song = COMPACT.encode(score)
    assert note_rows(COMPACT.decode(song.tokens)) == sorted(quantised(score))
    assert (song.n_notes, song.n_dropped_notes) == (len(score), 0)


@given(scores())
def test_paper_gives_back_the_notes_it_can_hold_and_counts_the_rest(score):
    held = sorted(
        (*note, SOUND_OF_INSTRUMENT[INSTRUMENT_OF_SOUND[sound]])
        for *note, sound in quantised(score)
        if INSTRUMENT_OF_SOUND[sound] < 64
    )
    song = PAPER.encode(score)
    assert note_rows(PAPER.decode(song.tokens)) == held
    assert (song.n_notes, song.n_dropped_notes) == (len(held), len(score) - len(held))


@pytest.mark.parametrize("encoding", [PAPER, COMPACT])
def test_a_score_with_no_notes_round_trips(encoding):
    song = encoding.encode(Score.from_notes(4, [], [], []))
    assert song.n_notes == len(encoding.decode(song.tokens)) == 0


def test_compact_keeps_a_pickup_meters_tempos_and_drums():
    details = {
        "barlines": np.array([0, 12, 48]),
        "meters": (Meter(0, 3, 4), Meter(48, 6, 8)),
        "tempos": (Tempo(0, 100.0), Tempo(48, 60.0)),
    }
    tracks = [Track(40), Track(0, True)]
    score = Score.from_notes(
        12, [0, 12, 12, 24, 48], 12, [60, 62, 65, 64, 36], [0, 0, 0, 0, 1], tracks, **details
    )
    tokens = COMPACT.encode(score).tokens
    assert " ".join(COMPACT.vocabulary[token] for token in tokens) == (
        "start-of-song bar meter_3/4 length_12 tempo_100 position_0 instrument_40 duration_12 pitch_60 "
        "bar position_0 instrument_40 duration_12 pitch_62 pitch_65 position_12 pitch_64 "
        "bar meter_6/8 tempo_60 position_0 instrument_drums duration_12 drum_36 end-of-song"
    )
    decoded = COMPACT.decode(tokens)
    assert (decoded.meters, decoded.tempos) == (score.meters, score.tempos)
    assert decoded.barlines.tolist() == [0, 12, 48]


@pytest.mark.parametrize(
    ("controls", "prefix"),
    [
        ([], ""),
        (["genre"], "start-of-tags tag_jazz start-of-notes "),
        (["instrument"], "start-of-program program_piano start-of-notes "),
        (["genre", "instrument"], "start-of-tags tag_jazz start-of-program program_piano start-of-notes "),
    ],
)
def test_the_four_prefixes_of_figure_2(controls, prefix):
    asked = {"genre": ["jazz"], "instrument": ["piano"]}
    vocabulary = Vocabulary(PAPER.vocabulary, {}).with_controls({name: asked[name] for name in controls})
    tokens = [*vocabulary.prefix(asked), *PAPER.encode(Score.from_notes(1, [0], [2], [69])).tokens[1:]]
    assert " ".join(vocabulary.tokens[token] for token in tokens) == (
        f"start-of-song {prefix}beat_0 position_0 instrument_piano pitch_69 duration_24 end-of-song"
    )
    assert tuple(vocabulary.tokens[: len(PAPER.vocabulary)]) == PAPER.vocabulary
    assert note_rows(PAPER.decode(tokens)) == [(0, 24, 69, 0)]


def test_every_sound_has_one_name():
    assert len(PAPER_INSTRUMENTS) == 64
    assert (INSTRUMENT_OF_SOUND[SOUND_OF_INSTRUMENT] == np.arange(len(SOUND_OF_INSTRUMENT))).all()
    unnamed = np.flatnonzero(INSTRUMENT_OF_SOUND >= 64).tolist()
    assert unnamed == [76, 77, 78, *range(96, 104), *range(112, 117), *range(120, 128), DRUMS]


def test_typed_values_are_matched_loosely_and_unknown_ones_list_the_choices():
    choices = {
        "genre": ["folk", "r&b, funk & soul"],
        "composer": ["Schubert, Franz"],
        "key": ["F major / D minor"],
        "tempo": ["moderate"],
        "instrument": ["english-horn", "violin"],
    }
    vocabulary = Vocabulary(COMPACT.vocabulary, {}).with_controls(choices)
    typed = {"genre": ["RB-funk-soul"], "composer": ["franz schubert"], "key": ["Dm"], "tempo": 96.5}
    assert vocabulary.check({**typed, "instrument": "English Horn"}) == {
        **choices,
        "genre": ["r&b, funk & soul"],
        "instrument": ["english-horn"],
    }
    with pytest.raises(StavemillError, match=r"'tuba'.*english-horn; violin"):
        vocabulary.check({"instrument": ["tuba"]})
    with pytest.raises(StavemillError, match="no rating control"):
        vocabulary.check({"rating": ["top"]})
    with pytest.raises(StavemillError, match="no control called 'genres'"):
        vocabulary.check({"genres": ["folk"]})


def test_stored_options_decide_the_tokens_and_none_mean_the_first_release():
    assert get_encoding("compact", {}) is get_encoding("compact", COMPACT.options) is COMPACT
    assert len(get_encoding("compact", {"max_bar_beats": 17}).vocabulary) == len(COMPACT.vocabulary) + 24
    with pytest.raises(StavemillError, match=r"'lyrics'.*Upgrade"):
        get_encoding("compact", {"lyrics": True})


def spelt(encoding, score):
    return " ".join(encoding.vocabulary[token] for token in encoding.encode(score).tokens[1:-1])


@pytest.mark.parametrize(("name", "steps", "levels"), [("ensemble", 12, 8), ("performance", 48, 32)])
@given(score=scores())
def test_each_part_comes_back_apart_with_its_touch(name, steps, levels, score):
    encoding = get_encoding(name)
    decoded, parts = encoding.notes(encoding.encode(score).tokens)
    assert decoded.resolution == steps and len(decoded.tracks) == len(set(score.track.tolist()))
    for track, part in enumerate(encoding.parts_of(score.tracks)):
        before, after = score.select(score.track == track), decoded.select(parts[decoded.track] == part)
        onsets = (before.onset * steps / before.resolution + 0.5).astype(int)
        velocities = np.clip(np.ceil(before.velocity * levels / 128 - 0.5).clip(1) * 128 / levels, 0, 127)
        expected = sorted(zip(onsets, before.pitch, before.sound, velocities, strict=True))
        assert sorted(zip(after.onset, after.pitch, after.sound, after.velocity, strict=True)) == expected


def test_ensemble_writes_a_part_and_its_velocity_only_when_they_change():
    violins = [Track(40), Track(40)]
    score = Score.from_notes(
        1,
        [0, 0, 1, 1, 4, 5],
        1,
        [72, 60, 74, 62, 64, 76],
        [0, 1, 0, 1, 1, 0],
        violins,
        [80, 49, 80, 96, 96, 80],
    )
    assert spelt(get_encoding("ensemble"), score) == (
        "bar meter_4/4 tempo_120 position_0 instrument_40 velocity_80 duration_12 pitch_72 part_2 velocity_48 "
        "pitch_60 position_12 part_1 pitch_74 part_2 velocity_96 pitch_62 "
        "bar position_0 instrument_40 part_2 duration_12 pitch_64 position_12 part_1 pitch_76"
    )


def test_a_long_performance_keeps_time_to_six_milliseconds():
    onset = np.sort(np.random.default_rng(0).integers(0, 384 * 900, 500))
    score = Score.from_notes(384, onset, 100, 60, tempos=(Tempo(0, 60e6 / 512_820),), is_performance=True)
    decoded = get_encoding("performance").decode(get_encoding("performance").encode(score).tokens)
    assert np.abs(to_seconds(decoded, decoded.onset) - to_seconds(score, onset)).max() < 0.006


def test_only_performance_holds_a_note_until_the_pedal_lifts():
    score = Score.from_notes(480, [0, 485], 240, [60, 64], pedals=(Pedal(0, 0, 960),))
    lengths = {name: get_encoding(name).decode(get_encoding(name).encode(score).tokens) for name in ENCODINGS}
    assert lengths["performance"].duration.tolist() == [96, 48] and lengths["ensemble"].duration.tolist() == [
        6,
        6,
    ]


@pytest.mark.parametrize("name", ENCODINGS)
def test_any_tokens_decode_to_a_sound_score(name):
    encoding, rng = get_encoding(name), np.random.default_rng(0)
    # Kinds are drawn evenly, or a bar line would hardly occur.
    chances = 1 / np.bincount(encoding.kinds)[encoding.kinds]
    whole = encoding.encode(Score.from_notes(1, np.arange(30), 1, 60)).tokens
    for length in range(200):
        noise = rng.choice(len(chances), length, p=chances / chances.sum())
        for tokens in (noise, np.delete(whole, rng.integers(0, len(whole), 9)), [*noise, -1, 10**6]):
            score = encoding.decode(tokens)
            assert (
                (score.duration > 0).all()
                and (score.onset >= 0).all()
                and (np.diff(score.barlines) > 0).all()
            )
            assert len(encoding.decode(encoding.encode(score).tokens)) == len(score)
    assert len(encoding.decode(np.delete(whole, -2))) == 29
