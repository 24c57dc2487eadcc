from collections import Counter

import numpy as np
import pytest

from stavemill.dataset import open_dataset
from stavemill.inputs.layout import Layout
from stavemill.inputs.packing import NOT_SCORED, pack
from stavemill.inputs.reader import Reader
from stavemill.inputs.spec import RELEASED
from stavemill.tokenize import get_encoding
from stavemill.tokenize.controls import CONTROLS, Control
from stavemill.tokenize.labels import control_choices
from stavemill.tokenize.vocabulary import Vocabulary
from stavemill.train.batches import Batches, Windows
from stavemill.train.stepping.prefetch import prefetched

ENCODING = get_encoding("compact")


def windows_of(data, controls=(), **size):
    dataset = open_dataset(data)
    songs = dataset.songs("train")
    vocabulary = (
        Vocabulary(ENCODING.vocabulary, {})
        .with_controls(control_choices(controls, songs))
        .with_tokens(RELEASED.cues)
    )
    return Windows(dataset, songs, Layout(RELEASED, ENCODING, vocabulary), **size)


def batch(windows, size=200, drop_controls=True, **options):
    return Batches(windows, np.ones(len(windows.rows)), size, 0, drop_controls, **options).at(1)


@pytest.mark.parametrize(("most", "shifts"), [(6, range(-5, 7)), (0, [0]), (1, [-1, 0, 1])])
def test_windows_are_transposed_by_every_shift_and_no_other(data, most, shifts):
    # Each tune is in C major from middle C, which nearly every window holds.
    scores = [ENCODING.decode(example.music) for example in batch(windows_of(data), transpose=most)]
    lowest = [score.pitch[~score.is_drum].min() - 60 for score in scores]
    assert set(shifts) <= set(lowest) and np.isin(lowest, shifts).mean() > 0.95


def test_a_new_control_changes_no_batch_of_a_run_without_it(data, monkeypatch):
    def tokens():
        return [[*each.prefix, *each.music] for each in batch(windows_of(data, ["genre", "key"]), 20)]

    before = tokens()
    monkeypatch.setitem(CONTROLS, "title", Control("Title", "", "title", "title"))
    assert tokens() == before


def test_controls_are_dropped_at_every_rate_or_never(data):
    windows = windows_of(data, ["genre", "time_signature", "tempo"])
    assert {len(example.prefix) for example in batch(windows)} == {2, 3, 4, 5, 6}
    assert {len(example.prefix) for example in batch(windows, drop_controls=False)} == {6}


@pytest.mark.parametrize(("tokens", "beats"), [(100, 64), (1024, 16)])
def test_windows_reach_their_size_and_keep_to_it(data, tokens, beats):
    examples = batch(windows_of(data, ["genre", "instrument"], tokens=tokens, beats=beats), 50)
    longest = max(example.n_inputs for example in examples)
    latest = max(ENCODING.decode(example.music).onset.max() for example in examples) / 12
    assert 0.9 < max(longest / tokens, latest / beats) < 1


def test_held_out_windows_hold_the_same_music_whatever_the_controls(data):
    plain, told = (windows_of(data, controls, tokens=150).fixed(20) for controls in ([], ["genre", "key"]))
    assert [each.music.tolist() for each in plain] == [each.music.tolist() for each in told]


def test_a_share_of_windows_ask_for_notes_and_endings_count_down_and_no_cue_is_a_target(data):
    windows = windows_of(data, ["instrument"])
    examples = batch(windows, 300, fill=0.25)
    names = Counter(
        windows.layout.vocabulary.tokens[token] for example in examples for token in set(example.music)
    )
    assert 55 < names["start-of-answer"] == names["gap"] < 95 and names["program_drums"] > 0
    ids = windows.layout.vocabulary.ids
    endings = [
        each.music for each in examples if each.music[-1] == 1 and ids["start-of-answer"] not in each.music
    ]
    assert 0.6 < np.mean([ids["bars-left_1"] in music for music in endings]) < 0.8
    targets = pack(Reader(windows.layout), examples).targets
    assert targets.max() < len(ENCODING.vocabulary)
    assert (targets != NOT_SCORED).sum() == sum(example.n_scored for example in examples)


def test_covering_windows_score_each_token_of_a_song_once(data):
    windows = windows_of(data, ["genre"], tokens=128)
    targets = pack(Reader(windows.layout), windows.covering(0)).targets
    song = windows.dataset.song_arrays(windows.shards[0], windows.rows[0])[0]
    assert targets[targets != NOT_SCORED].tolist() == song[1:].tolist() and len(song) > 128


@pytest.mark.parametrize("n_threads", [0, 3])
def test_prefetching_gives_each_steps_batch_in_order_and_loads_only_a_little_ahead(n_threads):
    loaded = []
    batches = prefetched(lambda step: loaded.append(step) or -step, range(5, 50), n_threads)
    assert next(batches) == -5 and max(loaded) <= 5 + 2 * n_threads
    assert list(batches) == [-step for step in range(6, 50)] and sorted(loaded) == list(range(5, 50))
