"""The seconds from typing `train generate` in an empty folder to having a piece.

    python -m benchmarks.builtin.first_piece

The first command gets an empty Numba cache, as after installing.
"""

import argparse
import os
import subprocess
import sys
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.turns import hardware
from benchmarks.without_bf16 import launcher
from stavemill.common.tables import markdown_table


def seconds(folder, seed):
    """By the clock, and of CPU."""
    command = [*launcher("train"), "generate", "--seed", str(seed)]
    environment, before = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/numba"}, os.times()
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=sys.stderr)
    after = os.times()
    return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pieces", type=int, default=5, help="after the first, each with its own seed")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        first, *later = (seconds(folder, seed) for seed in range(1 + options.pieces))
    rows = {"The first after installing": first}
    for name, pick in ((f"The median of {len(later)} more", median), ("The slowest of those", max)):
        rows[name] = map(pick, zip(*later, strict=True))
    print(f"{hardware()}\n")
    cells = [(name, *(f"{each:.1f}" for each in times)) for name, times in rows.items()]
    print(markdown_table(["`train generate`", "Seconds", "CPU seconds"], cells))


if __name__ == "__main__":
    main()
