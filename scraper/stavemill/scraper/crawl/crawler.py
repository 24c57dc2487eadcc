"""The crawler, for those whom MuseScore has given permission."""

import logging
import re
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit
from xml.etree import ElementTree

from stavemill.common import StavemillError
from stavemill.scraper import defaults
from stavemill.scraper.collection.records import Record, dig, items, whole_number
from stavemill.scraper.collection.store import (
    MAX_SCORE_BYTES,
    WORK_FOLDER,
    Collection,
    GatherSummary,
    LeftOut,
    now_milliseconds,
    open_collection,
)
from stavemill.scraper.crawl.cookies import load_cookies
from stavemill.scraper.crawl.frontier import DESCRIBED, DONE, SKIPPED, Frontier
from stavemill.scraper.crawl.visitor import GoneError, SkippedError, Visitor, joined, login_wall, origin_of
from stavemill.scraper.http import web
from stavemill.scraper.page import MAX_PAGE_BYTES, Page, parse_page
from stavemill.scraper.score_files import SUFFIXES, is_whole

_TERMS = (
    "MuseScore's terms forbid automated access and downloading without its permission. If you have that "
    "permission, add --have-permission. If not, `scraper pdmx` gathers the MuseScore scores that are "
    "openly released, with their metadata."
)
_USUAL_DAILY_LIMIT = 20  # for a page that states none
_MAX_STATELESS_IN_A_ROW = 5
_SITEMAP = re.compile(rb"<(\w+:)?(urlset|sitemapindex)\b")

log = logging.getLogger(__name__)


def gather_site(
    urls: Sequence[str],
    out: Path = defaults.COLLECTIONS / "site",
    *,
    have_permission: bool = False,
    cookies: Path | None = None,
    delay_seconds: float = defaults.DELAY_SECONDS,
) -> GatherSummary:
    """Crawl a site into a collection, continuing any earlier crawl. Whatever stops it, its progress is kept.

    Args:
        urls: Score pages, listings or sitemaps, all on one host.
        out: The collection's folder. It is made, or added to.
        have_permission: Whether the site has allowed the crawl. Without it nothing is fetched.
        cookies: A cookies.txt with your login. Without it only metadata is gathered.
        delay_seconds: The wait between requests, unless robots.txt asks for a longer one.
    """
    if not have_permission:
        raise StavemillError(_TERMS)
    origins = {origin_of(url) for url in urls}
    origin = origins.pop() if len(origins) == 1 else None
    if origin is None:
        raise StavemillError("Give addresses on one host, each starting with https:// and with no password.")
    jar = load_cookies(cookies, str(urlsplit(origin).hostname)) if cookies else None
    database = out / WORK_FOLDER / "crawl.sqlite"
    try:
        with (
            open_collection(out, "site") as collection,
            closing(Frontier(database, origin)) as frontier,
            closing(Visitor(origin, jar, delay_seconds)) as visitor,
        ):
            crawl = _Crawl(collection, frontier, visitor, signed_in=jar is not None)
            return crawl.run([joined(origin, url) for url in urls])
    except sqlite3.Error as error:
        raise StavemillError(f"{database} cannot be used ({error}). Free some disk, or delete it.") from error


