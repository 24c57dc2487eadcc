"""The scores in the files and folders that a command is given."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stavemill.common import StavemillError
from stavemill.formats.errors import ScoreError
from stavemill.formats.finding import explain_no_scores, find_scores
from stavemill.formats.reading import score_readers
from stavemill.score import Score

# Folders of scores also hold metadata and settings with these suffixes.
_SHARED_SUFFIXES = (".json", ".xml")


class ScoreInput(NamedTuple):
    source: Path
    name: Path
    """Relative to the folder that was given, with a tune's number before the suffix."""
    read: Callable[[], Score]
    was_named: bool
    tune: int | None
    """Its number, in a file of several."""

    def is_other_data(self, error: ScoreError) -> bool:
        """Whether a file that could not be read was never meant as a score."""
        is_shared = self.source.suffix.lower() in _SHARED_SUFFIXES
        return error.reason == "not_a_score" and is_shared and not self.was_named


def find_inputs(sources: Sequence[str | os.PathLike[str]], outside: Path | None = None) -> list[ScoreInput]:
    """Each score once, less those in the folder `outside`. It is an error if there are none."""
    inputs: list[ScoreInput] = []
    seen: set[str] = set()
    for source in map(Path, sources):
        for file in find_scores(source, outside) if os.path.isdir(source) else [source]:
            if (real := os.path.realpath(file)) not in seen:
                seen.add(real)
                name = Path(file.name) if file == source else file.relative_to(source)
                inputs += _scores_of_file(file, name, file == source)
    if not inputs:
        remedy = explain_no_scores(file.name for source in sources for file in Path(source).rglob("*"))
        raise StavemillError(f"There are no scores in {', '.join(map(str, sources))}. {remedy}")
    return inputs


def _scores_of_file(file: Path, name: Path, was_named: bool) -> Iterator[ScoreInput]:
    readers = score_readers(file)
    digits, is_book = len(str(len(readers))), len(readers) > 1
    for number, read in enumerate(readers, 1):
        numbered = name.with_stem(f"{file.stem}-{number:0{digits}}") if is_book else name
        yield ScoreInput(file, numbered, read, was_named, number if is_book else None)
