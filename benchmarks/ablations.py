"""What each part of the fast recipe is worth: python -m benchmarks.ablations --dataset DIR [--study context]

Every variant is scored on the same windows of the validation split. A `share` of the steps evens out the time of
one whose steps cost more or less. The study of context also scores whole songs, with each run's own window.
"""

import argparse
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.timed_runs import add_clock_option, bits_per_note, cost_of, held_out_windows
from benchmarks.turns import hardware
from stavemill.train import open_run, run_training
from stavemill.train.options import read_assignments

# Windows grow sooner than by default, so that these short runs reach their full length.
STUDIES = {
    "parts": [
        "growth_steps=120",
        "order=time growth_steps=120",
        "lanes=off growth_steps=120",
        "lanes=off state=off share=1.1 growth_steps=132",
        "recall=off share=1.2 growth_steps=144",
        "smear=off growth_steps=120",
        "growth_steps=0 share=0.45",
    ],
    "context": [
        "lanes=off context=512 growth_steps=100 share=1.5",
        "lanes=off growth_steps=100",
        "lanes=off context=2048 growth_steps=66 share=0.67",
    ],
}
STEPS = {"parts": 300, "context": 360}


def measure(arguments, variant, seed):
    """CPU or wall seconds of training, bits a note, and in the study of context the same on whole songs."""
    typed = dict(each.split("=") for each in variant.split())
    steps = max(round(float(typed.pop("share", 1)) * arguments.steps), 1)
    settings = read_assignments(f"{name}={value}" for name, value in typed.items())
    settings = {"steps": steps, "seed": seed, "valid_every": steps, "valid_windows": 1, **settings}
    with TemporaryDirectory() as out:
        cost = cost_of(lambda: run_training(out, quiet=True, data=arguments.dataset, **settings))
        run = open_run(out)
        figures = [
            getattr(cost, arguments.clock),
            bits_per_note(run, held_out_windows(run, "valid").fixed(arguments.windows)),
        ]
        if arguments.study == "context":
            own = held_out_windows(run, "valid", run.settings.context, run.settings.context_beats)
            songs = range(min(len(own.rows), arguments.windows // 6 + 1))
            figures.append(bits_per_note(run, [each for song in songs for each in own.covering(song)]))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", type=Path, required=True)
    parser.add_argument("--study", choices=STUDIES, default="parts")
    parser.add_argument("--variants", nargs="+", help="Others to try, each such as 'width=192 share=0.6'.")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--windows", type=int, default=64)
    parser.add_argument("--small", action="store_true", help="Only show that it works.")
    add_clock_option(parser)
    arguments = parser.parse_args()
    arguments.steps = arguments.steps or STEPS[arguments.study]
    if arguments.small:
        arguments.steps, arguments.seeds, arguments.windows = 2, 1, 2
    header = [
        "Change",
        "Seconds",
        "Bits a note",
        "By seed",
        *(["Whole songs"] if arguments.study == "context" else []),
    ]
    print(f"{arguments.dataset}, {arguments.steps:,} steps, {hardware()}, {arguments.clock} seconds\n")
    print(f"| {' | '.join(header)} |\n" + "|---" * len(header) + "|")
    for variant in arguments.variants or STUDIES[arguments.study]:
        seconds, bits, *whole = zip(
            *(measure(arguments, variant, seed) for seed in range(arguments.seeds)), strict=True
        )
        cells = [
            variant or "none",
            f"{fmean(seconds):.1f}",
            f"{fmean(bits):.2f}",
            ", ".join(f"{each:.2f}" for each in bits),
        ]
        print(f"| {' | '.join([*cells, *(f'{fmean(each):.2f}' for each in whole)])} |", flush=True)


if __name__ == "__main__":
    main()
