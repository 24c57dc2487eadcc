"""Chords for a tune that has none: the cheapest path through the common triads of its key."""

import numpy as np

from stavemill.generate.planning.arrangement import Arrangement
from stavemill.inputs.plan import CHORD, NoteTable
from stavemill.tokenize.grid import METERS, Ints, changes
from stavemill.tokenize.state import Records

_TRIADS = np.array(
    [
        [(0, 4, 0), (7, 4, 5), (5, 4, 10), (9, 3, 20), (2, 3, 22), (4, 3, 40), (2, 4, 45), (4, 4, 50)],
        [(0, 3, 0), (7, 4, 5), (5, 3, 10), (8, 4, 20), (3, 4, 22), (10, 4, 25), (7, 3, 40), (5, 4, 50)],
    ]
)
"""For major and minor: each triad's root above the tonic, its third, and what a bar of it costs, in hundredths."""
_DOMINANT, _SUBDOMINANTS = 1, [2, 4]
_CLASH_ON_THE_BEAT, _CLASH_THROUGHOUT = 0.7, 0.3
_CHANGE_ON_DOWNBEAT, _CHANGE_AT_HALF_BAR, _CHANGE_ELSEWHERE, _BACKWARD_STEP = -0.15, 0.1, 0.3, 0.3
_VARIETY = 0.15
"""The most that chance adds to a chord's cost in a bar, so that each sample has its own harmony."""


def chords_for_tune(arrangement: Arrangement, tune: NoteTable, random: np.random.Generator) -> Records:
    """One chord for each beat of the new bars, with repeats left out. `tune` has only pitched notes."""
    starts: list[int] = []
    roots, tones, totals, steps_back = [], [], np.zeros(_TRIADS.shape[1]), []
    for bar in arrangement.new_bars:
        key = int(arrangement.bars["key"][bar])
        degree, third, rarity = _TRIADS[key // 12].T
        root = (key + degree) % 12
        its_tones = 1 << root | 1 << (root + third) % 12 | 1 << (root + 7) % 12
        beats = _beats_of(arrangement, bar)
        own_cost = (rarity / 100 + _VARIETY * random.random(len(root))) / (len(beats) - 1)
        for beat in range(len(beats) - 1):
            is_half = 2 * beat == len(beats) - 1
            change = (
                _CHANGE_ON_DOWNBEAT if beat == 0 else _CHANGE_AT_HALF_BAR if is_half else _CHANGE_ELSEWHERE
            )
            moves = change * (1 - np.eye(len(root)))  # [from, to]
            moves[_DOMINANT, _SUBDOMINANTS] += _BACKWARD_STEP
            paths = totals[:, None] + moves if starts else np.tile(rarity / 25, (len(root), 1))
            totals = paths.min(axis=0) + own_cost + _clashes(tune, beats[beat], beats[beat + 1], its_tones)
            starts.append(beats[beat])
            roots.append(root)
            tones.append(its_tones)
            steps_back.append(paths.argmin(axis=0))
    chords, chosen = np.zeros(len(starts), CHORD), int(totals.argmin())
    for beat in reversed(range(len(starts))):
        chords[beat] = (starts[beat], roots[beat][chosen], roots[beat][chosen], tones[beat][chosen], True)
        chosen = steps_back[beat][chosen]
    return chords[changes(chords["tones"])]


def _beats_of(arrangement: Arrangement, bar: int) -> list[int]:
    """Their starts, then the bar's end. A beat is a quarter note, or a dotted one in meters such as 6/8."""
    top, bottom = METERS[arrangement.barring.meters[bar]]
    steps = arrangement.encoding.steps_per_beat * (3 if bottom == 8 and top % 3 == 0 else 2) // 2
    start, end = arrangement.edges[bar : bar + 2].tolist()
    return [*range(start, end, steps), end]


def _clashes(tune: NoteTable, start: int, stop: int, tones: Ints) -> np.ndarray:
    """[triads]: the cost of the tune's notes in one beat that are not in each."""
    held = np.minimum(tune.onset + tune.duration, stop) - np.maximum(tune.onset, start)
    notes = np.flatnonzero(held > 0)
    weights = _CLASH_THROUGHOUT * held[notes] / (stop - start) + _CLASH_ON_THE_BEAT * (
        tune.onset[notes] <= start
    )
    return (tones[:, None] >> tune.pitch[notes] % 12 & 1 == 0) @ weights
