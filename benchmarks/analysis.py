"""The speed of the analysis: alone, against music21's key analysis, and as a share of a build.

python -m benchmarks.analysis --lakh DIR
"""

import argparse
import random
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from time import process_time
from unittest.mock import patch

import music21

from stavemill import analysis, formats
from stavemill.analysis.summary import summarise
from stavemill.common import StavemillError
from stavemill.pipeline import BuildSettings, build


def ms_a_score(function, scores, rounds=3):
    """The best round, so that neither compiling nor loading counts."""
    seconds = []
    for _ in range(rounds):
        began = process_time()
        for score in scores:
            function(score)
        seconds.append(process_time() - began)
    return 1000 * min(seconds) / len(scores)


def build_seconds(files):
    """The CPU time of a build in this process, and how much of it the analysis took."""
    spent = []

    def timed(score):
        began = process_time()
        summary = summarise(score)
        spent.append(process_time() - began)
        return summary

    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory() as warm,
        patch("stavemill.analysis.summary.summarise", timed),
    ):
        for number, file in enumerate(files):
            shutil.copy(file, f"{folder}/{number}.mid")
        # A first build loads the libraries, which would otherwise count as the build's own work.
        build(BuildSettings(f"{folder}/0.mid", f"{warm}/dataset", workers=0, keep="all"))
        spent.clear()
        began = process_time()
        build(BuildSettings(folder, f"{folder}/dataset", workers=0))
        return process_time() - began, sum(spent)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lakh", type=Path, required=True, help="any folder of MIDI files")
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    files = sorted(options.lakh.rglob("*.mid"))
    files = random.Random(0).sample(files, min(5 if options.small else 400, len(files)))
    scores = {}
    for file in files:
        with suppress(StavemillError):
            scores[file] = formats.read(file)

    print(f"| CPU ms a file, on {len(scores)} | |\n|---|---|")
    for function in (
        analysis.find_key,
        analysis.find_chords,
        analysis.melody_track,
        analysis.grid_fit,
        summarise,
    ):
        print(f"| `{function.__name__}` | {ms_a_score(function, scores.values()):.2f} |")
    whole, analysing = build_seconds(files)
    print(
        f"\nA build takes {1000 * whole / len(files):.1f} ms a file, and the analysis "
        f"{1000 * analysing / len(files):.2f} of them. It adds {analysing / (whole - analysing):.1%}.",
        flush=True,
    )
    few = list(scores)[: 1 if options.small else 20]
    streams = [music21.converter.parse(file, storePickle=False) for file in few]
    peer = ms_a_score(lambda stream: stream.analyze("key"), streams, rounds=2)
    ours = ms_a_score(analysis.find_key, [scores[file] for file in few])
    print(
        f"On {len(few)} parsed files, music21 takes {peer:.0f} ms and `find_key` {ours:.2f}: {peer / ours:.0f}x."
    )


if __name__ == "__main__":
    main()
