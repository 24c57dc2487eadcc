"""A user's own spreadsheet: its columns, and which file each row means."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from stavemill.common import StavemillError
from stavemill.scraper.collection.cells import typed, unclear_columns
from stavemill.scraper.collection.delimited import EXTRA_PREFIX, NoHeaderError, read_table
from stavemill.scraper.collection.findings import Finding, describe_guesses, without_guessed_licences
from stavemill.scraper.collection.matching import match_exactly, match_loosely
from stavemill.scraper.collection.records import LIST_FIELDS

SPREADSHEET_NAMES = ("metadata.csv", "metadata.tsv")
HEADERS = {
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
    "split": ("split",),
    "work": ("work", "workid"),
}
_MOST_BYTES_WITHOUT_ROWS = 1_000
_SUFFIXED = r'\.[A-Za-z]\w*"?$'
_EXTRAS = pl.selectors.starts_with(EXTRA_PREFIX)


def read_spreadsheet(
    data: bytes,
    name: str,
    namings: Sequence[pl.DataFrame],
    folder_name: str,
    doubtful_naming: pl.DataFrame | None = None,
) -> Finding:
    """The records of the spreadsheet `name`, one a file. `folder_name` is that of the sheet's folder.

    A naming gives each file's `path`, its `location`, and the `name` that a row would call it by: from the
    sheet's folder, say. The first that any row uses is taken for all, and any other match is a guess.
    """
    table = read_table(data, name, HEADERS, keeps_extras=True)
    if table.is_empty() and len(data) > _MOST_BYTES_WITHOUT_ROWS:
        raise NoHeaderError(f"{name} has no row that can be read. Save it as CSV UTF-8, with one header row.")
    if table.is_empty():
        return Finding(pl.DataFrame(schema={"path": pl.String}), [f"{name}: it has no rows"], [name])
    any_name = pl.concat([*namings] if doubtful_naming is None else [*namings, doubtful_naming])
    (column, *further), files = _find_paths(table, name, namings, any_name, folder_name)
    guesses = []
    if column != "path":
        guesses.append(f"{name}: its column {_header(column)} taken for the paths")
        table = table.with_columns(path=column).drop(column)
        # The sheet was not made for us, so its `rating` or `created` may mean something else.
        for unclear in unclear_columns(table.drop("split", strict=False)):
            guesses.append(f"{name}: its column {unclear} is not in the usual form, so is kept as written")
            table = table.rename({unclear: EXTRA_PREFIX + unclear})
    rows = typed(table, name)
    if "rating" in rows.columns:
        rows = rows.with_columns(pl.col("rating").replace(0, None))
    exact = match_exactly(rows["path"], files)
    # A file that is named exactly is never another row's guess.
    free = any_name.filter(~pl.col("path").is_in(exact.drop_nulls().implode()))
    loose = match_loosely(rows["path"].set(exact.is_not_null(), None), free, folder_name)
    rows = rows.with_columns(
        path=exact.fill_null(loose),
        is_guess=loose.is_not_null(),
        origin=pl.format("{} line {}: {}", pl.lit(name), "line", pl.col("path").fill_null("no path")),
    )
    unmatched = rows.filter(pl.col("path").is_null())["origin"].to_list()
    guesses += [f"{name}: its rows also taken for the files in {_header(other)}" for other in further]
    guesses += describe_guesses(rows)
    rows = without_guessed_licences(rows).drop("origin")
    records = _merge_repeats(rows.drop_nulls("path"), name)
    for other in further:
        named = rows.with_columns(path=match_exactly(rows[other], files)).drop_nulls("path")
        shared = _what_rows_agree_on(named.join(records, "path", "anti"))
        records = pl.concat([records, shared], how="diagonal")
    return Finding(records.drop("line"), unmatched, [name], guesses)


def _header(column: str) -> str:
    return column.removeprefix(EXTRA_PREFIX)


def _find_paths(
    table: pl.DataFrame, name: str, namings: Sequence[pl.DataFrame], any_name: pl.DataFrame, folder_name: str
) -> tuple[list[str], pl.DataFrame]:
    """The columns that name files, the best first, and the naming that they use."""

    def find_exactly(columns: list[str]) -> tuple[list[str], pl.DataFrame] | None:
        for files in namings:
            n_named = {
                column: match_exactly(table[column], files).drop_nulls().n_unique() for column in columns
            }
            if naming_files := [column for column in columns if n_named[column]]:
                return sorted(naming_files, key=lambda column: -n_named[column]), files
        return None

    def count_fitted(column: str) -> int:
        return match_loosely(table[column], any_name, folder_name).drop_nulls().n_unique()

    has_path = "path" in table.columns
    if has_path and ((found := find_exactly(["path"])) or count_fitted("path")):
        return found or (["path"], namings[0])
    extras = table.select(_EXTRAS).columns
    if found := find_exactly([column for column in extras if table[column].str.contains(_SUFFIXED).any()]):
        return found
    if has_path:
        return ["path"], namings[0]
    # A few numbers or words fit some file's name by chance, so most of the rows or of the files must.
    n_fitted = Counter({column: count_fitted(column) for column in extras})
    if n_fitted and max(n_fitted.values()) > min(table.height, namings[0].height) / 2:
        return [n_fitted.most_common(1)[0][0]], namings[0]
    raise NoHeaderError(
        f"{name} has no column called 'path', and no other that names these scores. "
        "Save it as CSV, with a header row such as: path,title,composer,genres,license"
    )


def _what_rows_agree_on(rows: pl.DataFrame) -> pl.DataFrame:
    """For files that rows name in passing, as ASAP's rows of performances name their scores."""
    values = pl.exclude("path", "license")
    return rows.group_by("path").agg(pl.when(values.n_unique() == 1).then(values.first()))


def _merge_repeats(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """One row a file. Repeated rows pool their genres, tags and own columns, and must agree on the rest."""
    if rows["path"].n_unique() == rows.height:
        return rows
    lists = [column for column in rows.columns if column in LIST_FIELDS]
    single = rows.drop(*lists, "path", "line", _EXTRAS).columns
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
        _EXTRAS.drop_nulls().unique(maintain_order=True).str.join(";"),
    ).with_columns(_EXTRAS.replace("", None))
    return pl.concat([rows.filter(~repeated), merged.select(rows.columns)])
