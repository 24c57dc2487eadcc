"""Writing among a user's own files: only what stavemill wrote, and nobody has edited since, is replaced.

The hash of each file written is noted in a ledger in the user's cache, so that a folder of results holds
nothing else. Without the ledger a file counts as the user's, which is the safe side.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from stavemill.common.errors import StavemillError
from stavemill.common.files import atomic_write, make_folder, remove_stale_partials, replace_file, user_cache

OVERWRITE_REMEDY = "Move it away, or use --overwrite to replace it."


class ForeignFileError(StavemillError):
    """A file is in the way that stavemill did not write, or that was edited since."""


class Outputs:
    """The files that a command writes in one folder, named by their paths from it.

    `known` gives the SHA-256 of files that the folder's own record says stavemill wrote.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        overwrite: bool = False,
        known: Mapping[str, str] | None = None,
        remedy: str = OVERWRITE_REMEDY,
    ) -> None:
        self.folder = Path(folder)
        self._overwrite, self._known, self._remedy = overwrite, known or {}, remedy
        self._ledgers: dict[Path, _Ledger] = {}

    def is_ours(self, name: str | Path) -> bool:
        """Whether the file is there, just as stavemill wrote it."""
        path = self.folder / name
        if path.is_symlink() or not path.is_file():
            return False
        sha256 = _sha256(path)
        return sha256 == self._known.get(Path(name).as_posix()) or self._ledger(path).has(path.name, sha256)

    def check(self, *names: str | Path) -> None:
        """Refuse unless all these names are free or ours. Call it before long work, or to write all or none."""
        for name in names:
            if os.path.lexists(self.folder / name) and not self._overwrite and not self.is_ours(name):
                raise ForeignFileError(
                    f"{self.folder / name} exists, and stavemill did not write it or it was edited since. "
                    f"{self._remedy}"
                )

    def write(self, name: str | Path, data: bytes) -> Path:
        """Write a file atomically. One that already holds `data` is left as it is."""
        path = self.folder / name
        self._ledger(path)
        if not (path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data):
            with self.writing(name) as partial:
                partial.write_bytes(data)
        return path

    @contextmanager
    def writing(self, name: str | Path) -> Iterator[Path]:
        """Yield a temporary path, which takes the name if the block succeeds."""
        path = self.folder / name
        make_folder(path.parent)
        with atomic_write(path) as partial:
            yield partial
            self._check_and_record(partial, name)

    def move_in(self, finished: Path, name: str | Path) -> None:
        """Rename a whole file, from the same disk, into the folder."""
        make_folder((self.folder / name).parent)
        self._check_and_record(finished, name)
        replace_file(finished, self.folder / name)

    def remove(self, name: str | Path) -> bool:
        """Delete a file if it is ours, and say whether it was. `overwrite` makes no difference."""
        if is_ours := self.is_ours(name):
            (self.folder / name).unlink()
        return is_ours

    def _check_and_record(self, finished: Path, name: str | Path) -> None:
        """Record the hash before the rename, so that a kill between the two leaves the file known as ours."""
        path, sha256 = self.folder / name, _sha256(finished)
        if not (path.is_file() and _sha256(path) == sha256):
            self.check(name)
        self._ledger(path).add(path.name, sha256)

    def _ledger(self, path: Path) -> "_Ledger":
        """The ledger of the file's folder. The first call also removes stale temporary files there."""
        if path.parent not in self._ledgers:
            remove_stale_partials(path.parent)
            self._ledgers[path.parent] = _Ledger(path.parent)
        return self._ledgers[path.parent]


def write_output(
    path: str | os.PathLike[str], data: bytes, overwrite: bool = False, remedy: str = OVERWRITE_REMEDY
) -> Path:
    """`Outputs.write`, for a single file."""
    path = Path(path)
    return Outputs(path.parent, overwrite, remedy=remedy).write(path.name, data)


class _Ledger:
    """A line for each name and content ever written in one folder. Several processes may append at once."""

    def __init__(self, folder: Path) -> None:
        self._file = user_cache() / "written" / _digest(os.path.realpath(folder))

    @cached_property
    def _lines(self) -> set[str]:
        try:
            return set(self._file.read_text("ascii", "ignore").split())
        except OSError:
            return set()

    def has(self, name: str, sha256: str) -> bool:
        return _digest(f"{name}/{sha256}") in self._lines

    def add(self, name: str, sha256: str) -> None:
        if not self.has(name, sha256):
            line = _digest(f"{name}/{sha256}")
            self._lines.add(line)
            with suppress(OSError):  # A home that is read-only must not stop the command.
                self._file.parent.mkdir(parents=True, exist_ok=True)
                with self._file.open("a") as ledger:
                    ledger.write(f"{line}\n")


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
