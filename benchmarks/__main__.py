"""Run each benchmark whose collections are given, or those named.

    python -m benchmarks --corpus DIR --lakh DIR ... [NAME...]
    python -m benchmarks --small [NAME...]

--small only shows that they all work, on stand-ins for the collections. docs/performance.md describes the real ones.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks import smoke

COLLECTIONS = (
    "corpus",
    "lakh",
    "genres",
    "asap",
    "groove",
    "jsb",
    "hymns",
    "pop909",
    "when_in_rome",
    "emopia",
)
# Each benchmark's options. One with a ? is left out if its collection is not given. {data} is what `datasets`
# makes of the corpus, and {out} a folder of the benchmark's own.
BENCHMARKS = {
    "agreement": "--corpus={corpus}? --hymns={hymns}? --lakh={lakh}?",
    "reading": "--corpus={corpus}",
    "writing": "--corpus={corpus}",
    "metrics": "--corpus={corpus}",
    "functions": "--corpus={corpus}",
    "tokens": "--corpus={corpus} --performances={asap}?",
    "leaks": "--corpus={corpus}",
    "works": "--lakh={lakh} --asap={asap} --groove={groove} --genres={genres}",
    "harmony": "--pop909={pop909}? --when-in-rome={when_in_rome}? --lakh={lakh}? --corpus={corpus}?",
    "melody": "--corpus={corpus} --lakh={lakh}",
    "beat": "--corpus={corpus}? --lakh={lakh}? --asap={asap}? --emopia={emopia}? --groove={groove}? --pop909={pop909}?",
    "analysis": "--lakh={lakh}",
    "build": "--corpus={corpus}",
    "midi_build": "--lakh={lakh}",
    "midi_editing": "--lakh={lakh}",
    "musicxml_editing": "--corpus={corpus}",
    "catalog_scale": "",
    "pdmx_import": "--corpus={corpus}",
    "commands": "--corpus={corpus} --lakh={lakh}? --genres={genres}?",
    "demo": "",
    "studio": "--corpus={corpus} --run={data}/run",
    "samples": "--run={data}/run",
    "sampling_defaults": "--run={data}/run",
    "loader": "--data={data}",
    "training": "--data={data}",
    "busy_core": "--dataset={data}/ensemble",
    "sampling": "--dataset={data}/ensemble",
    "gpu_check": "--dataset={data}/ensemble",
    "filling": "--data={data}/ensemble --out={out}",
    "ablations": "--dataset={data}/ensemble",
    "time_to_quality": "--dataset={data}/ensemble",
    "paper_experiment": "--unlabelled={data}/ensemble --genres={genres} --out={out}",
    "worth_of_leaks": "--lakh={lakh} --out={out}",
    "chorales": "--jsb={jsb} --out={out}",
}
PREPARATION = "--corpus={corpus} --data={data}"


def options_for(template, folders):
    """The options that can be given, or None if the benchmark lacks a collection that it needs."""
    options = []
    for option in template.split():
        if set(re.findall(r"{(\w+)}", option)) <= folders.keys():
            options.append(option.removesuffix("?").format(**folders))
        elif not option.endswith("?"):
            return None
    return options if options or not template else None


def plan(names, folders, out):
    """Each benchmark that can run, with its options. `datasets` comes first, if any needs it."""
    if "corpus" in folders:
        folders = folders | {"data": out / "data"}
    planned = {name: options_for(BENCHMARKS[name], folders | {"out": out / name}) for name in names}
    if skipped := [name for name in names if planned[name] is None]:
        print(f"Skipped, for want of their collections: {', '.join(skipped)}.")
    planned = {name: options for name, options in planned.items() if options is not None}
    if any("{data}" in BENCHMARKS[name] for name in planned):
        return {"datasets": options_for(PREPARATION, folders), **planned}
    return planned


def run_in_turn(planned):
    for name, options in planned.items():
        print(f"\n## {name}\n", flush=True)
        began = perf_counter()
        status = subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options]).returncode
        yield name, status, perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    for name in COLLECTIONS:
        parser.add_argument(f"--{name.replace('_', '-')}", type=Path, metavar="DIR")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="Keep datasets and runs here, for the next time."
    )
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark called {min(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
    folders = {name: path.resolve() for name in COLLECTIONS if (path := getattr(arguments, name))}
    if missing := [path for path in folders.values() if not path.exists()]:
        parser.error(f"{missing[0]} does not exist.")
    if not (folders or arguments.small or arguments.names):
        parser.error("give some collections, or --small.")

    with TemporaryDirectory() as scratch:
        out = (arguments.out or Path(scratch)).resolve()
        if arguments.small:
            folders = smoke.prepare(out) | folders
        planned = plan(arguments.names or list(BENCHMARKS), folders, out)
        results = list(smoke.run_together(planned, folders) if arguments.small else run_in_turn(planned))
    print("\nSeconds:", ", ".join(f"{name} {seconds:.0f}" for name, _, seconds in results))
    if failed := [name for name, status, _ in results if status]:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
