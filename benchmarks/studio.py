"""The studio's start and each kind of request, through its real server, on scores of three sizes.

python -m benchmarks.studio --corpus DIR [--run DIR] [--small]

Without a run, it trains a default one on the corpus for 200 steps.
"""

import argparse
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import psutil
import requests

from benchmarks.inputs import ten_scores
from stavemill.common.tables import markdown_table
from stavemill.formats import read, to_muspy_json
from stavemill.formats.audio import can_render_audio
from stavemill.formats.finding import find_scores
from stavemill.pipeline import BuildSettings, build
from stavemill.score.bars import bar_edges
from stavemill.train import run_training


class Studio:
    def __init__(self, process):
        self.process, self.web = process, requests.Session()
        self.web.trust_env = False
        self.own, self.volunteers = (re.search(r"http://\S+", process.stdout.readline())[0] for _ in range(2))

    def cpu_seconds(self):
        """With those of FluidSynth and Verovio."""
        return sum(self.process.cpu_times()[:4])

    def ask(self, path, address=None, **body):
        response = self.web.request("POST" if body else "GET", f"{address or self.own}api/{path}", **body)
        if not response.ok:
            sys.exit(f"{path}: {response.text}")
        return response

    def make(self, **order):
        job = self.ask("pieces", json={"seed": 0, **order}).json()
        while job["is_running"]:
            job = self.ask(f"job?id={job['id']}").json()
        if job["error"]:
            sys.exit(job["error"])

    def timed(self, work, *arguments, **options):
        began, cpu_before = perf_counter(), self.cpu_seconds()
        work(*arguments, **options)
        return cell(perf_counter() - began, self.cpu_seconds() - cpu_before)


def cell(seconds, cpu_seconds):
    return f"{seconds:.2f} ({cpu_seconds:.2f})"


@contextmanager
def serving(run, folder):
    command = [sys.executable, "-m", "stavemill.train", "studio", run, "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as process:
        try:
            yield Studio(process)
        finally:
            process.kill()


def ten_times_over(score):
    edges = bar_edges(score)
    shifts = np.arange(10)[:, None] * edges[-1]
    columns = {name: np.tile(getattr(score, name), 10) for name in ("duration", "pitch", "velocity", "track")}
    marks = {
        name: tuple(
            mark._replace(tick=mark.tick + int(shift))
            for shift in shifts.flat
            for mark in getattr(score, name)
        )
        for name in ("meters", "keys", "tempos")
    }
    return replace(
        score,
        onset=(score.onset + shifts).ravel(),
        barlines=(edges[:-1] + shifts).ravel(),
        **columns,
        **marks,
    )


def time_a_piece(studio, name, data):
    """By request. The passage is in the middle of the piece."""
    number = studio.ask("pieces").json()["n_pieces"] + 1
    path = f"pieces/{number}"
    times = {
        "Upload": studio.timed(studio.ask, f"uploads?name={name}", data=data),
        "Open": studio.timed(studio.ask, path),
    }
    piece = studio.ask(path).json()
    n_bars, second = len(piece["bar_edges"]) - 1, int(piece["seconds"] / 2)
    first = max(1, n_bars // 2 - 16)
    passage = f"first={first}&last={min(first + 32, n_bars - 1)}"
    reads = {
        "Roll of a passage": f"notes?{passage}",
        "Sheet music of a passage": f"sheet?{passage}&width=850",
        "15 seconds of sound": f"sound?start={second}&stop={second + 15}",
        "Download MIDI": "files/midi",
        "Download MusicXML": "files/musicxml",
    }
    times |= {label: studio.timed(studio.ask, f"{path}/{each}") for label, each in reads.items()}
    bars = [first + 1, first + 4]
    edits = {
        "Rewrite 4 bars of a part": {"task": "rewrite", "bars": bars, "parts": [0]},
        "Add a part to 4 bars": {"task": "accompany", "bars": bars},
        "Continue for 16 beats": {"task": "continue", "beats": 16},
    }
    return times | {label: studio.timed(studio.make, piece=number, **order) for label, order in edits.items()}


def time_the_listening_test(studio):
    def ask(route, **body):
        return studio.ask(route, studio.volunteers, json=body).json()

    def prepare():
        while not ask("samples")["are_ready"]:
            pass

    times = {"Make the listening test's samples": studio.timed(prepare)}
    listener = ask("listeners")["listener"]
    current = ask("round", listener=listener)
    piece, marks = current["pieces"][0]["id"], dict.fromkeys(current["criteria"], 3)
    return times | {
        "A sample's sound": studio.timed(studio.ask, f"sounds/{piece}", studio.volunteers),
        "Save a rating": studio.timed(ask, "marks", listener=listener, piece=piece, marks=marks),
        "Results": studio.timed(studio.ask, "results"),
    }


def train_a_run(scores, folder, is_small):
    if is_small:
        ten_scores(scores, folder / "scores")
        scores = folder / "scores"
    build(BuildSettings(scores, folder / "dataset", subset="full"))
    return run_training(
        folder / "run", quiet=True, data=folder / "dataset", steps=2 if is_small else 200
    ).path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--run", type=Path)
    parser.add_argument("--small", action="store_true", help="One score, and no listening test.")
    arguments = parser.parse_args()
    scores = arguments.corpus / "scores"
    files = sorted(find_scores(scores), key=lambda path: path.stat().st_size)
    uploads = {"The median file": files[len(files) // 2]} | (
        {} if arguments.small else {"The largest": files[-1]}
    )
    inputs = {
        f"{label}, {len(read(path)):,} notes": (f"a{path.suffix}", path.read_bytes())
        for label, path in uploads.items()
    }
    if not arguments.small:
        inputs["Ten times that"] = ("a.json", to_muspy_json(ten_times_over(read(files[-1]))))
    print(
        f"Seconds, and in brackets the server's CPU seconds. FluidSynth: {'yes' if can_render_audio() else 'no'}.\n"
    )
    with TemporaryDirectory() as folder:
        run = (arguments.run or train_a_run(scores, Path(folder), arguments.small)).resolve()
        began = perf_counter()
        with serving(run, folder) as studio:
            others = {"Start": cell(perf_counter() - began, studio.cpu_seconds())}
            others["A new piece of 64 beats"] = studio.timed(studio.make, beats=64)
            columns = [time_a_piece(studio, *each) for each in inputs.values()]
            if not arguments.small:
                others |= time_the_listening_test(studio)
        with serving(run, folder) as studio:
            newest = studio.ask("studio").json()["newest"]
            others["The last piece, after a restart"] = studio.timed(studio.ask, f"pieces/{newest}")
            others["Then the cards"] = studio.timed(studio.ask, "pieces")
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    print(markdown_table(["", *inputs], rows))
    print()
    print(markdown_table(["", "Time"], others.items()))


if __name__ == "__main__":
    main()
