"""`train evaluate`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stavemill.commands.printing import AsJson, AsLatex, AsMarkdown, choose_form, print_as
from stavemill.common.cli import new_app

app = new_app("Measure runs and scores.")


@app.command()
def evaluate(
    runs: Annotated[
        list[str] | None, Argument(help="Run folders or URLs. By default the newest under runs/.")
    ] = None,
    scores: Annotated[
        list[Path] | None,
        Option(metavar="DIR", exists=True, help="Also, or only, measure this folder of scores."),
    ] = None,
    split: Annotated[str, Option(help="valid to choose settings, test to report.")] = "test",
    n_samples: Annotated[int, Option("-n", "--samples", help="Samples from each run.")] = 50,
    per_genre: Annotated[int, Option(help="Further samples for each genre, for genre adherence.")] = 16,
    plans: Annotated[int | None, Option(help="Held-out plans to follow. By default as many as -n.")] = None,
    guidance: Annotated[float | None, Option(help="As in `train generate`.")] = None,
    temperature: Annotated[float, Option(help="As in `train generate`.")] = 1.0,
    seed: Annotated[int, Option(help="Draws the conditions and the samples.")] = 0,
    controls: Annotated[str | None, Option(help="Ask for only these, such as genre,key; or none.")] = None,
    data: Annotated[str | None, Option(metavar="DIR", help="The dataset, if not each run's own.")] = None,
    subset: Annotated[str | None, Option(help="The subset, if not each run's own.")] = None,
    max_songs: Annotated[int, Option(help="The most held-out songs for ground truth and loss.")] = 2000,
    copying: Annotated[bool, Option(help="Look for the samples in the training songs.")] = True,
    context: Annotated[
        int | None, Option(metavar="N", help="The tokens of a window for the loss. Default: 1024.")
    ] = None,
    device: Annotated[str, Option(metavar="NAME", help="auto, cpu, mps, cuda or cuda:N.")] = "auto",
    as_json: AsJson = False,
    as_markdown: AsMarkdown = False,
    as_latex: AsLatex = False,
) -> None:
    """Print the paper's Table 2, then held-out loss, likeness to real music, copying and adherence."""
    from dataclasses import asdict, replace

    from stavemill import evaluate as measure
    from stavemill.common.folder import Folder
    from stavemill.dataset.layout import built_subsets
    from stavemill.evaluate.report import to_tables

    form = choose_form(as_json, as_markdown, as_latex)
    options = measure.Options(
        split=split,
        n_samples=n_samples,
        n_per_genre=per_genre,
        n_plans=plans,
        guidance=guidance,
        temperature=temperature,
        seed=seed,
        controls=controls,
        data=data,
        subset=subset,
        max_songs=max_songs,
        copying=copying,
        context=context,
        device=device,
    )
    evaluation = measure.Evaluation(options)
    if runs or not scores:
        evaluation = measure.evaluate_runs(runs or (), options, lambda step: print(step, file=sys.stderr))
        truth = evaluation.ground_truths[0]
        options = replace(options, data=truth.data, subset=truth.subset)
    elif data is None and built_subsets(Folder("dataset")):
        options = replace(options, data="dataset")
    folders = [measure.evaluate_folder(folder, options) for folder in scores or ()]
    evaluation = replace(evaluation, folders=folders)
    print_as(form, asdict(evaluation), to_tables(evaluation))
