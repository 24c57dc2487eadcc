"""`train studio`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stavemill.common import require_extra
from stavemill.common.cli import new_app

app = new_app("Make, hear and rate music in a browser.")


@app.command()
def studio(
    runs: Annotated[
        list[Path] | None, Argument(help="Run folders. By default the newest under runs/.")
    ] = None,
    host: Annotated[
        str, Option(help="Any but loopback lets others on the network use the studio.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    ratings: Annotated[
        Path | None,
        Option(metavar="FILE", help="The listening test's file. By default runs/listening.sqlite3."),
    ] = None,
    results: Annotated[bool, Option("--results", help="Print Table 3 and stop.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print Table 3 as JSON and stop.")] = False,
    as_markdown: Annotated[bool, Option("--markdown", help="Print Table 3 as Markdown and stop.")] = False,
) -> None:
    """Serve a page to make, hear and download music, and to run the paper's listening test."""
    from stavemill.studio.ratings import DEFAULT_PATH

    if results or as_json or as_markdown:
        _print_results(ratings or DEFAULT_PATH, as_json, as_markdown)
        return
    require_extra("flask", "studio")
    require_extra("waitress", "studio")
    from stavemill.studio.server import serve

    def announce(url: str) -> None:
        print(f"Open {url} in a browser. Press Ctrl+C to stop.", flush=True)

    serve(runs or (), ratings or DEFAULT_PATH, host, port, announce)


def _print_results(path: Path, as_json: bool, as_markdown: bool) -> None:
    import json
    from dataclasses import asdict

    from stavemill.common.tables import markdown, print_tables
    from stavemill.studio.results import listening_results, table_3

    opinions = listening_results(path)
    if as_json:
        print(json.dumps([asdict(each) for each in opinions], indent=2))
    elif as_markdown:
        print(markdown([table_3(opinions)]))
    else:
        print_tables([table_3(opinions)])
