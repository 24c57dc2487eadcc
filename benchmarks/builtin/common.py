"""What the benchmarks of the pretrained run share: their options, and band music that it never learnt from."""

import argparse
import random
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from stavemill.formats import ScoreError, read


def new_parser(description, *folders):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    for name in folders:
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--run", default="builtin")
    parser.add_argument("--small", action="store_true", help="Only show that it works.")
    return parser


def unseen_files(lakh):
    """Lakh's root, and one file of each artist from N to Z, then a second, and so on."""
    root, draw = next(lakh.glob("clean_midi"), lakh), random.Random(0)
    artists = sorted(root.glob("[N-Zn-z]*"))
    files = [sorted(artist.glob("*.mid")) for artist in draw.sample(artists, len(artists))]
    turns = [(turn, file) for its in files for turn, file in enumerate(draw.sample(its, len(its)))]
    return root, [file for _, file in sorted(turns, key=lambda each: each[0])]


def readable(files):
    for file in files:
        with suppress(ScoreError):
            if len(score := read(file)) >= 16:
                yield file, score


def unseen_scores(lakh, count):
    return [score for _, score in islice(readable(unseen_files(lakh)[1]), count)]


def with_wrong_notes(score, rows, draw):
    """Each of those notes moved by one or two semitones."""
    pitch = score.pitch.copy()
    pitch[rows] = np.clip(pitch[rows] + draw.choice([-2, -1, 1, 2], len(rows)), 0, 127)
    return replace(score, pitch=pitch)
