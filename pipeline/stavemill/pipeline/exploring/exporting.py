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
from stavemill.common.outputs import ForeignFileError, Outputs
from stavemill.common.parallel import map_on_cores
from stavemill.dataset import layout
from stavemill.dataset.muspy_files import MuspyPlace
from stavemill.dataset.opening import Dataset, open_dataset
from stavemill.formats import FORMAT_SUFFIX, read_muspy_json
from stavemill.formats.writing import check_can_write, to_bytes
from stavemill.pipeline.exploring.printing import csv_pieces
from stavemill.pipeline.exploring.queries import run_sql, scan_catalog, scan_songs
from stavemill.pipeline.exploring.stored import with_muspy_places

LABELS_FILE = "metadata.csv"
_LABELS = ("id", "title", "composer", "genres", "license", "split", "work")
_MAX_NAME_LETTERS = 50


@dataclass(frozen=True)
class Exported:
    paths: list[Path]
    failures: dict[str, str]
    """Why a score was not written, by id. If metadata.csv was not, the reason is under its name."""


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
    """Write the chosen scores of a dataset as files named TITLE-ID, with a metadata.csv of their labels.

    By default they are the subset's songs.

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
    chosen = run_sql(f"SELECT * FROM scores {f'WHERE {where}' if where else ''}", {"scores": candidates})
    if chosen.is_empty():
        raise StavemillError(
            "No score matches. Widen the choice, or add --left-out for those that are not songs."
        )

    chosen = chosen.slice(0, limit)
    labels = chosen.select(_file_name(FORMAT_SUFFIX[to]).alias("path"), *_LABELS, *dataset.own_columns)
    placed = with_muspy_places(dataset, labels.select("id", "path"))
    scores = [(name, dataset.muspy_place(file, row)) for _, name, file, row in placed.iter_rows()]
    make_folder(Path(out))
    write_one = partial(_write, _Target(Path(out), overwrite, time.time_ns()))
    exported = Exported([], {})
    for score_id, name, failure in zip(
        placed["id"], placed["path"], map_on_cores(write_one, scores), strict=True
    ):
        if failure:
            exported.failures[score_id] = failure
        else:
            exported.paths.append(Path(out, name))
    try:
        _write_labels(labels.filter(~pl.col("id").is_in(list(exported.failures))), Outputs(out, overwrite))
    except ForeignFileError as error:
        exported.failures[LABELS_FILE] = str(error)
    return exported


def _file_name(suffix: str) -> pl.Expr:
    """The title, or else the source file's name, in letters that any disk takes. Then the id, which is unique."""
    name = pl.coalesce("title", pl.col("path").str.replace_all(r"^.*/|\.[^./]*$", ""))
    words = name.str.normalize("NFC").str.replace_all(r"[^\w]+", "-").str.head(_MAX_NAME_LETTERS)
    name_and_id = pl.format("{}-{}", words.str.strip_chars("-"), pl.col("id").str.replace_all(r"[^\w-]", ""))
    return name_and_id.str.strip_chars_start("-") + suffix


def _write_labels(labels: pl.DataFrame, outputs: Outputs) -> None:
    """A sheet that a build reads, which keeps the rows of earlier exports whose files are still in the folder."""
    text = "".join(csv_pieces(labels.sort("path")))
    if outputs.is_ours(LABELS_FILE):
        earlier = pl.read_csv((outputs.folder / LABELS_FILE).read_bytes(), infer_schema=False)
        earlier = earlier.filter(pl.col("path").is_in(os.listdir(outputs.folder)))
        rows = pl.concat([pl.read_csv(text.encode(), infer_schema=False), earlier], how="diagonal")
        text = rows.unique("path", keep="first").sort("path").write_csv()
    outputs.write(LABELS_FILE, text.encode())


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
