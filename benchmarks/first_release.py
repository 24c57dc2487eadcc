"""Time to the first release's held-out loss: python -m benchmarks.first_release --scores DIR --out DIR

The release builds a `compact` dataset, and trains its default run and one four times as long. Today's code then runs
`train run --steps N` on that dataset, for each N in turn, until the mean over its seeds has matched both.
"""

import argparse
import os
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path
from statistics import fmean

from benchmarks.timed_runs import add_clock_option, bits_per_note, held_out_windows, timed_run
from benchmarks.turns import hardware
from stavemill.train import open_run

COMMIT = "4bc2d06"
LADDER = (100, 140, 200, 260, 320, 360, 400, 500, 600, 700, 850, 1000, 1250, 1500)


def released_environment(folder):
    """With the release's code, from this repository's history, first on the path."""
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=Path(__file__).parents[1])
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    roots = (str(folder.resolve() / root) for root in ("pipeline", "scraper", "tokenize", "train"))
    return {**os.environ, "PYTHONPATH": os.pathsep.join(roots)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--scores", type=Path)
    source.add_argument("--dataset", type=Path, help="One that the release has built already.")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, nargs="+", default=LADDER)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--small", action="store_true", help="Only show that it works.")
    add_clock_option(parser)
    arguments = parser.parse_args()
    out, data = arguments.out, arguments.dataset or arguments.out / "dataset"
    released = released_environment(out / COMMIT)
    if arguments.scores:
        build = ["build", arguments.scores, "--out", data, "--subset", "full"]
        code = "from stavemill.pipeline.cli import main; main()"
        subprocess.run(
            [sys.executable, "-P", "-c", code, *build], env=released, check=True, stdout=sys.stderr
        )

    def measure(name, *options, env=None):
        cost, run = timed_run(out / name, "--data", data, *options, env=env), open_run(out / name)
        windows = held_out_windows(run, "test").fixed(8 if arguments.small else 256)
        return getattr(cost, arguments.clock), bits_per_note(run, windows), run.settings.steps

    default = measure("released", *(["--steps", 2] if arguments.small else []), env=released)
    unmatched = [default, measure("released-longer", "--steps", 4 * default[2], env=released)]
    print(f"{data}, {hardware()}, {arguments.clock} seconds\n")
    print("| Code | Steps | Seconds | Test bits a note, by seed | Times sooner |\n" + "|---" * 5 + "|")
    for seconds, bits, steps in unmatched:
        print(f"| {COMMIT} | {steps:,} | {seconds:.1f} | {bits:.2f} | |", flush=True)
    for steps in [20] if arguments.small else arguments.steps:
        seeds = range(1 if arguments.small else arguments.seeds)
        seconds, bits, _ = zip(
            *(measure(f"{steps}-{seed}", "--steps", steps, "--seed", seed) for seed in seeds), strict=True
        )
        matched = [each for each in unmatched if fmean(bits) <= each[1]]
        ratios = "; ".join(f"{each[0] / fmean(seconds):.1f} than {each[2]:,} steps" for each in matched)
        by_seed = ", ".join(f"{each:.2f}" for each in bits)
        print(f"| today's | {steps:,} | {fmean(seconds):.1f} | {by_seed} | {ratios} |", flush=True)
        if not (unmatched := [each for each in unmatched if each not in matched]):
            break


if __name__ == "__main__":
    main()
