"""The typed metadata record, and the one parser of MuseScore's pages and stored records."""

import math
import re
import unicodedata
from collections.abc import Iterable
from itertools import islice
from typing import Any

import orjson
import polars as pl
import pyarrow as pa

from stavemill.score import canonical_genre

_TIME = pa.timestamp("ms", tz="UTC")
RECORD_SCHEMA = pa.schema(
    [
        ("path", pa.string()),
        ("site_id", pa.string()),
        ("url", pa.string()),
        ("title", pa.string()),
        ("composer", pa.string()),
        ("genres", pa.list_(pa.string())),
        ("tags", pa.list_(pa.string())),
        ("rating", pa.float64()),
        ("n_ratings", pa.int64()),
        ("n_views", pa.int64()),
        ("n_favorites", pa.int64()),
        ("license", pa.string()),
        ("key", pa.string()),
        ("difficulty", pa.int64()),
        ("created", _TIME),
        ("updated", _TIME),
        ("gathered_from", pa.string()),
        ("gathered_at", _TIME),
    ]
)
NO_RECORDS = pl.DataFrame(schema=pl.Schema(RECORD_SCHEMA))
LIST_FIELDS = ("genres", "tags")
# Stands in for the uploader's claim where PDMX found that the score file claims otherwise.
LICENSE_CONFLICT = "license-conflict"
# Stands in for a page's licence where only a title ties the score file to that page.
LICENSE_UNCONFIRMED = "license-unconfirmed"

# Fields of RECORD_SCHEMA, with times in Unix milliseconds. An unknown field is absent or None.
Record = dict[str, Any]

_SITE_ID = re.compile(r"[0-9]{1,20}")
_LAST_UNIX_SECOND = 253_402_300_799  # in the year 9999
_BATCH_RECORDS = 10_000


def dig(value: Any, *keys: str) -> Any:
    """The value under nested `keys`, or None: the site writes null or [] for any object it lacks."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def items(value: Any) -> list[Any]:
    """The entries of a JSON list. The site writes a list with gaps as an object."""
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def site_id(value: Any) -> str | None:
    """A score's id as text. Ids name files, so nothing but digits passes."""
    text = str(value).removesuffix(".0")  # as pandas rewrites whole numbers
    return text if _SITE_ID.fullmatch(text) else None


def stored_page_data(content: bytes) -> dict[str, Any] | None:
    """The page's data in a JSON file: a stored record, a page's whole state, or the data on its own.

    It is empty if the file looks like one of those and is damaged, and None if it is something else.
    """
    if b'"score"' not in content:  # spares parsing MusPy JSON, which can be large
        return None
    try:
        document = orjson.loads(content.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError:
        return {}
    for data in (dig(document, "store", "page", "data"), dig(document, "data")):
        if isinstance(data, dict):
            return data
    return document if isinstance(dig(document, "score"), dict) else None


def parse_record(data: Any) -> Record | None:
    """The record of the score that a page's data describes, or None if it describes no score.

    Only the fields named here are kept, so uploaders, comments and the viewer's account never are.
    """
    score = dig(data, "score")
    score_id = site_id(dig(score, "id"))
    if score_id is None:
        return None
    url = _text(score.get("url"))
    return {
        "site_id": score_id,
        # A private link carries its secret after /s/ or in the query.
        "url": url and re.split(r"[?#]|(?<=[0-9])/s/", url)[0],
        "title": _text(score.get("title"), score.get("song_name")),
        "composer": _text(
            score.get("composer_name"), score.get("artist_name"), dig(data, "composer", "name")
        ),
        "genres": list(dict.fromkeys(map(canonical_genre, _names(data.get("genres"))))),
        "tags": _names(score.get("tags")),
        "rating": _number(dig(score, "rating", "rating")) or None,  # 0 means unrated
        "n_ratings": whole_number(dig(score, "rating", "count")),
        "n_views": whole_number(data.get("count_views", score.get("hits"))),
        "n_favorites": whole_number(data.get("count_favorites", score.get("favorite_count"))),
        "license": _text(score.get("license")),
        "key": _text(score.get("keysig")),
        "difficulty": whole_number(score.get("complexity")),
        "created": _milliseconds(score.get("date_created")),
        "updated": _milliseconds(score.get("date_updated")),
    }


def records_frame(records: Iterable[Record]) -> pl.DataFrame:
    """Records as a table, made in batches so that millions are never Python objects at once."""
    stream = iter(records)
    frames = [NO_RECORDS]
    while batch := list(islice(stream, _BATCH_RECORDS)):
        frames.append(pl.DataFrame(pa.Table.from_pylist(batch, schema=RECORD_SCHEMA)))
    return pl.concat(frames)


def merge_records(frames: list[pl.DataFrame], key: str) -> pl.DataFrame:
    """One record for each value of `key`, in order, with each field from the first frame that gives it."""
    records = pl.concat([NO_RECORDS, *frames], how="diagonal")
    if records[key].n_unique() < records.height:
        repeated = records[key].is_duplicated()
        lists = (pl.col(name).filter(pl.col(name).list.len() > 0).first() for name in LIST_FIELDS)
        others = pl.exclude(key, *LIST_FIELDS).drop_nulls().first()
        merged = records.filter(repeated).group_by(key).agg(others, *lists)
        records = pl.concat([records.filter(~repeated), merged.select(records.columns)])
    return records.with_columns(pl.col(LIST_FIELDS).fill_null([])).sort(key)


def _text(*candidates: Any) -> str | None:
    for candidate in candidates:
        if type(candidate) in (str, int) and (text := " ".join(str(candidate).split())):
            return unicodedata.normalize("NFC", text)
    return None


def _names(value: Any) -> list[str]:
    return [name for item in items(value) if (name := _text(dig(item, "name"), item))]


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) and number >= 0 else None


def whole_number(value: Any, limit: int = 2**53) -> int | None:
    number = _number(value)
    return None if number is None or number > limit else int(number)


def _milliseconds(unix_seconds: Any) -> int | None:
    seconds = whole_number(unix_seconds, _LAST_UNIX_SECOND)
    return seconds * 1000 if seconds else None
