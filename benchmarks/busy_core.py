"""Training on two cores, alone and beside one busy process: python -m benchmarks.busy_core --dataset DIR

It needs a quiet machine with Linux. The other contender is the same run on torch's own threads.
"""

import argparse
import os
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch

from stavemill.train import run_training


@contextmanager
def busy_process():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", type=Path, required=True)
    parser.add_argument(
        "--steps", type=int, default=100, help="A fifth at each short window, as in a default run."
    )
    parser.add_argument("--small", action="store_true", help="Only show that it works.")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    torch.set_num_threads(2)

    def seconds(steps):
        settings = {"steps": steps, "growth_steps": max(steps // 5, 1), "valid_windows": 1, "device": "cpu"}
        with TemporaryDirectory() as out:
            return run_training(out, quiet=True, data=arguments.dataset, **settings).metrics()[-1]["seconds"]

    steps = 5 if arguments.small else arguments.steps
    print("| Threads | Alone, seconds | Beside a busy process | Ratio |\n" + "|---" * 4 + "|")
    for name, sharing in (
        ("Data-parallel", nullcontext()),
        ("torch's", patch("stavemill.train.loop.count_threads", lambda *_: 1)),
    ):
        with sharing:
            seconds(steps // 5)
            alone = seconds(steps)
            with busy_process():
                beside = seconds(steps)
        print(f"| {name} | {alone:.1f} | {beside:.1f} | {beside / alone:.2f} |", flush=True)


if __name__ == "__main__":
    main()
