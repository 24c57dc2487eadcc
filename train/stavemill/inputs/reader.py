"""Turning a window's tokens into what the model reads, in one loop, whether they come all at once or one by one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.common.jit import inlined, jit
from stavemill.inputs.fields import (
    FIRST_RECORD,
    MAX_BAND,
    N_SIZE_CLASSES,
    NO_KEY,
    RECORD,
    Tables,
    field_tables,
    token_table,
)
from stavemill.inputs.layout import MAX_PIECE_VALUES, Layout
from stavemill.inputs.plan import NO_PLAN, SOME_NOTES, Plan
from stavemill.tokenize.encoding import END_OF_SONG, NO_TOKEN, Kind, TokenTable
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.state import NONE, Records, State, follow, new_parts

TOKEN, POSITION, CLOCK, KEY, ROOT, FIRST_FIELD = range(6)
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
    played: Ints
    """[the plan's parts]: how many notes each has in this bar so far."""


class Reader:
    """Reads windows as one run's specification says."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.token_table, self.tables = layout, token_table(layout), field_tables(layout)
        spec = layout.spec
        self.n_columns = (
            FIRST_FIELD + len(self.tables.field_columns) + (MAX_PIECE_VALUES if spec.lanes else 0)
        )
        self.n_recalled = int(self.tables.list_bounds[-1]) + (1 + MAX_BAND if spec.lanes else 0)

    def empty_inputs(self, n_tokens: int) -> tuple[Columns, Recalled]:
        return np.empty((n_tokens, self.n_columns), np.int32), np.empty((n_tokens, self.n_recalled), np.int16)

    def open(self, max_tokens: int, plan: Plan = NO_PLAN) -> "Row":
        return Row(self, *self.empty_inputs(max_tokens), plan)


class Row:
    """One window, and the model's inputs for the tokens that it has so far.

    Attributes:
        columns: [tokens, columns], filled up to `length`.
        recalled: [tokens, recalled tokens]: the lists end to end, each oldest first. 0 is an empty place.
            With lanes, the planned token and the band's instruments follow.
    """

    def __init__(self, reader: Reader, columns: Columns, recalled: Recalled, plan: Plan) -> None:
        self.reader, self.columns, self.recalled, self.plan, self.length = reader, columns, recalled, plan, 0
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
            np.zeros(len(plan.parts), np.int64),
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
                reader.token_table, reader.tables, self.plan, self.history, self.records, self.values,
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
    plan: Plan,
    history: History,
    records: Records,
    values: Columns,
    columns: Columns,
    recalled: Recalled,
    start: int,
    stop: int,
) -> int:
    """Write the inputs of some tokens. It returns how far it got, which is short if `sounding` must grow."""
    votes, sounding, hashes, latest, played = history
    bars, chords, parts, playing, controls, is_for_answer = plan
    tokens_of_parts = (tables.bar_token, tables.first_instrument, tables.first_place, table.parts_per_sound)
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
        now.heard_key = before.heard_key
        if kinds[now.token] == Kind.PITCH:
            pitch_class = numbers[now.token] % 12
            for step in range(now.time, end):
                sounding[step] |= 1 << pitch_class
            for degree in range(12):
                votes[pitch_class - degree] += _VOTES_OF_DEGREE[degree]
            now.heard_key = _winner(votes)
        elif stated_key[now.token] != NONE:
            votes[stated_key[now.token]] += _VOTES_OF_STATED_KEY
            now.heard_key = _winner(votes)
        has_band = now.section != NONE or not is_for_answer
        _read_bar(now, bars)
        _read_chord(now, before.chord_index, chords, table.steps_per_beat)
        _read_parts(now, parts, playing, played, has_band, tokens_of_parts, table.steps_per_beat)
        _set_degrees(now, numbers[now.note] if kinds[now.note] == Kind.PITCH else NONE, sounding[now.time])
        now.note_end = NONE
        if now.position != NO_TOKEN and now.duration != NO_TOKEN:
            ends_in_bar = end - now.bar_start < min(now.bar_steps, tables.n_positions)
            now.note_end = end - now.bar_start if ends_in_bar else 0

        columns[at, TOKEN], columns[at, POSITION] = now.token, at
        columns[at, CLOCK], columns[at, KEY] = now.time * tables.clock_per_step, now.key
        columns[at, ROOT] = now.root
        for field in range(len(field_columns)):
            value = values[at + 1, field_columns[field]]
            columns[at, FIRST_FIELD + field] = 0 if value == NONE else first_rows[field] + value
        for index in range(columns.shape[1] - FIRST_FIELD - len(field_columns)):
            row = tables.first_control_row + controls[index] - tables.n_music if index < len(controls) else 0
            columns[at, FIRST_FIELD + len(field_columns) + index] = row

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
        if recalled.shape[1] > list_bounds[-1]:
            recalled[at, list_bounds[-1]] = max(now.planned, NO_TOKEN)
            for slot in range(MAX_BAND):
                sound = parts[slot] // table.parts_per_sound if has_band and slot < len(parts) else NONE
                is_new = sound != NONE and (slot == 0 or sound != parts[slot - 1] // table.parts_per_sound)
                recalled[at, list_bounds[-1] + 1 + slot] = (
                    tables.first_instrument + sound if is_new else NO_TOKEN
                )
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


@inlined
def _read_bar(now: Any, bars: Records) -> None:
    now.key = now.heard_key
    now.mode = now.from_start = now.to_end = NONE
    if not 0 <= now.bar < len(bars):
        return
    bar = bars[now.bar]
    if bar.key != NONE:
        now.mode = bar.key // 12
        now.key = (bar.key + 3 * now.mode) % 12
    now.from_start = bar.from_start if bar.from_start <= 8 else 9 + (bar.from_start - 1) % 8
    now.to_end = min(bar.to_end, 9)


@inlined
def _read_chord(now: Any, index: int, chords: Records, beat_steps: int) -> None:
    """`index` is that of the last token's chord. Time goes back at each new part and at the answer."""
    while index + 1 < len(chords) and chords[index + 1].start <= now.time:
        index += 1
    while index != NONE and chords[index].start > now.time:
        index -= 1
    now.chord_index = index
    now.root = now.chord_root = now.chord_third = now.chord_fifth = now.chord_seventh = NONE
    now.chord_bass = now.chord_left = now.next_root = NONE
    if index == NONE or chords[index].root == NONE:
        return
    chord = chords[index]
    above = (chord.tones | chord.tones << 12) >> chord.root  # A bit for each semitone above the root.
    now.root, now.chord_bass = chord.root, (chord.bass + 12 - chord.root) % 12
    now.chord_root = NO_KEY if now.key == NO_KEY else (chord.root + 12 - now.key) % 12
    now.chord_third = 4 if above & 1 << 4 else 3 if above & 1 << 3 else 2 if above & 0b100100 == 0b100 else 5
    now.chord_fifth = 7 if above & 1 << 7 else 6 if above & 1 << 6 else 8 if above & 1 << 8 else 7
    is_diminished = now.chord_fifth == 6 and above & 1 << 9
    now.chord_seventh = 10 if above & 1 << 10 else 11 if above & 1 << 11 else 9 if is_diminished else 0
    if index + 1 < len(chords) and chords[index + 1].root != NONE:
        now.chord_left = min(2 * (chords[index + 1].start - now.time) // beat_steps, 16)
        now.next_root = (chords[index + 1].root + 12 - chord.root) % 12


@inlined
def _size_class(number: int) -> int:
    """0 to 7 stand for themselves, and after that there are four classes to each doubling."""
    doublings = 0
    while number >= 8:
        number, doublings = number >> 1, doublings + 1
    return min(4 * doublings + number, N_SIZE_CLASSES - 1)


@inlined
def _read_parts(
    now: Any,
    parts: Ints,
    playing: Records,
    played: Ints,
    has_band: bool,
    tokens: tuple[int, ...],
    beat_steps: int,
) -> None:
    bar_token, first_instrument, first_place, parts_per_sound = tokens
    now.density = now.notes_left = now.pace = now.bar_notes_left = NONE
    now.register = now.loudness = now.planned = NONE
    if not (has_band and 0 <= now.bar < len(playing) and len(parts)) or playing[now.bar, 0].notes == NONE:
        return
    has_part = now.bar_kinds & (1 << Kind.INSTRUMENT | 1 << Kind.KIT) != 0
    has_just_named = now.kind in (Kind.INSTRUMENT, Kind.KIT)
    next_part, total_left = NONE, 0
    for slot in range(len(parts)):
        cell, is_in_force = playing[now.bar, slot], has_part and parts[slot] == now.part
        if now.kind == Kind.BAR:
            played[slot] = 0
        elif is_in_force and now.token == now.note:
            played[slot] += 1
        left = max((1 if cell.notes == SOME_NOTES else cell.notes) - played[slot], 0)
        total_left += left
        if is_in_force:
            _read_part(now, cell, left, beat_steps)
        if left and next_part == NONE and (has_just_named or not is_in_force):
            # After an instrument, all that is left to say is which of its parts plays.
            is_same_sound = parts[slot] // parts_per_sound == now.part // parts_per_sound
            next_part = parts[slot] if is_same_sound or not has_just_named else NONE
    now.bar_notes_left = _size_class(total_left)
    if next_part == NONE:
        now.planned = END_OF_SONG if now.to_end == 1 else bar_token
    elif has_part and next_part // parts_per_sound == now.part // parts_per_sound:
        now.planned = NONE if next_part == now.part else first_place + next_part % parts_per_sound
    else:
        now.planned = first_instrument + next_part // parts_per_sound


@inlined
def _read_part(now: Any, cell: Any, left: int, beat_steps: int) -> None:
    if cell.notes == SOME_NOTES:
        now.density = N_SIZE_CLASSES
    else:
        now.density, now.notes_left = _size_class(cell.notes), _size_class(left)
        if left:
            steps_left = max(now.bar_start + now.bar_steps - now.time, 0)
            now.pace = _size_class(24 * steps_left // (beat_steps * left))
    now.register = NONE if cell.register == NONE else cell.register // 3
    now.loudness = NONE if cell.loudness == NONE else (cell.loudness + 4) // 8
