"""What is in force after each token, which the tokens themselves leave out: the musical time, and the fields.

Training reads whole windows and sampling a token at a time. Both call `Tracker.read`, which remembers where each
row stopped. A *section* is a row's given notes, or its answer to them; a plain window has only the first.
"""

import numpy as np
from numpy.typing import NDArray

from stavemill.score import DRUMS
from stavemill.tokenize.encoding import Encoding, Kind
from stavemill.tokenize.grid import Ints, changes, order_by
from stavemill.tokenize.vocabulary import CUES, Vocabulary

CLOCK_STEPS_PER_BEAT = 48

# What a row holds. A token of the encoding stands for itself.
_POSITION, _INSTRUMENT, _DURATION, _METER, _NOTE, _CUE, _SECTION, _PLACE, _LENGTH = range(9)
# What each part holds.
_PITCH, _VELOCITY = range(2)
_FIELDS = ("position", "instrument", "duration", "meter", "note", "cue", "section", "part")
_PART_FIELDS = ("part's pitch", "part's velocity")
_SOUNDING_FIELDS = ("sounding C to Eb", "sounding E to G", "sounding Ab to B")

_KEEP, _NOTHING = -1, 0
_VALUE_BITS = 16
_SECTION_STEPS = 2**17
"""Sections lie this far apart on one time line, so that no note sounds into the next."""


class States:
    """The fields of one vocabulary. Their values are the rows of a single table of embeddings."""

    def __init__(self, encoding: Encoding, vocabulary: Vocabulary) -> None:
        self.encoding = encoding
        n_music, n_tokens = len(encoding.vocabulary), len(vocabulary.tokens)
        kinds, tokens = np.pad(encoding.kinds, (0, n_tokens - n_music)), np.arange(n_tokens)
        is_note, is_bar = np.isin(kinds, encoding.last_of_note), kinds == Kind.BAR
        names_sound = np.isin(kinds, (Kind.INSTRUMENT, Kind.KIT))
        # After the encoding's tokens the table has the cues, the parts' pitches and the sounding pitch classes.
        first_cue, first_pitch = n_music, n_music + len(CUES)
        self.first_sounding = first_pitch + 256
        self.n_rows = self.first_sounding + 16 * len(_SOUNDING_FIELDS)

        self.sets = np.full((_LENGTH + 1, n_tokens), _KEEP)
        """What each token puts in each of a row's holdings."""
        for holding, chosen in (
            (_POSITION, kinds == Kind.POSITION),
            (_INSTRUMENT, names_sound),
            (_DURATION, kinds == Kind.DURATION),
            (_METER, kinds == Kind.METER),
            (_NOTE, is_note),
            (_PLACE, kinds == Kind.PART),
            (_LENGTH, kinds == Kind.LENGTH),
        ):
            self.sets[holding, chosen] = tokens[chosen]
        self.sets[np.ix_([_POSITION, _CUE, _LENGTH], is_bar)] = _NOTHING
        self.sets[_PLACE, names_sound] = _NOTHING
        if cues := vocabulary.cues:
            self.sets[:, cues.answer] = _NOTHING
            self.sets[_SECTION, cues.answer] = first_cue
            self.sets[_CUE, [cues.gap, *cues.bars_left]] = range(first_cue + 1, first_pitch)
        self.part_sets = np.stack((
            np.where(is_note, tokens - encoding.first[Kind.PITCH] + first_pitch, _KEEP),
            np.where(kinds == Kind.VELOCITY, tokens, _KEEP),
        ))  # fmt: skip
        self.is_bar, self.is_length = is_bar, kinds == Kind.LENGTH
        self.is_pitch = kinds == Kind.PITCH
        self.numbers = np.pad(encoding.numbers, (0, n_tokens - n_music))

        # An encoding without parts or velocities has no use for their fields.
        has_parts, has_velocities = Kind.PART in kinds, Kind.VELOCITY in kinds
        self.n_held = len(_FIELDS) if has_parts else _FIELDS.index("part")
        self.part_sets = self.part_sets if has_velocities else self.part_sets[:_VELOCITY]
        self.fields = (*_FIELDS[: self.n_held], *_PART_FIELDS[: len(self.part_sets)], *_SOUNDING_FIELDS)
        self.n_fields = len(self.fields)


