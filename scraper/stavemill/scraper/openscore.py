"""OpenScore's Lieder and string quartets, from the archives of their GitHub repositories."""

import csv
import logging
import re
from pathlib import Path

from stavemill.common import StavemillError
from stavemill.common.outputs import Outputs
from stavemill.common.text import decode_text
from stavemill.scraper import defaults
from stavemill.scraper.collection.records import Record
from stavemill.scraper.collection.store import Collection, GatherSummary, exclusive, open_collection
from stavemill.scraper.http import web
from stavemill.scraper.http.download import RemoteFile, download
from stavemill.scraper.unpacking import REFUSED, open_download

_REPOSITORIES = ("Lieder", "StringQuartets")
_SUFFIXES = (".mxl", ".mscz", ".mscx")  # best first: the .mxl is MuseScore's own reading of the others
_SCORE = re.compile(
    r"[^/]+/scores/(?P<composer>[^/]+)/(?:.+/)?(?P<title>[^/]+)/"
    r"(?:lc|sq)(?P<id>[0-9]{1,20})(?P<suffix>\.mxl|\.mscz|\.mscx)"
)

log = logging.getLogger(__name__)


def gather_openscore(
    out: Path = defaults.COLLECTIONS / "openscore",
    *,
    downloads: Path = defaults.DOWNLOADS,
    base_url: str = defaults.GITHUB_ARCHIVES_URL,
) -> GatherSummary:
    """Add one copy of each OpenScore song and quartet to a collection.

    Args:
        out: The collection's folder. It is made, or added to.
        downloads: Where archives are downloaded to.
        base_url: Where the repositories' archives are served.
    """
    folder = downloads / "openscore"
    archives = {name: folder / f"{name}.tar.gz" for name in _REPOSITORIES}
    records: list[Record] = []
    refused: list[str] = []
    fetched = Outputs(folder)  # An archive that the user put there is read, and never deleted.
    with exclusive(folder):
        _download_missing(archives, base_url, fetched)
        surveys = {name: _survey(archive, refused, fetched) for name, archive in archives.items()}
        with open_collection(out, "openscore") as collection:
            for name, (best, rows) in surveys.items():
                _add_scores(collection, archives[name], best)
                records += [_record(match, rows.get(match["id"], {}), name) for match in best.values()]
            summary = collection.commit(records, {REFUSED: refused})
        # The branch moves, so the next run should fetch it again.
        for archive in archives.values():
            fetched.remove(archive.name)
    return summary


def _download_missing(archives: dict[str, Path], base_url: str, fetched: Outputs) -> None:
    missing = {name: archive for name, archive in archives.items() if not archive.exists()}
    if missing:
        log.info(
            "GitHub serves OpenScore as whole repositories: over 400 MB to download, of which about 38 MB is "
            "kept. An archive that breaks off cannot resume and starts again; a finished one is kept until "
            "the import ends."
        )
    with web.new_session() as session:
        for name, archive in missing.items():
            url = f"{base_url.rstrip('/')}/OpenScore/{name}/tar.gz/refs/heads/main"
            fetched.move_in(download(session, RemoteFile(url), archive), archive.name)


def _survey(
    archive: Path, refused: list[str], fetched: Outputs
) -> tuple[dict[str, re.Match], dict[str, dict[str, str]]]:
    """The best copy of each score, by its name in the archive, and the repository's table, by id."""
    copies, rows = [], {}
    try:
        with open_download(archive, refused) as files:
            for name, read in files:
                if match := _SCORE.fullmatch(name):
                    copies.append(match)
                elif name.partition("/")[2] == "data/scores.tsv":
                    lines = decode_text(read()).splitlines()
                    table = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
                    rows = {row.get("id", ""): row for row in table}
        if not copies:
            raise StavemillError(f"{archive} holds no OpenScore scores. Check --base-url.")
    except StavemillError:
        fetched.remove(archive.name)
        raise
    copies.sort(key=lambda match: _SUFFIXES.index(match["suffix"]), reverse=True)
    best = {match["id"]: match for match in copies}
    return {match.string: match for match in best.values()}, rows


def _add_scores(collection: Collection, archive: Path, best: dict[str, re.Match]) -> None:
    with open_download(archive, []) as files:
        for name, read in files:
            if match := best.get(name):
                collection.add_score(match["id"], match["suffix"], read())


def _record(match: re.Match, row: dict[str, str], repository: str) -> Record:
    """The table lacks some songs, so the folders' names stand in."""
    return {
        "site_id": match["id"],
        "url": row.get("link") or None,
        "title": row.get("name") or re.sub(r"^[0-9]+_", "", match["title"]).replace("_", " "),
        "composer": match["composer"].replace("_", " "),
        "genres": ["classical"],
        "license": "cc-zero",
        "gathered_from": f"OpenScore/{repository}",
    }
