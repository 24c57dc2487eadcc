"""Turns a spreadsheet's text into the record's types. A cell that is unclear is an error."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

import polars as pl

from stavemill.common import StavemillError
from stavemill.score import GENRES, canonical_genre
from stavemill.scraper.collection.records import LIST_FIELDS

_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "-", "\\N"]
_MISSING += ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"]
_COMMA_GENRE = re.compile(r"r\s*&\s*b\s*[,;]\s*funk\s*(&|and)\s*soul", re.IGNORECASE)
_DIFFICULTIES = {"beginner": 1, "easy": 1, "intermediate": 2, "medium": 2, "advanced": 3, "hard": 3}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_CLEAR_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f%#z")
_NUMBER_MARKS = (("[, '’]", r"\."), ("[. '’]", ","))
"""What groups the digits, and the decimal point."""
_EXCEL_DAY_OF_1970 = 25_569
_TIME = pl.Datetime("ms", "UTC")


def split_names(cell: str, separators: str = ",;|\n") -> list[str]:
    """The names in a cell, which may also be a list as Python or JSON writes it."""
    parts = None
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, RecursionError):
            parts = list(map(str, json.loads(cell)))
        cell, separators = re.sub(r"""['"]\s*,?\s*['"]|^\[['"]?|['"]?\]$""", ";", cell), ",;|\n"
    parts = re.split(f"[{separators}]", cell) if parts is None else parts
    return list(dict.fromkeys(name for part in parts if (name := part.strip())))


def split_genres(cell: str) -> list[str]:
    """The canonical genres in a cell. `-` and `/` separate only MuseScore's own, as in PDMX."""
    genres = []
    for name in split_names(";".join(split_names(_COMMA_GENRE.sub("rbfunksoul", cell)))):
        parts = [canonical_genre(part) for part in re.split("[-/]", name)]
        genres += parts if set(parts) <= set(GENRES) else [canonical_genre(name)]
    return list(dict.fromkeys(genres))


def typed(table: pl.DataFrame, name: str, place: str = "line") -> pl.DataFrame:
    """`table`, as `read_table` gives it, with each column in its type of the record."""
    text = pl.exclude("line", "path")
    table = table.with_columns(
        text.str.replace_all(r"[\x00\t\xa0]", " ").str.normalize("NFC").str.strip_chars()
    )
    table = table.with_columns(pl.when(~text.is_in(_MISSING)).then(text))
    for column in table.columns:
        if column not in _CONVERTERS:
            continue
        convert, example = _CONVERTERS[column]
        # Cells repeat, so each distinct one is converted once.
        cells = table[column].drop_nulls().unique().rename("cell")
        plain = cells if column in LIST_FIELDS else cells.str.normalize("NFKC")  # full-width digits
        values = pl.DataFrame([cells, convert(plain).rename(column)])
        table = table.rename({column: "cell"}).join(values, on="cell", how="left", maintain_order="left")
        unclear = table.filter(pl.col("cell").is_not_null() & pl.col(column).is_null())
        if unclear.height:
            raise StavemillError(
                f"{name} {place} {unclear['line'][0]}: {unclear['cell'][0]!r} is unclear as {column}. "
                f"Write it like {example}, or leave the cell empty."
            )
        table = table.drop("cell")
    return table


def unclear_columns(table: pl.DataFrame) -> Iterator[str]:
    """Those for which `typed` would refuse the table."""
    for column in table.columns:
        try:
            typed(table.select(*{"line", "path", column}), "")
        except StavemillError:
            yield column


def best_typed(cells: pl.Series) -> pl.Series:
    """A column that only its user knows, as whole numbers, numbers, lists of names or text."""
    distinct = cells.drop_nulls().unique().sort()
    if distinct.is_empty():
        return cells
    if (numbers := _as_numbers(cells)) is not None:
        return numbers
    if not (separators := _list_separators(distinct)):
        return _in_one_case(cells)
    lists = pl.DataFrame({"cell": distinct, "names": _tags(distinct, separators)})
    names = cells.to_frame("cell").join(lists, "cell", "left", maintain_order="left")["names"].fill_null([])
    spellings = _commonest_spellings(names.explode())
    return names.list.eval(pl.element().replace(spellings).unique(maintain_order=True)).rename(cells.name)


def _as_numbers(cells: pl.Series) -> pl.Series | None:
    """By the first way of writing numbers that fits every cell."""
    plain = cells.str.normalize("NFKC").str.replace("−", "-", literal=True)
    for group_mark, point in _NUMBER_MARKS:
        # A leading zero marks a code, such as 007.
        whole = rf"0|[1-9][0-9]*|[1-9][0-9]{{0,2}}({group_mark}[0-9]{{3}})+"
        if plain.str.contains(rf"^[-+]?({whole})({point}[0-9]+)?([eE][-+]?[0-9]{{1,2}})?$").all():
            digits = plain.str.replace_all(group_mark, "").str.replace(point, ".")
            numbers = digits.cast(
                pl.Float64 if digits.str.contains("[.eE]").any() else pl.Int64, strict=False
            )
            # Digits too many for an integer are an id.
            if numbers.null_count() > cells.null_count():
                return None
            # So are cells that would become equal, such as 1.1 and 1.10. But 3 and 3.0 are one number.
            spellings = digits.str.replace(r"\.0+$", "").str.strip_prefix("+")
            return numbers if numbers.n_unique() == spellings.n_unique() else None
    return None


def _list_separators(distinct: pl.Series) -> str:
    """The marks that separate names in a column, or nothing if its cells are not lists.

    A comma is also punctuation, so it separates only where the parts recur, as labels do. In a column whose
    commas are punctuation, such as titles or captions, the same goes for a semicolon.
    """
    cells = distinct.str.to_lowercase().unique()
    is_bracketed = cells.str.contains(r"^\[.*\]$")
    if is_bracketed.sum() >= len(cells) / 2 or cells.str.contains(r"""^\[['"].*['"]\]$""").any():
        return ";|\n"
    if _parts_recur(_tags(cells, ";|\n").explode().drop_nulls().unique(), ",", ","):
        return ",;|\n"
    has_commas = cells.str.contains(",").any()
    is_list = _parts_recur(cells, "[;|]", ";|\n") if has_commas else cells.str.contains("[;|]").any()
    return ";|\n" if is_list else ""


def _parts_recur(cells: pl.Series, mark: str, separators: str) -> bool:
    """Whether most of the cells that hold `mark` split into names that other cells have too."""
    marked = [set(split_names(cell, separators)) for cell in cells.filter(cells.str.contains(mark))]
    if not marked:
        return False
    n_cells_with = Counter(name for cell in cells for name in split_names(cell, separators))
    alone = set(cells)
    n_lists = sum(1 for names in marked if names & alone or all(n_cells_with[name] > 1 for name in names))
    return n_lists > len(marked) / 2


def _in_one_case(cells: pl.Series) -> pl.Series:
    return cells.replace(_commonest_spellings(cells))


def _commonest_spellings(names: pl.Series) -> dict[str, str]:
    """For each name that others spell in another letter case more often, their spelling."""
    counts = names.rename("name").drop_nulls().value_counts().sort("count", "name", descending=True)
    usual = counts.select("name", usual=pl.col("name").first().over(pl.col("name").str.to_lowercase()))
    return dict(usual.filter(pl.col("name") != pl.col("usual")).rows())


def _genres(cells: pl.Series) -> pl.Series:
    return pl.Series([split_genres(cell) for cell in cells], dtype=pl.List(pl.String))


def _tags(cells: pl.Series, separators: str = ",;|\n") -> pl.Series:
    return pl.Series([split_names(cell, separators) for cell in cells], dtype=pl.List(pl.String))


def _decimals(cells: pl.Series) -> pl.Series:
    numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return pl.select(pl.when(numbers.is_finite() & (numbers >= 0)).then(numbers)).to_series()


def _ratings(cells: pl.Series) -> pl.Series:
    return _decimals(cells.str.replace(r"\s*/\s*5$", ""))


def _counts(cells: pl.Series) -> pl.Series:
    # A count is whole, so 1.234 and 1,234 can only be grouped digits.
    whole = cells.str.replace(r"[.,]0{1,2}$", "")
    grouped = whole.str.contains(r"^[1-9]\d{0,2}([.,\s'’]\d{2,3})*[.,\s'’]\d{3}$")
    numbers = _decimals(whole.str.replace_all(r"\D", "").zip_with(grouped, whole))
    return pl.select(pl.when(numbers == numbers.floor()).then(numbers.cast(pl.Int64, strict=False)))[:, 0]


def _difficulties(cells: pl.Series) -> pl.Series:
    return _counts(cells.str.to_lowercase().replace(_DIFFICULTIES))


def _splits(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().replace_strict(SPLITS, default=None, return_dtype=pl.String)


def _times(cells: pl.Series) -> pl.Series:
    """Dates as UTC times. 01/02/2024 is read only if the column's other dates settle the order."""
    text = (
        cells.str.replace(r"^(\d{4})$", "${1}-01-01")
        .str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
        .str.replace(r"(\d)T(\d)", "${1} ${2}")
        .str.replace(r"^(\d{1,2})[-.](\d{1,2})[-.](\d{4})", "${1}/${2}/${3}")
    )
    unix_seconds = text.str.extract(r"^(\d{9,10})$").cast(pl.Int64)
    unix_milliseconds = text.str.extract(r"^(\d{12,13})$").cast(pl.Int64)  # As pandas writes JSON.
    excel_days = text.str.extract(r"^(\d{5}([.,]\d+)?)$").str.replace(",", ".").cast(pl.Float64)
    excel_seconds = ((excel_days - _EXCEL_DAY_OF_1970) * 86_400).round().cast(pl.Int64)
    times = (unix_seconds.fill_null(excel_seconds) * 1000).fill_null(unix_milliseconds).cast(_TIME)
    times = _fill_times(times, text, _CLEAR_DAYS)
    day_first, month_first = (_fill_times(times, text, (day,)) for day in ("%d/%m/%Y", "%m/%d/%Y"))
    if day_first.null_count() != month_first.null_count():
        return min(day_first, month_first, key=pl.Series.null_count)
    return pl.select(pl.when(day_first == month_first).then(day_first)).to_series()


def _fill_times(times: pl.Series, text: pl.Series, days: tuple[str, ...]) -> pl.Series:
    for layout in (day + clock for day in days for clock in _CLOCKS):
        if not times.has_nulls():
            break
        parsed = text.str.to_datetime(layout, time_unit="ms", time_zone="UTC", strict=False)
        # %Y also takes a two-digit year, whose century and place are unknown.
        times = times.zip_with(times.is_not_null() | (parsed.dt.year() < 1000).fill_null(True), parsed)
    return times


_CONVERTERS: dict[str, tuple[Callable[[pl.Series], pl.Series], str]] = {
    "genres": (_genres, "jazz; blues"),
    "tags": (_tags, "waltz; duet"),
    "rating": (_ratings, "4.5"),
    "split": (_splits, "train, valid or test"),
    "difficulty": (_difficulties, "2"),
    **dict.fromkeys(("n_ratings", "n_views", "n_favorites"), (_counts, "1200")),
    **dict.fromkeys(("created", "updated", "gathered_at"), (_times, "2024-12-31")),
}
