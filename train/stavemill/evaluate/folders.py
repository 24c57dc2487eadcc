"""The sample measures for any folder of scores, such as another model's output."""

import os
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from stavemill import formats
from stavemill.common import StavemillError
from stavemill.common.parallel import map_on_cores
from stavemill.dataset import Dataset, open_dataset
from stavemill.evaluate.measures.two_sample import told_apart
from stavemill.evaluate.pieces import Descriptor, describe_piece, describe_songs, mean_quality, metrics_of
from stavemill.evaluate.results import FolderResult, Options
from stavemill.evaluate.training_songs import measure_copying, training_songs_in
from stavemill.formats.finding import find_scores
from stavemill.formats.reading import score_readers
from stavemill.generate.output import RECORD_SUFFIX

# Notation comes first: MIDI may hold played and not written times, and JSON may be metadata.
_LATE_SUFFIXES = {".mid": 1, ".midi": 1, ".json": 2}


@dataclass
class _Measured:
    metrics: list[list[float]] = field(default_factory=list)
    descriptors: list[Descriptor] = field(default_factory=list)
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
        every.unreadable |= measured.unreadable
    if not every.metrics:
        suffixes = ", ".join(sorted(formats.SCORE_SUFFIXES))
        reasons = "".join(f"{name}: {reason}. " for name, reason in list(every.unreadable.items())[:3])
        raise StavemillError(f"{folder} holds no score that can be read. {reasons}Scores end in {suffixes}.")

    result = FolderResult(str(folder), mean_quality(every.metrics), every.unreadable)
    if dataset is None:
        return result
    real = describe_songs(dataset, dataset.songs(options.split))
    apart = told_apart([each.features for each in every.descriptors], [each.features for each in real])
    result = replace(result, data=str(dataset.path), told_apart=apart)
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
    measured = _Measured()
    for path in paths:
        readers = score_readers(path)
        for number, read in enumerate(readers, 1):
            try:
                score = read()
            except formats.ScoreError as error:
                name = path.relative_to(folder).as_posix()
                measured.unreadable[f"{name}#{number}" if readers[1:] else name] = error.reason
                continue
            measured.metrics.append(metrics_of(score))
            if dataset is not None:
                # On the dataset's grid, or finer timing alone would give the scores away.
                encoding = dataset.tokenizer
                measured.descriptors.append(describe_piece(encoding.decode(encoding.encode(score).tokens)))
        if measured.metrics:
            break
    return measured
