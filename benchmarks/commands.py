"""Every command's CPU time and peak memory on ten scores, on Lakh, and on a collection that nothing was tuned to.

python -m benchmarks.commands --corpus DIR [--lakh DIR] [--genres DIR] [--files N] [--only TEXT...]
"""

import argparse
import os
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.inputs import sample_of, ten_scores
from benchmarks.without_bf16 import add_bf16_option, launcher
from stavemill.formats.finding import find_scores

TUNE = Path(__file__).resolve().parents[1] / "docs/ode-to-joy.abc"
COMMANDS = {
    "`pipeline build`": "pipeline build {scores} {labels}",
    "The same, unchanged": "pipeline build {scores} {labels}",
    "`pipeline query`": "pipeline query 'SELECT split, SUM(n_notes) FROM songs GROUP BY split'",
    "`pipeline stats`": "pipeline stats",
    "`pipeline report`": "pipeline report",
    "`pipeline verify`": "pipeline verify",
    "`pipeline overlap` with ten scores": "pipeline overlap {ten} dataset",
    "`pipeline publish`": "pipeline publish --allow-license all",
    "`pipeline export --to midi`": "pipeline export --to midi",
    "`pipeline export --to png --limit 10`": "pipeline export --to png --limit 10",
    "`pipeline export --to wav --limit 1`": "pipeline export --to wav --limit 1",
    "`pipeline analyze`": "pipeline analyze {scores} --format csv",
    "`pipeline convert --to midi`": "pipeline convert {scores} --to midi",
    "`pipeline convert --to muspy`": "pipeline convert {scores} --to muspy",
    "`train run --steps 10`": "train run --steps 10 --out runs/ten",
    "`train runs`": "train runs",
    "`train generate -n 4`": "train generate -n 4 --seed 0 --format midi",
    "`train generate --like`": "train generate --like {tune} --seed 0 --format midi",
    "`train generate --accompany`": "train generate --accompany {tune} --seed 0 --format midi",
    "`train generate --rewrite`": "train generate --rewrite {tune} --bars 2-3 --seed 0 --format midi",
    "`train evaluate -n 8`": "train evaluate -n 8 --per-genre 1",
    "`train evaluate --scores`": "train evaluate --scores {scores}",
    "`train publish`": "train publish runs/ten --out published",
    "`train score`": "train score {scores} --run builtin --format csv",
    "`train embed`": "train embed {scores} --run builtin --out vectors.parquet",
}
# Each would load torch again, for work that other benchmarks do too.
SMALL_SKIPS = ("`train generate --", "`train evaluate -n", "`train publish", "`train score", "`train embed")


def own_bytes(process):
    """Memory that is not a mapping of a file, which the system can drop."""
    with suppress(psutil.Error):
        memory = process.memory_info()
        return memory.rss - memory.shared
    return 0


def cpu_seconds_of_children():
    times = os.times()
    return times.children_user + times.children_system


def measure(command, folder, no_bf16):
    """The CPU seconds and the peak memory of the command and its workers together."""
    program, *arguments = shlex.split(command)
    began, peak = cpu_seconds_of_children(), 0
    with (folder / "log").open("w") as log:
        process = psutil.Popen([*launcher(program, no_bf16), *arguments], cwd=folder, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(map(own_bytes, [process, *process.children(recursive=True)])))
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(0.1)
    # These do all that they can, and then exit with 1 if a collection holds damaged files.
    printed = (folder / "log").read_text()
    has_results = {
        "convert": any(folder.glob("converted/*")),
        "analyze": "melody_track" in printed,
        "score": "bits_per_note" in printed,
        "embed": (folder / "vectors.parquet").exists(),
    }
    is_partial = process.returncode == 1 and has_results.get(arguments[0]) and "Traceback" not in printed
    if process.returncode and not is_partial:
        print(command, printed[-500:], file=sys.stderr)
        return "failed"
    return f"{cpu_seconds_of_children() - began:.1f} s, {peak / 1e6:,.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--lakh", type=Path)
    parser.add_argument("--genres", type=Path, help="MIDI files in a folder for each genre.")
    parser.add_argument("--files", type=int, default=3000, help="The most to take of each of those.")
    parser.add_argument("--only", nargs="+", default=[""], help="Run the commands that start with these.")
    parser.add_argument("--small", action="store_true", help="Only ten scores, to show that it works.")
    add_bf16_option(parser)
    arguments = parser.parse_args()
    collections = {
        "Lakh": (arguments.lakh, "{artist}/{title}"),
        "Five genres": (arguments.genres, "{genre}/{title}"),
    }
    has_failed = False
    with TemporaryDirectory() as scratch:
        ten_scores(arguments.corpus.resolve() / "scores", ten := Path(scratch, "ten"))
        inputs = {"Ten scores": (ten, "")}
        for name, (folder, template) in collections.items():
            if folder and not arguments.small:
                sample = sample_of(folder, arguments.files, Path(scratch, name))
                inputs[f"{name}, {len(find_scores(sample)):,} files"] = sample, f"--labels-from {template}"
        print(f"| | {' | '.join(inputs)} |\n" + "|---" * (len(inputs) + 1) + "|")
        for label, command in COMMANDS.items():
            if (arguments.small and label.startswith(SMALL_SKIPS)) or not command.startswith(
                tuple(arguments.only)
            ):
                continue
            cells = []
            for name, (folder, labels) in inputs.items():
                (work := Path(scratch, "work", name)).mkdir(parents=True, exist_ok=True)
                paths = {"scores": folder, "ten": ten, "tune": TUNE}
                quoted = {key: shlex.quote(str(path)) for key, path in paths.items()}
                cells.append(measure(command.format(labels=labels, **quoted), work, arguments.no_bf16))
            has_failed |= "failed" in cells
            print(f"| {label} | {' | '.join(cells)} |", flush=True)
    if has_failed:
        sys.exit("A command failed.")


if __name__ == "__main__":
    main()
