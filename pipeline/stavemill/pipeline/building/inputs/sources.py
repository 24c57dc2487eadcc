"""Finding a build's sources and listing their files."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset.layout import CATALOG, built_subsets
from stavemill.formats.finding import list_files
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


def describe_locations(locations: Sequence[Location]) -> str:
    n_more = len(locations) - _MOST_NAMED
    return ", ".join(map(str, locations[:_MOST_NAMED])) + (f" and {n_more:,} more" if n_more > 0 else "")


def default_sources(out: Folder) -> tuple[list[Location], str]:
    """The sources of a build that names none, and words to tell the user which they are."""
    if os.path.isdir(COLLECTIONS):
        entries = sorted(path for path in Path(COLLECTIONS).iterdir() if not path.name.startswith("."))
        if entries and all(path.is_dir() or path.name.lower().endswith(ARCHIVE_SUFFIXES) for path in entries):
            return list(entries), describe_locations(entries)
        if entries:
            return [COLLECTIONS], f"{COLLECTIONS}/"

    from stavemill.dataset.arrow_copy import user_cache
    from stavemill.pipeline.starter import write_starter_corpus

    home = Path(out.location("build-state")) if out.is_local else user_cache()
    return [write_starter_corpus(home / STARTER)], f"the starter corpus, as {COLLECTIONS}/ holds nothing"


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
                f"{given} does not exist. A source is a folder of scores or an archive of one."
            )
        if kind == "directory":
            sources.append(Source(name, given, _list_folder(given, out), root))
        elif name.lower().endswith(ARCHIVE_SUFFIXES):
            sources.append(Source(name, Folder(parent), {name: given.stamp()}, root, is_archive=True))
        else:
            named_in[parent][name] = given.stamp()
    for parent, stamps in named_in.items():
        location = f"{parent}/{next(iter(stamps))}" if len(stamps) == 1 else f"the files named in {parent}"
        sources.append(Source(posixpath.basename(parent), Folder(parent), stamps, location))
    return sorted(sources, key=lambda source: (source.name, source.folder.root))


def _list_folder(given: Folder, out: Folder) -> dict[str, str]:
    if given.is_same(out):
        raise StavemillError(f"{given} is both a source and the output. Choose another --out.")
    return list_files(given, outside=out)


def check_none_forgotten(sources: Sequence[Source], out: Folder) -> None:
    """Keep the default sources from replacing a dataset that was built from quite other ones."""
    if not built_subsets(out) or not out.exists(CATALOG):
        return
    earlier = set(out.table(CATALOG, ["source"])["source"].drop_null().unique().to_pylist()) - {STARTER}
    if earlier and earlier.isdisjoint(source.name for source in sources):
        raise StavemillError(
            f"{out} was built from {describe_locations(sorted(earlier))}, and this command names no source. "
            "Name the sources to build from, or choose another --out."
        )
