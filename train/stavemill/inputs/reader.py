"""Turning a window's tokens into what the model reads, in one loop, whether they come all at once or one by one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.common.jit import inlined, jit
from stavemill.inputs.fields import FIRST_RECORD, NO_KEY, RECORD, Tables, field_tables, token_table
from stavemill.inputs.layout import Layout
from stavemill.tokenize.encoding import NO_TOKEN, Kind, TokenTable
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.state import NONE, Records, State, follow, new_parts

TOKEN, POSITION, CLOCK, KEY, FIRST_FIELD = range(5)
"""The columns of a token's inputs. The embedding rows of its fields come last."""

Columns = NDArray[np.int32]
Recalled = NDArray[np.int16]

_VOTES_OF_DEGREE = np.array([6, 0, 3, 0, 5, 4, 0, 5, 1, 5, 0, 3])
"""A note's votes for a key: most in the tonic chords of its major and minor, and one as the minor's leading note."""
_VOTES_OF_STATED_KEY = 40
_HASH_FACTOR = 0x2545F4914F6CDD1D
_SPARE_STEPS = 2048
_N_STATE_FIELDS = len(State._fields)


class History(NamedTuple):
    """What the loop remembers of a window, beside its records."""

    votes: Ints
    """[12]: for each key."""
    sounding: NDArray[np.int16]
    """[steps]: a bit for each pitch class that sounds."""
    hashes: Ints
    """[tokens, recall keys]: each key's value at each moment."""
    latest: NDArray[np.int32]
    """[recall keys, slots]: hash tables from a key's value to one more than its latest moment."""


