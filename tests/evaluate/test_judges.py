"""The genre classifier, the copy finder and the adherence measures, on music whose answer is known."""

import math
from dataclasses import replace

import numpy as np
import pytest

from stavemill.common import parallel
from stavemill.evaluate.conditions import askable, draw_conditions
from stavemill.evaluate.excerpts import plain_notes
from stavemill.evaluate.measures.adherence import check, measure_adherence
from stavemill.evaluate.measures.classifier import train_classifier
from stavemill.evaluate.measures.copying import PassageIndex, passage_hashes, search
from stavemill.evaluate.measures.features import window_features
from stavemill.evaluate.measures.metrics import repeated_bars
from stavemill.evaluate.measures.two_sample import excerpt_features, told_apart
from stavemill.score import Meter, Score, Tempo, Track
from tests.train.tiny_runs import tune


def features(score):
    return window_features(plain_notes(score))


def find_copying(pieces, dataset):
    index = PassageIndex([passage_hashes(piece) for piece in pieces])
    return index.tally(search(index, dataset, dataset.songs("train")))


def test_drums_alone_are_judged_by_their_rhythm():
    drums = tune(1).select(tune(1).is_drum)
    assert plain_notes(drums)[0].tolist() == (drums.onset * 3).tolist()


def test_music_is_told_apart_only_where_it_differs():
    def pieces(numbers, change=lambda score: score):
        return [excerpt_features(change(tune(number))) for number in numbers]

    def out_of_key(score):
        return replace(score, pitch=score.pitch + np.arange(len(score)) % 2)

    def cut_short(score):
        return score.select(score.onset < 32 * score.resolution)

    real = pieces(range(120))
    assert told_apart(pieces(range(200, 260)), real).mean == pytest.approx(0.5, abs=0.08)
    assert told_apart(pieces(range(200, 260), cut_short), real).mean == pytest.approx(0.5, abs=0.08)
    assert told_apart(pieces(range(200, 260), out_of_key), real).mean > 0.9
    assert told_apart(real[:9], real) is None


def test_repeated_bars_follow_the_scores_own_bars():
    def waltz(*bars):
        pitch = [pitch for bar in bars for pitch in bar]
        notes = Score.from_notes(2, np.arange(len(pitch)) * 2, 2, pitch, meters=(Meter(0, 3, 4),))
        return notes.select(notes.pitch > 0)

    a, b, rest = (60, 64, 67), (60, 64, 69), (0, 0, 0)
    assert repeated_bars(waltz(a, a, a, a)) == 0.75
    assert repeated_bars(waltz(a, b, rest, rest, a)) == pytest.approx(1 / 3)
    assert repeated_bars(waltz(a, b)) == 0
    assert math.isnan(repeated_bars(waltz(a)))


def test_the_classifier_sees_no_instrument_drum_tempo_or_key():
    plain = tune(0)
    n = len(plain)
    disguised = Score.from_notes(
        plain.resolution,
        np.tile(plain.onset, 3),
        np.tile(plain.duration, 3),
        np.concatenate([plain.pitch - 17, plain.pitch - 17, np.full(n, 38)]),
        np.repeat([0, 1, 2], n),
        [Track(56), Track(58), Track(0, True)],
        tempos=(Tempo(0, 200),),
    )
    np.testing.assert_allclose(features(disguised), features(plain), atol=1e-6)
    assert not np.allclose(features(tune(1)), features(plain), atol=0.05)


def test_a_single_note_has_features():
    assert np.isfinite(features(Score.from_notes(12, [5], 1, 0))).all()


def test_the_classifier_learns_genres_from_the_notes(dataset):
    judge = train_classifier(dataset, dataset.songs("train"), dataset.songs("test"), "genre")
    assert {genre: each.mean for genre, each in judge.accuracy.items()} == {"folk": 1, "jazz": 1}
    folk_on_piano = replace(tune(1000), tracks=(Track(0),))
    silence = tune(1001).select(np.zeros(len(tune(1001)), bool))
    assert judge.classifier.predict([folk_on_piano, silence, tune(1003)]) == ["folk", None, "jazz"]


