"""Runs the benchmarks at their smallest, several at once, to show that they work. Its figures mean nothing."""

import multiprocessing
import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import NamedTemporaryFile
from time import perf_counter

from stavemill.common.parallel import count_cores

ENVIRONMENT = {"OMP_NUM_THREADS": "1", "TORCH_COMPILE_DISABLE": "1", "PYTHONDONTWRITEBYTECODE": ""}
# Loading these takes longer than many a small benchmark, so each is forked from a process that has them.
PRELOADED = ["torch", "torch._dynamo"]
MOST_AT_ONCE = 4


def prepare(out):
    """The stand-in collections, by name."""
    os.environ.update(ENVIRONMENT)
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    folder = out / "stand-ins"
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "benchmarks.stand_ins", folder], check=True)
    return {each.name: each for each in folder.iterdir()}


def run_module(name, options, log):
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    sys.argv[1:] = options
    runpy.run_module(f"benchmarks.{name}", run_name="__main__", alter_sys=True)
    print(f"CPU seconds: {sum(os.times()[:4]):.0f}")


def run_together(planned, folders):
    """Each benchmark's name, exit status and seconds. Its output is printed whole, as it ends."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    # The demo would build the whole starter corpus, and `leaks` is as small as its corpus.
    small = {"demo": ["--small", str(folders["corpus"] / "scores")], "leaks": []}

    def run(name):
        if "datasets" in started and name != "datasets" and needs_datasets(name):
            started["datasets"].result()
        with NamedTemporaryFile("r") as log:
            options = [*planned[name], *small.get(name, ["--small"])]
            process, began = (
                context.Process(target=run_module, args=(name, options, log.name)),
                perf_counter(),
            )
            process.start()
            process.join()
            print(f"\n## {name}\n\n{log.read()}", flush=True)
        return name, process.exitcode, perf_counter() - began

    def needs_datasets(name):
        data = planned["datasets"][-1].removeprefix("--data=")
        return any(data in option for option in planned[name])

    started = {}
    with ThreadPoolExecutor(min(count_cores(), MOST_AT_ONCE)) as threads:
        for name in planned:
            started[name] = threads.submit(run, name)
        return [future.result() for future in started.values()]
