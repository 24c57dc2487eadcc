"""The commands of `make demo`, timed, and the run beside a token bigram model: python -m benchmarks.demo"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from stavemill.dataset import open_dataset
from stavemill.train import open_run
from stavemill.train.batches import Batches, Windows

TUNE = Path(__file__).resolve().parents[1] / "docs/ode-to-joy.abc"


def bigram_loss(dataset, run):
    """On the run's validation windows, counted over as many training windows as it saw, with the best smoothing."""
    size, songs = len(run.encoding.vocabulary), dataset.songs("train")
    batches = Batches(
        Windows(dataset, songs, run.layout), np.ones(len(songs)), run.settings.batch_size, 0, False
    )

    def pair_counts(examples):
        pairs = [np.append(0, each.music[:-1]) * size + each.music for each in examples]
        return np.bincount(np.concatenate(pairs), minlength=size * size).reshape(size, size)

    seen = pair_counts(example for step in range(run.settings.steps) for example in batches.at(step))
    held = pair_counts(Windows(dataset, dataset.songs("valid"), run.layout).fixed(run.settings.valid_windows))
    smoothed = (seen + extra for extra in (1e-3, 1e-2, 1e-1, 1))
    return min(
        -(held * np.log(each / each.sum(axis=1, keepdims=True))).sum() / held.sum() for each in smoothed
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="By default the starter corpus.")
    parser.add_argument("--out", type=Path, help="Keep the results in this folder.")
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    commands = (
        ["pipeline", "build", "--subset", "genre", *(source.resolve() for source in arguments.sources)],
        ["train", "run", *(["--steps", "5"] if arguments.small else [])],
        ["train", "generate", "--genre", "folk", "--instrument", "violin", "-n", "4", "--temperature", "0.8"],
        ["train", "generate", "--accompany", TUNE, "--instrument", "voices,voices,voices"],
    )
    with TemporaryDirectory() as scratch:
        folder = arguments.out or Path(scratch)
        folder.mkdir(exist_ok=True)
        print("| Command | Seconds |\n|---|---|")
        for program, *options in commands:
            name = f"{program} {options[0]}{' --accompany' if TUNE in options else ''}"
            began = perf_counter()
            subprocess.run(
                [Path(sys.executable).with_name(program), *options], cwd=folder, check=True, stdout=sys.stderr
            )
            print(f"| `{name}` | {perf_counter() - began:.0f} |", flush=True)
        run = open_run(next(folder.glob("runs/*")))
        best = min(row["valid_loss"] for row in run.metrics() if "valid_loss" in row)
        print(
            f"\nValidation loss {best:.3f}; a bigram model's {bigram_loss(open_dataset(folder / 'dataset'), run):.3f}."
        )


if __name__ == "__main__":
    main()
