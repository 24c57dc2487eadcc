"""The rows of a table that was saved as JSON or JSON lines, with each cell as a spreadsheet would hold it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from stavemill.scraper.collection.cells import SPLITS

JSON_START = re.compile(r'\s*((```|//|#).*\n\s*+)*(\{\s*["}]|\[\s*[\[\]{"])')
"""JSON below a comment or a Markdown fence counts, so that the error names the right format."""
FILE_NAME = re.compile(r"\S.*\.(midi?|kar|rmi|mxl|(music)?xml|msc[xz]|abc|krn|mei|json)", re.IGNORECASE)
MSD_ID = re.compile(r"TR[A-Z0-9]{16}")
"""Of a track of the Million Song Dataset."""
_MD5 = re.compile(r"[0-9a-f]{32}")
_SPACE = re.compile(r"\s*")
_Object = dict[str, Any]


def json_rows(text: str) -> Iterator[dict[str, str]]:
    """Raises `ValueError` for text that is not JSON."""
    # Python's decoder, since it also takes the NaN that Python writes, and objects that span several lines.
    decoder = json.JSONDecoder(parse_constant=lambda name: None)
    position = start = len(text) - len(text.lstrip())
    while position < len(text):
        value, end = decoder.raw_decode(text, position)
        is_first, position = position == start, _SPACE.match(text, end).end()  # type: ignore[union-attr]
        is_whole_table = isinstance(value, list) or (is_first and position == len(text))
        yield from map(_cells, _records(value) if is_whole_table else [value])


def _records(table: Any) -> list[Any]:
    """A table in any usual layout, as a list of records. Keys that stand for rows go in a column, `name`."""
    if isinstance(table, list):
        if table and all(isinstance(row, list) for row in table):
            header, *rows = table
            if any(map(_is_file, header)):  # It is the first row of data, as in pandas' "values".
                header, rows = [f"column {place + 1}" for place in range(len(header))], table
            return [dict(zip(map(str, header), row, strict=False)) for row in rows]
        return table
    if isinstance(table.get("columns"), list) and isinstance(table.get("data"), list):  # pandas' "split"
        return _records([table["columns"], *table["data"]])
    values = list(table.values())
    if table and all(key.lower() in SPLITS and isinstance(rows, list) for key, rows in table.items()):
        return [_record(row) | {"split": split} for split, rows in table.items() for row in rows]
    nested = [rows for rows in values if isinstance(rows, list) and rows and isinstance(rows[0], dict)]
    if len(nested) == 1 and not any(map(_is_file, table)):  # Such as {"version": 1, "songs": [...]}
        return nested[0]
    if any(map(_is_file, values)) and not all(map(_is_file, values)):  # JSON lines with a single line
        return [table]
    if _holds_columns(table):
        by_index: dict[Any, _Object] = {}
        for header, column in table.items():
            for index, cell in column.items() if isinstance(column, dict) else enumerate(column):
                by_index.setdefault(index, {"name": index} if _is_file(index) else {})[header] = cell
        return list(by_index.values())
    if all(MSD_ID.fullmatch(key) and _holds_files_by_md5(value) for key, value in table.items()):
        return [  # Lakh's match_scores.json. Its folders are named by letters of the track's id.
            {"path": "/".join([*track[2:5], track, f"{md5}.mid"]), "track_id": track, "match_score": score}
            for track, scores in table.items()
            for md5, score in scores.items()
        ]
    return [
        _keyed(key, each)
        for key, value in table.items()
        for each in (value if isinstance(value, list) else [value])
    ]


def _holds_columns(table: _Object) -> bool:
    """As pandas and MAESTRO 3 write a table: each header with its cells, by row number or in a list."""
    columns = list(table.values())
    if not columns or any(map(_is_file, table)) or all(map(str.isdigit, table)):
        return False
    if all(isinstance(column, dict) for column in columns):
        return all(key.isdigit() or _is_file(key) for column in columns for key in column)
    if all(isinstance(column, list) for column in columns) and len(set(map(len, columns))) == 1:
        return "id" in table or 0 < sum(any(map(_is_file, column)) for column in columns) < len(columns)
    return False


def _holds_files_by_md5(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_MD5.fullmatch, value))


def _is_file(value: Any) -> bool:
    return isinstance(value, str) and FILE_NAME.fullmatch(value) is not None


def _record(value: Any) -> _Object:
    return value if isinstance(value, dict) else {"value": value}


def _keyed(key: str, value: Any) -> _Object:
    record = _record(value)
    return {"outer_name" if "name" in record else "name": key} | record


def _cells(value: Any) -> dict[str, str]:
    """Nested objects are flattened. An inner field keeps its own name unless that is taken."""
    record = _record(value)
    cells = {key: _text(cell) for key, cell in record.items() if not _is_record(cell)}
    for outer in (key for key, cell in record.items() if _is_record(cell)):
        for key, cell in _cells(record[outer]).items():
            cells[f"{outer}_{key}" if key in cells else key] = cell
    return cells


def _is_record(value: Any) -> bool:
    """An object whose keys are all numbers is a list."""
    return isinstance(value, dict) and not all(map(str.isdigit, value))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can spell half a surrogate pair.
    if isinstance(value, list | dict):
        items = [_text(item) for item in (value.values() if isinstance(value, dict) else value)]
        return json.dumps(items, ensure_ascii=False) if items else ""
    return "" if value is None else json.dumps(value)
