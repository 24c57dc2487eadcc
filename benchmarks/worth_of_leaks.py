"""How much better a split by file makes a model look than a split by work:

python -m benchmarks.worth_of_leaks --lakh DIR --out DIR [--minutes N]

The same model is trained on each split, and scored on its own test songs, as a paper would. Those are different songs,
so both models are also scored on the songs that both held out, with and without a version in the leaky training set.
"""

from math import log

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.experiment_data import two_splits
from benchmarks.experiment_size import experiment_options
from benchmarks.turns import hardware
from stavemill.dataset import open_dataset
from stavemill.model.hardware import pick_device, pick_dtype
from stavemill.train import run_training
from stavemill.train.batches import Windows
from stavemill.train.scoring import score_examples

MOST_SONGS = 400


def held_out_songs(dataset):
    return pa.concat_tables([dataset.songs("valid"), dataset.songs("test")]).sort_by("id")


def bits_and_notes(run, dataset, songs, windows_a_song):
    """[2, songs]"""
    device = pick_device()
    examples = Windows(dataset, songs, run.layout).fixed(windows_a_song * len(songs))
    model = run.load_model(device, pick_dtype(device))
    losses, owners = (
        score_examples(model, pick_dtype(device), run.encoding, examples),
        [each.song for each in examples],
    )
    return np.array(
        [np.bincount(owners, each) for each in (losses.window_nats / log(2), losses.window_notes)]
    )


def with_interval(bits, notes):
    """Bits a note, with the half-width of a 95% interval from drawing the songs again."""
    drawn = np.random.default_rng(0).integers(len(notes), size=(1000, len(notes)))
    return f"{bits.sum() / notes.sum():.3f} ± {1.96 * np.std(bits[drawn].sum(1) / notes[drawn].sum(1)):.3f}"


def main():
    options = experiment_options(__doc__, "lakh")
    by_file, by_work = datasets = [
        open_dataset(each) for each in two_splits(options.lakh, options.out, options.files)
    ]
    settings = {
        "size": options.size,
        "steps": options.steps,
        "controls": "none",
        "fill": 0,
        "valid_windows": 32,
    }
    runs = [
        run_training(f"{each.path}-{options.size}-{options.steps}", data=each.path, **settings)
        for each in datasets
    ]

    work_of = dict(zip(*by_work.listing(["id", "work"]).to_pydict().values(), strict=True))
    trained = {work_of.get(song) for song in by_file.songs("train")["id"].to_pylist()} - {None}

    def have_leaked(songs):
        return np.array([work_of.get(song) in trained for song in songs["id"].to_pylist()], bool)

    print(f"{options.steps:,} steps, {hardware()}\n")
    print(
        "| Split | Training songs | Test songs | With a version in train | Bits a note |\n" + "|---" * 5 + "|"
    )
    for name, run, dataset in zip(("By file", "By work"), runs, datasets, strict=True):
        songs = dataset.songs("test")[: 4 if options.small else MOST_SONGS]
        leaked = have_leaked(songs).sum() if dataset is by_file else 0
        figure = with_interval(*bits_and_notes(run, dataset, songs, 2))
        print(f"| {name} | {run.n_training_songs:,} | {len(songs)} | {leaked} | {figure} |", flush=True)

    both = held_out_songs(by_work)
    both = both.filter(pc.is_in(both["id"], held_out_songs(by_file)["id"]))
    print("\n| Held out by both | Songs | By file | By work | By file less by work |\n" + "|---" * 5 + "|")
    for name, chosen in (("With a version", have_leaked(both)), ("Without", ~have_leaked(both))):
        if len(songs := both.filter(chosen)):
            (leaky, notes), (sound, _) = (bits_and_notes(run, by_work, songs, 3) for run in runs)
            figures = (f"{bits.sum() / notes.sum():.3f}" for bits in (leaky, sound))
            print(
                f"| {name} | {len(songs)} | {' | '.join(figures)} | {with_interval(leaky - sound, notes)} |"
            )


if __name__ == "__main__":
    main()
