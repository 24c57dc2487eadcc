"""Finding a build's sources and listing their files."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stavemill.common import StavemillError
from stavemill.common.files import user_cache
from stavemill.common.folder import Folder
from stavemill.formats.finding import clutter_folder_of, survey_files
from stavemill.pipeline.building.settings import Location

COLLECTIONS = "collections"
STARTER = "starter"
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".txz")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Source:
    name: str
    """The last part of its path, which is all that the catalog keeps."""
    folder: Folder
    stamps: dict[str, str]
    """Of each file in `folder` that belongs to the source. An archive has one: its own."""
    location: str
    """For messages."""
    is_archive: bool = False
    is_loose: bool = False
    """Whether it is files that were named one by one."""
    passed_over: dict[str, str] = field(default_factory=dict)


def describe_locations(locations: Sequence[Location]) -> str:
    n_more = len(locations) - _MOST_NAMED
    return ", ".join(map(str, locations[:_MOST_NAMED])) + (f" and {n_more:,} more" if n_more > 0 else "")


def default_sources(out: Folder) -> tuple[list[Location], str]:
    """The sources of a build that names none, and words to tell the user which they are."""
    if os.path.isdir(COLLECTIONS):
        entries = sorted(path for path in Path(COLLECTIONS).iterdir() if not _is_hidden(path))
        if entries and all(path.is_dir() or path.name.lower().endswith(ARCHIVE_SUFFIXES) for path in entries):
            return list(entries), describe_locations(entries)
        if entries:
            return [COLLECTIONS], f"{COLLECTIONS}/"

    from stavemill.pipeline.starter import write_starter_corpus

    home = Path(out.location("build-state")) if out.is_local else user_cache()
    return [write_starter_corpus(home / STARTER)], f"the starter corpus, as {COLLECTIONS}/ holds nothing"


def _is_hidden(path: Path) -> bool:
    return bool(clutter_folder_of(f"{path.name}/")) if path.is_dir() else path.name.startswith(".")


def list_sources(locations: Sequence[Location], out: Folder) -> list[Source]:
    """List each source once, in an order that does not depend on how they were given.

    Files named one by one, as by `scores/*`, are one source for each folder, so that a metadata.csv
    among them describes the others.
    """
    sources, named_in = [], defaultdict[str, dict[str, str]](dict)
    for root, given in sorted({each.root: each for each in map(Folder, locations)}.items()):
        kind, (parent, name) = given.kind(), posixpath.split(root)
        if kind is None:
            raise StavemillError(
                f"{given} does not exist as a file or folder. A source is a folder of scores or an archive of one."
            )
        if kind == "directory":
            if given.is_same(out):
                raise StavemillError(f"{given} is both a source and the output. Choose another --out.")
            stamps, passed_over = survey_files(given, outside=out)
            sources.append(Source(name, given, stamps, root, passed_over=passed_over))
        elif name.lower().endswith(ARCHIVE_SUFFIXES):
            sources.append(Source(name, Folder(parent), {name: given.stamp()}, root, is_archive=True))
        else:
            named_in[parent][name] = given.stamp()
    for parent, stamps in named_in.items():
        location = f"{parent}/{next(iter(stamps))}" if len(stamps) == 1 else f"the files named in {parent}"
        sources.append(Source(posixpath.basename(parent), Folder(parent), stamps, location, is_loose=True))
    return sorted(sources, key=lambda source: (source.name, source.folder.root))
