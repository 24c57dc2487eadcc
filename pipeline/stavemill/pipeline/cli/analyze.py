"""`pipeline analyze`."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

app = typer.Typer()

_BARS_A_LINE = 4
_MOST_CHARTS = 10


@app.command("analyze")
def analyze_command(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Score files, or folders of them.")],
    output: Annotated[
        Literal["table", "csv", "json"], typer.Option("--format", help="How to print the results.")
    ] = "table",
    from_notes: Annotated[
        bool, typer.Option("--from-notes", help="Pass over the files' own chord symbols.")
    ] = False,
) -> None:
    """Print each score's key, chords, melody track and beat."""
    from stavemill.pipeline.analyzing import analyze

    results, errors = analyze(files, from_notes), []

    def analysed() -> Iterator[dict[str, Any]]:
        for result in results:
            if "error" in result:
                errors.append(result)
                print(f"error: {result['error']}", file=sys.stderr)
            else:
                yield result

    {"table": _print_tables, "csv": _print_csv, "json": _print_json}[output](analysed())
    if errors:
        raise typer.Exit(1)


def _print_json(results: Iterable[dict[str, Any]]) -> None:
    print("[", end="")
    for index, result in enumerate(results):
        print("," * bool(index), json.dumps(result), sep="\n", end="")
    print("\n]")


def _print_csv(results: Iterable[dict[str, Any]]) -> None:
    import polars as pl

    from stavemill.pipeline.exploring.printing import write_csv

    rows = [
        result | {name: [each["name"] for each in result[name]] for name in ("keys", "chords")}
        for result in results
    ]
    if rows:
        write_csv(pl.DataFrame(rows, infer_schema_length=None))


def _print_tables(results: Iterable[dict[str, Any]]) -> None:
    import polars as pl

    from stavemill.pipeline.exploring.printing import print_table

    rows, charted = [], []
    for result in results:
        rows.append(_overview(result))
        charted += [result] if len(rows) <= _MOST_CHARTS else []
    if rows:
        print_table(pl.DataFrame(rows, infer_schema_length=None))
    if len(rows) > _MOST_CHARTS:
        print(f"\nFor the chords, name up to {_MOST_CHARTS} scores, or use --format csv or json.")
        return
    for result in charted:
        if lines := list(_chart(result)):
            source = "the file's chord symbols" if result["has_chord_symbols"] else "chords from the notes"
            print_table(pl.DataFrame(lines), f"{result['path']}: {source}")


def _overview(result: dict[str, Any]) -> dict[str, Any]:
    beat = "performance" if result["is_performance"] else result["time_signature"] or "no meter"
    if "guessed_meter" in result["warnings"]:
        beat += " (guessed)"
    if result["beat_shift"]:
        beat += f", moved by {result['beat_shift']:.2f}"
    return {
        "path": result["path"],
        "key": result["key"],
        "melody": result["melody_name"] and f"{result['melody_track']}: {result['melody_name']}",
        "beat": beat,
        "grid_fit": result["grid_fit"],
        "progression": " ".join(result["progression"]),
    }


def _chart(result: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Lines of a chord chart. A new key starts a new line, and a dash is a bar with no new chord."""
    names = defaultdict(list)
    for chord in result["chords"]:
        names[chord["bar"]].append(chord["name"])
    for key in result["keys"]:
        stop = key["bar"] + key["bars"]
        for first in range(key["bar"], stop, _BARS_A_LINE):
            bars = range(first, min(first + _BARS_A_LINE, stop))
            if first == key["bar"] or any(bar in names for bar in bars):
                chords = " | ".join(" ".join(names.get(bar, "-")) for bar in bars)
                yield {"bar": first, "key": key["name"] if first == key["bar"] else "", "chords": chords}
