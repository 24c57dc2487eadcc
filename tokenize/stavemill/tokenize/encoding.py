"""What every encoding provides. A token has a kind and a number; windows and sampling use only those."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from enum import IntEnum
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stavemill.score import DRUMS, INSTRUMENTS, Score, Track
from stavemill.score.instruments import INSTRUMENT_OF_SOUND
from stavemill.tokenize.grid import (
    DURATIONS,
    STEPS_PER_BEAT,
    TEMPOS,
    WHOLE_TEMPOS,
    Ints,
    changes,
    nearest,
    signatures_at,
    to_steps,
)

Tokens = NDArray[np.integer[Any]]

START_OF_SONG, END_OF_SONG = 0, 1
NO_TOKEN = 0
"""Start-of-song is never part of the music, so its number is free to mean none."""
NO_PART = -1


class Kind(IntEnum):
    """In the order in which the encodings with bars write them."""

    START = 0
    END = 1
    BEAT = 2
    BAR = 3
    METER = 4
    LENGTH = 5
    TEMPO = 6
    POSITION = 7
    INSTRUMENT = 8
    KIT = 9
    PART = 10
    VELOCITY = 11
    DURATION = 12
    PITCH = 13
    DRUM = 14
    # A model adds these to an encoding's tokens.
    CONTROL = 15
    CUE = 16
    ANSWER = 17


class TokenTable(NamedTuple):
    """What a compiled loop needs to know of a vocabulary."""

    kinds: Ints
    numbers: Ints
    """By token: the value that it stands for, such as a pitch or a number of steps."""
    parts_per_sound: int
    steps_per_beat: int
    by_part: bool = False
    """Whether bars are written one part at a time, so that each part starts again at the bar line."""


@dataclass(frozen=True)
class Options:
    """All that decides an encoding's tokens, stored with a dataset and a run.

    Each default is what was in force before the option existed, so that a new option refuses nothing stored.
    """

    steps_per_beat: int = STEPS_PER_BEAT
    durations: str = "paper"
    """One of `DURATIONS`."""
    max_bar_beats: int = 16
    """A longer bar is split."""
    parts_per_sound: int = 1
    """How many tracks of one program stay apart. Any further ones join the last."""
    velocity_levels: int = 0
    whole_tempos: bool = False
    sustains: bool = False
    """Whether a note under the pedal lasts until its release."""

    @property
    def duration_steps(self) -> Ints:
        return DURATIONS[self.durations]

    @property
    def tempos(self) -> Ints:
        return WHOLE_TEMPOS if self.whole_tempos else TEMPOS


@dataclass(frozen=True, eq=False)
class Song:
    """A whole score as tokens, from start-of-song to end-of-song."""

    tokens: NDArray[np.uint16]
    signatures: NDArray[np.int32]
    """[changes, 4]: a token's offset, then the key, meter and tempo from there on (see `signatures_at`)."""
    n_notes: int
    n_dropped_notes: int


