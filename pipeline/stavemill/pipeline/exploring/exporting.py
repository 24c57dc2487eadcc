"""Writing chosen scores of a dataset as files."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from stavemill.common import StavemillError, make_folder
from stavemill.common.outputs import Outputs
from stavemill.common.parallel import map_on_cores
from stavemill.dataset import layout
from stavemill.dataset.muspy_files import MuspyPlace
from stavemill.dataset.opening import Dataset, open_dataset
from stavemill.formats import FORMAT_SUFFIX, read_muspy_json
from stavemill.formats.writing import check_can_write, to_bytes
from stavemill.pipeline.exploring.queries import run_sql, scan_catalog, scan_songs
from stavemill.pipeline.exploring.stored import with_muspy_places


@dataclass(frozen=True)
class Exported:
    paths: list[Path]
    failures: dict[str, str]
    """Why a score was not written, by id."""


class _Target(NamedTuple):
    folder: Path
    overwrite: bool
    started_at: int
    """Tells one export from the next, so that each looks at the folder afresh."""


def export(
    out: str | os.PathLike[str],
    to: str = "midi",
    data: str | os.PathLike[str] = "dataset",
    subset: str | None = None,
    *,
    ids: Sequence[str] = (),
    where: str | None = None,
    split: str | None = None,
    limit: int | None = None,
    left_out: bool = False,
    overwrite: bool = False,
) -> Exported:
    """Write the chosen scores of a dataset as files. By default they are the subset's songs.

    Args:
        out: The folder to write in.
        to: `muspy`, `midi`, `musicxml`, `png` or `wav`.
        data: A dataset's or a release's folder or URL.
        subset: `full`, `metadata` or `genre`. By default the one built last.
        ids: Only these scores, whether or not they are in the subset.
        where: An SQL condition on the catalog's columns.
        split: Only `train`, `valid` or `test`.
        limit: At most this many scores.
        left_out: Choose among all the scores that were read, and not only the songs.
        overwrite: Also replace a file that stavemill did not write, or that was edited since.
    """
    if to not in FORMAT_SUFFIX:
        raise StavemillError(f"There is no format {to!r}. Choose from: {', '.join(FORMAT_SUFFIX)}.")
    check_can_write(FORMAT_SUFFIX[to])
    dataset = open_dataset(data, subset)
    candidates = _readable(dataset, ids) if ids or left_out else scan_songs(dataset)
    if split is not None:
        layout.check_split(split)
        candidates = candidates.filter(pl.col("split") == split)
    chosen = run_sql(f"SELECT id FROM scores {f'WHERE {where}' if where else ''}", {"scores": candidates})
    if chosen.is_empty():
        raise StavemillError(
            "No score matches. Widen the choice, or add --left-out for those that are not songs."
        )

    placed = with_muspy_places(dataset, chosen.slice(0, limit)).select("id", "muspy_file", "muspy_row")
    scores = [
        (Path(score_id + FORMAT_SUFFIX[to]).name, dataset.muspy_place(name, row))
        for score_id, name, row in placed.iter_rows()
    ]
    make_folder(Path(out))
    write_one = partial(_write, _Target(Path(out), overwrite, time.time_ns()))
    exported = Exported([], {})
    for (name, _), failure in zip(scores, map_on_cores(write_one, scores), strict=True):
        if failure:
            exported.failures[Path(name).stem] = failure
        else:
            exported.paths.append(Path(out, name))
    return exported


def _write(target: _Target, score: tuple[str, MuspyPlace]) -> str | None:
    """Returns why not, if the fault is this score's alone."""
    name, place = Path(score[0]), score[1]
    data = place.read()
    try:
        if name.suffix != FORMAT_SUFFIX["muspy"]:
            data = to_bytes(read_muspy_json(data, name.stem), name.suffix)
        _outputs(target).write(name, data)
    except StavemillError as error:
        return str(error)
    except MemoryError:
        return "there is not enough memory for it. Free some, or export it --to muspy."
    return None


@lru_cache(maxsize=1)
def _outputs(target: _Target) -> Outputs:
    """One for each process, since a new one lists the folder and reads its ledger."""
    return Outputs(target.folder, target.overwrite)


def _readable(dataset: Dataset, ids: Sequence[str]) -> pl.LazyFrame:
    """The catalog's scores that were read: all of them, or those with the given ids."""
    scores = scan_catalog(dataset).filter(pl.col("muspy_file").is_not_null()).sort("id")
    if ids:
        scores = scores.filter(pl.col("id").is_in(ids))
        for score_id in sorted(set(ids) - set(scores.select("id").collect()["id"])):
            dataset.muspy_json(score_id)  # Raises, with the reason.
    return scores
