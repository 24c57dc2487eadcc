"""The whole build against the paper's recipe in a process pool, on the same .mxl files and cores.

    python -m benchmarks.build --corpus DIR

A corpus with fewer files than --scores is repeated. Each repeat gets its own zip comment, so that its bytes
differ and the build has to read, convert, tokenise and store it like any other score. The files on which
MusPy raises are found first and left out, so that both sides do the same work.
"""

import argparse
import gc
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from itertools import compress
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

PIPELINE = [sys.executable, "-c", "from stavemill.pipeline.cli import main; main()"]


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float


def measure(run: Callable[[], object]) -> Cost:
    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)  # This process only waits and watches.
        return usage.ru_utime + usage.ru_stime

    wall, cpu = time.perf_counter(), cpu_seconds()
    run()
    return Cost(time.perf_counter() - wall, cpu_seconds() - cpu)


def run_build(folder: Path, n_workers: int, *arguments: str) -> tuple[Cost, int]:
    """What `pipeline build` costs, and the most bytes that any of its children was seen to hold."""
    peaks = []
    command = [*PIPELINE, "build", "--workers", str(n_workers), *arguments]
    return measure(lambda: peaks.append(run_watching_children(command, folder))), peaks[0]


def print_costs(costs: dict[str, Cost], n_scores: int) -> None:
    """The first is the peer's."""
    peer = next(iter(costs.values()))
    print("| | seconds | CPU ms a score | times as fast | times less CPU |\n|---|---|---|---|---|")
    for name, cost in costs.items():
        print(
            f"| {name} | {cost.wall_seconds:.2f} | {1000 * cost.cpu_seconds / n_scores:.2f} "
            f"| {peer.wall_seconds / cost.wall_seconds:.1f} | {peer.cpu_seconds / cost.cpu_seconds:.1f} |"
        )


def run_watching_children(command: list[str], folder: Path) -> int:
    # An installed package has its bytecode, and a checkout gets it from the first, untimed build.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process, peak = subprocess.Popen(command, cwd=folder, env=environment, **quiet), 0
    finished = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.5):
            with suppress(psutil.NoSuchProcess):
                peak = max(
                    [peak, *(child.memory_info().rss for child in psutil.Process(process.pid).children())]
                )

    threading.Thread(target=watch).start()
    status = process.wait()
    finished.set()
    if status:
        raise subprocess.CalledProcessError(status, command)
    return peak


def lay_out(originals: list[Path], n_scores: int, folder: Path) -> list[Path]:
    order = np.random.default_rng(0).permutation(len(originals))
    folder.mkdir()
    files = [folder / f"{number:06}.mxl" for number in range(n_scores)]
    for number, file in enumerate(files):
        shutil.copyfile(originals[order[number % len(order)]], file)
        with zipfile.ZipFile(file, "a") as archive:
            archive.comment = str(number).encode()
    return files


def paper_recipe(job: tuple[Path, Path]) -> bool:
    """Read with MusPy, resample, save JSON, load it again, and save the notes as an array."""
    import muspy

    file, out = job
    try:
        music = muspy.read_musicxml(file)
        music.adjust_resolution(12)
        music.save_json(out / f"{file.stem}.json")
        music = muspy.load_json(out / f"{file.stem}.json")
    except Exception:
        return False
    notes = [
        (*divmod(note.time, 12), note.pitch, note.duration, track.program)
        for track in music.tracks
        for note in track.notes
    ]
    np.save(out / f"{file.stem}.npy", np.array(sorted(notes)))
    return True


def run_paper_recipe(files: list[Path], out: Path, n_workers: int) -> list[Path]:
    """Returns the files that it converted."""
    out.mkdir()
    with get_context("fork").Pool(n_workers) as pool:
        succeeded = pool.map(paper_recipe, [(file, out) for file in files], chunksize=16)
        pool.close()
        pool.join()
    return list(compress(files, succeeded))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--corpus", type=Path, required=True, help="a folder that holds scores/")
    parser.add_argument("--scores", type=int, default=5000)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    if options.small:
        options.scores = 20
    originals = sorted((options.corpus / "scores").rglob("*.mxl"))
    originals = originals[:: max(len(originals) // options.scores, 1)]

    # The peer's imports are left out of its time, and frozen so that its garbage collector skips them.
    import muspy  # noqa: F401

    warnings.simplefilter("ignore")
    gc.freeze()

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        readable = run_paper_recipe(originals, folder / "trial", options.workers)
        files = lay_out(readable, options.scores, folder / "scores")

        lay_out(readable, min(len(readable), options.scores), folder / "once")
        worker_peaks = []

        def build(*more: str) -> Cost:
            cost, peak = run_build(folder, options.workers, *more)
            worker_peaks.append(peak)
            return cost

        build("once", "--out", "small")
        costs = {
            "`pipeline build`": build("scores"),
            "The same again, unchanged": build("scores"),
            "The same with `--encoding paper`, from the stored JSON": build("scores", "--encoding", "paper"),
        }
        peer = measure(lambda: run_paper_recipe(files, folder / "peer", options.workers))

        import pyarrow.parquet as pq

        statuses = pq.read_table(folder / "dataset/catalog.parquet")["status"].to_pylist()

    print(
        f"{options.scores:,} .mxl files on {options.workers} workers, made from the {len(readable):,} of "
        f"{len(originals):,} scores that MusPy converts. stavemill rejected {statuses.count('rejected'):,}.\n"
    )
    print_costs({"The paper's recipe in a process pool": peer, **costs}, options.scores)
    rerun_share = costs["The same again, unchanged"].wall_seconds / costs["`pipeline build`"].wall_seconds
    print(
        f"\nThe unchanged rerun takes {rerun_share:.1%} of the first build. A worker's memory peaks at "
        f"{worker_peaks[0] / 1e6:.0f} MB with each score once, and at {worker_peaks[1] / 1e6:.0f} MB in that build."
    )


if __name__ == "__main__":
    main()
