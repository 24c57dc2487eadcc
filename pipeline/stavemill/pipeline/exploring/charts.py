"""Charts and tables as plain HTML. Every value passes through `escape` here."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape

_NOTHING = '<p class="note">None.</p>'
_PHONE_COLUMNS = 5


def text(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else escape("" if value is None else str(value))


def section(title: str, *panels: str) -> str:
    return f'<section><h2>{text(title)}</h2><div class="panels">{"".join(panels)}</div></section>'


def panel(title: str, body: str, note: str = "", wide: bool = False) -> str:
    heading = f"<h3>{text(title)}</h3>" if title else ""
    remark = f'<p class="note">{text(note)}</p>' if note else ""
    return f'<div class="panel{" wide" if wide else ""}">{heading}{remark}{body}</div>'


def tiles(values: Mapping[str, object]) -> str:
    items = "".join(
        f"<div><dd>{text(value)}</dd><dt>{text(name)}</dt></div>" for name, value in values.items()
    )
    return f'<dl class="tiles">{items}</dl>'


def bars(counts: Sequence[Sequence], most: int = 20, most_in_all: int = 200) -> str:
    """A bar for each of the first (label, count) pairs, and then more, enough for any instruments, as text."""
    if not counts:
        return _NOTHING
    longest = max(max(count for _, count in counts), 1)
    rows = "".join(
        f"<tr><th>{text(label)}</th><td>{text(count)}</td>"
        f'<td><div style="width:{100 * count / longest:.1f}%"></div></td></tr>'
        for label, count in counts[:most]
    )
    rest = [f"{text(label)}&nbsp;<b>{text(count)}</b>" for label, count in counts[most:most_in_all]]
    if len(counts) > most_in_all:
        rest.append(f"and {len(counts) - most_in_all:,} more")
    note = f'<p class="note rest">{" · ".join(rest)}</p>' if rest else ""
    return f'<table class="bars">{rows}</table>{note}'


def glossary(entries: Iterable[tuple[str, str, Sequence[str]]]) -> str:
    """Terms, each with its meaning and any examples."""
    items = "".join(
        f"<dt>{text(term)}</dt><dd>{text(meaning)}</dd>"
        + "".join(f'<dd class="note">{text(example)}</dd>' for example in examples)
        for term, meaning, examples in entries
    )
    return f'<dl class="glossary">{items}</dl>' if items else _NOTHING


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    if not rows:
        return _NOTHING

    def line(tag: str, values: Iterable[object]) -> str:
        kinds = ("number" if isinstance(value, int) else "words" for value in rows[0])
        return "".join(
            f'<{tag} class="{kind}">{text(value)}</{tag}>' for kind, value in zip(kinds, values, strict=True)
        )

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    return f'<table class="plain"><tr>{line("th", header)}</tr>{body}</table>'


def heatmap(rows: Sequence[str], columns: Sequence[str], shares: Mapping[tuple[str, str], float]) -> str:
    """A grid of percentages, darker where they are higher."""
    if not rows:
        return _NOTHING

    def cell(share: float) -> str:
        label = "" if not share else "&lt;1" if share < 0.005 else f"{100 * share:.0f}"
        # The shades skip the middle, on which neither dark nor white figures can be read.
        shade, ink = (0.5 + share / 2, ";color:#fff") if share > 0.5 else (0.7 * math.sqrt(share), "")
        return f'<td style="background:rgba(31,86,186,{shade:.2f}){ink}">{label}</td>'

    head = "".join(f"<th><span>{text(column)}</span></th>" for column in columns)
    body = "".join(
        f"<tr><th>{text(row)}</th>{''.join(cell(shares.get((row, column), 0)) for column in columns)}</tr>"
        for row in rows
    )
    grid = f'<table class="heat"><thead><tr><td></td>{head}</tr></thead>{body}</table>'
    cue = f'<p class="note cue">The table has {len(columns)} columns. Scroll it sideways for any that are hidden.</p>'
    return f'{cue if len(columns) > _PHONE_COLUMNS else ""}<div class="scroll">{grid}</div>'


def picture(wide_png: bytes, narrow_png: bytes, description: str) -> str:
    """A phone shows the narrow one."""
    wide, narrow = (
        f"data:image/png;base64,{base64.b64encode(png).decode()}" for png in (wide_png, narrow_png)
    )
    return (
        f'<picture><source media="(max-width: 700px)" srcset="{narrow}">'
        f'<img alt="{text(description)}" src="{wide}"></picture>'
    )
