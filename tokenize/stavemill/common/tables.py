"""Tables of text, for a terminal or as Markdown or LaTeX."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

_GAP = 2
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        # A bracket or a star that opens a row would be taken for an option of the line break before it.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def markdown_text(value: object) -> str:
    """A value on one line, in which nothing counts as Markdown or HTML."""
    if isinstance(value, int):
        return f"{value:,}"
    return re.sub(r"([\\`*\[\]<>|&#$~]|\b_|_\b)", r"\\\1", " ".join(str(value).split()))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(markdown_text, line))} |" for line in lines)


def markdown(tables: Iterable[Table]) -> str:
    parts = []
    for table in tables:
        grid = markdown_table(table.header, table.rows)
        parts += [f"### {markdown_text(table.title)}", grid, markdown_text(table.note)]
    return "\n\n".join(filter(None, parts))


def latex(tables: Iterable[Table]) -> str:
    """A `table` for each, ruled with the booktabs package."""

    def text(value: str) -> str:
        return " ".join(value.split()).translate(_LATEX_ESCAPES)

    def line(cells: list[str]) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    parts = []
    for table in tables:
        caption = ". ".join(filter(None, (re.sub(r"^Table \d+\. ", "", table.title), table.note)))
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{text(caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            r"\toprule",
            line(table.header),
            r"\midrule",
            *map(line, table.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def _column_groups(widths: list[int], room: int) -> list[list[int]]:
    """Split the columns into groups that fit a line. Each group repeats the first column, as its labels."""
    blocks = [[0]]
    for column in range(1, len(widths)):
        if len(blocks[-1]) > 1 and sum(widths[each] + _GAP for each in blocks[-1]) + widths[column] > room:
            blocks.append([0])
        blocks[-1].append(column)
    return blocks


def print_tables(tables: Iterable[Table]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for table in tables:
        console.print(table.title, style="bold")
        columns = zip(table.header, *table.rows, strict=True)
        widths = [max(len(name) // 2 + 3, *map(len, [*name.split(), *cells])) for name, *cells in columns]
        for block in _column_groups(widths, console.width):
            drawn = RichTable(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
            for column in block:
                side: Literal["left", "right"] = "right" if column else "left"
                width = widths[column] + (_GAP - 1 if column else 0)
                drawn.add_column(table.header[column], justify=side, width=width, overflow="fold")
            for row in table.rows:
                drawn.add_row(*(row[column] for column in block))
            console.print(drawn, "")
        if table.note:
            console.print(table.note + "\n", style="dim")
