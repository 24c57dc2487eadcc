"""Each function of one score, as the score grows: python -m benchmarks.functions --corpus DIR

The score is the corpus's longest string quartet: its opening, all of it, and ten times it.
"""

import argparse
import os
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.inputs import varied
from stavemill import evaluate, formats
from stavemill.common import StavemillError
from stavemill.dataset.works import fingerprint
from stavemill.formats.audio import can_render_audio
from stavemill.formats.finding import find_scores
from stavemill.formats.writing import to_bytes
from stavemill.score.pedal import sustained
from stavemill.tokenize import ENCODINGS, get_encoding

MEASURES = (
    "pitch_class_entropy",
    "scale_consistency",
    "groove_consistency",
    "bar_groove_consistency",
    "repeated_bars",
)


def jobs(score):
    for name, suffix in formats.FORMAT_SUFFIX.items():
        if suffix != ".wav" or can_render_audio():
            yield f"`write`, {name}", partial(to_bytes, score, suffix)
        if suffix in formats.SCORE_SUFFIXES:
            yield f"`read`, {name}", partial(formats.read_bytes, to_bytes(score, suffix), f"score{suffix}")
    yield "Showing it in a notebook", score._repr_html_
    yield "`Score.to_muspy`", score.to_muspy
    yield "`sustained`", partial(sustained, score)
    yield "`fingerprint`", partial(fingerprint, score)
    for name in ENCODINGS:
        encoding = get_encoding(name)
        yield f"`encode`, {name}", partial(encoding.encode, score)
        yield f"`decode`, {name}", partial(encoding.decode, encoding.encode(score).tokens)
    for name in MEASURES:
        yield f"`{name}`", partial(getattr(evaluate, name), score)


def cost(job):
    """CPU milliseconds, with those of FluidSynth, and peak megabytes. None for a score past a stated limit."""
    try:
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
    except StavemillError:
        return None
    finally:
        tracemalloc.stop()
    began = cpu_seconds()
    job()
    return 1000 * (cpu_seconds() - began), peak / 1e6


def cpu_seconds():
    return time.process_time() + sum(os.times()[2:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--small", action="store_true", help="Only show that it works.")
    arguments = parser.parse_args()
    largest = max(map(formats.read, find_scores(arguments.corpus / "scores/quartets")), key=len)
    lengths = (0.01,) if arguments.small else (0.01, 1, 10)
    scores = [varied(largest, times, np.random.default_rng(0)) for times in lengths]
    sizes = " | ".join(f"{len(score):,} notes" for score in scores)
    print(f"| CPU ms | {sizes} | Python's peak MB, largest |\n" + "|---" * (len(scores) + 2) + "|")
    for row in zip(*map(jobs, scores), strict=True):
        costs = [cost(job) for _, job in row]
        cells = [f"{each[0]:,.2f}" if each else "refused" for each in costs]
        peak = f"{costs[-1][1]:.0f}" if costs[-1] else ""
        print(f"| {row[0][0]} | {' | '.join(cells)} | {peak} |", flush=True)


if __name__ == "__main__":
    main()
