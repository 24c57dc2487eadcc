"""`train evaluate`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stavemill.common import StavemillError
from stavemill.common.cli import new_app

app = new_app("Measure runs and scores.")


@app.command()
def evaluate(
    runs: Annotated[
        list[Path] | None, Argument(help="Run folders. By default the newest under runs/.")
    ] = None,
    scores: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Also, or only, measure this folder of scores.")
    ] = None,
    split: Annotated[str, Option(help="valid to choose settings, test to report.")] = "test",
    n_samples: Annotated[int, Option("-n", "--samples", help="Samples from each run.")] = 50,
    per_genre: Annotated[int, Option(help="Further samples for each genre, for genre adherence.")] = 16,
    guidance: Annotated[float | None, Option(help="As in `train generate`.")] = None,
    temperature: Annotated[float, Option(help="As in `train generate`.")] = 1.0,
    seed: Annotated[int, Option(help="Draws the conditions and the samples.")] = 0,
    controls: Annotated[str | None, Option(help="Ask for only these, such as genre,key; or none.")] = None,
    data: Annotated[str | None, Option(metavar="DIR", help="The dataset, if not each run's own.")] = None,
    subset: Annotated[str | None, Option(help="The subset, if not each run's own.")] = None,
    max_songs: Annotated[int, Option(help="The most held-out songs for ground truth and loss.")] = 2000,
    copying: Annotated[bool, Option(help="Look for the samples in the training songs.")] = True,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    as_markdown: Annotated[bool, Option("--markdown", help="Print Markdown.")] = False,
) -> None:
    """Print the paper's Table 2, then adherence, held-out loss and copying."""
    from dataclasses import replace

    from stavemill import evaluate as measure
    from stavemill.common.tables import print_tables
    from stavemill.evaluate.report import to_tables

    if as_json and as_markdown:
        raise StavemillError("Choose one of --json and --markdown.")
    options = measure.Options(
        split=split,
        n_samples=n_samples,
        n_per_genre=per_genre,
        guidance=guidance,
        temperature=temperature,
        seed=seed,
        controls=controls,
        data=data,
        subset=subset,
        max_songs=max_songs,
        copying=copying,
    )
    folders = [measure.evaluate_folder(folder) for folder in scores or ()]
    evaluation = measure.Evaluation(options)
    if runs or not folders:
        evaluation = measure.evaluate_runs(runs or (), options, lambda step: print(step, file=sys.stderr))
    evaluation = replace(evaluation, folders=folders)
    if as_json or as_markdown:
        print(measure.to_json(evaluation) if as_json else measure.to_markdown(evaluation))
    else:
        print_tables(to_tables(evaluation))
