"""The `scraper` command."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stavemill.common.cli import new_app, run_app
from stavemill.scraper import defaults

if TYPE_CHECKING:
    from stavemill.scraper.collection.store import GatherSummary

app = new_app("Gather MuseScore scores and their metadata into collections, for `pipeline build`.")

Out = Annotated[Path, Option(metavar="DIR", help="The collection to make or add to.")]
Downloads = Annotated[Path, Option(metavar="DIR", help="Where to keep downloaded archives.")]
BaseUrl = Annotated[str, Option(metavar="URL", help="The server to download from.")]
_EXAMPLES = 3


@app.command()
def pdmx(
    out: Out = defaults.COLLECTIONS / "pdmx",
    from_folder: Annotated[
        Path | None,
        Option("--from", metavar="DIR", help="Take PDMX.csv, metadata.tar.gz and mxl.tar.gz from here."),
    ] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Stop at this many scores.")] = None,
    genre: Annotated[list[str] | None, Option(metavar="NAME", help="Only this genre. Repeatable.")] = None,
    include_license_conflicts: Annotated[
        bool, Option("--include-license-conflicts", help="Keep scores whose file and page disagree.")
    ] = False,
    downloads: Downloads = defaults.DOWNLOADS,
    base_url: BaseUrl = defaults.ZENODO_URL,
    record: Annotated[int, Option(metavar="ID", help="The Zenodo record.")] = defaults.PDMX_RECORD,
) -> None:
    """PDMX: 254K openly released scores, from Zenodo."""
    from stavemill.scraper.pdmx import gather_pdmx

    summary = gather_pdmx(
        out,
        from_folder=from_folder,
        limit=limit,
        genres=genre or (),
        include_license_conflicts=include_license_conflicts,
        downloads=downloads,
        base_url=base_url,
        record=record,
    )
    _report(summary)


@app.command()
def openscore(
    out: Out = defaults.COLLECTIONS / "openscore",
    downloads: Downloads = defaults.DOWNLOADS,
    base_url: BaseUrl = defaults.GITHUB_ARCHIVES_URL,
) -> None:
    """OpenScore's CC0 Lieder and string quartets, from GitHub: over 400 MB to download."""
    from stavemill.scraper.openscore import gather_openscore

    _report(gather_openscore(out, downloads=downloads, base_url=base_url))


@app.command()
def pages(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Pages, scores, or folders of them.")],
    out: Out = defaults.COLLECTIONS / "pages",
) -> None:
    """Pages saved from a browser, with the scores you downloaded."""
    from stavemill.scraper.saved_pages import gather_pages

    _report(gather_pages(files, out))


@app.command()
def site(
    urls: Annotated[list[str], Argument(metavar="URL...", help="Score pages, listings or sitemaps.")],
    have_permission: Annotated[
        bool, Option("--have-permission", help="MuseScore has permitted you automated access.")
    ] = False,
    cookies: Annotated[
        Path | None, Option(metavar="FILE", help="Your login, as cookies.txt. Without it, metadata only.")
    ] = None,
    delay: Annotated[
        float, Option(min=0, max=3600, metavar="SECONDS", help="The least wait between requests.")
    ] = defaults.DELAY_SECONDS,
    out: Out = defaults.COLLECTIONS / "site",
) -> None:
    """Crawl the site, if MuseScore has given you permission."""
    from stavemill.scraper.crawl.crawler import gather_site

    _report(gather_site(urls, out, have_permission=have_permission, cookies=cookies, delay_seconds=delay))


def _report(summary: "GatherSummary") -> None:
    print(f"{summary.folder} holds {summary.n_scores:,} scores, {summary.n_added:,} of them new.")
    if summary.n_without_score:
        print(f"It also holds {summary.n_without_score:,} records with no score file.")
    _list("Left out:", summary.left_out)
    _list("Guessed:", summary.guessed)


def _list(heading: str, names_by_reason: dict[str, list[str]]) -> None:
    if names_by_reason:
        print(heading)
    for reason, names in names_by_reason.items():
        examples = ", ".join(map(repr, names[:_EXAMPLES])) + (", ..." if len(names) > _EXAMPLES else "")
        print(f"{len(names):>9,}  {reason}: {examples}")


def main() -> None:
    # Only our own logger: urllib3's quotes whole addresses, and a download's can hold a token.
    log = logging.getLogger("stavemill")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    run_app(app)
