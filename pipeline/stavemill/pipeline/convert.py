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

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.outputs import Outputs
from stavemill.common.parallel import map_on_cores
from stavemill.formats.errors import ScoreError
from stavemill.formats.finding import explain_no_scores, find_scores, survey_files
from stavemill.formats.losses import unread_marks
from stavemill.formats.reading import score_readers
from stavemill.formats.writing import FORMAT_SUFFIX, check_can_write, to_bytes
from stavemill.score import Score

# Folders of scores also hold metadata and settings with these suffixes.
_SHARED_SUFFIXES = (".json", ".xml")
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


class _Input(NamedTuple):
    source: Path
    name: Path
    """Relative to the output folder, still with the source's suffix."""
    read: Callable[[], Score]
    was_named: bool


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
) -> list[Conversion]:
    """Convert scores to another format. A file that fails is one failed `Conversion`, and the rest go on.

    Args:
        sources: Files, and folders of scores.
        to: `muspy`, `midi`, `musicxml`, `png` or `wav`.
        out: The folder to write in.
        overwrite: Also replace a file that stavemill did not write, or that was edited since. An input is never
            replaced.
        report: Called as each conversion ends.
    """
    if to not in FORMAT_SUFFIX:
        raise StavemillError(f"Cannot convert to {to!r}. Choose from {', '.join(FORMAT_SUFFIX)}.")
    suffix, folder = FORMAT_SUFFIX[to], Path(out)
    check_can_write(suffix)
    if folder.exists() and not folder.is_dir():
        raise StavemillError(f"{folder} is a file. Give a folder for the converted scores.")
    inputs = list(_find_inputs([Path(source) for source in sources], folder))
    if not inputs:
        remedy = explain_no_scores(file.name for source in sources for file in Path(source).rglob("*"))
        raise StavemillError(f"There are no scores in {', '.join(map(str, sources))}. {remedy}")
    conversions, outputs = [], Outputs(folder, overwrite)
    results = map_on_cores(partial(_render, suffix), [item.read for item in inputs])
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


def _find_inputs(sources: list[Path], out: Path) -> Iterator[_Input]:
    seen: set[str] = set()
    for source in sources:
        files = find_scores(source, outside=out) if os.path.isdir(source) else [source]
        for file in files:
            if (real := os.path.realpath(file)) not in seen:
                seen.add(real)
                name = Path(file.name) if file == source else file.relative_to(source)
                yield from _scores_of_file(file, name, file == source)


def _scores_of_file(file: Path, name: Path, was_named: bool) -> Iterator[_Input]:
    readers = score_readers(file)
    digits = len(str(len(readers)))
    for number, read in enumerate(readers, 1):
        numbered = name.with_stem(f"{file.stem}-{number:0{digits}}") if len(readers) > 1 else name
        yield _Input(file, numbered, read, was_named)


def _stem(name: Path) -> str:
    """A score may have no suffix, and then the end of `Op. 1` is not one."""
    return name.stem if name.suffix[1:].isalnum() and not name.suffix[1:].isdigit() else name.name


def _key(path: Path) -> str:
    """Equal for two paths that are one file on some file system."""
    return unicodedata.normalize("NFC", os.path.realpath(path)).casefold()


def _targets(inputs: list[_Input], out: Path, suffix: str) -> Iterator[Path]:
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


def _render(suffix: str, read: Callable[[], Score]) -> _Rendered | StavemillError:
    """The error is returned, so that a worker goes on to the next score."""
    try:
        score = read()
        left_out = () if suffix in _NOT_SCORES else tuple(unread_marks(score.source))
        return _Rendered(to_bytes(score, suffix), score.warnings, left_out)
    except StavemillError as error:
        return error
    except MemoryError:
        return StavemillError("there is not enough memory to convert it. Free some, or split the score.")


def _save(item: _Input, target: Path, rendered: _Rendered | StavemillError, outputs: Outputs) -> Conversion:
    result = partial(Conversion, item.source, target)
    if isinstance(rendered, ScoreError):
        is_other_data = rendered.reason == "not_a_score" and item.source.suffix.lower() in _SHARED_SUFFIXES
        return result("skipped" if is_other_data and not item.was_named else "failed", str(rendered))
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
