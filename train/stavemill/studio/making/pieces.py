"""The pieces on disk: a folder of numbered samples, as `train generate` writes them. None is ever replaced."""

import os
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stavemill.common import StavemillError
from stavemill.common.format_versions import parse_versioned
from stavemill.formats import read
from stavemill.formats.editing import own_format
from stavemill.generate import Sample, save_samples
from stavemill.generate.output import FORMAT_VERSION, RECORD_SUFFIX
from stavemill.score import Score
from stavemill.score.parts import part_of_track
from stavemill.studio.playback import as_heard

DEFAULT_FOLDER = Path("pieces")
_SCORE_SUFFIXES = (".json", ".mxl", ".musicxml", ".mid")
"""In order of preference: the format that loses least comes first. The user's own file goes before them all."""
_RECORD_NAME = re.compile(rf"sample-(\d+){re.escape(RECORD_SUFFIX)}")


@dataclass(frozen=True)
class StoredPiece:
    number: int
    score: Score
    record: dict[str, Any]

    @cached_property
    def part_of_track(self) -> NDArray[np.int64]:
        return part_of_track(self.score)

    @cached_property
    def heard(self) -> Score:
        return as_heard(self.score)


@lru_cache(maxsize=24)
def _read(number: int, record_path: Path, scores: tuple[Path, ...], *written_at: int) -> StoredPiece:
    """`written_at` only keys the cache."""
    remedy = "Restore it from a copy, or open the piece's own file as a score."
    record = parse_versioned(record_path.read_bytes(), FORMAT_VERSION, record_path, "record", remedy)
    own = [path for path in scores if path.suffix == record.get("own_file")]
    return StoredPiece(number, read(own[0]) if own else read(scores[0]).with_source(None), record)


class Pieces:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, number: int, suffix: str) -> Path:
        return self.folder / f"sample-{number:04d}{suffix}"

    def numbers(self) -> list[int]:
        """Those with a record and a score, newest first."""
        names = set(os.listdir(self.folder)) if self.folder.is_dir() else set()
        recorded = (int(match[1]) for name in names if (match := _RECORD_NAME.fullmatch(name)))
        whole = (n for n in recorded if any(f"sample-{n:04d}{suffix}" in names for suffix in _SCORE_SUFFIXES))
        return sorted(whole, reverse=True)

    def open(self, number: int) -> StoredPiece:
        record = self.path(number, RECORD_SUFFIX)
        present = {
            suffix: path for suffix in _SCORE_SUFFIXES if (path := self.path(number, suffix)).is_file()
        }
        if not (present and record.is_file()):
            raise StavemillError(
                f"Piece {number} is no longer in {self.folder}. Put its files back, or open another."
            )
        written_at = (path.stat().st_mtime_ns for path in (record, *present.values()))
        return _read(number, record, tuple(present.values()), *written_at)

    def add(self, sample: Sample) -> int:
        """Keep a piece under the next free number, with the user's own file if it was made from one."""
        own = own_format(sample.score.source)
        (saved,) = save_samples([sample], self.folder, ["muspy", "midi", own or "midi"])
        return int(saved.record.name.removeprefix("sample-").removesuffix(RECORD_SUFFIX))
