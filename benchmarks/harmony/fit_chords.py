"""Fit the chords' coefficients, as a semi-Markov conditional random field.

Each step follows the difference between the evidence expected when right chords get a bonus and when they get a
penalty. That is a smooth form of the ramp loss, which gives up on a label that no chord comes near.
"""

import numpy as np
from numba import njit

from benchmarks.harmony.labels import by_beat
from stavemill.analysis.chords import (
    LONGEST_SPAN,
    MASKS,
    ROLES,
    TONES,
    lengthen_spans,
    new_evidence,
    signs_of_change,
)
from stavemill.analysis.coefficients import CHORDS, ChordCoefficients
from stavemill.analysis.harmony import chroma_of_score

_BEATS_A_STEP = 256


def examples(piece):
    """Stretches of the piece: the evidence and sets as [span's length, start, ...], the signs, and the labels."""
    chroma, edges = chroma_of_score(piece.score)
    sums, evidence, sets = new_evidence(chroma)
    by_length = []
    for extra in range(LONGEST_SPAN):
        lengthen_spans(chroma, extra, sums, evidence, sets)
        by_length.append((evidence.T.copy(), sets.T.copy()))
    evidence, sets = map(np.stack, zip(*by_length, strict=True))
    labels = np.array([*(_number(*chord[2:]) for chord in piece.chords), -1])[by_beat(piece, edges)]
    signs = signs_of_change(chroma).T
    for start in range(0, min(len(labels), 2 * _BEATS_A_STEP), _BEATS_A_STEP):
        part = slice(start, start + _BEATS_A_STEP)
        yield evidence[:, part].copy(), sets[:, part].copy(), signs[part].copy(), labels[part]


def _number(pitch_classes, bass):
    """Of two chords with the same notes, such as Csus2 and Gsus4, the one on the bass."""
    found = np.flatnonzero(sum(1 << pitch for pitch in pitch_classes) == MASKS)
    return min(found, key=lambda chord: chord % 12 != bass, default=-1)


def fit(weighted_examples, epochs=6, rate=6, bonus=2.0):
    """Full-matrix Adagrad, since the kinds of evidence are strongly correlated. Returns the later steps' mean."""
    values = np.zeros(sum(table.size for table in CHORDS))
    squares, history, random = 500 * np.eye(len(values)), [], np.random.default_rng(0)
    for epoch in range(epochs):
        for index in random.permutation(len(weighted_examples)):
            weight, example = weighted_examples[index]
            hoped, feared = np.zeros((2, len(values)))
            scores = _scores(*example[:3], _tables(values))
            _expect(*example, scores, bonus if epoch else 8.0, _tables(hoped))
            _expect(*example, scores, -1.0, _tables(feared))
            gradient = weight * (hoped - feared)
            squares += np.outer(gradient, gradient)
            if len(history) < 60 or len(history) % 20 == 0:
                sizes, directions = np.linalg.eigh(squares)
                whitening = directions / np.sqrt(sizes) @ directions.T
            step = whitening @ gradient
            values = values + rate * step / max(1, np.linalg.norm(step))
            history.append(values)
    return _tables(np.mean(history[len(history) // 2 :], axis=0).round(1).astype(np.float32))


def _tables(values):
    parts = np.split(values, np.cumsum([table.size for table in CHORDS])[:-1])
    return ChordCoefficients(*(part.reshape(table.shape) for part, table in zip(parts, CHORDS, strict=True)))


def _scores(evidence, sets, signs, tables):
    """[span's length, start, chord]."""
    weights = np.zeros((12, len(tables.tone), len(TONES)), np.float32)
    for tone in range(4):
        by_role = np.c_[tables.tone, np.zeros(len(tables.tone))]
        weights[TONES[:, tone], :, np.arange(len(TONES))] += by_role[:, ROLES[:, tone].repeat(12)].T
    prior, struck, filled = tables.quality.repeat(12, axis=0).T.astype(np.float32)
    scores = evidence.reshape(*sets.shape[:2], -1) @ weights.reshape(-1, len(TONES)) + prior
    scores += struck * (sets[..., :1] == MASKS) + filled * (sets[..., 1:2] == MASKS)
    scores *= np.arange(1, LONGEST_SPAN + 1)[:, None, None]
    change = (signs @ tables.change).T[np.minimum(np.arange(LONGEST_SPAN), 1)] + tables.length[:, None]
    return scores + change[..., None].astype(np.float32)


@njit(fastmath=True, cache=True)
def _expect(evidence, sets, signs, labels, scores, bonus, expected):
    """Add the evidence for each span and chord, times its probability, to `expected`: forward-backward."""
    n_beats, scores = len(labels), scores.copy()
    spans = [
        (start, extra) for start in range(n_beats) for extra in range(min(LONGEST_SPAN, n_beats - start))
    ]
    totals = np.zeros(scores.shape[:2])
    for start, extra in spans:
        row = scores[extra, start]
        for label in labels[start : start + extra + 1]:
            if label >= 0:
                row[label] += bonus
        best, total = row.max(), 0.0
        for score in row:
            if score > best - 6:
                total += np.exp(score - best)
        totals[extra, start] = best + np.log(total)
    before, after = np.full(n_beats + 1, -1e9), np.full(n_beats + 1, -1e9)
    before[0] = after[n_beats] = 0
    for start, extra in spans:
        stop = start + extra + 1
        before[stop] = np.logaddexp(before[stop], before[start] + totals[extra, start])
    for start, extra in spans[::-1]:
        after[start] = np.logaddexp(after[start], after[start + extra + 1] + totals[extra, start])
    for start, extra in spans:
        rest = before[start] + after[start + extra + 1] - before[n_beats]
        for chord in range(len(TONES) if rest + totals[extra, start] > -6 else 0):
            if rest + scores[extra, start, chord] < -6:
                continue
            chance = np.exp(rest + scores[extra, start, chord])
            beats = chance * (extra + 1)
            expected.length[extra] += chance
            for sign in range(signs.shape[1]):
                expected.change[sign, min(extra, 1)] += chance * signs[start, sign]
            expected.quality[chord // 12, 0] += beats
            for which in range(2):
                expected.quality[chord // 12, 1 + which] += beats * (
                    sets[extra, start, which] == MASKS[chord]
                )
            for tone, role in enumerate(ROLES[chord // 12]):
                for kind in range(len(expected.tone) if role < 7 else 0):
                    expected.tone[kind, role] += beats * evidence[extra, start, TONES[chord, tone], kind]
