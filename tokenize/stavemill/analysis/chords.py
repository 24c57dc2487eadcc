"""Chords from notes.

Every span of one to four beats is scored as every chord, and a Viterbi pass picks the best way to cut the music
into spans. A score is a weighted sum of the evidence for each of the chord's tones. Inner loops run over beats,
so that they compile to vector instructions.
"""

import numpy as np
from numpy.typing import NDArray

from stavemill.analysis.chroma import NO_BASS, Chroma, Floats, Ints, chroma_of_notes
from stavemill.analysis.coefficients import CHORDS, ChordCoefficients
from stavemill.common.jit import vectorised

SmallInts = NDArray[np.int32]

QUALITIES = {
    "": (0, 4, 7),
    "m": (0, 3, 7),
    "dim": (0, 3, 6),
    "aug": (0, 4, 8),
    "sus2": (0, 2, 7),
    "sus4": (0, 5, 7),
    "7": (0, 4, 7, 10),
    "maj7": (0, 4, 7, 11),
    "m7": (0, 3, 7, 10),
    "m7b5": (0, 3, 6, 10),
    "dim7": (0, 3, 6, 9),
}
"""The chords that can be found: each name's suffix, and its semitones above the root."""

LONGEST_SPAN = 4
_ROOT, _THIRD, _FIFTH, _SECOND, _FOURTH, _TENSE, _MILD = range(7)
_ROLE_OF_STEP = {0: _ROOT, 2: _SECOND, 3: _THIRD, 4: _THIRD, 5: _FOURTH, 7: _FIFTH}
ROLES = np.array(
    [
        [_ROLE_OF_STEP.get(step, _MILD if name in ("maj7", "m7") else _TENSE) for step in steps]
        + [7] * (4 - len(steps))
        for name, steps in QUALITIES.items()
    ]
)
"""[quality, tone]. Tones with one role share their coefficients. A triad's fourth tone has role 7, worth nothing."""
TONES = np.array(
    [[(root + step) % 12 for step in (*steps, 0)[:4]] for steps in QUALITIES.values() for root in range(12)]
)
"""[chord, tone], as pitch classes. A chord's number is 12 times its quality, plus its root."""
MASKS = np.bitwise_or.reduce(1 << TONES, axis=1).astype(np.int32)
"""Each chord's pitch classes, a bit for each."""

_N_KINDS = len(CHORDS.tone)
_ZERO, _TINY = np.float32(0), np.float32(1e-3)


def chords_by_beat(onset: Ints, duration: Ints, pitch: Ints, bar_edges: Ints, ticks_per_beat: int) -> Ints:
    """A row for each beat: its root's pitch class, an index into `QUALITIES`, and its bass's pitch class.

    All three are -1 where nothing sounds.

    Args:
        onset: When each pitched note starts, in ticks. The notes may be in any order.
        duration: Its length in ticks.
        pitch: Its MIDI pitch.
        bar_edges: The start of each bar, and then the end of the last.
        ticks_per_beat: Beats are counted from each bar's start, so a bar's last may be short.
    """
    return chords_of_chroma(chroma_of_notes(onset, duration, pitch, bar_edges, ticks_per_beat))


def chords_of_chroma(chroma: Chroma) -> Ints:
    # A compiled caller would compile these loops all over again, which takes two seconds.
    n_beats = len(chroma.bass)
    scores = np.empty((LONGEST_SPAN, n_beats), np.float32)
    chords = np.empty((LONGEST_SPAN, n_beats), np.int32)
    sums, evidence, sets = new_evidence(chroma)
    for extra in range(LONGEST_SPAN):
        lengthen_spans(chroma, extra, sums, evidence, sets)
        _choose_chords(evidence, sets, CHORDS, scores[extra], chords[extra])
    return _best_spans(scores, chords, signs_of_change(chroma), chroma.bass, sets[2], CHORDS)


