"""Titles and people's names, as keys that are equal however they were typed."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

LISTED_TITLES = ("id", "title", "composer", "work")
MOST_WORKS_A_TITLE = 8
"""A title that one composer gave to more pieces than this, such as Prelude, is generic and links nothing."""

_ACCENT = re.compile(r"[\u0300-\u036f]")
_WORD = re.compile(r"[^\W_]+")
_PLACEHOLDER = re.compile(
    r"((new|my|untitled)?(score|song|title|track|piece|tune)?|untitled.*|unknown|noname|piano)\d{0,2}"
)
_VERSION_NUMBER = re.compile(r"(\.\d{1,2}| \(\d{1,2}\))$")
_PIECE_NUMBER = re.compile(r"\b(no|nr|op|vol|pt|bwv|kv?|d)\.\d+$")
_BETWEEN_CREDITS = re.compile(r"[;|\n]|(?<=[\s(\[_])(?:feat|featuring|ft)(?![^\W_])")
_MAYBE_BETWEEN_CREDITS = re.compile(r"[,&/+]|\s(?:and|with|vs\.?|x)\s")


def piece_keys(title: str | None, composer: str | None) -> list[str]:
    """A key for the title with each of its composers. A placeholder such as "Untitled score" has none."""
    if not title or not composer:
        return []
    title = _folded(title)
    bare = "".join(_WORD.findall(title if _PIECE_NUMBER.search(title) else _VERSION_NUMBER.sub("", title)))
    if _PLACEHOLDER.fullmatch(bare):
        return []
    return [f"{name}/{bare}" for name in map(_sorted_words, _credits(composer)) if name]


def telling_keys(keys: Sequence[Iterable[str]], works: Sequence[Hashable]) -> list[list[str]]:
    """Each score's `piece_keys`, without the generic ones, which too many of these works have."""
    works_with = defaultdict(set)
    for own, work in zip(keys, works, strict=True):
        for key in own:
            works_with[key].add(work)
    return [[key for key in own if len(works_with[key]) <= MOST_WORKS_A_TITLE] for own in keys]


def title_hashes(listing: pa.Table, ids: pa.ChunkedArray) -> pa.Array:
    """For each of `ids`, its telling keys as a list of numbers, which a run can store without naming any song.

    Args:
        listing: A split list's `LISTED_TITLES`.
        ids: Some of its scores.
    """
    named = zip(listing["title"].to_pylist(), listing["composer"].to_pylist(), strict=True)
    keys = telling_keys([piece_keys(*each) for each in named], listing["work"].to_pylist())
    rows = pc.index_in(ids, listing["id"]).to_pylist()
    return pa.array([list(map(_hash, keys[row])) for row in rows], pa.list_(pa.uint64()))


def _hash(key: str) -> int:
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest())


def value_keys(cells: Iterable[str]) -> dict[str, list[str]]:
    """For each cell of a column, a key for each value in it, as in "Lay; Guest" or "Lay feat. Guest".

    "Simon & Garfunkel" may be one name or two. It has its own key, and that of any part which some cell has alone.
    """
    keys = {cell: [_value_key(credit) for credit in _credits(cell)] for cell in cells}
    alone = {key for own in keys.values() for key in own}
    for cell, own in keys.items():
        parts = (part for credit in _credits(cell) for part in _MAYBE_BETWEEN_CREDITS.split(credit))
        own += [key for key in map(_value_key, parts) if key in alone]
    return {cell: sorted(set(own) - {""}) for cell, own in keys.items()}


def _value_key(folded: str) -> str:
    # Numbers that swap places are another date, opus or session.
    return folded.strip(" ._()[]") if re.search(r"\d", folded) else _sorted_words(folded) or folded.strip()


@lru_cache(maxsize=1 << 16)
def _credits(text: str) -> list[str]:
    return _BETWEEN_CREDITS.split(_folded(text))


@lru_cache(maxsize=1 << 16)
def _sorted_words(folded: str) -> str:
    """Equal for "Beatles, The" and "the beatles"."""
    return "".join(sorted(word for word in _WORD.findall(folded) if word != "the"))


def _folded(text: str) -> str:
    return _ACCENT.sub("", unicodedata.normalize("NFKD", text)).lower().strip()
