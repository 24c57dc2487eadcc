"""A score as it is written: what a notation reader collects, and `perform` plays.

Bars count from 0. Times are floats, in quarter notes from the start of their bar; `perform` finds the
resolution that makes them whole ticks.
"""

import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

EPSILON = 1e-7
"""Two times that differ by less than this are the same time."""
EVERY_PASS = -1
ALL_STAVES = 0
A_TEMPO, TEMPO_PRIMO = "a tempo", "tempo primo"

NOTE_RECORD = np.dtype(
    [
        ("offset", "<f8"),
        ("duration", "<f8"),
        ("attack", "<f8"),  # added to the onset, once ties are joined
        ("release", "<f8"),  # likewise to the end
        ("bar", "<i4"),
        ("part", "<i4"),
        ("velocity", "<i4"),  # 0 to follow the dynamic marks
        ("pitch", "<i4"),
        ("staff", "<i4"),  # from 1
        ("voice", "<i4"),  # only compared, and only between tied notes
        ("sound", "<i4"),  # an index into the part's sounds
        ("tie_start", "<i4"),  # the passes on which it is tied onward, as `pass_mask` gives them
        ("tie_stop", "<i4"),
        ("passes", "<i4"),  # the passes on which it sounds
    ]
)
Notes = NDArray[np.void]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
"""Named once, because a nested function evaluates its annotations each time that it is defined."""
_pack = struct.Struct("<8xd28x7i").pack


def pack_note(
    duration: float,
    pitch: int,
    staff: int = 1,
    voice: int = 0,
    sound: int = 0,
    tie_start: int = 0,
    tie_stop: bool = False,
    passes: int = EVERY_PASS,
) -> bytes:
    """One `NOTE_RECORD` without its place. Readers pack each distinct note once, and reuse the bytes."""
    return _pack(duration, pitch, staff, voice, sound, tie_start, tie_stop, passes)


def place_notes(packed: Sequence[bytes], bars: ArrayLike, offsets: ArrayLike) -> Notes:
    notes = np.frombuffer(bytearray().join(packed), NOTE_RECORD)
    notes["bar"] = bars
    notes["offset"] = offsets
    return notes


def join_notes(arrays: Sequence[Notes]) -> Notes:
    # As raw bytes, because NumPy is slow to concatenate arrays that have fields.
    return np.frombuffer(bytearray().join([notes.view(np.uint8).data for notes in arrays]), NOTE_RECORD)


def pass_mask(passes: frozenset[int]) -> int:
    """Bit n is set for pass n. No passes at all means every pass."""
    return sum(1 << number for number in passes if number < 31) if passes else EVERY_PASS


class Sound(NamedTuple):
    program: int = 0
    is_drum: bool = False


class Change(NamedTuple):
    """A value that holds from a place until the next change in the same scope."""

    bar: int
    offset: float
    value: Any
    scope: int = ALL_STAVES


class Line(NamedTuple):
    """A mark with a length, such as a hairpin."""

    bar: int
    offset: float
    end: tuple[int, float] | None
    """A bar and an offset, if the file says."""
    value: Any = None


class Dynamic(NamedTuple):
    attack: int
    """The velocity of the notes that start at the mark."""
    level: int
    """That of later notes, or 0 to leave it as it was."""


class Swell(NamedTuple):
    sign: int
    """1 for a crescendo, and -1 for a diminuendo."""
    size: int = 0
    """The change of velocity, if the file says."""


class Ramp(NamedTuple):
    """A gradual change of tempo."""

    factor: float
    is_stated: bool = False
    """Whether the file sets it up for playback, and does not only print it."""


class PlayOrder(NamedTuple):
    bars: list[int]
    passes: list[int]
    """Which time through each played bar is, from 1."""


class BarRepeat(NamedTuple):
    """A sign that stands for the notes of the bar `distance` bars earlier."""

    bar: int
    distance: int
    staff: int = ALL_STAVES


class Ending(NamedTuple):
    """A bracket over the bars from `first` to `last`, both included."""

    first: int
    last: int
    passes: frozenset[int]


