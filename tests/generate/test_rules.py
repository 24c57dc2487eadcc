"""What is asked for is what comes out, of a model that has learnt nothing."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from stavemill.common import StavemillError
from stavemill.generate import Generator, Request
from stavemill.generate.constraints import limits_by_sound
from stavemill.score import Key, Meter, Tempo
from stavemill.tokenize.controls import CONTROLS
from tests.generate.bands import QUARTET, RANGES, assert_within_limits, instrument_of


def parts(score):
    return [instrument_of(score, track) for track in range(len(score.tracks))]


def test_a_run_knows_the_range_and_the_chords_of_its_training_songs(ensemble):
    for name, (lowest, highest) in RANGES.items():
        assert ensemble.run.limits[name] == {"lowest": lowest, "highest": highest, "at_once": 1}


def test_no_limit_goes_below_what_notation_can_show():
    assert limits_by_sound({"piano": {"lowest": 0, "highest": 5, "at_once": 3}})[0][:3] == (12, 12, 1)


@pytest.mark.parametrize(("beats", "temperature"), [(1, 1), (5, 0), (40, 3), (None, 1)])
def test_each_part_asked_for_plays_and_no_other_and_all_keep_their_limits(generator, beats, temperature):
    rng, names = np.random.default_rng(beats), generator.choices["instrument"]
    can_repeat = generator.run.encoding.parts_per_sound > 1
    bands = [rng.choice(names, rng.integers(1, 6), replace=can_repeat).tolist() for _ in range(8)]
    request = Request(seed=0, beats=beats, temperature=temperature)
    for band, sample in zip(
        bands, generator.generate_each([{"instrument": b} for b in bands], request), strict=True
    ):
        assert Counter(parts(sample.score)) == Counter(band)
        assert sample.score.onset.max() < (beats or 80) * sample.score.resolution
        assert_within_limits(sample.score, generator.run.limits)


def test_no_note_outlasts_the_last_bar(barred):
    for sample in barred.generate(Request({"time_signature": "3/4"}, n=6, seed=0, beats=5)):
        assert sample.score.end_tick < 8 * sample.score.resolution


def test_with_nothing_asked_only_instruments_of_the_training_songs_play(generator):
    for sample in generator.generate(Request(n=6, seed=0, beats=30)):
        assert_within_limits(sample.score, generator.run.limits)


def test_a_quartet_is_four_named_tracks_under_a_title(ensemble, untrained):
    score = ensemble.generate(Request({"instrument": QUARTET[::-1], "genre": "folk"}, seed=0, beats=4))[
        0
    ].score
    assert [track.name for track in score.tracks] == ["cello", "viola", "violin 1", "violin 2"]
    assert score.title == "Folk for cello, viola and 2 violins"
    with pytest.raises(StavemillError, match="--encoding ensemble"):
        untrained("compact").generate(Request({"instrument": QUARTET}))


def test_every_meter_and_tempo_on_offer_comes_out(barred):
    choices = barred.choices
    asked = [
        {"time_signature": [meter], "tempo": [pace]}
        for meter in choices["time_signature"]
        for pace in choices["tempo"]
    ]
    assert len(asked) > 8
    for controls, sample in zip(asked, barred.generate_each(asked, Request(seed=0, beats=40)), strict=True):
        score, (meter,) = sample.score, sample.score.meters
        assert all(CONTROLS[name].agrees(value, score) for name, (value,) in controls.items())
        assert set(np.diff(score.barlines)[1:]) <= {
            4 * score.resolution * meter.numerator // meter.denominator
        }


@pytest.mark.parametrize(
    ("typed", "key"),
    [
        ("D minor", Key(0, -1, "minor")),
        ("Gb", Key(0, -6, "major")),
        ("D# major", Key(0, -3, "major")),
        ("B major / G# minor", Key(0, 5)),
    ],
)
def test_the_key_and_a_tempo_in_numbers_are_written_as_they_were_asked_for(barred, typed, key):
    score = barred.generate(Request({"key": typed, "tempo": 97.5}, seed=0, beats=8))[0].score
    (written,) = score.keys
    assert written == key._replace(mode=key.mode or written.mode) and score.tempos == (Tempo(0, 97.5),)


def test_with_the_aids_off_the_model_is_on_its_own(ensemble, prefixed):
    controls = {"instrument": ["violin"], "time_signature": "3/4", "tempo": 100, "key": "D"}
    assert len(ensemble.generate(Request(controls, seed=0, beats=16, aids=False))[0].score.instruments) > 1
    sample = prefixed.generate(Request(controls, seed=0, beats=16, aids=False))[0]
    score = sample.score
    assert len(score.instruments) > 1 and not score.keys and not sample.record["aids"]
    assert score.meters[0] != Meter(0, 3, 4) and score.tempos[0] != Tempo(0, 100)


def test_without_the_mask_others_may_join_the_parts_asked_for(generator):
    samples = generator.generate(
        Request({"instrument": ("Violin",)}, n=4, seed=0, beats=8, mask_instruments=False)
    )
    assert all("violin" in sample.score.instruments for sample in samples)
    assert max(len(sample.score.instruments) for sample in samples) > 1


@pytest.mark.parametrize(("beats", "meter", "n_bars"), [(2, "3/4", 1), (10, "3/4", 3), (41, "5/4", 8)])
def test_an_ending_fills_the_last_whole_bar_and_nothing_outlasts_it(barred, beats, meter, n_bars):
    controls = {"instrument": ["piano", "cello"], "time_signature": meter}
    for sample in barred.generate(Request(controls, n=6, seed=0, beats=beats, ending=True)):
        score = sample.score
        assert sample.record["ended"] == "end-of-song" and len(score.tracks) == 2
        assert len(score.barlines) == n_bars and score.end_tick <= beats * score.resolution
        assert_within_limits(score, barred.run.limits)


def test_progress_only_rises_through_an_ending_and_a_piece_does_not_depend_on_its_batch(ensemble):
    shares, request = [], Request({"time_signature": "3/4"}, n=2, seed=0, beats=12, ending=True)
    together = ensemble.generate(request, shares.append)
    assert shares == sorted(shares) and shares[-1] == 1
    assert together[0].tokens.tolist() == ensemble.generate(replace(request, n=1))[0].tokens.tolist()


def test_a_model_without_lanes_is_told_how_many_bars_are_left(prefixed):
    read, names = [], prefixed.run.vocabulary.tokens
    with prefixed.model.embedding.register_forward_hook(
        lambda _, inputs, __: read.append(inputs[0][-1:].tolist())
    ):
        prefixed.generate(Request({"time_signature": "3/4"}, seed=0, beats=15, ending=True, guidance=1))
    cues = [names[token] for tokens in read for token in tokens if names[token].startswith("bars-left")]
    assert list(dict.fromkeys(cues)) == ["bars-left_4", "bars-left_3", "bars-left_2", "bars-left_1"]


def test_the_record_says_how_a_sample_ended_and_from_which_checkpoint(ensemble):
    record = ensemble.generate(Request(seed=0, beats=4, ending=False))[0].record
    assert (record["ended"], record["checkpoint"]["step"]) == ("length", 1)


def test_a_run_that_was_not_trained_for_it_says_so(prefixed):
    plain = Generator(replace(prefixed.run, settings=replace(prefixed.run.settings, fill=0.0)))
    score = prefixed.generate(Request(seed=0, beats=4))[0].score
    assert prefixed.can_fill and not plain.can_fill
    for task in ({"ending": True}, {"accompany": score}, {"rewrite": score}):
        with pytest.raises(StavemillError, match="was not trained to"):
            plain.generate(Request(**task))


def test_a_model_that_loves_one_pitch_still_never_doubles_it(generator):
    limits = {"piano": {"lowest": 60, "highest": 72, "at_once": 4}}
    stubborn, love = (
        Generator(replace(generator.run, limits=limits)),
        torch.zeros(generator.model.vocabulary_size),
    )
    love[generator.run.encoding.vocabulary.index("pitch_64")] = 30
    with stubborn.model.head.register_forward_hook(lambda _, __, logits: logits + love):
        score = stubborn.generate(Request({"instrument": "piano"}, seed=0, beats=32))[0].score
    assert 64 in score.pitch and len(set(score.pitch)) > 1
    assert_within_limits(score, limits)
