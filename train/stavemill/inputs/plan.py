"""Controls as lanes over time. A *plan* holds some lanes' values, and every token looks them up by its clock.

A control therefore costs no tokens, and cannot slide out of the window. Any value may be `NONE`, for not given.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stavemill.analysis.chords import QUALITIES, chords_by_beat
from stavemill.analysis.keys import keys_by_bar
from stavemill.common.jit import jit
from stavemill.score import DRUMS
from stavemill.tokenize.barred import BarredEncoding, Bars
from stavemill.tokenize.grid import Ints, changes
from stavemill.tokenize.state import NONE, Records

BAR = np.dtype([(name, np.int32) for name in ("key", "from_start", "to_end")])
"""A key is its tonic's pitch class, plus 12 for minor. Both counts include the bar itself, and a pickup is bar 0."""
CHORD = np.dtype([(name, np.int32) for name in ("start", "root", "bass", "tones", "is_enforced")])
"""It holds from its step until the next chord. `tones` has a bit for each of its pitch classes."""
PART_BAR = np.dtype([(name, np.int32) for name in ("notes", "register", "loudness")])
"""What one part plays in one bar: how many notes, their mean pitch, and their mean velocity."""
SOME_NOTES = -2
"""The part plays, and its number of notes is left to the model."""

LANES = {
    "key": "bar",
    "from_start": "bar",
    "to_end": "bar",
    "chords": "beat",
    "who_plays": "part in a bar",
    "notes": "part in a bar",
    "register": "part in a bar",
    "loudness": "part in a bar",
}
"""The lanes that are read off the notes, with their scopes. Those from the catalog hold for the whole piece."""
N_LANE_DRAWS = 2 * len(LANES) + 1

_BASS_PROGRAMS = range(32, 40)
_TONES = np.array(
    [[sum(1 << (root + step) % 12 for step in steps) for steps in QUALITIES.values()] for root in range(12)]
)
_NO_LANES, _WHOLE_LANE, _PART_OF_LANE = 0.12, 0.62, 0.16
"""The share of training windows with no lane at all, and the chances that a lane is kept for all or some bars."""


