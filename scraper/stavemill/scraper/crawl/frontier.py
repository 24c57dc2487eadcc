"""A crawl's progress in SQLite: what is waiting, what is done, and the downloads of the last day.

It holds no cookie and no download link, since both belong to the user's account.
"""

import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

import orjson

from stavemill.scraper.collection.records import Record
from stavemill.scraper.page import id_in_url

WAITING, DONE = "waiting", "done"
SKIPPED = "skipped"  # gave nothing, and is tried again by the next run
DESCRIBED = "described"  # read without a login, so a run with one returns for the score
_DAY_SECONDS = 86_400
_SCHEMA = """
CREATE TABLE IF NOT EXISTS addresses (
    origin TEXT, key TEXT, url TEXT, state TEXT, turn INTEGER, PRIMARY KEY (origin, key));
CREATE INDEX IF NOT EXISTS queue ON addresses (origin, state, turn);
CREATE TABLE IF NOT EXISTS listed (listing TEXT, site_id TEXT, PRIMARY KEY (listing, site_id));
CREATE TABLE IF NOT EXISTS unsaved (site_id TEXT PRIMARY KEY, path TEXT, record BLOB);
CREATE TABLE IF NOT EXISTS downloads (origin TEXT, unix_seconds REAL, daily_limit INTEGER);
"""


def _key(url: str) -> str:
    """A score has several addresses, and is fetched by only one."""
    return id_in_url(url) or url


class Frontier:
    """Changes last only once `save` is called, so a page and all that it led to are saved together."""

    def __init__(self, path: Path, origin: str) -> None:
        self._origin = origin
        self._database = sqlite3.connect(path)
        self._database.executescript(_SCHEMA)
        self._run = self._database.execute

    def save(self) -> None:
        self._database.commit()

    def undo(self) -> None:
        self._database.rollback()

    def close(self) -> None:
        self._database.close()

    def reopen(self, state: str) -> None:
        self._run(
            "UPDATE addresses SET state = ? WHERE origin = ? AND state = ?", (WAITING, self._origin, state)
        )

    def add(self, url: str, leads_to_more: bool = False) -> None:
        """Queue `url` if it is new. Scores go before further listings, which keeps the queue short."""
        row = (self._origin, _key(url), url, WAITING, 1 if leads_to_more else 0)
        self._run("INSERT OR IGNORE INTO addresses VALUES (?, ?, ?, ?, ?)", row)

    def next_url(self) -> str | None:
        query = "SELECT url FROM addresses WHERE origin = ? AND state = ? ORDER BY turn, rowid LIMIT 1"
        row = self._run(query, (self._origin, WAITING)).fetchone()
        return row[0] if row else None

    def mark(self, url: str, state: str, site_id: str | None = None) -> None:
        """Set the state of `url`, and of the score that turned out to be there."""
        for key in {_key(url), site_id or _key(url)}:
            self._run(
                "INSERT INTO addresses VALUES (?, ?, ?, ?, 0) "
                "ON CONFLICT (origin, key) DO UPDATE SET state = excluded.state",
                (self._origin, key, url, state),
            )

    def postpone(self, url: str) -> None:
        """Move `url` to the back, so that one refused page does not hold up the rest on every run."""
        self._run(
            "UPDATE addresses SET turn = turn + 2 WHERE origin = ? AND key = ?", (self._origin, _key(url))
        )

    def note_listed(self, listing: str, site_ids: list[str]) -> bool:
        """Whether any of these scores is new to this listing."""
        rows = [(listing, site_id) for site_id in site_ids]
        return self._database.executemany("INSERT OR IGNORE INTO listed VALUES (?, ?)", rows).rowcount > 0

    def keep(self, record: Record, path: str | None) -> None:
        """Hold a record, and the path of its score, until the collection has them."""
        self._run(
            "INSERT OR REPLACE INTO unsaved VALUES (?, ?, ?)", (record["site_id"], path, orjson.dumps(record))
        )

    def unsaved_paths(self) -> dict[str, str]:
        return dict(self._run("SELECT site_id, path FROM unsaved WHERE path IS NOT NULL"))

    def unsaved_records(self) -> Iterator[Record]:
        return (orjson.loads(record) for (record,) in self._run("SELECT record FROM unsaved"))

    def forget_unsaved(self) -> None:
        self._run("DELETE FROM unsaved")

    def note_download(self, daily_limit: int) -> None:
        self._run("INSERT INTO downloads VALUES (?, ?, ?)", (self._origin, time.time(), daily_limit))

    def recent_limits(self) -> list[int]:
        """The limit that the site stated at each download of the last 24 hours, oldest first."""
        query = "SELECT daily_limit FROM downloads WHERE origin = ? AND unix_seconds > ? ORDER BY rowid"
        return [limit for (limit,) in self._run(query, (self._origin, time.time() - _DAY_SECONDS))]
