"""The listening test's samples, listeners and marks, in one SQLite file."""

import json
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stavemill.common import StavemillError, make_folder
from stavemill.common.format_versions import check_format_version

FORMAT_VERSION = 2
DEFAULT_PATH = Path("runs/listening.sqlite3")
CRITERIA = ("coherence", "harmony", "arrangement", "adherence", "overall")
QUALITY = ("coherence", "harmony", "arrangement", "overall")
REAL_MUSIC = "real-music"
"""The id of the hidden reference, which is stored as a run."""

Marks = Mapping[str, int]


class StaleMarks(StavemillError):
    """Marks from a page that has not seen the listener's latest."""


@dataclass(frozen=True)
class RatedRun:
    id: str
    """Follows the weights, so that a run which trains on is not credited with its earlier self's ratings."""
    name: str
    controls: tuple[str, ...]
    encoding: str
    n_parameters: int
    n_training_songs: int
    encoding_options: dict[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class StoredSample:
    id: str
    """Random, so that it says nothing of the run."""
    run: str
    condition: dict[str, list[str]]
    tokens: list[int]


@dataclass(frozen=True)
class Listener:
    id: str
    samples: list[str]
    """Fixed when they begin, whichever runs the studio is later started with."""
    has_seen_conditions: bool
    marks: dict[str, Marks]
    """By sample."""
    rated_at: str | None
    """When they last saved, in ISO 8601."""

    def marks_for(self, sample: str, criteria: Sequence[str]) -> Marks | None:
        given = self.marks.get(sample, {})
        return {name: given[name] for name in criteria} if given.keys() >= set(criteria) else None

    def is_finished(self, samples: Mapping[str, StoredSample]) -> bool:
        return all(
            self.marks_for(key, CRITERIA if samples[key].condition else QUALITY) for key in self.samples
        )


def _create_version_1(database: sqlite3.Connection) -> None:
    database.execute(
        "CREATE TABLE runs (id TEXT PRIMARY KEY, name TEXT, controls TEXT, encoding TEXT, "
        "n_parameters INTEGER, n_training_songs INTEGER)"
    )
    database.execute(
        "CREATE TABLE samples (id TEXT PRIMARY KEY, run TEXT, condition TEXT, tokens TEXT, record TEXT)"
    )
    database.execute(
        f"CREATE TABLE ratings (listener TEXT, sample TEXT, {', '.join(f'{name} INTEGER' for name in CRITERIA)}, "
        "rated_at TEXT DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (listener, sample))"
    )


def _upgrade_to_version_2(database: sqlite3.Connection) -> None:
    database.execute("ALTER TABLE runs ADD COLUMN encoding_options TEXT DEFAULT '{}'")
    database.execute(
        "CREATE TABLE listeners (id TEXT PRIMARY KEY, samples TEXT, has_seen_conditions INTEGER)"
    )
    run_of = dict(database.execute("SELECT id, run FROM samples").fetchall())
    query = "SELECT listener, group_concat(sample) FROM ratings GROUP BY listener"
    for listener, joined in database.execute(query).fetchall():
        # Version 1 did not store what a listener was given. Whoever rated whole runs only had finished.
        rated = joined.split(",")
        runs = {run_of[sample] for sample in rated}
        is_finished = len(rated) == sum(run in runs for run in run_of.values())
        given = rated if is_finished else list(run_of)
        database.execute("INSERT INTO listeners VALUES (?, ?, ?)", (listener, json.dumps(given), is_finished))


_UPGRADES = (_create_version_1, _upgrade_to_version_2)


def _read_listeners(database: sqlite3.Connection) -> dict[str, Listener]:
    listeners = {}
    query = f"SELECT sample, rated_at, {', '.join(CRITERIA)} FROM ratings WHERE listener = ?"
    for key, samples, has_seen_conditions in database.execute("SELECT * FROM listeners").fetchall():
        rows = database.execute(query, [key]).fetchall()
        marks: dict[str, Marks] = {
            sample: {name: mark for name, mark in zip(CRITERIA, given, strict=True) if mark}
            for sample, _, *given in rows
        }
        rated_at = max((row[1].replace(" ", "T") + "Z" for row in rows), default=None)
        listeners[key] = Listener(key, json.loads(samples), bool(has_seen_conditions), marks, rated_at)
    return listeners


class Ratings:
    """Each call opens the file for itself, so threads and processes can share it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def _open(self, *, to_write: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction, at today's version. Reading works on a copy, so it never changes an old file."""
        if to_write:
            make_folder(self.path.parent)
        try:
            with closing(sqlite3.connect(self.path if to_write else ":memory:")) as database, database:
                if not to_write and self.path.exists():
                    with closing(sqlite3.connect(self.path)) as stored:
                        stored.backup(database)
                database.execute("BEGIN IMMEDIATE")
                self._upgrade(database)
                yield database
        except sqlite3.DatabaseError as error:
            raise StavemillError(
                f"{self.path} cannot hold ratings: {error}. Check the --ratings path."
            ) from error

    def _upgrade(self, database: sqlite3.Connection) -> None:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        check_format_version(version, FORMAT_VERSION, self.path)
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        if tables and not (version and tables >= {"runs", "samples", "ratings"}):
            raise StavemillError(f"{self.path} is another program's database. Give --ratings a new file.")
        for upgrade in _UPGRADES[version:]:
            upgrade(database)
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def runs(self) -> dict[str, RatedRun]:
        with self._open() as database:
            rows = database.execute("SELECT * FROM runs ORDER BY rowid").fetchall()
        return {
            key: RatedRun(
                key, name, tuple(json.loads(controls)), encoding, size, n_songs, json.loads(options)
            )
            for key, name, controls, encoding, size, n_songs, options in rows
        }

    def add_run(
        self, run: RatedRun, samples: Sequence[tuple[Mapping[str, Any], list[int], dict[str, Any]]]
    ) -> None:
        """Store a run with the condition, tokens and record of each sample, unless it is already there."""
        controls, options = json.dumps(run.controls), json.dumps(run.encoding_options)
        row = (run.id, run.name, controls, run.encoding, run.n_parameters, run.n_training_songs, options)
        with self._open(to_write=True) as database:
            if database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", row).rowcount:
                rows = [(secrets.token_hex(8), run.id, *map(json.dumps, sample)) for sample in samples]
                database.executemany("INSERT INTO samples VALUES (?, ?, ?, ?, ?)", rows)

    def samples(self) -> dict[str, StoredSample]:
        with self._open() as database:
            rows = database.execute("SELECT id, run, condition, tokens FROM samples").fetchall()
        return {row[0]: StoredSample(row[0], row[1], json.loads(row[2]), json.loads(row[3])) for row in rows}

    def listeners(self) -> dict[str, Listener]:
        with self._open() as database:
            return _read_listeners(database)

    def add_listener(self, samples: Sequence[str]) -> str:
        key = secrets.token_hex(8)
        with self._open(to_write=True) as database:
            database.execute("INSERT INTO listeners VALUES (?, ?, FALSE)", (key, json.dumps(samples)))
        return key

    def show_conditions(self, listener: str) -> None:
        with self._open(to_write=True) as database:
            database.execute("UPDATE listeners SET has_seen_conditions = TRUE WHERE id = ?", [listener])

    def rate(
        self,
        listener: str,
        sample: str,
        marks: Marks,
        replaces: Marks | None = None,
        unanswered: Sequence[Marks] = (),
    ) -> None:
        """Store marks, if those stored are the ones that they replace, or `unanswered` ones from the same page.

        Sending them twice is harmless.
        """
        names = [name for name in CRITERIA if name in marks]
        with self._open(to_write=True) as database:
            stored = _read_listeners(database)[listener]
            if stored.marks_for(sample, names) not in (replaces, marks, *unanswered):
                raise StaleMarks(
                    "You rated that piece in another tab, and those answers stand. Press Back to change them."
                )
            where = (listener, sample)
            database.execute("INSERT OR IGNORE INTO ratings (listener, sample) VALUES (?, ?)", where)
            database.execute(
                f"UPDATE ratings SET {', '.join(f'{name} = ?' for name in names)}, "
                "rated_at = CURRENT_TIMESTAMP WHERE listener = ? AND sample = ?",
                (*(marks[name] for name in names), *where),
            )
