"""The `pipeline` command."""

import sys

from stavemill.common.cli import new_app, run_app
from stavemill.pipeline.cli import build, convert, explore, publish

app = new_app("Build, explore and publish datasets of symbolic music.")
app.add_typer(build.app)
app.add_typer(convert.app)
app.add_typer(explore.app)
app.add_typer(publish.app)


def main() -> None:
    if sys.argv[1:2] == ["build"]:
        from stavemill.pipeline.building.workers.tuning import tune_own_process

        tune_own_process()
    run_app(app)
