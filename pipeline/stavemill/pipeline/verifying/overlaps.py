"""Which scores of one dataset or folder are in another."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.parallel import map_on_cores
from stavemill.common.text import as_text
from stavemill.dataset import layout
from stavemill.dataset.opening import Dataset, open_dataset
from stavemill.dataset.works.fingerprints import (
    FINGERPRINT_WIDTH,
    Fingerprints,
    fingerprint,
    join_fingerprints,
    notes_hash,
)
from stavemill.formats import ScoreError
from stavemill.formats.finding import find_scores, survey_files
from stavemill.formats.reading import score_readers
from stavemill.pipeline.verifying.leaks import songs_with_fingerprints
from stavemill.pipeline.verifying.pairing import MOST_PARTNERS, pair_scores
from stavemill.scraper.collection.metadata import read_metadata

_SCORES = pl.Schema(dict.fromkeys(("path", "id", "split", "notes_hash", "title", "composer"), pl.String()))
_SONGS_A_TASK = 256


@dataclass(frozen=True)
class Overlap:
    matches: pl.DataFrame
    """A row for each pair, the strongest first: a_path, b_path, match, strength, and for a dataset the
    song's split and id. A `match` is "same notes", "clear", "likely", "same title" or "same work"."""
    n_scores: tuple[int, int]
    """Compared, of A and of B."""
    n_matched: tuple[int, int]
    notes: list[str]
    """What could not be compared in full."""


@dataclass(frozen=True)
class _Side:
    scores: pl.DataFrame
    fingerprints: Fingerprints
    notes: list[str] = field(default_factory=list)


def overlap(a: str | os.PathLike[str], b: str | os.PathLike[str]) -> Overlap:
    """List the pairs of scores, one from each side, that have matching notes or one title and composer.

    Args:
        a: A dataset or a release with data (all its songs), a local folder of scores, or one score.
        b: Another.
    """
    for each in map(Folder, (a, b)):
        if each.kind() is None:
            raise StavemillError(f"{each} does not exist. Name a dataset, a folder of scores or a score.")
    one, other = _open(a), _open(b)
    scores = pl.concat([one.scores, other.scores])
    pairs, is_cut = pair_scores(
        scores, len(one.scores), join_fingerprints((one.fingerprints, other.fingerprints))
    )
    found = pairs.hstack(scores[pairs["a_row"]].select(pl.all().name.prefix("a_")))
    found = found.hstack(scores[pairs["b_row"]].select(pl.all().name.prefix("b_")))
    notes = one.notes + other.notes
    if is_cut:
        notes.append(
            f"Where both sides have over {MOST_PARTNERS} versions of a piece, only some of their pairs are listed."
        )
    of_datasets = [
        f"{letter}_{name}"
        for letter, side in (("a", one), ("b", other))
        for name in ("split", "id")
        if not side.scores["id"].has_nulls()
    ]
    matches = found.select("a_path", "b_path", "match", pl.col("strength").round(1), *of_datasets)
    return Overlap(
        matches.sort(-pl.col("strength"), "a_path", "b_path", nulls_last=True),
        (len(one.scores), len(other.scores)),
        (found["a_row"].n_unique(), found["b_row"].n_unique()),
        notes,
    )


def _open(location: str | os.PathLike[str]) -> _Side:
    folder = Folder(location)
    if built := layout.built_subsets(folder):
        return _of_dataset([open_dataset(location, subset) for subset in built])
    if folder.exists(layout.RELEASE):
        return _of_dataset([open_dataset(location)])
    if not folder.is_local:
        raise StavemillError(f"There is no dataset at {folder}. Build one from it, and compare that.")
    return _of_files(Path(folder.root), str(folder))


def _of_dataset(subsets: list[Dataset]) -> _Side:
    songs, fingerprints = songs_with_fingerprints(subsets, _SCORES.names())
    if all(subset.manifest["format_version"] > 1 for subset in subsets):
        return _Side(songs, fingerprints)
    tasks = (ids.to_series().to_list() for ids in songs.select("id").iter_slices(_SONGS_A_TASK))
    try:
        return _Side(songs, join_fingerprints(list(map_on_cores(partial(_from_scores, subsets[0]), tasks))))
    except StavemillError:
        lack = (
            "has fingerprints of format version 1 and lacks its MusPy files, so only close copies are found"
        )
        return _Side(songs, fingerprints, [f"{subsets[0].path} {lack}. Run `pipeline build` on it again."])


def _from_scores(dataset: Dataset, ids: list[str]) -> Fingerprints:
    return np.stack([fingerprint(dataset.score(each)) for each in ids])


def _of_files(root: Path, given: str) -> _Side:
    files = [root] if root.is_file() else find_scores(root)
    names = [file.relative_to(root.parent if root.is_file() else root).as_posix() for file in files]
    described, notes = ({}, []) if root.is_file() else _described(root, names)
    rows, prints, failures = [], [], []
    for name, results in zip(map(as_text, names), map_on_cores(_read_file, files), strict=True):
        title, composer = described.get(name, (None, None))
        for number, result in enumerate(results, 1):
            path = name + (f"#{number}" if len(results) > 1 else "")
            if isinstance(result, str):
                failures.append(f"{path} ({result})")
            else:
                # The title that metadata gives to a tune book is not its tunes'.
                own_title = title if title and len(results) == 1 else result.title
                rows.append((path, None, None, result.notes_hash, own_title, composer or result.composer))
                prints.append(result.fingerprint)
    if not rows:
        raise StavemillError(f"There is no readable score in {given}. Check the path.")
    if failures:
        notes.append(f"Not read in {given}: {len(failures):,}, such as {failures[0]}.")
    matrix = np.frombuffer(b"".join(prints), np.uint8).reshape(-1, FINGERPRINT_WIDTH)
    return _Side(pl.DataFrame(rows, _SCORES, orient="row"), matrix, notes)


def _described(root: Path, scores: list[str]) -> tuple[dict[str, tuple[str | None, str | None]], list[str]]:
    """The title and composer that a folder's metadata gives each file, or a note of why it cannot be read."""
    folder = Folder(root)
    try:
        records = read_metadata(*folder.remote(), list(survey_files(folder).stamps), scores).records
    except StavemillError as error:
        return {}, [f"Titles were taken from the scores alone. {error}"]
    rows = pl.DataFrame(records).select("path", "title", "composer").rows()
    return {path: (title, composer) for path, title, composer in rows}, []


class _Read(NamedTuple):
    notes_hash: str
    fingerprint: bytes
    title: str | None
    composer: str | None


def _read_file(file: Path) -> list[_Read | str]:
    """Each score of a file, or the reason that it could not be read."""
    results: list[_Read | str] = []
    for read in score_readers(file):
        try:
            score = read()
        except ScoreError as error:
            # Metadata often lies beside scores as JSON.
            if error.reason != "not_a_score" or file.suffix.lower() != ".json":
                results.append(error.reason)
            continue
        title, composer = (text and as_text(text) for text in (score.title, score.composer))
        found = _Read(notes_hash(score), fingerprint(score).tobytes(), title, composer)
        results.append(found if len(score) else "no_notes")
    return results
