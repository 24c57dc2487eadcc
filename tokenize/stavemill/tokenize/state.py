"""What is in force after each token. An encoding leaves out whatever has not changed, and this puts it back.

`_advance` is the one statement of that rule. Decoding, cutting windows, the model's inputs and the sampler's
grammar all go through it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.common.jit import inlined, jit
from stavemill.score import DRUMS
from stavemill.tokenize.encoding import NO_TOKEN, Kind, Tokens, TokenTable
from stavemill.tokenize.grid import Ints

NONE = -1

Records = NDArray[Any]
"""A structured array with at least the fields of `State`."""


class State(NamedTuple):
    """Times and lengths are in steps, from the start of the window or of its infilling answer."""

    token: int = NO_TOKEN
    kind: int = Kind.START
    """Of the last token of music. A control or a cue leaves it as it was."""

    # The last token of each kind. A bar line clears the position.
    meter: int = NO_TOKEN
    tempo: int = NO_TOKEN
    position: int = NO_TOKEN
    instrument: int = NO_TOKEN
    place: int = NO_TOKEN
    """The `part_N` token, which says which of the instrument's parts plays."""
    duration: int = NO_TOKEN
    note: int = NO_TOKEN
    """A pitch or a drum."""
    velocity: int = NO_TOKEN
    """Each part keeps its own."""

    part: int = 0
    part_pitch: int = NONE
    """The part's last pitch, or 128 plus its last drum."""
    duration_steps: int = 0
    time: int = 0
    bar: int = NONE
    """Counted from 0. In the paper's encoding, which has no bars, these fields describe the beat."""
    bar_start: int = 0
    bar_steps: int = 0
    meter_steps: int = 0
    bar_tokens: int = 0
    """How many tokens of music follow the bar line."""
    bar_kinds: int = 0
    """A bit for each `Kind` among them."""
    cue: int = NONE
    """The number of this bar's cue."""
    section: int = NONE
    """The number of the cue that opened the answer, once inside it."""

    def bar_has(self, kind: Kind) -> bool:
        return bool(self.bar_kinds >> kind & 1)


def record_type(*groups: type[NamedTuple]) -> np.dtype[Any]:
    """A record with an int32 for each field of some named tuples, so that a loop can call them by name."""
    return np.dtype([(name, np.int32) for group in groups for name in group._fields])


_STATE, _PART_STATE = record_type(State), np.dtype([("velocity", np.int16), ("pitch", np.int16)])


def new_parts(table: TokenTable) -> Records:
    """What each part remembers while others play. All zeros means nothing yet."""
    return np.zeros((DRUMS + 1) * table.parts_per_sound, _PART_STATE)


@inlined
def _advance(
    state: Any, parts: Records, token: int, kind: int, number: int, settings: tuple[int, int, bool]
) -> None:
    """`settings` are the last fields of a `TokenTable`. Passing its arrays too would triple the time."""
    parts_per_sound, steps_per_beat, by_part = settings
    state.token = token
    if kind in (Kind.START, Kind.CONTROL):
        return
    if kind == Kind.CUE:
        state.cue = number
        return
    if kind == Kind.ANSWER:
        # The answer goes through the same bars again, from nothing.
        state.meter = state.tempo = state.position = state.instrument = state.place = NO_TOKEN
        state.duration = state.note = state.velocity = NO_TOKEN
        state.part = state.duration_steps = state.time = 0
        state.bar_start = state.bar_steps = state.meter_steps = 0
        state.part_pitch = state.bar = state.cue = NONE
        state.section = number
        for part in range(len(parts)):
            parts[part].velocity = parts[part].pitch = 0
        return

    state.kind = kind
    state.bar_tokens += 1
    state.bar_kinds |= 1 << kind
    if kind in (Kind.PITCH, Kind.DRUM):
        state.note = token
        state.part_pitch = number + (128 if kind == Kind.DRUM else 0)
        parts[state.part].pitch = state.part_pitch + 1
    elif kind == Kind.DURATION:
        state.duration, state.duration_steps = token, number
    elif kind == Kind.VELOCITY:
        state.velocity = parts[state.part].velocity = token
    elif kind in (Kind.INSTRUMENT, Kind.KIT, Kind.PART):
        if kind == Kind.PART:
            state.place = token
            state.part += number - state.part % parts_per_sound
        else:
            state.instrument, state.place = token, NO_TOKEN
            state.part = number * parts_per_sound
        state.velocity, state.part_pitch = parts[state.part].velocity, parts[state.part].pitch - 1
        if by_part:
            state.position, state.time = NO_TOKEN, state.bar_start
    elif kind == Kind.POSITION:
        state.position, state.time = token, state.bar_start + number
    elif kind in (Kind.BAR, Kind.BEAT):
        if kind == Kind.BEAT:
            state.meter_steps, state.bar_start = steps_per_beat, number * steps_per_beat
        else:
            state.bar_start += state.bar_steps
        state.bar += 1
        state.time, state.bar_steps = state.bar_start, state.meter_steps
        state.position, state.cue = NO_TOKEN, NONE
        state.bar_tokens = state.bar_kinds = 0
    elif kind == Kind.METER:
        state.meter = token
        state.meter_steps = state.bar_steps = number
    elif kind == Kind.LENGTH:
        state.bar_steps = number
    elif kind == Kind.TEMPO:
        state.tempo = token