@vectorised
def _best_spans(
    scores: Floats,
    chords: SmallInts,
    signs: Floats,
    basses: Ints,
    sounding: SmallInts,
    coefficients: ChordCoefficients,
) -> Ints:
    """The Viterbi pass. `scores` and `chords` are [beats after the first, start]."""
    n_beats = len(basses)
    totals, extras = np.full(n_beats + 1, -np.inf), np.zeros(n_beats + 1, np.int64)
    totals[0] = 0
    for start in range(n_beats):
        short = long = 0.0
        for sign in range(len(signs)):
            short += signs[sign, start] * coefficients.change[sign, 0]
            long += signs[sign, start] * coefficients.change[sign, 1]
        for extra in range(min(LONGEST_SPAN, n_beats - start)):
            span = (
                (extra + 1) * scores[extra, start] + coefficients.length[extra] + (long if extra else short)
            )
            if totals[start] + span > totals[start + extra + 1]:
                totals[start + extra + 1], extras[start + extra + 1] = totals[start] + span, extra

    rows, stop = np.full((n_beats, 3), -1), n_beats
    while stop:
        start = stop - extras[stop] - 1
        chord = chords[extras[stop], start]
        bass = _bass(basses, start, chord)
        for beat in range(start, stop):
            if sounding[beat]:
                rows[beat, 0], rows[beat, 1], rows[beat, 2] = chord % 12, chord // 12, bass
        stop = start
    return rows


@vectorised
def new_evidence(chroma: Chroma) -> tuple[Floats, Floats, SmallInts]:
    """The arrays that `lengthen_spans` fills, with the evidence that depends only on a span's start."""
    held, n_beats = chroma.held, len(chroma.bass)
    evidence, sets = np.zeros((_N_KINDS, 12, n_beats), np.float32), np.zeros((3, n_beats), np.int32)
    nearby, total, total_nearby = evidence[8], np.full(n_beats, _TINY), np.full(n_beats, _TINY)
    running = np.zeros(n_beats + 19)
    for pitch in range(12):
        for beat in range(n_beats + 10):
            running[beat + 9] = running[beat + 8] + (held[pitch, beat] if beat < n_beats else 0)
        for beat in range(n_beats):
            nearby[pitch, beat] = running[beat + 18] - running[beat]
            total_nearby[beat] += nearby[pitch, beat]
            total[beat] += held[pitch, beat]
            sets[0, beat] |= (chroma.on_beat[pitch, beat] > 0) << pitch
            sets[2, beat] |= (held[pitch, beat] > 0) << pitch
    for pitch in range(12):
        for beat in range(n_beats):
            nearby[pitch, beat] /= nearby[pitch, beat] + np.float32(0.03) * total_nearby[beat]
            evidence[7, pitch, beat] = np.sqrt(held[pitch, beat] / total[beat])
    for beat in range(n_beats):
        if chroma.bass[beat] != NO_BASS:
            evidence[6, chroma.bass[beat] % 12, beat] = 1
    return np.zeros((4, 12, n_beats), np.float32), evidence, sets


@vectorised
def lengthen_spans(chroma: Chroma, extra: int, sums: Floats, evidence: Floats, sets: SmallInts) -> None:
    """Add one more beat to the span that starts on each beat, so that it has `extra` + 1.

    `evidence` is [kind, pitch class, start], in the order of `ChordCoefficients.tone`. `sets` holds the pitch
    classes that sound at the span's start, for much of the span, and at any time in its first beat, as bits.
    """
    n_spans, per_beat = max(len(chroma.bass) - extra, 0), np.float32(1 / (extra + 1))
    beats = chroma.held, chroma.accompaniment, chroma.low, chroma.on_beat
    for kind in range(len(beats)):
        for pitch in range(12):
            summed, added = sums[kind, pitch], beats[kind][pitch, extra:]
            for start in range(n_spans):
                summed[start] += added[start]
    held, accompaniment, low, on_beat = sums[0], sums[1], sums[2], sums[3]
    all_accompaniment, all_low = np.full(n_spans, _TINY), np.full(n_spans, _TINY)
    for start in range(len(chroma.bass)):
        sets[1, start] = 0
    for pitch in range(12):
        for start in range(n_spans):
            all_accompaniment[start] += accompaniment[pitch, start]
            all_low[start] += low[pitch, start]
            sets[1, start] |= (held[pitch, start] * per_beat > np.float32(0.15)) << pitch
    for pitch in range(12):
        for start in range(n_spans):
            evidence[0, pitch, start] = held[pitch, start] * per_beat
            evidence[1, pitch, start] = on_beat[pitch, start] * per_beat
        for start in range(n_spans):
            evidence[2, pitch, start] = np.sqrt(accompaniment[pitch, start] * per_beat)
            evidence[3, pitch, start] = np.sqrt(accompaniment[pitch, start] / all_accompaniment[start])
        for start in range(n_spans):
            evidence[4, pitch, start] = low[pitch, start] / all_low[start]
            evidence[5, pitch, start] = np.sqrt(evidence[4, pitch, start])


