"""A score as it is played: one NumPy column for each property of its notes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stavemill.score.chords import ChordSymbol
from stavemill.score.instruments import DRUMS, INSTRUMENT_OF_SOUND, INSTRUMENTS

if TYPE_CHECKING:
    import muspy

DEFAULT_VELOCITY = 64
NOTE_COLUMNS = ("onset", "duration", "pitch", "velocity", "track")


class Track(NamedTuple):
    """One sound. A part that changes its program has a track for each; a drum kit has program 0.

    Attributes:
        program: The General MIDI program, from 0.
        is_drum: Whether its pitches are General MIDI percussion keys.
        name: The part's name in the file.
    """

    program: int = 0
    is_drum: bool = False
    name: str = ""

    @property
    def instrument(self) -> str:
        """One of `INSTRUMENTS`."""
        return INSTRUMENTS[INSTRUMENT_OF_SOUND[DRUMS if self.is_drum else self.program]]


class Meter(NamedTuple):
    """A time signature, which holds from its tick until the next."""

    tick: int
    numerator: int
    denominator: int


class Key(NamedTuple):
    """A key signature at sounding pitch: sharps count up from 0 and flats down."""

    tick: int
    fifths: int
    mode: str | None = None


class Tempo(NamedTuple):
    """A tempo, which holds from its tick until the next."""

    tick: int
    quarters_per_minute: float


class Pedal(NamedTuple):
    """One press of a track's sustain pedal."""

    track: int
    down_tick: int
    up_tick: int


class SourceFile(NamedTuple):
    name: str
    data: bytes
    is_edited: bool = False
    """Whether the score is an edit of the file, and not just what was read from it."""


@dataclass(frozen=True, eq=False)
class Score:
    """Notes with repeats unrolled and ties joined, at sounding pitch.

    The five note columns are int64 and equally long, in the order of onset, track, pitch and duration.
    `Score.from_notes` sorts them for you.

    Attributes:
        resolution: Ticks to a quarter note. All times are whole ticks.
        onset, duration: Each note's start and length.
        pitch, velocity: As in MIDI, from 0 to 127.
        track: Each note's index into `tracks`.
        tracks: The sounds.
        meters, keys, tempos: Each change, in order of time.
        title, composer, copyright: As the file gives them.
    """

    resolution: int
    onset: NDArray[np.int64]
    duration: NDArray[np.int64]
    pitch: NDArray[np.int64]
    velocity: NDArray[np.int64]
    track: NDArray[np.int64]
    tracks: tuple[Track, ...]
    barlines: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """The tick at which each bar starts, rising from 0. Empty if the source has no bars."""
    meters: tuple[Meter, ...] = ()
    keys: tuple[Key, ...] = ()
    tempos: tuple[Tempo, ...] = ()
    title: str | None = None
    composer: str | None = None
    copyright: str | None = None
    warnings: tuple[str, ...] = ()
    """The name of each kind of guess that the reader had to make."""
    pedals: tuple[Pedal, ...] = ()
    """By track, then in time, never overlapping. Notes keep their own lengths: see `pedal.sustained`."""
    is_performance: bool = False
    """Whether the notes do not follow the beat, as in a recording. Bars, meters and tempos then only count time."""
    chords: tuple[ChordSymbol, ...] = ()
    """The file's chord symbols, as they are played and at sounding pitch. They give no notes."""
    source: SourceFile | None = field(default=None, init=False, repr=False)
    """The file that `read` took it from, into which an edit is spliced. A changed copy of the score has none."""

    @classmethod
    def from_notes(
        cls,
        resolution: int,
        onset: ArrayLike,
        duration: ArrayLike,
        pitch: ArrayLike,
        track: ArrayLike = 0,
        tracks: Sequence[Track] = (Track(),),
        velocity: ArrayLike = DEFAULT_VELOCITY,
        **details: Any,
    ) -> Score:
        """Build a score from columns in any order. A single number stands for a whole column.

        Args:
            resolution: Ticks to a quarter note.
            onset: When each note starts, in ticks.
            duration: Its length in ticks.
            pitch: Its MIDI pitch.
            track: Its index into `tracks`.
            tracks: The sounds. By default one piano.
            velocity: Its MIDI velocity.
            **details: Any other fields of `Score`, such as `meters` or `title`.
        """
        given = (onset, duration, pitch, velocity, track)
        columns = np.broadcast_arrays(*(np.asarray(column, np.int64) for column in given))
        order = _note_order(columns[0], columns[4], columns[2], columns[1])
        notes: dict[str, Any] = {
            name: column.take(order) for name, column in zip(NOTE_COLUMNS, columns, strict=True)
        }
        return cls(resolution, tracks=tuple(tracks), **notes, **details)

    def __len__(self) -> int:
        return len(self.onset)

    @property
    def program(self) -> NDArray[np.int64]:
        """Each note's General MIDI program, from 0."""
        return np.array([track.program for track in self.tracks], np.int64)[self.track]

    @property
    def is_drum(self) -> NDArray[np.bool_]:
        return np.array([track.is_drum for track in self.tracks], np.bool_)[self.track]

    @property
    def sound(self) -> NDArray[np.int64]:
        """Each note's program, or `DRUMS`."""
        sounds = [DRUMS if track.is_drum else track.program for track in self.tracks]
        return np.array(sounds, np.int64)[self.track]

    @property
    def instruments(self) -> list[str]:
        """The names of what sounds, in the order of `INSTRUMENTS`."""
        return [INSTRUMENTS[index] for index in np.flatnonzero(np.bincount(INSTRUMENT_OF_SOUND[self.sound]))]

    @property
    def end_tick(self) -> int:
        """When the last note stops."""
        return int((self.onset + self.duration).max(initial=0))

    def select(self, keep: NDArray[np.bool_]) -> Score:
        """The same score with only the notes where `keep` is true.

        Args:
            keep: A boolean for each note.
        """
        return replace(self, **{name: getattr(self, name)[keep] for name in NOTE_COLUMNS})

    def with_source(self, source: SourceFile | None) -> Score:
        """The same score, as one that is read from that file or is an edit of it.

        Args:
            source: The file's name and contents.
        """
        score = replace(self)
        object.__setattr__(score, "source", source)
        return score

    def to_muspy(self) -> muspy.Music:
        """The score as a `muspy.Music`, at its own resolution, so that every time is exact."""
        from stavemill.score.muspy_form import to_music

        return to_music(self)

    def _repr_html_(self) -> str:
        """What a notebook shows: the piano roll, and a player."""
        from stavemill.formats.notebook import to_html

        return to_html(self)


def _note_order(*keys: NDArray[np.int64]) -> NDArray[np.intp]:
    """The stable order of the notes by the first of `keys`, then by the next."""
    columns = (*keys, np.arange(len(keys[0])))
    widths = [int(column.max(initial=0)).bit_length() for column in columns]
    if sum(widths) > 63 or min(key.min(initial=0) for key in keys) < 0:
        return np.lexsort(keys[::-1])
    # Pack each note's keys and index into one integer, which sorts several times as fast as `lexsort`.
    packed = np.zeros(len(keys[0]), np.int64)
    for column, width in zip(columns, widths, strict=True):
        packed <<= width
        packed |= column
    packed.sort()
    return packed & (2 ** widths[-1] - 1)
