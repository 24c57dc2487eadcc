"""A user's own metadata.csv: its columns, and which file each row means."""

import polars as pl

from stavemill.common import StavemillError
from stavemill.scraper.collection.cells import typed
from stavemill.scraper.collection.delimited import read_table
from stavemill.scraper.collection.records import LIST_FIELDS

SPREADSHEET_NAMES = ("metadata.csv", "metadata.tsv")
_HEADERS = {
    "path": ("path", "filepath", "relativepath", "file", "filename"),
    "title": ("title", "songtitle", "songname"),
    "composer": ("composer", "composers", "composername", "artist", "artistname"),
    "genres": ("genres", "genre"),
    "license": ("license", "licence"),
    "site_id": ("siteid", "musescoreid"),
    "url": ("url", "link"),
    "tags": ("tags", "tag"),
    "rating": ("rating",),
    "n_ratings": ("nratings", "ratingcount"),
    "n_views": ("nviews", "views"),
    "n_favorites": ("nfavorites", "nfavourites", "favorites", "favourites"),
    "key": ("key",),
    "difficulty": ("difficulty", "complexity"),
    "created": ("created", "datecreated"),
    "updated": ("updated", "dateupdated"),
    "gathered_from": ("gatheredfrom",),
    "gathered_at": ("gatheredat",),
}
_ABSOLUTE = r"(?i)^(/|~/|[a-z]:/|file:)"
_FOLDERS, _SUFFIX = r"^.*/", r"\.[^./]*$"
# What a row may leave out of a file's path, in the order tried.
_OMISSIONS = ("", _SUFFIX, _FOLDERS, f"{_FOLDERS}|{_SUFFIX}")


def read_spreadsheet(
    data: bytes, name: str, folder_name: str, files: pl.Series
) -> tuple[pl.DataFrame, list[str]]:
    """The records of the spreadsheet `name`, one a file, and a line for each row that matches none.

    `files` and the records' paths are relative to the spreadsheet's folder, called `folder_name`.
    """
    rows = typed(read_table(data, name, _HEADERS), name)
    if "rating" in rows.columns:
        rows = rows.with_columns(pl.col("rating").replace(0, None))
    rows = rows.with_columns(written="path", path=_match(rows["path"], folder_name, files))
    unmatched = [
        f"{name} line {line}: {written or 'no path'}"
        for line, written in rows.filter(pl.col("path").is_null()).select("line", "written").iter_rows()
    ]
    return _merge_repeats(rows.drop_nulls("path").drop("written"), name).drop("line"), unmatched


def _match(written: pl.Series, folder_name: str, files: pl.Series) -> pl.Series:
    """The file that each path means, or null. A file named exactly is never another row's guess."""
    exact = written.is_in(files.implode()).fill_null(False)
    if exact.all():
        return written
    # Windows' "Copy as path" adds the quotes.
    slashed = written.str.strip_chars('"').str.replace_all(r"[\\/]+", "/").str.strip_prefix("./")
    paths = written.zip_with(exact, slashed)
    exact = paths.is_in(files.implode()).fill_null(False)
    free = files.filter(~files.is_in(paths.filter(exact).implode()))
    guesses = _guess(paths.filter(~exact).drop_nulls().unique(), folder_name, free)
    guessed = paths.to_frame("written").join(guesses, on="written", how="left", maintain_order="left")
    return paths.zip_with(exact, guessed["file"])


def _fold(path: pl.Expr) -> pl.Expr:
    # macOS stores accents decomposed, and spreadsheets compose them.
    return path.str.normalize("NFC").str.to_lowercase()


def _guess(paths: pl.Series, folder_name: str, files: pl.Series) -> pl.DataFrame:
    """Each `written` path that fits a file loosely, and that `file`: null if it fits several."""
    spelling = pl.col("spelling")
    left = paths.to_frame("written").with_columns(spelling=_fold(pl.col("written")))
    spelled = files.to_frame("file").with_columns(spelling=_fold(pl.col("file")))
    # Leading folders may be dropped from another machine's full path, or if they name this folder.
    absolute = pl.col("written").str.contains(_ABSOLUTE)
    droppable = absolute | spelling.str.starts_with(_fold(pl.lit(f"{folder_name}/")))
    found = [pl.DataFrame(schema={"written": pl.String, "file": pl.String})]
    for pattern in _OMISSIONS:
        if left.is_empty():
            break
        index = spelled.with_columns(spelling.str.replace_all(pattern, "")) if pattern else spelled
        index = index.group_by("spelling").agg(pl.when(pl.len() == 1).then(pl.col("file").first()))
        tails = left
        while tails.height:
            hits = tails.join(index, on="spelling").drop("spelling")
            found.append(hits)
            left, tails = (rows.join(hits, on="written", how="anti") for rows in (left, tails))
            tails = tails.filter(droppable, spelling.str.contains("/", literal=True))
            tails = tails.with_columns(spelling.str.replace("^[^/]*/", ""))
            if pattern.startswith(_FOLDERS):
                break  # a path with folders must fit them
    return pl.concat(found)


def _merge_repeats(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """One row a file. Repeated rows pool their genres and tags, and must agree on the rest."""
    if rows["path"].n_unique() == rows.height:
        return rows
    lists = [column for column in rows.columns if column in LIST_FIELDS]
    single = [column for column in rows.columns if column not in (*lists, "path", "line")]
    repeated = rows["path"].is_duplicated()
    groups = rows.filter(repeated).group_by("path", maintain_order=True)
    for column in single:
        clashes = groups.agg("line", n=pl.col(column).drop_nulls().n_unique()).filter(pl.col("n") > 1)
        if clashes.height:
            path, lines, _ = clashes.row(0)
            raise StavemillError(
                f"{name} lines {', '.join(map(str, lines[:10]))} all describe {path}, "
                f"but differ in {column}. Keep one row for it."
            )
    merged = groups.agg(
        pl.col("line", *single).drop_nulls().first(),
        *(pl.col(column).explode().drop_nulls().unique(maintain_order=True) for column in lists),
    )
    return pl.concat([rows.filter(~repeated), merged.select(rows.columns)])
