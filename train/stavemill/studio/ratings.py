"""The listening test's samples and ratings, in one SQLite file."""

import json
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stavemill.common import StavemillError, make_folder
from stavemill.common.format_versions import check_format_version

FORMAT_VERSION = 1
DEFAULT_PATH = Path("runs/listening.sqlite3")
CRITERIA = ("coherence", "harmony", "arrangement", "adherence", "overall")

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS runs (
    id TEXT PRIMARY KEY, name TEXT, controls TEXT, encoding TEXT,
    n_parameters INTEGER, n_training_songs INTEGER
);
CREATE TABLE IF NOT EXISTS samples (id TEXT PRIMARY KEY, run TEXT, condition TEXT, tokens TEXT, record TEXT);
CREATE TABLE IF NOT EXISTS ratings (
    listener TEXT, sample TEXT, {", ".join(f"{name} INTEGER" for name in CRITERIA)},
    rated_at TEXT DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (listener, sample)
);
PRAGMA user_version = {FORMAT_VERSION};
"""


@dataclass(frozen=True)
class RatedRun:
    id: str
    """Follows the weights, so that a run which trains on is not credited with its earlier self's ratings."""
    name: str
    controls: tuple[str, ...]
    encoding: str
    n_parameters: int
    n_training_songs: int


@dataclass(frozen=True)
class StoredSample:
    id: str
    """Random, so that it says nothing of the run."""
    run: str
    condition: dict[str, list[str]]
    tokens: list[int]


class Ratings:
    """Each call opens the file for itself, so threads and processes can share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        make_folder(path.parent)
        with self._open() as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            check_format_version(version, FORMAT_VERSION, path)
            if not version and database.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise StavemillError(f"{path} is another program's database. Give --ratings a new file.")
            if not version:
                database.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path)) as database, database:
                database.row_factory = sqlite3.Row
                yield database
        except sqlite3.DatabaseError as error:
            raise StavemillError(
                f"{self.path} cannot hold ratings: {error}. Check the --ratings path."
            ) from error

    def runs(self) -> list[RatedRun]:
        with self._open() as database:
            rows = database.execute("SELECT * FROM runs ORDER BY rowid").fetchall()
        return [
            RatedRun(key, name, tuple(json.loads(controls)), *rest) for key, name, controls, *rest in rows
        ]

    def add_run(
        self, run: RatedRun, samples: Sequence[tuple[Mapping[str, Any], list[int], dict[str, Any]]]
    ) -> None:
        """Store a run with the condition, tokens and record of each sample, unless it is already there."""
        row = (
            run.id,
            run.name,
            json.dumps(run.controls),
            run.encoding,
            run.n_parameters,
            run.n_training_songs,
        )
        with self._open() as database:
            if database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, ?, ?)", row).rowcount:
                rows = [(secrets.token_hex(8), run.id, *map(json.dumps, sample)) for sample in samples]
                database.executemany("INSERT INTO samples VALUES (?, ?, ?, ?, ?)", rows)

    def samples(self) -> dict[str, StoredSample]:
        with self._open() as database:
            rows = database.execute("SELECT id, run, condition, tokens FROM samples").fetchall()
        return {row[0]: StoredSample(row[0], row[1], json.loads(row[2]), json.loads(row[3])) for row in rows}

    def rate(self, listener: str, sample: str, marks: Mapping[str, int]) -> None:
        """Store a listener's marks for a sample, in place of any earlier ones."""
        with self._open() as database:
            database.execute(
                "INSERT OR REPLACE INTO ratings VALUES (?, ?, ?, ?, ?, ?, ?, CURRENT_TIMESTAMP)",
                (listener, sample, *map(marks.get, CRITERIA)),
            )

    def rated_by(self, listener: str) -> set[str]:
        with self._open() as database:
            return {
                row[0]
                for row in database.execute("SELECT sample FROM ratings WHERE listener = ?", [listener])
            }

    def of_run(self, run: str) -> list[dict[str, Any]]:
        query = "SELECT ratings.* FROM ratings JOIN samples ON sample = samples.id WHERE run = ?"
        with self._open() as database:
            return [dict(row) for row in database.execute(query, [run])]