class Tracker:
    """Follows some windows, each from its start."""

    def __init__(self, states: States, n_rows: int) -> None:
        self.states, self.n_parts = states, (DRUMS + 1) * states.encoding.parts_per_sound
        self.held = np.zeros((len(states.sets), n_rows), np.int16)
        self.held_by_part = np.zeros((len(states.part_sets), 2 * n_rows * self.n_parts), np.int16)
        self.elapsed = np.zeros(2 * n_rows, np.int64)
        self.ends = np.zeros((12, 2 * n_rows), np.int32)
        """By section: when the last note of each pitch class stops."""
        self.given: tuple[NDArray[np.int32], NDArray[np.int32]] | None = None

    def read(self, tokens: Ints, rows: Ints) -> Ints:
        """[1 + fields, tokens]: the clock, then the fields, after each token. `rows` holds each one's row, rising.

        All the rows' given notes must come in one call, with the tokens that open their answers.
        """
        states, encoding = self.states, self.states.encoding
        held = _in_force(states.sets.take(tokens, axis=1), rows, self.held)
        section = 2 * rows + (held[_SECTION] != _NOTHING)
        starts = changes(section).nonzero()[0]
        steps = self._steps(tokens, held, section, starts)

        part = states.numbers[held[_INSTRUMENT]] * encoding.parts_per_sound + states.numbers[held[_PLACE]]
        by_part = order_by(part)
        owners = (section * self.n_parts + part)[by_part]
        held_by_part = _in_force(states.part_sets.take(tokens[by_part], axis=1), owners, self.held_by_part)

        state = np.empty((1 + states.n_fields, len(tokens)), np.int64)
        state[0] = steps * (CLOCK_STEPS_PER_BEAT // encoding.steps_per_beat)
        state[1 : 1 + states.n_held] = held[: states.n_held]
        for field, values in enumerate(held_by_part, 1 + states.n_held):
            state[field][by_part] = values
        sounding = self._sounding(tokens, states.numbers[held[_DURATION]], steps, section, starts)
        # Four pitch classes make a field, as its bits.
        bits = sounding.view(np.uint8).reshape(3, 4, -1)
        state[-3:] = bits[:, 0] + 2 * bits[:, 1] + 4 * bits[:, 2] + 8 * bits[:, 3]
        state[-3:] += states.first_sounding + 16 * np.arange(3)[:, None]
        return state

    def _steps(self, tokens: Ints, held: Ints, section: Ints, starts: Ints) -> Ints:
        """The time since the section's start."""
        states = self.states
        meter = states.numbers[held[_METER]]
        overrun = np.where(held[_LENGTH], states.numbers[held[_LENGTH]] - meter, 0)
        # A bar line moves time on by the meter. A bar of another length adds the difference when it says so,
        # which is too early, so that is taken off until the bar ends.
        moves = np.where(states.is_bar[tokens], meter, np.where(states.is_length[tokens], overrun, 0))
        moves[starts] += self.elapsed[section[starts]]
        totals = np.add.reduceat(moves, starts)
        self.elapsed[section[starts]] = totals
        moves[starts[1:]] -= totals[:-1]
        return moves.cumsum() - overrun + states.numbers[held[_POSITION]]

    def _sounding(
        self, tokens: Ints, duration: Ints, steps: Ints, section: Ints, starts: Ints
    ) -> NDArray[np.bool_]:
        """[12, tokens]: the pitch classes that sound at each token's time, among the notes read by then."""
        now = (section * _SECTION_STEPS + steps).astype(np.int32)
        notes = self.states.is_pitch[tokens].nonzero()[0]
        ends = np.zeros((12, len(tokens)), np.int32)
        ends[self.states.numbers[tokens[notes]] % 12, notes] = now[notes] + duration[notes]
        ends[:, starts] = np.maximum(ends[:, starts], self.ends[:, section[starts]])
        np.maximum.accumulate(ends, axis=1, out=ends)
        self.ends[:, section[starts]] = ends[:, _lasts(starts, len(tokens))]
        sounding = ends > now

        answers = (section & 1).nonzero()[0]
        if len(answers):
            self.given = self.given or (now, ends)
            given_times, given_ends = self.given
            then = now[answers] - _SECTION_STEPS
            sounding[:, answers] |= (
                given_ends.take(given_times.searchsorted(then, "right") - 1, axis=1) > then
            )
        return sounding


def _in_force(values: Ints, owners: Ints, memory: NDArray[np.int16]) -> Ints:
    """Fill each `_KEEP` with its owner's last value, along [holdings, tokens]. An owner's tokens lie together."""
    starts = changes(owners).nonzero()[0]
    first = values[:, starts]
    values[:, starts] = np.where(first == _KEEP, memory[:, owners[starts]], first)
    # With its offset in the high bits, the latest value is the largest. `_KEEP` has every bit set already.
    values |= np.arange(len(owners)) << _VALUE_BITS
    np.maximum.accumulate(values, axis=1, out=values)
    values &= 2**_VALUE_BITS - 1
    memory[:, owners[starts]] = values[:, _lasts(starts, len(owners))]
    return values


def _lasts(starts: Ints, length: int) -> Ints:
    return np.concatenate((starts[1:], [length])) - 1
