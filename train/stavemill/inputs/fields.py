"""The fields that a model can read beside each token, and the tables that turn a specification into numbers.

To add a field, name it in `Derived`, give it a range in `_RANGES`, set it in the loop of reader.py and list it in
the default specification. Stored runs do not list it, so they do not change.
"""

from typing import NamedTuple

import numpy as np

from stavemill.inputs.layout import ANSWER_CUE, Layout
from stavemill.tokenize.encoding import NO_TOKEN, Kind, TokenTable
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.keys import KEY_NAMES
from stavemill.tokenize.state import NONE, State, record_type

CLOCK_STEPS_PER_BEAT = 48
NO_KEY = 12


class Derived(NamedTuple):
    """What the reader adds to the encoding's `State`. A *degree* is the semitones above the key's major tonic."""

    key: int = NO_KEY
    """The major tonic of the signature that best fits the window's notes so far."""
    note_degree: int = NO_KEY
    part_degree: int = NO_KEY
    """Of the part's last pitch."""
    sounding_low: int = 0
    """A bit for each of the degrees 0 to 3 that sounds at this time. The next two hold 4 to 7, and 8 to 11."""
    sounding_middle: int = 0
    sounding_high: int = 0
    note_end: int = NONE
    """The position at which a note of the position and duration in force ends, or 0 if it outlasts the bar."""
    one_before: int = NO_TOKEN
    """The token before this one, and so on."""
    two_before: int = NO_TOKEN
    three_before: int = NO_TOKEN


RECORD = record_type(State, Derived)
FIRST_RECORD = (*State(), *Derived())
FIELD_NAMES = (*State._fields, *Derived._fields)

_TOKEN_FIELDS = ("position", "instrument", "place", "duration", "meter", "tempo", "note", "velocity")
_SHARED_RANGE = dict.fromkeys(_TOKEN_FIELDS, "tokens") | {"section": "cue"}
"""Fields whose values cannot clash share their rows of the embedding table."""
_RANGES = {
    "part_pitch": 256,
    **dict.fromkeys(("key", "note_degree", "part_degree"), 16),
    **dict.fromkeys(("sounding_low", "sounding_middle", "sounding_high"), 16),
}
"""How many rows each field takes, where that does not depend on the run."""


class Tables(NamedTuple):
    """A run's specification, in the form that the reader's loop takes."""

    n_music: int
    """The encoding's own tokens. Those of the controls and the cues follow."""
    n_positions: int
    clock_per_step: int
    stated_key: Ints
    """By token: the key that it states, or `NONE`."""
    field_columns: Ints
    """Where each of the specification's fields lies in a record."""
    first_rows: Ints
    """The row of the embedding table at which each of those fields starts. Row 0 stands for `NONE`."""
    n_rows: int
    key_columns: Ints
    """[recall keys, most fields]: where each key's fields lie in a record, padded with `NONE`."""
    list_bounds: Ints
    """Where each key's list starts among a token's recalled tokens, then where the last ends."""


def token_table(layout: Layout) -> TokenTable:
    """The encoding's table, extended by the model's controls and cues."""
    encoding, ids = layout.encoding, layout.vocabulary.ids
    added = (0, len(ids) - len(encoding.vocabulary))
    kinds, numbers = (
        np.pad(encoding.kinds, added, constant_values=Kind.CONTROL),
        np.pad(encoding.numbers, added),
    )
    for number, cue in enumerate(layout.spec.cues):
        if cue in ids:
            kinds[ids[cue]], numbers[ids[cue]] = Kind.ANSWER if cue == ANSWER_CUE else Kind.CUE, number
    return encoding.table._replace(kinds=kinds, numbers=numbers)


def field_tables(layout: Layout) -> Tables:
    spec, encoding, vocabulary = layout.spec, layout.encoding, layout.vocabulary
    n_music, n_positions = len(encoding.vocabulary), int(np.count_nonzero(encoding.kinds == Kind.POSITION))
    sizes = _RANGES | {"tokens": n_music, "cue": len(spec.cues), "note_end": n_positions}
    ranges = [_SHARED_RANGE.get(name, name) for name in spec.fields]
    first_row, n_rows = {}, 0
    for name in dict.fromkeys(ranges):
        first_row[name], n_rows = n_rows, n_rows + sizes[name]

    stated_key = np.full(len(vocabulary.tokens), NONE)
    for key, name in enumerate(KEY_NAMES):
        if (token := vocabulary.token_of("key", name)) is not None:
            stated_key[token] = key
    key_columns = np.full((len(spec.recall), max((len(key.same) for key in spec.recall), default=0)), NONE)
    for columns, (same, _) in zip(key_columns, spec.recall, strict=True):
        columns[: len(same)] = [FIELD_NAMES.index(name) for name in same]
    return Tables(
        n_music,
        n_positions,
        CLOCK_STEPS_PER_BEAT // encoding.steps_per_beat,
        stated_key,
        np.array([FIELD_NAMES.index(name) for name in spec.fields], np.int64),
        np.array([first_row[name] for name in ranges], np.int64),
        n_rows,
        key_columns,
        np.cumsum([0, *(key.reach for key in spec.recall)]),
    )
