"""`pipeline convert`."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from stavemill.pipeline.convert import Conversion

app = typer.Typer()


@app.command("convert")
def convert_command(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Score files, or folders of them.")],
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="muspy, midi, musicxml, png (a piano roll) or wav.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")] = Path("converted"),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace your own files in DIR.")] = False,
    chords: Annotated[
        bool, typer.Option("--chords", help="Name the chords of a score that has no chord symbols.")
    ] = False,
) -> None:
    """Convert scores to MusPy JSON, MIDI, MusicXML, piano rolls or audio."""
    from stavemill.pipeline.convert import convert, passed_over

    conversions = convert(files, to.lower(), out, overwrite, _print_problem, chords)
    counts = Counter(done.status for done in conversions)
    others = "".join(f", {counts[status]:,} {status}" for status in ("skipped", "failed") if status in counts)
    print(f"{counts['converted']:,} converted to {out}{others}")
    if rest := passed_over(files, out, conversions):
        print(f"{len(rest):,} other files or folders were passed over, such as {rest[0]}", file=sys.stderr)
    if guesses := Counter(name for done in conversions for name in done.warnings):
        named = ", ".join(f"{name} ({count:,})" for name, count in guesses.most_common())
        print(f"Read with warnings, which docs/reading.md explains: {named}", file=sys.stderr)
    if lost := Counter(name for done in conversions for name in done.left_out):
        named = ", ".join(f"{name} ({count:,})" for name, count in lost.most_common())
        print(f"Left out, with the number of scores that had each: {named}", file=sys.stderr)
    if counts["failed"]:
        raise typer.Exit(1)


def _print_problem(conversion: "Conversion") -> None:
    if conversion.message:
        print(
            f"{'error' if conversion.status == 'failed' else 'skipped'}: {conversion.message}",
            file=sys.stderr,
        )
