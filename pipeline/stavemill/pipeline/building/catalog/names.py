"""Text from the metadata, in a form that is equal however it was typed."""

import polars as pl

_PLACEHOLDER = (
    r"^((new|my|untitled)?(score|song|title|track|piece|tune)?|untitled.*|unknown|noname|piano)\d{0,2}$"
)
_VERSION_NUMBER = r"(\.\d{1,2}| \(\d{1,2}\))$"
_PIECE_NUMBER = r"\b(no|nr|op|vol|pt|bwv|kv?|d)\.\d+$"


def piece_name() -> pl.Expr:
    """Composer and title, without case, accents, punctuation, the order of names or a version's number."""
    title, composer = (_folded(pl.col(name)) for name in ("title", "composer"))
    title = (
        pl.when(title.str.contains(_PIECE_NUMBER))
        .then(title)
        .otherwise(title.str.replace(_VERSION_NUMBER, ""))
    )
    title = title.str.replace_all(r"[^\p{L}\p{N}]", "")
    composer = composer.str.extract_all(r"[\p{L}\p{N}]+").list.sort().list.join("")
    return pl.when(~title.str.contains(_PLACEHOLDER), composer != "").then(
        pl.format("{}/{}", composer, title)
    )


def _folded(text: pl.Expr) -> pl.Expr:
    return (
        text.str.normalize("NFKD")
        .str.replace_all(r"[\u0300-\u036f]", "")
        .str.to_lowercase()
        .str.strip_chars()
    )


def each_value(keys: pl.DataFrame) -> pl.DataFrame:
    """A row for each value in the column `key`. Spellings that differ only in case or accents are one."""
    if isinstance(keys.schema["key"], pl.List):
        keys = keys.filter(pl.col("key").list.len() > 0).explode("key")
    return keys.with_columns(_folded(pl.col("key").cast(pl.String))).filter(pl.col("key") != "")
