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
    [-1.20, -0.10,  0.80, -3.10, -3.20,  4.30, -0.80],  # share of the span that it is held
    [ 5.20,  4.50,  3.50,  2.30,  2.30,  5.60,  2.70],  # share of the beats on which it sounds
    [ 0.20,  3.50, -0.10, 11.70,  6.00,  2.90,  6.00],  # held in the accompaniment (square root)
    [ 2.60, -0.70,  5.70, -1.40, -0.30,  1.20, -3.60],  # share of the accompaniment (square root)
    [12.70,  5.20,  4.40, -8.40, -1.50,  5.00, -8.70],  # share of the low notes
    [ 5.10,  8.40, 10.20, 13.10, 11.10, 10.60, 18.50],  # its square root
    [ 3.30,  0.30, -2.60, -3.90, -4.10, -1.90, -3.00],  # it is the first bass note
    [ 4.70,  2.80,  3.80, -2.40,  2.00, -0.90,  2.20],  # share of the first beat (square root)
    [ 2.60,  2.60,  4.60,  0.60,  2.10,  1.00,  1.50],  # it sounds in the beats around
)
# For each beat of a chord: its prior, and a bonus if just its tones sound at the span's start, or for much of it.
_QUALITY = _table(
    [11.70,  1.60,  0.90],  # major
    [10.70,  0.90,  0.80],  # m
    [ 9.40,  4.60,  3.60],  # dim
    [ 4.30,  3.90,  4.10],  # aug
    [ 7.70,  0.80,  1.40],  # sus2
    [ 6.50, -1.30,  2.30],  # sus4
    [-0.10,  4.60, -0.10],  # 7
    [ 1.40,  0.60,  0.20],  # maj7
    [ 1.30,  1.20, -0.30],  # m7
    [-2.10,  4.60, -1.70],  # m7b5
    [-1.30,  3.40, -0.20],  # dim7
)
# For starting a span of one beat, and for starting a longer one.
_CHANGE = _table(
    [ 2.40,  2.00],  # on a downbeat
    [ 1.40, -0.80],  # at the half bar
    [-2.20, -6.10],  # the bass is struck
    [ 3.20,  8.70],  # that bass note's length
    [ 4.80,  5.50],  # it is a new pitch class
    [-0.70,  7.20],  # the bass then leaps up
    [ 2.30, -5.10],  # the low notes change
    [-1.60,  1.00],  # they tend to change at this place in the bar
    [19.30,  5.80],  # how much they change in the whole piece
    [ 0.10,  0.90],  # how often the bass changes in the whole piece
)
# For a span of one to four beats.
_LENGTH = _table(
    [-2.80,  4.50,  0.50, 10.40],
)

# What a bar's evidence for a pitch class is worth to a key, by semitones above the tonic.
_MAJOR = _table(
    [ 0.28, -0.05,  0.02, -0.01, -0.06, -0.26, -0.17,  0.41,  0.02, -0.23, -0.13, -0.19],  # share of the bar's sound
    [ 0.25, -0.03,  0.21, -0.12,  0.26,  0.45, -0.28,  0.12, -0.09, -0.06, -0.49,  0.01],  # its square root
    [-0.04, -0.14, -0.10, -0.09,  0.08,  0.10,  0.12,  0.18, -0.01, -0.00, -0.13,  0.15],  # share of the low notes
    [-0.00, -0.22,  0.14,  0.03,  0.11, -0.20, -0.37,  0.25,  0.01,  0.09, -0.08, -0.08],  # at the top of the texture
    [-0.01,  0.08, -0.05, -0.11, -0.03, -0.04,  0.16, -0.04,  0.14,  0.05,  0.10,  0.06],  # bass on the downbeat
    [ 0.23, -0.08, -0.16,  0.01, -0.08,  0.04,  0.26,  0.09,  0.25, -0.25, -0.24, -0.03],  # root of a major chord
    [-0.05, -0.06,  0.03,  0.17,  0.13, -0.10, -0.02, -0.33,  0.02,  0.25, -0.07, -0.28],  # root of a minor chord
    [ 0.05, -0.11,  0.11,  0.03, -0.04, -0.08, -0.03,  0.25,  0.20, -0.11, -0.02,  0.17],  # root of a dominant seventh
    [ 0.18, -0.11,  0.19,  0.18, -0.09,  0.01,  0.12,  0.00, -0.11, -0.04, -0.30, -0.12],  # root after its dominant
    [ 0.19, -0.01, -0.06, -0.02, -0.05, -0.27,  0.01,  0.09, -0.05,  0.00, -0.02,  0.02],  # low notes of the first bar
    [ 0.01,  0.04, -0.05,  0.01,  0.00, -0.09,  0.07, -0.16,  0.02,  0.03,  0.02, -0.09],  # low notes of the last bar
)
_MINOR = _table(
    [ 0.36,  0.02, -0.09,  0.02,  0.09,  0.08, -0.03,  0.26, -0.18, -0.12, -0.02, -0.02],  # share of the bar's sound
    [ 0.19, -0.39,  0.19,  0.25, -0.05,  0.27, -0.32,  0.29, -0.07, -0.57, -0.19,  0.16],  # its square root
    [ 0.19, -0.11, -0.07, -0.01, -0.22, -0.05, -0.11,  0.11,  0.14,  0.09,  0.11, -0.19],  # share of the low notes
    [ 0.10,  0.02,  0.03, -0.03,  0.08, -0.16,  0.17,  0.28, -0.01, -0.08, -0.09,  0.01],  # at the top of the texture
    [-0.04, -0.35,  0.02, -0.08,  0.07, -0.06,  0.05, -0.04, -0.02, -0.04, -0.07,  0.26],  # bass on the downbeat
    [-0.06, -0.01, -0.09, -0.03,  0.08, -0.11, -0.15,  0.06,  0.11,  0.11,  0.13, -0.09],  # root of a major chord
    [ 0.41,  0.05, -0.21, -0.03,  0.01,  0.05,  0.05,  0.10,  0.03,  0.14, -0.21, -0.10],  # root of a minor chord
    [-0.05,  0.02, -0.03, -0.21, -0.03, -0.08, -0.02,  0.14,  0.07,  0.13, -0.30, -0.05],  # root of a dominant seventh
    [ 0.13, -0.07,  0.18,  0.15, -0.17,  0.03,  0.02, -0.16,  0.11,  0.21, -0.22, -0.12],  # root after its dominant
    [ 0.08, -0.01, -0.01,  0.06, -0.03, -0.09, -0.00,  0.04,  0.12, -0.01,  0.03,  0.01],  # low notes of the first bar
    [ 0.17, -0.01,  0.05, -0.03,  0.05, -0.05,  0.01,  0.02, -0.00, -0.02, -0.01,  0.00],  # low notes of the last bar
)
# fmt: on

CHORDS = ChordCoefficients(_TONE, _QUALITY, _CHANGE, _LENGTH[0])
KEYS = np.stack([_MAJOR, _MINOR])
