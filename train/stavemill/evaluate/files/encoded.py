"""Reading a user's files into tokens, on every core. The workers that import this need no torch."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from stavemill.common import StavemillError
from stavemill.common.parallel import map_on_cores
from stavemill.common.text import as_text
from stavemill.formats.errors import ScoreError
from stavemill.formats.finding import explain_no_scores, find_scores
from stavemill.formats.reading import score_readers
from stavemill.score import Score
from stavemill.score.bars import bar_edges, first_bar_number
from stavemill.score.ticks import with_lead_in
from stavemill.tokenize import Encoding, Song, get_encoding
from stavemill.tokenize.grid import Ints

Source = str | os.PathLike[str] | Score
Sources = Source | Iterable[Source]


@dataclass(frozen=True)
class Encoded:
    path: str
    song: Song
    bar_starts: Ints
    """In steps. They are the score's own bars, which an encoding may split or lack."""
    first_bar: int


@dataclass(frozen=True)
class Failed:
    path: str
    error: str

    @classmethod
    def because(cls, path: str, error: Exception) -> "Failed":
        if isinstance(error, StavemillError):
            return cls(path, error.detail if isinstance(error, ScoreError) else str(error))
        if isinstance(error, MemoryError):
            return cls(path, "it needs more memory than is free. Split it into shorter scores.")
        return cls(
            path, f"stavemill failed on it ({type(error).__name__}: {error!s:.200}). Please report this."
        )


def find_sources(sources: Sources) -> list[Path | Score]:
    """With each folder replaced by the score files in it."""
    found: list[Path | Score] = []
    for source in [sources] if isinstance(sources, str | os.PathLike | Score) else sources:
        if isinstance(source, Score):
            found.append(source)
        elif not (path := Path(source).expanduser()).is_dir():
            found.append(path)
        else:
            found += find_scores(path) or [path]
    return found


def encode_all(sources: Iterable[Path | Score], encoding: Encoding) -> Iterator[list[Encoded | Failed]]:
    """The scores of each source, in order. Only an ABC tune book has several."""
    return map_on_cores(partial(_encode_source, encoding.name, encoding.options), sources)


def _encode_source(name: str, options: Mapping[str, Any], source: Path | Score) -> list[Encoded | Failed]:
    encoding = get_encoding(name, options)
    path = (source.title or "score") if isinstance(source, Score) else as_text(str(source))
    try:
        readers = _readers(source)
    except Exception as error:
        return [Failed.because(path, error)]
    results: list[Encoded | Failed] = []
    for number, read in enumerate(readers, 1):
        label = f"{path}#{number}" if readers[1:] else path
        try:
            results.append(_encode(encoding, label, read()))
        except Exception as error:
            results.append(Failed.because(label, error))
    return results


def _readers(source: Path | Score) -> list[Callable[[], Score]]:
    if isinstance(source, Score):
        return [lambda: source]
    if source.is_dir():
        raise StavemillError(f"the folder holds no score. {explain_no_scores(os.listdir(source))}")
    return score_readers(source)


def _encode(encoding: Encoding, path: str, score: Score) -> Encoded | Failed:
    if not len(score):
        return Failed(path, "it has no notes.")
    song = encoding.encode(score)
    if not song.n_notes:
        return Failed(path, f"the {encoding.name} encoding holds none of its notes. Use another run.")
    starts = encoding.to_steps(bar_edges(with_lead_in(score))[:-1], score.resolution)
    return Encoded(path, song, starts, first_bar_number(score))
