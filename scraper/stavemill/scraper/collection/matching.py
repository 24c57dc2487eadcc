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


def match_groups(written: pl.Series, files: pl.DataFrame) -> pl.DataFrame:
    """The files that each text stands for as their folder, or as an id that their names share.

    Returns `written`, `path`, `is_guess`, and `distance`, which is lowest for the narrowest group of a file.
    Only a folder's whole path is no guess.
    """
    texts = written.drop_nulls().unique().to_frame("written")
    texts = texts.with_columns(exact=tidy_path(pl.col("written")).str.strip_suffix("/"))
    texts = texts.with_columns(loose=_as_id(pl.col("exact")))
    group = pl.col("group")
    named = files.select("path", group=tidy_path(pl.col("name"))).unique()
    # Aria-MIDI's 000002_0.mid is part 0 of recording 2. EMOPIA's Q1_ID_0.mid has a label in front as well.
    ids = named.with_columns(group.str.extract(r"([^/]+)_[0-9]+\.[^./]*$")).drop_nulls()
    ids = pl.concat([ids, ids.with_columns(group.str.extract(r"^[^_]+_(.+)")).drop_nulls()])
    hits = [
        texts.join(ids.with_columns(loose=_as_id(group)), "loose").with_columns(is_guess=True, distance=0)
    ]
    folders: list[pl.DataFrame] = []
    while (named := named.with_columns(group.str.extract(r"^(.+)/")).drop_nulls()).height:
        folders.append(named.with_columns(distance=len(folders) + 1))
    if folders:
        inside = pl.concat(folders).filter(~group.str.ends_with(".."))
        hits.append(texts.join(inside, left_on="exact", right_on="group").with_columns(is_guess=False))
        left = texts.join(hits[-1], "written", "anti")
        for spelling in (group, group.str.replace(_FOLDERS, "")):
            spelled = inside.with_columns(loose=_as_id(spelling))
            # Folders are told apart by what they hold, since one folder may be named from several starts.
            n_files = pl.col("path").n_unique()
            spelled = spelled.filter(n_files.over("loose") == n_files.over("group"))
            hits.append(left.join(spelled, "loose").with_columns(is_guess=True))
            left = left.join(hits[-1], "written", "anti")
    found = pl.concat(hit.select("written", "path", "is_guess", "distance") for hit in hits)
    return (
        found.sort("is_guess", "distance").unique(["written", "path"], keep="first").sort("path", "distance")
    )


def _as_id(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.replace(r"^0+([0-9]+)$", "$1")


def _fold(path: pl.Expr) -> pl.Expr:
    return tidy_path(path).str.to_lowercase()


def _by_spelling(files: pl.DataFrame) -> pl.DataFrame:
    """The `path` of each `spelling`: null if several files have it."""
    distinct = files.select("spelling", "path").unique()
    return distinct.with_columns(pl.when(pl.col("spelling").is_unique()).then("path")).unique("spelling")