def test_the_classifiers_accuracy_is_that_on_the_held_out_songs(dataset):
    songs = dataset.songs("test")
    swapped = [["folk"] if genres == ["jazz"] else ["jazz"] for genres in songs["genres"].to_pylist()]
    mislabelled = songs.drop_columns("genres").append_column("genres", [swapped])
    tested = train_classifier(dataset, dataset.songs("train"), mislabelled, "genre")
    assert {genre: each.mean for genre, each in tested.accuracy.items()} == {"folk": 0, "jazz": 0}


@pytest.mark.parametrize("cores", [1, 2])
def test_copies_are_found_in_any_key_and_on_any_instrument(dataset, monkeypatch, cores):
    monkeypatch.setattr(parallel, "count_cores", lambda: cores)
    monkeypatch.setattr(parallel, "_SERIAL_SECONDS", 0)
    songs = dataset.songs("train")
    row = songs["genres"].to_pylist().index(["folk"])
    (song,) = dataset.decoded(songs.slice(row, 1))
    moved = replace(song, onset=song.onset + 30, pitch=song.pitch + 3, tracks=(Track(73),))
    noise = np.random.default_rng(0).integers(30, 50, len(song))
    partly = replace(song, pitch=np.where(np.arange(len(song)) < 20, song.pitch, noise))
    other_rhythm = replace(song, onset=np.arange(len(song)) * 5)
    short = song.select(np.arange(len(song)) < 15)
    found = find_copying([moved, partly, other_rhythm, tune(1000), short, moved], dataset)

    song_id = songs["id"][row].as_py()
    assert [each.source for each in found] == [song_id, song_id, None, None, None, song_id]
    assert [each.share for each in found] == pytest.approx(
        [1, 20 / len(song), 0, 0, math.nan, 1], nan_ok=True
    )


def test_held_out_songs_are_not_searched(dataset):
    pieces = list(dataset.decoded(dataset.songs("test")))
    assert {each.share for each in find_copying(pieces, dataset)} == {0}


def test_each_measure_of_adherence():
    condition = {
        "instrument": ("piano", "violin", "cello", "flute"),
        "key": ("C major / A minor",),
        "time_signature": ("3/4",),
        "tempo": ("very-fast",),
    }
    assert dict(check(condition, tune(1))) == {
        "instrument_precision": 1 / 2,
        "instrument_recall": 1 / 4,
        "key": 1,
        "time_signature": 0,
        "tempo": 1,
    }


def test_a_run_without_a_control_is_only_a_baseline():
    conditions = [{"instrument": ("violin",), "time_signature": ("3/4",)}] * 2
    found = measure_adherence(conditions, [tune(0), tune(2)], [tune(0), tune(1)], given=["time_signature"])
    assert (found["time_signature"].asked.mean, found["time_signature"].unasked.mean) == (1, 0.5)
    assert (found["instrument_recall"].asked, found["instrument_recall"].unasked.mean) == (None, 0.5)


def test_conditions_are_those_of_real_songs(dataset):
    conditions = draw_conditions(dataset, dataset.songs("test"), 20, np.random.default_rng(0), {"genre": ()})
    assert len(conditions) == 20
    assert {
        (each["genre"], each["instrument"], each["time_signature"], each["tempo"]) for each in conditions
    } == {
        (("folk",), ("violin",), ("3/4",), ("moderate",)),
        (("jazz",), ("piano", "drums"), ("4/4",), ("very-fast",)),
    }
    jazz = next(each for each in conditions if each["genre"] == ("jazz",))
    assert askable(jazz, {"genre": ["folk"], "instrument": ["piano"]}) == {"instrument": ("piano",)}
