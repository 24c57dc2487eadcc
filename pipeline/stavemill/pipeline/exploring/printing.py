"""Tables as text. Titles come from strangers, so nothing in a cell is allowed to act."""

import sys
from collections.abc import Iterator
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_CONTROL_CHARACTERS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")
_LONGEST_CELL = 200
_ROWS_AT_ONCE = 10_000


def print_table(frame: pl.DataFrame, title: str | None = None) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, dtype in frame.schema.items():
        table.add_column(_cell(name), justify="right" if dtype.is_numeric() else "left", overflow="fold")
    for row in frame.iter_rows():
        table.add_row(*map(_cell, row))
    console = Console()
    # Lines run on where folding would leave a few letters a column, and where a program reads them.
    if not console.is_terminal or frame.width * 10 > console.width:
        console.width = frame.width * (_LONGEST_CELL + 5) + 80
    if title:
        console.print(Text("\n" + title.translate(_CONTROL_CHARACTERS), style="bold"))
    console.print(table)


def write_csv(frame: pl.DataFrame) -> None:
    for text in csv_pieces(frame):
        sys.stdout.write(text)


def csv_pieces(frame: pl.DataFrame) -> Iterator[str]:
    """Lists are joined by semicolons, and an apostrophe goes before text that a spreadsheet would run."""
    flat = pl.DataFrame([_flat(column) for column in frame])
    safe = flat.with_columns(pl.selectors.string().str.replace(_FORMULA_START, "'$1"))
    for offset in range(0, max(safe.height, 1), _ROWS_AT_ONCE):
        yield safe.slice(offset, _ROWS_AT_ONCE).write_csv(include_header=not offset)


def write_json(frame: pl.DataFrame) -> None:
    """An array with one object a row."""
    sys.stdout.write("[")
    for index, rows in enumerate(frame.iter_slices(_ROWS_AT_ONCE)):
        sys.stdout.write(("," if index else "") + rows.write_json()[1:-1])
    sys.stdout.write("]\n")


def _flat(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series(
            column.name, [each if each is None else _text(each) for each in column.to_list()], pl.String
        )
    return column


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(map(_text, value))
    return "" if value is None else str(value)


def _cell(value: Any) -> Text:
    text = _text(round(value, 4) if isinstance(value, float) and abs(value) > 0.01 else value)
    text = text.translate(_CONTROL_CHARACTERS)
    return Text(text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…")
