"""`train studio`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stavemill.commands.printing import choose_form, print_as
from stavemill.common import require_extra
from stavemill.common.cli import new_app

app = new_app("Make, hear and rate music in a browser.")


@app.command()
def studio(
    runs: Annotated[
        list[str] | None,
        Argument(help="Run folders, or builtin. By default the newest under runs/, or else builtin."),
    ] = None,
    host: Annotated[
        str, Option(help="0.0.0.0 lets volunteers on other devices reach the test.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    device: Annotated[str, Option(metavar="NAME", help="auto, cpu, mps, cuda or cuda:N.")] = "auto",
    out: Annotated[Path, Option(metavar="DIR", help="Where the pieces are kept.")] = Path("pieces"),
    data: Annotated[
        str | None,
        Option(metavar="DIR", help="The dataset of the test's real music. By default the runs' own."),
    ] = None,
    ratings: Annotated[
        Path | None,
        Option(metavar="FILE", help="The listening test's file. By default runs/listening.sqlite3."),
    ] = None,
    results: Annotated[
        bool, Option("--results", help="Print Table 3, for the runs named or all, and stop.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print Table 3 as JSON and stop.")] = False,
    as_markdown: Annotated[bool, Option("--markdown", help="Print Table 3 as Markdown and stop.")] = False,
    as_latex: Annotated[bool, Option("--latex", help="Print Table 3 as LaTeX and stop.")] = False,
) -> None:
    """Serve pages to make and work on music, and to run the paper's listening test."""
    from stavemill.studio.listening.ratings import DEFAULT_PATH

    form = choose_form(as_json, as_markdown, as_latex)
    if results or form:
        _print_results(ratings or DEFAULT_PATH, runs or [], form)
        return
    for module in ("flask", "pydantic", "waitress", "verovio"):
        require_extra(module, "studio")
    from stavemill.studio.server import serve

    serve(runs or (), ratings or DEFAULT_PATH, host, port, out=out, data=data, device=device)


def _print_results(path: Path, runs: list[str], form: str | None) -> None:
    from dataclasses import asdict

    from stavemill.studio.results import listening_results, table_3

    opinions = listening_results(path, runs)
    print_as(form, [asdict(each) for each in opinions], [table_3(opinions)])
