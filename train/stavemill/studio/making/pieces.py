"""The pieces on disk: a folder of numbered samples, as `train generate` writes them. None is ever replaced."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stavemill.analysis.harmony import find_chords
from stavemill.common import StavemillError
from stavemill.common.format_versions import parse_versioned
from stavemill.formats import read
from stavemill.formats.editing import own_format
from stavemill.generate import Sample, save_samples
from stavemill.generate.output import FORMAT_VERSION, RECORD_SUFFIX
from stavemill.score import ChordSymbol, Score
from stavemill.score.bars import bar_edges, first_bar_number
from stavemill.score.chords import NO_CHORD
from stavemill.score.parts import part_of_track
from stavemill.studio.playback import as_heard

DEFAULT_FOLDER = Path("pieces")
MAX_TAKES = 4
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

    @cached_property
    def guessed_chords(self) -> tuple[ChordSymbol, ...]:
        """The analysed chords as a lead sheet has them: each lasts through rests, until a whole bar is silent."""
        found, edges = find_chords(self.score), bar_edges(self.score)
        symbols: list[ChordSymbol] = []
        for symbol, end in zip(found, [*(each.tick for each in found[1:]), edges[-1]], strict=False):
            if symbol.chord == NO_CHORD:
                barlines = edges[(edges >= symbol.tick) & (edges <= end)]
                symbols += [ChordSymbol(int(barlines[0]), NO_CHORD)] if len(barlines) > 1 else []
            elif not symbols or symbols[-1].chord != symbol.chord:
                symbols.append(symbol)
        return tuple(symbols)

    @cached_property
    def typed_chords(self) -> dict[int, str]:
        """What the user typed over the guesses, in this version or an earlier one."""
        first = first_bar_number(self.score)
        bars = range(first, first + len(bar_edges(self.score)) - 1)
        return {
            int(bar): text for bar, text in self.record.get("typed_chords", {}).items() if int(bar) in bars
        }


def _read_record(path: Path) -> dict[str, Any]:
    remedy = "Restore it from a copy, or open the piece's own file as a score."
    return parse_versioned(path.read_bytes(), FORMAT_VERSION, path, "record", remedy)


@lru_cache(maxsize=24)
def _read(number: int, record_path: Path, scores: tuple[Path, ...], *written_at: int) -> StoredPiece:
    """`written_at` only keys the cache."""
    record = _read_record(record_path)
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

    def takes_of(self, piece: StoredPiece) -> list[int]:
        """The pieces that one order made, with this one. Another program may have taken a number between them."""
        takes, batch = [], piece.record.get("batch")
        for number in range(piece.number - 2 * MAX_TAKES, piece.number + 2 * MAX_TAKES) if batch else ():
            with suppress(StavemillError, OSError):
                takes += [number] * (_read_record(self.path(number, RECORD_SUFFIX)).get("batch") == batch)
        return takes

    def add(self, samples: Sequence[Sample]) -> int:
        """Keep each under the next free number, with the user's own file if it has one. Returns the first number."""
        own = own_format(samples[0].score.source)
        saved = save_samples(samples, self.folder, ["muspy", "midi", own or "midi"])
        return int(saved[0].record.name.removeprefix("sample-").removesuffix(RECORD_SUFFIX))
