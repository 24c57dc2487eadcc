"""The encodings' lengths on notated scores, and how closely they hold performances:

python -m benchmarks.tokens --corpus DIR [--performances DIR]
"""

import argparse
from pathlib import Path

import numpy as np

from stavemill.common import StavemillError
from stavemill.formats import read
from stavemill.formats.finding import find_scores
from stavemill.score.pedal import sustained
from stavemill.tokenize import ENCODINGS, get_encoding

NOTATED = (".mxl", ".musicxml", ".mscz", ".mscx")


def spread(paths, count):
    for index in np.unique(np.linspace(0, len(paths) - 1, count).astype(int)):
        try:
            yield read(paths[index])
        except StavemillError:
            continue


def lengths(paths, count):
    """On the notes that all the encodings hold."""
    totals, paper = dict.fromkeys(ENCODINGS, 0), get_encoding("paper")
    scores = [score.select(paper.parts_of(score.tracks)[score.track] >= 0) for score in spread(paths, count)]
    for name in ENCODINGS:
        totals[name] = sum(len(get_encoding(name).encode(score).tokens) for score in scores)
    print(f"{len(scores)} notated scores\n\n| Encoding | Tokens a note | Share of `paper` |\n|---|---|---|")
    for name, total in totals.items():
        print(f"| `{name}` | {total / sum(map(len, scores)):.2f} | {total / totals['paper']:.2f} |")


def errors(score, encoding):
    """For each note: in its onset, in ms at 120; in its velocity; and in its sounding length, as a share."""
    score, decoded = sustained(score), encoding.decode(encoding.encode(score).tokens)
    columns = []
    for each in (score, decoded):
        order = np.lexsort((each.onset, each.pitch))
        times = (ticks[order] / each.resolution * 500 for ticks in (each.onset, each.duration))
        columns.append((*times, each.velocity[order]))
    (onset, length, velocity), (new_onset, new_length, new_velocity) = columns
    return np.abs([new_onset - onset, new_velocity - velocity, new_length / length - 1])


def fidelity(paths, count):
    scores = [score for score in spread(paths, count) if score.is_performance]
    print(
        f"\n{len(scores)} performances\n\n| Encoding | Largest onset error, ms at 120 | Mean velocity error "
        "| Median error in sounding length |\n|---|---|---|---|"
    )
    for name in ("performance", "ensemble"):
        onset, velocity, length = np.hstack([errors(score, get_encoding(name)) for score in scores])
        print(f"| `{name}` | {onset.max():.1f} | {velocity.mean():.1f} | {np.median(length):.1%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--performances", type=Path, help="A folder with recorded MIDI, such as ASAP.")
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    count = 10 if arguments.small else 300
    lengths([path for path in find_scores(arguments.corpus / "scores") if path.suffix in NOTATED], count)
    if arguments.performances:
        fidelity(find_scores(arguments.performances), count)


if __name__ == "__main__":
    main()
