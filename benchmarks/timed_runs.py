"""`train run` timed from outside, so that starting, compiling, loading and validating all count."""

import json
import os
import subprocess
import sys
from time import perf_counter
from typing import NamedTuple

from stavemill.dataset import open_dataset
from stavemill.model.hardware import pick_device, pick_dtype
from stavemill.train.batches import Windows
from stavemill.train.scoring import score_examples


class Cost(NamedTuple):
    wall: float
    cpu: float


def cost_of(work):
    """CPU time includes that of child processes which have ended."""
    wall, cpu = perf_counter(), sum(os.times()[:4])
    work()
    return Cost(perf_counter() - wall, sum(os.times()[:4]) - cpu)


def timed_run(out, *options, env=None):
    """The cost is kept beside the run, so a benchmark that is run again reuses both."""
    record = out.with_name(f"{out.name}.cost.json")
    if not record.exists():
        if out.exists():
            sys.exit(f"{out} was interrupted, so its time is unknown. Delete it.")
        command = [sys.executable, "-P", "-m", "stavemill.train", "run", "--out", out, *map(str, options)]
        cost = cost_of(lambda: subprocess.run(command, env=env, check=True))
        record.write_text(json.dumps(cost._asdict()))
    return Cost(**json.loads(record.read_text()))


def bits_per_note(run, examples):
    device = pick_device()
    dtype = pick_dtype(device)
    return score_examples(run.load_model(device, dtype), dtype, run.encoding, examples).bits_per_note


def held_out_windows(run, split, *size):
    """Without a `size` they are of 1,024 tokens, and the same notes for any run of the dataset."""
    dataset = open_dataset(run.lineage[-1].location, run.settings.subset)
    return Windows(dataset, dataset.songs(split), run.layout, *size)


def add_clock_option(parser):
    parser.add_argument(
        "--clock",
        choices=Cost._fields,
        default="wall",
        help="cpu, with OMP_NUM_THREADS=1, suits a busy machine.",
    )
