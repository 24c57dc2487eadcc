"""Continuing, accompanying and rewriting give the user's own music back as it was."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from stavemill.common import StavemillError
from stavemill.generate import Request
from stavemill.generate.tasks import task_for
from stavemill.inputs.layout import Infill
from stavemill.inputs.masking import mask
from stavemill.inputs.plan import NoteTable, with_parts
from stavemill.score import Meter, Score, Tempo, Track
from stavemill.score.bars import bar_edges
from stavemill.tokenize.encoding import END_OF_SONG
from tests.formats.midi.songs import shifted_song
from tests.generate.bands import assert_within_limits, exact_notes, instrument_of, marks, played_duet, quintet


def new_notes(score, own):
    """Which of a score's notes are not the user's, all of which it must hold."""
    theirs = exact_notes(own)
    assert theirs <= exact_notes(score) and score.tracks[: len(own.tracks)] == own.tracks
    assert marks(score) == marks(own)
    alone = (score.select(np.arange(len(score)) == note) for note in range(len(score)))
    return np.array([not exact_notes(note) <= theirs for note in alone])


def test_a_continuation_goes_on_with_the_tunes_parts_and_those_asked_for(generator):
    own = played_duet()
    request = Request({"instrument": ["bass", "violin"]}, n=3, seed=0, beats=30, prompt=own)
    for sample in generator.generate(request):
        score = sample.score
        is_new = new_notes(score, own)
        assert set(score.track[is_new]) == {0, 1, 2} and instrument_of(score, 2) == "bass"
        assert score.onset[is_new].min() / score.resolution >= own.end_tick / own.resolution
        assert (score.barlines[: len(own.barlines)] / score.resolution == own.barlines / own.resolution).all()
        assert_within_limits(score, generator.run.limits, is_new)
        assert sorted(sample.record["prefix"]["instrument"]) == ["bass", "piano", "violin"]


def test_a_continuation_can_change_meter_and_tempo_and_close(ensemble):
    own = played_duet()
    request = Request({"time_signature": "6/8", "tempo": 52}, seed=0, beats=7, prompt=own, ending=True)
    score = ensemble.generate(request)[0].score
    start = 44 * score.resolution
    assert (score.meters[-1], score.tempos[-1]) == (Meter(start, 6, 8), Tempo(start, 52))
    assert (score.barlines[-2:] - start).tolist() == [0, 3 * score.resolution]


@pytest.mark.parametrize("n_bars", [6, 40])
def test_an_accompaniment_is_new_parts_under_the_whole_score(barred, n_bars):
    own = played_duet(n_bars)
    for sample in barred.generate(Request({"instrument": ["violin", "bass"]}, n=3, seed=0, accompany=own)):
        score = sample.score
        is_new = new_notes(score, own)
        assert set(score.track[is_new]) == {2, 3} and [track.name for track in score.tracks[2:]] == [
            "violin",
            "bass",
        ]
        assert score.end_tick / score.resolution <= (own.barlines[-1] + 2000) / own.resolution
        edges = bar_edges(score)
        for part in (score.select(score.track == track) for track in (2, 3)):
            sounds = (part.onset < edges[5:, None]) & (part.onset + part.duration > edges[:-5, None])
            assert sounds.any(axis=1).all(), "It rests for five bars."
        assert_within_limits(score, barred.run.limits, is_new)
        assert sample.record["ended"] == "filled"


@pytest.mark.parametrize(
    ("bars", "beats", "options", "tracks"),
    [
        ((5, 8), (13, 28), {}, [0, 1]),
        ((0, 0), (0, 1), {"parts": [1]}, [1]),
        ((12, 12), (40, 44), {"controls": {"instrument": "solo fiddle"}}, [0]),
        (None, (0, 44), {"controls": {"instrument": "Piano"}}, [1]),
    ],
)
def test_rewriting_changes_the_chosen_bars_of_the_chosen_parts_and_nothing_else(
    barred, bars, beats, options, tracks
):
    own = played_duet()
    start, end = np.multiply(beats, own.resolution)
    kept = own.select((own.onset < start) | (own.onset >= end) | ~np.isin(own.track, tracks))
    for sample in barred.generate(Request(n=3, seed=0, rewrite=own, bars=bars, **options)):
        score = sample.score
        new = score.select(new_notes(score, kept))
        assert sorted(set(new.track)) == tracks == sample.record["parts"] and len(score.tracks) == 2
        assert beats[0] <= new.onset.min() / new.resolution and new.end_tick / new.resolution <= beats[1]
        for track in tracks:
            ours, theirs = new.select(new.track == track), own.select(own.track == track)
            assert theirs.pitch.min() - 6 <= ours.pitch.min() and ours.pitch.max() <= theirs.pitch.max() + 6
            assert (ours.onset[1:] >= (ours.onset + ours.duration)[:-1]).all()


@pytest.mark.parametrize("task", ["prompt", "accompany", "rewrite"])
def test_new_notes_keep_to_a_shifted_beat(ensemble, task):
    own = shifted_song(437, n_bars=4)
    asked = {"prompt": {"beats": 8}, "accompany": {}, "rewrite": {"bars": (2, 2)}}[task]
    score = ensemble.generate(Request(seed=0, **{task: own}, **asked))[0].score
    kept = own.select(own.onset < 437 + 1920) if task == "rewrite" else own
    assert exact_notes(kept) <= exact_notes(score) and score.resolution == own.resolution
    new = np.array([float(note[0]) for note in exact_notes(score) - exact_notes(own)]) * 480
    assert len(new) and not ((np.rint(new[new > 0]) - 437) % 40).any()
    assert score.barlines[:5].tolist() == own.barlines.tolist()


def test_a_note_held_into_the_rewritten_bars_is_left_room(ensemble):
    own = Score.from_notes(1, [0, 8, 12], [7, 1, 1], 60, tracks=played_duet().tracks[:1], title="Held")
    for sample in ensemble.generate(Request(n=8, seed=0, rewrite=own, bars=(2, 3))):
        assert_within_limits(
            sample.score, ensemble.run.limits, new_notes(sample.score, own.select(own.onset != 8))
        )


def test_the_model_is_asked_just_as_it_was_trained(planned):
    run, own = planned.run, quintet(0)
    own = own.select((own.track < 2) & (own.onset < 24))
    task = task_for(run, Request(rewrite=own, bars=(2, 2), parts=[1]), planned.sketchbook)
    window = task.piece({}, np.random.default_rng(0)).next_windows()[0]
    asked = window.tokens

    bars, rows, _ = run.encoding.tabulate(own)
    hidden = ((own.track == 1) & (own.onset // 8 == 1))[rows]
    masked = mask(run.encoding, bars, hidden, range(1, 2), ends_song=True)
    trained = run.layout.window({}, masked.missing, Infill(masked.given, masked.gap, ["violin"])).tokens
    assert asked.tolist() == trained[: len(asked)].tolist() and run.vocabulary.tokens[asked[-1]] == "gap"
    missing = NoteTable.of(run.encoding, run.encoding.read(masked.missing[masked.missing != END_OF_SONG]))
    labelled = with_parts(window.plan, missing, run.layout.turns)
    assert window.plan.is_for_answer and window.plan.parts.tolist() == labelled.parts.tolist()
    assert window.plan.playing.tolist() == labelled.playing.tolist()


def test_a_bar_too_dense_for_the_window_is_still_accompanied(ensemble):
    own = Score.from_notes(12, np.arange(1500) // 16, 1, 30 + np.arange(1500) % 64, title="Dense")
    score = ensemble.generate(Request({"instrument": "bass"}, seed=0, accompany=own))[0].score
    assert exact_notes(own) < exact_notes(score)


def test_parts_that_an_encoding_merges_are_rewritten_one_at_a_time(untrained):
    with pytest.raises(StavemillError, match="one at a time"):
        untrained("compact").generate(Request(rewrite=quintet(0), bars=(1, 1)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bars": (5, 13)}, "has bars 0 to 12"),
        ({"bars": (6, 5)}, "has bars 0 to 12"),
        ({}, "whole score"),
        ({"parts": [2]}, "tracks 0 to 1"),
        ({"controls": {"instrument": "tuba"}}, "Solo fiddle; Left hand; violin; piano"),
        ({"controls": {"tempo": 100}}, "its own tempo"),
        ({"beats": 8}, "keeps its length"),
        ({"prompt": quintet(0)}, "one at a time"),
        ({"rewrite": None, "bars": (1, 2)}, "Give one"),
        ({"rewrite": Score.from_notes(1, [], [], [])}, "no notes"),
        (
            {"rewrite": replace(quintet(0), barlines=np.arange(0, 80, 8)), "bars": (8, 9)},
            "after the score's last note",
        ),
    ],
)
def test_a_request_that_cannot_be_met_says_why(ensemble, options, message):
    with pytest.raises(StavemillError, match=message):
        ensemble.generate(Request(**{"rewrite": played_duet(), **options}))


def test_a_reluctant_accompanist_comes_in_at_once_and_never_rests_for_long(prefixed):
    own, reluctance = quintet(0), torch.zeros(prefixed.model.vocabulary_size)
    own = replace(own, onset=own.onset * 4, title="Slow")
    reluctance[prefixed.run.vocabulary.tokens.index("bar")] = 50
    with prefixed.model.head.register_forward_hook(lambda _, __, logits: logits + reluctance):
        samples = prefixed.generate_each([{"instrument": "bass"}, {}], Request(seed=0, accompany=own))
    for sample in samples:
        new = sample.score.select(sample.score.track >= 5)
        rests = np.append(new.onset[1:], 80 * new.resolution) - new.onset - new.duration
        assert new.onset[0] == 0 and rests.max() < 20 * new.resolution


def test_unnamed_accompanists_are_few_and_new_parts_have_names_of_their_own(ensemble):
    first = ensemble.generate(Request({"instrument": ["violin", "violin", "bass"]}, seed=0, beats=8))[0].score
    again = ensemble.generate(Request({"instrument": ["violin", "bass"]}, seed=0, accompany=first))[0].score
    assert [track.name for track in again.tracks] == ["violin 1", "violin 2", "bass", "violin 3", "bass 2"]
    assert 2 < len(ensemble.generate(Request(seed=0, accompany=played_duet()))[0].score.tracks) <= 2 + 3


def test_guidance_follows_the_given_notes(ensemble):
    run = ensemble.run
    piece = task_for(
        run, Request({"instrument": "bass"}, accompany=played_duet()), ensemble.sketchbook
    ).piece({}, np.random.default_rng(0))
    told, alone = (window.tokens for window in piece.next_windows())
    assert len(run.encoding.decode(told)) > 10 and len(run.encoding.decode(alone)) == 0
    record = ensemble.generate(Request(rewrite=played_duet(), bars=(1, 1), guidance=3))[0].record
    assert record["guidance"] == 3


def test_notes_played_just_across_a_bar_line_count_as_the_player_meant(ensemble):
    own = Score.from_notes(100, [0, 400, 798, 1100], [90, 90, 90, 112], 60, title="Played")
    rewritten = ensemble.generate(Request(seed=0, rewrite=own, bars=(2, 2)))[0].score
    assert_within_limits(rewritten, ensemble.run.limits, new_notes(rewritten, own.select(own.onset != 400)))
    assert task_for(ensemble.run, Request(prompt=own), ensemble.sketchbook).start_step == 12 * 12


def test_a_player_need_not_use_a_sound_that_those_bars_lack(ensemble):
    tracks = [Track(40, name="First"), Track(45, name="First"), Track(42, name="Cello")]
    own = Score.from_notes(1, [0, 0, 4, 4, 8], 1, 60, [0, 2, 0, 2, 1], tracks)
    for bar, track in ((1, 0), (3, 1)):
        sample = ensemble.generate(Request({"instrument": "first"}, seed=0, rewrite=own, bars=(bar, bar)))[0]
        assert sample.record["parts"] == [track]


def test_music_in_a_meter_that_the_encoding_lacks_goes_on_in_common_time(ensemble):
    own = Score.from_notes(8, np.arange(14), 1, 60, meters=(Meter(0, 7, 32),))
    score = ensemble.generate(Request(seed=0, beats=8, prompt=own))[0].score
    assert [meter[1:] for meter in score.meters] == [(7, 32), (4, 4)] and score.meters[
        1
    ].tick in score.barlines
