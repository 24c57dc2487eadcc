"""Keys from notes. A key is its tonic's pitch class, plus 12 if it is minor.

Each bar scores each key by a weighted sum of its evidence, and a Viterbi pass charges for every change of key.
"""

import numpy as np

from stavemill.analysis.chords import QUALITIES, chords_of_chroma
from stavemill.analysis.chroma import NO_BASS, Chroma, Floats, Ints, chroma_of_notes
from stavemill.analysis.coefficients import KEYS
from stavemill.common.jit import vectorised

NO_KEY = -1
CHANGE_COST = 6.0
_OPENING_WORTH, _ENDING_WORTH = 0.15, 0.1
"""Towards being the key of the whole, as shares of its bars."""

_HELD, _PRESENT, _LOW, _TOP, _DOWNBEAT, _MAJOR, _MINOR, _DOMINANT, _CADENCE, _OPENING, _ENDING = range(11)
_KIND_OF_QUALITY = np.array(
    [
        {"": _MAJOR, "maj7": _MAJOR, "m": _MINOR, "m7": _MINOR, "7": _DOMINANT}.get(name, -1)
        for name in QUALITIES
    ]
)
_TINY = np.float32(1e-3)


def keys_by_bar(onset: Ints, duration: Ints, pitch: Ints, bar_edges: Ints, ticks_per_beat: int) -> Ints:
    """Each bar's key. An empty bar has a neighbour's, and with no notes at all each is -1.

    The arguments are those of `chords_by_beat`.
    """
    chroma = chroma_of_notes(onset, duration, pitch, bar_edges, ticks_per_beat)
    return keys_of_chroma(chroma, chords_of_chroma(chroma))


def key_of_notes(onset: Ints, duration: Ints, pitch: Ints, bar_edges: Ints, ticks_per_beat: int) -> int:
    """The one key of all the notes, or -1 if there are none. The arguments are those of `chords_by_beat`."""
    return home_key(keys_by_bar(onset, duration, pitch, bar_edges, ticks_per_beat))


def keys_of_chroma(chroma: Chroma, chords: Ints) -> Ints:
    if not chroma.held.any():
        return np.full(len(chroma.first_beats) - 1, NO_KEY)
    return decode(find_evidence(chroma, chords), KEYS, CHANGE_COST)


def home_key(keys: Ints) -> int:
    """The key of the most bars, with a lead for those in which the music starts and ends."""
    if len(keys) == 0 or keys[0] == NO_KEY:
        return NO_KEY
    shares = np.bincount(keys) / len(keys)
    shares[keys[0]] += _OPENING_WORTH
    shares[keys[-1]] += _ENDING_WORTH
    return int(shares.argmax())


@vectorised
def find_evidence(chroma: Chroma, chords: Ints) -> Floats:
    """[kind, pitch class, bar], in the order of `KEYS`. `chords` has the rows of `chords_by_beat`."""
    first_beats, n_bars = chroma.first_beats, len(chroma.first_beats) - 1
    evidence = np.zeros((11, 12, n_bars), np.float32)
    dominant, first, last = -1, -1, -1
    for bar in range(n_bars):
        start, stop = first_beats[bar], first_beats[bar + 1]
        all_held = all_low = _TINY
        for pitch in range(12):
            held = low = top = np.float32(0)
            for beat in range(start, stop):
                held += chroma.held[pitch, beat]
                low += chroma.low[pitch, beat]
                top += chroma.held[pitch, beat] - chroma.accompaniment[pitch, beat]
            evidence[_HELD, pitch, bar], evidence[_LOW, pitch, bar] = held, low
            evidence[_TOP, pitch, bar] = top / max(stop - start, 1)
            all_held, all_low = all_held + held, all_low + low
        if all_held == _TINY:
            continue
        first, last = bar if first < 0 else first, bar
        for pitch in range(12):
            evidence[_HELD, pitch, bar] /= all_held
            evidence[_PRESENT, pitch, bar] = np.sqrt(evidence[_HELD, pitch, bar])
            evidence[_LOW, pitch, bar] /= all_low
        if chroma.bass[start] != NO_BASS:
            evidence[_DOWNBEAT, chroma.bass[start] % 12, bar] = 1
        for beat in range(start, stop):
            root, kind = chords[beat, 0], _KIND_OF_QUALITY[chords[beat, 1]]
            if root >= 0 and kind >= 0:
                evidence[kind, root, bar] += 1 / (stop - start)
                evidence[_CADENCE, root, bar] += dominant == (root + 7) % 12
                dominant = -1 if kind == _MINOR else root
    for pitch in range(12 if first >= 0 else 0):
        evidence[_OPENING, pitch, first] = evidence[_LOW, pitch, first]
        evidence[_ENDING, pitch, last] = evidence[_LOW, pitch, last]
    return evidence


@vectorised
def decode(evidence: Floats, coefficients: Floats, change_cost: float) -> Ints:
    n_bars = evidence.shape[2]
    keys, scores = np.empty(n_bars, np.int64), np.zeros((24, n_bars), np.float32)
    for key in range(24):
        for kind in range(len(evidence)):
            for step in range(12):
                weight, pitch = coefficients[key // 12, kind, step], (key + step) % 12
                for bar in range(n_bars):
                    scores[key, bar] += weight * evidence[kind, pitch, bar]

    totals, best = np.zeros((n_bars + 1, 24)), np.zeros(n_bars + 1, np.int64)
    for bar in range(n_bars):
        floor = totals[bar, best[bar]] - change_cost
        for key in range(24):
            totals[bar + 1, key] = max(totals[bar, key], floor) + scores[key, bar]
            if totals[bar + 1, key] > totals[bar + 1, best[bar + 1]]:
                best[bar + 1] = key
    key = int(best[n_bars])
    for bar in range(n_bars - 1, -1, -1):
        keys[bar] = key
        if totals[bar, key] < totals[bar, best[bar]] - change_cost:
            key = int(best[bar])
    return keys