@jit
def follow(table: TokenTable, tokens: Tokens, states: Records, start: int, parts: Records) -> None:
    """Write the state after each token into `states[start + 1:]`, going on from `states[start]`."""
    kinds, numbers, settings = table.kinds, table.numbers, table[2:]
    for index, token in enumerate(tokens):
        at = start + index + 1
        states[at] = states[at - 1]
        _advance(states[at], parts, token, kinds[token], numbers[token], settings)


def states_after(table: TokenTable, tokens: Tokens) -> Records:
    """The state after each of a window's tokens."""
    states = np.empty(len(tokens) + 1, _STATE)
    states[0] = State()
    follow(table, np.asarray(tokens, np.int64), states, 0, new_parts(table))
    return states[1:]


def last_state(table: TokenTable, tokens: Tokens) -> State:
    return State(*states_after(table, tokens)[-1].tolist())


def restate(table: TokenTable, tokens: Tokens, start: int, most_velocities: int) -> Ints:
    """`tokens[start:]`, which opens with a bar line, plus the meter, tempo and velocities that it inherits."""
    return _restate(table, tokens, start, most_velocities, np.array([State()], _STATE), new_parts(table))


@jit
def _restate(
    table: TokenTable, tokens: Tokens, start: int, most_velocities: int, states: Records, parts: Records
) -> Ints:
    state, kinds, numbers, settings = states[0], table.kinds, table.numbers, table[2:]
    body, length = start + 1, NO_TOKEN
    while body < len(tokens) and kinds[tokens[body]] in (Kind.METER, Kind.LENGTH, Kind.TEMPO):
        length = tokens[body] if kinds[tokens[body]] == Kind.LENGTH else length
        body += 1
    for token in tokens[:body]:
        if kinds[token] <= Kind.VELOCITY:  # Lengths and pitches, which are most of a song, are not inherited.
            _advance(state, parts, token, kinds[token], numbers[token], settings)

    excerpt, n_written = np.empty(len(tokens) - body + 4 + most_velocities, np.int64), 0
    for token in (np.int64(tokens[start]), np.int64(state.meter), np.int64(length), np.int64(state.tempo)):
        if token != NO_TOKEN:
            excerpt[n_written] = token
            n_written += 1
    has_played, n_parts = np.zeros(len(parts), np.bool_), 0
    for token in tokens[body:]:
        kind = kinds[token]
        if Kind.VELOCITY <= kind <= Kind.DRUM and not has_played[state.part]:
            has_played[state.part], n_parts = True, n_parts + 1
            if kind != Kind.VELOCITY and state.velocity != NO_TOKEN and n_parts <= most_velocities:
                excerpt[n_written] = state.velocity
                n_written += 1
        _advance(state, parts, token, kind, numbers[token], settings)
        excerpt[n_written] = token
        n_written += 1
    return excerpt[:n_written]
