"""What a build can be asked for."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from stavemill.common import StavemillError
from stavemill.dataset.layout import SUBSETS
from stavemill.tokenize import ENCODINGS

QUALITY_FILTERS = ("nearly_empty", "unfinished", "exercise")
MAX_TIMEOUT_SECONDS = 86_400

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class BuildSettings:
    """The options of `pipeline build`."""

    sources: Sequence[Location] = ()
    """Collections, folders, archives or scores, as paths or fsspec URLs. With none: what is in
    collections/, or else the starter corpus."""
    out: Location = "dataset"
    """The dataset's folder or URL."""
    subset: str = "full"
    """`full` is every usable score, `metadata` those with a record, and `genre` those with a genre."""
    encoding: str | None = None
    """None keeps the encoding that `out` was built with, and is the default one in a new folder."""
    seed: int | None = None
    """Of the splits. None keeps the seed that `out` was split with, and is 0 in a new folder."""
    where: str | None = None
    """An SQL condition on the catalog's columns."""
    keep: Sequence[str] = ()
    """The quality filters to turn off, or "all"."""
    manifest: Location | None = None
    """A published manifest to rebuild. It decides the five settings above, from `subset` on."""
    workers: int | None = None
    """None: one for each core. 0: no cluster, and so no protection from a file that hangs or crashes."""
    scheduler: str | None = None
    """The address of a running Dask scheduler, to use in place of a local cluster."""
    timeout_seconds: float = 60
    """The longest that one score may take."""
    metadata: Location | Sequence[Location] | Literal[False] | None = None
    """Spreadsheets to read in place of each metadata.csv. False reads no metadata of any kind."""
    labels_from: Sequence[str] = ()
    """Templates such as "{genre}/{composer}/{title}". A score takes its labels from the first that fits its path."""
    split_by: str | None = None
    """A column, each of whose values stays in one split. None keeps the folder's own rule."""
    freeze_holdouts: bool | None = None
    """Whether new works all go to train. None keeps the folder's own rule."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Other names for spreadsheets' columns, by header, such as {"performer": "composer"}."""

    def __post_init__(self) -> None:
        # A lone string is a sequence too, and would be taken letter by letter.
        if isinstance(self.sources, str | os.PathLike):
            object.__setattr__(self, "sources", (self.sources,))
        for name in ("keep", "labels_from"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, (getattr(self, name),))
        _check_choice("subset", self.subset, SUBSETS)
        if self.encoding is not None:
            _check_choice("encoding", self.encoding, ENCODINGS)
        for name in self.keep:
            _check_choice("quality filter", name, (*QUALITY_FILTERS, "all"))
        if self.workers is not None and self.workers < 0:
            raise StavemillError(f"--workers must be 0 or more, not {self.workers}.")
        if self.workers is not None and self.scheduler:
            raise StavemillError("--workers sizes the local cluster, so leave it out with --scheduler.")
        if not 0 < self.timeout_seconds <= MAX_TIMEOUT_SECONDS:
            raise StavemillError(f"--timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS:,} seconds.")

    @property
    def sheets(self) -> Sequence[Location]:
        return (self.metadata,) if isinstance(self.metadata, str | os.PathLike) else self.metadata or ()

    def recorded(self) -> dict[str, Any]:
        """The settings that decide what a subset holds, as its manifest gives them."""
        keep = [name for name in QUALITY_FILTERS if name in self.keep or "all" in self.keep]
        return {"encoding": self.encoding, "seed": self.seed, "where": self.where, "keep": keep}


def _check_choice(what: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise StavemillError(f"There is no {what} {value!r}. Choose from: {', '.join(choices)}.")
