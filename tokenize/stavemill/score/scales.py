"""How well notes fit each scale. A natural minor scale has the notes of a major one, so there are twelve."""

import numpy as np
from numpy.typing import NDArray

from stavemill.score.score import Key, Score

_IN_SCALE = np.isin((np.arange(128) - np.arange(12)[:, None]) % 12, (0, 2, 4, 5, 7, 9, 11)).astype(np.float64)
_FEWEST_ACCIDENTALS = 16
_LAST_BASS_WEIGHT = 0.1
_SIMPLEST_SIGNATURES_FIRST = sorted(range(-5, 7), key=abs)


def pitch_counts(score: Score) -> NDArray[np.int64]:
    """How many notes have each of the 128 pitches, without drums."""
    has_drums = any(track.is_drum for track in score.tracks)
    return np.bincount(score.pitch[~score.is_drum] if has_drums else score.pitch, minlength=128)


def scale_fits(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """From the counts of 128 pitches, how many notes each major scale holds, by its tonic's pitch class."""
    return _IN_SCALE.dot(counts)


def signatures(score: Score) -> tuple[Key, ...]:
    """The keys to print: the score's own, unless it has none, or only the C major that sequencers start with."""
    if score.keys == (Key(0, 0, "major"),):
        counts = pitch_counts(score)
        accidentals = counts.sum() - scale_fits(counts)
        if accidentals[0] >= _FEWEST_ACCIDENTALS and accidentals.min() < accidentals[0] / 3:
            return (inferred_key(score),)
    return score.keys or (inferred_key(score),)


def inferred_key(score: Score) -> Key:
    """`best_key` with a mode, for the writers. It is quicker and rougher than `stavemill.analysis`."""
    key, notes = best_key(score), score.select(~score.is_drum)
    if not len(notes):
        return key
    above_major_tonic = (notes.pitch - 7 * key.fifths) % 12
    share = np.bincount(above_major_tonic, notes.duration, 12) / max(notes.duration.sum(), 1)
    is_in_last_chord = notes.onset + notes.duration >= notes.onset[-1] + notes.duration[-1].clip(0, 1)
    last_bass = above_major_tonic[is_in_last_chord][notes.pitch[is_in_last_chord].argmin()]
    # The minor's tonic and leading note, against the major's fifth.
    lead = (
        share[9] + share[8] - share[7] + {9: _LAST_BASS_WEIGHT, 0: -_LAST_BASS_WEIGHT}.get(int(last_bass), 0)
    )
    return key._replace(mode="minor" if lead > 0 else "major")


def best_key(score: Score) -> Key:
    """The signature that needs the fewest accidentals. Among equals, the one with the fewest sharps or flats."""
    fits = scale_fits(pitch_counts(score))
    return Key(0, max(_SIMPLEST_SIGNATURES_FIRST, key=lambda fifths: fits[7 * fifths % 12]))
