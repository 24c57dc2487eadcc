"""Text from the metadata, in a form that is equal however it was typed."""

import polars as pl

_PLACEHOLDER = (
    r"^((new|my|untitled)?(score|song|title|track|piece|tune)?|untitled.*|unknown|noname|piano)\d{0,2}$"
)
_VERSION_NUMBER = r"(\.\d{1,2}| \(\d{1,2}\))$"
_PIECE_NUMBER = r"\b(no|nr|op|vol|pt|bwv|kv?|d)\.\d+$"


def piece_name() -> pl.Expr:
    """Composer and title, without case, accents, punctuation or a version's number."""
    title, composer = _folded(pl.col("title")), _sorted_words(pl.col("composer"))
    bare = pl.when(title.str.contains(_PIECE_NUMBER)).then(title)
    title = bare.otherwise(title.str.replace(_VERSION_NUMBER, "")).str.replace_all(r"[^\p{L}\p{N}]", "")
    name = pl.format("{}/{}", composer, title)
    return pl.when(~title.str.contains(_PLACEHOLDER), composer != "").then(name)


def each_value(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each value in the column `key`, in which "Beatles, The" and "the beatles" are one."""
    if isinstance(rows.schema["key"], pl.List):
        rows = rows.filter(pl.col("key").list.len() > 0).explode("key")
    if rows.schema["key"] == pl.String:
        text, words = pl.col("key"), _sorted_words(pl.col("key"))
        # Numbers that swap places are another date, opus or session.
        key = pl.when(text.str.contains(r"\d") | (words == "")).then(_folded(text)).otherwise(words)
        rows = rows.with_columns(key=key).filter(pl.col("key") != "")
    return rows.drop_nulls("key")


def _sorted_words(text: pl.Expr) -> pl.Expr:
    words = _folded(text).str.replace_all(r"\bthe\b", "").str.extract_all(r"[\p{L}\p{N}]+")
    return words.list.sort().list.join("")


def _folded(text: pl.Expr) -> pl.Expr:
    unaccented = text.str.normalize("NFKD").str.replace_all(r"[\u0300-\u036f]", "")
    return unaccented.str.to_lowercase().str.strip_chars()
