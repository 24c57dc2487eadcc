"""Whether a MIDI file's notes follow its beat.

Each onset is a point on a circle that turns once a beat, or once in each half, third and so on of a beat. The
points of sequenced music gather on one of those circles, so their mean lies far from its centre, even if the
playing is loose or all of it is late. Those of a recording lie all round every circle.
"""

import math

import numpy as np

from stavemill.formats.midi.events import Ints

_DIVISIONS = (*range(1, 17), 24)
_PLACES = 480
_FEWEST_NOTES = 24
_LEAST_GATHERING = 0.2
"""Whole piano recordings reach about 0.1, and drummers who play to a click start at about 0.3."""


def follows_beat(onset: Ints, resolution: int, has_default_beat: bool) -> bool:
    """`has_default_beat` says that the file is in 4/4 at 120, which is what a recorder writes unasked."""
    if len(onset) < _FEWEST_NOTES:
        return True
    counts = np.bincount(onset * _PLACES // resolution % _PLACES, minlength=_PLACES)
    gathering = np.abs(np.fft.rfft(counts).take(_DIVISIONS)).max() / len(onset)
    # A few notes gather by chance. Only where no one has set the beat is that doubt held against it.
    by_chance = min(max(4 / math.sqrt(len(onset)), 0.25), 0.5)
    return bool(gathering >= (by_chance if has_default_beat else _LEAST_GATHERING))
