"""`train score` and `train embed`."""

import csv
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from stavemill.common.cli import new_app

app = new_app("Use a run on files that are in no dataset.")

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Score files, or folders of them.")]
RunOption = Annotated[
    str | None,
    Option(
        "--run", metavar="RUN", help="A run, or builtin. By default the newest under runs/, or else builtin."
    ),
]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, mps, cuda or cuda:N.")]

_TITLES = {
    "path": "File",
    "bar": "Bar",
    "bits_per_note": "Bits a note",
    "n_notes": "Notes",
    "worst_pitch_bits": "Worst pitch, bits",
}


@app.command()
def score(
    files: Files,
    run: RunOption = None,
    bars: Annotated[bool, Option("--bars", help="Give each bar's bits, to find wrong notes.")] = False,
    form: Annotated[
        Literal["table", "csv", "json"], Option("--format", help="How to print the results.")
    ] = "table",
    overlap: Annotated[
        float, Option(help="The most of a window, up to 0.5, that repeats earlier music. More is slower.")
    ] = 0.25,
    device: Device = "auto",
) -> None:
    """Print how many bits a note each file costs a run. Fewer is more predictable."""
    from dataclasses import asdict

    from stavemill.evaluate import score_files

    results = score_files(files, run, bars, overlap, device)
    rows = [
        {name: value for name, value in asdict(each).items() if value is not None}
        for each in results
        if not each.error
    ]
    if form == "json":
        print(json.dumps(rows, indent=2))
    elif bars:
        _print(form, list(_TITLES), [{"path": row["path"]} | bar for row in rows for bar in row["bars"]])
    else:
        _print(form, ["path", "bits_per_note", "n_notes"], rows)
    _report_failures(each for each in results if each.error)


@app.command()
def embed(
    files: Files,
    out: Annotated[Path, Option(metavar="FILE.parquet", help="Its columns are path and embedding.")],
    run: RunOption = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a file that stavemill did not write.")
    ] = False,
    device: Device = "auto",
) -> None:
    """Write a vector for each file, for search, clustering or a classifier."""
    from stavemill.common import make_folder
    from stavemill.common.outputs import Outputs
    from stavemill.evaluate import embed_files

    # A file that cannot be written should show before the work, not after it.
    outputs = Outputs(out.parent, overwrite)
    outputs.check(out.name)
    make_folder(out.parent)
    embeddings = embed_files(files, run, device)
    if embeddings.paths:
        outputs.write(out.name, embeddings.to_parquet())
        n_scores, width = embeddings.vectors.shape
        print(f"{out} has {n_scores:,} {'vector' if n_scores == 1 else 'vectors'} of {width} numbers.")
    _report_failures(embeddings.failed)


def _print(form: str, columns: list[str], rows: list[dict[str, Any]]) -> None:
    from stavemill.common.tables import Table, print_tables

    def text(value: object) -> str:
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    cells = [[text(row[name]) for name in columns] for row in rows]
    if form == "csv":
        csv.writer(sys.stdout, lineterminator="\n").writerows([columns, *cells])
    elif rows:
        print_tables([Table("Bits a note", [_TITLES[name] for name in columns], cells)])


def _report_failures(failed: Iterable[Any]) -> None:
    lines = [f"error: {each.path}: {each.error}" for each in failed]
    if lines:
        print("\n".join(lines), file=sys.stderr)
        raise Exit(1)
