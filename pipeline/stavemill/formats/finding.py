"""Finding the scores in a folder. Every command that takes a folder sees the same files."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from stavemill import formats
from stavemill.common.folder import Folder, Survey
from stavemill.formats.sniffing import HEAD_BYTES, sniff
from stavemill.formats.unread import describe_unread

# Tools name their folders in lower case (.git, .mscbackup), and so do few bands: .38 Special is music.
_CLUTTER_FOLDER = re.compile(
    r"\.[a-z_][a-z0-9_.-]*(?<!\.)|__MACOSX|build-state|\$RECYCLE\.BIN|@eaDir"
    r"|\.(Trash(es|-\d+)?|Apple\w+|Spotlight-V100|TemporaryItems|DocumentRevisions-V100)"
)


def find_scores(folder: str | os.PathLike[str], outside: str | os.PathLike[str] | None = None) -> list[Path]:
    """The score files at any depth in a local folder, in order of name, less those in the folder `outside`."""
    top = Folder(folder)

    def read_heads(names: Sequence[str], n_bytes: int) -> Iterator[bytes]:
        for name in names:
            head = b""
            with suppress(OSError):
                head = top.read(name, limit=n_bytes)
            yield head

    files = survey_files(top, Folder(outside) if outside else None).stamps
    return [Path(folder, name) for name in choose_scores(list(files), read_heads)]


def explain_no_scores(names: Iterable[str]) -> str:
    """What to do about a place that holds the files `names`, none of which is a score."""
    suffixes = ", ".join(sorted(formats.SCORE_SUFFIXES))
    return " ".join(describe_unread(names)) or f"A score's name ends in one of: {suffixes}."


def survey_files(folder: Folder, outside: Folder | None = None) -> Survey:
    """What is in a folder, with its clutter passed over. The folder `outside` is left out altogether."""

    def is_outside(location: str) -> bool:
        return outside is not None and outside.is_same(Folder(location))

    def is_skipped(location: str) -> bool:
        return bool(_CLUTTER_FOLDER.fullmatch(posixpath.basename(location))) or is_outside(location)

    stamps, passed_over = folder.survey(skip=is_skipped)
    passed_over = {name: why for name, why in passed_over.items() if not is_outside(folder.location(name))}
    return Survey(stamps, passed_over)


def clutter_folder_of(name: str) -> str | None:
    """The folder of a file's path that `survey_files` would not enter, if there is one."""
    *folders, _ = name.split("/")
    depths = (depth for depth, folder in enumerate(folders, 1) if _CLUTTER_FOLDER.fullmatch(folder))
    return next(("/".join(folders[:depth]) for depth in depths), None)


def choose_scores(
    names: Sequence[str], read_heads: Callable[[Sequence[str], int], Iterable[bytes]]
) -> list[str]:
    """The files that have a score's suffix, or else its contents. `read_heads` gives files' first bytes."""
    chosen, doubtful = set(), []
    for name in names:
        file = posixpath.basename(name)
        if posixpath.splitext(file)[1].lower() in formats.SCORE_SUFFIXES:
            if not file.startswith("._"):  # macOS keeps a file's attributes in such a twin.
                chosen.add(name)
        elif not file.startswith("."):  # Editors hide their backups so.
            doubtful.append(name)
    heads = zip(doubtful, read_heads(doubtful, HEAD_BYTES), strict=True)
    chosen.update(name for name, head in heads if sniff(head))
    return [name for name in names if name in chosen]
