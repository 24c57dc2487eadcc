"""Made-up pieces that differ from each other."""

import numpy as np

from stavemill.dataset.works import fingerprint
from stavemill.score import Score, Track

SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16])


def tune(seed, n_notes=64, lengths=(24, 48, 48, 96)):
    rng = np.random.default_rng(seed)
    duration = rng.choice(lengths, n_notes)
    return Score.from_notes(48, np.cumsum(duration) - duration, duration, 64 + rng.choice(SCALE, n_notes))


def prints(scores):
    return np.stack([fingerprint(score) for score in scores])


def song(seed, n_notes=300):
    """Longer than a tune, and mostly by step, as melodies are."""
    rng = np.random.default_rng(seed)
    degree = np.cumsum(rng.choice([-3, -2, -1, -1, 1, 1, 2, 3], n_notes)) % 14
    duration = rng.choice((24, 24, 48, 96), n_notes)
    pitch = 60 + 12 * (degree // 7) + SCALE[degree % 7]
    return Score.from_notes(48, np.cumsum(duration) - duration, duration, pitch)


def arranged(melody, seed):
    """As another person might: in another key, freely sung, between two parts of their own."""
    rng = np.random.default_rng(seed)
    kept = rng.random(len(melody)) > 0.08
    notes = [
        (melody.onset[kept] + rng.integers(0, 16, kept.sum()), melody.pitch[kept] + rng.integers(-5, 6), 0)
    ]
    for part, octaves in ((1, 2), (2, -2)):
        line = song(1000 * part + seed, len(melody))
        notes.append((line.onset, line.pitch + 12 * octaves, part))
    onset, pitch, track = (
        np.concatenate(each) for each in zip(*(np.broadcast_arrays(*row) for row in notes), strict=True)
    )
    return Score.from_notes(48, onset, 12, pitch, track, [Track(65), Track(73), Track(33)])


def stepwise(seed, n_notes):
    """Equal notes that move by step 94 times in 100."""
    rng = np.random.default_rng(seed)
    moves = np.where(rng.random(n_notes) < 0.94, 1, rng.integers(2, 5, n_notes)) * rng.choice(
        [-1, 1], n_notes
    )
    degree = np.abs(np.cumsum(moves) % 28 - 14)
    return Score.from_notes(48, np.arange(n_notes) * 24, 24, 60 + 12 * (degree // 7) + SCALE[degree % 7])


def power_chords(seed):
    """Forty bars of eighths, with a new root in each."""
    roots = 40 + np.random.default_rng(seed).choice([0, 2, 5, 7, 9], 40).repeat(8)
    return Score.from_notes(48, np.tile(np.arange(320) * 24, 2), 24, np.append(roots, roots + 7))
