"""The `train` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from stavemill.commands.evaluate import app as evaluate_app
from stavemill.commands.generate import app as generate_app
from stavemill.commands.studio import app as studio_app
from stavemill.common.cli import new_app, run_app
from stavemill.tokenize.controls import CONTROLS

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


@app.command()
def run(
    data: Data = None,
    subset: Annotated[str | None, Option(metavar="NAME", help="Default: the subset built last.")] = None,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="The run's folder. Default: one under runs/.")
    ] = None,
    size: Size = None,
    recipe: Annotated[
        str | None, Option(metavar="paper|fast", help="Default: fast, or that of --init.")
    ] = None,
    controls: Annotated[
        str | None,
        Option(
            metavar="LIST",
            help=f"none, or any of {', '.join(CONTROLS)}, joined by commas. "
            "Default: those that the subset supports.",
        ),
    ] = None,
    init: Annotated[Path | None, Option(metavar="RUN", help="Fine-tune this run's weights.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Default: from the size and the data.")] = None,
    seed: Seed = None,
    config: Config = None,
) -> None:
    """Train a model. The same command resumes it."""
    from stavemill.train import run_training

    run_training(
        out, config, data=data, subset=subset, size=size, recipe=recipe, controls=controls, init=init,
        steps=steps, seed=seed,
    )  # fmt: skip


@app.command()
def paper(
    data: Data = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the four runs.")] = Path("runs"),
    size: Size = None,
    recipe: Annotated[str | None, Option(metavar="paper|fast", help="Default: paper.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Steps of pretraining.")] = None,
    finetune_steps: Annotated[int | None, Option(metavar="N", help="Default: a fifth of --steps.")] = None,
    seed: Seed = None,
    config: Config = None,
) -> None:
    """Train the paper's four models in order. The same command resumes."""
    from stavemill.train import train_four_models

    train_four_models(
        out, config, finetune_steps, data=data, size=size, recipe=recipe, steps=steps, seed=seed
    )


for commands in (generate_app, evaluate_app, studio_app):
    app.add_typer(commands)


def main() -> None:
    run_app(app)
