"""The paper's three metrics against MusPy's, on real scores: agreement, and CPU time on one core.

Each side gets the scores already in its own form, at 12 steps a quarter note.
"""

import argparse
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import muspy
import numpy as np

from stavemill import evaluate
from stavemill.evaluate.excerpts import opening
from stavemill.formats import ScoreError, read
from stavemill.formats.finding import find_scores
from stavemill.score import Score
from stavemill.score.ticks import at_resolution

METRICS = {
    "pitch class entropy": (evaluate.pitch_class_entropy, muspy.pitch_class_entropy),
    "scale consistency": (evaluate.scale_consistency, muspy.scale_consistency),
    "groove consistency": (
        evaluate.groove_consistency,
        partial(muspy.groove_consistency, measure_resolution=48),
    ),
}


def read_scores(folder: Path, count: int) -> list[Score]:
    paths = find_scores(folder)
    scores = []
    for path in random.Random(0).sample(paths, min(count, len(paths))):
        try:
            scores.append(at_resolution(read(path), 12))
        except ScoreError as error:
            print(f"Left out: {error}")
    return scores


def best_of_three(metric: Callable[[Any], float], scores: Sequence[Any]) -> tuple[float, list[float]]:
    """Microseconds a score, and the values."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        values = [metric(score) for score in scores]
        seconds.append(time.process_time() - start)
    return 1e6 * min(seconds) / len(scores), values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True, help="a folder that holds scores/")
    parser.add_argument("--scores", type=int, default=400, help="how many to draw")
    parser.add_argument(
        "--small", dest="scores", action="store_const", const=4, help="only show that it works"
    )
    arguments = parser.parse_args()
    whole = read_scores(arguments.corpus / "scores", arguments.scores)
    print("| Scores | Metric | MusPy, µs a score | stavemill | Times faster | Equal to 1e-12 |")
    print("|---|---|---|---|---|---|")
    for span, scores in (("whole", whole), ("first 64 beats", [opening(score) for score in whole])):
        # MusPy would count the empty bars up to a mark that follows the last note.
        musics = [replace(score, meters=(), keys=(), tempos=(), pedals=()).to_muspy() for score in scores]
        described = f"{span}, {np.mean([len(score) for score in scores]):,.0f} notes"
        for name, (ours, theirs) in METRICS.items():
            their_time, their_values = best_of_three(theirs, musics)
            our_time, our_values = best_of_three(ours, scores)
            n_equal = np.isclose(our_values, their_values, rtol=0, atol=1e-12, equal_nan=True).sum()
            times = f"{their_time:,.0f} | {our_time:.1f} | {their_time / our_time:.0f}"
            print(f"| {described} | {name} | {times} | {n_equal} of {len(scores)} |")


if __name__ == "__main__":
    main()
