"""Keys from notes. A key is its tonic's pitch class, plus 12 if it is minor."""

import numpy as np

from stavemill.analysis.chroma import Floats, Ints, beat_chroma
from stavemill.common.jit import jit

_MODES = ((5, 0, 3, 0, 4, 3, 0, 4.5, 0, 3, 0, 2.5), (5, 0, 3, 4, 0, 3, 0, 4.5, 2.5, 0, 2, 1))
_PROFILES = np.array([np.roll(mode, tonic) for mode in _MODES for tonic in range(12)], np.float32)


def keys_by_bar(onset: Ints, duration: Ints, pitch: Ints, bar_edges: Ints, ticks_per_beat: int) -> Ints:
    """Each bar's key. An empty bar has a neighbour's, and with no notes at all each is -1."""
    return _decode(beat_chroma(onset, duration, pitch, bar_edges)[0], _PROFILES, 4.0)


def key_of_notes(onset: Ints, duration: Ints, pitch: Ints, bar_edges: Ints, ticks_per_beat: int) -> int:
    """The one key of all the notes, or -1 if there are none."""
    keys = _decode(beat_chroma(onset, duration, pitch, bar_edges)[0], _PROFILES, np.inf)
    return int(keys[0]) if len(keys) else -1


@jit
def _decode(chroma: Floats, profiles: Floats, change: float) -> Ints:
    keys = np.full(len(chroma), -1)
    if not chroma.any():
        return keys
    totals = np.zeros((len(chroma) + 1, 24))
    for bar in range(len(chroma)):
        floor, total = totals[bar].max() - change, max(chroma[bar].sum(), 1e-9)
        for key in range(24):
            totals[bar + 1, key] = max(totals[bar, key], floor)
            for pitch in range(12):
                totals[bar + 1, key] += chroma[bar, pitch] / total * profiles[key, pitch]
    key = totals[-1].argmax()
    for bar in range(len(chroma) - 1, -1, -1):
        keys[bar] = key
        if totals[bar, key] < totals[bar].max() - change:
            key = totals[bar].argmax()
    return keys
