"""Table 2's figures for any folder of scores."""

import os
from collections.abc import Iterator
from pathlib import Path

from stavemill import formats
from stavemill.common import StavemillError
from stavemill.evaluate.measures.quality import measure_quality
from stavemill.evaluate.results import FolderResult
from stavemill.formats.finding import find_scores
from stavemill.formats.reading import score_readers
from stavemill.generate.output import RECORD_SUFFIX
from stavemill.score import Score


def evaluate_folder(folder: str | os.PathLike[str]) -> FolderResult:
    """Measure every score under a folder. One saved under one name in several formats counts once."""
    folder = Path(folder)
    if not folder.is_dir():
        raise StavemillError(f"{folder} is not a folder. Give --scores a folder that holds score files.")
    unreadable: dict[str, str] = {}
    measured = set()

    def scores() -> Iterator[Score]:
        for path in _score_files(folder):
            if path.with_suffix("") in measured:
                continue
            readers = score_readers(path)
            for number, read in enumerate(readers, 1):
                try:
                    yield read()
                    measured.add(path.with_suffix(""))
                except formats.ScoreError as error:
                    name = path.relative_to(folder).as_posix()
                    unreadable[f"{name}#{number}" if readers[1:] else name] = error.reason

    quality = measure_quality(scores())
    if not measured:
        suffixes = ", ".join(sorted(formats.SCORE_SUFFIXES))
        reasons = "".join(f"{name}: {reason}. " for name, reason in list(unreadable.items())[:3])
        raise StavemillError(f"{folder} holds no score that can be read. {reasons}Scores end in {suffixes}.")
    return FolderResult(str(folder), quality, unreadable)


def _score_files(folder: Path) -> list[Path]:
    """Notation comes first: MIDI may hold played and not written times, and JSON may be metadata."""
    paths = [path for path in find_scores(folder) if not path.name.endswith(RECORD_SUFFIX)]
    rank = {".mid": 1, ".midi": 1, ".json": 2}
    return sorted(paths, key=lambda path: (rank.get(path.suffix.lower(), 0), path))
