"""Which scores of one dataset or folder are in another."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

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
from stavemill.dataset.works.grouping import find_works
from stavemill.dataset.works.strengths import CLEAR, MATCH, STRONGEST
from stavemill.formats import ScoreError
from stavemill.formats.finding import find_scores
from stavemill.formats.reading import score_readers
from stavemill.pipeline.verifying.leaks import songs_with_fingerprints

_SCORES = pl.Schema(dict.fromkeys(("path", "id", "split", "notes_hash"), pl.String()))
_SONGS_A_TASK = 256


@dataclass(frozen=True)
class Overlap:
    matches: pl.DataFrame
    """A row for each pair, the strongest first: a_path, b_path, match, strength, and for a dataset the
    song's split and id. A `match` is "same notes", "clear" or "likely"."""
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
    """List the pairs of scores, one from each side, whose notes match.

    Args:
        a: A dataset or a release with data (all its songs), a local folder of scores, or one score.
        b: Another.
    """
    for each in map(Folder, (a, b)):
        if each.kind() is None:
            raise StavemillError(f"{each} does not exist. Name a dataset, a folder of scores or a score.")
    one, other = _open(a), _open(b)
    works = find_works(join_fingerprints((one.fingerprints, other.fingerprints)))
    scores = pl.concat([one.scores, other.scores]).with_columns(original=works.original).with_row_index("row")
    left = scores.head(len(one.scores)).select(pl.all().name.prefix("a_"))
    right = scores.tail(len(other.scores)).select(pl.all().name.prefix("b_"))

    first, second, strength = works.matches
    is_match = (strength >= CLEAR) | ((works.label[first] == works.label[second]) & (strength >= MATCH))
    first, second, strength = works.matches.where(is_match)
    originals = np.unique(works.original)
    pairs = pl.DataFrame(
        {
            "a_original": np.concatenate((first, second, originals)),
            "b_original": np.concatenate((second, first, originals)),
            "strength": np.concatenate((strength, strength, np.full(len(originals), STRONGEST))),
        }
    )
    alike = left.join(pairs, "a_original").join(right, "b_original").select("a_row", "b_row", "strength")
    copies = left.join(right, left_on="a_notes_hash", right_on="b_notes_hash")
    found = pl.concat([copies.select("a_row", "b_row", strength=pl.lit(STRONGEST)), alike])
    found = found.unique(["a_row", "b_row"], keep="first").join(left, "a_row").join(right, "b_row")
    match = (
        pl.when(pl.col("a_notes_hash") == pl.col("b_notes_hash")).then(pl.lit("same notes"))
        .when(pl.col("strength") >= CLEAR).then(pl.lit("clear"))
        .otherwise(pl.lit("likely"))
    )  # fmt: skip
    of_datasets = [
        f"{letter}_{name}"
        for letter, side in (("a", one), ("b", other))
        for name in ("split", "id")
        if not side.scores["id"].has_nulls()
    ]
    matches = found.select(
        "a_path", "b_path", match.alias("match"), pl.col("strength").round(1), *of_datasets
    )
    return Overlap(
        matches.sort(-pl.col("strength"), "a_path", "b_path"),
        (len(left), len(right)),
        (found["a_row"].n_unique(), found["b_row"].n_unique()),
        one.notes + other.notes,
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
    if all(subset.manifest["format_version"] == layout.FORMAT_VERSION for subset in subsets):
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
    rows, prints, failures = [], [], []
    for file, results in zip(files, map_on_cores(_read_file, files), strict=True):
        name = as_text(file.relative_to(root.parent if root.is_file() else root).as_posix())
        for number, result in enumerate(results, 1):
            path = name + (f"#{number}" if len(results) > 1 else "")
            if isinstance(result, str):
                failures.append(f"{path} ({result})")
            else:
                rows.append((path, None, None, result[0]))
                prints.append(result[1])
    if not rows:
        raise StavemillError(f"There is no readable score in {given}. Check the path.")
    notes = [f"Not read in {given}: {len(failures):,}, such as {failures[0]}."] if failures else []
    matrix = np.frombuffer(b"".join(prints), np.uint8).reshape(-1, FINGERPRINT_WIDTH)
    return _Side(pl.DataFrame(rows, _SCORES, orient="row"), matrix, notes)


def _read_file(file: Path) -> list[tuple[str, bytes] | str]:
    """For each score of a file, its notes_hash and fingerprint, or the reason that it has none."""
    results: list[tuple[str, bytes] | str] = []
    for read in score_readers(file):
        try:
            score = read()
            results.append((notes_hash(score), fingerprint(score).tobytes()) if len(score) else "no_notes")
        except ScoreError as error:
            # Metadata often lies beside scores as JSON.
            if error.reason != "not_a_score" or file.suffix.lower() != ".json":
                results.append(error.reason)
    return results