def unknown(kind: np.dtype, *shape: int) -> Records:
    return np.full((*shape, kind.itemsize // 4), NONE, np.int32).view(kind)[..., 0]


class Plan(NamedTuple):
    """Bars and steps count from the start of a window, or of a piece. Beyond its last bar nothing is given."""

    bars: Records = unknown(BAR, 0)
    chords: Records = unknown(CHORD, 0)
    parts: Ints = np.zeros(0, np.int64)
    """The band, in `writing_order`."""
    playing: Records = unknown(PART_BAR, 0, 0)
    """[bars, parts]"""
    controls: Ints = np.zeros(0, np.int64)
    """The tokens of the values that hold for the whole piece, such as its genre."""
    is_for_answer: bool = False
    """Whether the band and what it plays describe only the missing notes of an infilling window."""

    @classmethod
    def blank(cls, n_bars: int, parts: Sequence[int] | Ints = ()) -> "Plan":
        band = np.array(parts, np.int64)
        return cls(unknown(BAR, n_bars), unknown(CHORD, 0), band, unknown(PART_BAR, n_bars, len(band)))

    def from_bar(self, bar: int, step: int) -> "Plan":
        """The plan of a window that opens with this bar, which starts at this step."""
        chords = self.chords[max(int(self.chords["start"].searchsorted(step, "right")) - 1, 0) :].copy()
        chords["start"] -= step
        return self._replace(bars=self.bars[bar:], chords=chords, playing=self.playing[bar:])


NO_PLAN = Plan()


def writing_order(encoding: BarredEncoding) -> Ints:
    """By part: its turn in a bar that is written part by part. Drums go first, then basses, then all by program."""
    parts = np.arange((DRUMS + 1) * encoding.parts_per_sound)
    sound = parts // encoding.parts_per_sound
    group = np.where(sound == DRUMS, 0, np.where(np.isin(sound, _BASS_PROGRAMS), 1, 2))
    return np.lexsort((parts, group)).argsort()


class NoteTable(NamedTuple):
    """Some bars' notes as numbers. Times are in steps, and `edges` holds each bar's start and the last one's end."""

    edges: Ints
    bar: Ints
    onset: Ints
    duration: Ints
    pitch: Ints
    velocity: Ints
    part: Ints

    @classmethod
    def of(cls, encoding: BarredEncoding, bars: Bars) -> "NoteTable":
        edges = encoding.cuts(bars.heads)[1]
        position, sound, place, velocity, duration, pitch = encoding.numbers.take(bars.notes.T)
        part = sound * encoding.parts_per_sound + place
        return cls(
            edges, bars.note_bar, edges.take(bars.note_bar) + position, duration, pitch, velocity, part
        )


def read_plan(encoding: BarredEncoding, notes: NoteTable, turns: Ints) -> Plan:
    """The lanes that some notes have. This labels training windows, and measures how well a sample obeys.

    Args:
        encoding: The run's.
        notes: The music.
        turns: The encoding's `writing_order`.
    """
    pitched = (notes.part < DRUMS * encoding.parts_per_sound).nonzero()[0]
    harmony = (notes.onset[pitched], notes.duration[pitched], notes.pitch[pitched], notes.edges)
    bars = unknown(BAR, len(notes.edges) - 1)
    bars["key"] = keys_by_bar(*harmony, encoding.steps_per_beat)
    by_beat = chords_by_beat(*harmony, encoding.steps_per_beat)
    chords = _chord_changes(
        by_beat, notes.edges, encoding.steps_per_beat, _TONES, unknown(CHORD, len(by_beat))
    )
    return with_parts(Plan(bars, chords), notes, turns)


def commonest_key(plan: Plan) -> int:
    return int(np.bincount(plan.bars["key"] - NONE).argmax()) + NONE


def with_parts(plan: Plan, notes: NoteTable, turns: Ints) -> Plan:
    """A plan whose band, and what each part plays, are those of some notes."""
    parts = np.bincount(notes.part).nonzero()[0]
    parts = parts[turns.take(parts).argsort()]
    playing = np.zeros((len(plan.bars), len(parts)), PART_BAR)
    _count_notes(notes, parts, playing)
    return plan._replace(parts=parts, playing=playing)


@jit
def _chord_changes(by_beat: Ints, edges: Ints, beat_steps: int, tones: Ints, chords: Records) -> Records:
    beat, count = 0, 0
    for bar in range(len(edges) - 1):
        for start in range(edges[bar], edges[bar + 1], beat_steps):
            root, quality, bass = by_beat[beat]
            if beat == 0 or (by_beat[beat] != by_beat[beat - 1]).any():
                chord = chords[count]
                chord.start, chord.root, chord.bass, chord.is_enforced = start, root, bass, False
                chord.tones = 0 if root == NONE else tones[root, quality]
                count += 1
            beat += 1
    return chords[:count]


@jit
def _count_notes(notes: NoteTable, parts: Ints, playing: Records) -> None:
    for note in range(len(notes.part)):
        slot = 0
        while parts[slot] != notes.part[note]:
            slot += 1
        cell = playing[notes.bar[note], slot]
        cell.notes += 1
        cell.register += notes.pitch[note]
        cell.loudness += notes.velocity[note]
    for bar in range(len(playing)):
        for slot in range(len(parts)):
            cell = playing[bar, slot]
            cell.register = round(cell.register / cell.notes) if cell.notes else NONE
            cell.loudness = round(cell.loudness / cell.notes) if cell.loudness else NONE


def drop_lanes(plan: Plan, edges: Ints, draws: Sequence[float]) -> Plan:
    """Take lanes out at random, for the whole window or for some bars, so that the model can do without any.

    It changes `plan`'s arrays in place. `draws` holds `N_LANE_DRAWS` uniform numbers.
    """
    if draws[-1] < _NO_LANES:
        return Plan.blank(0, plan.parts if draws[0] < 0.5 else ())
    n_bars, dropped = len(plan.bars), {}
    for name, how, where in zip(LANES, draws[::2], draws[1::2], strict=False):
        border = int(2 * where % 1 * n_bars)
        some = slice(0, border) if where < 0.5 else slice(border, n_bars)
        # The other lanes of a part say nothing without this one, so it is kept more often.
        how = how**2 if name == "who_plays" else how
        dropped[name] = (
            slice(0, 0)
            if how < _WHOLE_LANE
            else some
            if how < _WHOLE_LANE + _PART_OF_LANE
            else slice(0, n_bars)
        )
    for name in BAR.names or ():
        plan.bars[name][dropped[name]] = NONE
    for name in ("register", "loudness"):
        plan.playing[name][dropped[name]] = NONE
    counts = plan.playing["notes"][dropped["notes"]]
    counts[counts > 0] = SOME_NOTES
    plan.playing[dropped["who_plays"]] = NONE
    bars = dropped["chords"]
    if bars.start == bars.stop:
        return plan
    return plan._replace(
        chords=with_chords(plan.chords, unknown(CHORD, 0), edges[bars.start], edges[bars.stop])
    )


def with_chords(chords: Records, new: Records, start: int, stop: int) -> Records:
    """Some chords, with those from step `start` up to `stop` replaced by `new`, or by none if that is empty."""
    opening, resumed = unknown(CHORD, 1), unknown(CHORD, 1)
    before, after = chords["start"].searchsorted(start), chords["start"].searchsorted(stop, "right")
    if after:
        resumed[0] = chords[after - 1]
    opening["start"], resumed["start"] = start, stop
    joined = np.concatenate((chords[:before], opening, new, resumed, chords[after:]))
    return joined[changes(joined["start"][::-1])[::-1]]  # Of chords that start together, the last holds.
