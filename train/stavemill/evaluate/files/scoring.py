"""How surprising a run finds each of some files, and each of their bars."""

from dataclasses import dataclass
from functools import partial
from math import log

import numpy as np

from stavemill.common import StavemillError
from stavemill.evaluate.files.encoded import Encoded, Failed, Sources
from stavemill.evaluate.files.measuring import measure_files
from stavemill.evaluate.song_model import SongModel
from stavemill.model.runs import RunPath, open_run
from stavemill.tokenize import Kind

OVERLAP = 0.25


@dataclass(frozen=True)
class BarScore:
    """The cost of one bar that has notes."""

    bar: int
    """As played, with repeats written out. A pickup is bar 0."""
    n_notes: int
    """Those that start in it."""
    bits_per_note: float
    """All the bar's tokens, over its notes."""
    worst_pitch_bits: float
    """The cost of its most surprising pitch or drum, which a wrong note raises however full the bar is."""


@dataclass(frozen=True)
class FileScore:
    """The cost of one score."""

    path: str
    """A tune in a tune book has `#` and its number after it. A `Score` goes by its title."""
    bits_per_note: float | None = None
    """All its tokens, over its notes."""
    n_notes: int = 0
    """Those that the run's encoding holds."""
    bars: list[BarScore] | None = None
    """If they were asked for."""
    error: str | None = None
    """Why it could not be scored."""


def score_files(
    files: Sources,
    run: RunPath | None = None,
    bars: bool = False,
    overlap: float = OVERLAP,
    device: str = "auto",
    progress: bool = True,
) -> list[FileScore]:
    """The bits a note of each score, in the order given. One that cannot be read has an `error` instead.

    Args:
        files: Score files, folders of them, or `Score`s.
        run: By default the newest under `runs/`, or else `builtin`.
        bars: Also give each bar's bits.
        overlap: The most of a window, from 0 to 0.5, that repeats earlier music as context. More is slower.
        device: `auto`, `cpu`, `mps`, `cuda` or `cuda:N`.
        progress: Show a progress bar in a terminal or a notebook.
    """
    if not 0 <= overlap <= 0.5:
        raise StavemillError(f"--overlap must be from 0 to 0.5, not {overlap}.")
    model = SongModel(open_run(run), device)
    results = measure_files(model, files, partial(_score, model, bars, overlap), progress)
    return [FileScore(each.path, error=each.error) if isinstance(each, Failed) else each for each in results]


def _score(model: SongModel, by_bar: bool, overlap: float, file: Encoded) -> FileScore:
    encoding = model.run.encoding
    spans, examples = zip(*model.covering(file.song, overlap), strict=True)
    bits = model.nats(examples) / log(2)
    n_notes = file.song.n_notes
    if not by_bar:
        return FileScore(file.path, float(bits.sum() / n_notes), n_notes)

    offsets, steps = encoding.cuts(file.song.tokens)
    tokens, cuts = [], []
    for span, example in zip(spans, examples, strict=True):
        # A bar line says that the bar before it has no more notes, so it counts towards that bar.
        opens = np.isin(encoding.kinds[example.music], (Kind.BAR, Kind.BEAT))
        cut = offsets.searchsorted(span.start) + np.maximum(opens.cumsum() - opens - 1, 0)
        tokens.append(np.delete(example.music, example.unscored))
        cuts.append(np.delete(cut, example.unscored))
    token, bar = (
        np.concatenate(tokens),
        file.bar_starts.searchsorted(steps[np.concatenate(cuts)], "right") - 1,
    )
    totals, counts = np.bincount(bar, bits), np.bincount(bar[encoding.ends_note[token]])
    worst, is_pitch = np.zeros(len(totals)), np.isin(encoding.kinds[token], (Kind.PITCH, Kind.DRUM))
    np.maximum.at(worst, bar[is_pitch], bits[is_pitch])
    bars = [
        BarScore(file.first_bar + index, count, float(totals[index] / count), float(worst[index]))
        for index, count in enumerate(counts.tolist())
        if count
    ]
    return FileScore(file.path, float(bits.sum() / n_notes), n_notes, bars)
