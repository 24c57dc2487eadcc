import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from stavemill.dataset import TorchSongs, open_dataset
from stavemill.formats import to_midi
from stavemill.tokenize import ENCODINGS
from tests.dataset.works.pieces import tune
from tests.pipeline.small_dataset import build_in_process


@pytest.fixture(scope="module", params=ENCODINGS)
def dataset(request, explored_scores, tmp_path_factory):
    out = tmp_path_factory.mktemp("torch")
    build_in_process(explored_scores, out, encoding=request.param)
    return open_dataset(out)


def pitches(dataset, tokens):
    return dataset.tokenizer.decode(np.asarray(tokens)).pitch


def test_whole_songs_are_the_stored_tokens(dataset):
    items = list(TorchSongs(dataset, "train", max_tokens=None))
    assert [item["id"] for item in items] == dataset.songs("train")["id"].to_pylist()
    assert all(item["input_ids"].tolist() == dataset.tokens(item["id"]).tolist() for item in items)


def test_training_windows_are_transposed_runs_of_the_songs_notes(dataset):
    torch.manual_seed(0)
    songs = TorchSongs(dataset, max_tokens=64)
    whole, seen = pitches(dataset, dataset.tokens(songs[0]["id"])), set()
    for _ in range(200):
        tokens = songs[0]["input_ids"]
        assert len(tokens) <= 64 and dataset.vocabulary[tokens[0]] == "start-of-song"
        window = pitches(dataset, tokens)
        shifts = window - np.lib.stride_tricks.sliding_window_view(whole, len(window))
        start = int(np.flatnonzero((shifts == shifts[:, :1]).all(axis=1))[0])
        seen.add((start, int(shifts[start, 0])))
    assert {shift for _, shift in seen} == set(range(-5, 7))
    assert len({start for start, _ in seen}) > 5


def test_the_beats_and_the_transposition_are_the_callers(dataset):
    torch.manual_seed(0)
    songs = TorchSongs(dataset, transpose=1, max_beats=8)
    windows = [dataset.tokenizer.decode(songs[0]["input_ids"].numpy()) for _ in range(50)]
    assert 4 < max(window.onset.max() / window.resolution for window in windows) < 8
    whole = pitches(dataset, dataset.tokens(songs[0]["id"]))
    assert max(window.pitch.max() for window in windows) <= whole.max() + 1


def notes(dataset, tokens):
    score = dataset.tokenizer.decode(np.asarray(tokens))
    return list(
        zip(
            score.pitch.tolist(),
            score.duration.tolist(),
            score.velocity.tolist(),
            score.sound.tolist(),
            strict=True,
        )
    )


@pytest.mark.parametrize("max_tokens", [40, 1024])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_held_out_windows_hold_each_note_once_even_of_a_bar_that_fits_none(encoding, max_tokens, tmp_path):
    """Sixty notes on one beat, a long silence, and a tune."""
    cluster = tune(1, 160)
    onset = np.where(np.arange(160) < 60, 0, cluster.onset + 100 * cluster.resolution)
    pitch = np.where(np.arange(160) < 60, np.arange(160) % 60 + 30, cluster.pitch)
    (tmp_path / "a.mid").write_bytes(to_midi(replace(cluster, onset=onset, pitch=pitch)))
    (tmp_path / "metadata.csv").write_text("path,split\na.mid,test\n")
    build_in_process(tmp_path, tmp_path / "dataset", encoding=encoding, keep="all")
    dataset = open_dataset(tmp_path / "dataset")
    items = list(TorchSongs(dataset, "test", max_tokens))
    assert len(items) > 2 and max(len(item["input_ids"]) for item in items) <= max_tokens
    whole = notes(dataset, dataset.tokens(items[0]["id"]))
    assert sorted(note for item in items for note in notes(dataset, item["input_ids"])) == sorted(whole)
    assert [item["input_ids"][-1] == 1 for item in items] == [False] * (len(items) - 1) + [True]


def test_a_prefix_states_the_controls_and_is_no_label(dataset):
    songs = pickle.loads(pickle.dumps(TorchSongs(dataset, "valid", 64, controls=["genre", "instrument"])))
    assert songs.vocabulary == TorchSongs(dataset, controls="genre,instrument").vocabulary
    item = next(item for item in songs if item["genres"])
    prefix = [songs.vocabulary[token] for token in item["input_ids"][: item["n_prefix"]]]
    assert prefix == [
        *("start-of-song", "start-of-tags", f"tag_{item['genres'][0]}"),
        *("start-of-program", f"program_{item['instruments'][0]}", "start-of-notes"),
    ]
    batch = songs.collate([item])
    assert len(item["input_ids"]) <= 64 and batch["input_ids"][0].tolist() == item["input_ids"].tolist()
    assert batch["labels"][0, 1:].tolist() == [-100] * 5 + item["input_ids"][6:].tolist()


def test_a_loader_with_workers_gives_padded_batches_that_a_seed_repeats(dataset):
    songs = TorchSongs(dataset)

    def first_batch(seed):
        torch.manual_seed(seed)
        return next(iter(DataLoader(songs, 8, num_workers=1, collate_fn=songs.collate)))

    batch = first_batch(1)
    padding = batch["attention_mask"] == 0
    assert padding.any() and (batch["labels"][padding] == -100).all() and batch["input_ids"].min() == 0
    assert torch.equal(batch["labels"][~padding], batch["input_ids"][~padding])
    assert torch.equal(first_batch(1)["input_ids"], batch["input_ids"])
    assert not torch.equal(first_batch(2)["input_ids"], batch["input_ids"])
