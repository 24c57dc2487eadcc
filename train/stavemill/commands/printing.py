"""The forms in which the commands print their tables."""

import json
from collections.abc import Sequence
from typing import Annotated

from typer import Option

from stavemill.common import StavemillError
from stavemill.common.tables import Table, latex, markdown, print_tables

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
AsMarkdown = Annotated[bool, Option("--markdown", help="Print Markdown.")]
AsLatex = Annotated[bool, Option("--latex", help="Print LaTeX, for the booktabs package.")]


def choose_form(as_json: bool, as_markdown: bool, as_latex: bool) -> str | None:
    """None stands for a terminal's table."""
    flags = {"json": as_json, "markdown": as_markdown, "latex": as_latex}
    chosen = [form for form, is_chosen in flags.items() if is_chosen]
    if len(chosen) > 1:
        raise StavemillError("Choose one of --json, --markdown and --latex.")
    return chosen[0] if chosen else None


def print_as(form: str | None, data: object, tables: Sequence[Table]) -> None:
    """`data` is what JSON shows in place of the tables."""
    if form == "json":
        print(json.dumps(data, indent=2, default=str))
    elif form:
        print((markdown if form == "markdown" else latex)(tables))
    else:
        print_tables(tables)