@vectorised
def _choose_chords(
    evidence: Floats, sets: SmallInts, coefficients: ChordCoefficients, best: Floats, chosen: SmallInts
) -> None:
    """Fill in each span's best chord, and its score for one beat."""
    n_spans = len(best)
    as_role, weights = np.zeros((8, 12, n_spans), np.float32), coefficients.tone
    for role in range(7):
        for pitch in range(12):
            worth = as_role[role, pitch]
            for start in range(n_spans):
                total = _ZERO
                for kind in range(_N_KINDS):
                    total += weights[kind, role] * evidence[kind, pitch, start]
                worth[start] = total
    for start in range(n_spans):
        best[start] = -np.inf
    for chord in range(len(TONES)):
        tones, roles, mask = TONES[chord], ROLES[chord // 12], MASKS[chord]
        root, third = as_role[roles[0], tones[0]], as_role[roles[1], tones[1]]
        fifth, seventh = as_role[roles[2], tones[2]], as_role[roles[3], tones[3]]
        prior, struck, filled = coefficients.quality[chord // 12]
        for start in range(n_spans):
            score = prior + root[start] + third[start] + fifth[start] + seventh[start]
            score += (struck if sets[0, start] == mask else _ZERO) + (
                filled if sets[1, start] == mask else _ZERO
            )
            chosen[start] = np.int32(chord) if score > best[start] else chosen[start]
            best[start] = max(score, best[start])


@vectorised
def signs_of_change(chroma: Chroma) -> Floats:
    """[sign, beat]: what suggests that a chord starts on a beat, in the order of `ChordCoefficients.change`."""
    bass, low, first_beats, n_beats = chroma.bass, chroma.low, chroma.first_beats, len(chroma.bass)
    signs = np.zeros((10, n_beats), np.float32)
    common, total = np.zeros(n_beats, np.float32), np.full(n_beats, _TINY)
    for pitch in range(12):
        for beat in range(n_beats):
            total[beat] += low[pitch, beat]
        for beat in range(n_beats - 1):
            common[beat] += np.sqrt(low[pitch, beat] * low[pitch, beat + 1])
    for beat in range(n_beats):
        if chroma.bass_beats[beat]:
            signs[2, beat], signs[3, beat] = 1, chroma.bass_beats[beat]
            signs[4, beat] = beat == 0 or (bass[beat] - bass[beat - 1]) % 12 != 0
            signs[5, beat] = min(max(bass[min(beat + 1, n_beats - 1)] - bass[beat], 0), 7) / 7
        if beat and min(total[beat], total[beat - 1]) > _TINY:
            signs[6, beat] = 1 - common[beat - 1] / np.sqrt(total[beat] * total[beat - 1])
    novelty, new_basses = signs[6].sum() / max(n_beats, 1), signs[4].sum() / max(n_beats, 1)
    for beat in range(n_beats):
        signs[8, beat], signs[9, beat] = 2 * novelty - 0.7, new_basses - 0.4

    # Where in the bar this music tends to change also tells, and holds even if its bar lines are misplaced.
    habit, counts = np.zeros(16), np.full(16, 2.0)
    for bar in range(len(first_beats) - 1):
        for place in range(first_beats[bar + 1] - first_beats[bar]):
            habit[place % 16] += signs[6, first_beats[bar] + place] - novelty
            counts[place % 16] += 1
    for bar in range(len(first_beats) - 1):
        length = first_beats[bar + 1] - first_beats[bar]
        for place in range(length):
            beat = first_beats[bar] + place
            signs[0, beat], signs[1, beat] = place == 0, 2 * place == length > 2
            signs[7, beat] = 3 * habit[place % 16] / counts[place % 16]
    return signs


@vectorised
def _bass(bass: Ints, start: int, chord: int) -> int:
    """The chord's lowest tone in the bass as the span starts."""
    root = chord % 12
    if bass[start] != NO_BASS and MASKS[chord] >> bass[start] % 12 & 1:
        return bass[start] % 12
    return root