class Jump(NamedTuple):
    """A da capo or dal segno, taken at the end of its bar."""

    segno: str | None = None
    """The label to return to. None is the start of the movement, and "" is any segno."""
    until: str = ""
    """"fine", "coda" or "end". With "", whichever of Fine and To Coda comes first."""
    labels: tuple[str, str] | None = None
    """The labels at which to leave and to resume, for formats that name them."""
    with_repeats: bool = False
    visits: frozenset[int] = frozenset()
    """The visits to its bar on which it is taken, if the file says."""
    from_words: bool = False


@dataclass
class Signs:
    """What one bar says about the order of play, gathered from every part."""

    starts_movement: bool = False
    start_repeat: bool = False
    end_repeat: int = 0
    """How many times in all the section is played, or 0 if no repeat ends here."""
    repeat_after_jump: bool = False
    segnos: set[str] = field(default_factory=set)
    codas: set[str] = field(default_factory=set)
    """Like `segnos`, the labels of the signs at the start of the bar. A sign with no label has ""."""
    to_coda: str | None = None
    to_coda_visits: frozenset[int] = frozenset()
    fine: bool = False
    labels: set[str] = field(default_factory=set)
    """Names that `Jump.segno` and `Jump.labels` can refer to."""
    jump: Jump | None = None


@dataclass
class WrittenPart:
    name: str = ""
    notes: Notes = field(default_factory=lambda: np.zeros(0, NOTE_RECORD))
    sounds: list[Sound] = field(default_factory=lambda: [Sound()])
    bar_lengths: list[float] = field(default_factory=list)
    """How far the part's notes and rests reach in each bar: 0 if it is empty or has only a lone rest."""
    sound_changes: list[Change] = field(default_factory=list)
    """Each replaces the sound whose index is its scope by the sound whose index is its value."""
    transpositions: list[Change] = field(default_factory=list)
    """Semitones from written to sounding pitch. The scope is a staff."""
    dynamics: list[Change] = field(default_factory=list)
    """Each value is a `Dynamic`."""
    hairpins: list[Line] = field(default_factory=list)
    """Each value is a `Swell`."""
    pedals: list[Line] = field(default_factory=list)
    techniques: list[Change] = field(default_factory=list)
    """Ways of playing, as `programs.played_with` names them."""
    chords: list[Change] = field(default_factory=list)
    """Each value is a `Chord`, at sounding pitch."""
    bar_repeats: list[BarRepeat] = field(default_factory=list)
    tablature_staves: set[int] = field(default_factory=set)

    def sound_index(self, sound: Sound) -> int:
        """Where `sound` is among the part's sounds. A new one is added."""
        if sound not in self.sounds:
            self.sounds.append(sound)
        return self.sounds.index(sound)


@dataclass
class WrittenScore:
    parts: list[WrittenPart] = field(default_factory=list)
    signs: defaultdict[int, Signs] = field(default_factory=lambda: defaultdict(Signs))
    endings: list[Ending] = field(default_factory=list)
    stated_lengths: dict[int, float] = field(default_factory=dict)
    """Bars whose length the file states, and which are therefore not overfull up to that length."""
    rest_lengths: dict[int, float] = field(default_factory=dict)
    """The length of a rest that is alone in its voice. Exporters often get that of a whole-bar rest wrong."""
    meters: list[Change] = field(default_factory=list)
    """(numerator, denominator)"""
    keys: list[Change] = field(default_factory=list)
    """(fifths at sounding pitch, mode)"""
    tempos: list[Change] = field(default_factory=list)
    """Quarter notes a minute."""
    ramps: list[Line] = field(default_factory=list)
    """Each value is a `Ramp`."""
    tempo_returns: list[Change] = field(default_factory=list)
    """`A_TEMPO` or `TEMPO_PRIMO`"""
    order: PlayOrder | None = None
    """Set if the file lists its sections, which then counts instead of the signs."""
    title: str | None = None
    composer: str | None = None
    copyright: str | None = None
    warnings: set[str] = field(default_factory=set)
