"""How well notes fit each scale. A natural minor scale has the notes of a major one, so there are twelve."""

import numpy as np
from numpy.typing import NDArray

from stavemill.score.score import Key, Score

_IN_SCALE = np.isin((np.arange(128) - np.arange(12)[:, None]) % 12, (0, 2, 4, 5, 7, 9, 11)).astype(np.float64)
_SIMPLEST_SIGNATURES_FIRST = sorted(range(-5, 7), key=abs)


def pitch_counts(score: Score) -> NDArray[np.int64]:
    """How many notes have each of the 128 pitches, without drums."""
    has_drums = any(track.is_drum for track in score.tracks)
    return np.bincount(score.pitch[~score.is_drum] if has_drums else score.pitch, minlength=128)


def scale_fits(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """From the counts of 128 pitches, how many notes each major scale holds, by its tonic's pitch class."""
    return _IN_SCALE.dot(counts)


def best_key(score: Score) -> Key:
    """The signature that needs the fewest accidentals. Among equals, the one with the fewest sharps or flats."""
    fits = scale_fits(pitch_counts(score))
    return Key(0, max(_SIMPLEST_SIGNATURES_FIRST, key=lambda fifths: fits[7 * fifths % 12]))
