"""Small folders of made-up scores, and ways to look at what a build made of them."""

import csv
import hashlib
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import polars as pl

from stavemill.formats import write
from stavemill.pipeline import BuildSettings, build
from stavemill.score import Meter, Score, Track, regular_barlines

SUFFIXES = (".mid", ".mid", ".json", ".musicxml")


def piece(pitches, durations=12, program=0, n_bars=None, **details):
    durations = np.broadcast_to(durations, len(pitches))
    ends = np.cumsum(durations)
    meters = (Meter(0, 4, 4),)
    barlines = regular_barlines(meters, 48 * n_bars if n_bars else ends[-1], 12)
    tracks = [Track(program)]
    return Score.from_notes(
        12, ends - durations, durations, pitches, 0, tracks, barlines=barlines, meters=meters, **details
    )


def melody(seed, n_notes=64):
    rng = np.random.default_rng(seed)
    return rng.integers(55, 84, n_notes), rng.choice([3, 6, 12, 24], n_notes)


def tune(seed, transposed=0, **details):
    pitches, durations = melody(seed)
    return piece(pitches + transposed, durations, **details)


def save(score, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    write(score, path)
    return path


def write_metadata(folder, rows):
    with (folder / "metadata.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["path", "title", "composer", "genres", "license"])
        writer.writeheader()
        writer.writerows(rows)


def write_corpus(folder, n_scores=60):
    """A third of the scores have a genre, a third only a record, and a third neither."""
    rows = []
    for seed in range(n_scores):
        name = f"part{seed % 2}/tune{seed:03}{SUFFIXES[seed % 4]}"
        save(tune(seed, program=(0, 40, 73)[seed % 3]), folder / name)
        if seed % 3 < 2:
            genre = ("folk", "jazz")[seed % 2] if seed % 3 == 0 else ""
            licence = "cc-zero" if seed % 5 else "all-rights-reserved"
            rows.append({"path": name, "title": f"Tune {seed}", "genres": genre, "license": licence})
    write_metadata(folder, rows)
    return folder


def quick_build(sources, out, **settings):
    return build(BuildSettings(sources, out, workers=0, **settings))


def catalog(out):
    return pl.read_parquet(Path(out) / "catalog.parquet")


def by_path(out, column):
    return dict(catalog(out).select("path", column).rows())


def file_hashes(out, *folders):
    """By default of the files that a manifest stands for."""
    files = (
        file for name in folders or ("shards", "subsets", "manifests") for file in (out / name).iterdir()
    )
    return {
        f"{file.parent.name}/{file.name}": hashlib.sha256(file.read_bytes()).hexdigest() for file in files
    }


def start_command(*arguments, hook=None, **options):
    """`pipeline build`. `hook` is a folder made by `write_hook`."""
    path = os.pathsep.join(filter(None, [hook and str(hook), os.environ["PYTHONPATH"]]))
    return subprocess.Popen(
        ["pipeline", "build", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def run_command(*arguments, **options):
    process = start_command(*arguments, **options)
    output = process.communicate(timeout=240)[0]
    assert "Traceback" not in output, output
    return process.returncode, output


def write_hook(folder, before_reading):
    """Make every process started with this hook run a line of Python before it reads the score `name`."""
    folder.mkdir()
    offline = Path(__file__).parents[2] / "offline/sitecustomize.py"
    (folder / "sitecustomize.py").write_text(
        f"import os, re, runpy, signal, time\nrunpy.run_path({str(offline)!r})\n"
        "import itertools\nn_read = itertools.count()\n"
        "from stavemill import formats\n"
        "def read_bytes(data, name):\n"
        f"    {before_reading}\n"
        "    from stavemill.formats.reading import read_bytes\n"
        "    return read_bytes(data, name)\n"
        "formats.read_bytes = read_bytes\n"
    )
    return folder


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
