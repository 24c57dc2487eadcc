"""The weights with which chords and keys are scored. `python -m benchmarks.harmony.fit` fits and rewrites them."""

from typing import NamedTuple

import numpy as np

from stavemill.analysis.chroma import Floats


class ChordCoefficients(NamedTuple):
    tone: Floats
    quality: Floats
    change: Floats
    length: Floats


def _table(*rows: list[float]) -> Floats:
    return np.array(rows, np.float32)


# fmt: off
# What a pitch class's evidence is worth as a chord's root, third, fifth, second, fourth, tense tone or mild seventh.
_TONE = _table(
    [ 0.20, -0.40,  1.60, -2.30, -1.80,  5.30,  3.60],  # share of the span that it is held
    [ 5.30,  5.00,  3.70,  2.00,  2.40,  5.40,  2.30],  # share of the beats on which it sounds
    [-1.00,  4.70, -0.50, 12.00,  3.50,  2.90,  4.20],  # held in the accompaniment (square root)
    [ 2.40, -2.20,  5.90, -1.50,  1.40, -2.50, -4.80],  # share of the accompaniment (square root)
    [11.10,  7.00,  1.50, -3.00, -0.30,  4.70, -7.90],  # share of the low notes
    [ 7.80,  7.90, 12.90, 11.40, 10.90, 13.30, 20.20],  # its square root
    [ 3.30, -0.50, -2.80,  0.50, -5.00, -2.20, -2.90],  # it is the first bass note
    [ 5.20,  3.00,  3.60, -3.10,  3.00, -0.90,  0.90],  # share of the first beat (square root)
    [ 1.30,  2.60,  4.00,  0.40,  2.00,  1.20, -0.30],  # it sounds in the beats around
)
# For each beat of a chord: its prior, and a bonus if just its tones sound at the span's start, or for much of it.
_QUALITY = _table(
    [11.70,  2.00,  1.00],  # major
    [10.60,  1.20,  1.40],  # m
    [ 9.20,  5.40,  1.90],  # dim
    [ 4.00,  4.60,  5.40],  # aug
    [ 7.80,  1.10,  2.10],  # sus2
    [ 6.00, -0.90,  2.70],  # sus4
    [ 0.20,  3.90, -0.10],  # 7
    [ 1.90,  1.50,  1.00],  # maj7
    [ 2.10,  2.00, -0.30],  # m7
    [-2.10,  5.00, -0.70],  # m7b5
    [-1.50,  4.40,  0.10],  # dim7
)
# For starting a span of one beat, and for starting a longer one.
_CHANGE = _table(
    [ 2.50,  2.30],  # on a downbeat
    [ 1.40,  0.10],  # at the half bar
    [-2.80, -5.00],  # the bass is struck
    [ 3.80,  9.50],  # that bass note's length
    [ 4.60,  4.70],  # it is a new pitch class
    [ 0.70,  7.30],  # the bass then leaps up
    [ 2.50, -5.70],  # the low notes change
    [-2.00,  1.70],  # they tend to change at this place in the bar
    [19.40,  8.20],  # how much they change in the whole piece
    [-0.40, -0.50],  # how often the bass changes in the whole piece
)
# For a span of one to four beats.
_LENGTH = _table(
    [-2.80,  4.30,  0.30, 10.80],
)

# What a bar's evidence for a pitch class is worth to a key, by semitones above the tonic.
_MAJOR = _table(
    [ 0.30, -0.05,  0.02,  0.00, -0.06, -0.26, -0.16,  0.41,  0.01, -0.22, -0.13, -0.19],  # share of the bar's sound
    [ 0.25, -0.02,  0.21, -0.13,  0.26,  0.45, -0.30,  0.13, -0.08, -0.06, -0.50,  0.00],  # its square root
    [-0.03, -0.15, -0.10, -0.08,  0.08,  0.10,  0.13,  0.17, -0.02, -0.00, -0.13,  0.15],  # share of the low notes
    [-0.00, -0.23,  0.14,  0.02,  0.11, -0.21, -0.36,  0.25,  0.01,  0.09, -0.08, -0.09],  # at the top of the texture
    [-0.00,  0.07, -0.05, -0.11, -0.03, -0.03,  0.15, -0.03,  0.14,  0.06,  0.10,  0.06],  # bass on the downbeat
    [ 0.21, -0.03, -0.15, -0.00, -0.08,  0.02,  0.29,  0.10,  0.25, -0.27, -0.23, -0.03],  # root of a major chord
    [-0.07, -0.05,  0.04,  0.16,  0.13, -0.14, -0.01, -0.32,  0.01,  0.24, -0.04, -0.28],  # root of a minor chord
    [ 0.06, -0.11,  0.12,  0.02, -0.03, -0.07, -0.05,  0.26,  0.16, -0.07, -0.01,  0.17],  # root of a dominant seventh
    [ 0.18, -0.12,  0.15,  0.19, -0.07,  0.01,  0.12,  0.00, -0.13, -0.06, -0.29, -0.11],  # root after its dominant
    [ 0.19, -0.01, -0.06, -0.02, -0.06, -0.27,  0.01,  0.08, -0.05,  0.00, -0.02,  0.02],  # low notes of the first bar
    [ 0.01,  0.04, -0.04,  0.01,  0.00, -0.09,  0.07, -0.16,  0.02,  0.03,  0.02, -0.09],  # low notes of the last bar
)
_MINOR = _table(
    [ 0.37,  0.03, -0.10,  0.03,  0.09,  0.08, -0.03,  0.24, -0.19, -0.13, -0.03, -0.03],  # share of the bar's sound
    [ 0.19, -0.38,  0.19,  0.26, -0.05,  0.27, -0.32,  0.30, -0.07, -0.59, -0.19,  0.16],  # its square root
    [ 0.19, -0.11, -0.08, -0.00, -0.21, -0.04, -0.11,  0.11,  0.15,  0.08,  0.11, -0.20],  # share of the low notes
    [ 0.10,  0.01,  0.03, -0.02,  0.09, -0.17,  0.17,  0.27, -0.01, -0.07, -0.09,  0.01],  # at the top of the texture
    [-0.03, -0.36,  0.02, -0.08,  0.06, -0.06,  0.05, -0.04, -0.01, -0.05, -0.07,  0.25],  # bass on the downbeat
    [-0.08, -0.03, -0.06, -0.05,  0.07, -0.11, -0.16,  0.07,  0.10,  0.11,  0.13, -0.08],  # root of a major chord
    [ 0.40,  0.05, -0.14, -0.04,  0.00,  0.04,  0.07,  0.11, -0.02,  0.16, -0.23, -0.09],  # root of a minor chord
    [-0.03,  0.01, -0.04, -0.21, -0.02, -0.11, -0.01,  0.15,  0.05,  0.11, -0.29, -0.06],  # root of a dominant seventh
    [ 0.12, -0.05,  0.18,  0.14, -0.17,  0.02,  0.04, -0.15,  0.10,  0.21, -0.22, -0.08],  # root after its dominant
    [ 0.09, -0.01, -0.01,  0.06, -0.03, -0.09, -0.00,  0.04,  0.12, -0.01,  0.03,  0.00],  # low notes of the first bar
    [ 0.17, -0.01,  0.05, -0.03,  0.05, -0.05,  0.01,  0.02, -0.01, -0.02, -0.01,  0.00],  # low notes of the last bar
)
# fmt: on

CHORDS = ChordCoefficients(_TONE, _QUALITY, _CHANGE, _LENGTH[0])
KEYS = np.stack([_MAJOR, _MINOR])
