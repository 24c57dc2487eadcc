"""A user's own spreadsheet: its columns, and which file each row means."""

import json
from collections import Counter
from collections.abc import Sequence

import polars as pl

from stavemill.common import StavemillError
from stavemill.scraper.collection.cells import split_names, typed, unclear_columns
from stavemill.scraper.collection.delimited import EXTRA_PREFIX, NoHeaderError, Renames, read_table
from stavemill.scraper.collection.findings import Finding, describe_guesses, without_guessed_licences
from stavemill.scraper.collection.matching import match_exactly, match_groups, match_loosely
from stavemill.scraper.collection.records import LIST_FIELDS, merge_records

SPREADSHEET_NAMES = ("metadata.csv", "metadata.tsv", "metadata.json", "metadata.jsonl")
HEADERS = {
    "path": ("path", "filepath", "relativepath", "file", "filename"),
    "title": ("title", "songtitle", "songname", "canonicaltitle"),
    "composer": ("composer", "composers", "composername", "canonicalcomposer", "artist", "artistname"),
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
_LONG_ID = r"^[A-Za-z0-9]{16,}$"
_EXTRAS = pl.selectors.starts_with(EXTRA_PREFIX)


def read_spreadsheet(
    data: bytes,
    name: str,
    namings: Sequence[pl.DataFrame],
    folder_name: str,
    doubtful_naming: pl.DataFrame | None = None,
    renames: Renames | None = None,
) -> Finding:
    """The records of the spreadsheet `name`, one a file. `folder_name` is that of the sheet's folder.

    A naming gives each file's `path`, its `location`, and the `name` that a row would call it by: from the
    sheet's folder, say. The first that any row uses is taken for all, and any other match is a guess.
    """
    table = read_table(data, name, HEADERS, keeps_extras=True, renames=renames)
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
    if "split" not in table.columns and EXTRA_PREFIX + "test_set" in table.columns:  # As in MidiCaps.
        is_test = pl.col(EXTRA_PREFIX + "test_set").str.to_lowercase().is_in(["true", "1"])
        table = table.with_columns(split=pl.when(is_test).then(pl.lit("test")))
    rows = typed(table, name)
    if "rating" in rows.columns:
        rows = rows.with_columns(pl.col("rating").replace(0, None))
    exact = match_exactly(rows["path"], files)
    # A file that is named exactly is never another row's guess.
    free = any_name.filter(~pl.col("path").is_in(exact.drop_nulls().implode()))
    loose = match_loosely(rows["path"].set(exact.is_not_null(), None), free, folder_name)
    rows = rows.with_columns(
        written="path",
        path=exact.fill_null(loose),
        is_guess=loose.is_not_null(),
        origin=pl.format("{} line {}: {}", pl.lit(name), "line", pl.col("path").fill_null("no path")),
    )
    left = rows.filter(pl.col("path").is_null()).drop("path", "is_guess")
    groups = left.join(
        _match_groups(left["written"], files, any_name), "written", maintain_order="left_right"
    )
    unmatched = left.join(groups, "line", "anti", maintain_order="left")["origin"].to_list()
    guesses += [f"{name}: its rows also taken for the files in {_header(other)}" for other in further]
    guesses += describe_guesses(rows) + describe_guesses(groups)
    rows, groups = (without_guessed_licences(each).drop("origin", "written") for each in (rows, groups))
    records = _merge_repeats(rows.drop_nulls("path"), name)
    if groups.height:
        # A file's own row comes first, then that of its folder, then that of the folder above.
        levels = groups.sort("distance", "line").partition_by("distance", include_key=False)
        merged = merge_records([records, *(_merge_repeats(level, name) for level in levels)], "path")
        records = merged.select(records.columns)
    for other in further:
        named = rows.with_columns(path=match_exactly(rows[other], files)).drop_nulls("path")
        shared = _what_rows_agree_on(named.join(records, "path", "anti"))
        records = pl.concat([records, shared], how="diagonal")
    return Finding(records.drop("line"), unmatched, [name], guesses)


def _match_groups(written: pl.Series, files: pl.DataFrame, any_name: pl.DataFrame) -> pl.DataFrame:
    """A folder that is named from another start than that of `files` is a guess."""
    if written.is_empty():  # The usual case, in which the folders of a million files need not be listed.
        files = any_name = files.clear()
    named = match_groups(written, files)
    if any_name.height == files.height:
        return named
    others = match_groups(written.filter(~written.is_in(named["written"].implode())), any_name)
    return pl.concat([named, others.with_columns(is_guess=True)])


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

    def fitting_files(column: str) -> pl.DataFrame:
        paths = match_loosely(table[column], any_name, folder_name)
        return pl.DataFrame({"written": table[column], "path": paths}).drop_nulls()

    def fitting_groups(column: str) -> pl.DataFrame:
        return match_groups(table[column], any_name)

    n_files = namings[0].height
    has_path = "path" in table.columns
    if has_path and ((found := find_exactly(["path"])) or fitting_files("path").height):
        return found or (["path"], namings[0])
    extras = table.select(_EXTRAS).columns
    if found := find_exactly([column for column in extras if table[column].str.contains(_SUFFIXED).any()]):
        return found
    if has_path:
        return ["path"], namings[0]
    # A column whose values repeat is a label that folders happen to share, such as a year, unless it says otherwise.
    keys = [
        column
        for column in extras
        if column.endswith(("id", "folder", "dir", "directory", ":name")) or table[column].is_unique().all()
    ]
    for columns, fit in ((extras, fitting_files), (keys, fitting_groups)):
        # A few numbers or words fit some name by chance, so most of the rows or of the files must. No long id does.
        n_fitted: Counter[str] = Counter()
        for column in columns:
            pairs = fit(column)
            is_most = pairs["written"].n_unique() > table.height / 2 or pairs["path"].n_unique() > n_files / 2
            if is_most or pairs["written"].str.contains(_LONG_ID).any():
                n_fitted[column] = pairs["path"].n_unique()
        if n_fitted:
            return [n_fitted.most_common(1)[0][0]], namings[0]
    raise NoHeaderError(
        f"{name} has no column called 'path', and no other that names these scores. "
        "Save it as CSV, with a header row such as path,title,composer,genres,license, or name the column with "
        "--column HEADER=path."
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
        _EXTRAS.drop_nulls().unique(maintain_order=True),
    )
    pooled = {cells.name: list(map(_as_one_cell, cells.to_list())) for cells in merged.select(_EXTRAS)}
    merged = merged.with_columns(pl.Series(column, cells, pl.String) for column, cells in pooled.items())
    return pl.concat([rows.filter(~repeated), merged.select(rows.columns)])


def _as_one_cell(cells: list[str]) -> str | None:
    if len(cells) < 2:
        return cells[0] if cells else None
    return json.dumps([name for cell in cells for name in split_names(cell, ";|\n")], ensure_ascii=False)
