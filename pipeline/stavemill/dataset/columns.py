"""The one list of the catalog's columns: their order, types, meanings and roles. Other tables draw on it."""

from collections.abc import Iterable, Mapping
from enum import Flag, auto
from typing import Any, NamedTuple

import pyarrow as pa

from stavemill.tokenize.controls import RESERVED_NAMES


class Role(Flag):
    NONE = 0
    RECORD = auto()
    """A metadata record gives it."""
    FACT = auto()
    """The score itself gives it."""
    TOKENS = auto()
    """It depends on the encoding."""
    LOCAL = auto()
    """It depends on where or when the dataset was built, so a split list leaves it out."""
    TRAINING = auto()
    """`Dataset.songs` has it."""


class Column(NamedTuple):
    type: pa.DataType
    meaning: str
    roles: Role = Role.NONE


_TEXT, _INTEGER, _REAL = pa.string(), pa.int64(), pa.float64()
_TEXTS, _TIME = pa.list_(pa.string()), pa.timestamp("ms", tz="UTC")

COLUMNS = {
    "id": Column(
        _TEXT,
        "The first 16 digits of `sha256`. Further copies of the same bytes add -2, -3...",
        Role.TRAINING,
    ),
    "source": Column(_TEXT, "The name of the folder or archive that the score came from.", Role.LOCAL),
    "path": Column(_TEXT, "The file, relative to its source. Tunes of one ABC file end in #1, #2..."),
    "sha256": Column(_TEXT, "The hash of the file's bytes, or of the one tune's."),
    "format": Column(_TEXT, "The file's suffix, in lower case and without the dot."),
    "status": Column(_TEXT, "ok, rejected (unreadable), excluded (read and left out) or skipped (not read)."),
    "reason": Column(_TEXT, "Why the status is not ok, as a short code."),
    "detail": Column(_TEXT, "For a rejected score, the cause and the remedy in words.", Role.LOCAL),
    "work": Column(_TEXT, "Shared by all the scores that are the same piece of music.", Role.TRAINING),
    "split": Column(_TEXT, "train, valid or test. An excluded score has one too, but is not trained on."),
    "given_split": Column(_TEXT, "The split that the metadata gives. `split` is then the same."),
    "work_is_given": Column(pa.bool_(), "Whether `work` is the metadata's own word."),
    "notes_hash": Column(_TEXT, "Equal for exact copies: scores with the same notes."),
    "duplicate_of": Column(_TEXT, "For an exact copy, the id of the copy that is used in its place."),
    "title": Column(_TEXT, "From the metadata, or else from the score.", Role.RECORD | Role.FACT),
    "composer": Column(
        _TEXT, "From the metadata, or else from the score.", Role.RECORD | Role.FACT | Role.TRAINING
    ),
    "has_metadata": Column(pa.bool_(), "Whether a metadata record describes the score."),
    "genres": Column(
        _TEXTS, "From the metadata, in lower case. Empty if there are none.", Role.RECORD | Role.TRAINING
    ),
    "tags": Column(_TEXTS, "The uploader's own tags.", Role.RECORD),
    "license": Column(_TEXT, "The licence, in the metadata's own words.", Role.RECORD),
    "copyright": Column(_TEXT, "The notice inside the score.", Role.FACT),
    "rating": Column(_REAL, "The mean rating, from 1 to 5. Null if unrated.", Role.RECORD | Role.TRAINING),
    "n_ratings": Column(_INTEGER, "How many people rated it.", Role.RECORD),
    "n_views": Column(_INTEGER, "How often its page was viewed.", Role.RECORD | Role.TRAINING),
    "n_favorites": Column(_INTEGER, "How many people marked it as a favourite.", Role.RECORD),
    "difficulty": Column(_INTEGER, "The difficulty that the site gives.", Role.RECORD),
    "listed_key": Column(_TEXT, "The key that the metadata gives.", Role.RECORD),
    "site_id": Column(_TEXT, "The score's id on the site that it came from.", Role.RECORD),
    "url": Column(_TEXT, "The score's page.", Role.RECORD),
    "created": Column(_TIME, "When it was uploaded.", Role.RECORD),
    "updated": Column(_TIME, "When its uploader last changed it.", Role.RECORD),
    "gathered_from": Column(_TEXT, "Where the scraper got it.", Role.RECORD | Role.LOCAL),
    "gathered_at": Column(_TIME, "When the scraper got it.", Role.RECORD | Role.LOCAL),
    "instruments": Column(_TEXTS, "The names of all that sounds.", Role.FACT | Role.TRAINING),
    "key": Column(
        _TEXT, 'The key signature held longest, such as "Bb major". Major unless marked minor.', Role.FACT
    ),
    "estimated_key": Column(
        _TEXT, 'The tonic and mode, such as "D minor": from `listed_key`, or else from the notes.', Role.FACT
    ),
    "chords": Column(
        _TEXTS,
        "The 16 chords held longest, in order of entry: the file's symbols, or else from the notes.",
        Role.FACT,
    ),
    "progression": Column(
        _TEXTS, "The run of four triads that comes most often. Empty if none comes twice.", Role.FACT
    ),
    "melody_track": Column(
        _INTEGER, "The index in the score's tracks of the one with the melody.", Role.FACT
    ),
    "grid_fit": Column(
        _REAL, "The share of onsets on the grid, after any shift of the bar lines.", Role.FACT
    ),
    "time_signature": Column(
        _TEXT, 'The time signature held longest, such as "3/4".', Role.FACT | Role.TRAINING
    ),
    "tempo": Column(_REAL, "The tempo held longest, in quarter notes a minute.", Role.FACT | Role.TRAINING),
    "is_performance": Column(
        pa.bool_(), "Whether it was played freely, and so has no `time_signature` or `tempo`.", Role.FACT
    ),
    "bar_lines": Column(
        _TEXT, "What the metadata says of a MIDI file's bar lines: keep, find, none or a meter."
    ),
    "n_notes": Column(
        _INTEGER, "The notes played, with repeats unrolled and ties joined.", Role.FACT | Role.TRAINING
    ),
    "n_tracks": Column(_INTEGER, "The tracks that have notes.", Role.FACT),
    "n_bars": Column(_INTEGER, "The bars played.", Role.FACT),
    "n_beats": Column(_REAL, "The length in quarter notes, to the end of the last note.", Role.FACT),
    "seconds": Column(
        _REAL, "The length in time, at 120 quarter notes a minute where no tempo is given.", Role.FACT
    ),
    "warnings": Column(_TEXTS, "The kinds of guess that the reader had to make.", Role.FACT),
    "n_pitches": Column(_INTEGER, "The distinct pitches.", Role.FACT),
    "n_empty_bars": Column(_INTEGER, "The bars in which nothing sounds.", Role.FACT),
    "n_empty_bars_at_end": Column(_INTEGER, "The empty bars after the last note.", Role.FACT),
    "even_rhythm": Column(
        _REAL, "The share of the gaps between onsets that equal the median gap.", Role.FACT
    ),
    "repeated_figure": Column(
        _REAL, "The share of the top line that follows one figure of up to 16 notes.", Role.FACT
    ),
    "quality_flag": Column(_TEXT, "nearly_empty, unfinished or exercise, whether or not its filter is on."),
    "n_tokens": Column(_INTEGER, "The length of the whole song in tokens.", Role.TOKENS | Role.TRAINING),
    "n_dropped_notes": Column(_INTEGER, "The notes that the encoding cannot hold.", Role.TOKENS),
    "encoded_instruments": Column(_TEXTS, "Those of `instruments` that the encoding can hold.", Role.TOKENS),
    "muspy_file": Column(
        _TEXT, "The Parquet file that holds its MusPy JSON, relative to the dataset.", Role.LOCAL
    ),
    "muspy_row": Column(_INTEGER, "Its row in that file, from 0.", Role.LOCAL),
}

