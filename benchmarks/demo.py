"""The commands of `make demo`, timed by the clock as after installing: python -m benchmarks.demo [--no-bf16]"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.without_bf16 import add_bf16_option, launcher

TUNE = Path(__file__).resolve().parents[1] / "docs/ode-to-joy.abc"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="By default the starter corpus.")
    parser.add_argument("--out", type=Path, help="Keep the results in this folder.")
    parser.add_argument("--small", action="store_true")
    add_bf16_option(parser)
    arguments = parser.parse_args()
    steps = "1" if arguments.small else "40"
    commands = (
        ["pipeline", "build", "--subset", "genre", *(source.resolve() for source in arguments.sources)],
        ["train", "run", "--init", "builtin", "--steps", steps, "--set", "valid_every=20"],
        ["train", "generate", "--genre", "folk", "--instrument", "violin", "-n", "4"],
        ["train", "generate", "--accompany", TUNE, "--instrument", "alto,tenor,bass"],
    )
    with TemporaryDirectory() as scratch:
        folder = arguments.out or Path(scratch)
        folder.mkdir(exist_ok=True)
        environment = os.environ | ({} if arguments.small else {"NUMBA_CACHE_DIR": f"{scratch}/numba"})
        print("| Command | Seconds |\n|---|---|")
        for program, *options in commands:
            name = f"{program} {options[0]}{' --accompany' if TUNE in options else ''}"
            command, began = [*launcher(program, arguments.no_bf16), *options], perf_counter()
            subprocess.run(command, cwd=folder, env=environment, check=True, stdout=sys.stderr)
            print(f"| `{name}` | {perf_counter() - began:.0f} |", flush=True)


if __name__ == "__main__":
    main()
