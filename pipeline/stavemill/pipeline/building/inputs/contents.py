"""What one source holds, whether it is a folder or an archive."""

import posixpath
from collections import Counter
from dataclasses import dataclass

from stavemill.common.folder import SKIPPED, Folder
from stavemill.common.text import as_text
from stavemill.formats.finding import choose_scores
from stavemill.pipeline.building.inputs.packs import Pack, PackFileSystem, unpack
from stavemill.pipeline.building.inputs.sources import Source
from stavemill.scraper.collection.findings import ScoreFolder
from stavemill.scraper.collection.store import WORK_FOLDER


@dataclass(frozen=True)
class Contents:
    source: Source
    folder: ScoreFolder
    names: list[str]
    scores: list[str]
    """The names that look like a score's. A JSON record among them is found out later."""
    pack: Pack | None
    """Of an archive."""

    @classmethod
    def of(cls, source: Source, out: Folder) -> "Contents":
        pack = unpack(source, out) if source.is_archive else None
        names = list(pack.files if pack else source.stamps)
        fs, root = (PackFileSystem(out, pack), PackFileSystem.ROOT) if pack else source.folder.remote()
        folder = ScoreFolder.of(fs, root, names)
        return cls(source, folder, names, choose_scores(names, folder.read_each), pack)

    @property
    def top(self) -> str:
        """What a user would write before the names: the folder's own name, or an archive's outer folders."""
        return as_text(self.pack.top if self.pack and self.pack.top else self.source.name)

    @property
    def root(self) -> str:
        """The location that the names start from."""
        return self.source.location if self.pack else self.source.folder.root

    def passed_over(self) -> Counter[str]:
        """For each thing that the build does not look into, a description, and how many files it is."""
        counts: Counter[str] = Counter()
        for name, why in self.source.passed_over.items():
            if why != SKIPPED:
                counts[f"{name}: {why}"] = 1
            elif posixpath.basename(name) != WORK_FOLDER:
                counts[_describe_clutter(name)] = _count_files(self.source.folder, name)
        for name, n_files in self.pack.clutter.items() if self.pack else ():
            counts[_describe_clutter(name)] = n_files
        return Counter(
            {as_text(f"{self.source.name}/{line}"): count for line, count in counts.items() if count}
        )


def _describe_clutter(name: str) -> str:
    return f"{name}: a folder of another program's (to use it, name it as a source)"


def _count_files(folder: Folder, name: str) -> int:
    try:
        return len(folder.stamps(name))
    except PermissionError:
        return 1
