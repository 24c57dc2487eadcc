"""Reads a table as people save it, as delimited text or as JSON, into columns of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import polars as pl

from stavemill.common import StavemillError
from stavemill.common.text import decode_if_sure
from stavemill.scraper.collection.json_tables import FILE_NAME, JSON_START, MSD_ID, json_rows

EXTRA_PREFIX = "extra:"
"""Of a column that has none of the known headers."""
_SHEET_ENCODINGS = ("cp437", "cp850", "iso8859-2")
"""Spreadsheet programs offer these too. In a score's few words they would mostly be wrong guesses."""
_GZIP = b"\x1f\x8b"
_MOST_COLUMNS = 2_000
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 100
_BATCH_ROWS = 20_000
_MSD_ROW = re.compile(MSD_ID.pattern + "\t")
_MSD_HEADER = ["track_id", "genre", "minority_genre"]
"""Genre lists for the Million Song Dataset, such as tagtraum's, label Lakh's folders and have no header."""


class NoHeaderError(StavemillError):
    """No line near the top of the table names the column that was asked for."""


class Renames(dict[str, str]):
    """The user's names for columns, by header. `unused` keeps the headers that no table has had."""

    def __init__(self, names: Mapping[str, str]) -> None:
        super().__init__(names)
        self.unused = set(names)

    def apply(self, header: list[str], aliases: Mapping[str, tuple[str, ...]]) -> list[str]:
        """A column that would otherwise fill the same field is kept, with `listed` before its header."""
        renamed = list(header)
        for old, new in self.items():
            if (place := _positions(header, {old: (_spelled(old),)}).get(old)) is not None:
                rivals = next(
                    (names for names in aliases.values() if _spelled(new) in names), [_spelled(new)]
                )
                renamed = [f"listed {cell}" if _spelled(cell) in rivals else cell for cell in renamed]
                renamed[place] = new
                self.unused.discard(old)
        return renamed


def read_table(
    data: bytes,
    name: str,
    aliases: Mapping[str, tuple[str, ...]],
    keeps_extras: bool = False,
    renames: Renames | None = None,
) -> pl.DataFrame:
    """The table's `line` numbers and those columns of `aliases` that it has, with blank cells as null.

    `aliases` gives each column's headers, best first, as lower-case letters and digits. The header row is
    the one that names the first column. With `keeps_extras` none has to, and the other columns come too.
    In JSON, `line` counts the records.
    """
    if data.startswith(_GZIP):
        raise NoHeaderError(f"{name} is compressed. Unpack it first.")
    text = decode_if_sure(data, also=_SHEET_ENCODINGS)
    if "\0" in (data[:16].decode("latin-1") if text is None else text[:16]):  # As in a workbook.
        raise NoHeaderError(f"{name} is not CSV text. Save it as CSV UTF-8.")
    if text is None:
        raise StavemillError(
            f"{name} is not UTF-8, and its letters fit several encodings. Save it as CSV UTF-8."
        )
    if JSON_START.match(text):
        header, rows = _json_table(text, name)
    else:
        header, rows = _delimited_table(text, name, aliases, keeps_extras)
    del text
    header = renames.apply(header, aliases) if renames else header
    positions = name_columns(header, aliases) if keeps_extras else _positions(header, aliases)
    if not positions:
        return pl.DataFrame(schema={"line": pl.Int64, next(iter(aliases)): pl.String})
    if len(positions) > _MOST_COLUMNS:
        raise StavemillError(f"{name} has over {_MOST_COLUMNS:,} columns. Keep only those that you need.")
    schema = pl.Schema({"line": pl.Int64(), **dict.fromkeys(positions, pl.String())})
    frames = [pl.DataFrame(schema=schema)]
    while batch := list(islice(rows, _BATCH_ROWS)):
        columns = [[row[position] for row in batch] for position in (-1, *positions.values())]
        frames.append(pl.DataFrame(dict(zip(schema, columns, strict=True)), schema=schema))
    cells = pl.col(list(positions))
    table = pl.concat(frames).with_columns(cells.str.strip_chars().replace("", None))
    return table.filter(pl.any_horizontal(cells.is_not_null()))


def _json_table(text: str, name: str) -> tuple[list[str], Iterator[tuple]]:
    try:
        records = list(json_rows(text))
    except (ValueError, TypeError, RecursionError) as error:
        raise NoHeaderError(f"{name} is not valid JSON ({error}). Mend it, or save it as CSV.") from None
    header = list(dict.fromkeys(key for record in records for key in record))
    return header, ((*map(record.get, header), number) for number, record in enumerate(records, 1))


