"""No measure gains from a piece's prompt, or from held-out songs that it repeats."""

from dataclasses import astuple, replace

import numpy as np
import pyarrow as pa
import pytest

from stavemill.dataset import open_dataset
from stavemill.evaluate import Evaluation, Options, evaluate_folder, evaluate_runs, to_markdown
from stavemill.evaluate.measures.copying import passage_hashes
from stavemill.evaluate.measures.two_sample import excerpt_features, told_apart
from stavemill.evaluate.new_music import find_borrowings
from stavemill.formats import write
from stavemill.generate import Generator, Sample, save_samples
from stavemill.score import Score
from tests.train.tiny_runs import make_dataset, make_run, tune


def with_wrong_notes(score, share, from_beat=0):
    is_wrong = np.random.default_rng(len(score)).random(len(score)) < share
    is_wrong &= (score.onset >= from_beat * score.resolution) & ~score.is_drum
    return replace(score, pitch=score.pitch + is_wrong)


def measure(scores, folder, dataset):
    for number, score in enumerate(scores):
        write(score, folder / f"{number}.json")
    return evaluate_folder(folder, Options(data=dataset.path))


def test_twins_of_the_real_pieces_never_score_better_than_other_music():
    def accuracy(numbers, share):
        made = [excerpt_features(with_wrong_notes(tune(number), share)) for number in numbers]
        return told_apart(made, real).mean

    real = [excerpt_features(tune(number)) for number in range(61)]
    assert accuracy(range(61), 0) == pytest.approx(0.5)
    assert accuracy(range(61), 0.02) > accuracy(range(100, 161), 0.02) - 0.05 > 0.5


def test_the_held_out_songs_themselves_get_no_figure(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("stavemill.evaluate.measures.two_sample.MIN_PIECES", 2)
    songs = list(dataset.decoded(dataset.songs("test")))
    result = measure(songs, tmp_path, dataset)
    assert result.borrowed.mean == 1 and result.told_apart is None and result.copying.share.mean is None
    assert {(mean, n_undefined) for mean, _, _, n_undefined in astuple(result.quality)} == {
        (None, len(songs))
    }
    assert "Borrowed (%)" in to_markdown(Evaluation(folders=[result]))


@pytest.mark.parametrize("prompt_beats", [18, 36])
def test_a_prompt_from_a_held_out_song_is_not_measured(dataset, tmp_path, prompt_beats):
    def continued(song):
        is_new = song.onset >= prompt_beats * song.resolution
        return replace(song, pitch=np.where(is_new, 61, song.pitch))

    songs = [song for song in dataset.decoded(dataset.songs("test")) if not song.is_drum.any()]
    result = measure(map(continued, songs), tmp_path, dataset)
    assert 0.15 < result.borrowed.mean < 0.7 and result.quality.pitch_class_entropy.mean == 0


def test_a_loop_that_a_held_out_song_also_has_is_not_borrowed(tmp_path):
    def looping(number):
        pitch = np.append(np.tile([60, 67, 64, 67], 10), np.random.default_rng(number).integers(50, 80, 40))
        return Score.from_notes(4, np.arange(80) * 2, 2, pitch)

    write(looping(0), tmp_path / "scores/loop.mid")
    dataset = open_dataset(make_dataset(tmp_path, numbers=range(1)))
    songs = pa.concat_tables(dataset.songs(split) for split in ("train", "valid", "test"))
    found = find_borrowings([passage_hashes(looping(n)) for n in (0, 1)], dataset, songs)
    assert [each is not None for each in found] == [True, False]


def test_the_notes_that_a_record_says_were_given_are_not_measured(tmp_path):
    prompt = np.random.default_rng(0).integers(50, 80, 32)

    def sample(new_pitches, task="continue"):
        pitch = np.append(prompt, new_pitches)
        score = Score.from_notes(1, np.arange(len(pitch)), 1, pitch)
        return Sample(score, None, {"task": task, "prompt_notes": 32})

    samples = [
        sample([61] * 32),
        sample(prompt),
        sample([61] * 32, "rewrite"),
        sample([61] * 32, "accompany"),
    ]
    save_samples(samples, tmp_path, ["midi"])
    result = evaluate_folder(tmp_path)
    entropy = result.quality.pitch_class_entropy
    assert (entropy.mean, entropy.n, entropy.n_undefined) == (0, 1, 1)
    assert result.unreadable == dict.fromkeys(
        ["sample-0003.mid", "sample-0004.mid"], "mixed_with_given_notes"
    )


def test_a_run_that_plays_held_out_songs_meets_no_condition(dataset, tmp_path, monkeypatch):
    songs = dataset.songs("test")
    song_of = {
        genres[0]: song
        for genres, song in zip(songs["genres"].to_pylist(), dataset.decoded(songs), strict=True)
    }

    def generate_each(self, conditions, request):
        return [Sample(song_of[each.get("genre", ["jazz"])[0]], None, {}) for each in conditions]

    monkeypatch.setattr(Generator, "generate_each", generate_each)
    run = make_run(dataset.path, tmp_path, steps=1, controls="genre,instrument,key,time_signature,tempo")
    (result,) = evaluate_runs(run, Options(n_samples=4, n_per_genre=1, n_plans=0, copying=False)).runs
    assert result.borrowed.mean == 1 and result.quality.scale_consistency.n_undefined == 4
    assert len(result.adherence) == 7 and {each.asked.mean for each in result.adherence.values()} == {0}
