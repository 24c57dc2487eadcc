"""The fields that a model can read beside each token, and the tables that turn a specification into numbers.

To add a field, name it in `Derived` or `Planned`, give it a range in `_RANGES`, set it in the loop of reader.py and
list it in the default specification. Stored runs do not list it, so they do not change.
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
    """The major tonic of the planned key's signature, or else `heard_key`."""
    heard_key: int = NO_KEY
    """That of the signature that best fits the window's notes so far."""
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


class Planned(NamedTuple):
    """What the plan says at a token's time. A *size class* is a rounded logarithm: see `_size_class` in reader.py."""

    mode: int = NONE
    from_start: int = NONE
    """The bar's number, and after the eighth its place in a phrase of eight."""
    to_end: int = NONE
    chord_index: int = NONE
    root: int = NONE
    """The chord's root as a pitch class, which the model's head needs."""
    chord_root: int = NONE
    """The same as a degree."""
    chord_third: int = NONE
    """This and the next three are semitones above the root."""
    chord_fifth: int = NONE
    chord_seventh: int = NONE
    chord_bass: int = NONE
    chord_left: int = NONE
    """Eighth notes until the next chord."""
    next_root: int = NONE
    """Semitones from this root up to the next."""
    density: int = NONE
    """The size class of the part's notes in this bar."""
    notes_left: int = NONE
    """That of those which it has yet to play."""
    pace: int = NONE
    """That of the time left in the bar for each of them."""
    bar_notes_left: int = NONE
    register: int = NONE
    loudness: int = NONE
    planned: int = NONE
    """The token that leads to the next part with notes to play, or else closes the bar."""


RECORD = record_type(State, Derived, Planned)
FIRST_RECORD = (*State(), *Derived(), *Planned())
FIELD_NAMES = (*State._fields, *Derived._fields, *Planned._fields)
N_SIZE_CLASSES = 24
MAX_BAND = 24
"""The pointer head is offered the instruments of this many of a plan's parts."""

_TOKEN_FIELDS = ("position", "instrument", "place", "duration", "meter", "tempo", "note", "velocity")
_SHARED_RANGE = dict.fromkeys(_TOKEN_FIELDS, "tokens") | {"section": "cue"}
"""Fields whose values cannot clash share their rows of the embedding table."""
_RANGES = {
    "part_pitch": 256,
    **dict.fromkeys(("key", "note_degree", "part_degree"), 16),
    **dict.fromkeys(("sounding_low", "sounding_middle", "sounding_high"), 16),
    "mode": 2,
    "from_start": 17,
    "to_end": 10,
    "chord_left": 17,
    "register": 43,
    "loudness": 17,
    **dict.fromkeys(
        ("chord_root", "chord_third", "chord_fifth", "chord_seventh", "chord_bass", "next_root"), 13
    ),
    **dict.fromkeys(("density", "notes_left", "pace", "bar_notes_left"), N_SIZE_CLASSES + 1),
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
    first_control_row: int
    """The rows of the piece's controls come last, so that fine-tuning on new values only appends some."""
    bar_token: int
    first_instrument: int
    first_place: int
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
    return encoding.table._replace(kinds=kinds, numbers=numbers, by_part=layout.spec.order == "part")


def field_rows(layout: Layout) -> dict[str, range]:
    """The rows of the embedding table that each field takes, or each `_SHARED_RANGE`."""
    spec, encoding = layout.spec, layout.encoding
    sizes = _RANGES | {
        "tokens": len(encoding.vocabulary),
        "cue": len(spec.cues),
        "note_end": int(np.count_nonzero(encoding.kinds == Kind.POSITION)),
        "planned": encoding.first.get(Kind.VELOCITY, 0),
    }
    rows, start = {}, 0
    for name in dict.fromkeys(_SHARED_RANGE.get(name, name) for name in (*spec.fields, *spec.lanes)):
        rows[name] = range(start, start := start + sizes[name])
    return rows


def field_tables(layout: Layout) -> Tables:
    spec, encoding, vocabulary = layout.spec, layout.encoding, layout.vocabulary
    n_music, n_positions = len(encoding.vocabulary), int(np.count_nonzero(encoding.kinds == Kind.POSITION))
    names, rows = (*spec.fields, *spec.lanes), field_rows(layout)
    n_rows = sum(map(len, rows.values()))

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
        np.array([FIELD_NAMES.index(name) for name in names], np.int64),
        np.array([rows[_SHARED_RANGE.get(name, name)].start for name in names], np.int64),
        n_rows + (len(vocabulary.tokens) - n_music if spec.lanes else 0),
        n_rows,
        encoding.first.get(Kind.BAR, NO_TOKEN),
        encoding.first[Kind.INSTRUMENT],
        encoding.first.get(Kind.PART, NO_TOKEN),
        key_columns,
        np.cumsum([0, *(key.reach for key in spec.recall)]),
    )
