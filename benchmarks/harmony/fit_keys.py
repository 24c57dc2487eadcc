"""Fit the keys' coefficients, by multinomial logistic regression on stretches of bars that have one key."""

from collections import Counter

import numpy as np

from benchmarks.harmony.labels import by_bar
from stavemill.analysis.chords import chords_of_chroma
from stavemill.analysis.harmony import chroma_of_score
from stavemill.analysis.keys import find_evidence

_BARS_A_STRETCH = 16


def examples(piece):
    """Each stretch's evidence as [kind, pitch class], turned so that its tonic is C, and 1 if it is minor."""
    chroma, edges = chroma_of_score(piece.score)
    evidence = find_evidence(chroma, chords_of_chroma(chroma))
    labels = by_bar(piece, edges[chroma.first_beats])
    for part in np.array_split(np.arange(len(labels)), max(len(labels) // _BARS_A_STRETCH, 1)):
        key, count = Counter(labels[part].tolist()).most_common(1)[0]
        if 2 * count >= len(part):
            yield np.roll(evidence[..., part].sum(axis=2), -key, axis=1), key // 12


def fit(weighted_examples, penalty=20.0):
    """Newton's method, in short steps. Returns [mode, kind, semitones above the tonic]."""
    weights = np.array([weight for weight, _ in weighted_examples], float)
    evidence, modes = map(np.array, zip(*(example for _, example in weighted_examples), strict=True))
    turned = np.stack([np.roll(evidence, -tonic, axis=2).reshape(len(modes), -1) for tonic in range(12)], 1)
    features = np.block([[turned, 0 * turned], [0 * turned, turned]])
    right = features[np.arange(len(modes)), 12 * modes]
    values = np.zeros(features.shape[2])
    for _ in range(25):
        scores = features @ values.astype(np.float32)
        chances = np.exp(scores - scores.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        expected = np.einsum("nk,nkf->nf", chances, features)
        spread = (features - expected[:, None]) * np.sqrt(chances * weights[:, None], dtype=np.float32)[
            ..., None
        ]
        spread = spread[chances > 1e-4]
        curvature = spread.T @ spread + penalty * np.eye(len(values))
        step = np.linalg.solve(curvature, weights @ (right - expected) - penalty * values)
        values += step / max(1, 4 * np.linalg.norm(step))
    return values.reshape(2, -1, 12).round(2).astype(np.float32)
