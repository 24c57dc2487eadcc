"""Streams a downloaded .tar.gz, with a progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stavemill.common.archives import ArchivedFile, open_tar
from stavemill.scraper.collection.store import MAX_SCORE_BYTES
from stavemill.scraper.http.byte_bars import byte_bars

REFUSED = "a link, too large, or pointing outside the archive"


@contextmanager
def open_download(path: Path, refused: list[str]) -> Iterator[Iterator[tuple[str, Callable[[], bytes]]]]:
    """Each file's name, and a function that reads it. The names of those that are `REFUSED` go to `refused`."""

    def accepted(files: Iterator[ArchivedFile]) -> Iterator[tuple[str, Callable[[], bytes]]]:
        for file in files:
            is_outside = file.name.startswith("/") or ".." in file.name.split("/")
            if is_outside or file.read is None or file.n_bytes > MAX_SCORE_BYTES:
                refused.append(file.name)
            else:
                yield file.name.removeprefix("./"), file.read

    with (
        byte_bars() as bars,
        bars.open(path, "rb", description=f"Reading {path.name}") as compressed,
        open_tar(compressed, str(path)) as files,
    ):
        yield accepted(files)
