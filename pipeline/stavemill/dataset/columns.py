"""The catalog's columns: the one place that gives their order, types and meanings."""

from typing import NamedTuple

import pyarrow as pa


class Column(NamedTuple):
    type: pa.DataType
    meaning: str


_TEXT, _INTEGER, _REAL = pa.string(), pa.int64(), pa.float64()
_TEXTS, _TIME = pa.list_(pa.string()), pa.timestamp("ms", tz="UTC")

COLUMNS = {
    "id": Column(_TEXT, "The first 16 digits of `sha256`. Further copies of the same bytes add -2, -3..."),
    "source": Column(_TEXT, "The name of the folder or archive that the score came from."),
    "path": Column(_TEXT, "The file, relative to its source. Tunes of one ABC file end in #1, #2..."),
    "sha256": Column(_TEXT, "The hash of the file's bytes, or of the one tune's."),
    "format": Column(_TEXT, "The file's suffix, in lower case and without the dot."),
    "status": Column(_TEXT, "ok, rejected (unreadable), excluded (read and left out) or skipped (not read)."),
    "reason": Column(_TEXT, "Why the status is not ok, as a short code."),
    "detail": Column(_TEXT, "For a rejected score, the cause and the remedy in words."),
    "work": Column(_TEXT, "Shared by all the scores that are the same piece of music."),
    "split": Column(_TEXT, "train, valid or test. An excluded score has one too, but is not trained on."),
    "notes_hash": Column(_TEXT, "Equal for exact copies: scores with the same notes."),
    "duplicate_of": Column(_TEXT, "For an exact copy, the id of the copy that is used in its place."),
    "title": Column(_TEXT, "From the metadata, or else from the score."),
    "composer": Column(_TEXT, "From the metadata, or else from the score."),
    "has_metadata": Column(pa.bool_(), "Whether a metadata record describes the score."),
    "genres": Column(_TEXTS, "From the metadata, in lower case. Empty if there are none."),
    "tags": Column(_TEXTS, "The uploader's own tags."),
    "license": Column(_TEXT, "The licence, in the metadata's own words."),
    "copyright": Column(_TEXT, "The notice inside the score."),
    "rating": Column(_REAL, "The mean rating, from 1 to 5. Null if unrated."),
    "n_ratings": Column(_INTEGER, "How many people rated it."),
    "n_views": Column(_INTEGER, "How often its page was viewed."),
    "n_favorites": Column(_INTEGER, "How many people marked it as a favourite."),
    "difficulty": Column(_INTEGER, "The difficulty that the site gives."),
    "listed_key": Column(_TEXT, "The key that the metadata gives."),
    "site_id": Column(_TEXT, "The score's id on the site that it came from."),
    "url": Column(_TEXT, "The score's page."),
    "created": Column(_TIME, "When it was uploaded."),
    "updated": Column(_TIME, "When its uploader last changed it."),
    "gathered_from": Column(_TEXT, "Where the scraper got it."),
    "gathered_at": Column(_TIME, "When the scraper got it."),
    "instruments": Column(_TEXTS, "The names of all that sounds."),
    "key": Column(_TEXT, 'The key signature held longest, such as "Bb major". Major unless marked minor.'),
    "time_signature": Column(_TEXT, 'The time signature held longest, such as "3/4".'),
    "tempo": Column(_REAL, "The tempo held longest, in quarter notes a minute."),
    "n_notes": Column(_INTEGER, "The notes played, with repeats unrolled and ties joined."),
    "n_tracks": Column(_INTEGER, "The tracks that have notes."),
    "n_bars": Column(_INTEGER, "The bars played."),
    "n_beats": Column(_REAL, "The length in quarter notes, to the end of the last note."),
    "seconds": Column(_REAL, "The length in time, at 120 quarter notes a minute where no tempo is given."),
    "warnings": Column(_TEXTS, "The kinds of guess that the reader had to make."),
    "n_pitches": Column(_INTEGER, "The distinct pitches."),
    "n_empty_bars": Column(_INTEGER, "The bars in which nothing sounds."),
    "n_empty_bars_at_end": Column(_INTEGER, "The empty bars after the last note."),
    "even_rhythm": Column(_REAL, "The share of the gaps between onsets that equal the median gap."),
    "repeated_figure": Column(_REAL, "The share of the top line that follows one figure of up to 16 notes."),
    "quality_flag": Column(_TEXT, "nearly_empty, unfinished or exercise, whether or not its filter is on."),
    "n_tokens": Column(_INTEGER, "The length of the whole song in tokens."),
    "n_dropped_notes": Column(_INTEGER, "The notes that the encoding cannot hold."),
    "encoded_instruments": Column(_TEXTS, "Those of `instruments` that the encoding can hold."),
    "muspy_file": Column(_TEXT, "The Parquet file that holds its MusPy JSON, relative to the dataset."),
    "muspy_row": Column(_INTEGER, "Its row in that file, from 0."),
}

_LOCAL = ("source", "detail", "gathered_from", "gathered_at", "muspy_file", "muspy_row")
LISTING_COLUMNS = {
    **{name: column for name, column in COLUMNS.items() if name not in _LOCAL},
    "shard": Column(_INTEGER, "The shard that holds its tokens, as an index into the manifest's `shards`."),
    "row": Column(_INTEGER, "Its row in that shard, from 0."),
}
"""Of a subset's split list, which may be published: nothing there depends on where or when it was built."""

RECORD_COLUMNS = (
    "title", "composer", "genres", "tags", "license", "rating", "n_ratings", "n_views", "n_favorites",
    "difficulty", "listed_key", "site_id", "url", "created", "updated", "gathered_from", "gathered_at",
)  # fmt: skip

SKIPPED_REASONS = ("not_in_subset", "not_in_manifest")
EXCLUDED_REASONS = (
    "no_encodable_notes", "nearly_empty", "unfinished", "exercise", "joins_splits", "where", "duplicate",
)  # fmt: skip
"""Any other reason makes a score rejected."""


def schema_of(columns: dict[str, Column]) -> pa.Schema:
    return pa.schema({name: column.type for name, column in columns.items()})
