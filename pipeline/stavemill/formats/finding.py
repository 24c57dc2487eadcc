"""Finding the scores in a folder. Every command that takes a folder sees the same files."""

import os
import posixpath
from pathlib import Path

from stavemill import formats
from stavemill.common.folder import Folder


def find_scores(folder: str | os.PathLike[str], outside: str | os.PathLike[str] | None = None) -> list[Path]:
    """The score files at any depth in a local folder, in order of name, less those in the folder `outside`."""
    names = list_files(Folder(folder), Folder(outside) if outside else None)
    return [Path(folder, name) for name in names if has_score_suffix(name)]


def list_files(folder: Folder, outside: Folder | None = None) -> dict[str, str]:
    """The stamp of each file that is not clutter, by its path from `folder`."""

    def is_passed_over(location: str) -> bool:
        is_outside = outside is not None and outside.is_same(Folder(location))
        return is_outside or _is_clutter_folder(posixpath.basename(location))

    return {name: stamp for name, stamp in folder.stamps(skip=is_passed_over).items() if not is_clutter(name)}


def has_score_suffix(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in formats.SCORE_SUFFIXES


def is_clutter(name: str) -> bool:
    """Whether a file is one that systems and editors leave about: .git/, .mscbackup/, ._song.mid."""
    *folders, file = name.split("/")
    return file.startswith("._") or any(map(_is_clutter_folder, folders))


def _is_clutter_folder(name: str) -> bool:
    return name in ("__MACOSX", "build-state") or (name.startswith(".") and name not in (".", ".."))
