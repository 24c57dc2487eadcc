"""A plan is followed, even by a model that has learnt nothing."""

from dataclasses import replace

import numpy as np
import pytest

from stavemill.common import StavemillError
from stavemill.generate import Generator, Request
from stavemill.generate.constraints import limits_by_sound
from stavemill.generate.planning.options import VOICES, parse_progression, parse_ranges
from stavemill.score import Meter, Score, Tempo, Track, regular_barlines
from stavemill.score.chords import ChordSymbol, parse_chord
from tests.generate.bands import choir, exact_notes, sounding

BAND = {"instrument": ["piano", "bass"], "time_signature": "4/4"}


def tune(pitches, **details):
    meters = (Meter(0, 4, 4),)
    barlines = regular_barlines(meters, len(pitches), 1)
    return Score.from_notes(
        1,
        np.arange(len(pitches)),
        1,
        pitches,
        tracks=[Track(40)],
        meters=meters,
        barlines=barlines,
        **details,
    )


def struck(score, beat):
    return score.select(score.onset == beat * score.resolution)


def bar_of(score, bar, beats=4):
    notes = exact_notes(score)
    return {(round(onset - bar * beats, 6), *rest) for onset, *rest in notes if onset // beats == bar}


def test_typed_chords_are_played_over_their_bass_and_written_above_the_bars(planned):
    request = Request(BAND, n=3, seed=0, beats=24, chords="C | Am/E | F G")
    for sample in planned.generate(request):
        score = sample.score
        symbols = [(symbol.tick / score.resolution, symbol.chord) for symbol in score.chords]
        assert [(beat, chord.name) for beat, chord in symbols[:5]] == [
            (0, "C"), (4, "Am/E"), (8, "F"), (10, "G"), (12, "C"),
        ]  # fmt: skip
        for beat, chord in symbols:
            assert set(struck(score, beat).pitch % 12) <= set(chord.pitch_classes)
            assert sounding(score, beat).pitch.min() % 12 == chord.bass


def test_a_tune_alone_turns_to_the_root_or_third_that_its_chord_still_lacks(builtin):
    """It takes a model that has learnt to play on the beat."""
    request = Request(n=8, seed=0, chords="Db | F#m | B | Eb", like=tune([72] * 16), ending=False)
    supplied = []
    for sample in Generator(builtin).generate(request):
        for bar, lacking in enumerate([{1, 5}, {6, 9}, {11, 3}, {3, 7}]):
            for onset, _, pitch, *_ in sorted(bar_of(sample.score, bar)):
                if lacking and onset in (2, 3):
                    supplied.append(pitch % 12 in lacking)
                lacking -= {pitch % 12}
    assert len(supplied) >= 6 and all(supplied)


def test_a_lead_sheets_chords_are_played_unless_they_are_passed_over(ensemble):
    symbols = tuple(
        ChordSymbol(4 * bar, parse_chord(name)) for bar, name in enumerate(["Db", "F#m", "B", "Eb"])
    )
    request = Request({"instrument": "bass"}, seed=0, accompany=tune([72] * 16, chords=symbols))

    def roots(request):
        score = ensemble.generate(request)[0].score
        return [sounding(score, 4 * bar).pitch.min() % 12 for bar in range(4)]

    assert roots(request) == [1, 6, 11, 3] != roots(replace(request, use_chords=False))


@pytest.mark.parametrize(("key", "triad"), [("D minor", [2, 5, 9]), ("F major", [5, 9, 0])])
def test_a_new_piece_is_whole_bars_that_close_in_its_key_and_every_part_keeps_playing(planned, key, triad):
    for sample in planned.generate(Request(BAND | {"key": key}, n=3, seed=0, beats=26)):
        score, last = sample.score, struck(sample.score, 20)
        assert (score.barlines / score.resolution).tolist() == [0, 4, 8, 12, 16, 20]
        assert last.pitch.min() % 12 == triad[0] and set(last.pitch % 12) <= set(triad)
        assert sounding(score, 16).pitch.min() % 12 == triad[2]
        assert score.onset.max() == 20 * score.resolution and score.end_tick == 24 * score.resolution
        assert all({note[-1] for note in bar_of(score, bar)} == {0, 1} for bar in range(6))


def test_one_player_holds_only_what_a_player_can_whatever_the_training_files_did():
    sections = {name: {"lowest": 55, "highest": 90, "at_once": 6} for name in ("flute", "violin", "strings")}
    limits = limits_by_sound(sections)
    assert [limits[program].at_once for program in (73, 40, 48)] == [1, 2, 6]


def test_a_pickup_comes_only_when_asked_for(ensemble):
    score = ensemble.generate(Request(BAND, seed=0, beats=8, pickup=True))[0].score
    assert (score.barlines / score.resolution).tolist() == [0, 1, 5] and score.onset[0] < score.resolution


def test_a_parts_density_and_range_are_its_own(planned):
    def piano(**asked):
        score = planned.generate(Request(BAND, seed=0, beats=16, ending=False, **asked))[0].score
        return score.select(score.track == 0), score.select(score.track == 1)

    (thin, bass), (thick, same_bass) = piano(density="piano=low"), piano(density={"piano": "high"})
    assert len(thick) > 2.5 * len(thin) and abs(len(bass) - len(same_bass)) <= 4
    narrow, bass = piano(ranges="piano=C5-G5")
    assert narrow.pitch.min() >= 72 and narrow.pitch.max() <= 79 and bass.pitch.max() < 60


def test_an_instrument_answers_to_its_everyday_name(ensemble):
    request = Request({"instrument": "Fiddle"}, seed=0, beats=8, ranges="fiddle=C5-G5")
    score = ensemble.generate(request)[0].score
    assert list(score.instruments) == ["violin"] and set(score.pitch) <= set(range(72, 80))
    again = ensemble.generate(Request({"instrument": "fiddle"}, seed=0, rewrite=score, bars=(1, 1)))[0].score
    assert exact_notes(again) != exact_notes(score)


def test_a_form_brings_its_sections_back(planned):
    score = planned.generate(Request(BAND, seed=0, beats=12, form="a-a-b-a"))[0].score
    bars = [bar_of(score, bar) for bar in range(12)]
    assert bars[0:3] == bars[3:6] != bars[6:9] and bars[9] == bars[0] and bars[11] != bars[2]


def test_a_new_section_avoids_the_notes_that_the_first_had_on_its_beats(builtin):
    controls = {"instrument": "violin", "time_signature": "4/4"}
    request = Request(controls, n=32, seed=0, beats=8, form="AB", ending=False, ranges="C5-D5")
    beats = [
        (struck(sample.score, beat).pitch, struck(sample.score, beat + 8).pitch)
        for sample in Generator(builtin).generate(request)
        for beat in range(8)
    ]
    alike = [first.min() in second for first, second in beats if len(first) and len(second)]
    assert len(alike) >= 20 and not any(alike)


def test_a_piece_like_another_has_its_bars_band_and_chords_and_other_notes(ensemble):
    model = choir(1).select(choir(1).track >= 4)
    score = ensemble.generate(Request(seed=0, like=model))[0].score
    assert score.instruments == model.instruments and score.meters == model.meters
    assert len(score.barlines) == len(model.barlines) and abs(len(score) - len(model)) < len(model) / 5
    for beat in range(0, 24, 4):
        theirs, ours = (each.pitch[~each.is_drum] % 12 for each in (struck(model, beat), struck(score, beat)))
        assert set(ours) <= set(theirs)
    assert exact_notes(score) != exact_notes(model)


def test_a_tune_is_harmonised_under_it_in_three_voices_to_a_cadence(planned):
    own = tune([72, 74, 76, 77, 79, 77, 76, 74, 72, 76, 74, 72])
    for sample in planned.generate(
        Request({"instrument": ["Bass", "alto", "tenor"]}, n=3, seed=0, accompany=own)
    ):
        score = sample.score
        assert [track.name for track in score.tracks[1:]] == ["Alto", "Tenor", "Bass"]
        for track, voice in enumerate(list(VOICES.values())[1:], 1):
            pitches = score.pitch[score.track == track]
            assert voice.lowest <= pitches.min() and pitches.max() <= voice.highest
        for tick in np.unique(score.onset):
            chord = sounding(score, tick / score.resolution)
            assert (np.diff(chord.pitch[chord.track.argsort()]) <= 0).all()
        assert [sounding(score, beat).pitch.min() % 12 for beat in (10, 11)] == [7, 0]


def test_a_tune_without_chords_is_given_ones_that_hold_its_notes(ensemble):
    arpeggios = [(72, 76, 79, 76), (77, 81, 72, 81), (79, 74, 71, 74), (72, 76, 79, 72)]
    own = tune([pitch for bar in arpeggios for pitch in bar])
    score = ensemble.generate(Request({"instrument": "bass"}, seed=0, accompany=own, ending=False))[0].score
    assert [sounding(score, 4 * bar).pitch.min() % 12 for bar in range(4)] == [0, 5, 7, 0]


def test_added_parts_wait_through_a_silent_opening(ensemble):
    own = tune([72] * 16).select(np.arange(16) >= 8)
    score = ensemble.generate(Request({"instrument": "bass"}, seed=0, accompany=own))[0].score
    assert score.onset.min() == 8 * score.resolution


def test_a_rewrite_owns_an_early_downbeat_and_keeps_to_the_parts_drums_and_loudness(barred):
    onset = np.arange(16) * 480 - 25 * (np.arange(16) % 4 == 0) * (np.arange(16) > 0)
    own = Score.from_notes(480, onset, 100, np.tile([38, 42], 8), tracks=[Track(0, True)], velocity=20)
    for sample in barred.generate(Request(n=3, seed=0, rewrite=own, bars=(2, 2))):
        score = sample.score
        assert 4 * 480 - 25 not in score.onset * 480 / score.resolution
        assert 8 * 480 - 25 in score.onset * 480 / score.resolution
        assert set(score.pitch) == {38, 42} and set(score.velocity) == {20}


def test_a_rewrite_that_cannot_change_anything_says_so(ensemble):
    own = Score.from_notes(12, np.arange(96), 1, 42, tracks=[Track(0, True)])
    first = Score.from_notes(1, [0, 4], 1, 42, tracks=[Track(0, True)])
    stuck = ensemble.generate(Request(seed=0, rewrite=first, bars=(2, 2), ending=False, temperature=0))[0]
    again = ensemble.generate(Request(seed=0, rewrite=stuck.score, bars=(2, 2), ending=False, temperature=0))[
        0
    ]
    assert again.record["unchanged"] and exact_notes(again.score) == exact_notes(stuck.score)
    assert not ensemble.generate(Request(seed=0, rewrite=own, bars=(2, 2), density="low"))[0].record[
        "unchanged"
    ]


def test_music_goes_on_at_the_tempo_before_its_ritardando(barred):
    own = tune([72] * 16, tempos=(Tempo(0, 120), Tempo(13, 100), Tempo(14, 70), Tempo(15, 40)))
    score = barred.generate(Request(seed=0, beats=4, prompt=own))[0].score
    assert score.tempos[-1] == Tempo(16 * score.resolution, 120)


def test_a_performance_goes_on_without_waiting_for_a_bar_line(barred):
    own = Score.from_notes(100, np.arange(9) * 97, 120, 60, is_performance=True)
    score = barred.generate(Request(seed=0, beats=4, prompt=own))[0].score
    assert score.onset[9] / score.resolution >= 9 and score.end_tick / score.resolution <= 13


@pytest.mark.parametrize("typed", ["C | Am | F G | %", "|: C | Am | F, G | % :|", "C\nAm\nF - G\nF G"])
def test_a_progression_is_read_as_musicians_write_it(typed):
    names = [[chord.name for chord in bar] for bar in parse_progression(typed)]
    assert names == [["C"], ["Am"], ["F", "G"], ["F", "G"]]


def test_ranges_are_read_as_names_or_numbers():
    assert parse_ranges("cello = c2 to G3; Bb3-70") == {"cello": (36, 55), "": (58, 70)}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"chords": "C | Hx"}, "Hx"),
        ({"chords": "% | C"}, "cannot start"),
        ({"density": "thick"}, "low, medium or high"),
        ({"density": "tuba=low"}, "choose from: piano; bass"),
        ({"ranges": "G3-C2"}, "from a low note"),
        ({"form": "A1"}, "a letter for each"),
        ({"form": "AB", "prompt": tune([60] * 4)}, "Only a new piece"),
        ({"like": tune([60] * 4)}, "leave out the time signature"),
    ],
)
def test_a_plan_that_cannot_be_made_says_why(ensemble, asked, message):
    with pytest.raises(StavemillError, match=message):
        ensemble.generate(Request(BAND, **asked))


def test_a_run_without_lanes_refuses_a_plan(prefixed):
    with pytest.raises(StavemillError, match="no lanes, so it cannot be asked for chords"):
        prefixed.generate(Request(chords="C"))
