"""Score pages that a user saved from a browser, paired with the scores that they downloaded."""

import email
import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from stavemill.common import StavemillError
from stavemill.scraper import defaults
from stavemill.scraper.collection.records import LICENSE_UNCONFIRMED, Record
from stavemill.scraper.collection.store import MAX_SCORE_BYTES, GatherSummary, LeftOut, open_collection
from stavemill.scraper.page import MAX_PAGE_BYTES, parse_page
from stavemill.scraper.score_files import SUFFIXES, is_whole, source_id

_SINGLE_FILE_SUFFIXES = (".mhtml", ".mht")
_PAGE_SUFFIXES = (".html", ".htm", *_SINGLE_FILE_SUFFIXES)
_BY_TITLE = "paired by title alone, so the licence is unconfirmed: give it its page's name"


def gather_pages(files: Sequence[Path], out: Path = defaults.COLLECTIONS / "pages") -> GatherSummary:
    """Add saved pages to a collection, each with its score if that is given or lies beside it.

    Args:
        files: Pages, scores, or folders of them.
        out: The collection's folder. It is made, or added to.
    """
    if missing := [file for file in files if not file.exists()]:
        raise StavemillError(f"{missing[0]} does not exist. Name saved pages, scores, or folders of them.")
    named = [file for file in files if not file.is_dir()]
    folders = [file for file in files if file.is_dir()]
    left_out: LeftOut = defaultdict(list)
    page_files = [file for file in named if file.suffix.lower() not in SUFFIXES]
    pages = _read_pages([*page_files, *_files_in(folders, _PAGE_SUFFIXES)], left_out)
    if not pages:
        causes = "".join(f" {names[0]}: {reason}." for reason, names in left_out.items())
        raise StavemillError(f"No score page was found.{causes} Save each score's page as 'HTML only'.")
    given = [file for file in named if file.suffix.lower() in SUFFIXES] + _files_in(folders, SUFFIXES)
    beside = _files_in({page.parent for page in pages}, SUFFIXES)
    pairs = _pair(pages, list(dict.fromkeys(given + beside)), set(given), left_out)
    with open_collection(out, "pages") as collection:
        guessed, confirmed = {}, []
        for site_id, (score, is_guess) in pairs.items():
            if is_guess and site_id not in collection.paths:
                guessed[site_id] = str(score)
            collection.add_score(site_id, score.suffix.lower(), data := score.read_bytes())
            if not is_guess and (out / collection.paths[site_id]).read_bytes() == data:
                confirmed.append(site_id)
        left_out["no score file found, so only the record was kept"] = [
            str(page) for page, record in pages.items() if record["site_id"] not in collection.paths
        ]
        newest_first = sorted(pages.values(), key=lambda record: -record["gathered_at"])
        doubts = [
            {"site_id": site_id, "license": LICENSE_UNCONFIRMED, "gathered_at": None} for site_id in guessed
        ]
        summary = collection.commit([*doubts, *newest_first], left_out, confirmed)
    return replace(summary, guessed={_BY_TITLE: list(guessed.values())} if guessed else {})


def _files_in(folders: Iterable[Path], suffixes: tuple[str, ...]) -> list[Path]:
    found = (file for folder in folders for file in folder.iterdir() if not file.name.startswith("."))
    return sorted(file for file in found if file.suffix.lower() in suffixes and file.is_file())


def _read_pages(files: list[Path], left_out: LeftOut) -> dict[Path, Record]:
    pages = {}
    for file in dict.fromkeys(files):
        if file.stat().st_size > MAX_PAGE_BYTES:
            left_out[f"larger than {MAX_PAGE_BYTES >> 20} MB"].append(str(file))
            continue
        page = parse_page(_html(file))
        if page.record is None:
            left_out["not a score's page" if page.data else "no score data in the page"].append(str(file))
            continue
        if page.data is None:
            left_out["no state in the page, so no genre, rating or licence"].append(str(file))
        saved_at = int(file.stat().st_mtime) * 1000
        pages[file] = page.record | {"gathered_from": "saved page", "gathered_at": saved_at}
    return pages


def _html(file: Path) -> bytes:
    if file.suffix.lower() not in _SINGLE_FILE_SUFFIXES:
        return file.read_bytes()
    parts = email.message_from_bytes(file.read_bytes()).walk()
    bodies = (part.get_payload(decode=True) for part in parts if part.get_content_type() == "text/html")
    return next((body for body in bodies if isinstance(body, bytes)), b"")


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def _pair(
    pages: dict[Path, Record], scores: list[Path], given: set[Path], left_out: LeftOut
) -> dict[str, tuple[Path, bool]]:
    """The best score file for each id, and whether only its title says so. Doubt pairs nothing."""
    ids = {record["site_id"] for record in pages.values()}
    by_stem, by_title = defaultdict(set), defaultdict(set)
    for page, record in pages.items():
        by_stem[page.stem.casefold()].add(record["site_id"])
        by_title[_letters(record["title"] or "") or None].add(record["site_id"])
    # id -> (whether it is a guess, strength of the evidence, format) -> content -> file
    candidates: defaultdict = defaultdict(lambda: defaultdict(dict))
    for score in scores:
        data = score.read_bytes() if score.stat().st_size <= MAX_SCORE_BYTES else b""
        source = source_id(data)
        evidence = [
            ids & {source},
            set() if source else by_stem[score.stem.casefold()],
            set() if source else ids & set(re.findall(r"^[0-9]+$|[0-9]{5,}", score.stem)),
            set() if source else by_title[_letters(score.stem)],
        ]
        strength, fits = next(((n, fits) for n, fits in enumerate(evidence) if fits), (0, set()))
        if len(fits) > 1:
            left_out["fits several pages: give it its page's name"].append(str(score))
        elif fits and not is_whole(data, score.suffix.lower()):
            left_out["not a whole score file: download it again"].append(str(score))
        elif fits:
            rank = (strength == len(evidence) - 1, strength, SUFFIXES.index(score.suffix.lower()))
            candidates[min(fits)][rank][hashlib.sha256(data).digest()] = score
        elif score in given:
            left_out["fits no page: give it its page's name"].append(str(score))
    pairs = {}
    for site_id, ranked in candidates.items():
        is_guess, *_ = best_rank = min(ranked)
        best = list(ranked[best_rank].values())
        if len(best) == 1:
            pairs[site_id] = best[0], is_guess
        else:
            left_out["different scores fit one page: keep one"] += map(str, best)
    return pairs