class Encoding(ABC):
    """A *part* is a number: its sound times `parts_per_sound`, plus its place among the parts of that sound."""

    keeps_bars: bool
    """Whether bar lines, meter and tempo survive decoding."""
    note_kinds: tuple[Kind, ...]
    """The order of a note's tokens. A kit counts as an instrument here, and a drum as a pitch."""
    last_of_note: tuple[Kind, ...]

    def __init__(self, name: str, options: Options, groups: Mapping[Kind, Iterable[tuple[str, int]]]) -> None:
        """`groups` holds each kind's tokens in order, as names and numbers."""
        self.name, self.options = name, asdict(options)
        self.steps_per_beat, self.parts_per_sound = options.steps_per_beat, options.parts_per_sound
        self.durations, self.tempos = options.duration_steps, options.tempos
        self._duration_of_half_steps = nearest(self.durations, np.arange(2 * self.durations[-1]) / 2)
        entries: list[tuple[str, Kind, int]] = []
        self.first: dict[Kind, int] = {}
        for kind, group in {
            Kind.START: [("start-of-song", 0)],
            Kind.END: [("end-of-song", 0)],
            **groups,
        }.items():
            self.first[kind] = len(entries)
            entries += [(token, kind, number) for token, number in group]
        self.vocabulary: tuple[str, ...] = tuple(token for token, _, _ in entries)
        self.kinds: Ints = np.array([kind for _, kind, _ in entries], np.int64)
        self.numbers: Ints = np.array([number for _, _, number in entries], np.int64)
        self.table = TokenTable(self.kinds, self.numbers, self.parts_per_sound, self.steps_per_beat)
        self.ends_note = np.isin(self.kinds, self.last_of_note)
        names_sound = np.isin(self.kinds, (Kind.INSTRUMENT, Kind.KIT))
        self.instrument_tokens: Ints = np.flatnonzero(names_sound)
        self.instrument_of_token: Ints = INSTRUMENT_OF_SOUND[self.numbers[names_sound]]
        """For each of `instrument_tokens`, its index in `INSTRUMENTS`."""

    @abstractmethod
    def encode(self, score: Score) -> Song:
        """A whole score as tokens, with its times rounded to the encoding's grid.

        Args:
            score: Any score. Notes that the encoding cannot hold are counted in `n_dropped_notes`.
        """

    @abstractmethod
    def notes(self, tokens: ArrayLike) -> tuple[Score, Ints]:
        """What `decode` gives, and the part that each of its tracks is."""

    def decode(self, tokens: ArrayLike) -> Score:
        """The notes of some tokens, with one tick for each step.

        Args:
            tokens: Any sequence of token numbers. A prefix, and a note that lacks one of its tokens, are skipped.
        """
        return self.notes(tokens)[0]

    @abstractmethod
    def parts_of(self, tracks: Iterable[Track]) -> Ints:
        """The part that each track becomes, or `NO_PART`."""

    @abstractmethod
    def cuts(self, tokens: Tokens) -> tuple[Ints, Ints]:
        """The offset and the time in steps of each token that can open a window, then of the music's end."""

    @abstractmethod
    def excerpt(self, tokens: Tokens, start: int, stop: int) -> Ints:
        """`tokens[start:stop]`, from one of the `cuts`, rewritten to stand alone from time 0."""

    @abstractmethod
    def without_notes(self, excerpt: Ints, n_notes: int) -> Ints:
        """An excerpt less the first notes of its first bar or beat."""

    def after_last_note(self, music: Tokens) -> int:
        """The offset just after the last whole note. The tokens that end a note come last in a vocabulary."""
        return len(music) - int((music >= self.first[self.last_of_note[0]])[::-1].argmax())

    def room_to_restate(self, max_tokens: int) -> int:
        """What an excerpt of `max_tokens` may add to its song's own: a meter and a tempo, and end-of-song."""
        return 3

    def states(self, tokens: Tokens) -> NDArray[Any]:
        """What is in force after each token, as records with the fields of `State`."""
        from stavemill.tokenize.state import states_after  # Only decoding waits for Numba to load.

        return states_after(self.table, tokens)

    def parts_in(self, tokens: Ints) -> Ints:
        """The parts that play in some tokens."""
        return np.bincount(self.states(tokens)["part"][self.ends_note.take(tokens)]).nonzero()[0]

    def instruments_of(self, parts: Ints) -> list[str]:
        """In the order of `INSTRUMENTS`, and once for each part where the encoding keeps parts apart."""
        found = INSTRUMENT_OF_SOUND[parts // self.parts_per_sound].tolist()
        return [INSTRUMENTS[index] for index in sorted(found if self.parts_per_sound > 1 else set(found))]

    def delay(self, tokens: Ints, steps: int) -> Ints:
        """Tokens that follow an excerpt, rewritten to follow the song in which it starts at `steps`."""
        return tokens

    def to_steps(self, ticks: ArrayLike, resolution: int) -> Ints:
        return to_steps(ticks, resolution, self.steps_per_beat)

    def _signatures_at(self, score: Score, steps: Ints) -> Ints:
        return signatures_at(score, steps, self.steps_per_beat, self.tempos)

    def _nearest_durations(self, ticks: Ints, resolution: int) -> Ints:
        # The borders between lengths lie on half steps, so a table of those decides exactly.
        half_steps = -(-2 * self.steps_per_beat * ticks // resolution)
        return self._duration_of_half_steps.take(half_steps, mode="clip")

    def _music(self, tokens: ArrayLike) -> Ints:
        """The tokens of the music itself, without any prefix."""
        ids = np.asarray(tokens, np.int64)
        return ids[(ids > END_OF_SONG) & (ids < len(self.vocabulary))]

    @staticmethod
    def _end_of_music(tokens: Tokens) -> int:
        return len(tokens) - 1 if tokens[-1] == END_OF_SONG else len(tokens)

    @staticmethod
    def _song(body: Ints, cut_offsets: Ints, signatures: Ints, n_notes: int, score: Score) -> Song:
        tokens = np.concatenate(([START_OF_SONG], body, [END_OF_SONG])).astype(np.uint16)
        rows = np.column_stack((cut_offsets + 1, signatures))[changes(signatures).any(axis=1)]
        return Song(tokens, rows.astype(np.int32), n_notes, len(score) - n_notes)

    def _score(
        self, onset: Ints, duration: Ints, pitch: Ints, part: Ints, **details: Any
    ) -> tuple[Score, Ints]:
        parts, track = np.unique(part, return_inverse=True)
        tracks = name_tracks((parts // self.parts_per_sound).tolist())
        return Score.from_notes(self.steps_per_beat, onset, duration, pitch, track, tracks, **details), parts


def name_tracks(sounds: list[int], beside: Iterable[Track] = ()) -> list[Track]:
    """A track for each sound, named after its instrument, and numbered where that has several."""
    names = [INSTRUMENTS[INSTRUMENT_OF_SOUND[sound]] for sound in sounds]
    taken, tracks = {track.name.casefold() for track in beside}, []
    for sound, name in zip(sounds, names, strict=True):
        title = name
        if names.count(name) > 1 or taken & {name, f"{name} 1"}:
            numbered = (f"{name} {number}" for number in count(2 if name in taken else 1))
            title = next(each for each in numbered if each not in taken)
        taken.add(title)
        tracks.append(Track(sound % DRUMS, sound == DRUMS, title))
    return tracks


def sound_of(track: Track) -> int:
    return DRUMS if track.is_drum else track.program


def named(prefix: str, numbers: Iterable[int]) -> list[tuple[str, int]]:
    return [(f"{prefix}_{number}", int(number)) for number in numbers]