class Reader:
    """Reads windows as one run's specification says."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.token_table, self.tables = layout, token_table(layout), field_tables(layout)
        self.n_columns, self.n_recalled = (
            FIRST_FIELD + len(layout.spec.fields),
            int(self.tables.list_bounds[-1]),
        )

    def empty_inputs(self, n_tokens: int) -> tuple[Columns, Recalled]:
        return np.empty((n_tokens, self.n_columns), np.int32), np.empty((n_tokens, self.n_recalled), np.int16)

    def open(self, max_tokens: int) -> "Row":
        return Row(self, *self.empty_inputs(max_tokens))


class Row:
    """One window, and the model's inputs for the tokens that it has so far.

    Attributes:
        columns: [tokens, columns], filled up to `length`.
        recalled: [tokens, recalled tokens]: the lists end to end, each oldest first. 0 is an empty place.
    """

    def __init__(self, reader: Reader, columns: Columns, recalled: Recalled) -> None:
        self.reader, self.columns, self.recalled, self.length = reader, columns, recalled, 0
        n_tokens, n_keys = len(columns), len(reader.layout.spec.recall)
        # Record 0 is the state before any token. `values` is the same memory, as numbers.
        self.records = np.empty(n_tokens + 1, RECORD)
        self.records[0] = FIRST_RECORD
        self.values = self.records.view(np.int32).reshape(n_tokens + 1, -1)
        self.parts = new_parts(reader.token_table)
        self.history = History(
            np.zeros(12, np.int64),
            np.zeros(0, np.int16),
            np.empty((n_tokens, n_keys), np.int64),
            np.zeros((n_keys, 2 << n_tokens.bit_length()), np.int32),
        )

    @property
    def state(self) -> State:
        """What is in force after the last token."""
        return State._make(self.values[self.length, :_N_STATE_FIELDS].tolist())

    def read(self, tokens: Ints) -> None:
        start, stop, reader = self.length, self.length + len(tokens), self.reader
        if stop > len(self.columns):  # The compiled loops do not check their indices.
            raise IndexError(f"A row for {len(self.columns)} tokens cannot take {stop}.")
        follow(reader.token_table, tokens, self.records, start, self.parts)
        while start < stop:
            start = _read(
                reader.token_table, reader.tables, self.history, self.records, self.values,
                self.columns, self.recalled, start, stop,
            )  # fmt: skip
            if start < stop:
                sounding = self.history.sounding
                more = np.zeros(len(sounding) + _SPARE_STEPS, np.int16)
                self.history = self.history._replace(sounding=np.concatenate((sounding, more)))
        self.length = stop


@jit
def _read(
    table: TokenTable,
    tables: Tables,
    history: History,
    records: Records,
    values: Columns,
    columns: Columns,
    recalled: Recalled,
    start: int,
    stop: int,
) -> int:
    """Write the inputs of some tokens. It returns how far it got, which is short if `sounding` must grow."""
    votes, sounding, hashes, latest = history
    field_columns, first_rows, key_columns = tables.field_columns, tables.first_rows, tables.key_columns
    kinds, numbers, stated_key, list_bounds = (
        table.kinds,
        table.numbers,
        tables.stated_key,
        tables.list_bounds,
    )
    for at in range(start, stop):
        before, now = records[at], records[at + 1]
        end = now.time + now.duration_steps
        if end >= len(sounding):
            return at

        now.one_before, now.two_before, now.three_before = before.token, before.one_before, before.two_before
        now.key = before.key
        if kinds[now.token] == Kind.PITCH:
            pitch_class = numbers[now.token] % 12
            for step in range(now.time, end):
                sounding[step] |= 1 << pitch_class
            for degree in range(12):
                votes[pitch_class - degree] += _VOTES_OF_DEGREE[degree]
            now.key = _winner(votes)
        elif stated_key[now.token] != NONE:
            votes[stated_key[now.token]] += _VOTES_OF_STATED_KEY
            now.key = _winner(votes)
        _set_degrees(now, numbers[now.note] if kinds[now.note] == Kind.PITCH else NONE, sounding[now.time])
        now.note_end = NONE
        if now.position != NO_TOKEN and now.duration != NO_TOKEN:
            ends_in_bar = end - now.bar_start < min(now.bar_steps, tables.n_positions)
            now.note_end = end - now.bar_start if ends_in_bar else 0

        columns[at, TOKEN], columns[at, POSITION] = now.token, at
        columns[at, CLOCK], columns[at, KEY] = now.time * tables.clock_per_step, now.key
        for field in range(len(field_columns)):
            value = values[at + 1, field_columns[field]]
            columns[at, FIRST_FIELD + field] = 0 if value == NONE else first_rows[field] + value

        for key in range(len(key_columns)):
            hashed = 1
            for index in range(key_columns.shape[1]):
                if key_columns[key, index] != NONE:
                    hashed = (hashed + values[at + 1, key_columns[key, index]]) * _HASH_FACTOR
            hashes[at, key] = hashed
            # Open addressing: try the next slot until one is free or holds a moment with this key.
            slot = (hashed >> 32) & (latest.shape[1] - 1)
            while latest[key, slot] and hashes[latest[key, slot] - 1, key] != hashed:
                slot = (slot + 1) & (latest.shape[1] - 1)
            earlier, latest[key, slot] = latest[key, slot] - 1, at + 1
            follower = records[earlier + 2].token if earlier != NONE else NO_TOKEN
            follower = follower if follower < tables.n_music else NO_TOKEN
            _extend_list(recalled, at, earlier, list_bounds[key], list_bounds[key + 1], follower)
    return stop


@inlined
def _winner(votes: Ints) -> int:
    best = 0
    for key in range(12):
        if votes[key] >= votes[best]:
            best = key
    return best


@inlined
def _set_degrees(now: Any, pitch: int, sounding: int) -> None:
    has_key = now.key != NO_KEY
    now.note_degree = (pitch + 12 - now.key) % 12 if has_key and pitch != NONE else NO_KEY
    is_pitched = 0 <= now.part_pitch < 128
    now.part_degree = (now.part_pitch + 12 - now.key) % 12 if has_key and is_pitched else NO_KEY
    degrees = (sounding | sounding << 12) >> now.key
    now.sounding_low, now.sounding_middle, now.sounding_high = (
        degrees & 15,
        degrees >> 4 & 15,
        degrees >> 8 & 15,
    )


@inlined
def _extend_list(recalled: Recalled, at: int, earlier: int, first: int, stop: int, follower: int) -> None:
    """A moment's list is that of the last moment with its key, moved along by the token that followed then.

    A token is listed only at its latest place.
    """
    new = recalled[at, first:stop]
    if earlier == NONE:
        new[:] = NO_TOKEN
        return
    old, latest = recalled[earlier, first + 1 : stop], np.int16(follower)
    for place in range(len(old)):
        new[place] = np.int16(NO_TOKEN) if old[place] == latest else old[place]
    new[-1] = latest