class _Crawl:
    def __init__(self, collection: Collection, frontier: Frontier, visitor: Visitor, signed_in: bool) -> None:
        self.collection, self.frontier, self.visitor = collection, frontier, visitor
        self.signed_in = signed_in
        self.left_out: LeftOut = defaultdict(list)
        self.n_stateless_in_a_row = 0

    def run(self, urls: list[str]) -> GatherSummary:
        self.collection.paths.update(self.frontier.unsaved_paths())
        self.frontier.reopen(SKIPPED)
        if self.signed_in:
            self.frontier.reopen(DESCRIBED)
        for url in urls:
            self.frontier.add(url)
        self.frontier.save()
        self.collection.begin()
        try:
            self._empty_the_queue(set(urls))
        except StavemillError as error:
            kept = f"Progress is kept in {self.collection.folder}: the same command continues from here."
            raise type(error)(f"{error} {kept}") from error
        finally:
            self.frontier.undo()
            summary = self.collection.commit(self.frontier.unsaved_records(), self.left_out)
            self.frontier.forget_unsaved()
            self.frontier.save()
        return summary

    def _empty_the_queue(self, named: set[str]) -> None:
        failures = []
        while url := self.frontier.next_url():
            if self.signed_in and (limits := self.frontier.recent_limits()):
                self._check_quota(limits[-1])  # before the page, so that it need not be fetched again
            try:
                self._visit(url)
            except SkippedError as reason:
                self.left_out[str(reason)].append(url)
                self.frontier.mark(
                    url, DONE if isinstance(reason, GoneError) and url not in named else SKIPPED
                )
                if url in named:
                    failures.append(f"{url} ({reason})")
            except StavemillError:
                self.frontier.postpone(url)
                self.frontier.save()
                raise
            self.frontier.save()
        if failures:
            raise StavemillError(f"Nothing was gathered from {', '.join(failures)}. Check the address.")

    def _visit(self, url: str) -> None:
        reply = self.visitor.fetch(url, MAX_PAGE_BYTES)
        body = _gunzipped(reply.body)
        if _SITEMAP.search(body[:2048]):
            self._follow_sitemap(reply.url, body)
            self.frontier.mark(url, DONE)
            return
        page = parse_page(body)
        if page.signed_out and (page.data is None or self.signed_in):
            raise login_wall(url, "the page does not know you")
        self._check_state(url, page)
        if page.record is None:
            self._follow_listing(reply.url, items(dig(page.data, "scores")))
            self.frontier.mark(url, DONE)
        else:
            self._gather_score(url, page, page.record)

    def _check_state(self, url: str, page: Page) -> None:
        self.n_stateless_in_a_row = self.n_stateless_in_a_row + 1 if page.data is None else 0
        if self.n_stateless_in_a_row >= _MAX_STATELESS_IN_A_ROW:
            raise StavemillError(
                f"{_MAX_STATELESS_IN_A_ROW} pages in a row, up to {url}, have no state. "
                "The site's layout may have changed: look for a newer stavemill."
            )
        if page.data is None:
            self.frontier.postpone(url)
            raise SkippedError("no state in the page")

    def _queue(self, url: str, leads_to_more: bool = False) -> None:
        if origin_of(url) == self.visitor.origin:
            self.frontier.add(url, leads_to_more)
        elif url:
            self.left_out["leads to another host"].append(url)

    def _follow_sitemap(self, url: str, body: bytes) -> None:
        try:
            root = ElementTree.fromstring(body.lstrip())
        except ElementTree.ParseError as error:
            raise SkippedError("damaged sitemap") from error
        for kind in ("url", "sitemap"):
            for location in root.iterfind(f"{{*}}{kind}/{{*}}loc"):
                self._queue(joined(url, location.text), leads_to_more=kind == "sitemap")

    def _follow_listing(self, url: str, scores: list) -> None:
        for score in scores:
            self._queue(joined(url, dig(score, "url")))
        parts = urlsplit(url)
        query = parse_qsl(parts.query)
        others = [(name, value) for name, value in query if name != "page"]
        listing = parts._replace(query=urlencode(others)).geturl()
        if self.frontier.note_listed(listing, [str(dig(score, "id")) for score in scores]):
            number = whole_number(dict(query).get("page")) or 1
            self._queue(parts._replace(query=urlencode([*others, ("page", number + 1)])).geturl(), True)

    def _gather_score(self, url: str, page: Page, record: Record) -> None:
        site_id = record["site_id"]
        record = record | {"gathered_from": self.visitor.origin, "gathered_at": now_milliseconds()}
        self.frontier.keep(record, self.collection.paths.get(site_id))
        if self.signed_in and site_id not in self.collection.paths:
            try:
                self._download(url, page, site_id)
            except SkippedError as reason:
                self.left_out[f"score not downloaded: {reason}"].append(url)
            self.frontier.keep(record, self.collection.paths.get(site_id))
        self.frontier.mark(url, DONE if self.signed_in else DESCRIBED, site_id)
        log.info("Gathered score %s", site_id)

    def _download(self, url: str, page: Page, site_id: str) -> None:
        stated = whole_number(dig(page.data, "limit_download_count"))
        limit = _USUAL_DAILY_LIMIT if stated is None else stated
        if dig(page.data, "is_download_limited"):
            raise web.StoppedError("The site says that your download quota is used up. Try again tomorrow.")
        links = {
            f".{dig(offer, 'type')}": joined(url, dig(offer, "url"))
            for offer in items(dig(page.data, "type_download_list"))
        }
        offered = [suffix for suffix in SUFFIXES if origin_of(links.get(suffix, "")) == self.visitor.origin]
        suffix = next((suffix for suffix in offered if self.visitor.allows(links[suffix])), None)
        if suffix is None:
            raise SkippedError("closed by robots.txt" if offered else "the page offers none on this host")
        self._check_quota(limit)
        # Counted first: the site may count a download that never arrives.
        self.frontier.note_download(limit)
        self.frontier.save()
        reply = self.visitor.fetch(links[suffix], MAX_SCORE_BYTES, may_leave_host=True)
        if not is_whole(reply.body, suffix):
            raise web.StoppedError(
                f"The download for {url} is not a whole {suffix} file: it may be a login wall or the "
                "quota. Check the page in a browser."
            )
        self.collection.add_score(site_id, suffix, reply.body)

    def _check_quota(self, limit: int) -> None:
        if len(self.frontier.recent_limits()) >= limit:
            raise web.StoppedError(
                f"The quota of {limit} downloads in 24 hours is used up. Try again tomorrow."
            )


def _gunzipped(body: bytes) -> bytes:
    """Sitemaps may be .gz files."""
    if not body.startswith(b"\x1f\x8b"):
        return body
    try:
        return zlib.decompressobj(wbits=31).decompress(body, MAX_PAGE_BYTES)
    except zlib.error as error:
        raise SkippedError("damaged sitemap") from error
