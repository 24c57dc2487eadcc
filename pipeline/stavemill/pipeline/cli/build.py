"""`pipeline build`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from stavemill.common import StavemillError

if TYPE_CHECKING:
    from stavemill.pipeline.building.summary import OnProgress

app = typer.Typer()

_LOG_EVERY_SECONDS = 10


@app.command()
def build(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE",
            help="Collections, folders or archives of scores, as paths or URLs. "
            "With none: what is in collections/, or else the starter corpus.",
        ),
    ] = None,
    subset: Annotated[str | None, typer.Option(help="full (the default), metadata or genre.")] = None,
    out: Annotated[str, typer.Option(metavar="DIR", help="The dataset's folder or URL.")] = "dataset",
    encoding: Annotated[
        str | None,
        typer.Option(
            help="ensemble, performance, compact or paper. By default the folder's own, or ensemble."
        ),
    ] = None,
    metadata: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="A CSV or JSON table to read in place of metadata.csv. Repeatable."
        ),
    ] = None,
    no_metadata: Annotated[
        bool, typer.Option("--no-metadata", help="Read no spreadsheet and no record.")
    ] = False,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HEADER=NAME", help="Read a spreadsheet's column under another name. Repeatable."
        ),
    ] = None,
    labels_from: Annotated[
        list[str] | None,
        typer.Option(metavar="TEMPLATE", help="Take labels from paths, as in '{genre}/{composer}/{title}'."),
    ] = None,
    split_by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Keep each of its values, each composer say, in one split."),
    ] = None,
    freeze_holdouts: Annotated[
        bool | None,
        typer.Option(
            help="Send new works to train, so that valid and test stay as they are.", show_default=False
        ),
    ] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Use only the scores that meet this condition.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="FILTER", help="Turn off a filter: nearly_empty, unfinished, exercise or all."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Of the splits. By default the folder's own, or 0 in a new one.")
    ] = None,
    manifest: Annotated[
        str | None, typer.Option(metavar="FILE", help="Rebuild the dataset of a published manifest.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="By default one for each core. 0 runs in one process.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on an existing Dask cluster.")
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="The most that one score may take.")] = 60,
) -> None:
    """Turn scores into a catalog, leak-free splits and token shards."""
    from stavemill import pipeline

    if metadata and no_metadata:
        raise StavemillError("Give either --metadata or --no-metadata.")
    if malformed := [pair for pair in column or () if "=" not in pair]:
        raise StavemillError(f"--column {malformed[0]} needs a new name, as in --column performer=composer.")
    content = {
        "subset": subset,
        "encoding": encoding,
        "where": where,
        "keep": keep,
        "seed": seed,
        "metadata": False if no_metadata else metadata,
        "columns": dict(pair.rsplit("=", 1) for pair in column) if column else None,
        "labels_from": labels_from,
        "split_by": split_by,
        "freeze_holdouts": freeze_holdouts,
    }
    given: dict = {name: value for name, value in content.items() if value is not None}
    if manifest and given:
        option = next(iter(given)).replace("_", "-").replace("columns", "column")
        raise StavemillError(f"The manifest decides --{option}, so leave that option out.")
    running: dict = {"workers": workers, "scheduler": scheduler, "timeout_seconds": timeout}
    settings = pipeline.BuildSettings(sources or (), out, manifest=manifest, **given, **running)
    with _progress_display() as progress:
        summary = pipeline.build(settings, progress)
    typer.echo(str(summary).encode(errors="replace").decode())
    if summary.comparison and not summary.comparison.matches:
        raise typer.Exit(1)


@contextmanager
def _progress_display() -> Iterator["OnProgress"]:
    """Bars on a terminal. In a log, a line as each stage starts and ends, and now and again between."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True, highlight=False)
    counted = bars.TextColumn("{task.fields[count]}")
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), counted, bars.TimeRemainingColumn()
    display = bars.Progress(*columns, console=console, transient=True, refresh_per_second=4)
    stage_now, n_done, logged_at = "", 0, 0.0

    def advance(stage: str, n_more: int, n_total: int | None) -> None:
        nonlocal stage_now, n_done, logged_at
        if stage != stage_now:
            for task in display.task_ids:
                display.remove_task(task)
            display.add_task(stage, total=n_total, count="")
            stage_now, n_done, logged_at = stage, 0, -_LOG_EVERY_SECONDS
        n_done += n_more
        count = f"{n_done:,} of {n_total:,}" if n_total else ""
        display.update(display.task_ids[0], completed=n_done, count=count)
        is_due = n_done == n_total or time.monotonic() - logged_at >= _LOG_EVERY_SECONDS
        if is_due and not console.is_terminal:
            console.print(f"{stage}: {count}" if count else stage)
            logged_at = time.monotonic()

    if console.is_terminal:
        with display:
            yield advance
    else:
        yield advance
