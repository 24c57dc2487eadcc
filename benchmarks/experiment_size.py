"""The options that the three experiments share."""

import argparse
from pathlib import Path

from benchmarks.experiment_data import SMALL

STEPS_A_MINUTE = 600
"""Of the `tiny` size on full windows, on two cores with bf16. A fixed rate keeps an experiment repeatable."""


def experiment_options(description, *collections):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    for name in collections:
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument(
        "--out", type=Path, required=True, help="For the datasets and runs, which are reused."
    )
    parser.add_argument("--minutes", type=float, default=15, help="About how long a run takes on two cores.")
    parser.add_argument("--size", default="tiny")
    parser.add_argument("--files", type=int, help="Use about this many of each collection.")
    parser.add_argument("--small", action="store_true", help="Only show that it works.")
    options = parser.parse_args()
    options.steps = 5 if options.small else max(round(options.minutes * STEPS_A_MINUTE), 5)
    options.files = SMALL if options.small else options.files
    return options
