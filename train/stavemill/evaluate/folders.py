"""The sample measures for any folder of scores, such as another model's output."""

import os
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stavemill import formats
from stavemill.common import StavemillError
from stavemill.common.format_versions import parse_versioned
from stavemill.common.parallel import map_on_cores
from stavemill.dataset import Dataset, open_dataset
from stavemill.evaluate.new_music import after_prompt, borrowed_share, find_borrowings, new_music
from stavemill.evaluate.pieces import (
    Descriptor,
    describe_piece,
    describe_songs,
    mean_quality,
    metrics_of,
    tell_apart,
)
from stavemill.evaluate.results import FolderResult, Options
from stavemill.evaluate.training_songs import measure_copying, training_songs_in
from stavemill.formats.finding import find_scores
from stavemill.formats.reading import score_readers
from stavemill.generate.output import FORMAT_VERSION, RECORD_SUFFIX

# Notation comes first: MIDI may hold played and not written times, and JSON may be metadata.
_LATE_SUFFIXES = {".mid": 1, ".midi": 1, ".json": 2}


@dataclass
class _Measured:
    metrics: list[list[float]] = field(default_factory=list)
    descriptors: list[Descriptor] = field(default_factory=list)
    tokens: list[NDArray[np.uint16]] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)


def evaluate_folder(folder: str | os.PathLike[str], options: Options | None = None) -> FolderResult:
    """Measure every score under a folder. One saved under one name in several formats counts once.

    Args:
        folder: The folder to search, with its subfolders.
        options: With `data`, the scores are also compared with that dataset's training songs and its `split`.
    """
    folder, options = Path(folder), (options or Options()).checked()
    if not folder.is_dir():
        raise StavemillError(f"{folder} is not a folder. Give --scores a folder that holds score files.")
    dataset = open_dataset(options.data, options.subset) if options.data else None
    every = _Measured()
    for measured in map_on_cores(partial(_measure, folder, dataset), _formats_of_each_score(folder)):
        every.metrics += measured.metrics
        every.descriptors += measured.descriptors
        every.tokens += measured.tokens
        every.unreadable |= measured.unreadable
    if not every.metrics:
        suffixes = ", ".join(sorted(formats.SCORE_SUFFIXES))
        reasons = "".join(f"{name}: {reason}. " for name, reason in list(every.unreadable.items())[:3])
        raise StavemillError(
            f"{folder} holds no score that can be read and measured. {reasons}Scores end in {suffixes}."
        )

    if dataset is None:
        return FolderResult(str(folder), mean_quality(every.metrics), every.unreadable)
    from stavemill.evaluate.distances import Distances  # The workers import this module, and need no torch.

    held_out = dataset.songs(options.split)
    borrowings = find_borrowings([each.passages for each in every.descriptors], dataset, held_out)
    for index, borrowing in enumerate(borrowings):
        if borrowing:
            new = new_music(dataset.tokenizer.decode(every.tokens[index]), borrowing.onsets)
            every.metrics[index], every.descriptors[index] = metrics_of(new), describe_piece(new, borrowing)
    real = describe_songs(dataset, held_out)
    order = np.random.default_rng(options.seed).permutation(len(every.descriptors))
    drawn = [every.descriptors[index] for index in order[: options.n_samples]]  # As many as a run's samples.
    result = FolderResult(
        str(folder),
        mean_quality(every.metrics),
        every.unreadable,
        str(dataset.path),
        tell_apart(every.descriptors, real),
        borrowed=borrowed_share(borrowings),
        frechet_distance=Distances(options.device).between(drawn, real),
    )
    if options.copying:
        training = training_songs_in(dataset, dataset.songs("train"))
        result = replace(result, copying=measure_copying([every.descriptors], [training], [dataset])[0])
    return result


def _formats_of_each_score(folder: Path) -> list[list[Path]]:
    by_name = defaultdict(list)
    for path in find_scores(folder):
        if not path.name.endswith(RECORD_SUFFIX):
            has_suffix = path.suffix.lower() in formats.SCORE_SUFFIXES
            by_name[path.with_suffix("") if has_suffix else path].append(path)
    return [
        sorted(paths, key=lambda path: _LATE_SUFFIXES.get(path.suffix.lower(), 0))
        for paths in by_name.values()
    ]


def _measure(folder: Path, dataset: Dataset | None, paths: list[Path]) -> _Measured:
    """The scores of the first of `paths` that can be read."""
    measured, name = _Measured(), paths[0].relative_to(folder).as_posix()
    try:
        record = _record_of(paths[0])
    except StavemillError:
        return _Measured(unreadable={name: "unreadable_record"})
    if record.get("task") in ("accompany", "rewrite"):
        return _Measured(unreadable={name: "mixed_with_given_notes"})
    for path in paths:
        readers = score_readers(path)
        for number, read in enumerate(readers, 1):
            try:
                score = read()
            except formats.ScoreError as error:
                name = path.relative_to(folder).as_posix()
                measured.unreadable[f"{name}#{number}" if readers[1:] else name] = error.reason
                continue
            if record.get("prompt_notes"):
                score = after_prompt(score, record["prompt_notes"])
            measured.metrics.append(metrics_of(score))
            if dataset is not None:
                # On the dataset's grid, or finer timing alone would give the scores away.
                measured.tokens.append(dataset.tokenizer.encode(score).tokens)
                measured.descriptors.append(describe_piece(dataset.tokenizer.decode(measured.tokens[-1])))
        if measured.metrics:
            break
    return measured


def _record_of(score: Path) -> dict[str, Any]:
    """How `train generate` or the studio made a score. Empty for any other."""
    file = score.with_suffix(RECORD_SUFFIX)
    return parse_versioned(file.read_bytes(), FORMAT_VERSION, file, "record") if file.is_file() else {}
