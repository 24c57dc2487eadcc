"""The `pipeline` command."""

from stavemill.common.cli import new_app, run_app
from stavemill.pipeline.cli import analyze, build, convert, explore, publish, verify

app = new_app("Build, explore and publish datasets of symbolic music.")
app.add_typer(build.app)
app.add_typer(convert.app)
app.add_typer(analyze.app)
app.add_typer(explore.app)
app.add_typer(publish.app)
app.add_typer(verify.app)


def main() -> None:
    run_app(app)
