"""The `verify` and `overlap` commands."""

import sys
from collections.abc import Sequence
from typing import Annotated, Literal

from typer import Argument, Option

from stavemill.common import StavemillError
from stavemill.common.cli import new_app

app = new_app("Check a dataset, and compare two.")

_LINES_SHOWN = 50


@app.command()
def verify(
    data: Annotated[str, Option(metavar="DIR", help="A dataset, or a published folder.")] = "dataset",
    subset: Annotated[
        str | None, Option(metavar="NAME", help="Only this subset.  [default: all that are built]")
    ] = None,
    quick: Annotated[bool, Option("--quick/--full", help="Quick checks sizes, and reads no shard.")] = False,
) -> None:
    """Find missing, truncated or altered files, and leaks."""
    from stavemill.pipeline.verifying import checks

    found = checks.verify(data, subset, quick)
    if found.problems:
        raise StavemillError(
            f"{data} failed {len(found.problems):,} of its checks:{_indented(found.problems)}\n"
            "Copy damaged files again, or delete them and rerun the command that wrote them. "
            "For a leak, run `pipeline build` again, or build into a new folder."
        )
    print(*found.checked, sep="\n")
    if found.given_leaks:
        print(f"Leaks in the given splits or works, kept as given: {len(found.given_leaks):,}", end="")
        print(_indented(found.given_leaks))


@app.command()
def overlap(
    a: Annotated[str, Argument(metavar="A", help="A dataset, a release, a folder of scores or a score.")],
    b: Annotated[str, Argument(metavar="B", help="Another.")],
    output: Annotated[
        Literal["table", "csv", "json"], Option("--format", help="How to print the rows.")
    ] = "table",
) -> None:
    """List the scores of A that are in B, and how strongly they match.

    A strength of 1 is a likely match, 4 a clear one and 16 the most.
    """
    from stavemill.pipeline.exploring import printing
    from stavemill.pipeline.verifying import overlaps

    found = overlaps.overlap(a, b)
    if output == "csv":
        printing.write_csv(found.matches)
    elif output == "json":
        printing.write_json(found.matches)
    elif len(found.matches):
        printing.print_table(found.matches)
    (in_a, in_b), (n_a, n_b) = found.n_matched, found.n_scores
    total = f"Scores with a match: {in_a:,} of {n_a:,} in {a}, and {in_b:,} of {n_b:,} in {b}."
    print(total, *found.notes, sep="\n", file=sys.stdout if output == "table" else sys.stderr)


def _indented(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _LINES_SHOWN:,} more"] if len(lines) > _LINES_SHOWN else []
    return "".join(f"\n  {line}" for line in (*lines[:_LINES_SHOWN], *more))
