"""Made-up pieces that differ from each other."""

import numpy as np

from stavemill.dataset.works.grouping import fingerprint
from stavemill.score import Score

SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16])


def tune(seed, n_notes=64, lengths=(24, 48, 48, 96)):
    rng = np.random.default_rng(seed)
    duration = rng.choice(lengths, n_notes)
    return Score.from_notes(48, np.cumsum(duration) - duration, duration, 64 + rng.choice(SCALE, n_notes))


def prints(scores):
    return np.stack([fingerprint(score) for score in scores])
