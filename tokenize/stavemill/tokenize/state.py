"""What is in force after each token, which the tokens themselves leave out: the musical time, and the fields.

Training reads whole windows and sampling a token at a time. Both call `Tracker.read`, which remembers where each
row stopped. A *section* is a row's given notes, or its answer to them; a plain window has only the first. The *key*
is the signature that fits the row's notes so far, and a *degree* is the semitones above its major tonic.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stavemill.score import DRUMS
from stavemill.tokenize.encoding import Encoding, Kind
from stavemill.tokenize.grid import Ints, changes, order_by
from stavemill.tokenize.keys import KEY_NAMES
from stavemill.tokenize.vocabulary import CUES, Vocabulary

CLOCK_STEPS_PER_BEAT = 48

Small = NDArray[np.integer[Any]]
"""Narrow whole numbers, since a loader's time goes on moving them."""

# What a row holds. A token of the encoding stands for itself.
_POSITION, _INSTRUMENT, _DURATION, _METER, _NOTE, _CUE, _SECTION, _PLACE, _LENGTH = range(9)
# What each part holds.
_PITCH, _VELOCITY = range(2)
_FIELDS = ("position", "instrument", "duration", "meter", "note", "cue", "section", "part")
_PART_FIELDS = ("part's pitch", "part's velocity")
_KEY_FIELDS = ("key", "note's degree", "part's degree")
_SOUNDING_FIELDS = ("sounding degrees 0 to 3", "sounding degrees 4 to 7", "sounding degrees 8 to 11")

_VOTES_OF_DEGREE = (6, 0, 3, 0, 5, 4, 0, 5, 1, 5, 0, 3)
"""A note's votes for a key: most in the tonic chords of its major and minor, and one as the minor's leading note."""
_VOTES_OF_STATED_KEY = 40
_VOTE = 16
"""The bits below a vote hold the key's own number, so that one maximum names the winner."""
NO_KEY = 12

_KEEP, _NOTHING = -1, 0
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
        # After the encoding's tokens the table has the cues, the parts' pitches, sixteen rows for each field that
        # follows the key, and the places where a note can end: beyond the bar, or at each position.
        first_cue, first_pitch = n_music, n_music + len(CUES)
        self.first_pitch, self.first_key = first_pitch, first_pitch + 256
        self.first_end = self.first_key + 16 * len(_KEY_FIELDS + _SOUNDING_FIELDS)
        self.n_positions = int(np.count_nonzero(kinds == Kind.POSITION))
        self.n_rows = self.first_end + self.n_positions

        self.sets = np.full((_LENGTH + 1, n_tokens), _KEEP, np.int16)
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
        )).astype(np.int16)  # fmt: skip
        self.kinds, self.is_pitch = kinds, kinds == Kind.PITCH
        self.shapes_bar = np.isin(kinds, (Kind.BAR, Kind.METER, Kind.LENGTH))
        self.numbers = np.pad(encoding.numbers, (0, n_tokens - n_music)).astype(np.int32)

        self.votes = np.zeros((12, n_tokens), np.int32)
        """What each token adds to each key."""
        degrees = (np.arange(128) - np.arange(12)[:, None]) % 12
        self.votes[:, self.is_pitch] = _VOTE * np.take(_VOTES_OF_DEGREE, degrees)
        for key, name in enumerate(KEY_NAMES):
            if (token := vocabulary.token_of("key", name)) is not None:
                self.votes[key, token] = _VOTE * _VOTES_OF_STATED_KEY
        self.has_votes = self.votes.any(axis=0)
        self.degrees = np.full((NO_KEY + 1, self.n_rows), NO_KEY, np.int8)
        """By key: the degree of each of the table's pitches."""
        for lowest in (encoding.first[Kind.PITCH], first_pitch):
            self.degrees[:NO_KEY, lowest : lowest + 128] = degrees

        # An encoding without parts or velocities has no use for their fields.
        has_parts, has_velocities = Kind.PART in kinds, Kind.VELOCITY in kinds
        self.n_held = len(_FIELDS) if has_parts else _FIELDS.index("part")
        self.part_sets = self.part_sets if has_velocities else self.part_sets[:_VELOCITY]
        self.fields = (
            *_FIELDS[: self.n_held],
            *_PART_FIELDS[: len(self.part_sets)],
            "note's end",
            *_KEY_FIELDS,
            *_SOUNDING_FIELDS,
        )
        self.n_fields = len(self.fields)

    def row_of(self, field: str) -> int:
        """Where a field lies in what `Tracker.read` gives."""
        return 1 + self.fields.index(field)


