"""What every encoding provides. A token has a kind and a number; windows and sampling use only those."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stavemill.score import DRUMS, INSTRUMENTS, Score, Track
from stavemill.score.instruments import INSTRUMENT_OF_SOUND
from stavemill.tokenize.grid import STEPS_PER_BEAT, Ints, changes

Tokens = NDArray[np.integer[Any]]

START_OF_SONG, END_OF_SONG = 0, 1


class Kind(IntEnum):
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
    DURATION = 10
    PITCH = 11
    DRUM = 12


@dataclass(frozen=True)
class Options:
    """All that decides an encoding's tokens, stored with a dataset and a run.

    Each default is what was in force before the option existed, so that a new option refuses nothing stored.
    """

    max_bar_beats: int = 16
    """A longer bar is split."""


@dataclass(frozen=True, eq=False)
class Song:
    """A whole score as tokens, from start-of-song to end-of-song."""

    tokens: NDArray[np.uint16]
    signatures: NDArray[np.int32]
    """[changes, 4]: a token's offset, then the key, meter and tempo from there on (see `signatures_at`)."""
    n_notes: int
    n_dropped_notes: int


class Encoding(ABC):
    steps_per_beat = STEPS_PER_BEAT
    keeps_bars: bool
    """Whether bar lines, meter and tempo survive decoding."""
    last_of_note: tuple[Kind, ...]
    grammar: Mapping[str, Mapping[Kind, str]]
    """The state that each legal kind of token leads to, from each state. The first state is the start."""

    def __init__(self, name: str, options: Options, groups: Mapping[Kind, Iterable[tuple[str, int]]]) -> None:
        """`groups` holds each kind's tokens in order, as names and numbers."""
        self.name, self.options = name, asdict(options)
        groups = {Kind.START: [("start-of-song", 0)], Kind.END: [("end-of-song", 0)], **groups}
        entries = [(name, kind, number) for kind, group in groups.items() for name, number in group]
        self.vocabulary: tuple[str, ...] = tuple(name for name, _, _ in entries)
        self.kinds: Ints = np.array([kind for _, kind, _ in entries], np.int64)
        self.numbers: Ints = np.array([number for _, _, number in entries], np.int64)
        self.first = {kind: int(np.argmax(self.kinds == kind)) for kind in groups}
        self.ends_note = np.isin(self.kinds, self.last_of_note)
        names_sound = np.isin(self.kinds, (Kind.INSTRUMENT, Kind.KIT))
        self.instrument_tokens: Ints = np.flatnonzero(names_sound)
        self.instrument_of_token: Ints = INSTRUMENT_OF_SOUND[self.numbers[names_sound]]
        """For each of `instrument_tokens`, its index in `INSTRUMENTS`."""

    @abstractmethod
    def encode(self, score: Score) -> Song: ...

    @abstractmethod
    def decode(self, tokens: ArrayLike) -> Score:
        """The notes of a song or a window, at 12 ticks a quarter. A prefix and an unfinished note are skipped."""

    @abstractmethod
    def cuts(self, tokens: Tokens) -> tuple[Ints, Ints]:
        """The offset and the time in steps of each token that can open a window, then of the music's end."""

    @abstractmethod
    def excerpt(self, tokens: Tokens, start: int, stop: int) -> Ints:
        """`tokens[start:stop]`, from one of the `cuts`, rewritten to stand alone from time 0."""

    def delay(self, tokens: Ints, steps: int) -> Ints:
        """Tokens that follow an excerpt, rewritten to follow the song in which it starts at `steps`."""
        return tokens

    def _events(self, tokens: ArrayLike) -> tuple[Ints, Ints]:
        """The tokens of the music itself, without any prefix, and their kinds."""
        ids = np.asarray(tokens, np.int64)
        ids = ids[(ids > END_OF_SONG) & (ids < len(self.vocabulary))]
        return ids, self.kinds[ids]

    def _latest(self, ids: Ints, wanted: NDArray[np.bool_], at: Ints) -> Ints:
        """The number of the last `wanted` token at or before each offset in `at`."""
        return np.append(0, self.numbers[ids[wanted]])[np.cumsum(wanted)[at]]

    @staticmethod
    def _end_of_music(tokens: Tokens) -> int:
        return len(tokens) - 1 if tokens[-1] == END_OF_SONG else len(tokens)

    @staticmethod
    def _song(body: Ints, cut_offsets: Ints, signatures: Ints, n_notes: int, score: Score) -> Song:
        tokens = np.concatenate(([START_OF_SONG], body, [END_OF_SONG])).astype(np.uint16)
        rows = np.column_stack((cut_offsets + 1, signatures))[changes(signatures).any(axis=1)]
        return Song(tokens, rows.astype(np.int32), n_notes, len(score) - n_notes)

    @staticmethod
    def _score(onset: Ints, duration: Ints, pitch: Ints, sound: Ints, **details: Any) -> Score:
        sounds, track = np.unique(sound, return_inverse=True)
        tracks = [
            Track(each % DRUMS, each == DRUMS, INSTRUMENTS[INSTRUMENT_OF_SOUND[each]])
            for each in sounds.tolist()
        ]
        return Score.from_notes(STEPS_PER_BEAT, onset, duration, pitch, track, tracks, **details)


def named(prefix: str, numbers: Iterable[int]) -> list[tuple[str, int]]:
    return [(f"{prefix}_{number}", int(number)) for number in numbers]
