"""Convert score files from one format to another."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Literal, NamedTuple

from stavemill import analysis
from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.outputs import Outputs
from stavemill.common.parallel import map_on_cores
from stavemill.formats.errors import ScoreError
from stavemill.formats.finding import survey_files
from stavemill.formats.losses import unread_marks
from stavemill.formats.writing import FORMAT_SUFFIX, check_can_write, to_bytes
from stavemill.pipeline.score_inputs import ScoreInput, find_inputs
from stavemill.score import Score

_NOT_SCORES = (".png", ".wav")


@dataclass(frozen=True)
class Conversion:
    """What became of one score. `message` says why it failed or was skipped."""

    source: Path
    target: Path
    status: Literal["converted", "failed", "skipped"]
    message: str = ""
    warnings: tuple[str, ...] = ()
    """The guesses that reading it took."""
    left_out: tuple[str, ...] = ()
    """The kinds of thing, such as "lyrics", that the source has and the new score file lacks."""


class _Rendered(NamedTuple):
    data: bytes
    warnings: tuple[str, ...]
    left_out: tuple[str, ...]


def convert(
    sources: Sequence[str | os.PathLike[str]],
    to: str,
    out: str | os.PathLike[str],
    overwrite: bool = False,
    report: Callable[[Conversion], None] | None = None,
    chords: bool = False,
) -> list[Conversion]:
    """Convert scores to another format. A file that fails is one failed `Conversion`, and the rest go on.

    Args:
        sources: Files, and folders of scores.
        to: `muspy`, `midi`, `musicxml`, `png` or `wav`.
        out: The folder to write in.
        overwrite: Also replace a file that stavemill did not write, or that was edited since. An input is never
            replaced.
        report: Called as each conversion ends.
        chords: Give a score that has no chord symbols those of its notes.
    """
    if to not in FORMAT_SUFFIX:
        raise StavemillError(f"Cannot convert to {to!r}. Choose from {', '.join(FORMAT_SUFFIX)}.")
    suffix, folder = FORMAT_SUFFIX[to], Path(out)
    check_can_write(suffix)
    if folder.exists() and not folder.is_dir():
        raise StavemillError(f"{folder} is a file. Give a folder for the converted scores.")
    inputs = find_inputs(sources, folder)
    conversions, outputs = [], Outputs(folder, overwrite)
    results = map_on_cores(partial(_render, suffix, chords), [item.read for item in inputs])
    for item, target, rendered in zip(inputs, _targets(inputs, folder, suffix), results, strict=True):
        conversions.append(_save(item, target, rendered, outputs))
        if report:
            report(conversions[-1])
    return conversions


def passed_over(sources: Sequence[Path], out: Path, conversions: Sequence[Conversion]) -> list[Path]:
    """What else the folders among `sources` hold: files that are no scores, and whatever was not entered."""
    known = {os.path.realpath(path) for done in conversions for path in (done.source, done.target)}
    surveys = {source: survey_files(Folder(source), Folder(out)) for source in sources if source.is_dir()}
    paths = (
        source / name for source, found in surveys.items() for name in (*found.stamps, *found.passed_over)
    )
    return [path for path in paths if os.path.realpath(path) not in known]


def _stem(name: Path) -> str:
    """A score may have no suffix, and then the end of `Op. 1` is not one."""
    return name.stem if name.suffix[1:].isalnum() and not name.suffix[1:].isdigit() else name.name


def _key(path: Path) -> str:
    """Equal for two paths that are one file on some file system."""
    return unicodedata.normalize("NFC", os.path.realpath(path)).casefold()


def _targets(inputs: list[ScoreInput], out: Path, suffix: str) -> Iterator[Path]:
    """`song.json` where that is free; else `song.mid.json`, then `song.mid-2.json`."""
    plain = [out / item.name.parent / (_stem(item.name) + suffix) for item in inputs]
    demand = Counter(map(_key, plain))
    taken = {_key(item.source) for item in inputs}
    numbers: dict[str, Iterator[int]] = {}
    for item, target in zip(inputs, plain, strict=True):
        key = _key(target)
        if key != _key(item.source) and (demand[key] > 1 or key in taken):
            base = item.name.stem if item.name.suffix.lower() == suffix else item.name.name
            endings = chain([""], (f"-{number}" for number in numbers.setdefault(key, count(2))))
            choices = (out / item.name.parent / (base + ending + suffix) for ending in endings)
            target = next(choice for choice in choices if _key(choice) not in taken)
        taken.add(_key(target))
        yield target


def _render(suffix: str, chords: bool, read: Callable[[], Score]) -> _Rendered | StavemillError:
    """The error is returned, so that a worker goes on to the next score."""
    try:
        score = read()
        left_out = () if suffix in _NOT_SCORES else tuple(unread_marks(score.source))
        data = to_bytes(analysis.with_chords(score) if chords else score, suffix)
        return _Rendered(data, score.warnings, left_out)
    except StavemillError as error:
        return error
    except MemoryError:
        return StavemillError("there is not enough memory to convert it. Free some, or split the score.")


def _save(
    item: ScoreInput, target: Path, rendered: _Rendered | StavemillError, outputs: Outputs
) -> Conversion:
    result = partial(Conversion, item.source, target)
    if isinstance(rendered, ScoreError):
        return result("skipped" if item.is_other_data(rendered) else "failed", str(rendered))
    if isinstance(rendered, StavemillError):
        return result("failed", f"{item.source}: {rendered}")
    if _key(target) == _key(item.source):
        message = f"{item.source}: converting it would replace it. Choose another --out folder."
        return result("failed" if item.was_named else "skipped", message)
    try:
        outputs.write(target.relative_to(outputs.folder), rendered.data)
    except (StavemillError, OSError) as error:
        return result("failed", f"{item.source}: {error}")
    return result("converted", warnings=rendered.warnings, left_out=rendered.left_out)
