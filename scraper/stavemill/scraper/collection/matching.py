"""Which file a written path means, and whether that is a guess."""

import polars as pl

_ABSOLUTE = r"(?i)^(/|~/|[a-z]:/|file:)"
_FOLDERS, _SUFFIX = r"^.*/", r"\.[^./]*$"
# What a row may leave out of a file's path, in the order tried.
_OMISSIONS = ("", _SUFFIX, _FOLDERS, f"{_FOLDERS}|{_SUFFIX}")


def tidy_path(path: pl.Expr) -> pl.Expr:
    """The same path in one spelling. Windows' "Copy as path" adds quotes, and macOS decomposes accents."""
    slashed = path.str.strip_chars('"').str.replace_all(r"[\\/]+", "/")
    direct = slashed.str.replace_all("/./", "/", literal=True).str.replace(r"(^|/)[^/.][^/]*/\.\./", "$1")
    return direct.str.strip_prefix("./").str.normalize("NFC")


def match_exactly(written: pl.Series, files: pl.DataFrame) -> pl.Series:
    """The `path` in `files` whose `name` or whole `location` each text is, or null."""

    def look_up(texts: pl.Expr, spelling: pl.Expr) -> pl.Series:
        index = _by_spelling(files.with_columns(spelling=spelling))
        spelled = written.to_frame("text").with_columns(spelling=texts)
        return spelled.join(index, "spelling", "left", maintain_order="left")["path"]

    found = look_up(pl.col("text"), pl.col("name"))
    for column in ("name", "location"):
        if found.null_count() > written.null_count():
            found = found.fill_null(look_up(tidy_path(pl.col("text")), tidy_path(pl.col(column))))
    return found


def match_loosely(written: pl.Series, files: pl.DataFrame, folder_name: str) -> pl.Series:
    """The one `path` that fits each text but for its letter case, folders or suffix, or null."""
    spelling = pl.col("spelling")
    texts = written.to_frame("written")
    left = texts.drop_nulls().unique().with_columns(spelling=_fold(pl.col("written")))
    spelled = files.with_columns(spelling=_fold(pl.col("name")))
    # Leading folders may be dropped from another machine's full path, or if they name this folder.
    is_absolute = tidy_path(pl.col("written")).str.contains(_ABSOLUTE)
    droppable = is_absolute | spelling.str.starts_with(_fold(pl.lit(f"{folder_name}/")))
    found = [pl.DataFrame(schema={"written": pl.String, "path": pl.String})]
    for pattern in _OMISSIONS:
        if left.is_empty():
            break
        shortened = spelled.with_columns(spelling.str.replace_all(pattern, "")) if pattern else spelled
        index, tails = _by_spelling(shortened), left
        while tails.height:
            hits = tails.join(index, on="spelling").drop("spelling")
            found.append(hits)
            left, tails = (rows.join(hits, on="written", how="anti") for rows in (left, tails))
            tails = tails.filter(droppable, spelling.str.contains("/", literal=True))
            tails = tails.with_columns(spelling.str.replace("^[^/]*/", ""))
            if pattern.startswith(_FOLDERS):
                break  # a path with folders must fit them
    return texts.join(pl.concat(found), "written", "left", maintain_order="left")["path"]


def _fold(path: pl.Expr) -> pl.Expr:
    return tidy_path(path).str.to_lowercase()


def _by_spelling(files: pl.DataFrame) -> pl.DataFrame:
    """The `path` of each `spelling`: null if several files have it."""
    distinct = files.select("spelling", "path").unique()
    return distinct.with_columns(pl.when(pl.col("spelling").is_unique()).then("path")).unique("spelling")
