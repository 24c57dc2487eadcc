"""The `train` command."""

import atexit
import gc
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from stavemill.commands.evaluate import app as evaluate_app
from stavemill.commands.files import app as files_app
from stavemill.commands.generate import app as generate_app
from stavemill.commands.printing import AsJson, AsLatex, AsMarkdown, choose_form, print_as
from stavemill.commands.studio import app as studio_app
from stavemill.common import StavemillError
from stavemill.common.cli import new_app, run_app

app = new_app("Train music transformers, then sample from, measure and listen to them.")

# Not a Path, which would turn the two slashes of a URL into one.
Data = Annotated[str | None, Option(metavar="DIR", help="The dataset, or its URL. Default: dataset.")]
Size = Annotated[
    str | None, Option(metavar="tiny|small|paper", help="Default: small on CUDA, otherwise tiny.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Default: 0.")]
Config = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML file of settings, which options override.")
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any setting, such as context=2048. Repeat it for more."),
]


def _settings(assignments: list[str] | None, **options: object) -> dict[str, Any]:
    from stavemill.train.options import read_assignments

    assigned = read_assignments(assignments or ())
    if twice := [name for name in assigned if options.get(name) is not None]:
        raise StavemillError(f"{twice[0]} is given by --{twice[0]} and by --set. Leave one out.")
    return {**options, **assigned}


@app.command()
def run(
    data: Data = None,
    subset: Annotated[str | None, Option(metavar="NAME", help="Default: the subset built last.")] = None,
    out: Annotated[
        str | None, Option(metavar="RUN", help="The run's folder. Default: one under runs/.")
    ] = None,
    size: Size = None,
    recipe: Annotated[
        str | None, Option(metavar="paper|fast", help="Default: fast, or that of --init.")
    ] = None,
    controls: Annotated[
        str | None,
        Option(
            metavar="LIST",
            help="none, or names joined by commas, such as genre,instrument. A column of your own is one too. "
            "Default: the built-in controls that the subset supports.",
        ),
    ] = None,
    init: Annotated[str | None, Option(metavar="RUN", help="Fine-tune this run, such as builtin.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Default: from the size and the data.")] = None,
    seed: Seed = None,
    assignments: Set = None,
    config: Config = None,
) -> None:
    """Train a model. The same command resumes it."""
    from stavemill.train import run_training

    settings = _settings(
        assignments, data=data, subset=subset, size=size, recipe=recipe, controls=controls, init=init,
        steps=steps, seed=seed,
    )  # fmt: skip
    run_training(out, config, **settings)


@app.command()
def paper(
    data: Data = None,
    out: Annotated[str, Option(metavar="DIR", help="The folder for the four runs.")] = "runs",
    size: Size = None,
    recipe: Annotated[str | None, Option(metavar="paper|fast", help="Default: paper.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Steps of pretraining.")] = None,
    finetune_steps: Annotated[int | None, Option(metavar="N", help="Default: a fifth of --steps.")] = None,
    seed: Seed = None,
    assignments: Set = None,
    config: Config = None,
) -> None:
    """Train the paper's four models in order. The same command resumes."""
    from stavemill.train import train_four_models

    settings = _settings(assignments, data=data, size=size, recipe=recipe, steps=steps, seed=seed)
    train_four_models(out, config, finetune_steps, **settings)


@app.command()
def runs(
    paths: Annotated[
        list[str] | None, Argument(metavar="[RUN]...", help="Runs, or folders of them. Default: runs/.")
    ] = None,
    as_json: AsJson = False,
    as_markdown: AsMarkdown = False,
    as_latex: AsLatex = False,
) -> None:
    """Compare runs: the settings that differ, and how each did."""
    from dataclasses import asdict

    from stavemill.train.records.comparing import compare_runs, runs_table

    form = choose_form(as_json, as_markdown, as_latex)
    summaries = compare_runs(paths or ())
    print_as(form, [asdict(each) for each in summaries], [runs_table(summaries)])


@app.command()
def publish(
    run: Annotated[str, Argument(metavar="RUN", help="The run's folder or URL.")],
    out: Annotated[str, Option(metavar="DIR", help="The folder to write. Its name is the model's.")],
    card: Annotated[
        Path | None,
        Option(metavar="FILE", help="Your own Markdown on the data, licence and limits, for the model card."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Also replace files that you have edited.")
    ] = False,
) -> None:
    """Write a run for sharing, with a model card and no private names or paths."""
    from stavemill.train import publish_run
    from stavemill.train.records.model_card import CARD_FILE

    published = publish_run(run, out, card, overwrite)
    size = sum(file.stat().st_size for file in Path(published).iterdir() if file.is_file())
    print(f"Published {size / 1e6:.1f} MB in {published.path}.")
    print(f"Its {CARD_FILE} lists the values of every control, so read it before you share the folder.")
    if card is None:
        print("It states no data, licence or limits. Give your own text with --card.")


for commands in (generate_app, evaluate_app, files_app, studio_app):
    app.add_typer(commands)


def main() -> None:
    # Importing torch makes a million objects. Garbage-collecting them, then and at exit, is a third of start-up.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    run_app(app)
