import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from stavemill.dataset import TorchSongs, open_dataset
from stavemill.tokenize import ENCODINGS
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


def test_held_out_windows_are_the_untransposed_opening(dataset):
    for item in TorchSongs(dataset, "valid", max_tokens=64):
        window = pitches(dataset, item["input_ids"])
        assert window.tolist() == pitches(dataset, dataset.tokens(item["id"]))[: len(window)].tolist() != []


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