LISTING_COLUMNS = {
    **{name: column for name, column in COLUMNS.items() if Role.LOCAL not in column.roles},
    "shard": Column(
        _INTEGER, "The shard that holds its tokens, as an index into the manifest's `shards`.", Role.TRAINING
    ),
    "row": Column(_INTEGER, "Its row in that shard, from 0.", Role.TRAINING),
}
"""Of a subset's split list, which may be published."""

SKIPPED_REASONS = ("not_in_subset", "not_in_manifest")
EXCLUDED_REASONS = (
    "no_encodable_notes", "nearly_empty", "unfinished", "exercise", "joins_splits", "held_out_work",
    "where", "duplicate",
)  # fmt: skip
"""Any other reason makes a score rejected."""


def schema_of(columns: dict[str, Column]) -> pa.Schema:
    return pa.schema({name: column.type for name, column in columns.items()})


def types_of(*names: str) -> dict[str, pa.DataType]:
    """For a table that shares some of these columns."""
    return {name: (COLUMNS | LISTING_COLUMNS)[name].type for name in names}


def _having(role: Role) -> tuple[str, ...]:
    return tuple(name for name, column in (COLUMNS | LISTING_COLUMNS).items() if role in column.roles)


RECORD_COLUMNS = _having(Role.RECORD)
FACT_COLUMNS = _having(Role.FACT)
TOKEN_COLUMNS = _having(Role.TOKENS)
TRAINING_COLUMNS = _having(Role.TRAINING)

OWN_PREFIX = "own:"
"""Inside a build, it keeps the user's own columns apart from the build's working ones. No file has it."""
OWN_TYPES = {"text": _TEXT, "number": _REAL, "integer": _INTEGER}


def own_name(header: str) -> str:
    """The name of an own column, which must not be a standard column's or control's, in any letter case."""
    return f"listed_{header}" if header.lower() in {*COLUMNS, *LISTING_COLUMNS, *RESERVED_NAMES} else header


def own_columns(manifest: Mapping[str, Any]) -> dict[str, Column]:
    """The columns that the user's metadata adds to the catalog and to the manifest's split list."""
    columns = {}
    for entry in manifest.get("own_columns", ()):
        item = OWN_TYPES[entry["type"]]
        kind = pa.list_(item) if entry["is_list"] else item
        columns[entry["name"]] = Column(kind, "From the metadata.", Role.RECORD | Role.TRAINING)
    return columns


def with_every_column(table: pa.Table, names: Iterable[str]) -> pa.Table:
    """The columns `names` of a table. A standard one that its format version lacked is null."""
    return pa.table(
        {
            name: table[name] if name in table.column_names else pa.nulls(len(table), types_of(name)[name])
            for name in names
        }
    )