def _delimited_table(
    text: str, name: str, aliases: Mapping[str, tuple[str, ...]], may_lack_column: bool
) -> tuple[list[str], Iterator[tuple]]:
    # A StringIO would take four bytes a character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")
    top = list(islice(lines, _HEADER_SEARCH_LINES))
    if not "".join(top).strip(f"{_DELIMITERS} \r\n"):
        return [], iter(())
    n_comments = next((number for number, line in enumerate(top) if not line.startswith("#")), 0)
    if may_lack_column and _MSD_ROW.match(top[n_comments]):
        header_line, delimiter, header = n_comments, "\t", _MSD_HEADER
    else:
        header_line, delimiter, header = _find_header(top, name, aliases, may_lack_column)
        if any(FILE_NAME.fullmatch(cell.strip()) for cell in header):  # It is the first row of data.
            header_line, header = header_line - 1, [f"column {place + 1}" for place in range(len(header))]
    lines.seek(0)
    return header, _rows(islice(lines, header_line, None), name, delimiter, header_line, header)


def name_columns(header: Sequence[str], aliases: Mapping[str, tuple[str, ...]]) -> dict[str, int]:
    """Each column's name and place, in order. One that `aliases` lacks is an extra, named by its header."""
    known = {place: column for column, place in _positions(header, aliases).items()}
    spelled = ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in header]
    first_places = {words: place for place, words in reversed(list(enumerate(spelled))) if words}
    places = sorted(first_places.values())
    return {known.get(place, EXTRA_PREFIX + spelled[place]): place for place in places}


def _spelled(header: str) -> str:
    return "".join(filter(str.isalnum, header.lower()))


def _positions(header: Sequence[str], aliases: Mapping[str, tuple[str, ...]]) -> dict[str, int]:
    """Where each column is. A header that is repeated means its first column."""
    spelled = list(map(_spelled, header))
    found = {column: [name for name in names if name in spelled] for column, names in aliases.items()}
    return {column: spelled.index(names[0]) for column, names in found.items() if names}


def _find_header(
    top: list[str], name: str, aliases: Mapping[str, tuple[str, ...]], may_lack_column: bool
) -> tuple[int, str, list[str]]:
    """The line number, delimiter and cells of the row that names the most columns."""
    required = next(iter(aliases))
    candidates = [
        (number, delimiter, next(csv.reader([line[:100_000]], delimiter=delimiter), []))
        for number, line in enumerate(top, 1)
        for delimiter in _DELIMITERS
    ]
    headers = [found for found in candidates if required in _positions(found[2], aliases)]
    if not headers and may_lack_column:
        return _first_full_row(candidates)
    if not headers:
        raise NoHeaderError(
            f"{name} has no column called '{required}' in its first {_HEADER_SEARCH_LINES} lines. "
            f"Save it as CSV, with a header row such as: {','.join(islice(aliases, 5))}"
        )
    return max(headers, key=lambda found: len(_positions(found[2], aliases)))


def _first_full_row(rows: list[tuple[int, str, list[str]]]) -> tuple[int, str, list[str]]:
    """The first row that fills most of the table's usual width, which a title above it does not."""
    filled = [row for row in rows if any(map(str.strip, row[2]))]
    shapes = Counter((delimiter, len(cells)) for _, delimiter, cells in filled)
    usual, width = max(shapes, key=lambda shape: (shape[1] > 1, shapes[shape], shape[1]))
    return next(
        (row for row in filled if row[1] == usual and sum(1 for cell in row[2] if cell.strip()) > width / 2),
        filled[0],
    )


def _rows(
    lines: Iterator[str], name: str, delimiter: str, header_line: int, header: list[str]
) -> Iterator[tuple]:
    """Each row, as wide as the header, with its line number appended."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    width = len(header)
    line = header_line + 1
    try:
        for row in reader:
            if len(row) != width:
                if any(cell.strip() for cell in row[width:]):
                    raise StavemillError(
                        f"{name} line {line} has {len(row)} cells, but the header has {width}. "
                        f"Put double quotes round any cell that holds {delimiter!r}."
                    )
                row = (row + [""] * width)[:width]
            if row != header:  # joined files repeat it
                yield (*row, line)
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise StavemillError(
            f"{name} line {line} is not valid CSV ({error}). Check its double quotes."
        ) from error
