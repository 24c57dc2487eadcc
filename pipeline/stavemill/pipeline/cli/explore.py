"""The `query`, `stats`, `report` and `export` commands."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from stavemill.common.cli import new_app

app = new_app("Explore a built dataset.")

Data = Annotated[str, Option(metavar="DIR", help="The folder or URL of a dataset, or of a release.")]
Subset = Annotated[
    str | None, Option(metavar="NAME", help="full, metadata or genre.  [default: the last built]")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace files that stavemill did not write, or that were edited since.")
]
_TABLE_ROWS = 200
_VALUES_SHOWN = 12


@app.command()
def query(
    sql: Annotated[
        str, Argument(metavar="SQL", help="For example: SELECT title FROM songs WHERE rating > 4")
    ],
    data: Data = "dataset",
    subset: Subset = None,
    output: Annotated[
        Literal["table", "csv", "json"], Option("--format", help="How to print the rows.")
    ] = "table",
) -> None:
    """Run SQL on the dataset's tables.

    They are `catalog` (every input score), `songs` (those in the subset) and `tokens` (the shards).
    """
    from stavemill.pipeline.exploring import printing, queries

    rows = queries.query(sql, data, subset)
    if output == "csv":
        printing.write_csv(rows)
    elif output == "json":
        printing.write_json(rows)
    else:
        printing.print_table(rows.head(_TABLE_ROWS))
        if rows.height > _TABLE_ROWS:
            print(f"These are {_TABLE_ROWS} of {rows.height:,} rows. Use --format csv or json for all.")


@app.command()
def stats(
    data: Data = "dataset",
    subset: Subset = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Count subsets, genres, instruments, own columns and rejections."""
    from stavemill.pipeline.exploring import printing, statistics

    counted = statistics.stats(data, subset)
    titles = {
        "subsets": "Subsets",
        "genres": f"Genres in {counted.subset}",
        "instruments": f"Instruments in {counted.subset}",
        "licenses": f"Licences in {counted.subset}",
        "left_out": f"Scores left out of {counted.subset}",
    }
    if as_json:
        tables = {name: getattr(counted, name).to_dicts() for name in titles}
        own = {name: values.to_dicts() for name, values in counted.own_columns.items()}
        print(json.dumps({"subset": counted.subset, **tables, "own_columns": own}, indent=2))
        return
    for name, title in titles.items():
        if getattr(counted, name).is_empty():
            print(f"\n{title}: none")
        else:
            printing.print_table(getattr(counted, name), title)
    for name, values in counted.own_columns.items():
        printing.print_table(values.head(_VALUES_SHOWN), f"Own column {name!r} in {counted.subset}")
        if values.height > _VALUES_SHOWN:
            print(f"These are {_VALUES_SHOWN} of {values.height:,} values. Use --json for all.")


@app.command()
def report(
    data: Data = "dataset",
    subset: Subset = None,
    out: Annotated[Path, Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    samples: Annotated[int, Option(min=0, max=200, help="How many piano rolls to draw.")] = 6,
    overwrite: Overwrite = False,
) -> None:
    """Describe a subset on one HTML page."""
    from stavemill.pipeline.exploring import reporting

    print(f"Wrote {reporting.report(out, data, subset, samples, overwrite)}")


@app.command()
def export(
    ids: Annotated[list[str] | None, Argument(metavar="ID", help="Ids from the catalog.")] = None,
    to: Annotated[Literal["muspy", "midi", "musicxml", "png", "wav"], Option(help="The format.")] = "midi",
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")] = Path("exports"),
    where: Annotated[str | None, Option(metavar="SQL", help="A condition on the catalog's columns.")] = None,
    split: Annotated[Literal["train", "valid", "test"] | None, Option(help="Only this split.")] = None,
    limit: Annotated[int | None, Option(min=1, help="At most this many scores.")] = None,
    left_out: Annotated[bool, Option("--left-out", help="Also scores that were read but left out.")] = False,
    overwrite: Overwrite = False,
    data: Data = "dataset",
    subset: Subset = None,
) -> None:
    """Write chosen scores as MusPy JSON, MIDI, MusicXML, piano rolls or audio.

    With no ids and no conditions, this writes every song of the subset. Each file is named by its title
    and id, and metadata.csv lists their labels.
    """
    from stavemill.pipeline.exploring import exporting

    done = exporting.export(
        out,
        to,
        data,
        subset,
        ids=ids or (),
        where=where,
        split=split,
        limit=limit,
        left_out=left_out,
        overwrite=overwrite,
    )
    print(f"Wrote {len(done.paths):,} {'score' if len(done.paths) == 1 else 'scores'} to {out}")
    for score_id, cause in done.failures.items():
        print(f"error: {score_id} was not written: {cause}", file=sys.stderr)
    if done.failures:
        raise Exit(1)