class Tracker:
    """Follows some windows, each from its start."""

    def __init__(self, states: States, n_rows: int) -> None:
        self.states, self.n_parts = states, (DRUMS + 1) * states.encoding.parts_per_sound
        self.held = np.zeros((len(states.sets), n_rows), np.int16)
        self.held_by_part = np.zeros((len(states.part_sets), 2 * n_rows * self.n_parts), np.int16)
        self.votes = np.arange(12, dtype=np.int32)[:, None].repeat(n_rows, axis=1)
        self.elapsed = np.zeros(2 * n_rows, np.int32)
        self.latest = np.zeros(2 * n_rows, np.int32)
        """By section: the time of its last token."""
        self.notes = np.zeros((3, 0), np.int32)
        """The pitch class, onset and end of each that has yet to end."""

    def read(self, tokens: Ints, rows: Small, out: Ints | None = None) -> Ints:
        """[1 + fields, tokens]: the clock, then the fields, after each token. `rows` holds each one's row, rising.

        Given notes must come in one call with the token that opens their answer.
        """
        states = self.states
        state = np.empty((1 + states.n_fields, len(tokens)), np.int64) if out is None else out
        clock, ends, in_key = state[0], state[-7], state[-6:]
        own, by_part = state[1 : 1 + states.n_held], state[1 + states.n_held : -7]
        held = _in_force(states.sets.take(tokens, axis=1), rows, self.held)
        own[:] = held[: states.n_held]
        section = np.where(held[_SECTION] == _NOTHING, 2 * rows, 2 * rows + 1).astype(np.int32)
        starts = changes(section).nonzero()[0]
        self._read_parts(tokens, held, section, by_part)

        position, duration = states.numbers.take(held[_POSITION]), states.numbers.take(held[_DURATION])
        steps, bar_length = self._bars(tokens, held, section, starts)
        steps += position
        clock[:] = steps * (CLOCK_STEPS_PER_BEAT // states.encoding.steps_per_beat)
        end, is_known = position + duration, (held[_POSITION] != _NOTHING) & (duration > 0)
        ends[:] = np.where(is_known, states.first_end + np.where(end < bar_length, end, 0), _NOTHING)
        key, sounding = self._key(tokens, rows), self._sounding(tokens, duration, steps, section, starts)
        degrees = states.degrees.take(key * states.n_rows + np.array((held[_NOTE], by_part[_PITCH])))
        # Four degrees make a field, as its bits.
        sounding = (sounding | sounding << 12) >> key
        values = (key, *degrees, sounding & 15, sounding >> 4 & 15, sounding >> 8 & 15)
        for index, (field, value) in enumerate(zip(in_key, values, strict=True)):
            np.add(value, np.int32(states.first_key + 16 * index), out=field)
        return state

    def _key(self, tokens: Ints, rows: Small) -> Small:
        opens_row = changes(rows)
        at = (self.states.has_votes.take(tokens) | opens_row).nonzero()[0]
        votes, firsts = self.states.votes.take(tokens.take(at), axis=1), opens_row.take(at).nonzero()[0]
        most = _running_totals(votes, firsts, rows[at[firsts]], self.votes).max(axis=0)
        return _spread(np.where(most < _VOTE, NO_KEY, most & _VOTE - 1), at, len(tokens))

    def _read_parts(self, tokens: Ints, held: Small, section: Small, out: Ints) -> None:
        """What the part in force holds."""
        states = self.states
        sound, place = states.numbers.take(held[_INSTRUMENT]), states.numbers.take(held[_PLACE])
        part = sound * states.encoding.parts_per_sound + place
        order = order_by(part)
        owners = (section * self.n_parts + part).take(order)
        values = _in_force(states.part_sets.take(tokens.take(order), axis=1), owners, self.held_by_part)
        for field, its_values in zip(out, values, strict=True):
            field[order] = its_values

    def _bars(self, tokens: Ints, held: Small, section: Small, starts: Ints) -> tuple[Small, Small]:
        """When each token's bar starts, from its section's start, and how long it is."""
        numbers = self.states.numbers
        # A bar line moves time on by the meter in force. A bar of another length adds the difference when it says
        # so, which is too early, so that is taken off until the bar ends.
        events = self.states.shapes_bar.take(tokens)
        events[starts] = True
        at = events.nonzero()[0]
        meter, length, kinds = (
            numbers[held[_METER, at]],
            numbers[held[_LENGTH, at]],
            self.states.kinds[tokens[at]],
        )
        overrun = np.where(length, length - meter, 0)
        moves = np.where(kinds == Kind.BAR, meter, np.where(kinds == Kind.LENGTH, overrun, 0))
        bar_start = _running_totals(moves, at.searchsorted(starts), section[starts], self.elapsed) - overrun
        # A meter may be longer than any bar can be.
        length = np.minimum(meter + overrun, self.states.n_positions)
        return _spread(bar_start, at, len(tokens)), _spread(length, at, len(tokens))

    def _sounding(self, tokens: Ints, duration: Small, steps: Small, section: Small, starts: Ints) -> Small:
        """The pitch classes that sound at each token's time, among the notes read by then, as twelve bits."""
        numbers, now = self.states.numbers, section * _SECTION_STEPS + steps
        lasts = _lasts(starts, len(tokens))
        self.latest[section[lasts]] = now[lasts]
        at = self.states.is_pitch.take(tokens).nonzero()[0]
        new = np.array((numbers[tokens[at]] % 12, now[at], now[at] + duration[at]))
        # Given notes sound again in their answer.
        is_given = (section[at] % 2 == 0) & (self.latest[section[at] | 1] > 0)
        again = new[:, is_given] + np.array([[0], [_SECTION_STEPS], [_SECTION_STEPS]], np.int32)
        pitch_class, onset, end = notes = np.concatenate((self.notes, again, new), axis=1)
        self.notes = notes[:, end > self.latest[end // _SECTION_STEPS]]

        # Each note is heard from one token up to another. With the classes end to end and both sorted, holding
        # a start back to the stop before it leaves spans that cover the same tokens and do not overlap.
        first = np.concatenate((now.searchsorted(onset[: len(onset) - len(at)]), at))
        span = len(tokens) + 1
        first, stop = (
            np.sort(pitch_class * span + each.astype(np.int32)) for each in (first, now.searchsorted(end))
        )
        first[1:] = np.maximum(first[1:], stop[:-1])
        pitch_class = stop // span
        bit, offset = 1 << pitch_class, pitch_class * span
        turns = np.bincount(first - offset, bit, span) - np.bincount(stop - offset, bit, span)
        return turns[:-1].astype(np.int32).cumsum(dtype=np.int32)


def _in_force(values: Small, owners: Small, memory: Small) -> Small:
    """Fill each `_KEEP` with its owner's last value, along [holdings, tokens]. An owner's tokens lie together."""
    starts = changes(owners).nonzero()[0]
    first, own = values[:, starts], owners[starts]
    values[:, starts] = np.where(first == _KEEP, memory[:, own], first)
    at = (values != _KEEP).ravel().nonzero()[0]
    values = _spread(values.take(at), at, values.size).reshape(values.shape)
    memory[:, own] = values[:, _lasts(starts, len(owners))]
    return values


def _running_totals(steps: Small, firsts: Ints, owners: Small, memory: Small) -> Small:
    """Sums along the last axis. At each of the `firsts` they go on from where that owner's last stopped."""
    steps[..., firsts] += memory[..., owners]
    totals = memory[..., owners] = np.add.reduceat(steps, firsts, axis=-1)
    steps[..., firsts[1:]] -= totals[..., :-1]
    return steps.cumsum(axis=-1, dtype=np.int32)


def _spread(values: Small, at: Ints, length: int) -> Small:
    """Each value from its offset up to the next one's."""
    return values.repeat(_lasts(at, length) + 1 - at)


def _lasts(starts: Ints, length: int) -> Ints:
    return np.concatenate((starts[1:], [length])) - 1
